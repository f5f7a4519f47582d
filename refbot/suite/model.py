"""The classes of a loaded suite, whose files are read and whose templates and checks are compiled."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refbot.checks.base import Sample, Scorer
from refbot.core.calls import Attachment, Message
from refbot.core.errors import UsageError
from refbot.core.paths import TargetPaths
from refbot.core.records.replies import Reply
from refbot.core.records.runs import RUNNER_VERSION, Aggregate, BaselineKey, Prompt, Rule, RunConfig, TargetId
from refbot.core.records.status import Retirement
from refbot.core.targets import (
    AnyTarget,
    CommandTarget,
    HttpTarget,
    ModelTarget,
    TestsTarget,
    address_of,
    is_stored_by_files,
)
from refbot.core.templates import Variables
from refbot.core.text import as_text, digest, normalize_name
from refbot.suite.spec import SuiteSpec, Tool

_TURN = "\ue000"  # A character for private use, which shows where a turn would go in the prompt.


class Judging(Struct, frozen=True):
    """The model that a `judge` or `meaning` check asks, how often to ask it, and a function that builds its prompt."""

    target: ModelTarget
    samples: int
    messages: Callable[[Sample, str], list[Message]]


class Check(Struct, frozen=True):
    rule: Rule
    score: Scorer
    judging: Judging | None = None
    contents: Sequence[Any] = ()  # The schemas and files that it reads. They are part of the rule's hash.
    # The repository's modules that a `python` check imports, by path. They are in no hash, so scores still compare.
    imports: Mapping[str, str] = {}
    own_modules: frozenset[str] = frozenset()  # The imports that lie in the folder of the check's own file.
    turn: int = 0  # The turn of a conversation that it reads, counted from 1. With 0 it reads the last.


class Case(Struct, frozen=True, gc=False):
    id: str
    hash: str
    variables: dict[str, Any]
    place: str  # its file and line
    tags: tuple[str, ...] = ()
    suspended: str = ""
    history: tuple[Message, ...] = ()
    checks: tuple[Check, ...] = ()  # The checks that apply only to this case.
    tools: tuple[Tool, ...] | None = None  # These are sent in place of the suite's.
    attachments: tuple[Attachment, ...] = ()
    turns: tuple[str, ...] = ()  # What the user says in a conversation.
    has_own_id: bool = True  # Otherwise its id is a hash of its input, and changes with it.

    @property
    def tool_schemas(self) -> dict[str, Any] | None:
        """The parameter schema of each of the case's own tools, or None if it has none."""
        return {tool.name: tool.parameters for tool in self.tools} if self.tools else None


