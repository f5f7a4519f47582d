"""Files that a team already has are read where they are."""

import json

import pytest

from tests.support.project import PROMPT, RULE, WORSE

QUESTION = {"role": "user", "content": "Ask about a refund {{ x }}"}


def on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"


saved = pytest.mark.parametrize("save", [str, on_windows])


def sent(project, model):
    """Return the messages of each request that recording makes."""
    project.refbot("record")
    return [request.body["messages"] for request in model.requests]


@saved
def test_json_lines_in_a_json_file_with_a_repeated_row(project, model, save):
    project.write({"cases.json": save('{"message": "Ask about a refund", "expected": "refund"}\n' * 2)})
    project.edit("refbot.yml", "cases.csv", "cases.json")
    assert project.ok("validate").text.count("cases.json:2: this case repeats cases.json:1") == 1
    assert len(sent(project, model)) == 1


def test_rows_with_the_same_inputs_and_different_answers_are_refused(project):
    project.write({"cases.csv": "message,expected\na,b\na,c\n"})
    assert "cases.csv:3: duplicate case, with the same inputs" in project.refbot("validate").text


def test_a_missing_column_is_one_error(project):
    project.write({"cases.csv": "messages,expected\na,b\nc,d\ne,f\n"})
    text = project.refbot("validate").text
    assert "`message` is undefined. Did you mean `messages`?" in text
    assert "duplicate" not in text


@saved
@pytest.mark.parametrize(
    "record",
    [
        {"messages": [QUESTION, {"role": "assistant", "content": "refund", "weight": 1}]},
        {"input": [QUESTION], "ideal": ["refund"]},
        {"input": QUESTION["content"], "ideal": "refund"},
    ],
)
def test_a_case_is_the_conversation_if_there_is_no_prompt(project, model, record, save):
    project.write({"cases.jsonl": save(json.dumps(record))})
    project.drop_lines("refbot.yml", "prompt:")
    assert "`prompt` is missing" in project.refbot("validate").text
    project.edit("refbot.yml", "cases.csv", "cases.jsonl")
    model.answer = lambda _: '{"label": "refund"}'
    assert sent(project, model) == [[QUESTION]]
    project.ok("check")
    model.answer = lambda _: '{"label": "delivery"}'
    assert "user: Ask about a refund {{ x }}" in project.refbot("run", "--json").text


def use_prompt(project, name, text, settings=""):
    project.write({name.partition(":")[0].partition("#")[0]: text})
    project.write({"cases.csv": "message,expected\nAsk about a refund,refund\n"})
    project.edit("refbot.yml", "prompt.md", name + settings)


PYTHON = "\nplaceholders: python"
CONSTANTS = '''\
raise SystemExit
START = "Say {{"
TRIAGE: str = START + dedent("""
    "a": 1}} {{% {message}
""").lstrip()
'''


@saved
@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("app/prompts.py:TRIAGE", CONSTANTS, PYTHON),
        ("p.yml#triage.user", 'triage:\n  user: |\n    Say {"a": 1} {{ "{%" }} {{ message }}\nother: 1\n', ""),
        ("p.json#triage", json.dumps({"triage": [{"user": 'Say {{"a": 1}} {{% {message}\n'}]}), PYTHON),
    ],
)
def test_a_prompt_that_is_one_part_of_a_file(project, model, name, text, settings, save):
    use_prompt(project, name, save(text), settings)
    assert sent(project, model) == [[{"role": "user", "content": 'Say {"a": 1} {% Ask about a refund\n'}]]


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("p.py:A", 'A = f"{message}"', "", "p.py:1: refbot does not run this file"),
        ("p.py:A", 'A = "a"\nif x:\n    A += "b"', "", "p.py:3: `A` is assigned again"),
        ("p.py:A", "A = A", "", "refers to itself"),
        ("p.py:A", 'A = "{message}"', "", "set `placeholders: python`"),
        ("p.py:A", 'A = "{message:>9}"', PYTHON, "`{message` cannot be read"),
        ("p.yml#a.usr", "a: {user: b}", "", "Did you mean `user`?"),
        ("p.prompty", "---\ntemplate: mustache\n---\nHi", "", "p.prompty:2: refbot reads only `jinja2`"),
        ("p.prompty", "---\nname: a\n---\nuser:\n![a](a.png)", "", "p.prompty:5: refbot cannot send an image"),
        ("p.prompt", "---\nname: a\n---\n\nHi\n{{media url=a}}", "", "p.prompt:6: refbot cannot honour `{{media"),
        ("p.prompt", "{{> tone}}", "", "p.prompt:1: refbot cannot honour `{{> tone}}`"),
        ("p.prompt", "{{#if a}}b", "", "`{{#if}}` does not end"),
        ("p.prompt.yml", "name: a\nmessages: [{user: '{{ message }}'}]", "", "refbot cannot fill `{{ message }}`"),
    ],
)
def test_a_prompt_that_cannot_be_honoured_is_refused(project, name, text, settings, message):
    use_prompt(project, name, text, settings)
    assert message in project.refbot("validate").text


def test_the_diff_and_blame_of_a_constant(project):
    project.write({"p.py": f'A = """{PROMPT}"""\n\nOTHER = "first"\n'})
    project.edit("refbot.yml", "prompt.md", "p.py:A")
    project.promoted()
    project.commit()
    project.git("switch", "-c", "change")
    before = project.ok("check", "--base", "main").out
    project.edit("p.py", "first", "unrelated")
    assert project.ok("check", "--base", "main").out == before
    project.edit("p.py", RULE, WORSE)
    project.edit("p.py", "Message:", "The message:")
    text = project.refbot("blame", "--base", "main").text
    assert WORSE in text
    assert "offers no patch" in text
    assert "unrelated" not in text
    assert "diff --git" not in text


