"""The results that the pipeline hands to the reports."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from refbot.core.blame import Blame
from refbot.core.calibration import JudgeChange
from refbot.core.case_details import CaseRecord
from refbot.core.comparison import Comparison, Verdict
from refbot.core.errors import Exit, RefbotError
from refbot.core.evidence import Evidence
from refbot.core.gate.decision import GateDecision
from refbot.core.gate.findings import Finding
from refbot.core.paths import TargetPaths
from refbot.core.promotion.candidate import Candidate
from refbot.core.promotion.validity import InvalidPromotion
from refbot.core.prompt_edits import PromptEdit
from refbot.core.records.acceptances import AcceptedLosses, join_reasons
from refbot.core.records.reference import Acceptance, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, TargetId
from refbot.core.records.status import Drift, Progress
from refbot.core.suite_changes import SuiteChanges

AppWarning = Literal["base cannot run", "base code unsure"]


class LaneResult(Struct, frozen=True):
    """One lane's run, and the gate's decision on it."""

    run: Run
    decision: GateDecision
    samples: Mapping[str, Sequence[Any]] = {}  # Each case's `Sample`s, if they were kept.

    @property
    def comparison(self) -> Comparison | None:
        return self.decision.comparison


class Skipped(Struct, frozen=True):
    """Why Lane B did not run."""

    reason: str


class ChangeSummary(Struct, frozen=True):
    """What a change does to a target, apart from moving its scores."""

    touched: bool = True  # It alters something that the suite depends on.
    adopting: bool = False  # It first adds the target, with no recordings and no reference.
    edits_program: bool = False  # It edits the application's own code.
    promoted: Reference | None = None  # The valid promotion that it carries.
    invalid_promotion: InvalidPromotion | None = None
    repairs_reference: bool = False  # It replaces a reference that is damaged on the base branch.
    acceptances: Mapping[str, AcceptedLosses] = {}  # The files that it adds, by path.
    rerouted: tuple[str, ...] = ()  # How it alters where a key is sent.

    @property
    def accepted(self) -> Acceptance | None:
        """The reason that the change gives for its losses, if it gives one."""
        if self.promoted and self.promoted.accepted:
            return self.promoted.accepted
        return join_reasons(self.acceptances.values())


class CiRecordingResult(Struct, frozen=True):
    """What recording in CI did for a target."""

    replayed: bool = False  # Lane A used replies that a job had recorded.
    made: int = 0  # How many replies this job recorded.
    error: str = ""  # Why this job's replies could not be kept.


class Explanation(Struct, frozen=True):
    """What a reader needs besides the scores. No verdict depends on it."""

    prompt_edits: list[PromptEdit] = []
    cases: Mapping[str, CaseRecord] = {}  # Those that are in a finding or moved, or for an HTML report all.
    evidence: Evidence | None = None  # Only for an HTML report that is not redacted.


class TargetOutcome(Struct, frozen=True):
    """Everything that is known about one target at the end of a command."""

    paths: TargetPaths
    decision: GateDecision  # This sets the exit code.
    reference: Reference | None = None
    drift: Drift | None = None
    recorded: LaneResult | None = None  # Lane A. It is None for a target that is removed or not gating yet.
    live: LaneResult | None = None  # Lane B.
    live_skipped: str = ""
    change: ChangeSummary = field(default_factory=ChangeSummary)
    ci_recording: CiRecordingResult = field(default_factory=CiRecordingResult)
    explanation: Explanation = field(default_factory=Explanation)
    progress: Progress | None = None
    suite_changes: SuiteChanges = field(default_factory=SuiteChanges)
    blame: Blame | None = None
    judge_changes: Sequence[JudgeChange] = ()
    job_spend: tuple[int, float | None] | None = None  # The live calls and their cost, over all of the job's work.
    warning: AppWarning | None = None
    removed: bool = False
    suite_path: str = ""
    unsent_files: tuple[str, ...] = ()  # Watched files that were edited, but are in no request.
    new_id: TargetId | None = None  # Set if the target was renamed, and its files still have the old name.

    @property
    def target_id(self) -> TargetId:
        return self.new_id or self.paths.slot

    def with_live(self, live: LaneResult | Skipped) -> "TargetOutcome":
        """Return this outcome with Lane B's result, or with the reason why there is none."""
        if isinstance(live, Skipped):
            return replace(self, live_skipped=live.reason)
        return replace(self, live=live)


class Outcome(Struct, frozen=True):
    """The result of a whole command."""

    targets: list[TargetOutcome]
    at: datetime
    problems: list[RefbotError] = []  # Why some suites could not be run at all.

    @property
    def exit_code(self) -> Exit:
        if self.problems:
            return max(problem.exit_code for problem in self.problems)
        return GateDecision(tuple(f for target in self.targets for f in target.decision.findings)).exit_code

    @property
    def verdict(self) -> Verdict:
        verdicts = {target.decision.verdict for target in self.targets}
        if self.problems:
            verdicts.add("unjudged")
        return _most_serious(verdicts)

    @property
    def live_verdict(self) -> Verdict | None:
        verdicts = {target.live.decision.verdict for target in self.targets if target.live}
        return _most_serious(verdicts) if verdicts else None


def _most_serious(verdicts: Collection[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = ("worse", "unjudged", "improved", "unchanged")
    return next((verdict for verdict in order if verdict in verdicts), "no_reference")


class Proposal(Struct, frozen=True):
    """A new reference with its recordings, and how it compares with the reference that it would replace."""

    reference: Reference
    recordings: list[Recording]
    outcome: TargetOutcome
    candidate: Candidate | None = None  # None if it reuses the runs of the present reference.
    first: tuple[Reference, Comparison] | None = None  # The first reference ever approved, compared with this one.
    acceptance_files: Sequence[str] = ()  # The promotion takes their reasons in, and deletes them.

    @property
    def losses(self) -> list[Finding]:
        return self.outcome.decision.losses

    @property
    def needs_reason(self) -> bool:
        """Whether it holds a loss that nobody has accepted."""
        return any(loss.effect != "accepted" for loss in self.losses) and not self.reference.accepted
