"""What is known at the end of a command, as it is handed to the reports."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from refbot.blame.search import Blame
from refbot.calibration.agreement import JudgeChange
from refbot.core.errors import Exit, RefbotError
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Acceptance, AcceptedLosses, Reference, join_reasons
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, TargetId, same_case
from refbot.core.records.status import Drift, Progress, Retirement, Spent
from refbot.references.candidate import Candidate
from refbot.references.validity import InvalidPromotion
from refbot.report.case_record import CaseRecord
from refbot.report.prompt_edits import PromptEdit
from refbot.verdict.comparison import Comparison, Verdict
from refbot.verdict.gate.decision import GateDecision
from refbot.verdict.gate.findings import Finding

AppWarning = Literal["base cannot run", "base code unsure"]


class Redefinition(Struct, frozen=True):
    """A redefined check, shown by what it does to the same replies."""

    check: str
    old_mean: float
    new_mean: float
    now_failing: list[str]
    now_passing: list[str]
    diff: PromptEdit


class SuiteChanges(Struct, frozen=True):
    new_cases: Sequence[str] = ()
    edited_cases: Mapping[str, Sequence[tuple[str, str, str]]] = {}  # variable, old, new
    new_checks: Sequence[str] = ()
    redefined: Sequence[Redefinition] = ()
    renamed: Sequence[tuple[str, str, str]] = ()  # what it is, its old name and its new name


def compare_rule(name: str, old: Run, new: Run, diff: PromptEdit) -> Redefinition | None:
    """Compare a check's scores in two runs of the same replies. Return None if no case has a score in both."""
    was, now = (next(rule for rule in run.setup.rules if rule.name == name) for run in (old, new))
    pairs = {
        case: (old.cases[case].scores[name], result.scores[name])
        for case, result in new.cases.items()
        if name in result.scores and case in old.cases and name in old.cases[case].scores
        if same_case(old.cases[case].hash, result.hash) or old.cases[case].fingerprint == result.fingerprint
    }
    if not pairs:
        return None
    return Redefinition(
        name,
        sum(before for before, _ in pairs.values()) / len(pairs),
        sum(after for _, after in pairs.values()) / len(pairs),
        [case for case, (before, after) in pairs.items() if was.passes(before) and not now.passes(after)],
        [case for case, (before, after) in pairs.items() if now.passes(after) and not was.passes(before)],
        diff,
    )


class LabelAnswers(Struct, frozen=True):
    """The labels of a check that sorts cases into classes. Each mapping is by case."""

    check: str
    expected: Mapping[str, str]
    before: Mapping[str, str]  # It lacks the cases that have no earlier result.
    now: Mapping[str, str]


class Evidence(Struct, frozen=True):
    labels: Sequence[LabelAnswers] = ()
    compares_with_base: bool = False  # "Before" is the base branch, and not the reference.
    prompts: Mapping[str, str] = {}  # With the tools, watched files and settings, by name.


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
    adopting: bool = False  # The target has no replies and no reference, and the change adds it or leaves it alone.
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
    lacks_history: bool = False  # Some old replies are in commits that this clone lacks.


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
    retirements: Sequence[Retirement] = ()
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
    spent: list[Spent] | None = None  # Only a job and `refbot blame` keep count.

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
