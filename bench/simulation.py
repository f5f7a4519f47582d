"""Simulated systems, as sides for refbot's own comparison and gate."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from random import Random

from msgspec.structs import replace

from refbot.change.base_side import known_from
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Breach, CaseResult, Origin, Run, RunConfig, Score, Spend
from refbot.references.build import build_reference
from refbot.suite.load import load_suite
from refbot.verdict import aggregates
from refbot.verdict.gate.decision import GateDecision, decide
from refbot.verdict.gate.inputs import Base, GateInput
from refbot.verdict.sides import Side

CHECKS = ("a", "b", "c")
CONTRACT = "shape"
STEADY, HOPELESS, HOPELESS_SHARE = 0.995, 0.01, 0.05
STEPS = 20  # of a graded score
ORIGIN = Origin(datetime(2026, 1, 1, tzinfo=UTC))


@dataclass(frozen=True)
class Setting:
    cases: int
    borderline: float = 0.15
    graded: bool = False
    runs: int = 7  # of the reference; 0 means that there is none
    samples: int = 1
    correlation: float = 0  # between one run's samples of a case
    gate: str = "strict"
    hopeless: float = HOPELESS_SHARE
    base_moved: bool = field(default=False, repr=False)  # A harmless rewording was merged since the reference.
    floor: float | None = None  # on the first check


class _Files(dict[str, bytes]):
    def read(self, path: str) -> bytes | None:
        return self.get(path)

    def glob(self, pattern: str) -> list[str]:
        return []

    def directory(self) -> str:
        return "."


@cache
def config(setting: Setting, edit: str) -> RunConfig:
    kind = {"type": "similarity", "value": "x" * STEPS} if setting.graded else {"type": "equals", "value": "yes"}
    suite = {
        "name": "simulated",
        "prompt": "prompt.md",
        "cases": [{"q": "any"}],
        "targets": {"main": {"provider": "openai", "model": "simulated"}},
        "gate": setting.gate,
        "aggregates": [{"type": "accuracy", "of": CHECKS[0], "threshold": setting.floor}] if setting.floor else [],
        "contracts": [{"name": CONTRACT, "type": "is_json"}],
        "checks": [{"name": name, "path": name} | kind for name in CHECKS],
    }
    files = _Files({"suite.json": json.dumps(suite).encode(), "prompt.md": f"{edit}{{{{ q }}}}".encode()})
    return load_suite(files, "suite.json").targets()[0].setup


@dataclass
class System:
    """A prompt and a provider that pass each check on each case with a chance of its own."""

    setting: Setting
    dice: Random
    chances: dict[str, list[float]]
    edit: str = ""  # A word in the prompt, which makes this another system.
    breach_rate: float = 0
    tags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    looks: dict[tuple[str, int], CaseResult] = field(default_factory=dict)  # One entry for each call.

    @classmethod
    def drawn(cls, setting: Setting, dice: Random) -> "System":
        def chance() -> float:
            kind = dice.random()
            if kind < setting.borderline:
                return dice.betavariate(2, 2)
            return HOPELESS if kind > 1 - setting.hopeless else STEADY

        return cls(setting, dice, {str(number): [chance() for _ in CHECKS] for number in range(setting.cases)})

    def changed(self, first_check: dict[str, float], edit: str = "", **more: object) -> "System":
        """Return a system that has not been asked yet, with other chances on the first check."""
        chances = {case: [first_check.get(case, own[0]), *own[1:]] for case, own in self.chances.items()}
        return System(
            self.setting, self.dice, chances, edit, **{"breach_rate": self.breach_rate, "tags": self.tags} | more
        )

    def score(self, case: str, check: int, _number: int) -> float:
        setting, dice, chance = self.setting, self.dice, self.chances[case][check]
        if setting.graded:
            spread = 0.04 if chance in (STEADY, HOPELESS) else 0.2
            return max(0, min(STEPS, round(dice.gauss(0.92 * chance, spread) * STEPS))) / STEPS
        if setting.samples == 1:
            return float(dice.random() < chance)
        weight = 1 / setting.correlation - 1
        today = dice.betavariate(chance * weight, (1 - chance) * weight)
        return sum(dice.random() < today for _ in range(setting.samples)) / setting.samples

    def ask(self, cases, number: int) -> dict[str, CaseResult]:
        for case in cases:
            if (case, number) not in self.looks:
                scores = {name: self.score(case, index, number) for index, name in enumerate(CHECKS)}
                notes = {CONTRACT: Score(0)} if self.breach_rate and self.dice.random() < self.breach_rate else None
                reply = str(scores.values())
                self.looks[case, number] = CaseResult(case, self.tags.get(case, ()), "", reply, scores, notes=notes)
        return {case: self.looks[case, number] for case in cases}

    def stored(self, cases, number: int) -> dict[str, CaseResult]:
        return {case: self.looks[case, number] for case in cases if (case, number) in self.looks}

    def run(self, run_id: str = "new", cases=None) -> Run:
        setup, results = config(self.setting, self.edit), self.ask(self.chances if cases is None else cases, 0)
        figures = aggregates.figures(setup.aggregates, setup.rules, list(results.values()))
        broken = [case for case, result in results.items() if result.notes]
        breaches = [Breach(CONTRACT, len(broken), len(results), 0, broken, "")] if broken else []
        return Run(run_id, True, False, ORIGIN, setup, (), Spend(), figures, breaches, results)

    def side(self, cases=None) -> Side:
        return Side(self.run(cases=cases), self.ask)

    def reference(self) -> Reference | None:
        runs = [self.changed({}, breach_rate=0).run(str(number)) for number in range(self.setting.runs)]
        return build_reference(runs, [], ORIGIN.at) if runs else None

    def nightly(self, reference: Reference) -> GateDecision:
        """Return the decision on a live run, which only the reference is compared with."""
        return decide(GateInput(self.side(), reference))

    def pull_request(self, base: "System", reference: Reference | None) -> GateDecision:
        """Return Lane A's decision on the change from `base` to this system.

        If the base branch is the reference's system, it is run only on the cases that the reference lacks.
        """
        promoted = reference.run(reference.median).cases if reference and not self.setting.base_moved else {}
        run = base.run(cases=[case for case in base.chances if case not in promoted])
        run = replace(run, cases=promoted | run.cases)
        if self.setting.base_moved:
            run = replace(run, setup=config(self.setting, "merged"))
        before = Side(run, base.ask, known_from(reference, run) if reference else None)
        side = self.side()
        return decide(GateInput(side, reference, Base(before, side), stored_looks=self.stored, is_change=True))


def calls_per_case(*systems: System) -> float:
    return sum(len(system.looks) for system in systems) / len(systems[0].chances)
