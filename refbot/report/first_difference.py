"""Finds where two texts start to differ."""

from collections.abc import Sequence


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
