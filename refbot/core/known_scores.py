"""Brings the reference up to date with the base branch's own first look."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from msgspec.structs import replace

from refbot.core.compare import common_checks
from refbot.core.records.reference import Reference
from refbot.core.records.runs import CaseResult, Run, same_case
from refbot.core.systems import sends_other_prompts


def scores_agree(one: CaseResult, other: CaseResult) -> bool:
    return all(one.scores[name] == other.scores[name] for name in one.scores.keys() & other.scores.keys())


def known_from(
    reference: Reference, run: Run, stand_ins: Collection[str] = ()
) -> Callable[[str], Sequence[CaseResult]]:
    """Return a function that gives all that is known of a case on the base branch, whose first look is `run`.

    That is the reference's runs if the case is still as it was then, and otherwise the first look alone.
    Under another system, only a case that was steady and still has its scores counts as the same.
    """
    same_system = not sends_other_prompts(reference, run)
    checks = common_checks(reference.setup, run.setup).keys()

    @cache
    def known(case: str) -> Sequence[CaseResult]:
        own, row = run.cases[case], reference.cases.get(case)
        if not (row and same_case(row.hash, own.hash) and own.scores.keys() <= row.checks.keys() & checks):
            return [own]
        results = row.results()
        if not results or (own.labels or {}).keys() - (results[0].labels or {}).keys():
            return [own]
        if not (same_system or case in stand_ins):
            return [own] * len(results) if all(scores_agree(one, own) for one in results) else [own]
        if not any(one.fingerprint == own.fingerprint and scores_agree(one, own) for one in results):
            return [own]
        # Only the base branch's own reply was scored by its present code, so no other may count as the same reply.
        return [one if one.fingerprint == own.fingerprint else replace(one, fingerprint="") for one in results]

    return known
