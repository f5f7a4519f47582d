"""Runs git, and reads the files of a commit."""

import logging
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import MAX_FILE_BYTES, Files, matches, too_large
from refbot.core.text import one_line
from refbot.wording import code_span

TIMEOUT = 600
logger = logging.getLogger(__name__)


class GitError(RefbotError):
    """A git command failed."""


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str], config: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        # Through the environment, as a command line would show a token to every process.
        settings = {"safe.directory": "*", "core.fsmonitor": "false", **(config or {})}
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        self._env = {k: v for k, v in env.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        self._env["GIT_CONFIG_COUNT"] = str(first + len(settings))
        for index, (key, value) in enumerate(settings.items(), first):
            self._env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}

    def run(self, *arguments: str, stdin: bytes = b"", timeout: int = TIMEOUT, **env: str) -> bytes:
        logger.debug("git %s", " ".join(arguments))
        try:
            done = subprocess.run(
                ["git", *arguments],
                input=stdin,
                capture_output=True,
                cwd=self.folder,
                env=self._env | env,
                timeout=timeout,
            )
        except FileNotFoundError:
            raise GitError("git is not installed. Install it.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"`git {arguments[0]}` took over {timeout} s. Run the job again.") from None
        if done.returncode:
            said = one_line((done.stderr or done.stdout).decode(errors="replace"), 500)
            raise GitError(f"`git {arguments[0]}` failed: {code_span(said, 500)}")
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"", **env: str) -> str:
        return self.run(*arguments, stdin=stdin, timeout=TIMEOUT, **env).decode(errors="replace").rstrip("\n")

    def try_run(self, *arguments: str) -> str:
        """Return git's output, or "" if it fails."""
        try:
            return self.text(*arguments)
        except GitError:
            return ""

    def resolve(self, revision: str) -> str:
        """Return the id of the commit that `revision` names, or "" if there is none."""
        return self.try_run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def parents(self, commit: str) -> list[str]:
        """Return a commit's parents. They are read from the commit itself, because a shallow clone hides them."""
        header = self.text("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]

    def changes(self) -> tuple[list[str], list[str]]:
        """Return the tracked files that differ from HEAD, and the untracked files and folders."""
        # Reading a file of Git LFS needs its program, which the container lacks.
        flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal", ":(exclude,attr:filter=lfs)")
        try:
            entries = self.text("status", *flags).split("\0")
        except GitError:  # such a tree is not known to be clean, which is no reason to stop
            return ["."], []
        return [e[3:] for e in entries if e and e[:2] != "??"], [e[3:] for e in entries if e[:2] == "??"]


class CommitFiles:
    """The files of one commit, read without a checkout."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git, self.commit = git, commit
        self._read: dict[str, bytes | None] = {}

    @cached_property
    def listing(self) -> dict[str, str]:
        """The id of each file's content, by its path."""
        entries = (entry.partition("\t") for entry in self.git.text("ls-tree", "-r", "-z", self.commit).split("\0"))
        return {path: about.split()[2] for about, _, path in entries if " blob " in about}

    def read(self, path: str) -> bytes | None:
        if path not in self._read:
            asked = f"{self.commit}:{path}\n".encode()
            header, _, content = self.git.run("cat-file", "--batch", "--follow-symlinks", stdin=asked).partition(b"\n")
            if header.split()[1:2] == [b"blob"]:
                if len(content) > MAX_FILE_BYTES + 1:
                    raise too_large(path)
                self._read[path] = content[:-1]
            elif path not in self.listing:
                self._read[path] = None
            elif header.endswith(b" missing"):  # This must not look like a file that does not exist.
                raise GitError(f"{path} is in commit {self.commit[:7]}, but git cannot read it. Fetch again.")
            else:
                raise UsageError(f"{path}: this is a link out of the repository's files.")
        return self._read[path]

    def glob(self, pattern: str) -> list[str]:
        ending = "" if "[" in pattern or "?" in pattern else pattern.rpartition("*")[2].lstrip("/")
        return sorted(path for path in self.listing if path.endswith(ending) and matches(path, pattern))

    @cached_property
    def _export(self) -> "tempfile.TemporaryDirectory[str]":
        export = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
        tree = Path(export.name, "tree")
        tree.mkdir()
        env = {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": f"{export.name}/index", "GIT_LFS_SKIP_SMUDGE": "1"}
        self.git.text("read-tree", "--reset", "-u", "--no-sparse-checkout", self.commit, stdin=b"", **env)
        return export

    def directory(self) -> str:
        return str(Path(self._export.name, "tree"))


def same_file(one: Files, other: Files, path: str) -> bool:
    """Return True if the file is the same on both sides. Two commits are compared without fetching the file."""
    if isinstance(one, CommitFiles) and isinstance(other, CommitFiles):
        return one.listing.get(path) == other.listing.get(path)
    return one.read(path) == other.read(path)
