"""`refbot add`: appends a case to a suite, and shows how it does today."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from refbot.authoring.adding.case_files import (
    Draft,
    case_files,
    draft_new_cases,
    draft_new_tags,
    file_of,
    inputs_of,
    refuse_repeat,
    required_variables,
)
from refbot.authoring.adding.exports import read_entries
from refbot.authoring.adding.logs import find_request
from refbot.authoring.adding.new_case import (
    NewCase,
    build_case,
    by_name,
    filled,
    known_names,
    names_in_checks,
    split_tags,
)
from refbot.authoring.adding.recover import Warn, read_entry
from refbot.checks.base import NOT_JSON
from refbot.core.errors import RefbotError, UsageError
from refbot.core.fields import as_typed
from refbot.core.personal_data import PersonalData, swap
from refbot.core.records.runs import Rule, Run, Score
from refbot.core.secrets import MASK
from refbot.core.text import as_text
from refbot.core.wording import code_span, format_names, suggestion
from refbot.replies.store import ReplyStore
from refbot.store.recordings import RecordingStore
from refbot.suite.documents import parse_json
from refbot.suite.model import Case, Suite, Target
from refbot.workspace import Workspace

MAX_WARNINGS = 10


class CheckResult(Struct, frozen=True):
    name: str
    kind: Literal["check", "contract"]
    passed: bool
    reason: str


class Trial(Struct, frozen=True):
    """One target's reply to the new case."""

    target: str
    status: Literal["passes", "fails", "not run"]
    error: str = ""  # why it was not run
    reply: str = ""
    checks: list[CheckResult] = []
    recorded_in: str = ""


class AddedCase(Struct, frozen=True):
    id: str
    file: str
    tags: tuple[str, ...]
    expected: dict[str, str] = {}  # the variables that the checks read
    targets: list[Trial] = []
    warnings: list[str] = []

    @property
    def fails(self) -> bool:
        return any(trial.status == "fails" for trial in self.targets)


def trial_of(run: Run, case_id: str, rules: Sequence[Rule], recorded_in: str) -> Trial:
    """Return how a case did on each of its rules, in a run of that case alone."""
    target, result = run.setup.slot.target, run.cases[case_id]
    if result.error:
        return Trial(target, "not run", result.error)
    notes, broken = result.notes or {}, {breach.contract for breach in run.breaches}
    checks = []
    for rule in rules:
        if rule.type == "latency":  # only Lane B measures it
            continue
        passed = rule.name not in broken if rule.kind == "contract" else rule.passes(result.scores[rule.name])
        checks.append(CheckResult(rule.name, rule.kind, passed, _reason(notes.get(rule.name, Score(1)))))
    status: Literal["passes", "fails"] = "passes" if all(check.passed for check in checks) else "fails"
    return Trial(target, status, reply=result.reply, checks=checks, recorded_in=recorded_in)


def _reason(note: Score) -> str:
    contrast = [f"{word} {text}" for word, text in (("expected", note.expected), ("got", note.got)) if text]
    return ": ".join(filter(None, [note.reason, ", ".join(contrast)]))


class Log(Struct, frozen=True):
    """The logged JSON that `--from` names."""

    name: str
    text: str


class AddedCases(Struct, frozen=True):
    """What became of the entries of a log."""

    file: str
    added: list[str]
    duplicates: int
    suspended: int  # So many of the added cases lack a value that the checks read.
    lacking: list[str]
    unreadable: list[str]  # a message for each


