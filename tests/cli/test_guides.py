"""The manual's commands work as they are written."""

import re
import shlex
import sys

import click
import pytest
import yaml

from refbot.cli.main import refbot
from tests.support.project import ROOT, Project

GUIDES = ["getting-started.md", "own-tests.md", "your-own-app.md"]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
TEAMS = {"charged": "billing", "invoice": "billing", "parcel": "shipping", "address": "shipping"}
PROMPT = "Name the team: billing, shipping or account.\n"
EVALS = """\
import csv, pytest
from bot import answer

@pytest.mark.parametrize("case", csv.DictReader(open("cases.csv")), ids=lambda case: case["id"])
def test_team(case):
    assert answer(case["message"]) == case["expected"]
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def names_the_team(sent):
    if "Always answer billing" in sent:
        return "billing"
    return next((team for word, team in TEAMS.items() if word in sent.splitlines()[-1]), "account")


@pytest.fixture
def reader(tmp_path, model, monkeypatch):
    """An empty repository, with a key and a model that sorts messages."""
    model.answer = names_the_team
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-the-guide")
    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")
    project = Project(tmp_path)
    project.git("init", "-q", "-b", "main")
    return project


def sees_a_regression(project, block, broken):
    project.commit()
    project.write({"prompt.md": "Always answer billing.\n" + project.read("prompt.md").partition("\n")[2]})
    record, check = commands(block)
    project.ok(*record)
    result = project.refbot(*check, env={"OPENAI_API_KEY": ""})
    assert (result.code, broken in result.text) == (1, True), result.text


def test_the_guide_for_a_prompt_ends_in_a_blocked_regression(reader):
    start, regression = blocks("getting-started.md", "sh")
    init, run = commands(start)
    reader.ok(*init, "--suite", "plain/refbot.yml")
    shown, written = yaml.safe_load(blocks("getting-started.md", "yaml")[0]), reader.read("plain/refbot.yml")
    assert shown.items() <= yaml.safe_load(written).items()
    reader.git("clean", "-fdq")
    reader.ok(*init, "--base-url", "${LLM_URL}", "--model", "tiny")
    assert "1.00" in reader.ok(*run).text
    sees_a_regression(reader, regression, "late-parcel")


@pytest.fixture
def with_app(reader):
    reader.write({"bot.py": blocks("your-own-app.md", "python")[0], "prompt.md": PROMPT})
    return reader


@pytest.mark.slow
def test_the_guide_for_an_app_ends_in_a_blocked_regression(with_app):
    start, regression = blocks("your-own-app.md", "sh")
    with_app.ok(*commands(start)[0], "--base-url", "${LLM_URL}")
    suite = with_app.read("refbot.yml").partition("checks:")[0] + blocks("your-own-app.md", "yaml")[0]
    with_app.write({"refbot.yml": suite, "cases.csv": blocks("your-own-app.md", "csv")[0]})
    sees_a_regression(with_app, regression, "late-parcel")
    assert "Always answer billing" in with_app.ok("show", "late-parcel").text


@pytest.mark.slow
def test_the_guide_for_tests_ends_in_a_blocked_regression(with_app, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    with_app.write({"evals/test_team.py": EVALS, "conftest.py": "", "cases.csv": blocks("your-own-app.md", "csv")[0]})
    start, regression = blocks("own-tests.md", "sh")
    with_app.ok(*commands(start)[0])
    sees_a_regression(with_app, regression, "test_team[late-parcel]")


@pytest.mark.parametrize(
    "page", [page.name for page in PAGES[1:] if page.name not in GUIDES and blocks(page.name, "sh")]
)
def test_the_commands_of_a_reference_page_run_in_order(guarded, page):
    guarded.git("update-ref", "refs/remotes/origin/main", "main")
    if page == "gate.md":
        guarded.worsen()
        guarded.ok("record", "--base", "origin/main")
    if page == "references.md":
        guarded.append("prompt.md", "Thank you.")
    if page == "inner-loop.md":
        guarded.edit("prompt.md", "Message:", "This is about a delivery:")
    for block in blocks(page, "sh"):
        for command in commands(block):
            guarded.ok(*command)


def test_every_command_and_flag_that_the_manual_names_exists():
    context, unknown = click.Context(refbot), []
    for page in PAGES:
        for name, rest in re.findall(r"`refbot ([a-z]+)( [^`]*)?`", page.read_text()):
            command = refbot.get_command(context, name)
            flags = {flag for one in command.get_params(context) for flag in one.opts} if command else set()
            if not command or set(re.findall(r" (--[a-z-]+)", re.sub('".*"', "", rest))) - flags:
                unknown.append((page.name, name + rest))
    assert unknown == []
