// Plays a case's scenario.json through one SDK. docs/sdk-cases.md describes the file.
import { readFileSync, writeSync } from "node:fs";
import { parseArgs } from "node:util";
import { z } from "zod";

export const TOOL = { name: "get_weather", description: "The weather in a city." };
export const Place = z.object({ city: z.string() });
export const Forecast = z.object({ city: z.string(), celsius: z.array(z.number().int()), dry: z.boolean() });
export const weather = ({ city }) => `Clear over ${city}.`;

const text = { type: "string" };
const { values } = parseArgs({ options: { scenario: text, url: text, model: text, prompt: text } });
if (Object.keys(values).length < 4) throw new Error("give --scenario, --url, --model and --prompt");
export const { url, model } = values;
const count = z.number().int().default(0);
const flag = z.boolean().default(false);
const Scenario = z.strictObject({
  turns: z.array(z.enum(["whole", "stream", "helper", "structured"])).default([]),
  together: count,
  system: z.string().optional(),
  parts: z.array(z.string()).default([]),
  image: z.string().optional(),
  history: count,
  padding: count,
  tools: flag,
  reasoning: flag,
  retries: count,
  leave_after: z.number().int().optional(),
  exit_at_once: flag,
});
// A TextDecoder drops the byte order mark that some editors write.
export const scenario = Scenario.parse(JSON.parse(new TextDecoder().decode(readFileSync(values.scenario))));

const print = (line) => writeSync(1, `${line}\n`);
const times = (length, make) => Array.from({ length }, (_, number) => make(number));

// `whole`, `stream`, `helper` and `structured` of a client each take the messages so far, run the tools that
// are called, add what was said to the messages, and return the last reply's text.
async function converse(client) {
  const messages = times(scenario.history, (number) => ({
    role: number % 2 ? "assistant" : "user",
    content: `Message ${number + 1} of the history.`,
  }));
  const prompt = values.prompt + times(scenario.padding / 10, (n) => ` ${String(n).padStart(9, "0")}`).join("");
  const parts = [prompt, ...scenario.parts].map((text) => ({ type: "text", text }));
  if (scenario.image) parts.push(client.image(scenario.image));
  for (const [number, way] of scenario.turns.entries()) {
    messages.push({ role: "user", content: number ? "Go on." : parts.length > 1 ? parts : prompt });
    print(await client[way](messages));
  }
  const alone = (n) => client[n % 2 ? "stream" : "whole"]([{ role: "user", content: `${prompt} Call ${n}.` }]);
  (await Promise.all(times(scenario.together, alone))).forEach(print);
}

export async function play(client) {
  print(`pid=${process.pid}`);
  try {
    await converse(client);
  } catch (error) {
    // An uncaught error would skip `beforeExit`, in which a tracer may send what it holds.
    console.error(error);
    process.exitCode = 1;
  }
  if (scenario.exit_at_once) process.exit();
}
