"""`make screenshots`: the manual's pictures of the report, the dashboard and the References page.

Every reply is one of the demo's real recordings. The dates, the model's versions and the fall are staged.
`python -m bench.screenshots docs comment.md` draws the README's comment instead.
"""

import csv
import json
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cmarkgfm
import time_machine
from playwright.sync_api import Page

from tests.support.actions import Repository
from tests.support.browser import chromium
from tests.support.frameworks import node_packages
from tests.support.github import FakeGitHub
from tests.support.model import FakeModel
from tests.support.project import ROOT, Project

EXAMPLE = ROOT / "examples/triage"
REMOVED_EXAMPLE = "Can i cancel this purchase?"  # The demo's worse prompt lacks it.
# GitHub gives the lines of a diff these classes. Its Markdown parser alone does not.
COLOUR_DIFFS = """() => document.querySelectorAll("pre[lang=diff] code, code.language-diff").forEach((code) => {
  const classes = { "+": "pl-mi1", "-": "pl-md", "@": "pl-mdr" };
  code.replaceChildren(...code.textContent.split(/(?<=\\n)/).map((textContent) =>
    Object.assign(document.createElement("span"), { textContent, className: classes[textContent[0]] ?? "" })));
})"""


class RecordedModel(FakeModel):
    """Answers each case with its recorded replies in turn."""

    def play(self, name: str) -> None:
        """Switch to the replies in one of the demo's files."""
        text = (EXAMPLE / "demo" / name).read_text()
        if name.endswith(".jsonl"):
            recordings = list(map(json.loads, text.splitlines()[1:]))
        else:
            recordings = [one for run in json.loads(text)["runs"] for one in run]
        replies, asked = defaultdict(list), Counter[str]()
        for one in recordings:
            replies[one["case"]].append(one["reply"]["text"])
        with (EXAMPLE / "cases.csv").open() as table:
            cases = {row["message"].strip(): row["id"] for row in csv.DictReader(table)}

        def answer(sent: str) -> str:
            case = cases[sent.rpartition("\n")[2].strip()]
            asked[case] += 1
            return replies[case][asked[case] % len(replies[case])]

        self.answer = answer


def stage(folder: Path, model: RecordedModel, github: FakeGitHub, clock: time_machine.Traveller) -> None:
    """Play a month of the example, and write the three pages to the folder."""

    def nights(number: int) -> None:
        for _ in range(number):
            clock.shift(timedelta(days=1))
            os.environ["GIT_COMMITTER_DATE"] = datetime.now(UTC).isoformat(timespec="seconds")
            repo.event("schedule", runs=1, env=repo.as_web_server())

    def merge_promotion() -> None:
        repo.event("workflow_dispatch")
        repo.merge(repo.promotions()[0]["number"])
        repo.event("push")

    project = Project(shutil.copytree(EXAMPLE, folder / "project", ignore=shutil.ignore_patterns("demo", ".refbot")))
    project.git("init", "-q", "-b", "main")
    project.commit()
    repo = Repository(project, github.forge)
    os.environ["GIT_COMMITTER_DATE"] = datetime.now(UTC).isoformat(timespec="seconds")
    model.version = "smol-1"
    model.play("seven-runs.part.json")
    merge_promotion()
    nights(9)

    repo.branch("fewer-examples")
    to_the_base = model.answer
    model.play("worse-recordings.jsonl")
    to_the_edit = model.answer
    model.answer = lambda sent: to_the_base(sent) if REMOVED_EXAMPLE in sent else to_the_edit(sent)
    shutil.copy(EXAMPLE / "demo/worse-prompt.yml", project.folder / "prompt.yml")
    project.refbot("record", "--base", "main")
    project.commit()
    project.ok("report", "--base", "main", "-o", folder / "report.html")
    repo.back_to()

    model.play("seven-runs.part.json")
    model.version = "smol-2"
    nights(7)
    merge_promotion()
    nights(9)
    model.play("worse-recordings.jsonl")
    nights(3)
    repo.back_to()
    project.ok("dashboard", "-o", folder / "dashboard.html")
    (folder / "trend.svg").write_text(repo.ledger("trend.svg"))
    (folder / "references.html").write_text(as_on_github(repo.ledger("README.md")))


def as_on_github(markdown: str) -> str:
    style = (node_packages() / "github-markdown-css/github-markdown.css").read_text()
    body = cmarkgfm.github_flavored_markdown_to_html(markdown, options=cmarkgfm.Options.CMARK_OPT_UNSAFE)
    head = f'<!doctype html><meta charset="utf-8"><style>{style}</style>'
    return f'{head}<body class="markdown-body" style="padding: 24px">{body}'


def open_a_broken_case(page: Page) -> None:
    page.select_option("[name=outcome]", "broke")
    page.locator(".case summary").nth(2).click()
    page.locator(".case[open] .body").wait_for()
    page.mouse.move(0, 0)


def draw_comment(output: Path, markdown: Path) -> None:
    """Draw a comment down to its patch. The test of blame in tests/real/test_forge.py writes such a file."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_content(as_on_github(markdown.read_text()))
        page.evaluate(COLOUR_DIFFS)
        box = page.locator("details[open] pre").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": 1000, "height": box["y"] + box["height"] + 12}
        page.screenshot(path=output / "comment.png", full_page=True, clip=clip)


def main(output: Path) -> None:
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (
            RecordedModel() as model,
            FakeGitHub(folder / "forge") as github,
            time_machine.travel(datetime(2026, 11, 2, 3, 17, tzinfo=UTC)) as clock,
        ):
            os.environ["LLM_URL"] = f"{model.url}/v1"
            stage(folder, model, github, clock)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1160, "height": 600})
            page.goto((folder / "dashboard.html").as_uri())
            page.screenshot(path=output / "dashboard.png", full_page=True)
            page.goto((folder / "report.html").as_uri())
            open_a_broken_case(page)
            box = page.locator(".case[open] .history").bounding_box()
            bottom = page.evaluate("scrollY") + box["y"] + box["height"] + 8 if box else 1600
            clip = {"x": 0, "y": 0, "width": 1160, "height": bottom}
            page.screenshot(path=output / "report.png", full_page=True, clip=clip)
            page.set_viewport_size({"width": 900, "height": 600})
            page.goto((folder / "references.html").as_uri())
            page.screenshot(path=output / "references.png", full_page=True)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        draw_comment(Path(sys.argv[1]), Path(sys.argv[2]))
    else:
        main(Path(sys.argv[1]))
