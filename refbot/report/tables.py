"""The tables of the terminal, as plain text in rows. `cli/results.py` draws them."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from refbot.core.records.runs import TargetId
from refbot.core.wording import format_score, pluralize
from refbot.report import formatting
from refbot.report.case_record import CaseChange, Tally
from refbot.report.ranking import Entry, Ranking

MAX_FIGURES = 3
MAX_DIFFERING = 10
MAX_FAILING = 50
MAX_COMMITS = 5


class Table(Struct, frozen=True):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    numeric: Sequence[int] = ()  # The columns that are aligned to the right.


def ranking_tables(ranking: Ranking) -> list[Table]:
    """Return the table of targets or variants, and the table of the cases on which they differ."""
    figures = list(ranking.entries[0].figures)[:MAX_FIGURES]
    rows = [
        [
            entry.name,
            *(format_score(entry.figures.get(figure)) for figure in figures),
            _ratio(entry.tally),
            formatting.money(entry.cost),
            "–" if entry.latency_ms is None else f"{entry.latency_ms:,}",
            _gap(entry, ranking),
        ]
        for entry in ranking.entries
    ]
    columns = ["", *figures, "passed", "cost a run", "median ms", "gap to the best"]
    title = f"{ranking.suite}, side by side over {pluralize(ranking.runs, 'run')}"
    tables = [Table(title, columns, rows, _ranking_notes(ranking), range(1, len(columns) - 1))]
    if ranking.differing:
        cases = [[case, *map(_verdict, row.values())] for case, row in ranking.differing.items()]
        columns = ["case", *(entry.name for entry in ranking.entries)]
        title = f"They differ on {pluralize(len(cases), 'case')}"
        tables.append(Table(title, columns, cases[:MAX_DIFFERING], _more(len(cases) - MAX_DIFFERING)))
    return tables


def failing_table(target: TargetId, tallies: Mapping[str, Tally]) -> Table:
    """Return the table of the cases that `--failing` asked again, with those that still fail first."""
    passing = [case for case, tally in tallies.items() if tally.state == "passes"]
    cases = sorted(tallies, key=lambda case: tallies[case].state == "passes")
    rows = [[case, tallies[case].state, _ratio(tallies[case])] for case in cases[:MAX_FAILING]]
    title = f"{formatting.plain_title(target)} now passes {len(passing):,} of {pluralize(len(cases), 'failing case')}"
    next_step = "Next: `refbot show ID` says why a case fails."
    if len(passing) == len(cases):
        next_step = "Next: run `refbot run`, to see whether other cases broke."
    return Table(title, ["case", "now", "passed"], rows, [*_more(len(cases) - MAX_FAILING), next_step], [2])


def case_history_table(target: TargetId, case: str, changes: Sequence[CaseChange]) -> Table:
    """Return the table of the promotions at which a case changed."""
    rows = []
    for one in changes:
        commits = [f"{commit.commit[:7]} {commit.subject}" for commit in one.commits[:MAX_COMMITS]] or [""]
        if len(one.commits) > MAX_COMMITS:
            commits.append(f"and {len(one.commits) - MAX_COMMITS:,} more")
        rows.append([f"{one.at:%Y-%m-%d}", one.commit[:7], one.change, _ratio(one.tally or Tally()), commits[0]])
        rows += [["", "", "", "", commit] for commit in commits[1:]]
    notes = [] if changes else ["No committed reference has this case yet."]
    columns = ["date", "promotion", "the case", "passed", "after the commits"]
    return Table(f"{case} in {formatting.plain_title(target)}", columns, rows, notes, [3])


def _ratio(tally: Tally) -> str:
    return f"{tally.passed:,}/{tally.runs:,}" if tally.runs else "–"


def _verdict(tally: Tally) -> str:
    if tally.runs == 1:
        return "pass" if tally.passed else "fail"
    return _ratio(tally)


def _more(hidden: int) -> list[str]:
    return [f"… and {hidden:,} more; `--json` lists them all."] if hidden > 0 else []


def _gap(entry: Entry, ranking: Ranking) -> str:
    if entry.unjudged:
        return f"{entry.unjudged:,} not judged"
    if entry.name == ranking.best:
        return "best"
    if entry.beyond_noise is None:
        return "–"
    if any(other.name == ranking.best and other.tally == entry.tally for other in ranking.entries):
        return "tied"
    return "beyond noise" if entry.beyond_noise else "within noise"


def _ranking_notes(ranking: Ranking) -> list[str]:
    if ranking.best is None:
        return ["Some cases could not be judged, so none is named the best."]
    if not ranking.differing:
        return ["They pass the same cases."]
    if any(entry.beyond_noise is False for entry in ranking.entries):
        return ["A gap within noise may be chance. More `--runs` or more cases can settle it."]
    return []
