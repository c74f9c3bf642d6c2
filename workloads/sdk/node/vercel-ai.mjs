// A scenario through Vercel's AI SDK, with its OpenAI provider, which speaks Responses.
import { createOpenAI } from "@ai-sdk/openai";
import { Output, generateText, isStepCount, streamText, tool } from "ai";
import { Forecast, Place, TOOL, model, play, scenario, url, weather } from "./scenario.mjs";

const MOST_STEPS = 20;
const tools = { [TOOL.name]: tool({ description: TOOL.description, inputSchema: Place, execute: weather }) };
const reasoning = { forceReasoning: true, reasoningEffort: "low", reasoningSummary: "auto" };
const options = {
  // A bare name here would go to Vercel's gateway.
  model: createOpenAI({ baseURL: url })(model),
  instructions: scenario.system,
  maxRetries: scenario.retries,
  stopWhen: isStepCount(MOST_STEPS),
  ...(scenario.tools && { tools }),
  // With storing on, the SDK sends earlier replies as ids, and the request no longer holds the history.
  providerOptions: { openai: { store: false, ...(scenario.reasoning && reasoning) } },
};

async function keep(messages, result) {
  messages.push(...(await result.responseMessages));
  return result.text;
}

async function stream(messages) {
  const leaving = new AbortController();
  const result = streamText({ ...options, messages, abortSignal: leaving.signal });
  const pieces = [];
  for await (const part of result.stream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta" && pieces.push(part.text) === scenario.leave_after) leaving.abort();
  }
  return leaving.signal.aborted ? pieces.join("") : keep(messages, result);
}

async function structured(messages) {
  const result = await generateText({ ...options, messages, output: Output.object({ schema: Forecast }) });
  Forecast.parse(result.output);
  return keep(messages, result);
}

await play({
  image: (data) => ({ type: "file", mediaType: "image/png", data }),
  whole: async (messages) => keep(messages, await generateText({ ...options, messages })),
  stream,
  helper: (messages) => keep(messages, streamText({ ...options, messages })),
  structured,
});
