"""Works out where a workflow finds refbot, from where refbot was installed."""

import json
import os
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.git.repository import Git
from refbot.version import __version__
from refbot.wording import code_span

GITHUB = "github.com"
PLACEHOLDER = f"your-org/refbot@v{__version__.partition('.')[0]}"
_REMOTE = re.compile(r"(\w+://)?([^/@]*@)?(?P<host>[\w.-]+)(:\d+)?[/:](?P<name>[\w.-]+/[\w.-]+?)(\.git)?/?")
_DOWNLOAD = re.compile(
    r"(?P<remote>.+)/(releases/download/(?P<tag>[^/]+)/[^/]+|archive/(refs/\w+/)?(?P<revision>.+)\.(zip|tar\.gz))"
)


class ActionAddress(Struct, frozen=True):
    uses: str  # as a workflow's `uses` has it
    host: str = GITHUB

    def package(self) -> str:
        """Return the address as pip spells it."""
        if self.uses.startswith("./"):
            return self.uses
        address, _, revision = self.uses.partition("@")
        owner, name, *folder = address.split("/")
        package = f"git+https://{self.host}/{owner}/{name}@{revision}"
        return f"{package}#subdirectory={'/'.join(folder)}" if folder else package


def typed_address(text: str) -> ActionAddress:
    """Return the address that a user typed. Raise `UsageError` if it is none."""
    if not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", text):
        raise UsageError(f"{code_span(text)} names no action. Write it like `{PLACEHOLDER}`.")
    return ActionAddress(text)


def installed_address(users_git: Git | None) -> ActionAddress | None:
    """Return the repository and revision from which refbot was installed.

    Return None unless that is on github.com or on the host of the user's own repository, as a job can use no other.
    """
    remote, revision = _installed_from()
    found = _REMOTE.fullmatch(remote)
    users = _REMOTE.fullmatch(_origin(users_git)) if users_git else None
    if found and revision and found["host"] in (GITHUB, users and users["host"]):
        return ActionAddress(f"{found['name']}@{revision}", found["host"])
    return None


def _installed_from() -> tuple[str, str]:
    """Return a git remote and a revision, from the record that installers keep (PEP 610). Either may be empty."""
    package = next(iter(metadata.distributions(name="refbot")), None)
    source = json.loads((package and package.read_text("direct_url.json")) or "{}")
    url, commit = source.get("url", ""), source.get("vcs_info", {}).get("commit_id", "")
    if download := _DOWNLOAD.fullmatch(url):
        return download["remote"], download["tag"] or download["revision"]
    if not url.startswith("file:"):
        return url, commit
    clone = Path(unquote(urlsplit(url).path))
    if not (clone / ".git").exists():
        return "", ""
    git = Git(clone, os.environ)
    # A job can fetch only what has been pushed.
    pushed = git.try_run("merge-base", commit or "HEAD", "refs/remotes/origin/HEAD")
    is_pushed = git.try_run("for-each-ref", "--contains", commit or "HEAD", "refs/remotes/origin", "refs/tags")
    return _origin(git), git.resolve(commit or "HEAD") if is_pushed else pushed


def _origin(git: Git) -> str:
    return git.try_run("config", "remote.origin.url")
