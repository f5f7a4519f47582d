"""Builds the objects that one command works with."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec import Struct, field

from refbot.change.base_branch import BaseBranch, local_base_branch
from refbot.change.ci_recording import CiRecorder
from refbot.change.explanation import Explainer
from refbot.change.lane_b import LiveRunner
from refbot.change.suites import LoadedSuites, Selection, SuiteLoader, load_suites
from refbot.core.errors import UsageError
from refbot.git.checkout import Checkout, find_checkout
from refbot.git.remote import Remote
from refbot.providers.app.folders import prepare_app_folder
from refbot.providers.pool import ProviderPool
from refbot.replies.console import Clock, Console
from refbot.replies.evaluate import Evaluator
from refbot.replies.known_text import personal_data_for
from refbot.replies.spending import Spending
from refbot.report.redaction import RedactionPolicy
from refbot.store.recordings import RecordingStore
from refbot.store.runs import LocalRuns
from refbot.suite.model import Target


class Settings(Struct, frozen=True):
    """What the command's flags, or the action's inputs, ask for."""

    selection: Selection = field(default_factory=Selection)
    redaction: RedactionPolicy = field(default_factory=RedactionPolicy)
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    whole_replies: bool = False  # An HTML report will be written, so each case's text is kept whole.
    is_job: bool = False  # Nobody watches a job, so its spending has a default limit.


class Workspace:
    def __init__(
        self,
        checkout: Checkout,
        patterns: Sequence[str],
        settings: Settings,
        env: Mapping[str, str],
        console: Console,
        clock: Clock,
        installed_in: Checkout | None = None,
    ) -> None:
        self.checkout, self.patterns, self.console, self.clock = checkout, patterns, console, clock
        self._settings, self.env = settings, env
        self.selection, self.redaction = settings.selection, settings.redaction
        self.loader = SuiteLoader(env, console.secrets)
        self._installed_in = installed_in or checkout  # Where the user's app has its packages.
        folder_of = partial(prepare_app_folder, checkout=self._installed_in, env=env)
        personal_data = partial(personal_data_for, checkout=checkout, env=env)
        self.providers = ProviderPool(
            env, console.secrets, settings.concurrency, folder_of, personal_data, self._log_for
        )
        console.secrets.add_environment(env)
        if (checkout.files.root / ".env").is_file():  # The user's app may load this itself.
            from dotenv import dotenv_values

            console.secrets.add_environment(
                {n: v or "" for n, v in dotenv_values(checkout.files.root / ".env").items()}
            )
        self.evaluator = Evaluator(
            self.providers, lambda target: checkout.origin(target.suite.files, clock()), settings.whole_replies
        )
        self.spending = Spending(checkout.files, console, clock, settings.max_calls, settings.max_cost, settings.is_job)
        self.recordings = RecordingStore(checkout.files)
        self.local_runs = LocalRuns(checkout.files, console.secrets)
        self.live_runner = LiveRunner(self.evaluator, self.spending, console, self.selection, self.redaction)

    def _log_for(self, target: Target) -> Callable[[str], None]:
        """Return the function that prints what the target's commands print. Under `redact` it prints nothing."""
        if self.redaction.applies_to(target):
            return lambda _: None
        personal = self.providers.personal_data(target.suite)
        return lambda text: self.console.log(personal.replace(text))

    def on_checkout(self, checkout: Checkout) -> "Workspace":
        """Return a workspace on another checkout, with the same settings and spending limits. Close it after use."""
        other = Workspace(
            checkout, self.patterns, self._settings, self.env, self.console, self.clock, self._installed_in
        )
        other.spending.limits, other.spending.default_limits = self.spending.limits, self.spending.default_limits
        other.spending.spent = self.spending.spent
        return other

    def close(self) -> None:
        self.providers.close()

    @cached_property
    def suites(self) -> LoadedSuites:
        loaded = load_suites(self.checkout, self.patterns, self.loader)
        for warning in dict.fromkeys(warning for target in loaded.targets for warning in target.suite.warnings):
            self.console.log(warning)
        return loaded

    def targets(self) -> list[Target]:
        """Return the selected targets. It is an error if any suite could not be loaded."""
        if self.suites.errors:
            raise UsageError("\n".join(map(str, self.suites.errors.values())))
        return self.selection.targets(self.suites)

    def base_branch(self, revision: str = "") -> BaseBranch:
        """Return the base that `--base` names. Without one, the working tree is its own base."""
        return local_base_branch(self.checkout, revision, self.suites, self.loader)

    def explainer(self, base: BaseBranch) -> Explainer:
        return Explainer(base, self.evaluator, self.checkout, self.redaction)

    def ci_recorder(self, remote: Remote) -> CiRecorder:
        return CiRecorder(self.evaluator, self.spending, remote, self.console, self.clock)


def open_workspace(
    cwd: Path, suites: Sequence[str], settings: Settings, env: Mapping[str, str], console: Console, clock: Clock
) -> Workspace:
    """Open a workspace on the checkout that holds these suites."""
    return Workspace(*find_checkout(cwd, suites, env), settings, env, console, clock)
