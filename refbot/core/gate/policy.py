"""Says what effect each finding has on the merge."""

from msgspec.structs import replace

from refbot.core.gate.findings import EffectHidden, Finding, ScoresWorse, SecondLooksCapped


def apply_policy(finding: Finding, *, accepted: bool, stale: bool) -> Finding:
    """Return the finding with its final effect.

    A loss does not block if a person accepted it. Against a STALE reference, lower scores are only advice.
    """
    if finding.effect != "blocks":
        return finding
    if accepted and (finding.is_loss or isinstance(finding, SecondLooksCapped)):
        return replace(finding, effect="accepted")
    if stale and isinstance(finding, ScoresWorse | EffectHidden):
        return replace(finding, effect="advisory")
    return finding
