"""`refbot demo`: promotes a reference and judges two prompt edits, offline, from a real model's recorded replies."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime
from importlib import resources
from pathlib import Path

from refbot.change.lane_b import save_runs
from refbot.git.repository import Git
from refbot.git.working_tree import write_atomic
from refbot.references.promotion_report import why_median
from refbot.references.proposals import promote
from refbot.replies.console import Console
from refbot.report import terminal
from refbot.report.build import build_report
from refbot.report.html import pages
from refbot.report.markdown import comment
from refbot.report.model import ReportContext
from refbot.store import shard_files
from refbot.store.recordings import RecordingStore
from refbot.usecases.check import check
from refbot.verdict.gate.decision import GateDecision
from refbot.workspace import Settings, Workspace, open_workspace

MODEL = "SmolLM2-135M-Instruct"
# Each edit has a prompt and its recordings in the example's `demo` folder.
EDITS = {
    "better": "3. A branch drops two examples from the prompt, and fixes more cases than it breaks.",
    "worse": "4. Another branch drops the prompt's refund examples, and breaks more cases than it fixes.",
}


def _example() -> Path:
    """Return the example's folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(str(resources.files("refbot")))
    return next(path for home in (package, package.parent) if (path := home / "examples/triage").is_dir())


def demo(output: Path, env: Mapping[str, str], console: Console, clock: Callable[[], datetime]) -> None:
    def tell(text: str) -> None:
        console.print_result("\n" + "\n".join(terminal.paragraph(text, "", "   ")))

    example = _example()
    env = {**env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    with tempfile.TemporaryDirectory(prefix="refbot-demo-") as scratch:
        folder = Path(scratch)
        shutil.copytree(example, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".refbot", "demo"))
        git = Git(folder, env, {"user.name": "refbot demo", "user.email": "demo@example.invalid"})

        def commit(message: str) -> None:
            git.run("add", "--all")
            git.run("commit", "--quiet", "--message", message)

        def open_demo() -> closing[Workspace]:
            return closing(open_workspace(folder, ["refbot.yml"], Settings(), env, console, clock))

        git.run("init", "--quiet", "--initial-branch=main")
        commit("Add the suite")
        with open_demo() as workspace:
            (target,), (part,) = workspace.targets(), shard_files.read([example / "demo"]).values()
            tell(
                f"1. A suite sorts {len(target.suite.cases)} bank messages. Nothing here is live: "
                f"every reply was recorded from {MODEL}, a very small model. Seven runs of one prompt:"
            )
            prepaid = {f"run-{number}": replies for number, replies in enumerate(part.runs, 1)}
            with workspace.live_runner.merged_runs(target, lambda _: GateDecision(), prepaid) as runs:
                save_runs(target, runs, workspace.local_runs, clock())
            (proposal,) = promote(workspace, workspace.base_branch(), None)
            why = why_median(proposal.candidate) if proposal.candidate else ""
            tell(f"2. refbot promotes the median to be the reference. {why}")
        commit("Promote the first reference")

        comments = []
        for name, introduction in EDITS.items():
            git.run("switch", "--quiet", "--create", name, "main")
            shutil.copy(example / f"demo/{name}-prompt.yml", folder / "prompt.yml")
            shutil.copy(example / f"demo/{name}-recordings.jsonl", folder / RecordingStore.path(target.paths))
            commit("Edit the prompt")
            with open_demo() as workspace:
                outcome = check(workspace, workspace.base_branch("main"))
                tell(f"{introduction} Under `gate: balance`, `refbot check --base main` exits {outcome.exit_code:d}:")
                report = build_report(outcome, ReportContext(commands=True, base="origin/main"))
                console.print_result("\n" + terminal.render(report, next_steps=False))
                comments.append(comment.comment(report))
    note = f"<sub>The comments that refbot would post on the two edits. The replies were recorded from {MODEL}.</sub>"
    write_atomic(output.absolute(), pages.page("refbot demo", "\n\n---\n\n".join([note, *comments])).encode())
    tell(
        "5. On a pull request, one push is enough: the job records the new replies, and posts the result as a comment. "
        f"Open the two comments: {output.absolute().as_uri()}"
    )
