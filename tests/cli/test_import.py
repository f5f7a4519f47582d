"""`refbot init --from`. tests/real/test_promptfoo.py compares the verdicts with promptfoo's own."""

import json
import tempfile

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model import said
from tests.support.project import Project

PROMPTFOO = """\
description: Shop helper
prompts:
  - "Answer in {{language}}: {{question}}"
  - file://chat.json
providers:
  - id: openai:chat:gpt-4o-mini
    config: {temperature: 0.20, apiBaseUrl: "{{ env.LLM_URL }}"}
defaultTest:
  vars: {language: French}
  options: {provider: {id: "openai:judge", config: {apiBaseUrl: "{{ env.LLM_URL }}"}}}
  assert:
    - {type: not-icontains, value: SORRY}
tests:
  - description: Opening hours
    vars: {question: "When?", language: [French, German]}
    assert:
      - {type: contains-any, value: [nine, "9.00"]}
      - {type: python, value: "context['vars']['language'] == 'German'"}
      - {type: llm-rubric, value: It is polite}
  - file://tests.csv
"""
LOSSY = """\
prompts: [file://make.py:prompt, "{{ q | title }} {{ items }}", "{{ items.length }}", "{{ q | dump }}"]
providers:
  - id: openai:gpt-4.1
    delay: 5
    config: {apiKey: typed-in-key, organization: x, headers: {Authorization: typed-in-header, X-Team: a}}
  - bedrock:some-model
  - https://user:typed-in-password@example.com/ask?key=typed-in-query
novelty: 1
defaultTest: {threshold: 0.5, options: {prefix: Hi}}
tests:
  - vars: {q: a, items: [1, 2], price: 1.5}
    providerOutput: Hi
    assert:
      - {type: contains, value: a, weight: 2, shade: 1}
      - {type: icontains, value: a, weight: 0}
      - {type: llm-rubric, value: Kind, threshold: 0.9}
      - {type: similar, value: a, transform: output.x}
      - {type: javascript, value: context.prompt.length}
      - {type: regex, value: "("}
      - {type: bleu, value: a}
  - vars: {q: file://make.py}
  - file://tests.csv
"""
GITHUB = """\
name: Triage
model: openai/gpt-4o-mini
modelParameters: {maxTokens: 50, topP: 0.5, seed: 1}
responseFormat: json_schema
jsonSchema: '{"name": "label", "schema": {"type": "object"}}'
messages:
  - {role: user, content: "Sort {{input}}"}
testData:
  - {input: "Yes (1.10) \\n", expected: YES (1}
  - {input: 1.10, expected: "no"}
evaluators:
  - {name: starts, string: {startsWith: "{{expected}}"}}
  - {name: ends, string: {endsWith: "10)"}}
  - {name: has, string: {contains: "{{expected}}"}}
  - {name: same, string: {equals: "1.10", contains: x}}
  - {name: near, uses: github/similarity}
"""


@pytest.fixture
def empty(tmp_path):
    return Project(tmp_path)


def scores(project, *flags, **options):
    cases = project.ok("run", "--json", *flags, **options).lane["cases"]
    return {name: case["scores"] for name, case in cases.items()}


def test_a_configuration_becomes_suites_that_run_from_another_folder(empty, model):
    table = 'question,__expected,__expected2\nWhere?,At nine,\nWhy?,"contains-any: ""t, n"", x",is-json\n'
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{question}}"}]
    files = {"promptfooconfig.yaml": PROMPTFOO, "tests.csv": table, "chat.json": json.dumps(chat)}
    empty.write({f"old/{name}": "\ufeff" + text.replace("\n", "\r\n") + "\r\n" for name, text in files.items()})
    assert "left out" not in empty.ok("init", "--from", "old/promptfooconfig.yaml", "--suite", "new/refbot.yml").text
    assert "prompt: ../old/chat.json" in empty.read("new/refbot-2.yml")
    assert "/host@" in empty.read(".github/workflows/refbot.yml")

    model.answer = lambda text: '{"verdict": "pass"}' if text.startswith("You grade") else "At nine"
    assert scores(empty, "--suite", "new/refbot.yml") == {
        "opening-hours": {"contains": 1}
        | {f"opening-hours/{n}": int(n != "python") for n in ("regex", "python", "judge")},
        "opening-hours-2": {"contains": 1} | {f"opening-hours-2/{n}": 1 for n in ("regex", "python", "judge")},
        "test-2": {"contains": 1, "test-2/equals": 1},
        "test-3": {"contains": 1, "test-3/regex": 0, "test-3/is_json": 0},
    }
    assert "Answer in German: When?" in map(said, model.requests)
    asked = {(sent.body["model"], sent.body["temperature"], sent.body["max_tokens"]) for sent in model.requests}
    assert asked == {("gpt-4o-mini", 0.2, 1024), ("judge", 0, 1024)}


