"""Gets the outcomes of a test command's tests, from the store or by running it, and turns them into scores.

Each outcome is stored as one reply, and so is the list of all tests. The target's address stands for its files.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache

import msgspec
from msgspec.structs import replace

from refbot.checks.base import PASS, Sample
from refbot.core.calls import LiveResponse, Meter, Step
from refbot.core.errors import CallError, LimitReached, NotRecorded
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Reply, Usage
from refbot.core.records.runs import ALL_TESTS, CaseResult, Origin, Run, Score, Spend, TotalSpend
from refbot.core.text import clip, digest
from refbot.providers.test_command.command import SideCommand
from refbot.providers.test_command.results import Outcome
from refbot.replies.scoring import SHOWN
from refbot.replies.store import Replies
from refbot.suite.model import Case, Target
from refbot.suite.test_checks import PASSED, check_named
from refbot.verdict import aggregates

_DECODER = msgspec.json.Decoder(Outcome)
_check = cache(check_named)


@dataclass
class _Batch:
    """One run of the command, which starts when the first of its outcomes is asked for."""

    command: SideCommand
    only: Sequence[str]
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    error: CallError | None = None

    def run(self, meter: Meter) -> dict[str, Outcome]:
        """Return the outcomes. Each test counts as a call. A limit stops the next run, and never discards this one."""
        if not (self.outcomes or self.error):
            try:
                for _ in self.only or [ALL_TESTS]:
                    meter.admit()
                self.outcomes = self.command.run(self.only)
            except CallError as error:
                self.error = error
            with suppress(LimitReached):
                for _ in range(max(1, len(self.only)), sum(one.status != "skipped" for one in self.outcomes.values())):
                    meter.admit()
        if self.error:
            raise self.error
        return self.outcomes


@dataclass
class TestRunner:
    """Does for a test command what `Runner` does for other targets."""

    target: Target
    command: SideCommand
    personal: PersonalData
    mask: Callable[[str], str]
    replies: Replies
    keeps_samples: bool = False
    scope: str = ""
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    requests: Mapping[str, Sequence[dict[str, str]]] = field(default_factory=dict)  # refbot sees none of them.
    steps: Mapping[str, Sequence[Step]] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()
    _first_look: dict[str, CaseResult] = field(default_factory=dict)
    _looks: list[int] = field(default_factory=list)  # How many outcomes each look has used.

    def run_cases(self, origin: Origin, only: Sequence[str] | None = None) -> Run:
        """Take the first look at every test, or at those in `only`, and add the tests to the target's suite."""
        batch, cases = _Batch(self.command, ()), self._first_look
        try:
            names = self._list_tests(batch) if only is None else only
        except CallError as error:
            names, cases[ALL_TESTS] = [], self._failed(ALL_TESTS, error)
            self.target.suite.cases[ALL_TESTS] = Case(ALL_TESTS, "", {}, self.target.suite.path, suspended="no test")
        for name, outcome in self._outcomes(sorted(names), 0, batch if batch.outcomes else None).items():
            cases[name] = self._result(name, outcome)
            self._add_to_suite(name, outcome, keeps_sample=self.keeps_samples or only is not None)
        setup = self.target.setup
        graded = {check for result in cases.values() for check in result.scores} - {rule.name for rule in setup.rules}
        setup.rules.extend(_check(name).rule for name in sorted(graded))
        active = [name for name, result in cases.items() if not result.suspended]
        return Run(
            id=self.replies.run_id or "replay",
            live=self.replies.is_live,
            narrowed=only is not None,
            origin=origin,
            setup=setup,
            answered_by=(),
            spend=Spend(len(active)),
            figures=aggregates.figures(
                aggregates.with_defaults(setup.aggregates, setup.rules), setup.rules, list(cases.values())
            ),
            breaches=[],
            cases=cases,
            sent_hash=digest(active),  # Runs make one reference only if they ran the same tests.
        )

    def rerun_cases(self, cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        """Take the n-th second look at some tests. A score that a test does not report this time is 0."""
        results = {}
        for name, outcome in self._outcomes(cases, number).items():
            result = self._result(name, outcome)
            if result.suspended:
                result = self._failed(name, CallError("it was skipped when it ran again"))
            scores = {check: result.scores.get(check, 0) for check in self._first_look[name].scores}
            results[name] = result if result.error else replace(result, scores=scores, reply="", notes=None)
        return results

    def for_second_looks(self, scope: str, replies: Replies) -> "TestRunner":
        other = copy(self)
        other.replies, other.scope = replies, scope
        return other

    def total_spend(self) -> TotalSpend:
        return TotalSpend(sum(self._looks), Usage(), None, 0)

    def _list_tests(self, batch: _Batch) -> list[str]:
        """Return the tests' names. That old tests give no results is stored too, so that a person can accept it."""
        is_old = self.replies.is_on_old_tests

        def call(meter: Meter) -> LiveResponse:
            try:
                return _response(sorted(batch.run(meter)))
            except CallError as error:
                if not is_old or isinstance(error, LimitReached):
                    raise
                return _response("the old tests gave no results")

        listed = self.replies.at(self.target.address).get_reply(ALL_TESTS, digest([ALL_TESTS, is_old]), 0, call)
        names: list[str] | str = msgspec.json.decode(listed.reply.text)
        if isinstance(names, str):
            raise CallError(names)
        return names

    def _outcomes(self, names: Sequence[str], look: int, batch: _Batch | None = None) -> dict[str, Outcome | CallError]:
        """Return the stored outcomes, and run the command once for those that are missing."""
        source, requests = self.replies.at(self.target.address, self.scope), {name: digest(name) for name in names}
        if batch is None:
            asked = names if self.replies.caller else ()
            batch = _Batch(self.command, [name for name in asked if not source.has_reply(name, requests[name], look)])
        found: dict[str, Outcome | CallError] = {}
        for name in names:

            def call(meter: Meter, name: str = name) -> LiveResponse:
                outcome = batch.run(meter).get(name)
                if outcome is None or outcome.status == "error":
                    raise CallError(outcome.message if outcome else "the results have no test of this name")
                return _response(
                    replace(outcome, message=self._safe(outcome.message), output=self._safe(outcome.output))
                )

            try:
                found[name] = _DECODER.decode(source.get_reply(name, requests[name], look, call).reply.text)
            except CallError as error:
                found[name] = error
        self._looks.append(len(found))
        return found

    def _safe(self, text: str) -> str:
        return text and self.personal.replace(self.mask(text))

    def _failed(self, name: str, error: CallError) -> CaseResult:
        return CaseResult(digest(name, 12), error=self._safe(str(error)), unrecorded=isinstance(error, NotRecorded))

    def _result(self, name: str, outcome: Outcome | CallError) -> CaseResult:
        if isinstance(outcome, CallError):
            return self._failed(name, outcome)
        if outcome.status == "skipped":
            return CaseResult(digest(name, 12), outcome.tags, suspended=outcome.message or "skipped")
        scores = _scores(outcome)
        return CaseResult(
            hash=digest(name, 12),
            tags=outcome.tags,
            fingerprint=digest([self.target.address, outcome], 8),
            scores={check: score.value for check, score in scores.items()},
            reply=clip(outcome.output, SHOWN),
            notes={c: replace(s, reason=clip(s.reason, SHOWN)) for c, s in scores.items() if s.value < 1} or None,
        )

    def _add_to_suite(self, name: str, outcome: Outcome | CallError, *, keeps_sample: bool) -> None:
        suite, result = self.target.suite, self._first_look[name]
        checks = tuple(map(_check, result.scores))
        suite.cases[name] = Case(name, result.hash, {}, suite.path, result.tags, result.suspended, checks=checks)
        if keeps_sample and isinstance(outcome, Outcome) and checks:
            self.samples[name] = [Sample(_scores(outcome), Reply(outcome.output), "strict")]


def _scores(outcome: Outcome) -> dict[str, Score]:
    passed = PASS if outcome.status == "passed" else Score(0.0, outcome.message)
    return {PASSED: passed} | {name: Score(value) for name, value in outcome.scores.items()}


def _response(value: object) -> LiveResponse:
    return LiveResponse(Reply(msgspec.json.encode(value).decode()), 0, lambda _: None)
