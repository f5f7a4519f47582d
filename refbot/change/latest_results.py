"""Finds the latest results of a target's cases, in the stored runs or else in its recordings."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.replies.evaluate import Evaluation, Evaluator
from refbot.replies.store import Replies, replay
from refbot.report import formatting
from refbot.report.case_record import case_verdicts
from refbot.store.runs import LocalRuns, SavedRun
from refbot.suite.model import Target


class LatestResults(Struct, frozen=True):
    target: Target
    base: BaseBranch
    local_runs: LocalRuns
    evaluator: Evaluator

    def replay_case(self, case: str) -> tuple[Evaluation, str] | None:
        """Score a case's latest reply to today's prompt, and say where it is from. Return None if there is none."""
        config = self.target.setup
        for stored in self._newest_first():
            run = stored.run
            if case in run.cases and run.setup.system_hash == config.system_hash:
                replayed = self._evaluate(replay(stored.recordings()), [case])
                source = f"the run of {formatting.moment(run.origin.at)} UTC"
                if run.setup.matches(config):  # Only the run itself knows its latency and a provider's error.
                    return replace(replayed, run=run), source
                if not replayed.run.cases[case].unrecorded:
                    return replayed, source
        replayed = self._replay_recordings([case])
        if replayed.run.cases[case].unrecorded and not replayed.samples:
            return None
        return replayed, "the recordings"

    def failing(self, only: Sequence[str] | None) -> list[str] | None:
        """Return the cases whose latest result is not a pass, or None if no case has a result.

        A case's result comes from the last run that judged it, or else the recordings, or else the reference.
        """
        if self.target.setup.runs_tests:
            runs = [stored.run for stored in self._newest_first() if not stored.run.narrowed]
            latest = case_verdicts(runs[0] if runs else self._replay_recordings(only).run)
            return [case for case, passed in latest.items() if not passed] if latest else None
        cases = [case.id for case in self.target.suite.active(only)]
        verdicts: dict[str, bool] = {}
        never_judged: dict[str, bool] = {}
        for stored in self._newest_first():
            verdicts = case_verdicts(stored.run) | verdicts
            never_judged |= dict.fromkeys(stored.run.errors, False)
        unknown = [case for case in cases if case not in verdicts]
        if unknown:
            reference = self.base.reference(self.target)
            promoted = case_verdicts(reference.run(reference.median)) if reference else {}
            verdicts = never_judged | promoted | case_verdicts(self._replay_recordings(unknown).run) | verdicts
        if verdicts.keys().isdisjoint(cases):
            return None
        return [case for case in cases if verdicts.get(case) is False]

    def _newest_first(self) -> list[SavedRun]:
        def age(stored: SavedRun) -> tuple[object, ...]:
            return stored.run.origin.at, len(stored.run.id), stored.run.id

        return sorted(self.local_runs.read(self.target.paths).values(), key=age, reverse=True)

    def _replay_recordings(self, cases: Sequence[str] | None) -> Evaluation:
        recorded = self.base.recordings(self.target)
        return self._evaluate(replay(recorded, ci_lookup(self.base.ci_recordings)), cases)

    def _evaluate(self, replies: Replies, cases: Sequence[str] | None) -> Evaluation:
        return self.evaluator.evaluate(self.target, replies, cases=cases)
