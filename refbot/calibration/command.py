"""`refbot calibrate`: compares each judge with people's verdicts, or writes the file for them to fill in."""

import os
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from refbot.calibration.agreement import Calibration
from refbot.calibration.measure import JudgeTrial
from refbot.calibration.verdicts import as_csv, blank_verdicts, judge_checks, read_verdicts
from refbot.change.base_branch import ci_lookup
from refbot.checks.base import Sample
from refbot.core.errors import CannotScore, UsageError
from refbot.core.records.replies import Reply
from refbot.core.text import digest
from refbot.core.wording import code_span, pluralize
from refbot.git.working_tree import DiskFiles
from refbot.replies.store import ReplyStore, replay
from refbot.suite.folder import Folder
from refbot.suite.model import Case, Check, Target
from refbot.workspace import Workspace


def calibrate(workspace: Workspace, file: Path | None) -> list[Calibration]:
    """Measure each judge check that has verdicts in the file. Answers that are not recorded are asked for."""
    target = _judged_targets(workspace)[0]
    suite, file = target.suite, _verdicts_file(workspace, target, file)
    rows, blank = read_verdicts(Folder(DiskFiles(file.resolve().parent), ""), file.resolve().name, suite)
    if blank:
        workspace.console.log(f"Left out {pluralize(blank, 'row')} with no verdict.")
    trials = [JudgeTrial(target, check, rows) for check in judge_checks(suite).values()]
    for trial in trials:
        if not (trial.rows or trial.check.rule.case):
            workspace.console.log(f"No row has a verdict for {code_span(trial.check.rule.name)}.")
    if not any(trial.rows for trial in trials):
        raise UsageError(f"{file}: no judge check applies to these cases. Name one in a column `check`.")
    with workspace.spending.live_calls(target, "calibrate") as calls:
        replies = ReplyStore(caller=calls.caller()).open(workspace.recordings.load(target.paths))
        results = [trial.run(workspace.providers, replies) for trial in trials if trial.rows]
        if any(result.call_error for result in results):
            calls.halted = True  # This keeps the journal, so the next attempt pays only for the rest.
    workspace.console.log(f"Made {pluralize(calls.limit.calls, 'live call')}.")
    return results


def write_blank_verdicts(workspace: Workspace, file: Path | None, limit: int) -> tuple[Path, int]:
    """Write up to `limit` recorded replies to a new file, with no call. Return the file and its number of rows."""
    targets = _judged_targets(workspace)
    file = _verdicts_file(workspace, targets[0], file)
    if file.suffix.lower() != ".csv":
        raise UsageError(f"{file}: `--write` writes CSV. Give a name that ends in .csv.")
    if os.path.lexists(file):
        raise UsageError(f"{file}: this file exists, and may hold people's verdicts. Give another name.")
    picked = _worth_labelling(workspace, targets)[:limit]
    if not picked:
        raise UsageError("No reply that a judge grades is recorded. Run `refbot record` first.")
    personal = workspace.providers.personal_data(targets[0].suite)
    rows = ([personal.replace(workspace.console.secrets.mask(cell)) for cell in row] for row in blank_verdicts(picked))
    with file.open("xb") as opened:
        opened.write(as_csv(rows).encode())
    return file, len(picked)


def _judged_targets(workspace: Workspace) -> list[Target]:
    targets = [target for target in workspace.targets() if judge_checks(target.suite)]
    if not targets:
        raise UsageError("There is no `judge` check to calibrate. Add one, or choose another suite with `--suite`.")
    if len({target.suite.path for target in targets}) > 1:
        raise UsageError("A file of verdicts belongs to one suite. Choose it with `--suite`.")
    return targets


def _verdicts_file(workspace: Workspace, target: Target, given: Path | None) -> Path:
    suite = target.suite
    if given:
        return given
    if not suite.spec.calibration:
        raise UsageError(f"Name the file of verdicts, or set `calibration` in {suite.path}.")
    path = Folder(workspace.checkout.files, suite.path).locate(suite.spec.calibration)
    return Path(workspace.checkout.display_path(path))


def _worth_labelling(workspace: Workspace, targets: list[Target]) -> list[tuple[Case, Check, Reply]]:
    """Return the recorded replies: first those that split the judge's samples, and then fails and passes by turns."""
    groups: dict[str, dict[str, tuple[Case, Check, Reply]]] = {"split": {}, "fail": {}, "pass": {}}
    lookup = ci_lookup(workspace.base_branch().ci_recordings)
    for target in targets:
        suite, replies = target.suite, replay(workspace.recordings.load(target.paths), lookup)
        cases = [case.id for case in suite.active()]
        made = workspace.evaluator.evaluate(target, replies, cases=cases)
        for case_id, samples in made.samples.items():
            case = suite.cases[case_id]
            checks = suite.checks_for(case)
            usable = [sample for sample in samples if not (sample.why_no_answer or _is_private(sample, checks))]
            for check in (check for check in checks if check.rule.type == "judge"):
                for sample in usable:
                    key = digest([case_id, check.rule.name, sample.reply.text, sample.reply.tool_calls])
                    if not any(key in group for group in groups.values()):
                        groups[_judges_view(check, sample)][key] = (case, check, sample.reply)
    # The order of the hashes is a shuffle that is the same every time.
    split, failed, passed = ([group[key] for key in sorted(group)] for group in groups.values())
    return split + [one for pair in zip_longest(failed, passed) for one in pair if one]


def _is_private(sample: Sample, checks: Sequence[Check]) -> bool:
    return any(check.score(sample).value < 1 for check in checks if check.rule.type == "no_pii")


def _judges_view(check: Check, sample: Sample) -> str:
    """Return "pass" or "fail" if all of the judge's samples say so, and otherwise "split"."""
    try:
        value = check.score(sample).value
    except CannotScore:
        return "split"
    return {0.0: "fail", 1.0: "pass"}.get(value, "split")
