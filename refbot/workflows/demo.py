"""`refbot demo`: the whole story, offline, through the real code."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime
from importlib import resources
from pathlib import Path

from refbot.core.text import some
from refbot.report import comment, pages, terminal
from refbot.report.proposal import why_median
from refbot.store import parts
from refbot.store.disk import write_whole
from refbot.store.git import Git
from refbot.store.remote import AUTHOR
from refbot.workflows import live
from refbot.workflows.base import Base
from refbot.workflows.check import check
from refbot.workflows.job import Console, Job, Options
from refbot.workflows.promote import promote

MODEL = "SmolLM2-135M-Instruct"


def _example() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(str(resources.files("refbot")))
    return next(path for home in (package, package.parent) if (path := home / "examples/triage").is_dir())


def demo(output: Path, env: Mapping[str, str], console: Console, clock: Callable[[], datetime]) -> None:
    def tell(text: str) -> None:
        console.show("\n" + "\n".join(terminal.paragraph(text, "", "   ")))

    example = _example()
    env = {**env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    with tempfile.TemporaryDirectory(prefix="refbot-demo-") as scratch:
        folder = Path(scratch)
        shutil.copytree(example, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".refbot", "demo"))
        git = Git(folder, env, {"user.name": AUTHOR[0], "user.email": AUTHOR[1]})

        def commit(message: str) -> None:
            git.run("add", "--all")
            git.run("commit", "--quiet", "--message", message)

        def open_job() -> closing[Job]:
            return closing(Job.at(folder, Options(), env, console, clock))

        git.run("init", "--quiet", "--initial-branch=main")
        commit("Add the suite")
        with open_job() as job:
            (target,), (part,) = job.targets(), parts.read([example / "demo"]).values()
            tell(
                f"1. A suite sorts {len(target.suite.cases)} bank messages. Nothing here is live: "
                f"every reply was recorded from {MODEL}, a very small model. Seven runs of one prompt:"
            )
            live.run_and_keep(job, target, None, 0, {f"run-{n}": replies for n, replies in enumerate(part.runs, 1)})
            (proposal,) = promote(job, Base.local(job), None)
            why = why_median(proposal.candidate) if proposal.candidate else ""
            tell(f"2. refbot promotes the median to be the reference. {why}")
        commit("Promote the first reference")

        git.run("switch", "--quiet", "--create", "shorter-prompt")
        shutil.copy(example / "demo/worse-prompt.yml", folder / "prompt.yml")
        shutil.copy(example / "demo/worse-recordings.jsonl", folder / target.place.recordings)
        commit("Shorten the prompt")
        with open_job() as job:
            outcome = check(job, Base.local(job, "main"))
            tell(
                f"3. A branch edits {some(list(target.suite.prompts))} and records its replies. "
                f"`refbot check --base main` exits {outcome.exit_code:d}:"
            )
            console.show("\n" + terminal.report(outcome, None))
            body = comment.comment(outcome, comment.Venue(commands=True, base="origin/main"))
    note = f"<sub>The comment that refbot would post. Its replies were recorded from {MODEL}.</sub>"
    write_whole(output.absolute(), pages.page("refbot demo", f"{note}\n\n{body}").encode())
    tell(f"4. The pull request would get this as a comment. Open it: {output.absolute().as_uri()}")
