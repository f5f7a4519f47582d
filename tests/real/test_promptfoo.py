"""promptfoo itself and the imported suite send the same requests, and give every case the same verdict."""

import csv
import io
import json
import os
import platform
import re
import shutil
import subprocess
import time

import pytest
import yaml

from tests.support.frameworks import APPS, promptfoo_packages
from tests.support.model import Calls, FakeModel, said
from tests.support.project import Project
from tests.support.server import Response

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(
        not shutil.which("npm") or (platform.system(), platform.machine()) != ("Linux", "x86_64"),
        reason="the pinned promptfoo needs npm, and Linux on x86-64",
    ),
]

FILES = {
    "limit.py": "LIMIT = 4\n",
    "checks.py": """\
from limit import LIMIT

def get_assert(output, context):
    print("noise")
    return len(output) < LIMIT

def graded(output, context):
    return {"pass": True, "score": len(output) / context["config"]["of"], "reason": "by length"}
""",
    "checks.cjs": "module.exports = (output) => output.length < 4;\nmodule.exports.loud = (o) => o.endsWith('!');\n",
    "checks.mjs": "export default async (output) => ({ pass: output === 'yes', score: 0.1, reason: 'why' });\n",
    "upper.cjs": "module.exports = (output) => output.toUpperCase();\n",
    "answer.txt": "Paris\n",
}
SCHEMA = {"type": "object", "required": ["to"], "properties": {"to": {"type": "string", "format": "email"}}}
FENCED = '```json\n{"a": 1}\n```'
# An assertion, the replies that pass it, and the replies that fail it.
TEXT = [
    ({"type": "equals", "value": "Café"}, ["Café"], ["Café\n", " Café", "café", "Cafe\u0301", "<think>a</think>Café"]),
    ({"type": "equals", "value": 1.10}, ["1.1"], ["1.10"]),
    ({"type": "equals", "value": "{{ city }}"}, ["Paris"], ["Rome"]),
    ({"type": "equals", "value": "file://answer.txt"}, ["Paris"], ["Rome"]),
    ({"type": "equals", "value": {"a": 1}}, ['{ "a":1 }'], ['{"a": "1"}', FENCED, "a"]),
    ({"type": "contains", "value": " is "}, ["<think>It is so</think>No"], ["This", "It IS so"]),
    ({"type": "contains", "value": "{{ pair }}"}, ['x ["a", "b"]'], ["a b"]),
    ({"type": "icontains", "value": "PARIS"}, ["in paris"], ["in Rome"]),
    ({"type": "contains-any", "value": ["9.00", "{{ city }}"]}, ["9.00", "Paris"], ["9x00"]),
    ({"type": "icontains-any", "value": '"1,000", Two'}, ["1,000", "TWO"], ["1", "000"]),
    ({"type": "contains-all", "value": ["a", "b"]}, ["b\na"], ["a", "c"]),
    ({"type": "icontains-all", "value": "Red, Blue"}, ["blue red"], ["blue"]),
    ({"type": "starts-with", "value": "{{ city }}."}, ["Paris. Yes"], [" Paris.", "No\nParis.", "Parisx"]),
    ({"type": "regex", "value": r"^\d{2}[\w-]\b$"}, ["12a"], ["12a\n", "\u0661\u0662a", "12é"]),
    ({"type": "regex", "value": r"(?<n>a)[^]\k<n>"}, ["a\na"], ["ab"]),
    ({"type": "is-json"}, ['{"a": 1}', " 7\n"], [FENCED, "{a: 1}"]),
    ({"type": "similar", "value": "angle 0", "threshold": 0.9}, ["angle 20"], ["angle 30"]),
    ({"type": "similar", "value": "angle 0"}, ["angle 40"], ["angle 45", "angle 120"]),
    ({"type": "llm-rubric", "value": "It is polite to {{ city }}."}, ["GOOD"], ["BAD"]),
    ({"type": "python", "value": "json.loads(output)['n'] == context['vars']['n'] + 1"}, ['{"n": 4}'], ['{"n": 3}']),
    ({"type": "javascript", "value": "JSON.parse(output).n === context.vars.n + 1"}, ['{"n": 4}'], ['{"n": 3}']),
    ({"type": "contains", "value": "b", "transform": "output.split(',')[0]"}, ["b,a"], ["a,b"]),
]
# These are not also tried with `not-`.
PLAIN = [
    ({"type": "is-json", "value": SCHEMA}, ['{"to": "a@example.com"}'], ['{"to": "a"}', "{}", "no"]),
    ({"type": "model-graded-closedqa", "value": "It is polite."}, ["GOOD"], ["BAD"]),
    ({"type": "factuality", "value": "It is fine."}, ["GOOD"], ["BAD"]),
    ({"type": "latency", "threshold": 60_000}, ["fast"], []),
    ({"type": "latency", "threshold": 100}, [], ["slow"]),
    ({"type": "cost", "threshold": 0.01}, ["cheap"], []),
    ({"type": "cost", "threshold": 0.000001}, [], ["dear"]),
    ({"type": "assert-set", "assert": [{"type": "contains", "value": v} for v in "ab"]}, ["ab"], ["a"]),
    ({"type": "python", "value": "n = float(output)\nreturn n\n"}, ["0.1", "7"], ["0", "prose"]),
    ({"type": "python", "value": "float(output)", "threshold": 0.5}, ["0.5"], ["0.4"]),
    ({"type": "python", "value": "output"}, ["True"], ["false", '{"pass": true}']),
    ({"type": "python", "value": "output == '{{ city }}' + context['vars']['id']"}, ["Paris7"], ["Paris"]),
    ({"type": "python", "value": "file://checks.py"}, ["abc"], ["abcd"]),
    ({"type": "python", "value": "file://checks.py:graded", "config": {"of": 4}, "threshold": 0.5}, ["ab"], ["a"]),
    ({"type": "not-python", "value": "json.loads(output) > 1"}, ["1"], ["prose"]),
    ({"type": "javascript", "value": "const n = Number(output); n / 10;"}, ["1", "70"], ["0"]),
    ({"type": "javascript", "value": "const n = +output;\nreturn n;\n", "threshold": 0.5}, ["0.5"], ["0.4"]),
    ({"type": "javascript", "value": "JSON.parse(output)"}, ["true"], ['"true"', '{"pass": true}', "prose"]),
    ({"type": "javascript", "value": "file://checks.cjs"}, ["abc"], ["abcd"]),
    ({"type": "javascript", "value": "file://checks.cjs:loud"}, ["a!"], ["a"]),
    ({"type": "javascript", "value": "file://checks.mjs", "threshold": 0.5}, ["yes"], ["no"]),
    ({"type": "javascript", "value": "output.n > 1", "transform": "JSON.parse(output)"}, ['{"n": 2}'], ["{}", "x"]),
    ({"type": "equals", "value": "YES", "transform": "file://upper.cjs"}, ["yes"], ["no"]),
    ({"type": "icontains-any", "value": ["X", "Y"], "transform": "output.slice(1)"}, ["ay"], ["ya"]),
    ({"type": "starts-with", "value": "a", "transform": "output.trim()"}, [" a"], [" b"]),
    ({"type": "is-json", "value": SCHEMA, "transform": "JSON.parse(output)"}, ['{"to": "a@example.com"}'], ["{}"]),
    ({"type": "is-json", "transform": "output.slice(1)"}, ["x1"], ["1x"]),
]
CELLS = [
    ("Paris", ["Paris"], ["Paris."]),
    ("note: Paris", ["note: Paris"], ["Paris"]),
    ('contains-any: "1,000", "say ""hi"""', ["1,000", 'say "hi"'], ["1", "say"]),
    ("not-icontains-all: a,b", ["A"], ["A B"]),
    ("is-json", ["[]"], ["is-json"]),
    ("similar: angle 0", ["angle 35"], ["angle 40"]),
    ("similar(0.5): angle 0", ["angle 55"], ["angle 65"]),
    ("fn: output.length > 1", ["ab"], ["a"]),
    ("python: len(output) > 1", ["ab"], ["a"]),
    ("grade: It is polite.", ["GOOD"], ["BAD"]),
]


