"""What must hold for any scores."""

from itertools import combinations, product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.noise import measure, misses
from bench.simulation import ORIGIN, Setting, System
from refbot.core.compare import compare, stored_looks
from refbot.core.median import median
from refbot.core.noise.permutation import tails
from refbot.core.promotion.build import build_reference
from refbot.store import references

systems = st.builds(
    lambda cases, borderline, graded, seed: System.drawn(Setting(cases, borderline, graded), Random(seed)),
    st.integers(1, 12),
    st.sampled_from([0, 0.4, 0.9]),
    st.booleans(),
    st.integers(),
)


def runs_of(system, number):
    return [system.run(f"run-{index}")[1] for index in range(number)]


def shuffled(items, dice):
    return dice.sample(list(items), len(items))


def reordered(run, dice):
    return replace(run, cases=dict(shuffled(run.cases.items(), dice)))


@given(systems, st.integers(1, 8))
def test_a_run_never_differs_from_itself(system, number):
    runs = runs_of(system, number)
    reference = build_reference(runs, [], ORIGIN.at)
    for run in runs:
        replay = replace(run, id="replay", live=False)
        comparison, looks = compare(reference, replay, stored_looks(replay))
        assert (comparison.verdict, looks) == ("unchanged", [])
    itself = replace(median(runs).run, id="again")
    assert set(compare(reference, itself, stored_looks(itself))[0].cases.values()) == {"unchanged"}


@given(systems, st.floats(0, 1), st.randoms(use_true_random=False))
def test_the_order_of_cases_runs_and_replies_changes_no_verdict(system, fall, dice):
    runs = runs_of(system, 7)
    changed = system.changed({case: chances[0] * fall for case, chances in system.chances.items()})
    run, *looks = runs_of(changed, 22)
    run = replace(run, id="new", second_looks=[look.cases for look in looks])
    reference = build_reference(runs, [], ORIGIN.at)
    mixed = build_reference([reordered(one, dice) for one in shuffled(runs, dice)], [], ORIGIN.at)
    other = replace(reordered(run, dice), second_looks=[reordered(look, dice).cases for look in looks])
    assert references.encode(mixed) == references.encode(reference)
    assert compare(mixed, other, stored_looks(other))[0] == compare(reference, run, stored_looks(run))[0]


@given(systems)
def test_a_reference_reads_back_as_it_was_written(system):
    reference = build_reference(runs_of(system, 3), [], ORIGIN.at)
    read = references.parse(references.encode(reference), "reference.json")
    assert (read, read.intact) == (reference, True)


@given(
    st.lists(st.lists(st.sampled_from([0, 0.25, 1]), min_size=4, max_size=4), min_size=1, max_size=4), st.integers(1, 2)
)
def test_the_permutation_test_counts_what_enumeration_counts(pools, new):
    totals = [sum(map(sum, drawn)) for drawn in product(*(combinations(pool, new) for pool in pools))]
    observed = sum(sum(pool[:new]) for pool in pools)
    expected = (sum(t <= observed for t in totals) / len(totals), sum(t >= observed for t in totals) / len(totals))
    assert tails([(pool[new:], pool[:new]) for pool in pools]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "setting",
    [
        Setting(20),
        pytest.param(Setting(50), marks=pytest.mark.slow),
        pytest.param(Setting(50, 0.4, True), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_noise_rule_keeps_its_promises_on_the_seeded_benchmark(setting):
    assert misses(setting, measure(setting, 0.3 if setting.cases == 20 else 1)) == []
