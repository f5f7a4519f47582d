"""Evaluates a target: gets its replies, scores them, and compares the run with a reference."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from msgspec import Struct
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
from refbot.core.targets import CommandTarget
from refbot.runner.provider_pool import ProviderPool
from refbot.runner.replies import Replies
from refbot.runner.runner import Runner
from refbot.suite.model import Target

NO_MODEL_CALLS = (
    "the app made no model call through refbot, so Lane A would not be a replay. "
    "Let its client read its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or name the variable that it reads "
    "under the target's variables. If it calls no model, set calls_model: false"
)
logger = logging.getLogger(__name__)


class ProgressDisplay(Protocol):
    """Shows how far an evaluation has come."""

    def first_look(self, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Return a context whose function is called once for each finished case."""

    def second_looks(self, cases: int) -> None:
        """Say that this many cases are being asked again."""


class Evaluation(Struct, frozen=True):
    """A scored run, and its comparison with the reference if there is one."""

    run: Run
    comparison: Comparison | None
    look: Rerun  # Takes further second looks. A finished live run can only repeat those that it took.
    labels: Labels = lambda _check: {}
    cleared_floors: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()  # The words in an application's requests that `ignore` matched.
    samples: Mapping[str, Sequence[Sample]] = {}  # By case, if they were kept.
    bypasses_proxy: bool = False  # The application made no call through refbot, and nor did it in the reference.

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


class Evaluator(Struct, frozen=True):
    providers: ProviderPool
    origin_of: Callable[[Target], Origin]
    keeps_samples: bool = False  # Without this, whole replies are kept only if some cases are chosen.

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
        concurrency = self.providers.concurrency(target.spec)
        runner = Runner(target, partial(self.providers.get, target), replies, concurrency, self.keeps_samples)
        if progress:
            with progress.first_look(len(target.suite.active(cases))) as on_case:
                run = runner.run_cases(self.origin_of(target), cases, on_case)
        else:
            run = runner.run_cases(self.origin_of(target), cases)
        bypasses = _goes_round_proxy(target, run, runner)
        if bypasses and (reference is None or reference.answered_by or reference.sent_prompts):
            run = _refused(run)
        looks, comparison = _SecondLooks(runner, progress), None
        if reference:
            if cases is not None:
                reference = replace(reference, cases={c: reference.cases[c] for c in cases if c in reference.cases})
            comparison, _ = compare(reference, run, looks, false_alarm_share(target))
        cleared = clear_floors(run, looks) if repeat_floors else frozenset()
        total_spend = runner.total_spend() if replies.is_live else None
        run = replace(run, second_looks=list(map(dict, looks.taken)), total_spend=total_spend)
        look = stored_looks(run) if replies.is_live else looks
        return Evaluation(
            run,
            comparison,
            look,
            target.suite.expected_labels,
            cleared,
            frozenset(runner.ignored),
            runner.samples,
            bypasses_proxy=bypasses and not run.errors,
        )


def _goes_round_proxy(target: Target, run: Run, runner: Runner) -> bool:
    """Return True if an application that should call a model answered a whole run without one call through refbot."""
    expects_calls = isinstance(target.spec, CommandTarget) and target.spec.calls_model
    return expects_calls and not (runner.made_model_calls or run.narrowed or run.errors or run.judged_nothing)


def _refused(run: Run) -> Run:
    cases = {c: r if r.suspended else CaseResult(r.hash, r.tags, error=NO_MODEL_CALLS) for c, r in run.cases.items()}
    return replace(run, cases=cases, breaches=[], figures=[replace(one, value=None) for one in run.figures])


def compare_stored_run(target: Target, reference: Reference | None, run: Run) -> Evaluation:
    """Compare a stored run with a reference, using only the second looks that the run took."""
    look = stored_looks(run)
    comparison = compare(reference, run, look, false_alarm_share(target))[0] if reference else None
    return Evaluation(run, comparison, look, target.suite.expected_labels, clear_floors(run, look))