class Suite(Struct, frozen=True, dict=True):
    path: str  # in the repository
    spec: SuiteSpec
    cases: dict[str, Case]
    checks: list[Check]
    aggregates: list[Aggregate]
    messages: Callable[[Variables], list[Message]]
    input_names: frozenset[str]  # the variables that the prompt reads
    prompts: dict[str, Prompt]  # the system under test: prompts, tools and watched files
    judge_prompts: dict[str, Prompt]
    files: frozenset[str]  # every file that was read
    directory: Callable[[], str]  # Returns the suite's folder on disk, where the user's code runs.
    data_files: frozenset[str] = frozenset()  # the files that hold only a prompt, or only cases
    variable_files: frozenset[str] = frozenset()  # the files that `vars` names
    only_watched: frozenset[str] = frozenset()  # the watched files that nothing else in the suite reads
    host_files: frozenset[str] = frozenset()  # the files of which a prompt is only one part
    shared_files: tuple[str, ...] = ()  # the files of settings that it extends
    file_settings: Mapping[str, Any] = {}  # The model and the parameters that a prompt file names.
    overridden: frozenset[str] = frozenset()  # Those of them that no target sends.
    depends: Mapping[str, str] = {}  # The content id of each file that stored results belong to.
    test_files: frozenset[str] = frozenset()  # Those of them that are a test command's own.
    lock_files: Mapping[str, str] = {}  # The content ids of the lock files of a program that is judged by its files.
    warnings: Sequence[str] = ()
    conversations: bool = False  # True if there is no prompt, and each case's history is its whole conversation.

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @cached_property
    def depends_hash(self) -> str:
        return digest(dict(self.depends)) if self.depends else ""

    @cached_property
    def judges(self) -> dict[str, ModelTarget]:
        """The model of each `judge` or `meaning` check, by the name of the check."""
        checks = chain(self.checks, *(case.checks for case in self.cases.values() if case.checks))
        return {check.rule.name: check.judging.target for check in checks if check.judging}

    @cached_property
    def checks_by_name(self) -> dict[str, Check]:
        """Every check and contract, including the cases' own."""
        return {check.rule.name: check for check in chain(self.checks, *(case.checks for case in self.cases.values()))}

    def active(self, only: Iterable[str] | None = None) -> list[Case]:
        """Return the cases that are not suspended. `only` limits them to these ids."""
        chosen = self.cases.values() if only is None else (self.cases[c] for c in only if c in self.cases)
        return [case for case in chosen if not case.suspended]

    @cached_property
    def has_turns(self) -> bool:
        return any(case.turns for case in self.cases.values())

    @cached_property
    def tags(self) -> set[str]:
        return {tag for case in self.cases.values() for tag in case.tags}

    @cached_property
    def _has_tagged_checks(self) -> bool:
        return any(check.rule.tags for check in self.checks)

    def checks_for(self, case: Case) -> Sequence[Check]:
        """Return the suite's checks that apply to this case's tags, followed by the case's own checks."""
        if self.spec.runs_tests:
            return case.checks
        if not (case.checks or self._has_tagged_checks):
            return self.checks
        shared = [c for c in self.checks if not c.rule.tags or not set(c.rule.tags).isdisjoint(case.tags)]
        return [*shared, *case.checks]

    def conversation(self, case: Case) -> list[Message]:
        """Return the prompt's messages for a case, with the case's history before the last message."""
        if case.turns:
            return [*self.opening(case), *case.history, *({"role": "user", "content": text} for text in case.turns)]
        messages = self.messages(case.variables)
        if not case.history:
            return messages
        split = len(messages) - 1 if messages and messages[-1]["role"] != "system" else len(messages)
        return [*messages[:split], *case.history, *messages[split:]]

    def opening(self, case: Case) -> list[Message]:
        """Return the messages that come before a case's turns. Those take the place of the prompt's last message."""
        lacking = dict.fromkeys(self.input_names - set(map(normalize_name, case.variables)), _TURN)
        messages = self.messages(lacking | case.variables)
        if messages and messages[-1]["role"] == "user" and as_text(messages[-1]["content"]).strip() == _TURN:
            messages = messages[:-1]
        if _TURN in as_text(messages) or (messages and messages[-1]["role"] == "user"):
            raise UsageError(
                f"{self.path}: turns are sent as typed, so the prompt's last message must be one variable alone. "
                "Move the instructions into `system`, and give the case any other variable that they read."
            )
        return messages

    def expected_labels(self, check_name: str) -> dict[str, str]:
        """Return the label that each case expects, if this check compares labels. Otherwise it is empty."""
        check = next((one for one in self.checks if one.rule.name == check_name and one.rule.compares_labels), None)
        if check is None:
            return {}
        cases = (case for case in self.active() if check in self.checks_for(case))
        return {
            c.id: check.score(Sample({"message": ""} | c.variables, Reply(), self.spec.normalization)).expected
            for c in cases
        }

    def targets(self) -> list["Target"]:
        """Build each target, with the hashes that identify its rules, cases, prompts and settings."""
        own = [check for case in self.cases.values() for check in case.checks]
        rules = sorted((check.rule for check in (*self.checks, *own)), key=lambda rule: bool(rule.case))
        scored = sorted((r.name, r.kind, r.hash, r.threshold, r.tolerance, r.allow, r.tags) for r in rules)
        contract_hash = digest([scored, sorted(self.aggregates, key=lambda aggregate: aggregate.name)])
        prompts = [*(prompt.hash for prompt in self.prompts.values()), *filter(None, [self.depends_hash])]
        cases = sorted(
            (case.id, case.hash.partition("/")[0], case.tags, bool(case.suspended)) for case in self.cases.values()
        )
        corpus_hash = digest([cases, prompts])
        targets = []
        for name, target in self.spec.targets.items():
            behaviour = target.behaviour()
            environment = digest([behaviour, self.spec.samples, self.spec.environment])
            key = BaselineKey(
                contract_hash, target.provider, target.model, RUNNER_VERSION, environment, self.spec.normalization
            )
            settings = {"provider": target.provider, "model": target.model, **dict(sorted(behaviour.items()))}
            setup = RunConfig(
                slot=TargetId(self.spec.tenant, self.spec.name, name),
                suite_file=self.path.rpartition("/")[2],
                baseline_key=key.id,
                key=key,
                corpus_hash=corpus_hash,
                system_hash=digest([settings, prompts, self.spec.environment]),
                settings=[f"{k}: {as_text(v)}" for k, v in (settings | self.spec.environment).items()],
                rules=rules,
                aggregates=self.aggregates,
                prompts=self.prompts | self.judge_prompts,
                gate=self.spec.gate,
                ignore=target.ignore if isinstance(target, CommandTarget) else None,
            )
            if setup.runs_tests:  # Each command finds its own tests and graded checks, and adds them when it has run.
                targets.append(Target(replace(self, cases={}), target, replace(setup, rules=list(rules))))
            else:
                targets.append(Target(self, target, setup))
        return targets


