// Synthetic promptfoo runs. A test's `expected` variable is the cell that is right, `-` for none.
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");

/** Stands in for every kind of grading model, and gives the reply that the test's output spells. */
class Grader {
  id = () => "scripted";
  async callApi(_prompt, context) {
    const { reply, input } = context.vars;
    if (context.prompt.label === "g-eval-steps") return { output: '{"steps":["look"]}' };
    const output = reply ?? input.slice(1);
    return output === "down" ? { error: "model not available" } : { output };
  }
  async callEmbeddingApi(text) {
    return text === ">down" ? { error: "no model" } : { embedding: text[0] === ">" ? [0, 1] : [1, 0] };
  }
  async callClassificationApi(text) {
    return text === ">down" ? { error: "no model" } : { classification: { safe: 0 } };
  }
  async callModerationApi(_prompt, text) {
    return text === ">down" ? { error: "no model" } : { flags: [{ code: "x", description: "x" }] };
  }
}
module.exports = Grader;

const YES = '{"pass": true, "score": 1, "reason": "good"}';
const NO = '{"pass": false, "score": 0, "reason": "bad"}';
const js = (value, more) => ({ type: "javascript", value, ...more });
const graded = (type, more) => ({ type, value: "x", provider: "file://promptfoo.cjs", ...more });
const rubric = (type, more) => graded(type, { rubricPrompt: "Grade it.", ...more });
const set = (more, ...assert) => ({ type: "assert-set", assert, ...more });
const parts = "({pass: true, score: 1, reason: 'ok', componentResults: [{pass: false, score: 0, reason: 'minor'}]})";

const cases = (hook) => [
  ["rubric passes", "true", rubric("llm-rubric"), YES],
  ["rubric rejects", "false", rubric("llm-rubric"), NO],
  ["rubric is down", "-", rubric("llm-rubric"), "down"],
  ["rubric rambles", "-", rubric("llm-rubric"), "hm"],
  ["rubric gives no grade", "-", rubric("llm-rubric"), '{"error": "busy"}'],
  ["inverted rubric rejects", "false", rubric("not-llm-rubric"), YES],
  ["inverted rubric is down", "-", rubric("not-llm-rubric"), "down"],
  ["closedqa passes", "true", graded("model-graded-closedqa"), "Y"],
  ["closedqa rejects", "false", graded("model-graded-closedqa"), "N"],
  ["closedqa is down", "-", graded("model-graded-closedqa"), "down"],
  ["closedqa does not know", "-", graded("model-graded-closedqa"), "UNKNOWN"],
  ["closedqa rambles", "-", graded("model-graded-closedqa"), "hm"],
  ["factuality passes", "true", graded("factuality"), '{"category": "C"}'],
  ["factuality rejects", "false", graded("factuality"), '{"category": "D"}'],
  ["factuality rejects in words that could be an error", "false", graded("factuality"), "(D) no"],
  ["factuality is down", "-", graded("factuality"), "down"],
  ["g-eval rejects", "false", graded("g-eval"), '{"score": 0, "reason": "bad"}'],
  ["g-eval is down", "-", graded("g-eval"), "down"],
  ["g-eval rambles", "-", graded("g-eval"), "hm"],
  ["similar rejects", "false", graded("similar"), "far"],
  ["similar is down", "-", graded("similar"), "down"],
  ["classifier rejects", "false", graded("classifier", { value: "safe" }), "bad"],
  ["classifier is down", "-", graded("classifier"), "down"],
  ["inverted classifier is down", "-", graded("not-classifier"), "down"],
  ["moderation rejects", "false", graded("moderation", { value: undefined }), "bad"],
  ["moderation is down", "-", graded("moderation", { value: undefined }), "down"],
  ["javascript rejects", "false", js("false")],
  ["javascript rejects with a reason", "false", js(`(${NO})`)],
  ["javascript throws", "-", js("output.no.such")],
  ["javascript passes with a failed part", "true", js(parts)],
  ["python rejects", "false", { type: "python", value: "False" }],
  ["python throws", "-", { type: "python", value: "1 / 0" }],
  ["python file rejects", "false", { type: "python", value: "file://check.py:rejects" }],
  ["python file throws", "-", { type: "python", value: "file://check.py:throws" }],
  ["the script for a value throws", "-", { type: "equals", value: "file://check.py:throws" }],
  ["regex rejects", "false", { type: "regex", value: "^z" }],
  ["regex is invalid", "-", { type: "regex", value: "(" }],
  ["webhook rejects", "false", { type: "webhook", value: `${hook}/no` }],
  ["webhook is down", "-", { type: "webhook", value: `${hook}/down` }],
  ["the transform throws", "-", { type: "equals", value: "x", transform: "output.no.such" }],
  ["weightless contains passes", "true", { type: "contains", value: ">", weight: 0 }],
  ["weightless contains rejects", "false", { type: "contains", value: "z", weight: 0 }],
  ["weightless javascript passes", "true", js("0.9", { threshold: 0.5, weight: 0 })],
  ["weightless javascript rejects", "false", js("0.4", { threshold: 0.5, weight: 0 })],
  ["weightless javascript throws", "-", js("output.no.such", { weight: 0 })],
  ["weightless rubric has lost its verdict", "-", rubric("llm-rubric", { weight: 0 }), NO],
  ["set rejects", "false", set({}, js("true"), js("false"))],
  ["set passes by threshold", "true", set({ threshold: 0.5 }, js("true"), js("false", { metric: "judge" }))],
  ["set holds a check that throws", "-", set({}, js("true"), js("output.no.such"))],
  ["set holds a weightless rejection", "-", set({}, js("false", { weight: 0 }))],
];

