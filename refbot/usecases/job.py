"""What every use case works with: the repository, the options, the clock and the providers."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Protocol

from refbot.core.calls import Provider
from refbot.core.errors import Exit, RefbotError, UsageError
from refbot.core.files import Files
from refbot.core.records.runs import Origin
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget
from refbot.core.text import digest
from refbot.git.repository import Git
from refbot.providers.catalog import provider_for
from refbot.providers.transport.endpoint import secret_names
from refbot.runner.journal import Journal
from refbot.runner.live_calls import LiveCalls
from refbot.runner.replies import ReplySource
from refbot.runner.runner import Runner
from refbot.runner.spending import SpendingLimit
from refbot.store.disk import DiskFiles, chown_like_parent
from refbot.suite.load import load_suite
from refbot.suite.model import Suite, Target
from refbot.wording import code_span, format_names, suggestion

CONCURRENCY = 8


class Console(Protocol):
    secrets: Secrets

    def log(self, text: str) -> None:
        """A remark, apart from the command's result."""

    def print_result(self, text: str) -> None: ...

    def command(self, line: str) -> None:
        """A line that GitHub's runner is meant to obey."""

    def progress(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]: ...


@dataclass(frozen=True)
class Options:
    suites: Sequence[str] = ("refbot.yml",)
    target: str = ""
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    redact: bool = False
    published: bool = False  # others will read the result, so a suite's `redact` applies


