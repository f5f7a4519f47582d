"""`refbot init`: a suite and a workflow to start from."""

import shlex
from importlib import resources
from string import Template
from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple

from refbot.authoring import own_files
from refbot.authoring.discovery import Choice, find_choices
from refbot.authoring.draft import Draft, Json, to_yaml
from refbot.authoring.importing import DraftedSuites, draft_suites
from refbot.authoring.own_app import draft_app_suite
from refbot.authoring.own_tests import draft_test_suite
from refbot.authoring.packages import install_steps
from refbot.authoring.workflows import (
    NIGHTLY_WORKFLOW,
    PLACEHOLDER,
    WORKFLOW,
    ActionAddress,
    RefbotStep,
    asks_localhost,
    installed_address,
    runs_programs,
    starter_workflows,
    typed_address,
)
from refbot.core.errors import UsageError
from refbot.core.files import EVERY_SUITE, matches
from refbot.core.records.replies import total_cost
from refbot.core.text import one_line
from refbot.core.wording import format_names, pluralize
from refbot.git.checkout import Checkout
from refbot.providers.transport.endpoint import needed_variables
from refbot.replies.estimates import estimate_cost
from refbot.replies.store import ReplyStore
from refbot.report import formatting
from refbot.report.terminal import paragraph
from refbot.suite.model import Suite
from refbot.workspace import Workspace

# At any other reasoning effort, OpenAI's model refuses `temperature`, and tools on Chat Completions.
_DEFAULT_MODELS: dict[str, Json] = {
    "openai": {"model": "gpt-6-luna", "params": {"reasoning_effort": "none"}},
    "openai-responses": {"model": "gpt-6-luna", "params": {"reasoning": {"effort": "none"}}},
    "anthropic": {"model": "claude-haiku-4-5"},
}


class Starter(Struct, frozen=True):
    provider: str
    model: str
    base_url: str
    api_key_env: str
    live: str | None  # The action's input. If it is None, the user is asked.
    action: ActionAddress | None

    @property
    def target(self) -> Json:
        optional = {"base_url": self.base_url, "api_key_env": self.api_key_env}
        named = {"provider": self.provider} | _DEFAULT_MODELS[self.provider]
        if self.model not in ("", named["model"]):
            named = {"provider": self.provider, "model": self.model}
        return named | {key: value for key, value in optional.items() if value}


class Questions(Protocol):
    """Asks the user at a terminal."""

    def choose(self, question: str, options: list[str]) -> int:
        """Return the index of the option that the user picks."""

    def ask(self, question: str) -> str:
        """Return the user's answer, which may be empty."""


def init(workspace: Workspace, starter: Starter, typed: Choice | None, questions: Questions | None) -> str:
    """Write a suite and a workflow without overwriting anything, and return what to tell the user.

    `typed` holds the files that the user named. If it is None, the repository's own files are offered.
    """
    checkout, path = workspace.checkout, workspace.patterns[0]
    draft, drafted, hints = Draft(checkout.files, path), DraftedSuites([path], []), list[str]()
    if checkout.files.read(path) is None:
        choice, hints = (_in_repository(checkout, typed), []) if typed else _offer_own_files(checkout, path, questions)
        drafted = _draft_suites(draft, choice, starter)
    elif typed or not _lacks_a_workflow(draft):
        raise UsageError(f"{path} exists already, and nothing was written. For a second suite, give `--suite PATH`.")
    try:
        suites = [workspace.loader.load(draft, suite) for suite in drafted.paths]
    except UsageError as error:
        raise UsageError(f"The suite would not be valid, so nothing was written.\n{error}") from None
    notes = [*drafted.notes, *_draft_workflows(workspace, draft, suites, starter, questions)]
    for name, text in draft.new.items():
        checkout.files.write(name, text.encode())
    if typed and typed.app:
        notes.insert(0, _try_first_case(workspace))
    flags = "" if drafted.paths == ["refbot.yml"] else "".join(f" --suite {suite}" for suite in drafted.paths)
    notes.append(f"Next: `refbot run{flags}` shows the scores. Or commit these files and open a pull request.")
    lines = (line for note in notes for line in paragraph(note, "", "  "))
    return "\n".join([*(f"Wrote {file}" for file in draft.new), "", *hints, *lines])


