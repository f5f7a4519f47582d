"""Marks the words in which two texts differ, as HTML."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from markupsafe import Markup, escape

from refbot.report.html.word_diff import compare_words
from refbot.wording import pluralize

CONTEXT_LINES = 1


def _marked(tag: str, text: str) -> str:
    """Return the text escaped, and inside the tag apart from the spaces at its end."""
    words = text.rstrip()
    return f"<{tag}>{escape(words)}</{tag}>{text[len(words) :]}" if words else text


def side_by_side(old: str, new: str) -> tuple[Markup, Markup]:
    """Return the old text with its removed words marked, and the new text with its added words marked."""
    stretches = compare_words(old, new)
    was = "".join(_marked("del", one.old) if one.differs else escape(one.old) for one in stretches)
    now = "".join(_marked("ins", one.new) if one.differs else escape(one.new) for one in stretches)
    return Markup(was), Markup(now)


def edited_text(old: str, new: str) -> Markup:
    """Return one text with the removed and the added words marked. Long stretches of unchanged lines are left out."""
    return Markup("".join(_edited_parts(old.splitlines(), new.splitlines())))


def _edited_parts(old: list[str], new: list[str]) -> Iterator[str]:
    shown_to = 0
    for group in SequenceMatcher(None, old, new, False).get_grouped_opcodes(CONTEXT_LINES):
        yield _gap(group[0][3] - shown_to)
        for _, old_start, old_end, new_start, new_end in group:
            was, now = (
                "".join(f"{line}\n" for line in lines) for lines in (old[old_start:old_end], new[new_start:new_end])
            )
            for one in compare_words(was, now):
                yield _marked("del", one.old) + _marked("ins", one.new) if one.differs else escape(one.new)
        shown_to = group[-1][4]
    yield _gap(len(new) - shown_to)


def _gap(lines: int) -> str:
    return f'<span class="gap">{pluralize(lines, "unchanged line")}</span>' if lines else ""
