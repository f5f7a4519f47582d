"""`refbot add`: appends a case to a suite, and shows how it does today."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from refbot.authoring.adding.case_files import Draft, case_files, draft_new_case, draft_new_tags, file_of
from refbot.authoring.adding.new_case import build_case, filled, names_in_checks, split_tags
from refbot.authoring.adding.recover import read_log
from refbot.core.errors import RefbotError, UsageError
from refbot.core.personal_data import swap
from refbot.core.records.runs import Rule, Run, Score
from refbot.core.secrets import MASK
from refbot.core.text import as_text
from refbot.core.wording import code_span, format_names, suggestion
from refbot.replies.store import ReplyStore
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Case, Suite, Target
from refbot.workspace import Workspace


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


def add_case(
    workspace: Workspace, given: Mapping[str, str], log: Log | None, tags: Sequence[str], file: str, *, run: bool
) -> AddedCase:
    """Append a case to the suite's case file. With `run`, then ask each selected target for its reply."""
    suite, console = _only_suite(workspace), workspace.console
    if suite.spec.runs_tests:
        raise UsageError(f"{suite.path} runs your own tests, so write the new case as a test.")
    path = _chosen_file(workspace, suite, file)
    warnings: list[str] = []
    values = read_log(suite, log.name, log.text, given, warnings.append) if log else given
    masked, masked_tags = _with_texts([values, list(tags)], console.secrets.mask)
    if masked != values:
        warnings.append(f"The case held a secret, which was replaced with {code_span(MASK)}.")
    if log:
        found = workspace.providers.personal_data(suite).stand_ins([as_text(masked)])
        masked = _with_texts(masked, lambda text: swap(text, {real.text: other.text for real, other in found.items()}))
        if found:
            stand_ins = format_names([other.text for other in found.values()])
            warnings.append(f"The log held personal data. The case has these stand-ins in its place: {stand_ins}.")
    new = build_case(suite, masked, masked_tags)
    try:
        draft = draft_new_case(workspace.checkout.files, suite, path, new, warnings.append)
    finally:  # a warning may explain a refusal
        for warning in warnings:
            console.log(warning)
    suite = _write(workspace, suite, draft)
    case = suite.cases[new.id]
    targets = [target for target in suite.targets() if workspace.selection.target in ("", target.setup.slot.target)]
    trials = [_try_case(workspace, target, case) for target in targets if run and not case.suspended]
    expected = {name: text for name, text in filled(case.variables).items() if name in names_in_checks(suite, case)}
    return AddedCase(case.id, workspace.checkout.display_path(path), case.tags, expected, trials, warnings)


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
    return next(iter(suites.values()))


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
