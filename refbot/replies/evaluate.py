"""Evaluates a target: gets its replies and scores them, in a first look and in second looks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct
from msgspec.structs import replace

from refbot.checks.base import Sample
from refbot.core.records.runs import CaseResult, Origin, Run
from refbot.core.targets import CommandTarget, TestsTarget
from refbot.providers.pool import ProviderPool
from refbot.replies.runner import Runner
from refbot.replies.store import Replies
from refbot.suite.model import Target

if TYPE_CHECKING:
    from refbot.replies.test_runner import TestRunner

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


class Evaluation(Struct, frozen=True, dict=True):
    """A scored first look, with the runner that can take second looks."""

    run: Run
    runner: "Runner | TestRunner"

    @property
    def replies(self) -> Replies:
        return self.runner.replies

    @property
    def samples(self) -> Mapping[str, Sequence[Sample]]:
        """The whole replies by case, if they were kept."""
        return self.runner.samples

    @cached_property
    def requests(self) -> Mapping[str, set[str]]:
        """The hashes of the requests that the target sent for each case."""
        return self.replies.first_requests(self.runner.target.address)


@dataclass
class SecondLooks:
    """Takes each second look at one side once, however many tests ask for it. It is that side's `Ask`."""

    first: Evaluation
    scope: str = ""
    progress: ProgressDisplay | None = None
    replies: Replies | None = None  # By default, those of the first look.
    taken: list[dict[str, CaseResult]] = field(default_factory=list)

    def __call__(self, cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        if not cases:
            return {}
        if self.progress and not self.taken:
            self.progress.second_looks(len(cases))
        self.taken += [{} for _ in range(number - len(self.taken))]
        results = self.taken[number - 1]
        lacking = [case for case in cases if case not in results]
        if lacking:
            logger.debug("Second look %d at %d cases.", number, len(lacking))
            runner = self.first.runner.for_second_looks(self.scope, self.replies or self.first.replies)
            results |= runner.rerun_cases(lacking, number)
        return {case: results[case] for case in cases}

    def stored(self, cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        """Return those of the looks that are taken or stored already. No call is made."""
        taken, target = self.taken[number - 1] if number <= len(self.taken) else {}, self.first.runner.target
        source, draw = self._stored_replies.at(target.address, self.scope), number * target.suite.spec.samples
        held = [
            case
            for case in cases
            if case not in taken and any(source.has_reply(case, one, draw) for one in self.first.requests.get(case, ()))
        ]
        replayed = self.first.runner.for_second_looks(self.scope, self._stored_replies).rerun_cases(held, number)
        return {
            case: result for case in cases if (result := taken.get(case) or replayed.get(case)) and not result.error
        }

    @cached_property
    def _stored_replies(self) -> Replies:
        return self.first.replies.without_calls()


class Evaluator(Struct, frozen=True):
    providers: ProviderPool
    origin_of: Callable[[Target], Origin]
    keeps_samples: bool = False  # Without this, whole replies are kept only if some cases are chosen.

    def evaluate(
        self,
        target: Target,
        replies: Replies,
        *,
        cases: Sequence[str] | None = None,
        progress: ProgressDisplay | None = None,
    ) -> Evaluation:
        """Take the first look at every case, or at those in `cases`."""
        logger.debug("Evaluating %s, %s.", target.setup.slot, "with calls" if replies.caller else "from recordings")
        spec, pool, personal = target.spec, self.providers, self.providers.personal_data(target.suite)
        if isinstance(spec, TestsTarget):
            from refbot.replies.test_runner import TestRunner

            tests = TestRunner(
                target, pool.test_command(target, spec), personal, pool.mask, replies, self.keeps_samples
            )
            return Evaluation(tests.run_cases(self.origin_of(target), cases), tests)
        runner = Runner(
            target, spec, partial(pool.get, target), personal, replies, pool.concurrency(spec), self.keeps_samples
        )
        if progress:
            with progress.first_look(len(target.suite.active(cases))) as on_case:
                run = runner.run_cases(self.origin_of(target), cases, on_case)
        else:
            run = runner.run_cases(self.origin_of(target), cases)
        return Evaluation(_refused(run) if _goes_round_proxy(target, run, runner) else run, runner)


def _goes_round_proxy(target: Target, run: Run, runner: Runner) -> bool:
    """Return True if an application that should call a model answered a whole run without one call through refbot."""
    expects_calls = isinstance(target.spec, CommandTarget) and target.spec.calls_model
    return expects_calls and not (runner.made_model_calls or run.narrowed or run.errors or run.judged_nothing)


def _refused(run: Run) -> Run:
    cases = {c: r if r.suspended else CaseResult(r.hash, r.tags, error=NO_MODEL_CALLS) for c, r in run.cases.items()}
    return replace(run, cases=cases, breaches=[], figures=[replace(one, value=None) for one in run.figures])
