"""Describes one case in full. A run keeps only the start of each reply and reason, so the samples are scored again."""

from collections.abc import Sequence

from msgspec.structs import replace

from refbot.checks.base import Sample
from refbot.checks.safety import PERSONAL_DATA
from refbot.core.errors import CannotScore
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Score, same_case
from refbot.core.text import as_text, normalize_name
from refbot.replies.evaluate import Evaluation
from refbot.replies.scoring import PRIVATE_REPLY, reasoning_note, score_sample, shown_input, transcript
from refbot.report.case_record import (
    CaseDetail,
    CaseRecord,
    CheckDetail,
    ReplyDetail,
    Tally,
    case_tallies,
    reference_tally,
)
from refbot.report.outcome import LaneResult
from refbot.suite.model import Case, Check, Suite, Target

WHOLE = 10**9  # A width that cuts nothing.
Samples = Sequence[tuple[Sample, CaseResult]]  # Each sample comes with its run's result.


def describe_case(
    target: Target, case: Case, evaluations: Sequence[Evaluation | LaneResult], reference: Reference | None, source: str
) -> CaseDetail:
    """Return what was sent for a case, and each different reply that it got in these evaluations."""
    suite, runs = target.suite, [evaluation.run for evaluation in evaluations]
    samples = [
        (sample, evaluation.run.cases[case.id])
        for evaluation in evaluations
        for sample in evaluation.samples.get(case.id, ())
    ]
    row = reference.cases.get(case.id) if reference else None
    return CaseDetail(
        target=target.setup.slot,
        record=record_in_full(suite, case, recorded=samples),
        suspended=case.suspended,
        source=source,
        errors=list(dict.fromkeys(run.cases[case.id].error for run in runs if run.cases[case.id].error)),
        tally=case_tallies(runs).get(case.id, Tally()),
        reference=reference_tally(reference, case.id) if reference and row and same_case(row.hash, case.hash) else None,
    )


def record_in_full(suite: Suite, case: Case, *, recorded: Samples = (), live: Samples = ()) -> CaseRecord:
    """Return a case with what is sent for it, and each different reply with the result of every check."""
    checks, asked = suite.checks_for(case), shown_input(suite, case, WHOLE)
    sent = [] if case.suspended else suite.conversation(case)
    return CaseRecord(
        case.id,
        case.place,
        input=asked,
        history="" if suite.conversations and not case.turns else transcript(case.history),
        sent=sent or [{"role": "input", "content": asked}],
        variables={
            n: as_text(value) for n, value in case.variables.items() if normalize_name(n) not in suite.input_names
        },
        attachments=case.attachments,
        tools=None if case.tools is None else [tool.model_dump(exclude_none=True) for tool in case.tools],
        recorded=_without_repeats([_describe_reply(checks, *one) for one in recorded]),
        live=_without_repeats([_describe_reply(checks, *one) for one in live]),
    )


def whole_reply(suite: Suite, case: str, result: CaseResult, samples: Sequence[Sample]) -> str:
    """Return the reply of which a result keeps the start. Without its sample, return that start."""
    if suite.cases[case].turns and samples and result.reply != PRIVATE_REPLY:
        return _whole_text(suite.checks_for(suite.cases[case]), samples[0])
    if not result.reply.endswith("…"):
        return result.reply
    checks, start = suite.checks_for(suite.cases[case]), " ".join(result.reply.removesuffix("…").split())
    texts = (_reply_text(checks, sample) for sample in samples)
    return next((text for text in texts if " ".join(text.split()).startswith(start)), result.reply)


def _reply_text(checks: Sequence[Check], sample: Sample) -> str:
    calls = (f"{call.name}({call.arguments})" for call in sample.reply.tool_calls)
    return "\n".join([sample.reply.text, *calls]).strip() + reasoning_note(checks, sample)


def _whole_text(checks: Sequence[Check], sample: Sample) -> str:
    """Return a reply, or for a conversation each turn with its reply."""
    if not sample.earlier:
        return _reply_text(checks, sample)
    turns = enumerate([*sample.earlier, sample], 1)
    return "\n\n".join(
        f"Turn {n}\nuser: {one.variables['message']}\nassistant: {_reply_text(checks, one)}" for n, one in turns
    )


def _describe_reply(checks: Sequence[Check], sample: Sample, result: CaseResult) -> ReplyDetail:
    details = [_describe_check(check, checks, sample, result) for check in checks]
    fails_privacy = any(c.rule.type == "no_pii" and one.score != 1 for c, one in zip(checks, details, strict=True))
    if fails_privacy and (sample.reply.text or sample.reply.tool_calls):
        reasons = [one.reason if one.reason == PERSONAL_DATA else "" for one in details]
        details = [CheckDetail(one.name, one.passed, one.score, why) for one, why in zip(details, reasons, strict=True)]
        return ReplyDetail(PRIVATE_REPLY, details)
    return ReplyDetail(_whole_text(checks, sample), details)


def _describe_check(check: Check, checks: Sequence[Check], sample: Sample, result: CaseResult) -> CheckDetail:
    try:
        score = _score(check, checks, sample, result)
    except CannotScore as error:
        return CheckDetail(check.rule.name, None, None, str(error))
    passed = check.rule.passes(score.value)
    return CheckDetail(check.rule.name, passed, score.value, score.reason, score.expected, score.got)


def _score(check: Check, checks: Sequence[Check], sample: Sample, result: CaseResult) -> Score:
    name = check.rule.name
    if check.rule.type == "latency" and sample.latency_ms is None:  # Stored replies do not keep their latency.
        if result.notes and name in result.notes:
            return result.notes[name]
        if name not in result.scores:
            raise CannotScore("latency is measured only in a live run")
        return Score(result.scores[name])
    if check.judging and result.error.startswith("the judge: "):
        raise CannotScore("the judge gave no answer")
    return score_sample(check, sample, checks)


def _without_repeats(replies: Sequence[ReplyDetail]) -> list[ReplyDetail]:
    """Join the replies that have the same text and verdicts, and put the most common first."""
    groups: dict[object, list[ReplyDetail]] = {}
    for reply in replies:
        groups.setdefault((reply.text, *(check.passed for check in reply.checks)), []).append(reply)
    return [replace(group[0], times=len(group)) for group in sorted(groups.values(), key=len, reverse=True)]
