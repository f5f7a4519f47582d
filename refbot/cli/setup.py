"""The commands for getting started."""

import os
from pathlib import Path
from typing import Any

import click

from refbot.cli import options


@click.command()
@click.option(
    "--provider", type=click.Choice(["openai", "openai-responses", "anthropic"]), default="openai", show_default=True
)
@click.option("--model", default="", help="By default, a small one of the provider's.")
@click.option("--base-url", metavar="URL", default="", help="For a compatible server, such as Ollama or vLLM.")
@click.option("--api-key-env", metavar="NAME", default="", help="The variable that holds that server's key.")
@click.option("--from", "source", metavar="FILE", default="", help="Import a promptfoo config or a .prompt.yml.")
@click.option("--action", metavar="OWNER/REPO@REF", default="", help="Where the workflow finds refbot.")
@click.option("--suite", metavar="PATH", default="refbot.yml", show_default=True, help="Where to write the suite.")
def init(provider: str, model: str, base_url: str, api_key_env: str, source: str, action: str, suite: str) -> None:
    """Write a starter suite and workflow. Nothing is overwritten.

    \b
    Examples:
      refbot init --provider anthropic
      refbot init --from promptfooconfig.yaml
    """
    from refbot.usecases.init import Starter, init

    options.console().print_result(
        init(options.workspace(suites=[suite]), Starter(provider, model, base_url, api_key_env, action), source)
    )


@click.command()
@options.suite
@options.as_json
def validate(as_json: bool, **flags: Any) -> None:
    """Report every problem in a suite, without a call.

    \b
    Example:
      refbot validate --suite "evals/*/refbot.yml"
    """
    from refbot.core.errors import UsageError
    from refbot.wording import pluralize

    suites = {target.suite.path: target.suite for target in options.workspace(**flags).targets()}
    if empty := [path for path, suite in suites.items() if not suite.active()]:
        raise UsageError(f"{empty[0]}: there is no case to judge. Add one, or lift a suspension.")
    sizes = {
        path: {"case": len(suite.cases), "rule": len(suite.checks), "target": len(suite.spec.targets)}
        for path, suite in suites.items()
    }
    lines = (
        f"{path} is valid: {', '.join(pluralize(n, noun) for noun, n in size.items())}." for path, size in sizes.items()
    )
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
