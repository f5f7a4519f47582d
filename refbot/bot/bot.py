"""What the bot works with in a GitHub Actions job."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from refbot.core.errors import RefbotError
from refbot.core.records.shards import Shard, ShardResult
from refbot.git.remote import WHOLE_HISTORY, Remote
from refbot.git.repository import CommitFiles
from refbot.github.client import GitHubClient
from refbot.github.events import Event, Pull
from refbot.github.settings import Context, Inputs
from refbot.github.step import Step
from refbot.pipeline.base_branch import BaseBranch
from refbot.store import shard_files
from refbot.store.disk import DiskFiles
from refbot.store.ledger import Ledger
from refbot.usecases.job import Job


@dataclass
class Bot:
    context: Context
    inputs: Inputs
    event: Event
    job: Job
    remote: Remote
    forge: GitHubClient
    step: Step
    promotions: list[str] = field(default_factory=list)  # the addresses of the open promotion pull requests

    @contextmanager
    def warn_on_error(self) -> Iterator[None]:
        """For all that is not Lane A, which alone sets the verdict."""
        try:
            yield
        except RefbotError as error:
            self.step.warn(str(error))

    @cached_property
    def default_branch(self) -> str:
        if self.event.repository and self.event.repository.default_branch:
            return self.event.repository.default_branch
        if self.context.event_name == "schedule":  # which runs on no other branch
            return self.context.ref.removeprefix("refs/heads/")
        return self.forge.default_branch()

    @cached_property
    def ledger(self) -> Ledger:
        """Without it, references are taken as ACTIVE, which is the stricter reading."""
        with self.warn_on_error():
            ledger = Ledger.fetch(self.remote)
            ledger.states()
            return ledger
        return Ledger(None)

    @cached_property
    def shard(self) -> Shard | None:
        return Shard.parse(self.inputs.shard) if self.inputs.shard else None

    @property
    def parts_folder(self) -> Path:
        return self.context.workspace / shard_files.FOLDER

    def parts(self) -> Mapping[str, ShardResult] | None:
        return shard_files.read([self.context.workspace / self.inputs.merge]) if self.inputs.merge else None

    def base(self, job: Job, tip: CommitFiles, fork: CommitFiles | None = None) -> BaseBranch:
        history = cache(lambda: self.remote.fetch(tip.commit, WHOLE_HISTORY))
        return BaseBranch(job, tip, fork or tip, self.ledger, history)

    def base_branch(self, job: Job, branch: str, head: str) -> BaseBranch:
        """For a job on the commit `head`, or on GitHub's test merge of it."""
        tip = self.remote.fetch(f"refs/heads/{branch}")
        parents = job.git.parents(job.commit) if job.git and job.commit and job.commit != head else []
        # The payload's base can lag; the test merge's first parent is what was really merged.
        fork = parents[0] if parents[1:] == [head] else self.remote.fork_point(tip.commit, head)
        return self.base(job, tip, tip if fork == tip.commit else self.remote.fetch(fork))

    @contextmanager
    def job_on(self, pull: Pull) -> Iterator[Job]:
        """A job on the pull request's own files, for events that check out the default branch."""
        job, head = self.job, pull.head.sha
        if job.git and job.commit and head in (job.commit, *job.git.parents(job.commit)[1:]):
            yield job
            return
        files = self.remote.fetch(head)
        export = DiskFiles(Path(files.directory()))
        elsewhere = replace(job, files=export, folder=export.root, git=None, commit=head, written={})
        try:
            yield elsewhere
        finally:
            elsewhere.close()