class Model(FakeModel):
    """Says what it is told to, grades by one word in the reply, and embeds `angle N` as a vector at that angle."""

    def __init__(self):
        super().__init__()
        self.version = lambda request: request.body["model"]
        self.answer = self._answer

    def respond(self, request):
        if not request.path.endswith("/embeddings"):
            return super().respond(request)
        texts = request.body["input"] if isinstance(request.body["input"], list) else [request.body["input"]]
        turns = [1j ** (int(text.split()[1]) / 90) for text in texts]
        data = [{"index": n, "embedding": [turn.real, turn.imag]} for n, turn in enumerate(turns)]
        return Response({"model": "embedder", "data": data, "usage": {"prompt_tokens": 3, "total_tokens": 3}})

    def _answer(self, text):
        if told := re.search(r"^Say <(.*)>\Z", text, re.S | re.M):
            reply = told[1].replace("⏎", "\n")
            if reply == "slow":
                time.sleep(0.15)
            return Calls([reply.split(" ", 2)[1:]]) if reply.startswith("call ") else reply
        is_good = "GOOD" in text
        if '"verdict"' in text:
            return json.dumps({"reason": "So.", "verdict": "pass" if is_good else "fail"})
        if '"Y" or "N"' in text:
            return "So.\n" + "NY"[is_good]
        return json.dumps({"reason": "So.", "pass": is_good, "score": int(is_good), "category": "DC"[is_good]})

    def take_requests(self):
        """Return the bodies that the model under test got, and forget them."""
        chats = [request for request in self.requests if "messages" in request.body]
        bodies = [request.body for request in chats if re.search(r"^Say <.*>\Z", said(request), re.S | re.M)]
        self.requests.clear()
        return sorted(json.dumps(body, sort_keys=True) for body in bodies)


