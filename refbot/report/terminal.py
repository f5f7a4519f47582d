"""Reports for a terminal. Colour is added here, and Click drops it where it cannot be shown."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from click import style

from refbot.core.outcome import Outcome, Proposal, TargetOutcome
from refbot.core.text import one_line, printable
from refbot.report import diffs, formatting, sections, summary
from refbot.report.messages import describe_edits
from refbot.report.proposal import why_median
from refbot.report.selection import lists_failures, shown_comparison, shown_lane
from refbot.wording import format_names, pluralize

WIDTH = 80
COLUMN = 38
MAX_CASES = 10
_MARKS = {"bad": ("✗", "red"), "doubtful": ("!", "yellow"), "good": ("✓", "green"), "neutral": ("·", "cyan")}
_COLOURS = {"-": "red", "+": "green", "@": "cyan"}
_GLUED = re.compile(r"`refbot [^`]*`")


def paragraph(text: str, indent: str = "  ", hang: str = "") -> list[str]:
    """A command stays on one line, to be copied."""
    glued = _GLUED.sub(lambda match: match[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=hang or indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def report(outcome: Outcome, base: str | None) -> str:
    """`base` is what `--base` was given, or None where there is no next step to name."""
    return "\n\n".join("\n".join(_target(target, base)) for target in outcome.targets)


def promoted(proposals: Sequence[Proposal]) -> str:
    lines = []
    for one in proposals:
        lines += [*_target(one.outcome, None, listing=False), ""]
        lines += paragraph(why_median(one.candidate)) if one.candidate else []
        lines += [f"  Wrote {one.outcome.paths.reference}", ""]
    return "\n".join([*lines, "Next: commit the .refbot folder."])


def _coloured(line: str, width: int = 0) -> str:
    colour = _COLOURS.get(line[:1])
    return (style(line, fg=colour) if colour else line) + " " * (width - len(line))


def _side_by_side(target: TargetOutcome) -> Iterator[str]:
    edits, live = target.explanation.prompt_edits, shown_lane(target) is target.live
    right = [("Live scores" if live else "Scores") + " · reference → now" * bool(target.reference)]
    right += diffs.score_diff(shown_lane(target), COLUMN + 1, 5)
    if not edits:
        yield from (f"  {_coloured(line)}" for line in right)
        return
    left = [
        one_line("Prompt" + f" · {edits[0].name}" * (len(edits) == 1), COLUMN),
        *diffs.prompt_diff(edits, COLUMN, 30),
    ]
    for prompt, scores in zip_longest(left, right, fillvalue=""):
        yield f"{_coloured(prompt, COLUMN)} │ {_coloured(scores)}".rstrip()


def _cases(target: TargetOutcome) -> Iterator[str]:
    lane = shown_lane(target)
    if lane is None:
        return
    if lane.comparison and not lists_failures(lane):
        listed: Sequence[tuple[str, str]] = [(shift.case, shift.check) for shift in lane.comparison.leading("worse")]
    else:
        listed = [(case, next(iter(result.notes))) for case, result in lane.run.cases.items() if result.notes]
    for case, check in listed[:MAX_CASES]:
        asked, expected, was, now, why = sections.case_cells(target, case, check, lane.run.cases[case], None)
        yield "  " + style(one_line(case, 30), bold=True) + " " + one_line(asked, WIDTH - 3 - min(30, len(case)))
        said = (("expected", expected), ("was", "" if expected else was), ("got", now), ("why:", why))
        parts = ", ".join(f"{word} {one_line(text, 160)}" for word, text in said if text)
        yield from paragraph(f"{one_line(check, 40)}: {parts or 'it scores lower'}", "    ", "      ")
    if len(listed) > MAX_CASES:
        yield f"  … and {len(listed) - MAX_CASES:,} more; `refbot report` lists them all."


def _target(target: TargetOutcome, base: str | None, *, listing: bool = True) -> Iterator[str]:
    mood, headline = summary.headline(target)
    mark, colour = _MARKS[mood]
    yield from (style(line, fg=colour, bold=True) for line in paragraph(headline, f"{mark} ", "  "))
    comparison = shown_comparison(target)
    notes = (
        [f"Listed, not compared: {line}." for line in describe_edits(comparison.edits)[:MAX_CASES]]
        if comparison
        else []
    )
    for line in (*target.change.rerouted, *summary.explanation(target)):
        yield from paragraph(line, "  ", "    ")
    if not target.removed:
        yield from ("", *_side_by_side(target))
    if listing and (cases := list(_cases(target))):
        yield from ("", *cases)
    if comparison and comparison.limits.unstable:
        notes.append(f"Too unstable to tell anything: {format_names(comparison.limits.unstable)}.")
    if spots := summary.blind_spots(target):
        notes.append(f"With this reference, {', and '.join(spots)}.")
    if target.live:
        spend = target.live.run.spend
        tokens = f"{spend.usage.input:,} tokens in and {spend.usage.output:,} out"
        notes.append(
            f"Live run {target.live.run.id}: {pluralize(spend.calls, 'call')}, "
            f"{tokens}, cost {formatting.money(spend.cost)}."
        )
    if target.live_skipped:
        notes.append(f"Lane B was skipped: {target.live_skipped}.")
    if base is not None and (step := summary.next_step(target, commands=False, base=base)):
        notes.append(f"Next: {step}")
    if notes:
        yield from ("", *(line for note in notes for line in paragraph(note, "  ", "    ")))
