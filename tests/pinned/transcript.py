"""Collects what refbot prints and writes, with a placeholder for each thing that differs between two runs."""

import html
import re
from datetime import timedelta
from pathlib import Path

RUN = r"\b([0-9a-f]{10})-\d+\b"
SEAL = r'"(?:seal|reference)": ?"([0-9a-f]{16})"'
COMMIT = r"\b[0-9a-f]{40}\b"


class Transcript:
    """Each step takes one minute of a clock that otherwise stands still, so dates need no placeholder."""

    def __init__(self, project, clock):
        self.project, self.clock, self.sections = project, clock, []
        self.version = re.search(r"\d+\.\d+\.\d+\S*", project.ok("--version").out).group()

    def add(self, title, text):
        self.sections.append(f"===== {title} =====\n{text}")

    def wait(self):
        self.clock.shift(timedelta(minutes=1))

    def result(self, title, result):
        self.add(f"{title}: exit code {result.code}, stdout", result.out)
        self.add(f"{title}: stderr", result.err)
        self.wait()

    def command(self, line):
        self.result(f"refbot {line}", self.project.refbot(*line.split()))

    def text_and_json(self, line):
        self.command(line)
        self.command(f"{line} --json")

    def file(self, name):
        self.add(name, _readable(self.project.read(name)))

    def job(self, title, job, reports=("json_report", "junit_report")):
        self.result(title, job)
        self.add(f"{title}: outputs", "".join(f"{name}={value}\n" for name, value in job.outputs.items()))
        self.add(f"{title}: summary", job.summary)
        for name in reports:
            self.add(f"{title}: {name}", _readable(Path(job.workspace.folder, job.outputs[name]).read_text()))

    def pull(self, repo, number, title="pull request", **inputs):
        self.job(title, repo.on_pull(number, **inputs), ("json_report", "junit_report", "html_report"))
        self.add(f"{title}: comments", "\n-----\n".join(repo.comments(number)))

    def thread(self, title, thread):
        self.add(f"{title}: {thread['state']}, {thread['title']}", thread["body"])

    def ledger(self, repo):
        """Adds the ledger's file names, its pages and state, and its last run."""
        names = repo.ledger().splitlines()
        runs = [name for name in names if "/runs/" in name]
        self.add("ledger: files", "\n".join([*(name for name in names if name not in runs), f"{len(runs)} runs"]))
        for name in names:
            if name not in runs:
                self.add(f"ledger: {name}", repo.ledger(name))
        last = self.project.git(
            "log", "-1", "--diff-filter=A", "--name-only", "--format=", "origin/refbot/runs", "--", *runs
        )
        self.add("ledger: last run", repo.ledger(last.splitlines()[-1]))

    @property
    def text(self):
        """Returns all sections. Hashes of requests, prompts and rules stay, as they must never change."""
        text = "\n".join(self.sections).replace(str(self.project.folder.parent), "<tmp>")
        text = re.sub(r"127\.0\.0\.1:\d+", "<server>", text.replace(self.version, "<version>"))
        objects = self.project.git("cat-file", "--batch-all-objects", "--batch-check")
        references = self.project.git("log", "--all", "--patch", "--", ".refbot")
        text = _numbered(text, "commit", re.findall(COMMIT, f"{text} {objects}"))
        text = _numbered(text, "seal", re.findall(SEAL, text + references))
        return _numbered(text, "run", re.findall(RUN, text))


def _readable(text):
    """Returns only the words of the report or the dashboard, with a line for each block. Other files stay whole."""
    if not text.startswith("<!doctype html>"):
        return text
    body = re.sub(r"</?(del|ins)>", lambda tag: "]" if "/" in tag[0] else f"[{tag[1]} ", text.partition("<body>")[2])
    blocks = re.split(r'(?=<details class="case"|<div class="(?:card|tile|history)"|<figure|<section)', body)
    return "".join(" ".join(html.unescape(re.sub("<[^>]*>", " ", block)).split()) + "\n" for block in blocks)


def _numbered(text, name, values):
    """Replaces each of the values, whole or shortened, with a number in the order of first mention."""
    numbers = {}

    def replace(match):
        for value in values:
            if value.startswith(match.group()):
                number = numbers.setdefault(value, len(numbers) + 1)
                return f"<{name} {number}, {len(match.group())} digits>"
        return match.group()

    return re.sub(r"\b[0-9a-f]{7,40}\b", replace, text)
