"""Runs a test command in one side's files."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from refbot.core.errors import CallError
from refbot.core.targets import TestsTarget
from refbot.core.wording import pluralize
from refbot.providers.app.processes import AppFolder, without_github
from refbot.providers.app.streamed import Log, run_streamed
from refbot.providers.test_command.results import MAX_RESULTS_BYTES, Outcome, read_results
from refbot.providers.test_command.runners import prepare, runner_of
from refbot.providers.transport.endpoint import describe_unset


@dataclass
class SideCommand:
    """The command of one side. That side's files are put on disk, and its `setup` runs, only when tests must run."""

    spec: TestsTarget
    find_folder: Callable[[], AppFolder]
    env: Mapping[str, str]
    log: Log

    def unavailable(self) -> str:
        """Return why the tests cannot run, or "" if they can."""
        name = self.spec.api_key_env
        return describe_unset(name) if name and not self.env.get(name, "").strip() else ""

    def run(self, only: Sequence[str]) -> dict[str, Outcome]:
        """Run the tests in `only`, or else all. Return the outcome of each test that the results list."""
        if self._setup_failure:
            raise CallError(f"`setup` {self._setup_failure}")
        self.log(f"Running {pluralize(len(only), 'test') if only else 'all tests'}.")
        runner = runner_of(self.spec.run)
        with tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True) as scratch:
            results = Path(scratch, "results", "results.json" if runner == "promptfoo" else "results.xml")
            results.parent.mkdir()
            command, env = prepare(self.spec.run, self._env, results, only, Path(scratch))
            failure = run_streamed(command, self._folder.path, env, self.spec.timeout, self.log)
            files = sorted(file for file in results.parent.rglob("*") if file.suffix in (".xml", ".json"))
            if sum(file.stat().st_size for file in files) > MAX_RESULTS_BYTES:
                raise CallError(f"the results exceed the limit of {MAX_RESULTS_BYTES // 10**6} MB; log less in them")
            outcomes: dict[str, Outcome] = {}
            for found in (read_results(file.read_bytes(), runner) for file in files if file.is_file()):
                if shared := outcomes.keys() & found.keys():
                    raise CallError(f"two files of results have a test called {min(shared)}; give each its own name")
                outcomes |= found
        if not outcomes:
            fix = "let it write JUnit XML to the path {results}"
            raise CallError(
                f"the command reported no test. It {failure}" if failure else f"no test was reported; {fix}"
            )
        return outcomes

    @cached_property
    def _folder(self) -> AppFolder:
        return self.find_folder()

    @cached_property
    def _env(self) -> dict[str, str]:
        return without_github(self.env) | {"PATH": self._folder.search_path(self.env)} | dict(self._folder.env)

    @cached_property
    def _setup_failure(self) -> str:
        setup = self.spec.setup
        return run_streamed(setup, self._folder.path, self._env, self.spec.timeout, self.log) if setup else ""
