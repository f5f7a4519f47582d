"""A finished job, with all that any report shows."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from refbot.core.compare import Comparison, Verdict
from refbot.core.edits import RunOrReference
from refbot.core.errors import Exit
from refbot.core.gate import LOSSES, Finding, exit_code
from refbot.core.paths import TargetPaths
from refbot.core.promotion import Candidate
from refbot.core.records.reference import Acceptance, Reference
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Run, RunConfig
from refbot.core.records.status import Drift, Progress

SETTINGS = "model and settings"


@dataclass(frozen=True)
class LaneResult:
    run: Run
    comparison: Comparison | None
    findings: list[Finding] = field(default_factory=list)

    @property
    def told_by_failures(self) -> bool:
        """Whether the cases worth reading are those that fail, as none is known to have broken."""
        faulty = any(finding.kind in ("contract", "floor") for finding in self.findings)
        return self.comparison is None or (faulty and not self.comparison.counts["worse"])

    @property
    def verdict(self) -> Verdict:
        code = exit_code(self.findings)
        if code != Exit.FINE:
            return "worse" if code == Exit.BLOCKED else "unjudged"
        return self.comparison.verdict if self.comparison else "no_reference"


@dataclass(frozen=True)
class PromptEdit:
    name: str
    old: list[str]
    new: list[str]
    on_base: bool = False  # it was merged earlier, and is not this change's


@dataclass(frozen=True)
class Annotation:
    level: Literal["error", "warning", "notice"]
    message: str
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class TargetOutcome:
    paths: TargetPaths
    reference: Reference | None = None
    drift: Drift | None = None
    recorded: LaneResult | None = None  # Lane A; None for a target that is gone or not gating yet
    live: LaneResult | None = None
    live_skipped: str = ""
    findings: list[Finding] = field(default_factory=list)  # those that set the exit code
    adopting: bool = False
    promoted: Reference | None = None  # the valid promotion that this change carries
    prompt_edits: list[PromptEdit] = field(default_factory=list)
    rerouted: list[str] = field(default_factory=list)  # how this change moves where a key is sent
    progress: Progress | None = None
    old_replies: dict[str, str] = field(default_factory=dict)
    case_places: dict[str, str] = field(default_factory=dict)
    touched: bool = True  # this change alters something that the suite depends on
    suite_path: str = ""

    @property
    def accepted(self) -> Acceptance | None:
        return self.promoted.accepted if self.promoted else None

    @property
    def gone(self) -> bool:
        return not (self.recorded or self.live or self.adopting)

    @property
    def has_news(self) -> bool:
        """Whether it is worth a comment."""
        findings = [*self.findings, *(self.live.findings if self.live else ())]
        return self.touched or any(finding.effect != "inherited" for finding in findings)

    @property
    def shown(self) -> LaneResult | None:
        """The lane whose scores tell the story: Lane B stands in while Lane A has none."""
        if self.recorded and not (self.live and len(self.recorded.run.errors) > len(self.live.run.errors)):
            return self.recorded
        return self.live

    @property
    def verdict(self) -> Verdict:
        lane = self.recorded or (None if self.adopting else self.live)
        return lane.verdict if lane else "worse" if self.findings else "no_reference"


@dataclass(frozen=True)
class Outcome:
    targets: list[TargetOutcome]
    at: datetime
    problems: list[tuple[str, Exit]] = field(default_factory=list)  # suites that could not be run at all

    @property
    def exit_code(self) -> Exit:
        gate = exit_code(finding for target in self.targets for finding in target.findings)
        return max((code for _, code in self.problems), default=gate)

    @property
    def verdict(self) -> Verdict:
        verdicts = {target.verdict for target in self.targets} | ({"unjudged"} if self.problems else set())
        return _gravest(verdicts)

    @property
    def live_verdict(self) -> Verdict | None:
        verdicts = {target.live.verdict for target in self.targets if target.live}
        return _gravest(verdicts) if verdicts else None


def _gravest(verdicts: Collection[str]) -> Verdict:
    order: tuple[Verdict, ...] = ("worse", "unjudged", "improved", "unchanged")
    return next((verdict for verdict in order if verdict in verdicts), "no_reference")


@dataclass(frozen=True)
class Proposal:
    """A new reference, and its own Lane A against the one that it would replace."""

    reference: Reference
    recordings: list[Recording]
    outcome: TargetOutcome
    candidate: Candidate | None = None  # None where the present reference's runs were carried over
    first: tuple[Reference, Comparison] | None = None  # against the first reference ever approved

    @property
    def losses(self) -> list[Finding]:
        return [finding for finding in self.outcome.findings if finding.kind in LOSSES]


def _texts(setup: RunConfig, tested: RunOrReference | None) -> dict[str, list[str]]:
    prompts = setup.prompts | (tested.sent_prompts if tested else {})
    return {name: prompt.lines for name, prompt in prompts.items()} | {SETTINGS: setup.settings}


def prompt_edits(old: RunOrReference, new: RunOrReference, on_base: bool = False) -> list[PromptEdit]:
    was, now = _texts(old.setup, old), _texts(new.setup, new)
    # An application that stopped at a missing recording never sent its later prompts.
    unknown = {name for name in old.sent_prompts.keys() ^ new.sent_prompts.keys() if _cut_short(old, new, name)}
    for name in [name for name in now if name not in was and name not in new.sent_prompts]:
        gone = [other for other in was if other not in now and other not in old.sent_prompts]
        alike = [other for other in gone if was[other] == now[name] or _file_name(other) == _file_name(name)]
        if alike:  # it was moved or renamed
            was[name] = was.pop(alike[0])
    return [
        PromptEdit(name, before, after, on_base)
        for name in now | was
        if (before := was.get(name, [])) != (after := now.get(name, [])) and name not in unknown
    ]


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def first_prompts(tested: RunOrReference) -> list[PromptEdit]:
    texts = _texts(tested.setup, tested)
    return [PromptEdit(name, [], lines) for name, lines in texts.items() if name != SETTINGS]


def _cut_short(old: RunOrReference, new: RunOrReference, name: str) -> bool:
    lacking = new if name in old.sent_prompts else old
    return isinstance(lacking, Run) and bool(lacking.errors)
