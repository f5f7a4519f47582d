"""Says why a push failed, from the status line that `git push --porcelain` prints."""

from refbot.core.errors import RefbotError
from refbot.core.text import one_line
from refbot.git.repository import GitError
from refbot.wording import code_span

# The reasons that git's server gives when two pushes to one ref arrive together.
_RACE_REASONS = ("failed to update ref", "cannot lock ref", "reference already exists", "incorrect old value")


class PushConflictError(RefbotError):
    """Somebody else pushed first."""


class PushRefusedError(GitError):
    """The forge received the push, and a ruleset or a hook refused it."""


def push_conflict(branch: str) -> PushConflictError:
    return PushConflictError(f"The branch {code_span(branch)} moved meanwhile, so nothing was pushed.")


def push_error(branch: str, stdout: str, stderr: str) -> RefbotError:
    """Return the error for a failed push. Only git's own status decides its kind, never the forge's free text."""
    status = next((line.split("\t")[-1] for line in stdout.splitlines() if line.startswith("!\t")), "")
    summary, _, reason = status.partition(" (")
    if summary == "[rejected]" or reason.startswith(_RACE_REASONS):
        return push_conflict(branch)
    failed = f"refbot could not push to {code_span(branch)}."
    if summary == "[remote rejected]" and not branch.startswith("refs/"):  # Rules cover only branches and tags.
        said = [line.removeprefix("remote:") for line in stderr.splitlines() if line.startswith("remote:")]
        rule = one_line(" ".join(said), 500) or reason.removesuffix(")")
        return PushRefusedError(
            f"{failed} A rule of the repository refused it: {code_span(rule, 500)}. "
            "Leave this branch out of that rule, or let the bot bypass it."
        )
    return GitError(
        f"{failed} Give the job `permissions:` with `contents: write`, or run it again if GitHub was down. "
        f"git said {code_span(one_line(stderr, 500), 500)}."
    )