@dataclass
class Job:
    files: DiskFiles
    git: Git | None
    commit: str
    options: Options  # its suites are relative to the root
    env: Mapping[str, str]
    console: Console
    clock: Callable[[], datetime]
    folder: Path  # where the user is
    on_default_branch: bool = False
    written: dict[str, bytes | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.secrets = self.console.secrets
        self._providers: dict[int, tuple[AnyTarget, Provider]] = {}
        self._meters: dict[str, SpendingLimit] = {}
        self._lock = threading.Lock()

    @classmethod
    def at(
        cls, folder: Path, options: Options, env: Mapping[str, str], console: Console, clock: Callable[[], datetime]
    ) -> "Job":
        """The root is that of the suite's git repository, or else `folder` or the suite's own."""
        paths = [Path(os.path.normpath(folder.resolve() / name)) for name in options.suites]
        paths = [path / "refbot.yml" if path.is_dir() else path for path in paths]
        home = next(parent for parent in paths[0].parents if parent.is_dir()).resolve()
        top = Git(home, env).try_run("rev-parse", "--show-toplevel")
        root = Path(top) if top else folder.resolve() if home.is_relative_to(folder.resolve()) else home
        git = Git(root, env) if top else None
        suites = [Path(os.path.relpath(path.parent.resolve() / path.name, root)).as_posix() for path in paths]
        commit = git.resolve("HEAD") if git else ""
        return cls(DiskFiles(root), git, commit, replace(options, suites=suites), env, console, clock, folder.resolve())

    def close(self) -> None:
        while self._providers:
            self._providers.popitem()[1][1].close()

    def load(self, files: Files, path: str) -> Suite:
        suite = load_suite(files, path)
        for spec in (*suite.spec.targets.values(), *suite.judges.values()):
            for name in secret_names(spec):
                self.secrets.add(self.env.get(name, ""))
        return suite

    @cached_property
    def loaded(self) -> tuple[list[Target], dict[str, RefbotError]]:
        """Every target of the suites, and by its path each suite that cannot be run."""
        targets: dict[object, Target] = {}
        problems: dict[str, RefbotError] = {}
        for pattern in self.options.suites:
            if not (paths := self.files.glob(pattern)):
                near = [*self.files.glob(pattern.rpartition(".")[0] + ".y*ml"), *self.files.glob("refbot.y*ml")]
                fix = "Run `refbot init` to write one, or give its path with `--suite` (in a workflow, `suite:`)."
                fix = f"Did you mean the suite {code_span(self.typed(near[0]))}?" if near else fix
                problems[pattern] = UsageError(f"{pattern}: there is no such suite file. {fix}")
            for path in paths:
                try:
                    for target in self.load(self.files, path).targets():
                        if (other := targets.setdefault(target.paths, target).suite.path) != path:
                            raise UsageError(f"{path}: {other} has the same `name`. Give each suite its own.")
                except RefbotError as error:
                    problems[path] = error
        return list(targets.values()), problems

    @property
    def problems(self) -> list[tuple[str, Exit]]:
        return [(str(error), error.exit_code) for error in self.loaded[1].values()]

    def targets(self, *, despite_problems: bool = False) -> list[Target]:
        """Those that the options select."""
        targets, problems = self.loaded
        if problems and not despite_problems:
            raise UsageError("\n".join(map(str, problems.values())))
        wanted, names = self.options.target, {target.setup.slot.target for target in targets}
        if wanted and wanted not in names and not problems:
            raise UsageError(f"There is no target {code_span(wanted)}. {suggestion(wanted, names)}")
        for case in self.options.cases:
            if not any(case in target.suite.cases for target in targets):
                raise UsageError(f"There is no case {code_span(case)}. {suggestion(case, targets[0].suite.cases)}")
        chosen = [t for t in targets if wanted in ("", t.setup.slot.target) and self.only(t) != []]
        if not chosen and not problems:
            tags = {tag for target in targets for case in target.suite.cases.values() for tag in case.tags}
            first = next(iter(self.options.tags), "")
            raise UsageError(f"No case has the tag {format_names(self.options.tags)}. {suggestion(first, tags)}")
        return chosen

    def only(self, target: Target) -> list[str] | None:
        """The cases that `--case` and `--tag` select, or None for all."""
        cases, tags = set(self.options.cases), {tag.casefold() for tag in self.options.tags}
        if not (cases or tags):
            return None
        return [case.id for case in target.suite.cases.values() if case.id in cases or tags.intersection(case.tags)]

    def typed(self, path: str) -> str:
        """A path in the repository, as the user would type it."""
        return Path(os.path.relpath(self.files.root / path, self.folder)).as_posix()

    def redacts(self, target: Target) -> bool:
        return self.options.redact or (self.options.published and target.suite.spec.redact)

    @cached_property
    def _changes(self) -> tuple[list[str], list[str]]:
        return self.git.changes() if self.git else ([], [])

    def origin(self, target: Target) -> Origin:
        """Untracked files count only if the suite reads them: a job's earlier steps leave many."""
        tracked, untracked = self._changes
        dirty = any(".refbot/" not in path for path in tracked) or any(
            file == path or (path.endswith("/") and file.startswith(path))
            for path in untracked
            for file in target.suite.files
        )
        return Origin(self.clock(), self.commit, bool(self.commit) and not dirty, self.on_default_branch)

    def concurrency(self, spec: AnyTarget) -> int:
        return self.options.concurrency or spec.concurrency or CONCURRENCY

    def provider(self, target: Target, spec: AnyTarget) -> Provider:
        """For the target itself, or for one of its judges."""
        with self._lock:
            if id(spec) not in self._providers:
                suite = target.suite
                tools = suite.spec.tools if spec is target.spec else []
                made = provider_for(spec, tools, suite.directory, self.env, self.secrets, self.concurrency(spec))
                self._providers[id(spec)] = spec, made
            return self._providers[id(spec)][1]

    def unavailable(self, target: Target) -> str:
        """Why no live call can be made, if none can."""
        reasons = (self.provider(target, spec).unavailable() for spec in (target.spec, *target.suite.judges.values()))
        return next(filter(None, reasons), "")

    def runner(self, target: Target, tape: ReplySource, *, live: bool) -> Runner:
        return Runner(target, lambda spec: self.provider(target, spec), tape, live, self.concurrency(target.spec))

    @contextmanager
    def account(self, target: Target, *purpose: object) -> Iterator[LiveCalls]:
        """The same purpose, for the same system, resumes the same journal."""
        spec, options, setup = target.suite.spec, self.options, target.setup
        meter = SpendingLimit(options.max_calls or spec.max_calls, options.max_cost or spec.max_cost)
        folder = self.files.private_folder(target.paths.runs, target.paths.scratch)
        path = folder / f"journal-{digest([purpose, setup.baseline_key, setup.corpus_hash], 10)}.jsonl"
        account = LiveCalls(Journal(path, self.clock()), self._meters.setdefault(target.suite.path, meter))
        chown_like_parent(path)
        if account.journal.size:
            self.console.log(f"Resuming: {account.journal.size:,} replies were already paid for.")
        finished = False
        try:
            yield account
            finished = not account.halted
        finally:
            account.journal.close(finished=finished)

    def write(self, path: str, content: bytes | None) -> None:
        """Changes a file that is meant to be committed. None deletes it."""
        if self.files.read(path) == content:
            return
        self.written[path] = content
        if content is None:
            self.files.locate(path).unlink()
        else:
            self.files.write(path, content)
