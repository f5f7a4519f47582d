"""Reads a target's promotions from git, with what each one changed in the suite or in one case."""

from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.records.runs import TargetId, same_case
from refbot.core.records.status import PromotionDetails, PromotionRecord, TargetStatus
from refbot.git.repository import CommitFiles, Git
from refbot.references.trend import diff_lines
from refbot.report.case_record import CaseChange, Commit, reference_tally
from refbot.report.prompt_edits import first_prompts, prompt_edits
from refbot.store import references
from refbot.suite.model import Target
from refbot.suite.versions import reference_under_todays_names
from refbot.verdict.compare import compare_with_reference
from refbot.verdict.noise.limits import noise_band
from refbot.verdict.sides import later_side_of
from refbot.workspace import Workspace

MAX_DETAILED = 12


class Promotions(NamedTuple):
    current: PromotionRecord | None
    retired: list[PromotionRecord]  # newest first

    @classmethod
    def stored_in(cls, status: TargetStatus) -> "Promotions":
        return cls(status.reference.promotion if status.reference else None, status.retired)


def read_promotions(tip: CommitFiles | None, paths: TargetPaths, reference: Reference | None) -> Promotions:
    """Return the promotion of this reference, and all the others."""
    current, retired = None, []
    versions = references.promotions(tip, paths) if tip else ()
    for position, (newer, older) in enumerate(pairwise(chain(versions, [None]))):
        if newer is None:
            break
        record, version = newer
        if position < MAX_DETAILED and not version.removed:
            record = replace(record, details=_details(older[1] if older else None, version))
        if reference and version.seal == reference.seal:
            current = current or record
        else:
            retired.append(record)
    return Promotions(current, retired)


def _details(old: Reference | None, new: Reference) -> PromotionDetails:
    if old is None or old.removed:
        return PromotionDetails(diff_lines(first_prompts(new)), noise_band(new), [])
    broke = compare_with_reference(old, later_side_of(new)).broken_cases if new.accepted else []
    return PromotionDetails(diff_lines(prompt_edits(old, new)), noise_band(new), broke)


def list_case_changes(workspace: Workspace, case: str) -> list[tuple[TargetId, list[CaseChange]]]:
    """Return the changes of a case under each selected target, newest first."""
    targets, tip = workspace.targets(), workspace.base_branch().history()
    if tip and tip.git.is_shallow:
        workspace.console.log("This clone is shallow, so older promotions may be missing. Run `git fetch --unshallow`.")
    return [(target.setup.slot, _changes(tip, target, case) if tip else []) for target in targets]


def _changes(tip: CommitFiles, target: Target, case: str) -> list[CaseChange]:
    changes = []
    before: Reference | None = None
    previous_commit = ""
    for record, stored in reversed(list(references.promotions(tip, target.paths))):
        reference = reference_under_todays_names(stored, target) or stored
        change = _describe_change(before, reference, case)
        if change:
            commits = _commits_between(tip.git, previous_commit, record.commit, target) if previous_commit else []
            tally = reference_tally(reference, case)
            changes.append(CaseChange(record.commit, record.author, record.at, record.model, change, tally, commits))
        before, previous_commit = reference, record.commit
    return changes[::-1]


def _describe_change(before: Reference | None, after: Reference, case: str) -> str:
    """Return how a case differs between two references, or "" if it does not."""
    if before is None or case not in before.cases:
        return f"added; {_state(after, case)}" if case in after.cases else ""
    if case not in after.cases:
        return "removed"
    if not same_case(before.cases[case].hash, after.cases[case].hash):
        return f"edited; {_state(after, case)}"
    return "" if _state(before, case) == _state(after, case) else f"now {_state(after, case)}"


def _state(reference: Reference, case: str) -> str:
    tally = reference_tally(reference, case)
    return tally.state if tally else "is suspended"


def _commits_between(git: Git, old: str, new: str, target: Target) -> list[Commit]:
    """Return the commits after `old` and up to `new` that touched a file that the suite reads."""
    paths = [f":(top,literal){path}" for path in sorted(target.suite.files)]
    log = git.text("log", "--no-merges", "--format=%H %s", f"{old}..{new}", "--", *paths)
    return [Commit(*line.split(" ", 1)) for line in log.split("\n") if line]
