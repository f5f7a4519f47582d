"""Renders the pull request comment, which is also the step summary."""

import re
from datetime import datetime

from refbot.core.text import clip
from refbot.core.wording import code_span
from refbot.report import formatting
from refbot.report.markdown.sections import diff_table, render_sections, render_table
from refbot.report.markdown.syntax import SizeLimits, alert, blocks, bullets, details, fenced, fitted, small_print
from refbot.report.model import BlameReport, ReferenceInfo, Report, TargetReport

ICONS = {"bad": "❌", "doubtful": "⚠️", "good": "✅", "neutral": "⏳"}  # Targets are shown in this order.
MAX_HEADLINES = 100
PATCH_CHARACTERS_PER_LINE = 400
MAX_SUMMARY_BYTES = 900_000  # GitHub drops a summary of over 1 MiB.


def comment(report: Report) -> str:
    """Return the fullest comment that GitHub will accept."""
    return fitted(lambda sizes: render(report, sizes))


def not_judged(commit: str, run_url: str) -> str:
    """Return the comment of a job that failed or was cancelled before it had a verdict."""
    log = f"[its log]({run_url})" if run_url else "its log"
    return blocks(
        f"### ❌ Commit {commit[:7]} was not judged",
        f"The job ended before it had a verdict, and {log} says why.",
        "**Next:** run the job again.",
    )


def step_summary(report: Report) -> str:
    """Return the step summary, which is the comment with longer lists if they fit."""
    text = render(report, SizeLimits(rows=200, diff_lines=200, cell=200))
    return text if len(text.encode()) <= MAX_SUMMARY_BYTES else comment(report)


def render(report: Report, sizes: SizeLimits) -> str:
    """Return the report as Markdown."""
    targets = sorted(report.targets, key=lambda target: list(ICONS).index(target.mood))
    in_full, headlines = [], []
    for position, target in enumerate(targets):
        if position < sizes.targets and (target.has_news or len(targets) == 1):
            in_full.append(_target(target, sizes, report.at))
        else:
            headlines.append(_headline(target))
    return blocks(
        alert("CAUTION", _key_warning(targets, sizes)),
        _problems(report.problems, sizes),
        *in_full,
        bullets(headlines, MAX_HEADLINES),
        _job_footer(report),
    )


def _key_warning(targets: list[TargetReport], sizes: SizeLimits) -> list[str]:
    lines = [line for target in targets for line in target.key_warnings]
    if not lines:
        return []
    return ["**This change alters where a key is sent.** Review that first.", *lines[: sizes.rows + 1]]


def _problems(problems: list[str], sizes: SizeLimits) -> str:
    if not problems:
        return ""
    shown = [clip(message, 1000 * (sizes.rows + 1)) for message in problems[: sizes.rows + 1]]
    return blocks("### ❌ A suite could not be run", "**Blocks the merge.**", fenced(shown, "text"))


def _headline(target: TargetReport) -> str:
    return f"{ICONS[target.mood]} {target.headline}"


def _target(target: TargetReport, sizes: SizeLimits, now: datetime) -> str:
    first, *rest = target.explanation or [""]
    if target.blocking:
        first = f"**Blocks the merge.** {first}"
    parts = [f"### {_headline(target)}", first, bullets(rest, sizes.rows + 2)]
    if not target.removed:
        parts += [diff_table(target, sizes, "this change"), render_table(target.lane_table)]
    if target.blame and target.blame.patch:
        parts.append(_patch(target.blame, sizes))
    parts.append(render_sections(target, sizes))
    if target.next_step:
        parts.append(f"**Next:** {target.next_step}")
    about_reference = (
        [*_describe_reference(target.reference, now), *target.detection_limits] if target.reference else []
    )
    parts.append(small_print([*_explain_counts(target), *about_reference]))
    return blocks(*parts)


def _explain_counts(target: TargetReport) -> list[str]:
    """Return a phrase that explains the first pair of counts in the score diff, such as 6/7 → 0/5."""
    rows = (row for rows in target.diff.scores.cases.values() for row in rows) if target.diff.scores else ()
    counts = next(filter(None, (re.fullmatch(r"(\d+)/(\d+) +→ (\d+)/(\d+)", row.value) for row in rows)), None)
    if counts is None:
        return []
    return [counts.expand(r"\1/\2 → \3/\4 means that it passed \1 of \2 times before, and \3 of \4 times now")]


def _patch(blame: BlameReport, sizes: SizeLimits) -> str:
    """Return the patch whole or not at all, because a part of one does not apply."""
    if len(blame.patch) > PATCH_CHARACTERS_PER_LINE * sizes.diff_lines:
        return "The patch is too long for this comment. `refbot blame --patch` prints it."
    body = blocks("Copy this into `git apply`, and push.", fenced([blame.patch.removesuffix("\n")], "diff"))
    return details(blame.patch_title, body, opened=True)


def _describe_reference(reference: ReferenceInfo, now: datetime) -> list[str]:
    runs = f"median of {reference.runs} runs"
    if reference.commit[:7].isalnum():
        runs += f", made at {reference.commit[:7]}"
    promoted = f"promoted {formatting.ago(reference.promoted, now)}"
    return [f"Reference: {reference.state}", formatting.name(reference.model), runs, promoted]


def _job_footer(report: Report) -> str:
    parts = []
    if report.commit:
        parts.append(f"refbot {'judged' if report.targets else 'did not judge'} commit {report.commit[:7]}")
    if report.run_url:
        parts.append(f"[log and summary]({report.run_url})")
    if report.spent:
        parts.append(f"this job made {report.spent}")
    link = ""
    if report.run_url and report.artifact:
        link = f"**[Open the full report]({report.run_url}#artifacts)**, in the artifact {code_span(report.artifact)}."
    return blocks(link, small_print(parts))
