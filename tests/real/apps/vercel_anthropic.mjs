// Vercel's AI SDK with its Anthropic client, as one process for each case. It logs, so it writes an answer file.
import { readFileSync, writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const lookUp = tool({ inputSchema: z.object({ number: z.number() }), execute: async () => "Done." });
const { text } = await generateText({
  model: anthropic("claude-tiny"),
  system: readFileSync("prompt.md", "utf8"),
  prompt: (await json(process.stdin)).message,
  tools: { find_order: lookUp, read_policy: lookUp },
  stopWhen: stepCountIs(5),
});
console.log("The agent has finished.");
writeFileSync(process.env.REFBOT_ANSWER_FILE, JSON.stringify({ label: JSON.parse(text)["label"] }));
