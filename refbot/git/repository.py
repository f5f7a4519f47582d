"""Runs git, and reads the files of a commit."""

import logging
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import MAX_FILE_BYTES, Files, join_file, matches, too_large
from refbot.core.text import one_line
from refbot.core.wording import code_span

T = TypeVar("T")
_LINK_MODE = "120000"
_SMALL_FILE_BYTES = 100_000
TIMEOUT = 600
FETCH_TRIES = 3
logger = logging.getLogger(__name__)


class GitError(RefbotError):
    """A git command failed."""


def with_retries(fetch: Callable[[], T], passing: type[GitError] = GitError) -> T:
    """Return the result of a git command that uses the network. Try it again if it fails, as networks sometimes do."""
    from tenacity import Retrying, before_sleep_log, retry_if_exception_type, stop_after_attempt, wait_incrementing

    return Retrying(
        retry=retry_if_exception_type(passing),
        wait=wait_incrementing(0.2, 1.3),
        stop=stop_after_attempt(FETCH_TRIES),
        before_sleep=before_sleep_log(logger, logging.DEBUG),
        reraise=True,
    )(fetch)


class Git:
    def __init__(
        self,
        folder: Path,
        env: Mapping[str, str],
        config: Mapping[str, str] | None = None,
        login: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        """`login` gives further settings. It is called for each command, because a token can expire."""
        self.folder, self._login = folder, login
        self.small_files: dict[str, bytes] = {}  # Contents by their ids. Commits share most of them.
        self._config = {"safe.directory": "*", "core.fsmonitor": "false", **(config or {})}
        self._env = {k: v for k, v in env.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}

    def _environment(self) -> dict[str, str]:
        """Return git's environment. It holds the settings, as a command line would show a token to every process."""
        settings, first = {**self._config, **self._login()}, int(self._env.get("GIT_CONFIG_COUNT") or 0)
        env = self._env | {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for index, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env

    def attempt(
        self, *arguments: str, stdin: bytes = b"", timeout: int = TIMEOUT, **env: str
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run git, and return its output and exit code whether or not it succeeded."""
        logger.debug("git %s", " ".join(arguments))
        try:
            return subprocess.run(
                ["git", *arguments],
                input=stdin,
                capture_output=True,
                cwd=self.folder,
                env=self._environment() | env,
                timeout=timeout,
            )
        except FileNotFoundError:
            raise GitError("git is not installed. Install it.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"`git {arguments[0]}` took over {timeout} s. Run the job again.") from None

    def run(self, *arguments: str, stdin: bytes = b"", timeout: int = TIMEOUT, **env: str) -> bytes:
        """Return git's output. Raise `GitError` if it fails."""
        done = self.attempt(*arguments, stdin=stdin, timeout=timeout, **env)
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

    @property
    def is_shallow(self) -> bool:
        return self.try_run("rev-parse", "--is-shallow-repository") == "true"

    def resolve(self, revision: str) -> str:
        """Return the id of the commit that `revision` names, or "" if there is none."""
        return self.try_run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def store(self, content: bytes) -> str:
        """Write a file's content to the repository, and return its id."""
        blob = self.text("hash-object", "-w", "--stdin", stdin=content)
        self.remember(blob, content)
        return blob

    def remember(self, blob: str, content: bytes) -> None:
        """Keep a file's content in memory if it is small, so that reading it again does not start git."""
        if len(content) <= _SMALL_FILE_BYTES:
            self.small_files[blob] = content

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

    def left_out(self) -> list[str]:
        """Return refbot's own files that a sparse checkout has left out."""
        if self.try_run("config", "--bool", "core.sparseCheckout") != "true":
            return []
        listed = self.text("ls-files", "-t", "-z", "--", ":(glob)**/.refbot/**", ":(glob)**/refbot.yml").split("\0")
        return [entry[2:] for entry in listed if entry.startswith("S ")]

    def content_ids(self) -> dict[str, str]:
        """Return the id of each file's content in the working tree. A job leaves out what its earlier steps made."""
        entries = (entry.partition("\t") for entry in self.text("ls-files", "--stage", "-z").split("\0") if entry)
        ids = {path: about.split()[1] for about, _, path in entries}
        others = () if "GITHUB_WORKSPACE" in self._env else ("--others", "--exclude-standard")
        listed = self.text("ls-files", "-z", "--modified", *others, "--", ":(exclude,attr:filter=lfs)").split("\0")
        changed = {path for path in listed if path and "__pycache__/" not in path and "\n" not in path}
        present = sorted(path for path in changed if (self.folder / path).is_file())
        hashed = self.text("hash-object", "--stdin-paths", stdin="\n".join(present).encode()).split()
        return {path: ids[path] for path in ids.keys() - changed} | dict(zip(present, hashed, strict=True))


class CommitFiles:
    """The files of one commit, read without a checkout."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git, self.commit = git, commit
        self._read: dict[str, bytes | None] = {}
        self._links: set[str] = set()
        self._submodules: dict[str, str] = {}

    @cached_property
    def listing(self) -> dict[str, str]:
        """The id of each file's content, by its path."""
        listed = with_retries(lambda: self.git.text("ls-tree", "-r", "-z", self.commit))
        entries = [entry.partition("\t") for entry in listed.split("\0")]
        self._links = {path for about, _, path in entries if about.startswith(_LINK_MODE)}
        self._submodules = {path: about.split()[2] for about, _, path in entries if " commit " in about}
        return {path: about.split()[2] for about, _, path in entries if " blob " in about}

    def is_plain_file(self, path: str) -> bool:
        """Return True if the path is a file, and not a link."""
        return path in self.listing and path not in self._links

    def content_ids(self) -> Mapping[str, str]:
        return self.listing | self._submodules

    def read(self, path: str) -> bytes | None:
        if path not in self._read:
            self._read[path] = self.read_once(path)
        return self._read[path]

    def read_once(self, path: str) -> bytes | None:
        """Read a file without keeping its content in memory."""
        return join_file(path, self._read_blob(path), self._read_blob)

    def _read_blob(self, path: str) -> bytes | None:
        """Return a file's content, and start git only if the listing and the contents read so far cannot tell."""
        blob = self.listing.get(path)
        folders = accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}")
        if not self._links.isdisjoint(folders):
            return with_retries(lambda: self._cat_file(path))
        if blob is None:
            return None
        if blob in self.git.small_files:
            return self.git.small_files[blob]
        content = with_retries(lambda: self._cat_file(path))  # git fetches a file when it is first read.
        if content is not None:
            self.git.remember(blob, content)
        return content

    def _cat_file(self, path: str) -> bytes | None:
        asked = f"{self.commit}:{path}\n".encode()
        header, _, content = self.git.run("cat-file", "--batch", "--follow-symlinks", stdin=asked).partition(b"\n")
        if header.split()[1:2] == [b"blob"]:
            if len(content) > MAX_FILE_BYTES + 1:
                raise too_large(path)
            return content[:-1]
        if path not in self.listing:
            return None
        if header.endswith(b" missing"):  # This must not look like a file that does not exist.
            raise GitError(f"{path} is in commit {self.commit[:7]}, but git cannot read it. Fetch again.")
        raise UsageError(f"{path}: this is a link out of the repository's files.")

    def glob(self, pattern: str) -> list[str]:
        ending = "" if "[" in pattern or "?" in pattern else pattern.rpartition("*")[2].lstrip("/")
        return sorted(path for path in self.listing if path.endswith(ending) and matches(path, pattern))

    @cached_property
    def _export(self) -> "tempfile.TemporaryDirectory[str]":
        export = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
        tree = Path(export.name, "tree")
        tree.mkdir()
        env = {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": f"{export.name}/index", "GIT_LFS_SKIP_SMUDGE": "1"}
        command = ("read-tree", "--reset", "-u", "--no-sparse-checkout", self.commit)
        with_retries(lambda: self.git.text(*command, stdin=b"", **env))
        return export

    def directory(self) -> str:
        return str(Path(self._export.name, "tree"))


def same_file(one: Files, other: Files, path: str) -> bool:
    """Return True if the file is the same on both sides. Two commits are compared without fetching the file."""
    if isinstance(one, CommitFiles) and isinstance(other, CommitFiles):
        return one.listing.get(path) == other.listing.get(path)
    return one.read(path) == other.read(path)
