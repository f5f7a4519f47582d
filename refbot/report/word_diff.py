"""Finds where two texts start to differ, and in which words."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

MAX_WORDS = 10_000  # A longer stretch is marked as a whole, because comparing it would take too long.
# A Chinese or Japanese character, a word or a sign, each with the spaces after it.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:['-][^\W\u3040-\u9fff]+)*|\S)\s*|\s+")


def from_first_difference(old: str, new: str, width: int) -> tuple[str, str]:
    """Return both texts on one line, from shortly before their first difference if `width` would hide it."""
    old, new = " ".join(old.split()), " ".join(new.split())
    same = common_prefix_length(old, new)
    if old == new or same <= width // 2 or max(len(old), len(new)) <= width:
        return old, new
    start = same - width // 4
    start = old.find(" ", start, same) + 1 or start
    return f"…{old[start:]}", f"…{new[start:]}"


def common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Return how many characters or words are the same at the start of both."""
    for index, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return index
    return min(len(one), len(other))


class Stretch(NamedTuple):
    """A part of the old text, and the part of the new text in its place."""

    old: str
    new: str
    differs: bool


def compare_words(old: str, new: str) -> list[Stretch]:
    """Return both texts, split into stretches that are the same or differ. Spaces and line breaks are ignored."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    was, now = [word.rstrip() for word in old_words], [word.rstrip() for word in new_words]
    start = common_prefix_length(was, now)
    end = common_prefix_length(was[start:][::-1], now[start:][::-1])
    was, now = was[start : len(was) - end], now[start : len(now) - end]
    blocks = [(0, 0, start)]
    if max(len(was), len(now)) <= MAX_WORDS:
        blocks += [(start + left, start + right, size) for left, right, size in _common_runs(was, now)]
    blocks.append((start + len(was), start + len(now), end))
    stretches, old_at, new_at = [], 0, 0
    for left, right, size in blocks:
        stretches.append(Stretch("".join(old_words[old_at:left]), "".join(new_words[new_at:right]), True))
        old_at, new_at = left + size, right + size
        stretches.append(Stretch("".join(old_words[left:old_at]), "".join(new_words[right:new_at]), False))
    return [stretch for stretch in stretches if stretch.old or stretch.new]


def _common_runs(was: list[str], now: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield where each run of two or more common words starts on each side, and its length.

    Pairs of words are compared. One common word in a rewritten sentence is chance, and difflib would ignore
    the frequent single words of a repetitive text.
    """
    old_at = new_at = 0
    for left, right, pairs in SequenceMatcher(None, list(pairwise(was)), list(pairwise(now))).get_matching_blocks():
        if pairs:
            overlap = max(0, old_at - left, new_at - right)
            yield left + overlap, right + overlap, pairs + 1 - overlap
            old_at, new_at = left + pairs + 1, right + pairs + 1
