"""The commands for working on a prompt: `blame`, `add`, `calibrate` and `migrate`."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
import msgspec

from refbot.cli import options
from refbot.core.errors import Exit, UsageError
from refbot.core.files import EVERY_SUITE, MAX_FILE_BYTES, too_large
from refbot.core.records.runs import KNOWN_FAILURE
from refbot.core.text import normalize_name, one_line
from refbot.core.wording import code_span, format_names, pluralize

if TYPE_CHECKING:
    from refbot.authoring.adding.command import AddedCase, AddedCases, Log, Trial

WIDTH = 400
MAX_UNREADABLE = 20
_OFFER = f"A case with the tag `{KNOWN_FAILURE}` is run and shown, but left out of floors and contracts."


@click.command()
@click.option("--base", metavar="REF", required=True, help="The branch or commit that has the prompt before your edit.")
@click.option("--patch", "only_patch", is_flag=True, help="Print only the patch, for `git apply`.")
@options.spend
@options.suite
@options.redact
@options.as_json
def blame(base: str, only_patch: bool, as_json: bool, **flags: Any) -> int:
    """Find which lines of your edit fixed and broke which cases.

    It exits 0 whatever it finds, and 2 if it could not finish.

    \b
    Examples:
      refbot blame --base origin/main
      refbot blame --base origin/main --patch | git apply
    """
    from refbot.blame.blamer import blame
    from refbot.report import terminal
    from refbot.report.build import build_report
    from refbot.report.json import blame_json
    from refbot.report.model import ReportContext

    workspace = options.workspace(**flags)
    outcome = blame(workspace, workspace.base_branch(base))
    report = build_report(outcome, ReportContext(base=base))
    data = blame_json(report)
    if only_patch and not as_json:
        if data["patch"]:
            options.console().data(str(data["patch"]).removesuffix("\n"))
        else:
            workspace.console.log("No patch was found that does better.")
    else:
        options.show_data(data, terminal.render_blame(report), as_json)
    unfinished = (t.decision.verdict == "unjudged" or (t.blame and t.blame.stopped) for t in outcome.targets)
    return Exit.UNJUDGED if any(unfinished) else Exit.FINE


@click.command()
@click.argument("pairs", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--id", "case_id", metavar="ID", default="", help="The case's name. By default it is made from the text.")
@click.option("--from", "source", type=click.File("rb"), help="A log of requests, or variables, as JSON. - is stdin.")
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="Add at most N cases from a log.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag for the case. Can be repeated.")
@click.option("--known-failure", is_flag=True, help="Leave the case out of floors and contracts, with a tag.")
@click.option("--file", metavar="PATH", default="", help="The case file, if the suite has several.")
@click.option("--no-run", is_flag=True, help="Only add the case, and call no model.")
@options.suite
@options.as_json
def add(
    pairs: tuple[str, ...],
    case_id: str,
    source: BinaryIO | None,
    limit: int | None,
    tags: tuple[str, ...],
    known_failure: bool,
    file: str,
    no_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Add a case to the suite, and show how it does today.

    With only --id and tags, it tags a case that is already there.

    \b
    Examples:
      refbot add --id double-charge message="I was charged twice" expected=refund
      refbot add --from logged.json expected=refund
      refbot add --from langfuse-export.jsonl --limit 200
      refbot add --id double-charge --known-failure
    """
    from refbot.authoring.adding.command import add_case, add_cases, holds_several, tag_case

    _require_unicode([*pairs, case_id, *tags])
    if known_failure:
        tags = (*tags, KNOWN_FAILURE)
    if not (pairs or source or (case_id and tags)):
        raise UsageError('Give the case\'s variables, as in `refbot add message="Hello"`, or a log with `--from`.')
    flags["suites"] = options.nearest_suite(flags["suites"])
    workspace = options.workspace(**flags)
    if not (pairs or source):
        tagged = tag_case(workspace, case_id, tags)
        options.show_data(_json(tagged, ""), _describe_tags(tagged), as_json)
        return
    given = _values([f"id={case_id}", *pairs] if case_id else pairs)
    log = _log(source) if source else None
    if log and holds_several(log):
        if case_id:
            raise UsageError(f"{log.name} holds several entries, so leave out `--id`.")
        many = add_cases(workspace, given, log, tags, file, limit)
        options.show_data(many, "\n".join(_describe_many(many)), as_json)
        if many.unreadable and not (many.added or many.duplicates):
            raise UsageError(f"No entry of {log.name} could be read, so nothing was added.")
        return
    added = add_case(workspace, given, log, tags, file, run=not no_run)
    command = _tag_command(added.id, flags["suites"]) if added.fails and KNOWN_FAILURE not in added.tags else ""
    options.show_data(_json(added, command), "\n".join(_describe(added)), as_json)
    if command and not as_json:
        options.console().print_result(f"\n{_OFFER}")
        if _user_wants_tag():
            options.console().print_result(_describe_tags(tag_case(workspace, added.id, [KNOWN_FAILURE])))
        else:
            options.console().print_result(f"To merge it before the fix, run:\n  {command}")


def _require_unicode(arguments: Sequence[str]) -> None:
    try:
        "".join(arguments).encode()
    except UnicodeEncodeError:
        raise UsageError("An argument is not UTF-8 text. Set the terminal to UTF-8, or use `--from`.") from None


def _values(pairs: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and normalize_name(name)):
            raise UsageError(f'{code_span(pair)} is not NAME=VALUE. Quote text with spaces: `message="Hello there"`.')
        if normalize_name(name) in map(normalize_name, values):
            raise UsageError(f"{code_span(name)} is given twice. Keep one.")
        values[name.strip()] = value
    return values


