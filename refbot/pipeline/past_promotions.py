"""Reads a target's promotions from git, with what each one changed."""

from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from refbot.core.compare import compare_with_reference
from refbot.core.noise.band import noise_band
from refbot.core.paths import TargetPaths
from refbot.core.prompt_edits import first_prompts, prompt_edits
from refbot.core.records.reference import Reference
from refbot.core.records.status import PromotionDetails, PromotionRecord, TargetStatus
from refbot.core.sides import side_of
from refbot.git.repository import CommitFiles
from refbot.pipeline.trend import diff_lines
from refbot.store import history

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
    versions = history.promotions(tip, paths) if tip else ()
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
    broke = compare_with_reference(old, side_of(new)).broken_cases if new.accepted else []
    return PromotionDetails(diff_lines(prompt_edits(old, new)), noise_band(new), broke)
