"""A run: one pass over a suite's cases, and what it was made under. Stored as it is."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from refbot.core.records.replies import Usage
from refbot.core.text import digest

# Changes only when a release would score the same reply differently.
RUNNER_VERSION = 1
# The stored name of each system prompt that an application sends for several cases starts with this.
SHARED_PROMPT = "system prompt"

Metric = Literal["accuracy", "precision", "recall", "f1", "mean_score", "pass_rate"]
Status = Literal["succeeded", "failed", "non-reproducible"]


class TargetId(Struct, frozen=True, order=True):
    """Whom a reference belongs to."""

    tenant: str
    suite: str
    target: str

    def __str__(self) -> str:
        return f"{self.tenant}/{self.suite}/{self.target}"


class BaselineKey(Struct, frozen=True):
    contract_hash: str
    provider: str
    model_id: str
    runner_version: int
    env_hash: str
    normalization_profile: str

    @property
    def id(self) -> str:
        return digest(self)


class Rule(Struct, frozen=True, omit_defaults=True):
    """A check or contract. Scores compare only between equal `hash`es."""

    name: str
    kind: Literal["check", "contract"]
    type: str
    hash: str
    threshold: float
    tolerance: float
    definition: dict[str, object]
    allow: float = 0
    tags: tuple[str, ...] = ()
    case: str = ""  # the case whose own check this is
    repeatable: bool = True

    @property
    def compares_labels(self) -> bool:
        return self.type in ("equals", "tool_called") and "negate" not in self.definition

    def passes(self, score: float) -> bool:
        return score >= self.threshold - 5e-5  # scores are kept to four places


class Aggregate(Struct, frozen=True, omit_defaults=True):
    name: str
    type: Metric
    of: str  # empty in a pass rate over all checks
    label: str | None = None
    tag: str | None = None
    per: Literal["label", "tag"] | None = None
    threshold: float | None = None
    tolerance: float = 0

    @property
    def meaning(self) -> tuple[str | None, ...]:
        return (self.type, self.of, self.label, self.tag, self.per)

    @property
    def needs_labels(self) -> bool:
        return self.type in ("precision", "recall", "f1")

    @property
    def is_plain(self) -> bool:
        """A mean over the whole suite."""
        return not (self.needs_labels or self.tag or self.per)


class Prompt(Struct, frozen=True):
    hash: str
    lines: list[str]

    @classmethod
    def of(cls, text: str) -> "Prompt":
        return cls(digest(text), text.split("\n"))


class RunConfig(Struct, frozen=True):
    """Everything that a run was made under, its cases aside."""

    slot: TargetId
    suite_file: str  # its name; it lies beside the .refbot folder
    baseline_key: str
    key: BaselineKey
    corpus_hash: str
    system_hash: str  # prompts, tools, watched files, model and params
    settings: list[str]  # the model and its params, to be diffed
    rules: list[Rule]
    aggregates: list[Aggregate]
    prompts: dict[str, Prompt]

    @property
    def runs_program(self) -> bool:
        """Whether the target is the user's own program."""
        return self.key.provider == "command"

    def matches(self, other: "RunConfig") -> bool:
        return (self.slot, self.baseline_key, self.corpus_hash) == (other.slot, other.baseline_key, other.corpus_hash)


class Score(Struct, frozen=True, omit_defaults=True, gc=False):
    value: float
    reason: str = ""
    expected: str = ""
    got: str = ""
    # The reply lacks what the check reads, so the check fails when negated too.
    unreadable: bool = False


class CaseResult(Struct, frozen=True, omit_defaults=True, gc=False):
    """One case in one run. With an `error` it has no scores."""

    hash: str
    tags: tuple[str, ...] = ()
    suspended: str = ""
    fingerprint: str = ""
    scores: dict[str, float] = {}
    labels: dict[str, tuple[str, str]] | None = None  # expected and answered, where an aggregate needs them
    error: str = ""
    unrecorded: bool = False
    # For people to read; none of these reaches a reference.
    input: str = ""
    reply: str = ""
    notes: dict[str, Score] | None = None


class MetricValue(Struct, frozen=True, omit_defaults=True):
    """An aggregate's value, or None where a case could not be judged or none applies."""

    name: str
    value: float | None
    cases: int
    counts: tuple[float, int] | None = None  # numerator and denominator
    threshold: float | None = None

    @property
    def under_floor(self) -> bool:
        return self.value is not None and self.threshold is not None and self.value < self.threshold - 1e-9


class Breach(Struct, frozen=True):
    """The replies that broke one contract."""

    contract: str
    broken: int
    replies: int
    allow: float
    cases: list[str]
    reason: str

    @property
    def too_many(self) -> bool:
        return self.broken > self.allow * self.replies + 1e-9


class Origin(Struct, frozen=True):
    """When and where a run was made."""

    at: datetime
    commit: str = ""
    clean: bool = False
    ci: bool = False


class Spend(Struct, frozen=True):
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # None is unknown, never free
    latency_ms: int | None = None  # the median reply


class Run(Struct, frozen=True):
    id: str
    live: bool
    narrowed: bool
    origin: Origin
    setup: RunConfig
    answered_by: tuple[str, ...]
    spend: Spend
    figures: list[MetricValue]
    breaches: list[Breach]
    cases: dict[str, CaseResult]
    sent_prompts: dict[str, Prompt] = {}  # the system prompts that an application sent
    sent_hash: str = ""  # of those that do not depend on what the model said
    second_looks: list[dict[str, CaseResult]] = []

    @property
    def errors(self) -> dict[str, CaseResult]:
        return {case: result for case, result in self.cases.items() if result.error}

    @property
    def judged_nothing(self) -> bool:
        return all(result.suspended for result in self.cases.values())

    @property
    def status(self) -> Status:
        if self.errors or self.judged_nothing:
            return "non-reproducible"
        broken = any(breach.too_many for breach in self.breaches)
        return "failed" if broken or any(figure.under_floor for figure in self.figures) else "succeeded"


def same_case(one: str, other: str) -> bool:
    """A case's hash is that of the variables which are read and, if it has more, after a slash that of all.

    So neither a note in a spare column, nor a rule that starts to read one, makes it another case.
    """
    return one == other or not set(one.split("/")).isdisjoint(other.split("/"))
