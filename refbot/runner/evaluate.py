"""Evaluates a target: gets its replies, scores them, and compares the run with a reference."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from refbot.checks.base import Sample
from refbot.core.compare import compare, stored_looks
from refbot.core.comparison import Comparison
from refbot.core.gate.balance import Labels
from refbot.core.gate.inputs import GateInput
from refbot.core.noise.floors import clear_floors
from refbot.core.noise.rule import Rerun
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Origin, Run
from refbot.runner.provider_pool import ProviderPool
from refbot.runner.replies import Replies
from refbot.runner.runner import Runner
from refbot.suite.model import Target

logger = logging.getLogger(__name__)


class ProgressDisplay(Protocol):
    """Shows how far an evaluation has come."""

    def first_look(self, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Return a context whose function is called once for each finished case."""

    def second_looks(self, cases: int) -> None:
        """Say that this many cases are being asked again."""


@dataclass(frozen=True)
class Evaluation:
    """A scored run, and its comparison with the reference if there is one."""

    run: Run
    comparison: Comparison | None
    look: Rerun  # Takes further second looks. A finished live run can only repeat those that it took.
    labels: Labels = lambda _check: {}
    cleared_floors: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()  # The words in an application's requests that `ignore` matched.
    samples: Mapping[str, Sequence[Sample]] = field(default_factory=dict)  # By case, if only some were asked.

    def gate_input(self, **about_the_change: Any) -> GateInput:
        """Return what the gate needs to decide on this run. The arguments are further fields of `GateInput`."""
        return GateInput(
            self.run, self.comparison, labels=self.labels, cleared_floors=self.cleared_floors, **about_the_change
        )


@dataclass
class _SecondLooks:
    """Takes each second look once, however many tests ask for it."""

    runner: Runner
    progress: ProgressDisplay | None
    taken: list[dict[str, CaseResult]] = field(default_factory=list)

    def __call__(self, cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        if self.progress and not self.taken:
            self.progress.second_looks(len(cases))
        self.taken += [{} for _ in range(number - len(self.taken))]
        results = self.taken[number - 1]
        lacking = [case for case in cases if case not in results]
        if lacking:
            logger.debug("Second look %d at %d cases.", number, len(lacking))
            results |= self.runner.rerun_cases(lacking, number)
        return {case: results[case] for case in cases}


def false_alarm_share(target: Target) -> float:
    """Return this target's share of the false alarms that its suite may raise."""
    return 1 / len(target.suite.spec.targets)


@dataclass(frozen=True)
class Evaluator:
    providers: ProviderPool
    origin_of: Callable[[Target], Origin]

    def evaluate(
        self,
        target: Target,
        replies: Replies,
        reference: Reference | None,
        *,
        cases: Sequence[str] | None = None,
        progress: ProgressDisplay | None = None,
        repeat_floors: bool = True,
    ) -> Evaluation:
        """Score the target from `replies`, and take the second looks that the comparison needs."""
        logger.debug("Evaluating %s with %s.", target.setup.slot, type(replies).__name__)
        runner = Runner(target, partial(self.providers.get, target), replies, self.providers.concurrency(target.spec))
        if progress:
            with progress.first_look(len(target.suite.active(cases))) as on_case:
                run = runner.run_cases(self.origin_of(target), cases, on_case)
        else:
            run = runner.run_cases(self.origin_of(target), cases)
        looks, comparison = _SecondLooks(runner, progress), None
        if reference:
            if cases is not None:
                reference = replace(reference, cases={c: reference.cases[c] for c in cases if c in reference.cases})
            comparison, _ = compare(reference, run, looks, false_alarm_share(target))
        cleared = clear_floors(run, looks) if repeat_floors else frozenset()
        run = replace(run, second_looks=list(map(dict, looks.taken)))
        look = stored_looks(run) if replies.is_live else looks
        return Evaluation(
            run, comparison, look, target.suite.expected_labels, cleared, frozenset(runner.ignored), runner.samples
        )


def compare_stored_run(target: Target, reference: Reference | None, run: Run) -> Evaluation:
    """Compare a stored run with a reference, using only the second looks that the run took."""
    look = stored_looks(run)
    comparison = compare(reference, run, look, false_alarm_share(target))[0] if reference else None
    return Evaluation(run, comparison, look, target.suite.expected_labels, clear_floors(run, look))
