import os

import pytest


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "refbot.yml",
            "prompt.md",
            "promt.md",
            "refbot.yml:2: the file `promt.md` does not exist. Did you mean `prompt.md`?",
        ),
        ("refbot.yml", "checks:", "cheks:", "refbot.yml:8: unknown key `cheks`. Did you mean `checks`?"),
        ("refbot.yml", "model:", "modle:", "refbot.yml:5: unknown key `modle`. Did you mean `model`?"),
        (
            "refbot.yml",
            "type: equals",
            "type: equal",
            "refbot.yml:9: unknown check type `equal`. Did you mean `equals`?",
        ),
        ("refbot.yml", "provider: openai", "provider: OpenAI", "unknown provider `OpenAI`. Did you mean `openai`?"),
        (
            "refbot.yml",
            "of: label",
            "of: lable",
            "refbot.yml:11: `lable` is not under `checks:`. Did you mean `label`?",
        ),
        ("refbot.yml", "0.3", "70", "for 70 per cent write 70%"),
        ("refbot.yml", "name: triage", "name: ../up", "`../up` cannot be used"),
        ("refbot.yml", "name: triage", "name: a\nname: b", "refbot.yml:2: the key `name` is repeated"),
        ("refbot.yml", "  main:", "\tmain:", "refbot.yml:5: this is not valid YAML"),
        ("refbot.yml", "prompt.md", "../outside.md", "lies outside the repository's files"),
        ("refbot.yml", "prompt.md", ".git/config", "lies outside the repository's files"),
        (
            "refbot.yml",
            "type: is_json",
            "type: json_schema, schema: {$ref: 'file:///schema.json'}",
            "not a self-contained JSON Schema",
        ),
        (
            "prompt.md",
            "message }}",
            "mesage }}",
            "prompt.md: the variable `mesage` is undefined. Did you mean `message`?",
        ),
        ("refbot.yml", "0.3", "0,3", "refbot.yml:11: `3` is read as a key with no value"),
        ("refbot.yml", "model: tiny", "model: tiny, params: {max_tokens:10}", "put a space after each colon"),
        ("refbot.yml", "model: tiny", "model: tiny, temperature: 0", "It goes under the target's `params:`"),
        ("refbot.yml", "${LLM_URL}", "localhost:1/v1", "an address starts with http://"),
        ("refbot.yml", "type: is_json", 'type: regex, pattern: "\\d"', "in single quotes"),
        ("refbot.yml", "type: is_json", "type: judge, rubric: Kind, target: main", "a whole `target` of its own"),
        ("refbot.yml", "{{ expected }}", "{{ expectd }}", "at cases.csv:2 and 11 others"),
        ("prompt.md", "{{ message }}", "{message}", "prompt.md:3: a variable takes two braces"),
        ("prompt.md", "message }}", "message", "prompt.md, line 3: the template cannot be read"),
        ("prompt.md", "message }}", "message.__class__ }}", "the template failed"),
        ("prompt.md", "message }}", "message * 9999999 }}", "exceeds the limit of 5,000,000 characters"),
        ("prompt.md", "{{ message }}", "{{ message }}{% include 'tone.md' %}", "the file `tone.md` does not exist"),
        ("prompt.md", "{{ message }}", "{{ message }}{% include '../a' %}", "lies outside the repository"),
        ("prompt.md", "{{ message }}", "{{ message }}{% include 'prompt.md' %}", "`prompt.md` includes itself"),
        ("prompt.md", "{{ message }}", "{{ message }}{% import 'tone.md' as t %}", "it asks for the file `tone.md`"),
        ("refbot.yml", "cases:", "vars: {message: a}\ncases:", "`message` is both in `vars` and in a case"),
        ("prompt.md", "message }}", "message | uper }}", "Check the spelling"),
    ],
)
def test_a_mistake_names_its_file_place_cause_and_fix(project, model, name, old, new, message):
    project.edit(name, old, new)
    result = project.refbot("run")
    assert (result.code, model.calls) == (64, 0)
    assert message in result.text


def test_validate_reports_every_problem_at_once(project):
    project.edit("refbot.yml", "type: is_json", "type: isjson")
    project.append("refbot.yml", "samples: many\n")
    project.append("cases.csv", "refund-1,Again,refund,\n")
    places = [error.partition(": ")[0] for error in project.refbot("validate", "--json").json["errors"]]
    assert sorted(places) == ["cases.csv:14", "refbot.yml:12", "refbot.yml:7"]


def test_a_link_out_of_the_repository_is_refused(project, tmp_path):
    (tmp_path / "outside.md").write_text("{{ message }}")
    (project.folder / "prompt.md").unlink()
    (project.folder / "prompt.md").symlink_to(tmp_path / "outside.md")
    assert "a link out of the repository" in project.refbot("validate").text


def test_a_file_past_the_size_limit_is_refused(project):
    os.truncate(project.folder / "cases.csv", 100_000_001)
    assert "cases.csv: the file exceeds the limit of 100 MB" in project.refbot("validate").text


@pytest.mark.parametrize("content", ["id,message,expected\n", "id,message,expected,suspended\na,b,c,later\n"])
def test_a_suite_with_no_case_to_judge_is_never_green(project, content):
    project.write({"cases.csv": content})
    assert project.gate().findings() == {"unjudged", "weaker"}
    assert (project.refbot("check").code, project.refbot("run").code, project.refbot("validate").code) == (2, 2, 64)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("check", "--suite", "absent.yml"), "absent.yml: there is no such suite file"),
        (("check", "--base", "absent"), "git knows no commit `absent`"),
        (("check", "--target", "mian"), "Did you mean `main`?"),
        (("check", "--frobnicate"), "No such option"),
        (("ci",), "`refbot ci` runs in a GitHub Actions job"),
    ],
)
def test_bad_usage_exits_64(project, arguments, message):
    result = project.refbot(*arguments)
    assert result.code == 64
    assert message in result.text