def add_case(
    workspace: Workspace, given: Mapping[str, str], log: Log | None, tags: Sequence[str], file: str, *, run: bool
) -> AddedCase:
    """Append a case to the suite's case file. With `run`, then ask each selected target for its reply."""
    suite, warnings = _only_suite(workspace), list[str]()
    path, values = _chosen_file(workspace, suite, file), dict[str, Any](given)
    if log:
        entry = next((data for _, data in read_entries(log.name, log.text) if find_request(log.name, data)), None)
        data = entry or as_typed(parse_json(log.name, log.text).data)  # This keeps a variable's digits as typed.
        values = read_entry(suite, log.name, data, given, known_names(suite), warnings.append)
    personal = workspace.providers.personal_data(suite) if log else None
    safe, safe_tags = _without_private_text([values, list(tags)], workspace, personal, warnings.append)
    new = build_case(suite, safe, safe_tags, Counter())
    try:
        refuse_repeat(suite, new)
        if lacking := sorted(required_variables(suite, new) - by_name(new.record).keys()):
            example = code_span(" ".join(f"{name}=..." for name in lacking))
            raise UsageError(f"The case lacks {format_names(lacking)}, which the suite reads. Add {example}.")
        draft = draft_new_cases(workspace.checkout.files, suite, path, [new], warnings.append)
    finally:  # a warning may explain a refusal
        for warning in warnings:
            workspace.console.log(warning)
    suite = _write(workspace, suite, draft)
    case = suite.cases[new.id]
    targets = [target for target in suite.targets() if workspace.selection.target in ("", target.setup.slot.target)]
    trials = [_try_case(workspace, target, case) for target in targets if run and not case.suspended]
    expected = {name: text for name, text in filled(case.variables).items() if name in names_in_checks(suite, case)}
    return AddedCase(case.id, workspace.checkout.display_path(path), case.tags, expected, trials, warnings)


def holds_several(log: Log) -> bool:
    return len(list(islice(read_entries(log.name, log.text), 2))) > 1


def add_cases(
    workspace: Workspace, given: Mapping[str, str], log: Log, tags: Sequence[str], file: str, limit: int | None
) -> AddedCases:
    """Append a case for each different entry of a log, and call no model. A case that lacks a value is suspended."""
    suite, warnings, unreadable, found = _only_suite(workspace), dict[str, None](), [], []
    path, known = _chosen_file(workspace, suite, file), known_names(suite)
    for place, data in read_entries(log.name, log.text):
        try:
            if data is NOT_JSON:
                raise UsageError(f"{place}: this is not JSON.")
            found.append(read_entry(suite, place, data, given, known - {"id"}, warnings.setdefault))
        except UsageError as error:
            unreadable.append(str(error))
        except RecursionError:
            unreadable.append(f"{place}: this is nested too deeply.")
    personal, made_ids = workspace.providers.personal_data(suite), Counter[str]()
    personal.stand_ins(map(as_text, found))  # This searches the repository once for them all.
    # A log holds a conversation once for each of its turns, and only the longest is wanted.
    seen = {inputs_of(suite, case) for case in suite.cases.values()}
    starts = {as_text(one["turns"][:end]) for one in found if "turns" in one for end in range(len(one["turns"]))}
    required, cases, duplicates = required_variables(suite, NewCase("", {}, split_tags(tags))), list[NewCase](), 0
    for values in found:
        if len(cases) == limit:
            break
        safe = _without_private_text(
            {k: v for k, v in values.items() if k != "id"}, workspace, personal, lambda _: None
        )
        inputs = inputs_of(suite, build_case(suite, safe, tags, Counter()).as_case())
        if not inputs or inputs in seen or as_text(values.get("turns")) in starts:
            duplicates += 1
            continue
        seen.add(inputs)
        new = build_case(suite, safe, tags, made_ids)
        if safe != {k: v for k, v in values.items() if k != "id"}:
            warnings["The log held secrets or personal data. The cases have stand-ins in their place."] = None
        lacking = sorted(required - by_name(new.record).keys())
        cases.append(replace(new, suspended=f"fill in {', '.join(lacking)}") if lacking else new)
    if cases:
        _write(workspace, suite, draft_new_cases(workspace.checkout.files, suite, path, cases, warnings.setdefault))
    for warning in islice(warnings, MAX_WARNINGS):
        workspace.console.log(warning)
    waiting = [new for new in cases if new.suspended]
    lacking = sorted({name for new in waiting for name in required - by_name(new.record).keys()})
    shown = workspace.checkout.display_path(path)
    return AddedCases(shown, [new.id for new in cases], duplicates, len(waiting), lacking, unreadable)


