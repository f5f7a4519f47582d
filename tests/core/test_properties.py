"""What must hold for any scores."""

from itertools import combinations, product
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec.structs import replace

from bench.noise import measure, misses
from bench.rules import RULE_GOALS, measure_rules
from bench.simulation import ORIGIN, Setting, System, calls_per_case
from refbot.references.build import build_reference
from refbot.references.candidate import median
from refbot.store import references
from refbot.verdict.compare import Measures, compare, compare_with_reference
from refbot.verdict.noise.figures import tails
from refbot.verdict.sides import Side, side_of

systems = st.builds(
    lambda cases, borderline, graded, seed: System.drawn(Setting(cases, borderline, graded), Random(seed)),
    st.integers(1, 12),
    st.sampled_from([0, 0.4, 0.9]),
    st.booleans(),
    st.integers(),
)


def runs_of(system, number):
    return [system.changed({}).run(f"run-{index}") for index in range(number)]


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
        assert compare_with_reference(reference, Side(replay, never_asked)).verdict == "unchanged"
    itself = replace(median(runs).run, id="again", live=False)
    assert set(compare_with_reference(reference, Side(itself, never_asked)).cases.values()) == {"unchanged"}


def never_asked(cases, number):
    raise AssertionError(f"Look {number} at {cases} was asked for.")


@given(systems, st.floats(0, 1))
def test_a_fixed_case_and_a_broken_one_need_the_same_evidence(system, fall):
    old, new = system, system.changed({case: chances[0] * fall for case, chances in system.chances.items()}, "new")

    def upside_down(one):
        def flip(results):
            return {c: replace(r, scores={n: 1 - s for n, s in r.scores.items()}) for c, r in results.items()}

        return Side(replace(one.run(), cases=flip(one.run().cases)), lambda cases, n: flip(one.ask(cases, n)))

    assume(not system.setting.graded)  # A graded check's threshold is not in the middle.
    result = compare(old.side(), new.side(), Measures(figures=False))
    mirrored = compare(upside_down(old), upside_down(new), Measures(figures=False))
    assert (mirrored.fixed, mirrored.broke) == (result.broke, result.fixed)


@given(systems, st.floats(0, 1))
def test_the_looks_that_were_taken_give_the_same_verdict_again(system, fall):
    reference = system.reference()
    old, new = system, system.changed({case: chances[0] * fall for case, chances in system.chances.items()}, "new")
    decision, calls = new.pull_request(old, reference), calls_per_case(old, new)
    assert (new.pull_request(old, reference), calls_per_case(old, new)) == (decision, calls)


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
    assert compare_with_reference(mixed, side_of(other)) == compare_with_reference(reference, side_of(run))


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
    [Setting(20), *(Setting(50, runs=runs, gate="balance") for runs in (7, 0))],
    ids=lambda setting: f"{setting.cases} cases and {setting.runs} runs",
)
@pytest.mark.slow
def test_the_gate_keeps_its_promises_on_the_seeded_benchmark(setting):
    assert misses(setting, measure(setting, 0.3)) == []


@pytest.mark.slow
def test_contracts_must_pass_cases_and_a_coin_toss_are_judged_rightly_on_the_seeded_benchmark():
    found = measure_rules(7, 0.4)
    assert [name for name, (least, most) in RULE_GOALS.items() if not least <= found[name] <= most] == []
