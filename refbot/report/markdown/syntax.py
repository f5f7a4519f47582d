"""GitHub's Markdown, in which text from users and models stays text."""

import html
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from refbot.core.text import one_line, printable
from refbot.core.wording import fence_for

MAX_BYTES = 59_000  # GitHub's limit is 65,536 characters; a marker goes in front


class SizeLimits(Struct, frozen=True):
    """How much of each list is shown."""

    rows: int
    diff_lines: int
    cell: int
    targets: int = 1000


_SIZES = (
    SizeLimits(25, 40, 100),
    SizeLimits(8, 20, 80, 20),
    SizeLimits(3, 8, 40, 6),
    SizeLimits(1, 4, 30, 1),
    SizeLimits(0, 4, 30, 0),
)


def fitted(render: Callable[[SizeLimits], str]) -> str:
    """Return the fullest rendering that GitHub will accept. No text is cut off, so every fence is closed."""
    for sizes in _SIZES:
        text = render(sizes)
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def blocks(*parts: str) -> str:
    """Return the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def fenced(lines: Iterable[str], language: str) -> str:
    """Return the lines as a code block that they cannot break out of."""
    text = printable("\n".join(lines))
    fence = fence_for(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def tag(text: str) -> str:
    """Return the end of the text as an HTML code element, for places where backticks have no effect."""
    return f"<code>{html.escape(one_line(text[::-1], 40)[::-1])}</code>"


def bullets(lines: Sequence[str], limit: int = 10**9) -> str:
    """Return a list of the first `limit` lines, and say how many more there are."""
    shown = list(lines[:limit])
    if len(lines) > limit:
        shown.append(f"… and {len(lines) - limit:,} more")
    return "\n".join(f"- {line}" for line in shown)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Return a table. The columns whose indexes are in `right` are aligned to the right."""
    rule = ["--:" if column in right else "---" for column in range(len(header))]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, rule, *rows)
    )


def details(summary: str, body: str, *, opened: bool = False) -> str:
    """Return a block that can be folded, or an empty string if it has no body. `summary` is not escaped."""
    if not body:
        return ""
    start = "<details open>" if opened else "<details>"
    return f"{start}<summary>{summary}</summary>\n\n{body}\n\n</details>"


def side_by_side(left: tuple[str, Sequence[str]], right: tuple[str, Sequence[str]]) -> str:
    """Return an HTML table of two diffs, each given as a title and its lines."""
    return (
        f'<table>\n<tr><th align="left">{left[0]}</th><th align="left">{right[0]}</th></tr>\n<tr><td valign="top">\n\n'
        f'{fenced(left[1], "diff")}\n\n</td><td valign="top">\n\n{fenced(right[1], "diff")}\n\n</td></tr>\n</table>'
    )


def quote(paragraphs: Sequence[str]) -> str:
    """Return the paragraphs as one block quotation."""
    return "\n>\n".join(f"> {paragraph}" for paragraph in paragraphs)


def alert(kind: str, paragraphs: Sequence[str]) -> str:
    """Return one of GitHub's coloured boxes, or an empty string if there are no paragraphs."""
    return f"> [!{kind}]\n{quote(paragraphs)}" if paragraphs else ""


def small_print(parts: Sequence[str]) -> str:
    """Return the parts on one line in small type, or an empty string if there are none."""
    return f"<sub>{' · '.join(parts)}</sub>" if parts else ""