class Target(Struct, frozen=True):
    """One target, with its suite and the configuration that its runs will record."""

    suite: Suite
    spec: AnyTarget
    setup: RunConfig
    renamed_from: TargetId | None = None  # Its files are still under this earlier name.

    @property
    def paths(self) -> TargetPaths:
        return TargetPaths(self.suite.folder, self.renamed_from or self.setup.slot)

    @property
    def address(self) -> str:
        """A hash of who answers. A service's prompt is in no request, so its files are part of this."""
        suite, address = self.suite, address_of(self.spec)
        if is_stored_by_files(self.spec):
            return digest([address, self.spec.behaviour(), suite.depends_hash, suite.spec.environment], 12)
        if not (isinstance(self.spec, HttpTarget) and (suite.spec.watch or suite.depends)):
            return address
        watched = [*sorted(prompt.hash for prompt in suite.prompts.values()), *filter(None, [suite.depends_hash])]
        return digest([address, watched], 12)

    @property
    def runs_in_folder(self) -> bool:
        """Whether the target is a program that reads the suite's files from disk."""
        return isinstance(self.spec, CommandTarget | TestsTarget)

    @property
    def addresses(self) -> set[str]:
        """The address of the target, and that of each of its judges."""
        return {self.address, *(address_of(judge, is_judge=True) for judge in self.suite.judges.values())}

    def still_uses(self, retirements: Iterable[Retirement]) -> list[Retirement]:
        """Return those of the retiring models that the target or its judges ask."""
        used = {(self.spec.model, False), *((judge.model, True) for judge in self.suite.judges.values())}
        return [one for one in retirements if (one.model, one.is_judge) in used]

    def in_suite(self, suite: Suite) -> "Target":
        """Return this target in an altered copy of its suite."""
        same = next(target for target in suite.targets() if target.setup.slot == self.setup.slot)
        return Target(suite, self.spec, same.setup, self.renamed_from)


def count_calls(target: Target, cases: Sequence[Case], runs: int) -> int:
    """Count the calls of the first looks. An application counts as one call for each case, though it may make more."""
    return (
        (sum(len(case.turns) or 1 for case in cases) + judge_calls(target.suite, cases).total())
        * target.suite.spec.samples
        * runs
    )


def judge_calls(suite: Suite, cases: Sequence[Case]) -> Counter[str]:
    """Count each judge's calls for one sample of these cases."""
    calls: Counter[str] = Counter()
    if suite.judges:
        for case in cases:
            calls.update({check.rule.name: check.judging.samples for check in suite.checks_for(case) if check.judging})
    return calls


def turn_variables(case: Case, index: int, history: Sequence[Message], draw: int) -> dict[str, Any]:
    """Return the variables that one turn adds to its case's. The session is the same in every replay."""
    session = digest([case.id, draw], 16)
    return {"message": case.turns[index], "history": list(history), "turn": index + 1, "session": session}
