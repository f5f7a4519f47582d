"""Reads checks, contracts and aggregates."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from refbot.checks.base import CheckContext, CheckSpec, Profile
from refbot.checks.catalog import CHECK_TYPES
from refbot.checks.judge import Judge
from refbot.checks.meaning import Meaning
from refbot.checks.program import Program, Python
from refbot.core.errors import UsageError
from refbot.core.records.runs import RUNNER_VERSION, Aggregate, Prompt, Rule
from refbot.core.templates import Template
from refbot.core.text import digest
from refbot.core.wording import code_span, suggestion
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.model import Check, Judging
from refbot.suite.problems import Problems, without_blanks
from refbot.suite.spec import AggregateSpec
from refbot.suite.user_code import JAVASCRIPT
from refbot.suite.yaml_builder import Path

Kind = Literal["check", "contract"]
Vet = Callable[[CheckSpec, str], None]
"""Takes a check that runs code or calls a model, and its place, before it is loaded. It may raise an error."""
BUILT_IN_JUDGE = "built-in judge prompt"


@dataclass
class RuleReader:
    """Reads a suite's checks, contracts and aggregates, and adds any mistakes to `problems`."""

    folder: Folder
    problems: Problems
    profile: Profile
    tools: Mapping[str, Any]
    vet: Vet = lambda _check, _place: None
    # Both by the rule's name. `places` also has the invalid rules, so that a reference to one causes no second message.
    templates: dict[str, list[Template]] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    judge_prompts: dict[str, Prompt] = field(default_factory=dict)

    def checks(
        self, items: Any, kind: Kind, document: Document, at: Path, case: str = "", turn: int = 0
    ) -> list[Check]:
        """Return the valid checks or contracts among `items`, ready to score.

        `at` is the path of `items` in `document`. `case` is the case's id if these are one case's own checks.
        """
        checks, reading, self.folder.reading = list[Check](), self.folder.reading, "settings"
        for index, item in enumerate(self._items(items, document, at)):
            where = self.folder.named_at = document.where(*at, index)
            with self.problems.noted():
                name = self._name(item, where, f"{case}/turn {turn}" if turn else case)
                spec = self.problems.validated(_type_of(item, where), item, document, (*at, index))
                if spec:
                    checks.append(replace(self._prepare(spec, name, kind, where, case), turn=turn))
        self.folder.reading = reading
        return checks

    def _items(self, items: Any, document: Document, at: Path) -> list[dict[str, Any]]:
        if items in (None, ""):
            return []
        if isinstance(items, list) and all(isinstance(item, dict) for item in items):
            return items
        self.problems.add(f"{document.where(*at)}: {code_span(at[-1])} must be a list. Start each item with `- type:`.")
        return []

    def _name(self, item: Mapping[str, Any], where: str, case: str) -> str:
        """Reserve and return a unique name for the rule. An unnamed one is called by its type, numbered if needed."""
        name = stem = (f"{case}/" if case else "") + str(item.get("name") or item.get("type"))
        if name in self.places and item.get("name"):
            raise UsageError(f"{where}: the name {code_span(name)} is taken at {self.places[name]}. Choose another.")
        number = 1
        while name in self.places:
            number += 1
            name = f"{stem}-{number}"
        self.places[name] = where
        return name

    def _prepare(self, spec: CheckSpec, name: str, kind: Kind, where: str, case: str) -> Check:
        context = CheckContext(name, where, self.profile, self.folder, self.tools)
        if kind == "check" and spec.allow is not None:
            raise context.mistake(
                "`allow` is for contracts. Move this under `contracts:`, or give an aggregate a `threshold`."
            )
        if kind == "contract" and spec.tolerance:
            raise context.mistake(
                "a contract is never compared with the reference, so it has no `tolerance`. Use `allow`."
            )
        if isinstance(spec, Judge | Meaning | Program | Python):
            self.vet(spec, where)
        score, judging = spec.prepare(context), None
        if isinstance(spec, Judge):
            judging = Judging(spec.asked_target, spec.samples, spec.asker(context))
            title = self.folder.locate(spec.prompt) if spec.prompt else BUILT_IN_JUDGE
            self.judge_prompts[title] = Prompt.of(spec.prompt_text(context).rstrip("\n"))
        elif isinstance(spec, Meaning):
            judging = Judging(spec.target, 1, spec.asker(context))
        self.templates[name] = context.templates
        definition = spec.definition()
        read = [item.rstrip("\n") if isinstance(item, str) else item for item in context.read]
        rule = Rule(
            name=name,
            kind=kind,
            type=spec.type,
            hash=digest([definition, read, self.profile, RUNNER_VERSION]),
            threshold=spec.default_threshold if spec.threshold is None else spec.threshold,
            tolerance=spec.tolerance,
            definition=definition,
            allow=spec.allow or 0,
            tags=tuple(sorted(tag.casefold() for tag in spec.tags)),
            case=case,
            repeatable=spec.repeatable,
        )
        if isinstance(spec, Program):
            code = [file for file in spec.own_files(self.folder) if file.endswith((".py", *JAVASCRIPT))]
            modules = {path: text for file in code for path, text in self.folder.imports(file).items()}
            # The program runs in a copy of its own commit, so it never gets another commit's modules.
            return Check(rule, score, None, read, modules, frozenset(modules))
        if not isinstance(spec, Python):
            return Check(rule, score, judging, read)
        file = spec.function.rpartition(":")[0]
        imports, folder = self.folder.imports(file), posixpath.dirname(self.folder.locate(file))
        beside = (path for path in imports if not posixpath.relpath(path, folder or ".").startswith(("../", "src/")))
        return Check(rule, score, None, read, imports, frozenset(beside))

    def aggregates(self, document: Document, checks: Sequence[Check], tags: set[str] | None) -> list[Aggregate]:
        """Return the suite's valid aggregates, and verify that each tag named by a rule or aggregate exists.

        `tags` holds all the cases' tags, or is None if the cases could not be read.
        """
        rules = {check.rule.name: check.rule for check in checks}
        for rule in (rule for rule in rules.values() if rule.tags):
            with self.problems.noted():
                _require_tags(rule.tags, tags, self.places[rule.name])
        aggregates: dict[str, Aggregate] = {}
        for index, item in enumerate(self._items(document.data.get("aggregates"), document, ("aggregates",))):
            where = document.where("aggregates", index)
            with self.problems.noted():
                spec = self.problems.validated(AggregateSpec, item, document, ("aggregates", index))
                if spec and (aggregate := self._aggregate(spec, rules, where)):
                    _require_tags([aggregate.tag] if aggregate.tag else [], tags, where)
                    if aggregate.per == "tag" and tags == set():
                        raise UsageError(f"{where}: no case has a tag. Add a `tags` column, or take out `per`.")
                    if aggregates.setdefault(aggregate.name, aggregate) is not aggregate:
                        raise UsageError(
                            f"{where}: two aggregates are called {code_span(aggregate.name)}. Give one a `name`."
                        )
        return list(aggregates.values())

    def _aggregate(self, spec: AggregateSpec, rules: Mapping[str, Rule], where: str) -> Aggregate | None:
        """Build an aggregate, or return None if its check has a mistake that was already reported."""
        scored = [name for name, rule in rules.items() if rule.kind == "check"]
        of = spec.of or None
        if of is None and spec.type == "pass_rate":
            of = ""  # over all checks
        elif of is None and len(scored) == 1:
            of = scored[0]
        if of not in rules and (of in self.places or (of is None and self.problems.messages)):
            return None
        if of is None or (of and of not in scored):
            cause = (
                f"{code_span(of)} is not under `checks:`"
                if of
                else "this aggregate needs `of:` with the name of a check"
            )
            raise UsageError(f"{where}: {cause}. {suggestion(of or '', scored)}")
        tag = spec.tag.casefold() if spec.tag else None
        name = spec.name or spec.type + "".join(f" [{part}]" for part in (spec.label, tag) if part)
        aggregate = Aggregate(name, spec.type, of, spec.label, tag, spec.per, spec.threshold, spec.tolerance)
        if aggregate.needs_labels and not rules[of].compares_labels:
            raise UsageError(
                f"{where}: {spec.type} needs labels. Set `of:` to an `equals` or `tool_called` check without `negate`."
            )
        return aggregate


def _type_of(item: Mapping[str, Any], where: str) -> type[CheckSpec]:
    name = str(without_blanks(item).get("type", ""))
    if name not in CHECK_TYPES:
        cause = f"unknown check type {code_span(name)}" if name else "the check has no `type`"
        raise UsageError(f"{where}: {cause}. {suggestion(name, CHECK_TYPES)}")
    return CHECK_TYPES[name]


def _require_tags(wanted: Sequence[str], tags: set[str] | None, where: str) -> None:
    if wanted and tags is not None and tags.isdisjoint(wanted):
        raise UsageError(f"{where}: no case has the tag {code_span(wanted[0])}. {suggestion(wanted[0], tags)}")
