"""What `refbot add` did, and how the new case does today. These fields are its JSON output."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from refbot.core.records.runs import Rule, Run, Score


class CheckResult(Struct, frozen=True):
    name: str
    kind: Literal["check", "contract"]
    passed: bool
    reason: str


class Trial(Struct, frozen=True):
    """One target's reply to the new case."""

    target: str
    status: Literal["passes", "fails", "not run"]
    error: str = ""  # why it was not run
    reply: str = ""
    checks: list[CheckResult] = []
    recorded_in: str = ""


class AddedCase(Struct, frozen=True):
    id: str
    file: str
    tags: tuple[str, ...]
    expected: dict[str, str] = {}  # the variables that the checks read
    targets: list[Trial] = []
    warnings: list[str] = []

    @property
    def fails(self) -> bool:
        return any(trial.status == "fails" for trial in self.targets)


def trial_of(run: Run, case_id: str, rules: Sequence[Rule], recorded_in: str) -> Trial:
    """Return how a case did on each of its rules, in a run of that case alone."""
    target, result = run.setup.slot.target, run.cases[case_id]
    if result.error:
        return Trial(target, "not run", result.error)
    notes, broken = result.notes or {}, {breach.contract for breach in run.breaches}
    checks = []
    for rule in rules:
        if rule.type == "latency":  # only Lane B measures it
            continue
        passed = rule.name not in broken if rule.kind == "contract" else rule.passes(result.scores[rule.name])
        checks.append(CheckResult(rule.name, rule.kind, passed, _reason(notes.get(rule.name, Score(1)))))
    status: Literal["passes", "fails"] = "passes" if all(check.passed for check in checks) else "fails"
    return Trial(target, status, reply=result.reply, checks=checks, recorded_in=recorded_in)


def _reason(note: Score) -> str:
    contrast = [f"{word} {text}" for word, text in (("expected", note.expected), ("got", note.got)) if text]
    return ": ".join(filter(None, [note.reason, ", ".join(contrast)]))
