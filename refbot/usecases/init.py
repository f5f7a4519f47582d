"""`refbot init`: a suite and a workflow to start from."""

import re
from dataclasses import dataclass
from importlib import resources
from string import Template

from refbot.core.errors import UsageError
from refbot.project.importing import DraftedSuites, draft_suites
from refbot.project.workflows import (
    WORKFLOW,
    RefbotStep,
    asks_localhost,
    installed_from,
    runs_programs,
    starter_workflows,
)
from refbot.providers.transport.endpoint import needed_variables
from refbot.report.terminal import paragraph
from refbot.suite.importing.draft import Draft, to_yaml
from refbot.suite.model import Suite
from refbot.version import __version__
from refbot.wording import code_span, format_names
from refbot.workspace import Workspace

UNKNOWN_HOME = f"your-org/refbot@v{__version__.partition('.')[0]}"
_MODELS = {"openai": "gpt-4o-mini", "openai-responses": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}


@dataclass(frozen=True)
class Starter:
    provider: str
    model: str
    base_url: str
    api_key_env: str
    action: str

    @property
    def target(self) -> dict[str, str]:
        optional = {"base_url": self.base_url, "api_key_env": self.api_key_env}
        named = {"provider": self.provider, "model": self.model or _MODELS[self.provider]}
        return named | {key: value for key, value in optional.items() if value}


def init(workspace: Workspace, starter: Starter, source: str) -> str:
    """Write a suite and a workflow without overwriting anything, and return what to tell the user."""
    path, files = workspace.patterns[0], workspace.checkout.files
    if files.read(path) is not None:
        raise UsageError(f"{path} exists already, and nothing was written. For a second suite, give `--suite PATH`.")
    if starter.action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", starter.action):
        raise UsageError(f"{code_span(starter.action)} names no action. Write it like `{UNKNOWN_HOME}`.")
    draft = Draft(files, path)
    drafted = draft_suites(draft, source, starter.target) if source else _draft_starter(draft, starter)
    try:
        suites = [workspace.loader.load(draft, suite) for suite in drafted.paths]
    except UsageError as error:
        raise UsageError(f"The new suite would not be valid, so nothing was written.\n{error}") from None
    notes = [*drafted.notes, *_draft_workflows(workspace, draft, suites, starter)]
    for name, text in draft.new.items():
        files.write(name, text.encode())
    flags = "" if drafted.paths == ["refbot.yml"] else "".join(f" --suite {suite}" for suite in drafted.paths)
    notes.append(f"Next: `refbot run{flags}` shows the scores. Or commit these files and open a pull request.")
    return "\n".join(
        [*(f"Wrote {file}" for file in draft.new), "", *(line for n in notes for line in paragraph(n, "", "  "))]
    )


def _template(name: str) -> str:
    return resources.files("refbot.usecases").joinpath("starter", name).read_text(encoding="utf-8")


def _draft_starter(draft: Draft, starter: Starter) -> DraftedSuites:
    target = "\n".join(f"    {line}" for line in to_yaml(starter.target).splitlines())
    suite = Template(_template("refbot.yml")).substitute(target=target)
    for name in ("prompt.md", "cases.csv"):
        suite = suite.replace(f": {name}\n", f": {draft.add(name, _template(name))}\n")
    draft.new[draft.suite_path] = suite
    return DraftedSuites([draft.suite_path], [])


def _draft_workflows(workspace: Workspace, draft: Draft, suites: list[Suite], starter: Starter) -> list[str]:
    """Add the workflows that do not exist yet to the draft, and return what the user must still do for them."""
    paths, notes = [suite.path for suite in suites], []
    variables = sorted({name for suite in suites for name in _variables(suite)})
    is_local, has_programs = any(map(asks_localhost, suites)), any(map(runs_programs, suites))
    if draft.read(WORKFLOW) is None:
        action = starter.action or installed_from() or UNKNOWN_HOME
        step = RefbotStep(action, paths, variables, on_runner=is_local or has_programs)
        for name, text in starter_workflows(workspace.checkout.git, step).items():
            if draft.read(name) is None:
                draft.new[name] = text
        if action == UNKNOWN_HOME:
            notes.append(f"In both workflows, replace `{action}` with the repository that holds your copy of refbot.")
        if is_local:
            notes.append(
                "The model is on localhost. In both workflows, start it in a step before refbot's, or set `runs-on` "
                "to a self-hosted runner on which it is running."
            )
    else:
        notes.append(f"{WORKFLOW} exists and was left alone. Add {format_names(paths)} to its `suite` input.")
    if has_programs:
        notes.append(
            "The suite runs your own code, and the action's container has neither Node nor your packages. So the "
            "workflows must install refbot on the runner, as those from `refbot init` do. Install your packages in a "
            "step before it. Code in a check gets no API key."
        )
    if variables:
        notes.append(
            f"Add {format_names(variables, 20)} to the repository's secrets, and export the same to run it here."
        )
    return notes


def _variables(suite: Suite) -> set[str]:
    return {name for spec in (*suite.spec.targets.values(), *suite.judges.values()) for name in needed_variables(spec)}
