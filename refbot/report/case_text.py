"""Writes one case in full for a terminal, as `refbot show` and `refbot run --case` print it."""

from collections.abc import Iterator, Sequence

from click import style

from refbot.core.calls import Message, Step
from refbot.core.text import as_text, printable
from refbot.core.wording import format_score, pluralize
from refbot.report import formatting
from refbot.report.case_record import CaseDetail, CheckDetail
from refbot.report.steps import Parting, new_input

_PASS, _FAIL, _DOUBT = ("✓", "green"), ("✗", "red"), ("!", "yellow")
_CASE_MARKS = {"passes": _PASS, "fails": _FAIL}
_CHECK_MARKS = {True: _PASS, False: _FAIL, None: _DOUBT}


def render_cases(details: Sequence[CaseDetail]) -> str:
    """Return the text for these cases. Nothing in it is cut short."""
    return "\n\n".join("\n".join(_case(detail)) for detail in details)


def _case(detail: CaseDetail) -> Iterator[str]:
    yield style(printable(f"{detail.record.case} in {formatting.plain_title(detail.target)}"), bold=True)
    yield from _labelled("  ", detail.record.place)
    if detail.record.sent:
        yield from _heading("Sent")
        for message in detail.record.sent:
            yield from _labelled(f"  {message['role']}: ", _content(message))
    if detail.record.variables:
        yield from _heading("The case also has")
        for name, value in detail.record.variables.items():
            yield from _labelled(f"  {name}: ", value)
    for title, steps in (("Steps on the base", detail.record.base_steps), ("Steps", detail.record.steps)):
        if steps:
            yield from _heading(title)
            yield from _steps(steps, detail.record.parting)
    if detail.record.parting:
        yield from ["", *_labelled("  They part at ", f"{detail.record.parting.sentence}.")]
    total = sum(reply.times for reply in detail.record.recorded)
    for reply in detail.record.recorded:
        yield from _heading(f"Reply, {reply.times} of {total} times" if total > 1 else f"Reply, from {detail.source}")
        yield from _labelled("  ", reply.text or "(empty)")
        yield ""
        for check in reply.checks:
            yield from _check(check)
    yield ""
    yield from _summary(detail)


def _steps(steps: Sequence[Step], parting: Parting | None) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        turn, is_parting = f", in turn {step.turn}" if step.turn else "", parting and parting.step == number
        yield style(f"{'→' if is_parting else ' '} Step {number}{turn}", bold=True, fg="red" if is_parting else None)
        for place, text in new_input(steps, number - 1).items():
            yield from _labelled(f"    {place}: ", text)
        yield from _labelled("    said: ", step.text) if step.text else ()
        for call in step.tool_calls:
            yield from _labelled("    called: ", f"{call.name}({call.arguments})")
        for result in step.results:
            yield from _labelled("    result: ", result)


def _content(message: Message) -> str:
    return "\n".join(as_text(message[key]) for key in ("content", "tool_calls") if message.get(key))


def _heading(text: str) -> list[str]:
    return ["", style(text, fg="cyan", bold=True)]


def _labelled(label: str, text: str) -> list[str]:
    """Return the text after its label, with later lines indented so that none can pass for refbot's own."""
    first, *others = printable(text).split("\n")
    label = printable(label).replace("\n", " ")
    return [label + first, *((" " * len(label) + line).rstrip() for line in others)]


def _check(check: CheckDetail) -> Iterator[str]:
    mark, colour = _CHECK_MARKS[check.passed]
    score = "" if check.score in (None, 0, 1) else f" {format_score(check.score)}"
    yield style(printable(f"  {mark} {check.name}{score}"), fg=colour)
    for label, text in (("expected", check.expected), ("got", check.got), ("why", check.reason)):
        if text:
            yield from _labelled(f"      {label}: ", text)


def _summary(detail: CaseDetail) -> Iterator[str]:
    mark, colour = _CASE_MARKS.get(detail.tally.state, _DOUBT)
    state: str = detail.tally.state
    if detail.suspended:
        state = f"is suspended: {detail.suspended}"
    elif not detail.source:
        state = "has no reply to the present prompt. Ask for one with `refbot run --case ID`"
    elif detail.tally.runs > 1:
        state += f": passed {detail.tally.passed} of {detail.tally.runs}"
    yield style(printable(f"{mark} {detail.record.case} {state}."), fg=colour, bold=True)
    for error in detail.errors:
        yield from _labelled("  Could not judge: ", error)
    if detail.reference:
        yield f"  In the reference it passed {detail.reference.passed} of {pluralize(detail.reference.runs, 'run')}."
    else:
        yield "  No reference has a result for this case as it is now."
