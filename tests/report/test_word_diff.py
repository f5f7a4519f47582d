"""The marks on the words in which two replies differ."""

import random

from hypothesis import given
from hypothesis import strategies as st

from refbot.report.word_diff import compare_words

TEXTS = st.lists(st.sampled_from(["a ", "b ", "c\n", ",", " ", "語"]), max_size=30).map("".join)


@given(TEXTS, TEXTS)
def test_no_text_is_lost_and_every_unmarked_stretch_is_the_same(old, new):
    stretches = compare_words(old, new)
    assert ("".join(one.old for one in stretches), "".join(one.new for one in stretches)) == (old, new)
    assert all("".join(one.old.split()) == "".join(one.new.split()) for one in stretches if not one.differs)


def test_scattered_edits_in_a_repetitive_text_are_marked_one_by_one():
    old = random.Random(1).choices([f"word{number}" for number in range(20)], k=400)
    new = ["edited" if position % 100 == 50 else word for position, word in enumerate(old)]
    marked = [one.new for one in compare_words(" ".join(old), " ".join(new)) if one.differs]
    assert marked == ["edited "] * 4
