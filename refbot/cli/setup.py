"""The commands for getting started."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from refbot.cli import options
from refbot.core.errors import UsageError

if TYPE_CHECKING:
    from refbot.workspace import Workspace


@click.command()
@click.option(
    "--provider", type=click.Choice(["openai", "openai-responses", "anthropic"]), default="openai", show_default=True
)
@click.option("--model", default="", help="By default, a small one of the provider's.")
@click.option("--base-url", metavar="URL", default="", help="For a compatible server, such as Ollama or vLLM.")
@click.option("--api-key-env", metavar="NAME", default="", help="The variable that holds that server's key.")
@click.option("--from", "source", metavar="FILE", default="", help="Import a promptfoo config or a .prompt.yml.")
@click.option("--prompt", metavar="FILE", default="", help="Your own prompt: a file, or FILE.py:NAME, or FILE.yml#key.")
@click.option("--cases", metavar="FILE", default="", help="Your own cases, as a table, JSON, JSONL or YAML.")
@click.option("--app", metavar="FILE", default="", help="Your own Python or Node app: a file, or FILE:FUNCTION.")
@click.option(
    "--tests", metavar="COMMAND", default="", help="Your own tests: a command that writes JUnit XML to {results}."
)
@click.option("--sample", is_flag=True, help="Write the sample, whatever files the repository has.")
@click.option("--action", metavar="OWNER/REPO@REF", default="", help="Where the workflow finds refbot.")
@click.option("--live", type=click.Choice(["auto", "on_request"]), help="When a pull request's job calls the model.")
@click.option("--suite", metavar="PATH", default="refbot.yml", show_default=True, help="Where to write the suite.")
def init(
    *, source: str, prompt: str, cases: str, app: str, tests: str, sample: bool, action: str, suite: str, **target: str
) -> None:
    """Write a suite and a workflow. Nothing is overwritten.

    At a terminal, it offers the tests, prompts and cases that your repository has, and then a sample.

    \b
    Examples:
      refbot init --provider anthropic
      refbot init --prompt app/prompts.py:TRIAGE --cases evals/tickets.csv
      refbot init --app agent.py:answer
      refbot init --tests "pytest evals --junitxml={results}"
      refbot init --from promptfooconfig.yaml
    """
    from refbot.authoring.discovery import Choice
    from refbot.authoring.init import Starter, init
    from refbot.authoring.workflows import typed_address
    from refbot.cli.console import terminal_questions

    if prompt and not cases:
        raise click.UsageError("--prompt needs --cases, a table with a column for each variable of the prompt.")
    if sum(map(bool, (source, cases, app, tests, sample))) > 1:
        raise click.UsageError("Give only one of --from, --cases, --app, --tests and --sample.")
    typed = Choice(source, prompt, cases, app, tests) if source or cases or app or tests or sample else None
    starter = Starter(**target, action=typed_address(action) if action else None)
    options.console().print_result(init(options.workspace(suites=[suite]), starter, typed, terminal_questions()))
    with suppress(UsageError):  # An import may have written its suites under other names.
        _warn_of_retirements(options.workspace(suites=[suite]))


def _warn_of_retirements(workspace: "Workspace") -> None:
    from refbot.migration.retiring import retirement_warnings

    for warning in retirement_warnings(workspace):
        workspace.console.log(warning)


@click.command()
@options.suite
@options.as_json
def validate(as_json: bool, **flags: Any) -> None:
    """Report every problem in a suite, without a paid call.

    \b
    Example:
      refbot validate --suite "evals/*/refbot.yml"
    """
    from refbot.core.wording import pluralize

    workspace = options.workspace(**flags)
    suites = {target.suite.path: target.suite for target in workspace.targets()}
    if empty := [path for path, suite in suites.items() if not (suite.active() or suite.spec.runs_tests)]:
        raise UsageError(f"{empty[0]}: there is no case to judge. Add one, or lift a suspension.")
    sizes = {
        path: {"case": len(suite.cases), "rule": len(suite.checks), "target": len(suite.spec.targets)}
        for path, suite in suites.items()
    }
    lines = (
        f"{path} is valid: {', '.join(pluralize(n, noun) for noun, n in size.items() if n)}."
        for path, size in sizes.items()
    )
    _warn_of_retirements(workspace)
    options.show_data({"errors": [], "suites": list(suites)}, "\n".join(lines), as_json)


@click.command()
def schema() -> None:
    """Print the JSON Schema of refbot.yml, for your editor.

    \b
    Example:
      refbot schema > refbot.schema.json
    """
    from refbot.suite.spec import SuiteFile

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    options.show_data(dialect | SuiteFile.model_json_schema(), "", as_json=True)


@click.command()
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), default="refbot-demo.html", show_default=True
)
def demo(output: Path) -> None:
    """Show refbot judging prompt edits, offline and with no key.

    \b
    Example:
      refbot demo
    """
    from refbot.cli.demo import demo

    demo(output, os.environ, options.console(), options.now)
