"""The phrases that every report shares."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from refbot.core.records.reference import Acceptance
from refbot.core.records.replies import total_cost
from refbot.core.records.runs import MetricValue, TargetId
from refbot.core.records.status import PURPOSES, Retirement, Spent
from refbot.core.wording import code_span, format_score, format_score_pair, pluralize
from refbot.verdict.comparison import CaseScoreChange, Comparison, MetricChange

_WORD = re.compile(r"[A-Za-z]+(?:[ _-][A-Za-z]+)*\d{0,2}")


def name(text: str) -> str:
    """Return a name as it is if Markdown and GitHub would leave it alone, or else in a code span."""
    return text if len(text) <= 40 and _WORD.fullmatch(text) else code_span(text, 60)


def column_title(figure_name: str) -> str:
    """Return a figure's name with a capital letter, unless it needs a code span."""
    label = name(figure_name)
    return label[0].upper() + label[1:]


def title(target: TargetId) -> str:
    """Return "tenant / suite / target", without the parts that have their default names."""
    parts = [target.suite]
    if target.tenant != "default":
        parts.insert(0, target.tenant)
    if target.target != "main":
        parts.append(target.target)
    return " / ".join(map(name, parts))


def plain_title(target: TargetId) -> str:
    """Return the title without code spans. This is safe, as its names hold only letters, digits and `._-`."""
    return title(target).replace("`", "")


def scores(before: float | None, after: float | None) -> str:
    """Return two scores with an arrow between them."""
    return " → ".join(format_score_pair(before, after))


def ratio(figure: MetricValue) -> str:
    """Return the counts behind a figure, such as "9/10", or else its number of cases."""
    return f"{round(figure.counts[0], 1):g}/{figure.counts[1]}" if figure.counts else pluralize(figure.cases, "case")


def figures(listed: Sequence[MetricValue]) -> str:
    """Return the names and values of the first three figures."""
    return ", ".join(f"{name(figure.name)} {format_score(figure.value)}" for figure in listed[:3])


def figure_change(change: MetricChange) -> str:
    """Return a figure's name with its old and new values."""
    return f"{name(change.after.name)} {scores(change.before.value, change.after.value)}"


def score_with_ratio(figure: MetricValue) -> str:
    """Return a figure's value with its counts, such as "0.90 (9/10)"."""
    return f"{format_score(figure.value)} ({ratio(figure)})"


def is_pass_or_fail(change: CaseScoreChange) -> bool:
    """Return True if all the old and new scores are 0 or 1."""
    return all(value in (0, 1) for value in (*change.past, *change.now))


def tally(change: CaseScoreChange) -> tuple[str, str]:
    """Return how often a case passed in the reference and now. For a graded score, return the two means."""
    past, now = change.past, change.now
    if is_pass_or_fail(change):
        return f"{sum(past):.0f}/{len(past)}", f"{sum(now):.0f}/{len(now)}"
    return f"{sum(past) / len(past):.2f}", f"{sum(now) / len(now):.2f}"


def counts(comparison: Comparison) -> list[str]:
    """Return a phrase such as "3 worse" for each status that some case has."""
    return [f"{number:,} {status}" for status, number in comparison.counts.items() if number]


def accepted(acceptance: Acceptance) -> str:
    """Return who accepted a loss, and why."""
    by = f" by {code_span(acceptance.by)}" if acceptance.by else ""
    return f"Accepted{by}: {code_span(acceptance.reason, 500)}"


def money(dollars: float | None) -> str:
    """Return an amount in dollars, with more decimals if it is under ten cents, or "unknown" for None."""
    if dollars is None:
        return "unknown"
    if dollars >= 0.1 or not dollars:
        return f"${dollars:,.2f}"
    if dollars < 0.0001:
        return f"${dollars:.6f}"
    return f"${dollars:.6f}".rstrip("0")[:7]


def ago(then: datetime, now: datetime) -> str:
    """Return "today", or how many days ago it was."""
    days = (now - then).days
    return "today" if days < 1 else f"{pluralize(days, 'day')} ago"


def moment(at: datetime) -> str:
    """Return the date and the time to the minute."""
    return f"{at:%Y-%m-%d %H:%M}"


def day(at: datetime) -> str:
    """Return the date in UTC. A commit's time is in its author's zone."""
    return f"{at.astimezone(UTC):%Y-%m-%d}"


def spending(spent: Sequence[Spent]) -> str:
    """Return a phrase such as "412 live calls at $0.12: 300 for judging changes, 112 for blame"."""
    if not spent:
        return "no live call"
    cost = total_cost([one.cost for one in spent])
    whole = pluralize(sum(one.calls for one in spent), "live call") + ("" if cost is None else f" at {money(cost)}")
    if len(spent) == 1:
        return f"{whole} for {PURPOSES.get(spent[0].purpose, 'other work')}"
    return f"{whole}: " + ", ".join(f"{one.calls:,} for {PURPOSES.get(one.purpose, 'other work')}" for one in spent)


def end_of(one: Retirement) -> str:
    """Return the sentence that says when a model ends."""
    when = "has been retired" if one.is_gone else f"retires on {one.ends}"
    return f"The {'judge' if one.is_judge else 'model'} {code_span(one.model)} {when}."


def retirement(one: Retirement) -> str:
    return f"{end_of(one)} `refbot migrate` tries its successors."
