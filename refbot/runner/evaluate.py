"""Evaluates a target: gets its replies, scores them, and compares the run with a reference."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from refbot.core.compare import Comparison, compare, stored_looks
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
    ) -> Evaluation:
        """Score the target from `replies`, and take the second looks that the comparison needs."""
        logger.debug("Evaluating %s with %s.", target.setup.slot, type(replies).__name__)
        runner = Runner(target, partial(self.providers.get, target), replies, self.providers.concurrency(target.spec))
        if progress:
            with progress.first_look(len(target.suite.active(cases))) as on_case:
                run = runner.run_cases(self.origin_of(target), cases, on_case)
        else:
            run = runner.run_cases(self.origin_of(target), cases)
        if reference is None:
            return Evaluation(run, None)
        if cases is not None:
            reference = replace(reference, cases={c: reference.cases[c] for c in cases if c in reference.cases})

        def rerun(chosen: Sequence[str], number: int) -> Mapping[str, CaseResult]:
            logger.debug("Second look %d at %d cases.", number, len(chosen))
            if progress and number == 1:
                progress.second_looks(len(chosen))
            return runner.rerun_cases(chosen, number)

        comparison, looks = compare(reference, run, rerun, false_alarm_share(target))
        return Evaluation(replace(run, second_looks=looks), comparison)


def compare_stored_run(target: Target, reference: Reference | None, run: Run) -> Evaluation:
    """Compare a stored run with a reference, using only the second looks that the run took."""
    if reference is None:
        return Evaluation(run, None)
    return Evaluation(run, compare(reference, run, stored_looks(run), false_alarm_share(target))[0])
