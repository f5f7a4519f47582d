"""Describes how a change edits a suite's cases, checks and contracts, and whether it weakens them."""

from collections.abc import Mapping
from typing import Any

from refbot.core.records.reference import Edit, Reference
from refbot.core.records.runs import Rule, Run
from refbot.core.targets import CommandTarget
from refbot.core.text import as_text, pretty_json
from refbot.report.outcome import SuiteChanges, compare_rule
from refbot.report.prompt_edits import PromptEdit
from refbot.suite.model import Case, Check, Target
from refbot.suite.user_code import same_code
from refbot.suite.versions import edited_cases, redefined_rules
from refbot.verdict.edits import edits
from refbot.verdict.renames import Renames
from refbot.verdict.systems import sends_other_prompts

_ANNOTATIONS = {"title", "description", "$comment", "examples", "default"}
_LOWER_BOUNDS = {"min", "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"max", "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
# In a JSON Schema, adding one of these can only reject more values.
_CONSTRAINTS = (
    _LOWER_BOUNDS | _UPPER_BOUNDS | {"type", "required", "enum", "const", "pattern", "uniqueItems", "multipleOf"}
)


def changes_since_base(
    earlier: Target, target: Target, renames: Renames, old_rules_run: Run | None, run: Run
) -> SuiteChanges:
    """Compare two versions of a suite. `old_rules_run` has today's replies, scored by the old checks."""
    old, new = earlier.suite, target.suite
    redefined = (
        compare_rule(now.rule.name, old_rules_run, run, _diff(now.rule.name, _definition(was), _definition(now)))
        for was, now in redefined_rules(old, new)
        if old_rules_run and now.rule.kind == "check"
    )
    named = (
        ("case", {was: now for was, now in renames.cases.items() if new.cases[now].has_own_id}),
        ("check", renames.rules),
        ("aggregate", renames.aggregates),
    )
    was_active = {case.id for case in old.active()}
    return SuiteChanges(
        new_cases=[case.id for case in new.active() if case.id not in was_active and case.id in run.cases],
        edited_cases={now.id: _case_diff(was, now) for was, now in edited_cases(old, new) if now.id in run.cases},
        new_checks=[
            c.rule.name for c in new.checks if c.rule.kind == "check" and c.rule.name not in old.checks_by_name
        ],
        redefined=list(filter(None, redefined)),
        renamed=[(subject, *names) for subject, pairs in named for names in pairs.items()],
    )


def changes_since_reference(reference: Reference, run: Run) -> SuiteChanges:
    """Describe the edits from the reference alone, which knows a rule's settings but not its files or a case's text."""
    suite_edits = edits(reference, run)

    def named(subject: str, what: str) -> list[str]:
        return [edit.name for edit in suite_edits if (edit.subject, edit.what) == (subject, what)]

    redefined = []
    if named("check", "redefined") and not sends_other_prompts(reference, run):
        old, new = ({rule.name: _settings(rule) for rule in one.setup.rules} for one in (reference, run))
        median_run = reference.run(reference.median)
        redefined = [compare_rule(n, median_run, run, _diff(n, old[n], new[n])) for n in named("check", "redefined")]
    edited = dict.fromkeys(named("case", "edited"), ())
    return SuiteChanges(named("case", "new"), edited, named("check", "new"), list(filter(None, redefined)))


def find_file_edits(earlier: Target, target: Target, changes: SuiteChanges) -> list[Edit]:
    """Return the edits that the gate cannot see in two runs, because they lie in the suite's files."""
    found = []
    for old, new in redefined_rules(earlier.suite, target.suite):
        if new.rule.kind == "check":
            found.append(Edit("check", new.rule.name, "redefined", "incomparable"))
        else:
            found.append(
                Edit("contract", new.rule.name, "redefined", "neutral" if is_no_weaker(old, new) else "weaker")
            )
    for one in changes.redefined:
        if one.now_passing:
            found.append(Edit("check", one.check, "loosened", "weaker", now_passing=tuple(one.now_passing)))
    if isinstance(earlier.spec, CommandTarget) and isinstance(target.spec, CommandTarget):
        added = [pattern for pattern in target.spec.ignore if pattern not in earlier.spec.ignore]
        found += (
            [Edit("target", target.setup.slot.target, "ignores more", "weaker", reason=", ".join(added))]
            if added
            else []
        )
    return found


def _settings(rule: Rule) -> list[str]:
    return "\n".join(f"{key}: {as_text(value)}" for key, value in rule.definition.items()).split("\n")


def _definition(check: Check) -> list[str]:
    """Return a check's settings, followed by the lines of the files that it reads and imports."""
    files = [item if isinstance(item, str) else pretty_json(item) for item in check.contents]
    return [*_settings(check.rule), *(line for text in (*files, *check.imports.values()) for line in text.split("\n"))]


def _diff(check: str, old: list[str], new: list[str]) -> PromptEdit:
    return PromptEdit(f"check {check}", old, new)


def _case_diff(old: Case, new: Case) -> list[tuple[str, str, str]]:
    was, now = ({name: as_text(value) for name, value in case.variables.items()} for case in (old, new))
    for texts, case in ((was, old), (now, new)):
        texts["history"] = as_text(list(case.history)) if case.history else texts.get("history", "")
        texts.update({f"turn {number}": text for number, text in enumerate(case.turns, 1)})
        texts.update({file.path: f"a file with the hash {file.hash[:12]}" for file in case.attachments})
    return [
        (name, was.get(name, ""), now.get(name, "")) for name in was | now if was.get(name, "") != now.get(name, "")
    ]


def is_no_weaker(old: Check, new: Check) -> bool:
    """Return True if every reply that broke the old contract plainly breaks the new one."""
    was, now = old.rule.definition, new.rule.definition
    if old.imports.keys() != new.imports.keys() or not all(
        same_code(old.imports[p], new.imports[p]) for p in old.imports
    ):
        return False
    if old.rule.type != new.rule.type or len(old.contents) != len(new.contents):
        return False
    contents = list(zip(old.contents, new.contents, strict=True))
    if old.rule.type == "python":
        return was == now and all(same_code(*pair) for pair in contents)
    if old.rule.type == "program":
        return old.rule.hash == new.rule.hash and old.imports == new.imports
    if "negate" in was or "negate" in now:
        return False
    changed = {key for key in was | now if was.get(key) != now.get(key)}
    if not (changed or any(one != other for one, other in contents)):
        return old.rule.hash == new.rule.hash  # Otherwise the suite's `normalization` changed.
    tightened = all(key in now and key in ("min", "max") and _tightens(key, was.get(key), now[key]) for key in changed)
    return tightened and all(_schema_is_no_weaker(*pair) for pair in contents)


def _tightens(key: str, old: Any, new: Any) -> bool:
    if old is None:
        return True
    if not (isinstance(old, int | float) and isinstance(new, int | float)):
        return False
    return new >= old if key in _LOWER_BOUNDS else new <= old


def _schema_is_no_weaker(old: Any, new: Any) -> bool:
    if old == new or old in (True, {}) or new is False:
        return True
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return all(_keyword_is_no_weaker(key, old, new) for key in (old | new).keys() - _ANNOTATIONS)


def _keyword_is_no_weaker(key: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    if key not in new:
        return False
    if key == "properties":
        # A property that was not listed had to satisfy `additionalProperties`.
        unlisted = old.get("additionalProperties", old.get("unevaluatedProperties", True))
        was = old.get(key, {})
        return was.keys() <= new[key].keys() and all(
            _schema_is_no_weaker(was.get(n, unlisted), s) for n, s in new[key].items()
        )
    if key in ("items", "additionalProperties"):
        return _schema_is_no_weaker(old.get(key, old.get("unevaluatedProperties", True)), new[key])
    if key not in old:
        return key in _CONSTRAINTS
    if key == "required":
        return set(old[key]) <= set(new[key])
    if key == "enum":
        return all(value in old[key] for value in new[key])
    return _tightens(key, old[key], new[key]) if key in _LOWER_BOUNDS | _UPPER_BOUNDS else bool(old[key] == new[key])
