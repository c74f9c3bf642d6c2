// One streamed Chat Completions call with Node's own fetch.
import { parseArgs } from "node:util";

const text = { type: "string" };
const { url, model, prompt } = parseArgs({ options: { url: text, model: text, prompt: text } }).values;
const key = process.env.OPENAI_API_KEY;
if (!url || !model || !prompt || !key) throw new Error("give --url, --model and --prompt, and set OPENAI_API_KEY");
console.log(`pid=${process.pid}`);

const response = await fetch(`${url}/chat/completions`, {
  method: "POST",
  headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
  body: JSON.stringify({
    model,
    messages: [{ role: "user", content: prompt }],
    stream: true,
    stream_options: { include_usage: true },
  }),
});
const body = await response.text();
if (!response.ok) throw new Error(`HTTP ${response.status}: ${body}`);

const choices = body
  .split("\n")
  .filter((line) => line.startsWith("data:") && !line.trimEnd().endsWith("[DONE]"))
  .flatMap((line) => JSON.parse(line.slice("data:".length)).choices);
if (!choices.some((choice) => choice.finish_reason)) throw new Error("the stream ended with no finish_reason");
console.log(choices.map((choice) => choice.delta.content ?? "").join(""));
