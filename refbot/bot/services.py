"""The inputs and clients of one GitHub Actions job. Only the event handlers take this object."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from refbot.change.bot_pulls import BotPulls
from refbot.change.forge import ForgeRepository
from refbot.change.lane_b import Prepaid, join_shards
from refbot.core.records.replies import Recording
from refbot.core.records.runs import Shard
from refbot.git.remote import branch_ref
from refbot.github.client import GitHubClient
from refbot.github.events import Event
from refbot.github.settings import Context, Inputs
from refbot.github.step import JobStep
from refbot.references.pull_request import PromotionPulls
from refbot.replies.console import Console
from refbot.store import shard_files
from refbot.store.shard_files import parse_shard
from refbot.suite.model import Target


class Services(Struct, frozen=True, dict=True):
    context: Context
    inputs: Inputs
    event: Event
    github: GitHubClient
    repository: ForgeRepository
    step: JobStep

    @cached_property
    def default_branch(self) -> str:
        if self.event.repository and self.event.repository.default_branch:
            return self.event.repository.default_branch
        if self.context.event_name == "schedule":  # A schedule runs on no other branch.
            return self.context.ref.removeprefix(branch_ref(""))
        return self.github.default_branch()

    @cached_property
    def shard(self) -> Shard | None:
        return parse_shard(self.inputs.shard) if self.inputs.shard else None

    @property
    def shard_folder(self) -> Path:
        return self.context.workspace / shard_files.FOLDER

    @property
    def live_is_off(self) -> bool:
        return (self.inputs.live == "never" or self.inputs.runs == 0) and not self.is_command

    @property
    def is_command(self) -> bool:
        """Whether this job carries out a `/refbot` command, which it does only for somebody with write access."""
        return self.context.event_name == "issue_comment"

    @property
    def is_on_request(self) -> bool:
        """Whether a pull request's calls wait for a command."""
        return self.inputs.live == "on_request" and not self.is_command

    def prepaid(self, target: Target, commit: str) -> Prepaid | None:
        """Return the replies that the shards paid for, or None if this step does not merge shards."""
        if not self.inputs.merge:
            return None
        return join_shards(target, shard_files.read([self.context.workspace / self.inputs.merge]), commit)

    def prepaid_with(self, target: Target, commit: str, paid: Sequence[Recording]) -> Prepaid | None:
        """Return the shards' replies, with those that this job has just paid for added to the first run."""
        prepaid = self.prepaid(target, commit)
        if not prepaid:
            return None
        first = next(iter(prepaid))
        return {**prepaid, first: [*paid, *prepaid[first]]}

    @property
    def pulls(self) -> BotPulls:
        return BotPulls(self.github, self.repository.remote, self.default_branch, self.context.url)

    def promotion_pulls(self, console: Console) -> PromotionPulls:
        return PromotionPulls(self.pulls, self.step, console, self.inputs.auto_merge)
