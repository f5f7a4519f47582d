"""The data of the References page, which the terminal, the ledger's README and the dashboard all show."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Acceptance
from refbot.core.records.runs import MetricValue, TargetId

Posture = Literal["Healthy", "Partially degraded", "Action needed", "Building confidence"]
State = Literal["ACTIVE", "STALE", "RETIRED"]


class Drift(Struct, frozen=True):
    """A change in the provider's model version or latency, which makes a reference STALE."""

    reference: str  # the seal of the reference that it makes STALE
    kind: Literal["model", "latency"]
    since: datetime
    detail: str


class PromotionRecord(Struct, frozen=True):
    """One past promotion, read from the git history of the reference file."""

    commit: str
    author: str
    at: datetime
    model: str
    answered_by: tuple[str, ...]
    figures: list[MetricValue]
    accepted: Acceptance | None
    removed: bool


class ReferenceSummary(Struct, frozen=True):
    state: State
    provider: str
    model: str
    answered_by: tuple[str, ...]
    baseline_key: str
    qualifying_runs: int
    consistency: float
    promoted: datetime
    figures: list[MetricValue]
    unstable: list[str]
    drift: Drift | None


class SkippedRun(Struct, frozen=True):
    run: str
    at: datetime
    why: str


class Progress(Struct, frozen=True):
    """How many qualifying runs a candidate has, and how many it needs."""

    model: str
    baseline_key: str
    qualifying_runs: int
    needed: int
    passed_over: list[SkippedRun]
    state: Literal["CANDIDATE"] = "CANDIDATE"

    @property
    def ready(self) -> bool:
        return self.qualifying_runs >= self.needed


class Point(Struct, frozen=True):
    at: datetime
    value: float


class TargetStatus(Struct, frozen=True):
    """One target's entry on the References page: its reference, its candidate and its trend."""

    slot: TargetId
    folder: str
    reference: ReferenceSummary | None
    candidate: Progress | None
    retired: list[PromotionRecord]
    figure: str  # what the trend shows
    trend: list[Point]
    trouble: str = ""  # why the bot proposes no promotion


class Overview(Struct, frozen=True):
    posture: Posture
    advice: str
    at: datetime
    targets: list[TargetStatus]