def _try_first_case(workspace: Workspace) -> str:
    """Run the new suite's one case, and say how it went. With no key, the app runs as far as its first model call."""
    (target,) = workspace.targets()
    why = workspace.providers.why_unavailable(target)
    with workspace.spending.live_calls(target, "init") as calls:
        run = workspace.evaluator.evaluate(target, ReplyStore(caller=None if why else calls.caller()).open([])).run
    (result,) = run.cases.values()
    if result.unrecorded:
        return f"The app starts, and its model call reaches refbot. It was not sent on, because {why}."
    if result.error:
        return f"The first case failed, so fix this first: {result.error}"
    return f"The first case ran, and the app answered: {one_line(result.reply, 200)}"


def _in_repository(checkout: Checkout, typed: Choice) -> Choice:
    """Return the typed files by their paths from the repository's root."""

    def locate(name: str) -> str:
        file = (checkout.cwd / name).resolve()
        if not file.is_relative_to(checkout.files.root):
            raise UsageError(f"{name} lies outside this repository. Copy it in, with the files that it names.")
        return file.relative_to(checkout.files.root).as_posix()

    return typed if typed.tests else Choice(*(locate(name) if name else "" for name in astuple(typed)))


def _offer_own_files(checkout: Checkout, suite_path: str, questions: Questions | None) -> tuple[Choice, list[str]]:
    """Return the files that the user picks. If nobody can be asked, return the sample and lines that list the files."""
    found = find_choices(checkout, suite_path)
    if not found:
        return Choice(), []
    if questions is None:
        heading = "This is a sample. To guard your own files instead, delete the files above and run one of these:"
        suite = "" if suite_path == "refbot.yml" else f" --suite {shlex.quote(checkout.display_path(suite_path))}"
        return Choice(), [heading, *(f"  refbot init {choice.flags(checkout)}{suite}" for choice in found), ""]
    choices = [*found, Choice()]
    return choices[questions.choose("What should refbot guard?", [one.describe() for one in choices])], []


def _draft_suites(draft: Draft, choice: Choice, starter: Starter) -> DraftedSuites:
    if choice.tests:
        return DraftedSuites([draft.suite_path], draft_test_suite(draft, choice.tests, starter.api_key_env))
    if choice.app:
        return DraftedSuites([draft.suite_path], draft_app_suite(draft, choice.app, starter.target))
    if choice.imported:
        return draft_suites(draft, choice.imported, starter.target)
    if not choice.cases:
        return _draft_starter(draft, starter)
    prompt = own_files.read_prompt(draft, choice.prompt) if choice.prompt else None
    cases = own_files.read_cases(draft, choice.cases, prompt.variables if prompt else frozenset())
    return DraftedSuites([draft.suite_path], own_files.draft_suite(draft, prompt, cases, starter.target))


def _action_address(checkout: Checkout, starter: Starter, questions: Questions | None) -> ActionAddress:
    """Return the address that was given, or that refbot was installed from, or that the user names when asked."""
    address = starter.action or installed_address(checkout.git)
    if address:
        return address
    question = "Which repository holds refbot, as OWNER/REPO@REF? Press Enter to fill it in later"
    return typed_address((questions.ask(question) if questions else "") or PLACEHOLDER)


