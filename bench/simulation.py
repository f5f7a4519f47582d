"""Simulated systems, behind refbot's own runner and comparison."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from random import Random

from refbot.core.calls import ReplySource, Request, TargetOutput, fingerprint
from refbot.core.compare import compare
from refbot.core.comparison import Comparison
from refbot.core.gate.decision import GateDecision
from refbot.core.outcome import ChangeSummary
from refbot.core.promotion.build import build_reference
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Reply
from refbot.core.records.runs import Origin, Run
from refbot.pipeline.change_judge import decide_on_change
from refbot.runner.evaluate import Evaluation, Evaluator
from refbot.runner.replies import Live, ReplayOnly
from refbot.runner.runner import Runner
from refbot.suite.load import load_suite
from refbot.suite.model import Target

CHECKS = ("a", "b", "c")
STEADY, HOPELESS, HOPELESS_SHARE = 0.995, 0.01, 0.05
STEPS = 20  # of a graded score
ORIGIN = Origin(datetime(2026, 1, 1, tzinfo=UTC))


@dataclass(frozen=True)
class Setting:
    cases: int
    borderline: float = 0.15
    graded: bool = False
    runs: int = 7
    samples: int = 1
    correlation: float = 0  # between one run's samples of a case
    gate: str = field(default="strict", repr=False)
    hopeless: float = field(default=HOPELESS_SHARE, repr=False)
    floor: float | None = field(default=None, repr=False)  # on the first check


class _Files(dict[str, bytes]):
    def read(self, path: str) -> bytes | None:
        return self.get(path)

    def glob(self, pattern: str) -> list[str]:
        return []

    def directory(self) -> str:
        return "."


@cache
def target(setting: Setting, edit: str = "") -> Target:
    kind = {"type": "similarity", "value": "x" * STEPS} if setting.graded else {"type": "equals", "value": "yes"}
    suite = {
        "name": "simulated",
        "prompt": "prompt.md",
        "cases": [{"id": str(number), "q": str(number)} for number in range(setting.cases)],
        "targets": {"main": {"provider": "openai", "model": "simulated"}},
        "gate": setting.gate,
        "aggregates": [{"type": "accuracy", "of": CHECKS[0], "threshold": setting.floor}] if setting.floor else [],
        "samples": setting.samples,
        "checks": [{"name": name, "path": name} | kind for name in CHECKS],
    }
    files = _Files({"suite.json": json.dumps(suite).encode(), "prompt.md": f"{edit}{{{{ q }}}}".encode()})
    return load_suite(files, "suite.json").targets()[0]


@dataclass
class System:
    """A provider that passes each check on each case with a chance of its own."""

    setting: Setting
    dice: Random
    chances: dict[str, list[float]]
    edit: str = ""  # A word in the prompt, which makes this another system.
    calls: int = 0
    runs_code = False
    _moods: dict[tuple[str, int], list[float]] = field(default_factory=dict)

    @classmethod
    def drawn(cls, setting: Setting, dice: Random) -> "System":
        def chance() -> float:
            kind = dice.random()
            return (
                dice.betavariate(2, 2)
                if kind < setting.borderline
                else HOPELESS
                if kind > 1 - setting.hopeless
                else STEADY
            )

        return cls(setting, dice, {str(number): [chance() for _ in CHECKS] for number in range(setting.cases)})

    def changed(self, first_check: dict[str, float], edit: str = "") -> "System":
        chances = {case: [first_check.get(case, own[0]), *own[1:]] for case, own in self.chances.items()}
        return System(self.setting, self.dice, chances, edit)

    def _today(self, request: Request) -> list[float]:
        chances, weight = self.chances[request.case], 1 / (self.setting.correlation or 1) - 1
        if not self.setting.correlation:
            return chances
        look = request.case, request.draw // self.setting.samples
        if look not in self._moods:
            self._moods[look] = [self.dice.betavariate(p * weight, (1 - p) * weight) for p in chances]
        return self._moods[look]

    def _said(self, chance: float) -> str:
        if not self.setting.graded:
            return "yes" if self.dice.random() < chance else "no"
        spread = 0.04 if chance in (STEADY, HOPELESS) else 0.2
        right = max(0, min(STEPS, round(self.dice.gauss(0.92 * chance, spread) * STEPS)))
        return "x" * right + "-" * (STEPS - right)

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        self.calls += 1
        reply = Reply(json.dumps(dict(zip(CHECKS, map(self._said, self._today(request)), strict=True))))
        return TargetOutput(reply, (), fingerprint(reply))

    def unavailable(self) -> str:
        return ""

    def cost(self, reply: Reply) -> float | None:
        return None

    def close(self) -> None:
        pass

    def runner(self, run_id: str) -> Runner:
        self._moods.clear()
        return Runner(target(self.setting, self.edit), lambda _: self, Live(run_id, None), concurrency=1)

    def run(self, run_id: str) -> tuple[Runner, Run]:
        runner = self.runner(run_id)
        return runner, runner.run_cases(ORIGIN)

    def reference(self) -> Reference:
        return build_reference([self.run(str(number))[1] for number in range(self.setting.runs)], [], ORIGIN.at)

    def against(self, reference: Reference) -> tuple[Run, Comparison]:
        runner, run = self.run("new")
        return run, compare(reference, run, runner.rerun_cases)[0]

    def get(self, target: Target, spec: object) -> "System":
        """With `concurrency`, this lets the system stand in for the pool of providers."""
        return self

    def concurrency(self, spec: object) -> int:
        return 1

    def evaluate(self, reference: Reference) -> Evaluation:
        self._moods.clear()
        return Evaluator(self, lambda _: ORIGIN).evaluate(target(self.setting, self.edit), ReplayOnly([]), reference)

    def decide(self, reference: Reference, base: "System | None" = None) -> GateDecision:
        """Return Lane A's decision on this system, as if its replies had just been recorded."""
        now, before = self.evaluate(reference), base.evaluate(reference) if base else None
        return decide_on_change(target(self.setting, self.edit), reference, ChangeSummary(), now, before)
