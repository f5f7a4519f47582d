"""`refbot init`: a suite and a workflow to start from."""

import json
import posixpath
import re
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import yaml

from refbot.core.errors import UsageError
from refbot.project.workflows import WORKFLOW, RefbotStep, asks_localhost, installed_from, starter_workflows
from refbot.providers.transport.endpoint import needed_variables
from refbot.report.terminal import paragraph
from refbot.store.disk import DiskFiles
from refbot.suite.model import Suite
from refbot.suite.promptfoo import config as promptfoo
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


@dataclass(frozen=True)
class _NewFiles:
    """Writes files, and remembers their names."""

    files: DiskFiles
    written: list[str] = field(default_factory=list)

    def write(self, path: str, content: bytes) -> None:
        self.files.write(path, content)
        self.written.append(path)


def init(workspace: Workspace, starter: Starter, source: str) -> str:
    """Write a suite and a workflow without overwriting anything, and return what to tell the user."""
    path, new = workspace.patterns[0], _NewFiles(workspace.checkout.files)
    if new.files.read(path) is not None:
        raise UsageError(f"{path} exists already, and nothing was written. For a second suite, give `--suite PATH`.")
    if starter.action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", starter.action):
        raise UsageError(f"{code_span(starter.action)} names no action. Write it like `{UNKNOWN_HOME}`.")
    suites, notes = _import_promptfoo(new, path, starter, source) if source else (_starter(new, path, starter), [])
    try:
        loaded = [workspace.loader.load(new.files, suite) for suite in suites]
    except UsageError as error:
        loaded, notes = (
            [],
            [*notes, "Before it runs, this needs your hand:", *(f"- {line}" for line in str(error).split("\n"))],
        )
    variables = sorted({name for suite in loaded for name in _variables(suite)})
    if new.files.read(WORKFLOW) is None:
        action = starter.action or installed_from() or UNKNOWN_HOME
        step = RefbotStep(action, suites, variables, on_runner=any(map(asks_localhost, loaded)))
        for name, text in starter_workflows(workspace.checkout.git, step).items():
            if new.files.read(name) is None:
                new.write(name, text.encode())
        if action == UNKNOWN_HOME:
            notes.append(f"In both workflows, replace `{action}` with the repository that holds your copy of refbot.")
        if step.on_runner:
            notes.append(
                "The model is on localhost. In both workflows, start it in a step before refbot's, or set `runs-on` "
                "to a self-hosted runner on which it is running."
            )
    else:
        notes.append(f"{WORKFLOW} exists and was left alone. Add {format_names(suites)} to its `suite` input.")
    if variables:
        notes.append(
            f"Add {format_names(variables, 20)} to the repository's secrets, and export the same to run it here."
        )
    flags = "" if suites == ["refbot.yml"] else "".join(f" --suite {suite}" for suite in suites)
    ready = f"Next: `refbot run{flags}` shows the scores. Or commit these files and open a pull request."
    notes.append(ready if loaded else f"Next: correct that, and run `refbot validate{flags}`.")
    return "\n".join(
        [*(f"Wrote {file}" for file in new.written), "", *(line for n in notes for line in paragraph(n, "", "  "))]
    )


def _template(name: str) -> str:
    return resources.files("refbot.usecases").joinpath("starter", name).read_text(encoding="utf-8")


def _beside(new: _NewFiles, suite: str, name: str, content: str) -> str:
    """Write a file beside the suite under a name that is free, and return that name."""
    while new.files.locate(path := posixpath.join(posixpath.dirname(suite), name)).exists():
        name = f"refbot-{name}"
    new.write(path, content.encode())
    return name


def _yaml(data: Any) -> str:
    # Through JSON, so that PyYAML writes no anchors for what is shared.
    return yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True, width=100)


def _starter(new: _NewFiles, path: str, starter: Starter) -> list[str]:
    target = "\n".join(f"    {line}" for line in _yaml(starter.target).splitlines())
    suite = Template(_template("refbot.yml")).substitute(target=target)
    for name in ("prompt.md", "cases.csv"):
        suite = suite.replace(f": {name}\n", f": {_beside(new, path, name, _template(name))}\n")
    new.write(path, suite.encode())
    return [path]


def _import_promptfoo(new: _NewFiles, path: str, starter: Starter, source: str) -> tuple[list[str], list[str]]:
    file = Path(source).resolve()
    if not file.is_relative_to(new.files.root):
        raise UsageError(f"{source} lies outside this repository. Copy it in, with the files that it names.")
    carried = promptfoo.read(new.files, file.relative_to(new.files.root).as_posix())
    if not carried.prompts:
        raise UsageError(f"{source}: its prompts are code, so nothing was written. See docs/your-own-app.md.")
    notes = (
        ["Not carried over:", *(f"- {thing}" for thing in carried.left)]
        if carried.left
        else ["Everything was carried over."]
    )
    settings = carried.settings
    if not settings["targets"]:
        settings["targets"] = {"main": starter.target}
        notes.append(f"No provider was carried over, so the target is {code_span(starter.target['model'])}. Edit it.")
    if not settings.get("checks") and not all(case.get("checks") for case in carried.cases):
        settings["contracts"] = [{"name": "answers", "type": "length", "min": 1}]
        notes.append("Some cases have no check. A contract now asks only that they get an answer.")
    cases, suites = _beside(new, path, "cases.yml", _yaml(carried.cases)), []
    stem, ending = posixpath.splitext(posixpath.basename(path))
    for number, (kind, text) in enumerate(carried.prompts, 1):  # a suite guards one prompt
        suffix = f"-{number}" if number > 1 else ""
        prompt = _beside(new, path, f"prompt{suffix}{kind}", text.rstrip("\n") + "\n")
        suite = {
            "name": (carried.name or "suite") + suffix,
            "prompt": prompt,
            "cases": cases,
            "gate": "balance",
        } | settings
        suites.append(posixpath.join(posixpath.dirname(path), _beside(new, path, stem + suffix + ending, _yaml(suite))))
    return suites, notes


def _variables(suite: Suite) -> set[str]:
    return {name for spec in (*suite.spec.targets.values(), *suite.judges.values()) for name in needed_variables(spec)}
