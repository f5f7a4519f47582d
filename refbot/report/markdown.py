"""GitHub's Markdown, in which text from users and models stays text."""

import html
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from refbot.core.text import one_line, printable
from refbot.wording import fence_for

MAX_BYTES = 59_000  # GitHub's limit is 65,536 characters; a marker goes in front


@dataclass(frozen=True)
class SizeLimits:
    """How much of each list is shown."""

    rows: int
    diff_lines: int
    cell: int
    targets: int = 1000


WHOLE = SizeLimits(rows=10**9, diff_lines=10**9, cell=400)
_SIZES = (
    SizeLimits(25, 40, 100),
    SizeLimits(8, 20, 80, 20),
    SizeLimits(3, 8, 40, 6),
    SizeLimits(1, 4, 30, 1),
    SizeLimits(0, 4, 30, 0),
)


def fitted(render: Callable[[SizeLimits], str]) -> str:
    """The fullest rendering that GitHub will take. Nothing is cut mid-way, so every fence is closed."""
    for sizes in _SIZES:
        if len((text := render(sizes)).encode()) <= MAX_BYTES:
            break
    return text


def blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def fenced(lines: Iterable[str], language: str) -> str:
    text = printable("\n".join(lines))
    fence = fence_for(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def tag(text: str) -> str:
    """For a place inside HTML, where backticks mean nothing."""
    return f"<code>{html.escape(one_line(text[::-1], 40)[::-1])}</code>"


def bullets(lines: Sequence[str], limit: int = 10**9) -> str:
    more = [f"… and {len(lines) - limit:,} more"] * (len(lines) > limit)
    return "\n".join(f"- {line}" for line in [*lines[:limit], *more])


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> str:
    rule = ["--:" if column in right else "---" for column in range(len(header))]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, rule, *rows)
    )


def details(summary: str, body: str, *, opened: bool = False) -> str:
    """The summary is HTML, so it takes our own words only."""
    return f"<details{' open' * opened}><summary>{summary}</summary>\n\n{body}\n\n</details>" if body else ""


def side_by_side(left: tuple[str, Sequence[str]], right: tuple[str, Sequence[str]]) -> str:
    return (
        f'<table>\n<tr><th align="left">{left[0]}</th><th align="left">{right[0]}</th></tr>\n<tr><td valign="top">\n\n'
        f'{fenced(left[1], "diff")}\n\n</td><td valign="top">\n\n{fenced(right[1], "diff")}\n\n</td></tr>\n</table>'
    )


def alert(kind: str, lines: Sequence[str]) -> str:
    return f"> [!{kind}]\n" + "\n>\n".join(f"> {line}" for line in lines) if lines else ""
