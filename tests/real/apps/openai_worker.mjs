// The official OpenAI client with a tool loop, as a worker that speaks the line protocol.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import OpenAI from "openai";

const client = new OpenAI();
const parameters = { type: "object", properties: { number: { type: "integer" } } };
const tools = ["find_order", "read_policy"].map((name) => ({ type: "function", function: { name, parameters } }));

async function answer({ message }) {
  const messages = [
    { role: "system", content: readFileSync("prompt.md", "utf8") },
    { role: "user", content: message },
  ];
  while (true) {
    const reply = (await client.chat.completions.create({ model: "tiny", messages, tools })).choices[0].message;
    if (!reply.tool_calls) return { label: JSON.parse(reply.content)["label"] };
    messages.push(reply, ...reply.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "Done." })));
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  try {
    console.log(JSON.stringify({ id: request.id, answer: await answer(request.case) }));
  } catch (error) {
    console.log(JSON.stringify({ id: request.id, error: String(error) }));
  }
}
