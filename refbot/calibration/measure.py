"""Asks a judge about replies that people have labelled, and compares an edited judge with the one before it.

Calibration only explains. No verdict of the gate depends on it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from refbot.calibration.agreement import Calibration, GradedRow, JudgeChange
from refbot.calibration.verdicts import LabelledReply, judge_checks, read_verdicts
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.ci_recording import CiRecorder, RecordedCheck, freshness_rule
from refbot.checks.base import Sample
from refbot.core.calls import Message, Request
from refbot.core.errors import CannotScore, RefbotError, UsageError
from refbot.core.targets import ModelTarget, address_of
from refbot.core.threads import as_they_finish
from refbot.core.wording import code_span
from refbot.providers.pool import ProviderPool
from refbot.replies.runner import JUDGE_INPUT
from refbot.replies.scoring import score_sample, shown_input
from refbot.replies.store import Replies, replay
from refbot.store.recordings import RecordingStore
from refbot.suite.folder import Folder
from refbot.suite.model import Check, Target


class JudgeTrial:
    """One judge check with its labelled replies. Building it finds the rows' mistakes before any call is paid for."""

    def __init__(self, target: Target, check: Check, rows: Sequence[LabelledReply]) -> None:
        assert check.judging
        self.target, self.check, self._judging = target, check, check.judging
        self.rows = [row for row in rows if row.is_for(check, target.suite)]
        self._questions = [self._question(row) for row in self.rows]

    def _question(self, row: LabelledReply) -> tuple[Sample, list[Message]]:
        suite = self.target.suite
        case = row.case_in(suite)
        asked = shown_input(suite, case, JUDGE_INPUT)
        if not asked and case.id not in suite.cases:
            columns = ", ".join(map(code_span, sorted(suite.input_names)))
            raise UsageError(
                f"{row.place}: the row does not say what was asked. "
                f"Put the id of one of the suite's cases under `case`, or fill in {columns or 'its variables'}."
            )
        sample = Sample(case.variables, row.reply, suite.spec.normalization)
        if isinstance(self.target.spec, ModelTarget) and self.target.spec.reasoning == "drop":
            sample = sample.without_reasoning()
        if sample.why_no_answer:
            return sample, []
        try:
            messages = self._judging.messages(sample, asked)
        except UsageError as error:
            raise UsageError(f"{row.place}: the judge's prompt cannot be filled in from this row. {error}") from None
        return sample, messages

    def run(self, providers: ProviderPool, replies: Replies) -> Calibration:
        """Ask the judge about each row, and score its answers as a run would."""
        spec, rule = self._judging.target, self.check.rule
        judge, source = providers.get(self.target, spec), replies.at(address_of(spec, is_judge=True))

        personal = providers.personal_data(self.target.suite)

        def grade(index: int) -> GradedRow:
            row, (sample, messages) = self.rows[index], self._questions[index]
            requests = [Request(row.place, n, messages, {}, personal) for n in range(self._judging.samples) if messages]
            graded = GradedRow(row.place, row.case_id, row.reply.text, row.passes, None, "")
            answers = [judge.answer(request, source) for request in requests]
            for answer in answers:
                if answer.error:
                    return replace(graded, reason=answer.error, call_failed=True)
            sample.judge_replies = {rule.name: [answer.reply for answer in answers]}
            try:
                score = score_sample(self.check, sample, [self.check])
            except CannotScore as error:
                return replace(graded, reason=str(error))
            return replace(graded, judge=rule.passes(score.value), reason=score.reason)

        workers = providers.concurrency(spec) if replies.caller else 1
        done = dict(as_they_finish(grade, range(len(self.rows)), workers))
        return Calibration(rule.name, [done[index] for index in sorted(done)])


def calibrate_in_ci(recorded: RecordedCheck, base: BaseBranch, recorder: CiRecorder) -> list[JudgeChange]:
    """Measure each judge check that the change edits, before and after, on the suite's `calibration` file."""
    target, outcome = recorded.checked.target, recorded.checked.outcome
    file = target.suite.spec.calibration
    old = base.target_before_change(target, outcome.reference) if file else None
    if not (file and old):
        return []
    changes, old_checks = [], judge_checks(old.suite)
    for name, after in judge_checks(target.suite).items():
        before = old_checks.get(name)
        if before is None:
            continue
        if (before.rule.hash, before.rule.threshold) == (after.rule.hash, after.rule.threshold):
            continue
        try:
            rows, _ = read_verdicts(Folder(base.head.files, target.suite.path), file, target.suite)
            new_trial = JudgeTrial(target, after, rows)
            same_rows = [replace(row, check=name) for row in new_trial.rows]
            if same_rows:
                results = _run_in_ci([JudgeTrial(old, before, same_rows), new_trial], recorded, base, recorder)
                changes.append(_change(*results, may_call=recorded.may_call))
        except (RefbotError, OSError) as error:
            changes.append(JudgeChange(name, stopped=str(error)))
    return changes


def _change(before: Calibration, after: Calibration, *, may_call: bool) -> JudgeChange:
    error = before.call_error or after.call_error
    if error:
        return JudgeChange(after.check, stopped=error if may_call else "this job may not call the judge")
    return JudgeChange(after.check, before.agreement(), after.agreement())


def _run_in_ci(
    trials: Sequence[JudgeTrial], recorded: RecordedCheck, base: BaseBranch, recorder: CiRecorder
) -> list[Calibration]:
    """Run the trials, and keep new answers with CI's recordings. A job that may not call only replays."""
    target, outcome = recorded.checked.target, recorded.checked.outcome
    providers, stored = recorder.evaluator.providers, RecordingStore(base.head.files).load(target.paths)
    if not recorded.may_call:
        return [trial.run(providers, replay(stored, ci_lookup(recorded.recordings))) for trial in trials]
    is_fresh = freshness_rule(target, outcome.reference, outcome.drift, recorder.clock())
    results = []
    with recorder.recording(target, recorded.recordings, is_fresh) as session:
        for trial in trials:
            results.append(trial.run(providers, session.store.open(stored)))
            # Lane A may send the same request, and must not replay an answer that cannot be read.
            session.discard_failed(trial.target, {row.place for row in results[-1].rows if row.judge is None})
    return results