@pytest.fixture
def model():
    with Model() as server:
        yield server


def provider(model, name, **config):
    return {"id": name, "config": {"apiBaseUrl": f"{model.url}/v1", "apiKeyEnvar": "MODEL_KEY", **config}}


def spelled_out(rows):
    """Yield a name, the assertion, the reply and the right verdict for each reply in the rows."""
    for number, (assertion, passing, failing) in enumerate(rows):
        for index, reply in enumerate([*passing, *failing]):
            yield f"{number}-{index}", assertion, reply, reply in passing


def as_tests(rows, **more):
    named = {f"test-{name}": rest for name, *rest in spelled_out(rows)}
    tests = [{"description": name, "vars": {"say": row[1]}, "assert": [row[0]]} | more for name, row in named.items()]
    return tests, {name: row[2] for name, row in named.items()}


def by_promptfoo(project, env):
    """Return promptfoo's verdicts, in a list for each test."""
    settings = {
        "PROMPTFOO_CONFIG_DIR": str(project.folder.parent / "home"),
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
        "PATH": os.environ["PATH"],
    }
    command = ["node", "--require", APPS / "promptfoo/loopback-only.cjs", promptfoo_packages() / ".bin/promptfoo"]
    command += ["eval", "--no-cache", "--no-write", "--no-table", "--no-share", "--output", "../results.json"]
    done = subprocess.run(command, cwd=project.folder, env=settings | env, capture_output=True, text=True, timeout=300)
    assert done.returncode in (0, 100), done.stdout + done.stderr
    verdicts = {}
    for result in json.loads(project.read("../results.json"))["results"]["results"]:
        verdicts.setdefault(result["testCase"]["description"], []).append(result["success"])
    return {name: sorted(found) for name, found in verdicts.items()}


def by_refbot(project, env):
    """Return the imported suite's verdicts, in a list for each test."""
    verdicts = {}
    for target in project.ok("run", "--json", env=env).json["targets"]:
        for name, case in target["lane_b"]["cases"].items():
            assert not case.get("error"), case
            verdicts.setdefault(name, []).append(passes(project, name, case["scores"]))
    return {name: sorted(found) for name, found in verdicts.items()}


def passes(project, case, scores):
    """Return whether every score reaches its check's threshold."""
    suite = yaml.safe_load(project.read("refbot.yml"))
    own = next(one for one in yaml.load(project.read(suite["cases"]), yaml.CSafeLoader) if one["id"] == case)
    limits = [check["threshold"] for check in own.get("checks", []) if "threshold" in check]
    return all(score >= (limits[0] if "meaning" in name else 1) for name, score in scores.items())


def compare(tmp_path, model, config, right, files=FILES, targets=1):
    project, env = Project(tmp_path / "project"), {"MODEL_KEY": "none", "OPENAI_BASE_URL": f"{model.url}/v1"}
    project.write(files | {"promptfooconfig.yaml": yaml.safe_dump(config)})
    right = {name: [verdict] * targets for name, verdict in right.items()}
    assert by_promptfoo(project, env) == right
    sent = model.take_requests()
    told = project.ok("init", "--from", "promptfooconfig.yaml").text
    assert told.count("left out") == told.count("unused setting")
    if "provider: command" in project.read("refbot.yml"):
        project.edit("refbot.yml", "provider: command", "provider: command\n    calls_model: false")
    assert by_refbot(project, env) == right
    assert model.take_requests() == sent