def _ask_when_to_call(workspace: Workspace, suites: list[Suite], questions: Questions) -> str:
    estimates = [
        estimate_cost(target, suite.active(), 1, workspace.recordings, workspace.providers)
        for suite in suites
        for target in suite.targets()
    ]
    calls, cost = sum(one.calls for one in estimates), total_cost([one.cost for one in estimates])
    size = f"makes {pluralize(calls, 'call')}" if calls else "runs your tests once"
    price = f", at about {formatting.money(cost)}" if cost else ""
    options = ["Whenever it changes what is sent to the model", "Only after somebody comments `/refbot run`"]
    chosen = questions.choose(f"One run {size}{price}. When should a pull request pay for that?", options)
    return ("auto", "on_request")[chosen]


def _template(name: str) -> str:
    return resources.files("refbot.authoring").joinpath("starter", name).read_text(encoding="utf-8")


def _draft_starter(draft: Draft, starter: Starter) -> DraftedSuites:
    target = "\n".join(f"    {line}" for line in to_yaml(starter.target).splitlines())
    if "params" not in starter.target:
        target += "\n    # params: {temperature: 0} # sent to the model's API unchanged; see docs/providers.md"
    suite = Template(_template("refbot.yml")).substitute(target=target)
    for name in ("prompt.md", "cases.csv"):
        suite = suite.replace(f": {name}\n", f": {draft.add(name, _template(name))}\n")
    draft.new[draft.suite_path] = suite
    return DraftedSuites([draft.suite_path], [])


def _lacks_a_workflow(draft: Draft) -> bool:
    """Return True if the gate's workflow is missing, or if nothing runs refbot on a schedule."""
    gate = draft.read(WORKFLOW)
    return gate is None or not (b"schedule:" in gate or draft.read(NIGHTLY_WORKFLOW))


def _draft_workflows(
    workspace: Workspace, draft: Draft, suites: list[Suite], starter: Starter, questions: Questions | None
) -> list[str]:
    """Add the workflows that do not exist yet to the draft, and return what the user must still do for them."""
    checkout, paths, notes = workspace.checkout, [suite.path for suite in suites], []
    variables = sorted({name for suite in suites for name in _variables(suite)})
    is_local, has_programs = any(map(asks_localhost, suites)), any(map(runs_programs, suites))
    gate = draft.read(WORKFLOW)
    if _lacks_a_workflow(draft):
        action = _action_address(checkout, starter, questions)
        installs = install_steps(draft, suites[0].folder) if has_programs else []
        step = RefbotStep(action, paths, variables, is_local or has_programs, installs)
        live = starter.live or (_ask_when_to_call(workspace, suites, questions) if questions and not gate else "auto")
        for name, text in starter_workflows(checkout.git, step, live).items():
            if draft.read(name) is None:
                draft.new[name] = text
        if action.uses == PLACEHOLDER:
            notes.append("In both workflows, replace `your-org/refbot` with the repository that holds refbot.")
        if is_local:
            notes.append(
                "The model is on localhost, which the action's container cannot reach, so the workflows use the "
                "host action. In both, start the model in a step before refbot's, or set `runs-on` to a "
                "self-hosted runner on which it is running."
            )
    if gate is not None and (b"suite:" in gate.lower() or not all(matches(path, EVERY_SUITE) for path in paths)):
        notes.append(f"{WORKFLOW} exists and was left alone. Add {format_names(paths)} to its `suite` input.")
    if has_programs and WORKFLOW in draft.new:
        notes.append(
            "The suite runs your own code. Check that the workflows install all that it needs before refbot's step."
        )
    elif has_programs and b"/host@" not in (draft.read(WORKFLOW) or b""):
        notes.append(
            "The suite runs your own code, so the workflows need the host action: add `/host` before the `@` in `uses`."
        )
    if variables:
        notes.append(
            f"Add {format_names(variables, 20)} to the repository's secrets, and export the same to run it here."
        )
    else:
        notes.append("The suite reads no API key, so there is no secret to add.")
    return notes


def _variables(suite: Suite) -> set[str]:
    return {name for spec in (*suite.spec.targets.values(), *suite.judges.values()) for name in needed_variables(spec)}
