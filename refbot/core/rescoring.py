"""Finds the replies of a reference that this release scores differently from the release that stored it."""

from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run, same_case


def is_rescored(reference: Reference | None, replay: Run) -> bool:
    """Return True if a reply in the reference now gets another score from the same check, because of an upgrade.

    Only corrections count: reasoning that is no longer read, filtered replies, and the counting of words.
    """
    if reference is None or reference.setup.system_hash != replay.setup.system_hash:
        return False
    old_hashes = {rule.name: rule.hash for rule in reference.setup.rules}
    rules = {rule.name: rule for rule in replay.setup.rules if rule.hash == old_hashes.get(rule.name)}
    counts_words = {name for name, rule in rules.items() if rule.definition.get("unit") == "words"}
    for case, result in replay.cases.items():
        names = rules.keys() if result.partly_read else counts_words
        row = reference.cases.get(case) if names else None
        if row is None or not same_case(row.hash, result.hash):
            continue
        for name in names & row.checks.keys() & result.scores.keys():
            stored = zip(row.replies, row.checks[name].runs, strict=True)
            scores = [score for reply, score in stored if reply == result.fingerprint]
            if scores and result.scores[name] not in scores and rules[name].type not in ("latency", "cost"):
                return True
    return False