def test_every_assertion_gives_the_same_verdicts(tmp_path, model):
    negated = [(one | {"type": f"not-{one['type']}"}, failing, passing) for one, passing, failing in TEXT]
    tests, right = as_tests([*TEXT, *negated, *PLAIN])
    table = io.StringIO()
    rows = [(f"row-{name}", reply, cell) for name, cell, reply, _ in spelled_out(CELLS)]
    csv.writer(table).writerows([("__description", "say", "__expected"), *rows])
    right |= {f"row-{name}": verdict for name, _, _, verdict in spelled_out(CELLS)}
    graders = {"text": provider(model, "openai:chat:judge"), "embedding": provider(model, "openai:embedding:embedder")}
    variables = {"city": "Paris", "pair": '["a", "b"]', "n": 3, "id": "7", "quiet": False, "trip": {"days": [1, 2]}}
    prompt = "{{ id }} {city} {{ absent }}{% if quiet %}Hush.{% endif %}{% for day in trip.days %}{{ day }}{% endfor %}"
    config = {
        "prompts": [prompt + "\nSay <{{ say }}>"],
        "providers": [provider(model, "openai:chat:gpt-4o-mini", seed=1)],
        "defaultTest": {"vars": variables, "options": {"provider": graders}},
        "tests": [*tests, "file://tests.csv"],
    }
    # promptfoo takes a last line end off a variable, so the model adds it.
    for test in tests:
        test["vars"]["say"] = re.sub("\n$", "⏎", test["vars"]["say"])
    compare(tmp_path, model, config, right, FILES | {"tests.csv": table.getvalue()})


def test_tools_structured_replies_and_default_assertions_give_the_same_verdicts(tmp_path, model):
    tool = {"name": "refund", "parameters": {"type": "object", "required": ["order"], "properties": {"order": {}}}}
    calls = ['call refund {"order": 1}'], ["call refund {}", "call other {}", "prose"]
    rows = [
        ({"type": "is-valid-openai-tools-call"}, *calls),
        ({"type": "javascript", "value": "output[0].function.name === 'refund'"}, calls[0], ["call other {}"]),
        ({"type": "python", "value": "output['n'] > 1"}, ['{"n": 2}'], ['{"n": 1}']),
        ({"type": "javascript", "value": "output.n > 1"}, ['{"n": 2}'], ['{"n": 1}', '{"n": 13}']),
    ]
    tests, right = as_tests(rows)
    tests += [
        {"description": "exempt", "vars": {"say": '{"n": 13}'}, "options": {"disableDefaultAsserts": True}},
        {"description": "transformed", "vars": {"say": '{"n": 13, "m": {}}'}, "options": {"transform": "output.m"}},
    ]
    response_format = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    settings = {"tools": [{"type": "function", "function": tool}], "response_format": response_format}
    config = {
        "prompts": ["file://chat.json"],
        "providers": [provider(model, f"openai:chat:{name}", **settings) for name in ("gpt-4o", "o3-mini")],
        "defaultTest": {"assert": [{"type": "javascript", "value": "output.n !== 13"}]},
        "tests": tests,
        "scenarios": [
            {
                "config": [{"vars": {"say": "{}"}, "assert": [rows[3][0]]}],
                "tests": [{"description": "scene", "vars": {}}],
            }
        ],
    }
    right["scene"] = False
    chat = json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say <{{ say }}>"}])
    compare(tmp_path, model, config, right | {"exempt": True, "transformed": True}, {"chat.json": chat}, targets=2)


def test_gpt_6_gets_the_same_parameters(tmp_path, model):
    tests, right = as_tests([({"type": "equals", "value": "a"}, ["a"], ["b"])])
    settings = [{"temperature": 0.5, "max_tokens": 9}, {"reasoning_effort": "none"}]
    providers = [provider(model, "openai:chat:gpt-6-luna", **one) for one in settings]
    compare(tmp_path, model, {"prompts": ["Say <{{ say }}>"], "providers": providers, "tests": tests}, right, {}, 2)


def test_scripts_give_the_same_answers(tmp_path, model):
    files = {
        "app.py": "def call_api(prompt, options, context):\n"
        "    return {'output': prompt + options['config']['mark'] + context['vars']['say']}\n",
        "app.cjs": "module.exports = class {\n  constructor({ config }) { this.mark = config.mark; }\n"
        "  id() { return 'app'; }\n"
        "  async callApi(prompt, { vars }) { return { output: prompt + this.mark + vars.say }; }\n};\n",
        "app.sh": 'echo "$1!${1#Hi }"\n',
    }
    tests, right = as_tests([({"type": "equals", "value": "Hi a!a"}, ["a"], ["b"])])
    scripts = [{"id": name, "config": {"mark": "!"}} for name in ("file://app.py", "file://app.cjs", "exec: sh app.sh")]
    compare(tmp_path, model, {"prompts": ["Hi {{ say }}"], "providers": scripts, "tests": tests}, right, files, 3)
