"""The command line: arguments in, exit code out."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence

import click

from refbot.cli import inspect, options, prompt_work, run, setup
from refbot.cli.console import Console
from refbot.core.errors import Exit, RefbotError
from refbot.version import __version__

INTERRUPTED = 130
COMMANDS_BY_JOB = {
    "Get started": ("init", "validate", "demo", "schema"),
    "Work on a prompt": ("run", "show", "blame", "add", "calibrate", "migrate"),
    "Judge a change": ("record", "check", "accept", "compare", "report"),
    "Look after the reference": ("status", "promote", "history", "dashboard"),
    "Run in CI": ("ci", "merge"),
}


class _GroupedCommands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands under a heading for each job."""
        width = max(map(len, self.commands))
        for job, names in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(80)) for name in names])


@click.group(cls=_GroupedCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80})
@options.verbose
@click.version_option(__version__, message="refbot %(version)s")
def refbot() -> None:
    """Guards LLM features against regressions.

    Exit codes: 0 fine, 1 blocked or worse, 2 could not judge, 64 bad usage or suite, 70 a bug in refbot.

    \b
    Example:
      refbot demo
    """


for _module in (setup, prompt_work, run, inspect):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            refbot.add_command(options.verbose(_command))


def main(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code. Every error becomes a message."""
    console = Console()
    try:
        return _run(arguments, console)
    finally:
        console.debug_log.stop()


def _run(arguments: Sequence[str], console: Console) -> int:
    try:
        return int(refbot.main(arguments, "refbot", standalone_mode=False, obj=console) or Exit.FINE)
    except click.ClickException as error:
        error.show()
        return Exit.USAGE
    except click.Abort:
        console.log("Stopped. The same command resumes, and pays for no reply twice.")
        return INTERRUPTED
    except RefbotError as error:
        message, status = str(error), error.exit_code
    except OSError as error:
        message, status = (
            f"{error.filename or 'refbot'}: {error.strerror or error}. Check the path and the disk.",
            Exit.UNJUDGED,
        )
    except Exception as error:
        import traceback

        logging.getLogger(__name__).debug("The whole traceback follows.", exc_info=True)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{frame.filename.rpartition('/refbot/')[2]}:{frame.lineno}"
        message, status = f"This is a bug in refbot {__version__}; please report it. {error!r} at {where}", Exit.BUG
    console.log(message)
    if "--json" in arguments:
        from refbot.report.json import to_json

        console.data(
            to_json({"verdict": "unjudged", "exit_code": status, "errors": message.split("\n"), "targets": []})
        )
    return status


def entry() -> None:
    # A cancelled job gets SIGTERM, and must end its child processes as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(700_000)  # a large suite makes millions of objects, and next to no cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    status = main(sys.argv[1:])
    gc.freeze()  # spares the last collection
    sys.exit(status)
