"""Puts the trials of successors into words, for the pull request, the issue and the terminal."""

from collections.abc import Sequence

from refbot.core.wording import code_span, format_names, format_score
from refbot.migration.retiring import UsedModel
from refbot.migration.trial import Trial
from refbot.report import formatting, tables
from refbot.report.markdown.comment import render
from refbot.report.markdown.sections import render_table
from refbot.report.markdown.syntax import SizeLimits, blocks, bullets, fitted
from refbot.report.messages import describe_finding
from refbot.report.model import Report, Table


def trials_table(used: UsedModel, trials: Sequence[Trial]) -> Table:
    """Return a row for the present model, and one for each successor."""
    before = next((one.results[0].checked.judged.before for one in trials), None)
    reference = next((one.results[0].outcome.reference for one in trials), None)
    figures, cost = (before.run.figures, before.run.spend.cost) if before else ([], None)
    latency = None if used.is_judge or reference is None else reference.spend.latency_ms
    score = format_score(figures[0].value) if figures else ""
    rows = [[code_span(used.spec.model), "today", score, "", "", formatting.money(cost), _ms(latency)]]
    for trial in trials:
        name, run = code_span(trial.model), trial.results[0].checked.now.run
        if not trial.is_judged:
            rows.append([name, "could not judge", *[""] * 5])
            continue
        score, counts = (
            format_score(run.figures[0].value) if run.figures else "",
            (f"{len(c):,}" for c in trial.moved()),
        )
        gate = "passes" if trial.passes else "blocked"
        rows.append([name, gate, score, *counts, formatting.money(trial.cost), _ms(trial.latency_ms)])
    moved = ["Now pass", "Now fail"] if used.is_judge else ["Fixed", "Broke"]
    return Table(["Model", "Gate", "Score", *moved, "Cost per run", "Latency"], rows, (2, 3, 4, 5, 6))


def _ms(latency: int | None) -> str:
    return "" if latency is None else f"{latency:,} ms"


def describe_trials(trials: Sequence[Trial]) -> list[str]:
    """Return what each successor fixed and broke, what it refuses, or why it could not be judged."""
    lines = []
    for trial in trials:
        name, (fixed, broke) = code_span(trial.model), trial.moved()
        for parameter, new in trial.refused.items():
            done = f"becomes {code_span(new)}" if new else "is taken out"
            lines.append(f"{name} refuses the parameter {code_span(parameter)}, so that {done}.")
        if not trial.is_judged:
            causes = (finding for one in trial.results for finding in one.outcome.decision.blocking)
            lines += [f"With {name}: {describe_finding(cause)}" for cause in causes if cause.is_unjudged][:1]
            continue
        lines += [f"With {name}, these now pass: {format_names(fixed, 20)}."] if fixed else []
        lines += [f"With {name}, these now fail: {format_names(broke, 20)}."] if broke else []
    return lines


def describe_choice(chosen: Trial) -> str:
    if chosen.passes:
        return f"{code_span(chosen.model)} is the best successor that passes the suite's gate."
    return f"No successor passes the suite's gate. {code_span(chosen.model)} loses least, so start from what it broke."


def migration_tables(
    used: UsedModel, trials: Sequence[Trial], chosen: Trial | None, written: Sequence[str]
) -> list[tables.Table]:
    """Return what `refbot migrate` prints."""
    table, notes = trials_table(used, trials), describe_trials(trials)
    notes.append(describe_choice(chosen) if chosen else "No successor could be judged, so nothing was written.")
    notes += [*(f"Wrote {path}" for path in written), *(["Next: commit these files."] if written else [])]
    rows = [[cell.replace("`", "") for cell in row] for row in table.rows]
    return [tables.Table("Successors", [name.lower() for name in table.header], rows, notes, table.number_columns)]


def migration_json(trials: Sequence[Trial], chosen: Trial | None, written: Sequence[str]) -> dict[str, object]:
    """Return the value that `refbot migrate --json` prints."""
    tried = [
        {"model": one.model, "judged": one.is_judged, "passes": one.passes, "refused": one.refused, "cost": one.cost}
        | dict(zip(("fixed", "broke"), one.moved(), strict=True))
        for one in trials
    ]
    return {"chosen": chosen and chosen.model, "tried": tried, "written": written}


def pull_body(end: str, used: UsedModel, trials: Sequence[Trial], chosen: Trial, report: Report) -> str:
    """Return the fullest text that GitHub will accept. `end` says when the model retires."""

    def text(sizes: SizeLimits) -> str:
        return blocks(
            f"{end} {describe_choice(chosen)} Its replies are stored, so this pull request's check makes no call.",
            render_table(trials_table(used, trials)),
            bullets(describe_trials(trials), 4 * sizes.rows),
            render(report, sizes),
        )

    return fitted(text)


def issue_body(end: str, cause: str, used: UsedModel, trials: Sequence[Trial]) -> str:
    """Return the text of the issue that refbot opens if it cannot bring a pull request."""
    current = [one.id for one in used.current_models()]
    return blocks(
        f"{end} {cause}",
        bullets(describe_trials(trials), 20),
        f"The provider's current models are {format_names(current, 60)}." if current else "",
        "**Next:** list the ones to try under `successors` beside the `model`, or run `refbot migrate --to MODEL`.",
    )
