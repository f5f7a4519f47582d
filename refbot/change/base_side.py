"""Makes one side of the base branch, from its own replies, the reference and the scores that its app had."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.core.errors import RefbotError
from refbot.core.files import Files
from refbot.core.records.reference import Reference
from refbot.core.records.replies import Recording, Reply
from refbot.core.records.runs import CaseResult, Run, failed_rules, same_case
from refbot.core.targets import HttpTarget, is_stored_by_files
from refbot.git.repository import CommitFiles
from refbot.replies.evaluate import Evaluator
from refbot.replies.store import replay
from refbot.report.outcome import AppWarning
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.verdict.aggregates import scoring_rules
from refbot.verdict.compare import common_checks
from refbot.verdict.sides import Ask, Side
from refbot.verdict.systems import sends_other_prompts

CONTROL_CASES = 20
_SCORES = "scores "  # The `request` of a line with an app's scores starts with this, and ends with the case's hash.

FindTarget = Callable[[], tuple[Target, Files] | None]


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


def can_be_asked(earlier: Target, target: Target) -> bool:
    """Return True if the base branch can give new answers of its own.

    A service runs one version at a time. And if a lock file changed, a program would run with the change's packages.
    """
    if is_stored_by_files(earlier.spec):
        return earlier.suite.lock_files == target.suite.lock_files
    return not isinstance(earlier.spec, HttpTarget)


def score_lines(run: Run) -> list[Recording]:
    """Return the lines that store an app's scores beside its recordings. They hold no text of its answers."""
    hashes = {rule.name: rule.hash for rule in run.setup.rules}
    return [
        Recording(
            case, _SCORES + one.hash, 0, Reply(one.fingerprint), scores={hashes[n]: s for n, s in one.scores.items()}
        )
        for case, one in (run.cases.items() if run.setup.runs_program else ())
        if one.scores
    ]


def _scores_in(lines: Iterable[Recording], run: Run) -> dict[str, CaseResult]:
    """Return the stored scores of those cases of the run that are still the same, and have the same checks."""
    found, hashes = {}, {rule.name: rule.hash for rule in run.setup.rules}
    for line in lines:
        now = run.cases.get(line.case) if line.scores else None
        if now and line.scores and same_case(line.request.removeprefix(_SCORES), now.hash):
            scores = {name: line.scores[hashed] for name, hashed in hashes.items() if hashed in line.scores}
            scores = {name: score for name, score in scores.items() if name in now.scores or now.error}
            found[line.case] = CaseResult(now.hash, now.tags, fingerprint=line.reply.text, scores=scores)
    return found


def _scores_in_reference(reference: Reference | None, run: Run) -> dict[str, CaseResult]:
    """Return the same from the reference's median run."""
    if reference is None:
        return {}
    checks, found = common_checks(reference.setup, run.setup), {}
    for case, now in run.cases.items():
        row = reference.cases.get(case)
        if row and not (row.suspended or now.suspended) and same_case(row.hash, now.hash):
            result = row.result(reference.median)
            found[case] = replace(result, scores={name: s for name, s in result.scores.items() if name in checks})
    return found


class BaseSide(Struct, frozen=True):
    side: Side
    unanswered: Mapping[str, CaseResult]  # The cases for which nothing can stand in, each with its error.
    warning: AppWarning | None = None


class BaseSideMaker(Struct, frozen=True):
    """Decides what is known of the base branch, given its first look."""

    base: BaseBranch
    evaluator: Evaluator
    target: Target
    reference: Reference | None
    before: Run
    on_base: Sequence[Recording]  # The merge base's committed recordings.

    def side(self, now: Run, ask: Ask, *, stale: bool) -> BaseSide:
        """Return the side. Stored scores stand in where it gave no answer, and everywhere if it cannot be trusted."""
        run = self.before
        warning = self._doubt(now) if run.setup.runs_program else None
        lacking = {case: one for case, one in run.cases.items() if one.error or (warning and not one.suspended)}
        stored = {case: one for source, _ in self._stored() for case, one in source.items()} if lacking else {}
        stand_ins = {case: stored[case] for case in lacking if case in stored and stored[case].scores}
        unanswered = {
            case: one if one.error else CaseResult(one.hash, error="its app may have run this change's code")
            for case, one in lacking.items()
            if case not in stand_ins
        }
        run = replace(run, cases=run.cases | stand_ins | unanswered)

        def ask_where_possible(cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
            return ask([case for case in cases if case not in lacking], number)

        known = known_from(self.reference, run, stand_ins) if self.reference and not stale else None
        return BaseSide(Side(run, ask_where_possible, known), unanswered, warning)

    def _stored(self) -> Iterator[tuple[dict[str, CaseResult], FindTarget]]:
        """Yield each source of stored scores, oldest first, with a function that finds the target that gave them."""
        start, run = self.base.merge_base, self.before
        yield _scores_in_reference(self.reference, run), self._at_promotion
        if run.setup.runs_program:
            yield _scores_in(self.on_base, run), lambda: self.base.when_recorded(self.target)
            if isinstance(start, CommitFiles):
                yield _scores_in(self.base.ci_recordings.scores(self.target.paths, start.commit), run), lambda: None

    def _at_promotion(self) -> tuple[Target, Files] | None:
        return self.base.target_at_promotion(self.target, self.reference) if self.reference else None

    def _doubt(self, now: Run) -> AppWarning | None:
        """Return why an app's run at the merge base cannot be trusted, or None if it can.

        An installed or linked copy of the app can make that run use this change's code. Both sides would then fail
        a case that passed when its scores were stored. So can an earlier merge, but then the commit that stored them
        still passes the case when it is run in the same way.
        """
        run, rules = self.before, scoring_rules(self.before.setup.rules)
        active = [case for case, result in run.cases.items() if not result.suspended]
        if active and all(run.cases[case].error and not run.cases[case].unrecorded for case in active):
            return "base cannot run"
        failed = {case: set(failed_rules(run.cases[case], rules)) for case in active if case in now.cases}
        failed = {case: names for case, names in failed.items() if names and failed_rules(now.cases[case], rules)}
        for stored, find_target in reversed(list(self._stored())) if failed else ():
            known = {case: failed.pop(case) for case in list(failed) if case in stored}
            lost = [
                c
                for c, names in known.items()
                if (names & stored[c].scores.keys()) - set(failed_rules(stored[c], rules))
            ]
            if lost and not self._still_scores(find_target, {case: stored[case] for case in lost[:CONTROL_CASES]}):
                return "base code unsure"
        return None

    def _still_scores(self, find_target: FindTarget, stored: Mapping[str, CaseResult]) -> bool:
        """Return True if the commit that stored these scores still replays its recordings to the same scores."""
        with suppress(RefbotError):
            if found := find_target():
                then, files = found
                cases = [case for case in stored if case in then.suite.cases]
                run = self.evaluator.evaluate(then, replay(RecordingStore(files).load(then.paths)), cases=cases).run
                return all(not one.error and scores_agree(one, stored[case]) for case, one in run.cases.items())
        return False
