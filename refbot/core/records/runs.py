"""The stored form of a run, which is one pass over a suite's cases, and of a shard of it."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from refbot.core.records.replies import Recording, Usage
from refbot.core.text import digest

# Changes only when a release would score the same reply differently.
RUNNER_VERSION = 1
# The stored name of each system prompt that an application sends for several cases starts with this.
SHARED_PROMPT = "system prompt"
TOOLS = "the app's tools"  # The stored name of the tools that an application sends for every case.
TOOL = "the app's tool"  # That of each other tool starts with this.

MUST_PASS = "must_pass"  # The tag of a case that no gain elsewhere can make up for.
KNOWN_FAILURE = "known_failure"  # The tag of a case that is left out of floors and contracts.

ALL_TESTS = "(all tests)"  # The one case of a run in which the test command gave no results.
Gate = Literal["strict", "balance"]
Metric = Literal["accuracy", "precision", "recall", "f1", "mean_score", "pass_rate"]
Status = Literal["succeeded", "failed", "non-reproducible"]


class TargetId(Struct, frozen=True, order=True):
    """Identifies a target by its tenant, its suite and its own name."""

    tenant: str
    suite: str
    target: str

    def __str__(self) -> str:
        return f"{self.tenant}/{self.suite}/{self.target}"


class BaselineKey(Struct, frozen=True):
    """The rules, model and settings that runs must share to count towards the same reference."""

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
    """A check or a contract. Two scores can be compared only if their rules have the same `hash`."""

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
        """Whether this is a simple mean over the whole suite, with no labels or tags involved."""
        return not (self.needs_labels or self.tag or self.per)


class Prompt(Struct, frozen=True):
    hash: str
    lines: list[str]

    @classmethod
    def of(cls, text: str) -> "Prompt":
        return cls(digest(text), text.split("\n"))


class RunConfig(Struct, frozen=True, omit_defaults=True):
    """The target, rules, prompts and settings that a run was made with."""

    slot: TargetId
    suite_file: str  # The name of the suite file, which is beside the .refbot folder.
    baseline_key: str
    key: BaselineKey
    corpus_hash: str
    system_hash: str  # prompts, tools, watched files, model and params
    settings: list[str]  # the model and its params, to be diffed
    rules: list[Rule]
    aggregates: list[Aggregate]
    prompts: dict[str, Prompt]
    gate: Gate = "strict"  # It is in no hash, so changing it outdates no run.
    ignore: list[str] | None = None  # An app's patterns. Its replies replay only under the same ones.

    @property
    def runs_program(self) -> bool:
        """Whether the target is the user's own program, which runs in a replay too."""
        return self.key.provider == "command" and "replay: false" not in self.settings

    @property
    def checks_latency(self) -> bool:
        """True if a rule scores latency, which only a live run can measure."""
        return any(rule.type == "latency" for rule in self.rules)

    @property
    def runs_tests(self) -> bool:
        return self.key.provider == "tests"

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
    """The result of one case in one run. If `error` is set, there are no scores."""

    hash: str
    tags: tuple[str, ...] = ()
    suspended: str = ""
    fingerprint: str = ""
    scores: dict[str, float] = {}
    labels: dict[str, tuple[str, str]] | None = None  # expected and answered, where an aggregate needs them
    error: str = ""
    unrecorded: bool = False
    # The fields below are shown in reports, and are never stored in a reference.
    input: str = ""
    reply: str = ""
    notes: dict[str, Score] | None = None


class MetricValue(Struct, frozen=True, omit_defaults=True):
    """A figure. Its value is None if one of its cases could not be judged, or if it covers no case."""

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
    """The calls, tokens, cost and latency of a run."""

    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # None means that the price is unknown.
    latency_ms: int | None = None  # The median over the run's replies.


class TotalSpend(Struct, frozen=True):
    """All that a live run spent: its first look, its second looks, and the tries that gave no answer."""

    calls: int
    usage: Usage
    cost: float | None  # None means that the price is unknown.
    uncounted: int  # The calls, such as those that timed out, for which `usage` and `cost` hold nothing.


VersionCounts = dict[str, dict[str, int]]  # For the target and each judge, the number of replies from each version.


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
    sent_hash: str = ""  # A hash of the sent prompts that do not depend on the model's replies.
    second_looks: list[dict[str, CaseResult]] = []
    total_spend: TotalSpend | None = None  # None for a replay.
    versions: VersionCounts | UnsetType = UNSET

    @property
    def errors(self) -> dict[str, CaseResult]:
        return {case: result for case, result in self.cases.items() if result.error}

    @property
    def judged_nothing(self) -> bool:
        return all(result.suspended for result in self.cases.values())

    @property
    def at_zero(self) -> list[str]:
        """The suite's checks that scored 0 on every case."""
        results = self.cases.values()
        return checks_at_zero(self.setup, lambda name: (one.scores[name] for one in results if name in one.scores))

    @property
    def status(self) -> Status:
        if self.errors or self.judged_nothing:
            return "non-reproducible"
        broken = any(breach.too_many for breach in self.breaches)
        return "failed" if broken or any(figure.under_floor for figure in self.figures) else "succeeded"


def checks_at_zero(setup: RunConfig, scores_of: Callable[[str], Iterator[float]]) -> list[str]:
    """Return the suite's checks that have scores, all of which are 0. `scores_of` takes a check's name."""
    names = (rule.name for rule in setup.rules if not rule.case)
    return [name for name in names if next(scores_of(name), None) == 0 and not any(scores_of(name))]


def same_case(one: str, other: str) -> bool:
    """Return True if two case hashes stand for the same case.

    A case's hash covers the variables that the suite reads. If the case has other variables, a slash and a hash of
    all of them follow. A match on either part is enough, so a case stays the same when an unread column is edited,
    or when a rule starts to read that column.
    """
    return one == other or not set(one.split("/")).isdisjoint(other.split("/"))


def failed_rules(result: CaseResult, rules: Mapping[str, Rule]) -> list[str]:
    """Return the names of the checks and contracts that a case fails."""
    scores = {name: note.value for name, note in (result.notes or {}).items()} | result.scores
    return [name for name, score in scores.items() if name in rules and not rules[name].passes(score)]


class Shard(Struct, frozen=True):
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"

    def holds(self, case: str) -> bool:
        """Return True if the case belongs to this shard. This depends only on the case's id."""
        return int(digest(case, 8), 16) % self.total == self.index - 1


class ShardResult(Struct, frozen=True):
    """The replies that one shard got from its live calls."""

    format: int
    id: str
    target: str  # its `TargetPaths.key`
    shard: Shard
    baseline_key: str
    corpus_hash: str
    commit: str
    runs: list[list[Recording]]
