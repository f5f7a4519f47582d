// Runs JavaScript assertions, transforms and providers that were written for promptfoo. `refbot init` wrote this file.
// With no arguments it is a `program` check. With arguments it is a `command` target.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const { isDeepStrictEqual } = require("node:util");

// The code asked for something that refbot does not give, so the case gets an error and no score.
class Unsupported extends Error {}

const NOT_JSON = Symbol("not JSON");
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return NOT_JSON;
  }
}

// These assertions run here when a transform comes before them, or when refbot has no check that means the same.
const TESTS = {
  equals: (text, value) => (typeof value === "object" ? isDeepStrictEqual(parse(text), value) : text === value),
  "contains-all": (text, values) => values.every((value) => text.includes(value)),
  "contains-any": (text, values) => values.some((value) => text.includes(value)),
  "starts-with": (text, value) => text.startsWith(value),
  regex: (text, value) => new RegExp(value).test(text),
  "is-json": (text) => parse(text) !== NOT_JSON,
};

// Returns a case's variables under the names that they had in promptfoo.
function variables(given) {
  const original = (name) => name.replace(/^var_(id|tags|suspended|history|checks|tools)$/i, "$1");
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [original(name), value]));
}

function contextOf(given) {
  const context = { vars: variables(given.case), config: given.settings.config };
  for (const key of ["prompt", "provider", "providerResponse", "test", "logProbs", "trace", "metadata"]) {
    Object.defineProperty(context, key, {
      get() {
        throw new Unsupported(`the context has only \`vars\` and \`config\`, and no \`${key}\``);
      },
    });
  }
  return context;
}

// Returns the function that is written in `body`, or that `file` exports.
async function load({ body, file, function: name }) {
  if (body !== undefined) return new Function("output", "context", body);
  const module = await import(pathToFileURL(file));
  const found = name ? (module[name] ?? module.default?.[name]) : (module.default?.default ?? module.default);
  if (typeof found !== "function") throw new Unsupported(`${file} does not export ${name ?? "a function"}`);
  return found;
}

// Returns the reply in the shape that promptfoo gives it for OpenAI's Chat Completions.
function outputOf({ reply, tool_calls, settings }) {
  const calls = tool_calls.map((call) => ({ type: "function", function: call }));
  if (calls.length) return reply ? { role: "assistant", content: reply, tool_calls: calls } : calls;
  return settings.parse && parse(reply) !== NOT_JSON ? parse(reply) : reply;
}

// Returns whether an assertion's result is a pass, and the reason.
function verdict(result, threshold) {
  const returned = `the code returned ${asText(result)}`;
  if (typeof result === "boolean") return [result, returned];
  if (typeof result === "number") return [threshold === undefined ? result > 0 : result >= threshold, returned];
  if (typeof result?.pass === "boolean" && typeof result.score === "number" && typeof result.reason === "string") {
    return [result.pass, result.reason];
  }
  throw new Error("a result is a boolean, a number, or an object with `pass`, `score` and `reason`");
}

function compare(type, output, { value, ignore_case }) {
  const text = asText(output);
  const passed = ignore_case ? TESTS[type](text.toLowerCase(), value.map((one) => one.toLowerCase())) : TESTS[type](text, value);
  return [passed, `the output is ${text}`];
}

// Applies the transforms and then the assertion in `settings` to the reply.
async function check(given) {
  const { settings } = given;
  const type = settings.type.replace(/^not-/, "");
  const transforms = await Promise.all((settings.transforms ?? []).map(load));
  const assertion = type === "javascript" ? await load(settings) : undefined;
  const context = contextOf(given);
  try {
    let output = outputOf(given);
    for (const transform of transforms) {
      output = await transform(output, context);
      if (output === undefined || output === null) throw new Error("a transform returned nothing");
    }
    const [passed, reason] = assertion
      ? verdict(await assertion(output, context), settings.threshold)
      : compare(type, output, settings);
    return { score: passed !== settings.type.startsWith("not-"), reason };
  } catch (error) {
    // A missing package says nothing about the reply.
    if (error instanceof Unsupported || String(error?.code).includes("MODULE_NOT_FOUND")) throw error;
    return { score: 0, reason: `the code threw ${error}` };
  }
}

// Returns the answer of the provider class that `file` exports.
async function answer({ messages, ...given }, config, file, name) {
  const isText = messages.length === 1 && messages[0].role === "user";
  const Provider = await load({ file, function: name });
  const provider = new Provider({ config: JSON.parse(config) });
  const prompt = isText ? messages[0].content : JSON.stringify(messages, null, 2);
  const result = await provider.callApi(prompt, { vars: variables(given) });
  if (result.error) throw new Error(result.error);
  return result.output;
}

console.log = console.info = console.error;
const given = JSON.parse(readFileSync(0, "utf8"));
const words = process.argv.slice(3);
(words.length ? answer(given, ...words) : check(given)).then(
  (result) => process.stdout.write((words.length ? "" : "\n") + asText(result), () => process.exit(0)),
  (error) => process.stderr.write(String(error), () => process.exit(1)),
);
