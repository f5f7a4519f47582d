"""Finds a loss that a promotion would take in unseen, because a check was redefined since the reference."""

from collections.abc import Sequence
from contextlib import suppress

from refbot.core.errors import RefbotError
from refbot.core.gate.findings import Effect, EffectHidden, Finding, ScoresWorse
from refbot.core.records.acceptances import AcceptedLosses
from refbot.core.records.reference import Reference
from refbot.core.systems import sends_other_prompts
from refbot.pipeline.change_judge import ChangeJudge
from refbot.runner.evaluate import Evaluation
from refbot.suite.model import Target


def loss_on_promoted_checks(
    target: Target, old: Reference, replay: Evaluation, judge: ChangeJudge, waiting: Sequence[AcceptedLosses]
) -> tuple[list[Finding], bool]:
    """Score the new runs by the checks that the reference was promoted with, if those were redefined since.

    Return the loss that only those checks show, and whether every reply for this was there.
    """
    edits = replay.comparison.edits if replay.comparison else []
    redefined = tuple(edit for edit in edits if (edit.subject, edit.what) == ("check", "redefined"))
    if not (redefined and sends_other_prompts(old, replay.run)):
        return [], True
    findings = None
    with suppress(RefbotError):
        found = judge.base.target_at_promotion(target, old)
        if found:
            _, findings = judge.on_old_tests(
                target, found[0].suite, old, replay, None, judge.open_replies(judge.recorded)
            )
    checks = {edit.name for edit in redefined}
    accepted = {name for one in waiting for name in (*one.broke, *one.fell, *(edit.name for edit in one.edits))}
    effect: Effect = "accepted" if checks & accepted else "blocks"
    if findings is None or any(finding.is_unjudged for finding in findings):
        return [EffectHidden(edits=redefined, effect=effect)], findings is None
    losses = [finding for finding in findings if isinstance(finding, ScoresWorse)]
    broke = sorted({case for loss in losses for case, check in loss.broke if check in checks})
    if broke or any(checks.intersection(loss.fallen) for loss in losses):
        return [EffectHidden(edits=redefined, cases=tuple(broke), measured=True, effect=effect)], True
    return [], True
