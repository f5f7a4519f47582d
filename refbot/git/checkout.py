"""The files that a command works on, and the commit and the branch that they come from."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from refbot.core.records.runs import Origin
from refbot.git.repository import Git
from refbot.git.working_tree import DiskFiles

_USUAL = ("origin/main", "origin/master", "main", "master", "HEAD")


class Checkout(Struct, frozen=True, dict=True):
    files: DiskFiles
    git: Git | None  # None outside a git repository, and for files that were exported from a commit.
    commit: str
    cwd: Path  # Where the user is.
    is_default_branch: bool = False

    def display_path(self, path: str) -> str:
        """Return a path in the repository as the user would type it."""
        return Path(os.path.relpath(self.files.root / path, self.cwd)).as_posix()

    def as_default_branch(self) -> "Checkout":
        """Return this checkout marked as the default branch, whose runs count for the bot's promotions."""
        return replace(self, is_default_branch=True)

    def user_name(self) -> str:
        """Return the name that git has for the user, or "" if it has none."""
        return self.git.try_run("config", "user.name") if self.git else ""

    @cached_property
    def _changes(self) -> tuple[list[str], list[str]]:
        return self.git.changes() if self.git else ([], [])

    def origin(self, suite_files: Collection[str], now: datetime) -> Origin:
        """Return when and where a run is made, and whether the checkout is clean.

        Untracked files count only if the suite reads them, because a job's earlier steps leave many.
        """
        tracked, untracked = self._changes
        dirty = any(".refbot/" not in path for path in tracked) or any(
            file == path or (path.endswith("/") and file.startswith(path)) for path in untracked for file in suite_files
        )
        return Origin(now, self.commit, bool(self.commit) and not dirty, self.is_default_branch)


def find_checkout(cwd: Path, suites: Sequence[str], env: Mapping[str, str]) -> tuple[Checkout, list[str]]:
    """Return the checkout that holds the suites, and the suites' paths relative to its root.

    The root is that of the first suite's git repository. Without one it is `cwd`, or else the suite's own folder.
    """
    cwd = cwd.resolve()
    paths = [Path(os.path.normpath(cwd / name)) for name in suites]
    paths = [path / "refbot.yml" if path.is_dir() else path for path in paths]
    folder = next(parent for parent in paths[0].parents if parent.is_dir()).resolve()
    top = Git(folder, env).try_run("rev-parse", "--show-toplevel")
    if top:
        git = Git(Path(top), env)
        checkout = Checkout(DiskFiles(Path(top), git.content_ids), git, git.resolve("HEAD"), cwd)
    else:
        checkout = Checkout(DiskFiles(cwd if folder.is_relative_to(cwd) else folder), None, "", cwd)
    relative = (os.path.relpath(path.parent.resolve() / path.name, checkout.files.root) for path in paths)
    return checkout, [Path(path).as_posix() for path in relative]


def keep_out_of_git(file: Path, env: Mapping[str, str]) -> None:
    """Make this clone ignore a report, which may show what an app retrieved. A tracked file is left as it is."""
    git = Git(file.parent, env)
    name = git.try_run(
        "ls-files", "--others", "--exclude-standard", "--full-name", "-z", "--", f":(literal){file.name}"
    )
    if name:
        excludes = file.parent / git.text("rev-parse", "--git-path", "info/exclude")
        excludes.parent.mkdir(exist_ok=True)
        with excludes.open("a", encoding="utf-8") as opened:
            opened.write(f"\n/{glob.escape(name.rstrip(chr(0)))}\n")


def find_default_branch(git: Git) -> str:
    """Return the branch that `origin` names as its default, or else a usual one. It is "" if there is no commit."""
    named = git.try_run("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    return next((branch for branch in (named, *_USUAL) if branch and git.resolve(branch)), "")