@pytest.mark.slow
def test_every_loss_is_named_in_the_terminal_and_in_the_suite(empty):
    empty.write({"p.yaml": LOSSY, "tests.csv": "q,__suffix,__expected\nb,Bye,levenshtein(2): b\n"})
    told = empty.ok("init", "--from", "p.yaml").text
    suite = empty.read("refbot.yml")
    comment = " ".join(word for line in suite.splitlines() if line.startswith("#") for word in line[1:].split())
    left_out = "delay apiKey organization headers.Authorization bedrock:some-model https://example.com/ask novelty "
    left_out += (
        "threshold prefix providerOutput weight shade icontains similar javascript regex bleu __suffix levenshtein"
    )
    named = [f"`{name}` was left out" for name in left_out.split() if name != "regex"]
    named += ["`make.py:prompt`", "`{{ q | dump }}` was left out", "`title`", "`.length`", "printed whole", "`price`"]
    named += [
        "`llm-rubric` key `threshold`",
        "`q` is computed by code",
        "the judge is `gpt-6-luna`",
        "`regex` was left out",
    ]
    assert [name for name in named if name not in told or name not in comment] == []
    assert "typed-in" not in told + suite + empty.read("cases.json")
    assert not empty.has("promptfoo_adapter.cjs")
    empty.ok("validate")


def test_a_grader_that_is_under_test_is_kept_and_named(empty):
    rubric = {"type": "llm-rubric", "value": "Kind", "provider": "openai:chat:m"}
    empty.write({"p.json": json.dumps({"prompts": ["Hi"], "providers": ["openai:m"], "tests": [{"assert": [rubric]}]})})
    assert "`m` judges its own replies" in empty.ok("init", "--from", "p.json").text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.yaml", "[]"),
        ("p.yaml", "prompts: [file://make.js]"),
        ("p.yaml", "prompts: [a]\ntests: [{vars: 7}]"),
        ("p.yaml", "prompts: [file://gone.txt]"),
        ("p.yaml", "prompts: [a]\ntests: file://make.py"),
        ("p.prompt.yml", GITHUB.partition("testData")[0]),
        ("p.prompt.yml", GITHUB.replace("{{input}}", "{{other}}")),
    ],
)
def test_a_file_that_cannot_be_imported_writes_nothing(empty, name, content):
    empty.write({name: content})
    assert empty.refbot("init", "--from", name).code == 64
    assert [path.name for path in empty.folder.iterdir()] == [name]


@pytest.mark.parametrize(
    "table", ["Tests,\nq,__expected\na,b\n", "q;__expected\na;b\n", "A,B\nq,__expected\na,b\n", "Tests\nq,r\na,b\n"]
)
def test_a_table_that_promptfoo_would_misread_is_refused(empty, table):
    empty.write({"p.yaml": "prompts: ['{{ q }}']\ntests: file://t.csv", "t.csv": table})
    result = empty.refbot("init", "--from", "p.yaml")
    assert result.code == 64
    assert "the first line for the header, and commas" in result.text


def test_tests_in_a_workbook_keep_their_variables(empty, model):
    book = openpyxl.Workbook()
    book.active.append(["Question", "tone", "__expected"])
    book.active.append(["When?", "kindly", "contains: nine"])
    book.save(empty.folder / "t.xlsx")
    empty.write({"p.yaml": "prompts: ['{{ Question }} {{ tone }}']\ntests: file://t.xlsx"})
    empty.ok("init", "--from", "p.yaml", "--base-url", "${LLM_URL}")
    model.answer = lambda text: "At nine"
    assert scores(empty) == {"test-1": {"contains": 1}}
    assert [said(request) for request in model.requests] == ["When? kindly"]


