"""The data of the References page, which the terminal, the ledger's README and the dashboard all show."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from refbot.core.records.reference import Acceptance, AcceptedLosses
from refbot.core.records.replies import total_cost
from refbot.core.records.runs import MetricValue, Status, TargetId

Posture = Literal["Healthy", "Partially degraded", "Action needed", "Building confidence"]
State = Literal["ACTIVE", "STALE", "RETIRED", "UNMERGED"]
Health = Literal["holding", "worse", "stale", "unjudged", "unguarded"]
Source = Literal["bot", "local"]  # The bot's runs are in the ledger, and local runs are on this machine only.
PURPOSES = {
    "changes": "judging changes",
    "blame": "blame",
    "judges": "measuring judges",
    "promotion": "promotions",
    "watch": "watching the provider",
    "migration": "trying successors",
}


class Drift(Struct, frozen=True):
    """A change in the provider's model version or latency, which makes a reference STALE."""

    reference: str  # the seal of the reference that it makes STALE
    kind: Literal["model", "latency"]
    since: datetime
    detail: str


class Retirement(Struct, frozen=True):
    """The end of a model that a target or one of its judges asks."""

    model: str
    is_judge: bool
    ends: date | None
    is_gone: bool


class NoiseBand(Struct, frozen=True):
    """The values within two standard deviations of a figure's mean over a reference's runs."""

    figure: str
    low: float
    high: float


class PromotionDetails(Struct, frozen=True):
    """What a promotion changed, compared with the reference before it."""

    diff: list[str]  # The lines of the prompt diff.
    noise: NoiseBand | None
    broke: list[str]  # If a loss was accepted, the cases that broke.


class PromotionRecord(Struct, frozen=True, omit_defaults=True):
    """One past promotion, read from the git history of the reference file."""

    commit: str
    author: str
    at: datetime
    model: str
    answered_by: tuple[str, ...]
    figures: list[MetricValue]
    accepted: Acceptance | None
    removed: bool
    details: PromotionDetails | None = None  # Only the References page has these, for the latest promotions.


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
    accepted: Acceptance | None = None
    noise: NoiseBand | None = None
    promotion: PromotionRecord | None = None  # None if git does not have the commit that wrote the reference.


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
    is_worse: bool = False  # Its latest run on this machine shows a loss.
    expected: date | None = None  # When the scheduled job will make the rest of the runs.

    @property
    def lacking(self) -> int:
        return self.needed - self.qualifying_runs

    @property
    def ready(self) -> bool:
        return self.qualifying_runs >= self.needed


class Spent(Struct, frozen=True):
    """The live calls that were made for one purpose."""

    purpose: str  # One of `PURPOSES`.
    calls: int
    cost: float | None  # None if a price is unknown.


def by_purpose(spent: Iterable[Spent]) -> list[Spent]:
    """Return the sum for each purpose, with the most calls first."""
    groups: dict[str, list[Spent]] = {}
    for one in spent:
        groups.setdefault(one.purpose, []).append(one)
    sums = (
        Spent(purpose, sum(one.calls for one in own), total_cost([one.cost for one in own]))
        for purpose, own in groups.items()
    )
    return sorted(sums, key=lambda one: (-one.calls, one.purpose))


class Point(Struct, frozen=True):
    at: datetime
    value: float
    source: Source = "bot"


class LatestRun(Struct, frozen=True):
    """The newest live run. Only the scheduled job's counts if it asked just a part of the cases."""

    at: datetime
    status: Status
    figures: list[MetricValue]
    problem: str  # Why it did not succeed.
    after_edit: bool  # It tested other prompts, cases or settings than the reference did.
    part: int = 0  # How many cases it asked, if that was not all.


class VersionSwitch(Struct, frozen=True):
    """The first run in which another version of the model, or of a judge, gave most of the replies."""

    at: datetime
    commit: str
    is_judge: bool
    before: tuple[str, ...]
    now: tuple[str, ...]
    diff: list[str]  # The lines of the prompt diff since the run before it.


class Links(Struct, frozen=True):
    """The web pages that the bot knows for a target. Each is empty if there is none."""

    repository: str = ""
    promotion: str = ""
    issue: str = ""


class NextStep(Struct, frozen=True):
    """What to do about a target. It has either a command or a link."""

    text: str
    command: str = ""
    url: str = ""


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
    suite_path: str = ""
    shares_suite: bool = False  # The suite has other targets too.
    source: Source = "bot"  # Whose runs `candidate`, `trouble`, `latest_run` and `versions` describe.
    latest_run: LatestRun | None = None
    versions: list[VersionSwitch] = []
    acceptances: list[AcceptedLosses] = []  # Those that are merged, and wait for a promotion.
    links: Links = Links()
    scheduled_on: date | None = None  # The last day on which a scheduled job ran.
    retirements: list[Retirement] = []
    spent: list[Spent] = []  # by all jobs, in the last 30 days
    # The bot's own copy lacks the two fields below, which describe one checkout.
    unmerged: ReferenceSummary | None = None
    local_candidate: Progress | None = None  # The local runs, if `candidate` counts the bot's.
    # These are worked out each time that the page is built.
    health: Health = "unguarded"
    next_step: NextStep | None = None


class Overview(Struct, frozen=True):
    posture: Posture
    advice: str
    at: datetime  # When the page was built. Its data is older.
    targets: list[TargetStatus]
    latest_run_at: datetime | None = None
    base: str = ""  # The branch from which the references were read.
    errors: list[str] = []  # Why a suite could not be loaded.
    lacks_ledger: bool = False  # The clone has a remote, but has fetched no ledger from it.
