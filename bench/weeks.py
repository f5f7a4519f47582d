"""Plays whole weeks of jobs on a fake forge, and counts what they spend. It also times a job on a large ref."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine

from refbot.core.records.replies import Recording, Reply
from refbot.core.text import digest
from refbot.store.ci_recordings import BATCH_SIZE, CI_RECORDINGS_REF
from refbot.store.recordings import encode_recordings
from tests.support.actions import Repository
from tests.support.github import FakeGitHub
from tests.support.model import FakeModel
from tests.support.project import ROOT, Project, cases, git

CASES = 200
STEADY, FAILING = 0.995, 0.01
# It prints the peak memory and the CPU time of a command. A child's peak starts at its parent's, so this one is small.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss / 1000, used.ru_utime + used.ru_stime)"
)


class Team:
    """A repository with a reference, and a provider that passes each case with a chance that depends on the prompt."""

    def __init__(self, folder: Path, model: FakeModel, github: FakeGitHub, clock: object, failing: float) -> None:
        self.model, self.github, self.clock, self.random = model, github, clock, random.Random(1)
        kinds = [self.random.betavariate(2, 2) for _ in range(CASES * 15 // 100)] + [FAILING] * int(CASES * failing)
        chances = self.random.sample(kinds + [STEADY] * (CASES - len(kinds)), CASES)
        self.chances, self.merged = {"0": chances}, "0"
        model.answer = self._answer
        project = Project.with_suite(folder / "project")
        project.write({"cases.csv": cases(CASES, 0), "prompt.md": "Wording 0. {{ message }}"})
        project.append("refbot.yml", "gate: balance\n")
        project.promoted()
        project.commit()
        self.repo = Repository(project, github.forge)
        self.repo.event("push")

    def _answer(self, text: str) -> str:
        wording, case = re.findall(r"\d+", text)
        return json.dumps({"label": "refund" if self.random.random() < self.chances[wording][int(case) - 1] else "pin"})

    def changed(self, chances: list[float], fixes: int, breaks: int) -> list[float]:
        def pick(chance: float, count: int) -> list[int]:
            return self.random.sample([n for n, one in enumerate(chances) if one == chance], count)

        moved = dict.fromkeys(pick(FAILING, fixes), STEADY) | dict.fromkeys(pick(STEADY, breaks), FAILING)
        return [moved.get(n, chance) for n, chance in enumerate(chances)]

    def reword(self, chances: list[float]) -> str:
        wording = str(len(self.chances))
        self.chances[wording] = chances
        self.repo.project.write({"prompt.md": f"Wording {wording}. {{{{ message }}}}"})
        return wording

    def merge(self, number: int) -> None:
        before = self.repo.tip("main")
        self.repo.merge(number)
        self.repo.event("push", {"before": before})

    def night(self) -> None:
        self.clock.shift(timedelta(hours=12))
        self.repo.event("schedule")
        self.clock.shift(timedelta(hours=12))

    def row(self, week: str, calls: int, goal: int) -> None:
        names = git(self.github.bare, "ls-tree", "-r", "--name-only", CI_RECORDINGS_REF, "spent")
        spent: Counter[str] = Counter()
        for purpose, count in re.findall(r"-([a-z]+)-(\d+)$", names, re.MULTILINE):
            spent[purpose] += int(count)
        parts = " | ".join(f"{spent[purpose]:,}" for purpose in ("changes", "blame", "promotion", "watch"))
        opened = len(self.repo.promotions("all"))
        print(f"| {week} | {parts} | {calls:,} | {calls / CASES:.1f} | {goal} | {opened} |", flush=True)


@contextmanager
def new_team(failing: float = 0.05) -> Iterator[Team]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        FakeModel() as model,
        FakeGitHub(Path(scratch, "forge")) as github,
        time_machine.travel(datetime.now(UTC)) as clock,
    ):
        os.environ["LLM_URL"] = f"{model.url}/v1"
        yield Team(Path(scratch), model, github, clock, failing)


def busy_week(name: str, fixes: int, breaks: int, goal: int) -> None:
    """Five prompt pull requests of two pushes each, three of them merged, and fifteen others."""
    with new_team(0.55 if fixes else 0.05) as team:
        repo, before = team.repo, team.model.calls
        for day in range(5):
            repo.branch(f"prompt-{day}")
            chances = team.changed(team.chances[team.merged], fixes, breaks)
            team.reword(chances)
            repo.on_pull(number := repo.open_pull())
            wording = team.reword(chances)
            repo.push()
            repo.on_pull(number)
            if day % 2 == 0:
                team.merge(number)
                team.merged = wording
            for other in range(3):
                repo.branch(f"other-{day}-{other}")
                repo.project.write({"README.md": f"{day} {other}"})
                repo.on_pull(number := repo.open_pull())
                team.merge(number)
            team.night()
        team.night()
        team.night()
        for promotion in repo.promotions():
            repo.on_pull(promotion["number"])
        team.row(name, team.model.calls - before, goal)


def measure_weeks() -> None:
    print("| Week | Changes | Blame | Promotion | Watching | Calls | Runs | Goal, at most | Promotions |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    busy_week("Busy, harmless rewordings", 0, 0, 33)
    busy_week("Busy, each edit fixes 16% and breaks 4%", CASES * 16 // 100, CASES * 4 // 100, 48)
    with new_team() as team:
        before = team.model.calls
        for _ in range(7):
            team.night()
        team.row("Quiet", team.model.calls - before, 2)


def measure_falls() -> None:
    with new_team() as team:
        healthy, ledger = team.chances["0"], git(team.github.bare, "rev-parse", "refbot/runs")

        def is_reported(broken: int, nights: int) -> bool:
            git(team.github.bare, "update-ref", "refs/heads/refbot/runs", ledger)
            team.github.threads.clear()
            team.chances["0"] = team.changed(healthy, 0, broken)
            named = f"`refund-{next(n for n in range(CASES) if team.chances['0'][n] != healthy[n]) + 1}`"
            for _ in range(nights):
                team.night()
                if any(broken > 1 or named in issue["body"] for issue in team.repo.issues()):
                    return True
            return False

        found = sum(is_reported(CASES // 3, 1) for _ in range(20))
        print(f"A fall on a third of the cases was reported the same night in {found} of 20 trials.", flush=True)
        found = sum(is_reported(1, 7) for _ in range(20))
        print(f"One broken case was named within a week in {found} of 20 trials.", flush=True)


def _fill_ref(team: Team, replies: int) -> None:
    """Add other systems' replies of 1 KB each to CI's ref, at the address that the suite asks."""
    work = Project(team.repo.project.folder.with_name("ref"))
    work.git("init", "-q")
    work.git("pull", "-q", str(team.github.bare), CI_RECORDINGS_REF)
    folder = next(work.folder.glob("*/*.jsonl")).parent
    for start in range(0, replies, BATCH_SIZE):
        texts = (team.random.randbytes(500).hex() for _ in range(BATCH_SIZE))
        batch = encode_recordings(Recording("case", digest(text), 0, Reply(text), scope="") for text in texts)
        (folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{start}.jsonl").write_bytes(batch)
    work.commit()
    work.git("push", "-qf", str(team.github.bare), f"HEAD:{CI_RECORDINGS_REF}")


def measure_ref() -> None:
    with new_team() as team:

        def job() -> tuple[float, ...]:
            team.repo.branch(f"edit-{len(team.chances)}")
            team.reword(team.chances["0"])
            prepared = team.repo.prepare_pull(team.repo.open_pull())
            command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "refbot", "ci"]
            printed = subprocess.check_output(command, cwd=prepared.workspace.folder, env=os.environ | prepared.env)
            return tuple(map(float, printed.split()))

        def median_job() -> list[float]:
            return [sorted(values)[1] for values in zip(job(), job(), job(), strict=True)]

        empty = median_job()
        _fill_ref(team, 200_000)
        job()  # This one adds the batches to the index.
        full = median_job()
        print(
            f"A job takes {empty[0]:.0f} MB and {empty[1]:.1f} s of CPU. With 200,000 other replies in the ref it "
            f"takes {full[0]:.0f} MB and {full[1]:.1f} s, "
            f"which is {full[0] / empty[0]:.2f} and {full[1] / empty[1]:.2f} times as much."
        )


PARTS = {"weeks": measure_weeks, "falls": measure_falls, "ref": measure_ref}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="measure only this part; can be repeated")
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "GITHUB_", "INPUT_"))]:
        del os.environ[name]
    os.environ["GIT_CONFIG_GLOBAL"] = str(ROOT / "tests/support/gitconfig")
    for name in parser.parse_args().only or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