def _log(source: BinaryIO) -> "Log":
    from refbot.authoring.adding.command import Log

    name, content = str(getattr(source, "name", "<stdin>")), source.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise too_large(name)
    try:
        return Log(name, content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{name}: the file is not UTF-8. Save it as UTF-8.") from None


def _tag_command(case_id: str, suites: Sequence[str]) -> str:
    words = ["refbot", "add", "--id", case_id, "--known-failure"]
    if list(suites) not in (["refbot.yml"], [EVERY_SUITE]):
        words += [word for suite in suites for word in ("--suite", suite)]
    return shlex.join(words)


def _user_wants_tag() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return click.confirm("Tag it, so that it can be merged before the fix?")
    except click.Abort:  # the case is added all the same
        click.echo()
        return False


def _json(added: "AddedCase", command: str) -> dict[str, Any]:
    return dict(msgspec.to_builtins(added)) | {"known_failure_command": command}


def _describe_tags(case: "AddedCase") -> str:
    return f"The case {code_span(case.id)} in {case.file} is tagged {format_names(case.tags)}."


def _describe(added: "AddedCase") -> Iterator[str]:
    yield f"Added the case {code_span(added.id)} to {added.file}."
    for trial in added.targets:
        yield ""
        yield from _describe_trial(added, trial)
    if not added.targets or any(trial.status == "not run" for trial in added.targets):
        yield "To get its reply later, run `refbot record`."


def _describe_many(many: "AddedCases") -> Iterator[str]:
    yield from many.unreadable[:MAX_UNREADABLE]
    left_out = f"{pluralize(many.duplicates, 'duplicate')} and {len(many.unreadable):,} that could not be read"
    yield f"Added {pluralize(len(many.added), 'case')} to {many.file}, and left out {left_out}."
    if many.suspended:
        yield f"{many.suspended:,} of them are suspended. Fill in {format_names(many.lacking)}, and clear `suspended`."


def _describe_trial(added: "AddedCase", trial: "Trial") -> Iterator[str]:
    if trial.status == "not run":
        yield f"It could not be run on {trial.target}: {trial.error.rstrip('.')}."
        return
    yield f"It {trial.status} on {trial.target} today."
    yield f"  reply: {one_line(trial.reply, WIDTH)}"
    for name, text in added.expected.items():
        yield f"  {name}: {one_line(text, WIDTH)}"
    for check in trial.checks:
        mark = "✓" if check.passed else "✗"
        reason = f": {one_line(check.reason, WIDTH)}" if check.reason else ""
        yield f"  {mark} {check.name}{reason}"
    if trial.recorded_in:
        yield f"  The reply is recorded in {trial.recorded_in}. Commit that with the case."


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--write", is_flag=True, help="Write FILE from the recordings, for people to fill in.")
@click.option("--rows", metavar="N", type=click.IntRange(min=1), help="How many rows to write.  [default: 50]")
@options.spend
@options.suite
@options.as_json
def calibrate(file: Path | None, write: bool, rows: int | None, as_json: bool, **flags: Any) -> int:
    """Measure how well each judge agrees with people.

    FILE is a table with the columns `case`, `reply` and `verdict`. By default it is the suite's `calibration`.
    It exits 0 whatever it finds, and 2 if it could not finish.

    \b
    Examples:
      refbot calibrate verdicts.csv --write
      refbot calibrate verdicts.csv
    """
    from refbot.calibration.command import calibrate, write_blank_verdicts
    from refbot.calibration.words import calibration_json, calibration_tables
    from refbot.cli.results import print_tables
    from refbot.core.wording import pluralize

    if rows and not write:
        raise click.UsageError("`--rows` says how many rows to write. Add `--write`, or leave it out.")
    flags["suites"] = options.nearest_suite(flags["suites"])
    workspace = options.workspace(**flags)
    if write:
        file, written = write_blank_verdicts(workspace, file, rows or 50)
        text = f"Wrote {pluralize(written, 'row')} to {file}. Put `pass` or `fail` in the column `verdict`."
        options.show_data({"file": file.as_posix(), "rows": written}, text, as_json)
        return Exit.FINE
    results = calibrate(workspace, file)
    if as_json:
        options.show_data(calibration_json(results), "", as_json)
    else:
        print_tables(calibration_tables(results), options.console())
    return Exit.UNJUDGED if any(result.call_error for result in results) else Exit.FINE


@click.command()
@click.option("--to", "wanted", metavar="MODEL", multiple=True, help="A successor to try. Can be repeated.")
@click.option("--from", "model", metavar="MODEL", default="", help="The model to replace, if there are several.")
@options.dry_run
@options.spend
@options.suite
@options.as_json
def migrate(wanted: tuple[str, ...], model: str, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Try a model's successors, and put the best in the suite.

    It exits 0 if that one passes the gate, 1 if none does, and 2 if none could be judged.

    \b
    Examples:
      refbot migrate
      refbot migrate --to gpt-6-luna --to gpt-5.4-mini
    """
    from refbot.cli.results import print_tables
    from refbot.migration import command, words

    workspace = options.workspace(**flags)
    used = command.choose_model(workspace, model)
    successors = command.announce(workspace, used, wanted)
    if dry_run:
        return Exit.FINE
    result = command.migrate(workspace, used, successors)
    chosen = result.chosen
    if as_json:
        options.show_data(words.migration_json(result.trials, chosen, result.written), "", as_json)
    else:
        print_tables(words.migration_tables(used, result.trials, chosen, result.written), options.console())
    if chosen is None:
        return Exit.UNJUDGED
    return Exit.FINE if chosen.passes else Exit.BLOCKED
