"""Puts blame into words: which hunks did harm, and what undoing them gives."""

from collections.abc import Sequence

from refbot.blame.search import Blame, Fix
from refbot.core.wording import code_span, format_names
from refbot.report import formatting
from refbot.report.model import BlameReport, HunkReport
from refbot.report.outcome import TargetOutcome


def build_blame_report(target: TargetOutcome) -> BlameReport | None:
    """Return the report on a target's blame, or None if it was not looked for."""
    blame = target.blame
    if blame is None:
        return None
    hunks = [HunkReport(one.hunk.file, one.hunk.diff, one.fixed, one.broke, one.hunk.line) for one in blame.effects]
    if blame.stopped and not blame.asked:
        hunks = []
    fix = blame.fix
    title = "A patch that undoes part of the harm" if fix and fix.broke else "A patch that undoes the harm"
    return BlameReport(hunks, _sentences(blame), fix.patch if fix else "", title)


def _named(positions: Sequence[int]) -> str:
    """Return "hunk 2", or "hunks 1 and 3"."""
    *others, last = (str(position + 1) for position in positions)
    return f"hunks {', '.join(others)} and {last}" if others else f"hunk {last}"


def _sentences(blame: Blame) -> list[str]:
    lines = []
    shared = {case for group in (blame.together, blame.each_alone) for cases in group.values() for case in cases}
    for position, effect in sorted(enumerate(blame.effects), key=lambda pair: -len(pair[1].broke)):
        own = [case for case in effect.broke if case not in shared]
        if own:
            lines.append(f"{_named([position]).capitalize()} of {len(blame.effects)} broke {format_names(own)}.")
    for positions, cases in blame.together.items():
        lines.append(f"{_named(positions).capitalize()} break {format_names(cases)} only together.")
    for positions, cases in blame.each_alone.items():
        lines.append(f"Each of {_named(positions)} breaks {format_names(cases)} by itself.")
    if blame.unexplained:
        lines.append(f"refbot could not tell which hunk broke {format_names(blame.unexplained)}.")
    if blame.asked < blame.moved:
        lines.append(f"The hunks' counts are from a sample of {blame.asked:,} of the {blame.moved:,} cases that moved.")
    if blame.fix:
        lines.append(f"**{_describe_fix(blame.fix)}.**")
    if blame.fix and not blame.fix.patch:
        lines.append("refbot offers no patch, because the prompt is only one part of its file. Undo the edit by hand.")
    if blame.stopped:
        what = "The search for a fix" if blame.asked else "The search for the hunk that did it"
        lines.append(f"{what} did not finish: {code_span(blame.stopped, 300)}.")
    return lines


def _describe_fix(fix: Fix) -> str:
    figure = f"{formatting.figures([fix.figure])}, " if fix.figure else ""
    broke = f"{fix.broke:,} broke" if fix.broke else "nothing broken"
    gate = "" if fix.passes else ", but still blocked"
    return f"Without {_named(fix.undone)}: {figure}{fix.fixed:,} fixed, {broke}{gate}"
