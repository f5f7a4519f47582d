"""Collects a job's results, and hands them to the runner as logs, annotations, reports and outputs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct, field

from refbot.change.base_branch import BaseBranch
from refbot.change.removed_targets import find_removed_targets
from refbot.core.errors import RefbotError
from refbot.core.records.formats import CorruptFileError
from refbot.git.repository import Git
from refbot.git.working_tree import DiskFiles, write_masked
from refbot.github.step import JobStep
from refbot.replies.console import Console
from refbot.report import terminal
from refbot.report.annotations import annotations
from refbot.report.build import build_full_report, build_report
from refbot.report.html.report import report_page
from refbot.report.json import report_json
from refbot.report.junit import junit
from refbot.report.markdown import comment
from refbot.report.model import ReportContext
from refbot.report.outcome import Outcome, TargetOutcome
from refbot.workspace import Workspace

SCRATCH = ".refbot/runs"


class JobResult(Struct, frozen=True):
    outcome: Outcome
    context: ReportContext = field(default_factory=ReportContext)
    promotion_url: str = ""  # The address of an open promotion pull request.


class OutcomeCollector:
    """Collects the targets' outcomes. A suite or file that cannot be read does not stop the other targets."""

    def __init__(self, base: BaseBranch, git: Git | None) -> None:
        self._targets = find_removed_targets(base, git)
        self._problems = list(base.head.errors.values())

    @contextmanager
    def noting_corrupt_files(self) -> Iterator[None]:
        try:
            yield
        except CorruptFileError as error:
            self._problems.append(error)

    def add(self, outcome: TargetOutcome) -> None:
        self._targets.append(outcome)

    def outcome(self, workspace: Workspace) -> Outcome:
        return Outcome(self._targets, workspace.clock(), self._problems, workspace.spending.total())


def publish(result: JobResult, step: JobStep, console: Console, files: DiskFiles, step_id: str) -> None:
    """Print the result, and write the step's annotations, report files, summary and outputs."""
    outcome = result.outcome
    report = build_report(outcome, result.context)
    for problem in outcome.problems:
        console.log(str(problem))
    console.print_result(terminal.render(report))
    for annotation in annotations(report):
        step.annotate(annotation.level, annotation.message, annotation.file, annotation.line)
    outputs = {
        "verdict": outcome.verdict,
        "live_verdict": outcome.live_verdict or "skipped",
        "promotion_pr": result.promotion_url,
    }
    reports = {
        "json": ("report.json", report_json(report)),
        "junit": ("junit.xml", junit(report)),
        "html": ("report.html", report_page(build_full_report(outcome), console.secrets)),
    }
    with step.warn_on_error():
        folder = f"{SCRATCH}/reports-{step_id}"
        files.private_folder(folder, SCRATCH)
        for kind, (name, text) in reports.items():
            write_masked(files.locate(f"{folder}/{name}"), text, console.secrets)
            # The path is relative, because the workspace has another path in the container than in the job.
            outputs[f"{kind}_report"] = os.path.relpath(files.root / folder / name, step.context.workspace.resolve())
    with suppress(RefbotError):
        step.summary(comment.step_summary(report))
    step.outputs(outputs)
