"""Fisher's exact test, against a count of every arrangement."""

from itertools import combinations, product

import pytest

from refbot.core.noise.permutation import fisher


@pytest.mark.parametrize(("past", "fresh"), [(1, 1), (3, 6), (7, 2), (7, 6)])
def test_fisher_counts_what_enumeration_counts(past, fresh):
    for past_bad, fresh_bad in product(range(past + 1), range(fresh + 1)):
        # The first `fresh` positions are the fresh results.
        arrangements = list(combinations(range(past + fresh), past_bad + fresh_bad))
        as_extreme = [bad for bad in arrangements if sum(position < fresh for position in bad) >= fresh_bad]
        assert fisher(past_bad, past, fresh_bad, fresh) == pytest.approx(len(as_extreme) / len(arrangements))