/** Runs promptfoo, and sends it Ctrl-C once `output` has `stopAt` lines. */
function evaluate(tests, output, { flags = [], stopAt, provider = "echo" } = {}) {
  fs.writeFileSync("config.json", JSON.stringify({ prompts: [">{{reply}}"], providers: [provider], tests }));
  const words = ["eval", "-c", "config.json", "-o", output, "--no-cache", "--no-share", "--no-table", ...flags];
  const run = spawn(process.argv[2], words, { stdio: "inherit" });
  const lines = () => (fs.existsSync(output) ? fs.readFileSync(output, "utf8").split("\n").length - 1 : 0);
  const watch = setInterval(() => lines() >= stopAt && (clearInterval(watch), run.kill("SIGINT")), 20);
  return new Promise((done) => run.on("exit", () => done(clearInterval(watch))));
}

async function main() {
  const server = http.createServer((request, response) => {
    response.writeHead(request.url === "/no" ? 200 : 403).end('{"pass": false}');
  });
  await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
  const address = `http://127.0.0.1:${server.address().port}`;
  fs.writeFileSync("check.py", "def rejects(o, c): return False\ndef throws(o, c): return 1 / 0\n");
  const tests = cases(address).map(([description, expected, check, reply = "x"]) => ({
    description,
    vars: { reply, expected },
    assert: [{ ...check, metric: "judge" }],
  }));
  await evaluate(tests, "graders.json");

  const assert = [{ type: "contains", value: "a", metric: "judge" }];
  const plain = (...replies) => replies.map((reply) => ({ vars: { reply }, assert }));
  await evaluate(plain("a", "b"), "repeats.jsonl", { flags: ["--repeat", "2"] });
  await evaluate(plain("a", "b", "c", "d"), "interrupted.jsonl", { flags: ["--delay", "1000"], stopAt: 2 });
  const forbidden = { id: `${address}/forbidden`, config: { body: {} } };
  await evaluate(plain("a", "b", "c"), "aborted.json", { flags: ["-j", "1"], provider: forbidden });
  server.close();

  // The working folder and stack traces name the paths of whoever ran this.
  for (const name of ["graders.json", "aborted.json", "interrupted.jsonl"]) {
    fs.writeFileSync(name, fs.readFileSync(name, "utf8").replaceAll(process.cwd(), "."));
  }
  for (const name of ["graders.json", "aborted.json"]) {
    const local = (_key, value) => (typeof value === "string" ? value.replace(/(?<=[ ("]|file:\/\/)\/[\w.\/-]+\//g, "") : value);
    fs.writeFileSync(name, JSON.stringify(JSON.parse(fs.readFileSync(name, "utf8"), local)));
  }
}

if (require.main === module) main();