def test_a_github_models_prompt_stays_the_prompt(empty, model):
    empty.write({"prompts/triage.prompt.yml": GITHUB})
    told = empty.ok("init", "--from", "prompts/triage.prompt.yml").text
    assert [name for name in ("seed", "contains", "near") if f"`{name}` was left out" not in told] == []
    assert yaml.safe_load(empty.read("refbot.yml"))["prompt"] == "prompts/triage.prompt.yml"
    assert "GitHub Models has closed, so the target is `gpt-6-luna`" in told
    empty.edit("refbot.yml", "provider: openai", "provider: openai\n    base_url: ${LLM_URL}")
    model.answer = lambda text: text.removeprefix("Sort ")
    assert scores(empty) == {
        "test-1": {"test-1/starts": 1, "ends": 1, "has": 1, "same": 0},
        "test-2": {"test-2/starts": 0, "ends": 0, "has": 0, "same": 1},
    }
    schema = {"type": "json_schema", "json_schema": {"name": "label", "schema": {"type": "object"}}}
    sent = {key: value for key, value in model.requests[0].body.items() if key != "messages"}
    assert sent == {
        "model": "gpt-6-luna",
        "reasoning_effort": "none",
        "max_completion_tokens": 50,
        "top_p": 0.5,
        "response_format": schema,
    }


def test_a_provider_with_a_compatible_address_is_carried_over_and_an_ended_one_is_not(empty):
    azure = {"id": "azure:chat:prod", "config": {"apiHost": "acme.example.test"}}
    providers = ["groq:llama", "mistral:small", azure, "vertex:gemini-3", "github:openai/gpt-6", "openai:gpt-5"]
    config = {"prompts": ["Hi"], "providers": providers, "defaultTest": {"assert": [{"type": "is-json"}]}}
    empty.write({"a.yaml": yaml.safe_dump(config)})
    told = empty.ok("init", "--from", "a.yaml").text
    targets = yaml.safe_load(empty.read("refbot.yml"))["targets"]
    assert {one["model"]: one.get("api_key_env") or one["api_key_command"][0] for one in targets.values()} == {
        "llama": "GROQ_API_KEY",
        "small": "MISTRAL_API_KEY",
        "prod": "AZURE_API_KEY",
        "google/gemini-3": "gcloud",
    }
    assert targets["prod"]["base_url"] == "https://acme.example.test/openai/v1"
    assert "refbot init --tests 'npx promptfoo eval --config a.yaml" in told


NAMES = st.sampled_from(["q", "Q", "id", "tags", "history", "checks", "tools", "suspended", "a b", "context"])
PIECES = ["a", " ", "\n", "{{ q }}", "{{id}}", "{{ q.x }}", "{q}", "{{", "{#", "{% if tools %}", '"', ",", "(", "1e3"]
TEXTS = st.lists(st.sampled_from([*PIECES, "\u2028", "é", "{{ q | dump }}"]), max_size=3).map("".join)
SCALARS = TEXTS | st.sampled_from([None, True, 0, 1.5, -2])
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.sampled_from(["x", "type"]), SCALARS)
TYPES = "equals contains icontains-any contains-all starts-with regex is-json python javascript similar llm-rubric "
TYPES += "factuality context-faithfulness cost latency is-valid-openai-tools-call other"
ASSERTIONS = st.fixed_dictionaries(
    {"type": st.sampled_from([start + name for name in TYPES.split() for start in ("", "not-")]), "value": VALUES},
    optional={"threshold": st.sampled_from([0, 0.5, 7]), "metric": TEXTS | st.just("equals-2"), "transform": TEXTS},
)
TESTS = st.fixed_dictionaries(
    {"vars": st.dictionaries(NAMES, VALUES, max_size=3), "assert": st.lists(ASSERTIONS, max_size=4)},
    optional={"description": TEXTS},
)


@settings(max_examples=25)
@given(prompt=TEXTS, tests=st.lists(TESTS, min_size=1, max_size=3), default=TESTS)
def test_what_is_written_is_valid_and_one_bad_part_does_not_stop_the_rest(prompt, tests, default):
    usable = {"vars": dict.fromkeys(("q", "id", "tools"), "a")}
    config = {"prompts": ["Hi", prompt], "providers": ["openai:m"], "tests": [usable, *tests], "defaultTest": default}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.write({"p.json": json.dumps(config)})
        result = project.refbot("init", "--from", "p.json")
        if result.code:
            assert "no case can be carried over" in result.text
            assert [path.name for path in project.folder.iterdir()] == ["p.json"]
        else:
            project.ok("validate", "--suite", "refbot*.yml")