@saved
def test_anchors_in_headings_are_sent_as_typed(project, model, save):
    text = "## Tone {#tone}\nKind.{# note #}\n{% raw %}\n# Raw {#raw}\n{% endraw %}# End {#x #}\n{{ message }}\n"
    use_prompt(project, "p.md", save(text))
    assert sent(project, model)[0][0]["content"] == "## Tone {#tone}\nKind.\n\n# Raw {#raw}\n# End \nAsk about a refund"


@saved
def test_a_prompty_file_is_sent_as_its_messages(project, model, save):
    text = "---\nname: Triage\nmodel:\n  api: chat\n---\nsystem:\nSort it.\n\n# User:\n{{message}}\n\nassistant:\n"
    use_prompt(project, "p.prompty", save(text))
    expected = [{"role": "system", "content": "Sort it."}, {"role": "user", "content": "Ask about a refund"}]
    assert sent(project, model) == [expected]


@saved
def test_includes_and_shared_variables(project, model, save):
    text = 'A\n{%- include "tone.md" %}{# {% include "no.md" %} #}\n{{ shots[0].q }} {{ name }}: {{ message }}'
    use_prompt(project, "p/main.md", save(text), "\nvars: {name: no, shots: {file: shots.yml}}")
    project.write({"p/tone.md": save('{% set name = "kind" %}\nBe {{ name }}.\n'), "shots.yml": save("- q: Hi\n")})
    assert sent(project, model)[0][0]["content"] == "A\nBe kind.\nHi no: Ask about a refund"


@pytest.mark.parametrize(
    ("tag", "settings"), [('{% include "rule.md" %}', ""), ("{{ rule }}", "vars: {rule: {file: rule.md}}\n")]
)
def test_a_file_that_the_prompt_reads_is_diffed_and_blamed(project, tag, settings):
    project.write({"rule.md": f"{RULE}\n"})
    project.edit("prompt.md", RULE, tag)
    project.append("refbot.yml", settings)
    project.promoted()
    project.commit()
    project.git("switch", "-c", "change")
    project.edit("rule.md", RULE, WORSE)
    project.edit("prompt.md", "Message:", "The message:")
    text = project.refbot("blame", "--base", "main").text
    assert "diff --git a/rule.md" in text
    assert "diff --git a/prompt.md" not in text


@saved
def test_a_response_format_in_a_file(project, model, save):
    schema = {"type": "object", "maxProperties": 1}
    project.write({"schema.json": save(json.dumps(schema, indent=1))})
    project.set_target("params: {response_format: schema.json}")
    project.ok("record")
    expected = {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
    assert model.requests[0].body["response_format"] == expected


def test_an_edit_to_a_watched_file_is_said_to_be_unsent(project):
    project.write({"copy.md": RULE})
    project.append("refbot.yml", "watch: '*.md'\n")
    project.promoted()
    project.commit()
    project.git("switch", "-c", "change")
    project.edit("prompt.md", "Message:", "The message:")
    project.ok("record")
    assert "never sent" not in project.ok("check", "--base", "main").text
    project.git("checkout", ".")
    project.edit("copy.md", RULE, WORSE)
    assert "`copy.md` is only watched and was never sent" in project.ok("check", "--base", "main").text


GITHUB_PROMPT = """\
name: Triage
model: openai/tiny
modelParameters: {temperature: 0.5}
messages:
  - role: system
    content: |
      Say {"a": {"b": 1}} {% or #} {{"c"}}
  - role: user
    content: "{{message}}"
testData:
  - message: first
"""


@saved
def test_a_github_models_prompt(project, model, save):
    use_prompt(project, "p.prompt.yml", save(GITHUB_PROMPT))
    system = {"role": "system", "content": 'Say {"a": {"b": 1}} {% or #} {{"c"}}\n'}
    assert sent(project, model) == [[system, {"role": "user", "content": "Ask about a refund"}]]
    project.edit("p.prompt.yml", "first", "other test data")
    assert "does not match" not in project.ok("check").text


DOTPROMPT = """\
---
model: googleai/gemini-2.5-flash
input:
  default: {tone: kind}
---
{{role "system"}}
{{! a note }}
Be {{tone}}. {% as typed %}
{{#if urgent}}
  Hurry.
{{else}}
  Take your time.
{{/if}}
{{#each shots}}
{{@index}}. {{q}} is {{this.a}} for {{../tone}} people{{#unless @last}},{{/unless}}
{{/each}}
{{history}}
{{role "user"}}
  {{~message}}{{#if missing.key}}!{{/if}}
"""


@saved
def test_a_dotprompt_file(project, model, save):
    use_prompt(project, "p.prompt", save(DOTPROMPT))
    case = "- {message: Ask about a refund, expected: refund, urgent: false, shots: [{q: A, a: b}, {q: C, a: d}]}"
    project.write({"cases.yml": case})
    project.edit("refbot.yml", "cases.csv", "cases.yml")
    text = project.refbot("check").text
    assert "does not match this file's `model`" in text
    system = "\nBe kind. {% as typed %}\n  Take your time.\n0. A is b for kind people,\n1. C is d for kind people\n"
    expected = [{"role": "system", "content": system}, {"role": "user", "content": "Ask about a refund"}]
    assert sent(project, model) == [expected]


def test_a_jinja_template_may_end_in_dot_prompt(project, model):
    use_prompt(project, "p.prompt", "{{ message | lower }}")
    assert sent(project, model) == [[{"role": "user", "content": "ask about a refund"}]]