def _without_private_text(value: Any, workspace: Workspace, personal: PersonalData | None, warn: Warn) -> Any:
    masked = _with_texts(value, workspace.console.secrets.mask)
    if masked != value:
        warn(f"The case held a secret, which was replaced with {code_span(MASK)}.")
    found = {real.text: other.text for real, other in personal.stand_ins([as_text(masked)]).items()} if personal else {}
    if found:
        warn(
            f"The log held personal data. The case has these stand-ins in its place: {format_names([*found.values()])}."
        )
    return _with_texts(masked, lambda text: swap(text, found))


def tag_case(workspace: Workspace, case_id: str, tags: Sequence[str]) -> AddedCase:
    """Add tags to a case that the suite's files already hold."""
    files = workspace.checkout.files
    suite = workspace.loader.load(files, _only_suite(workspace).path)  # the case may have been added just now
    if case_id not in suite.cases:
        raise UsageError(f"There is no case {code_span(case_id)} to tag. {suggestion(case_id, suite.cases)}")
    case = suite.cases[case_id]
    lacking = [tag for tag in split_tags(map(workspace.console.secrets.mask, tags)) if tag not in case.tags]
    if lacking:
        suite = _write(workspace, suite, draft_new_tags(files, suite, case, lacking))
    return AddedCase(case_id, workspace.checkout.display_path(file_of(files, suite, case)), suite.cases[case_id].tags)


def _only_suite(workspace: Workspace) -> Suite:
    suites = {target.suite.path: target.suite for target in workspace.targets()}
    if len(suites) > 1:
        choices = format_names([workspace.checkout.display_path(path) for path in suites], 24)
        raise UsageError(f"A case goes into one suite. Name one of {choices} with `--suite`.")
    suite = next(iter(suites.values()))
    if suite.spec.runs_tests:
        raise UsageError(f"{suite.path} runs your own tests, so write the new case as a test.")
    return suite


def _chosen_file(workspace: Workspace, suite: Suite, file: str) -> str:
    """Return the case file that `--file` names from the user's folder or from the suite's, or else the only one."""
    checkout = workspace.checkout
    paths = case_files(checkout.files, suite)
    if not file and len(paths) == 1:
        return paths[0]
    for folder in (checkout.cwd, checkout.files.root / suite.folder):
        for path in paths:
            if file and Path(os.path.realpath(folder / file)) == checkout.files.locate(path):
                return path
    choices = format_names([checkout.display_path(path) for path in paths], 24)
    cause = f"{code_span(file)} is not a case file of this suite" if file else "The suite has several case files"
    raise UsageError(f"{cause}. Name one of {choices} with `--file`.")


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return the value with `change` applied to each text in it."""
    if isinstance(value, Mapping):
        return {change(key): _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _write(workspace: Workspace, suite: Suite, draft: Draft) -> Suite:
    """Replace the case file in one step, keeping its permissions, and return the suite as it now loads."""
    files = workspace.checkout.files
    mode = files.locate(draft.path).stat().st_mode
    files.write(draft.path, draft.content)
    files.locate(draft.path).chmod(mode)
    return workspace.loader.load(files, suite.path)


def _try_case(workspace: Workspace, target: Target, case: Case) -> Trial:
    """Ask a target for its reply to one case, and add that to the target's recordings if it has any."""
    name, path = target.setup.slot.target, ""
    try:
        why = workspace.providers.why_unavailable(target)
        if why:
            return Trial(name, "not run", why)
        old = workspace.recordings.load(target.paths)
        with workspace.spending.live_calls(target, "add", case.id) as calls:
            replies = ReplyStore(caller=calls.caller()).open(old)
            run = workspace.evaluator.evaluate(target, replies, cases=[case.id]).run
            if workspace.recordings.exists(target.paths) and not run.errors:
                workspace.checkout.files.apply(RecordingStore.changes(target.paths, [*old, *replies.used]))
                path = workspace.checkout.display_path(RecordingStore.path(target.paths))
    except RefbotError as error:  # the case is already added, so this is no failure of the command
        return Trial(name, "not run", str(error))
    return trial_of(run, case.id, [check.rule for check in target.suite.checks_for(case)], path)
