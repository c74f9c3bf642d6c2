// A scenario through OpenAI's SDK, on Chat Completions.
import OpenAI from "openai";
import { zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";
import { Forecast, Place, TOOL, model, play, scenario, url, weather } from "./scenario.mjs";

const api = new OpenAI({ baseURL: url, maxRetries: scenario.retries }).chat.completions;
const streamed = { stream: true, stream_options: { include_usage: true } };
const tools = [{ type: "function", function: { ...TOOL, parameters: z.toJSONSchema(Place) } }];
const system = scenario.system ? [{ role: "system", content: scenario.system }] : [];
const options = { model, ...(scenario.tools && { tools }), ...(scenario.reasoning && { reasoning_effort: "low" }) };

const withTools = (send) => async (messages) => {
  for (;;) {
    const { content, tool_calls } = await send({ ...options, messages: [...system, ...messages] });
    messages.push({ role: "assistant", content, ...(tool_calls?.length && { tool_calls }) });
    if (!tool_calls?.length) return content;
    for (const { id, function: called } of tool_calls) {
      messages.push({ role: "tool", tool_call_id: id, content: weather(JSON.parse(called.arguments)) });
    }
  }
};

async function stream(request) {
  const pieces = [];
  const calls = [];
  for await (const chunk of await api.create({ ...request, ...streamed })) {
    const delta = chunk.choices[0]?.delta ?? {};
    for (const { index, id, type, function: called } of delta.tool_calls ?? []) {
      calls[index] ??= { id, type, function: { name: called.name, arguments: "" } };
      calls[index].function.arguments += called.arguments;
    }
    if (delta.content && pieces.push(delta.content) === scenario.leave_after) break;
  }
  return { content: pieces.join("") || null, tool_calls: calls };
}

const response_format = zodResponseFormat(Forecast, "forecast");

await play({
  image: (data) => ({ type: "image_url", image_url: { url: `data:image/png;base64,${data}` } }),
  whole: withTools(async (request) => (await api.create(request)).choices[0].message),
  stream: withTools(stream),
  helper: withTools((request) => api.stream({ ...request, ...streamed }).finalMessage()),
  structured: withTools(async (request) => (await api.parse({ ...request, response_format })).choices[0].message),
});
