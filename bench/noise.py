"""`make bench-noise`: how often the gate raises a false alarm, and how often it finds a real fall. Seeded."""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from bench.blame import HUNK_COUNTS, measure_blame
from bench.edits import EDITS, edit_misses, measure_edits, measure_unpromoted
from bench.edits import SIZES as EDIT_SIZES
from bench.real_runs import measure_real_runs
from bench.rules import RULE_GOALS, measure_rules
from bench.simulation import CHECKS, HOPELESS, STEADY, Setting, System, calls_per_case
from refbot.core.errors import Exit

GATES = ("strict", "balance")
SIZES = (20, 50, 200, 1000)
TRIALS = {20: 1000, 50: 1000, 200: 400, 1000: 200}
TRIALS_PER_REFERENCE = 2
FALL = 0.78 / 0.91
SHIFTED_SHARE = 0.2
USUAL = [Setting(n, runs=runs, gate=gate) for gate in GATES for runs in (7, 3, 0) for n in SIZES]
OTHERS = [
    *(Setting(n, base_moved=True) for n in SIZES),
    *(Setting(n, share) for share in (0.02, 0.4) for n in SIZES),
    *(Setting(n, share, graded=True) for share in (0.02, 0.15, 0.4) for n in SIZES[:3]),
    *(Setting(n, samples=5, correlation=0.15) for n in SIZES[:3]),
]


def shifted(system: System) -> System:
    """Return the system after a change at the provider: a fall on the first check, and new chances for some cases."""
    other = System.drawn(replace(system.setting, borderline=0.3, hopeless=0.4), system.dice).chances
    chances = {
        case: other[case] if system.dice.random() < SHIFTED_SHARE else [own[0] * FALL, *own[1:]]
        for case, own in system.chances.items()
    }
    return replace(system.changed({}), chances=chances)


def measure(setting: Setting, scale: float = 1, seed: str = "") -> dict[str, float]:
    """Return how pull requests fare: a rewording, the same after a shift, one broken case, and a fall."""
    dice, seen = Random(repr(setting) + seed), Counter[str]()
    trials = max(1, round(scale * TRIALS[setting.cases]))
    for trial in range(trials):
        if trial % TRIALS_PER_REFERENCE == 0:
            system = System.drawn(setting, dice)
            reference = system.reference()
        base, head = system.changed({}), system.changed({}, "new")
        seen.update(alarm=head.pull_request(base, reference).exit_code != Exit.FINE, calls=calls_per_case(head, base))
        today = shifted(system)
        base = today.changed(
            {}, looks={} if reference and not setting.base_moved else {(c, 0): r for c, r in base.run().cases.items()}
        )
        seen.update(shifted=today.changed({}, "new").pull_request(base, reference).exit_code != Exit.FINE)
        victim = dice.choice([case for case, chances in system.chances.items() if chances[0] == STEADY])
        trade = system.changed({victim: HOPELESS}, "new").pull_request(system.changed({}), reference).trade
        fallen = system.changed({case: chances[0] * FALL for case, chances in system.chances.items()}, "new")
        is_caught = fallen.pull_request(system.changed({}), reference).exit_code == Exit.BLOCKED
        seen.update(named=victim in trade.broken_cases, fall=is_caught)
    return {name: total / trials for name, total in seen.items()}


def measure_nightly(setting: Setting, scale: float = 1, seed: str = "") -> dict[str, float]:
    """Return the same for live runs, where only the reference can be compared with."""
    dice, seen = Random(f"nightly {setting}{seed}"), Counter[str]()
    trials = max(1, round(scale * TRIALS[setting.cases]))
    for trial in range(trials):
        if trial % TRIALS_PER_REFERENCE == 0:
            system = System.drawn(setting, dice)
            reference = system.reference()
        same = system.changed({})
        seen.update(alarm=same.nightly(reference).exit_code != Exit.FINE, calls=calls_per_case(same))
        passed = reference.run(reference.median).cases
        seen.update(flip=any(r.scores[n] < passed[c].scores[n] for c, r in same.run().cases.items() for n in CHECKS))
        victim = dice.choice([case for case, chances in system.chances.items() if chances[0] == STEADY])
        fallen = system.changed({case: chances[0] * FALL for case, chances in system.chances.items()})
        seen.update(
            named=victim in system.changed({victim: HOPELESS}).nightly(reference).trade.broken_cases,
            fall=fallen.nightly(reference).exit_code == Exit.BLOCKED,
        )
    return {name: total / trials for name, total in seen.items()}


def misses(setting: Setting, found: dict[str, float]) -> list[str]:
    """Return the promises about pull requests that these results break."""
    usual = setting in USUAL
    least_fall = {7: {20: 0.5, 50: 0.876}, 3: {20: 0.35, 50: 0.81}}.get(setting.runs)
    kept = {
        "false alarms": max(found["alarm"], found["shifted"]) <= 0.05,
        "one case named": found["named"] >= 0.95,
        "the fall caught": not (usual and least_fall) or found["fall"] >= least_fall.get(setting.cases, 0.99),
        "calls per case": not usual or found["calls"] <= (1.8 if setting.runs == 7 else 3.0),
    }
    return [f"{name} at {setting}" for name, holds in kept.items() if not holds]


def _row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def _head(*cells: str) -> None:
    _row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def _pull_requests(pool: ProcessPoolExecutor, scale: float, seed: str, settings: list[Setting], name) -> list[str]:
    missed = []
    for setting, found in zip(settings, pool.map(partial(measure, scale=scale, seed=seed), settings), strict=True):
        shares = (f"{found[key]:.1%}" for key in ("alarm", "shifted", "named", "fall"))
        _row(*name(setting), f"{setting.cases:,}", *shares, f"{found['calls']:.2f}")
        missed += misses(setting, found)
    return missed


_COLUMNS = ("Cases", "False alarms", "After a shift", "One case named", "Fall caught", "Calls per case")


def usual_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    _head("Gate", "Runs", *_COLUMNS)
    return _pull_requests(pool, scale, seed, USUAL, lambda one: (one.gate, str(one.runs or "none")))


def others_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    def name(one: Setting) -> tuple[str, str]:
        if one.base_moved:
            return "after a merge", f"{one.borderline:.0%}"
        if one.correlation:
            return "correlated", f"{one.borderline:.0%}"
        return "graded" if one.graded else "binary", f"{one.borderline:.0%}"

    _head("Scores", "Borderline", *_COLUMNS)
    return _pull_requests(pool, scale, seed, OTHERS, name)


def nightly_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    _head("Runs", "Cases", "False alarms", "One case named", "Fall caught", "Calls per case", "Any flip: false alarms")
    settings, missed = [Setting(n, runs=runs) for runs in (7, 3) for n in SIZES], []
    for one, found in zip(settings, pool.map(partial(measure_nightly, scale=scale, seed=seed), settings), strict=True):
        shares = (f"{found[key]:.1%}" for key in ("alarm", "named", "fall"))
        _row(str(one.runs), f"{one.cases:,}", *shares, f"{found['calls']:.2f}", f"{found['flip']:.0%}")
        if one.runs == 7 and (found["alarm"] > 0.05 or found["named"] < 0.95):
            missed.append(f"live runs at {one}")
    return missed


def rules_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    _head("The change", *(f"Red with {runs or 'no'} runs" for runs in (7, 3, 0)))
    results, missed = list(pool.map(partial(measure_rules, scale=scale, seed=seed), (7, 3, 0))), []
    for name, (least, most) in RULE_GOALS.items():
        _row(name, *(f"{found[name]:.1%}" for found in results))
        if not all(least <= found[name] <= most for found in results):
            missed.append(name)
    return missed


def edits_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    results = dict(zip(EDIT_SIZES, pool.map(partial(measure_edits, scale=scale, seed=seed), EDIT_SIZES), strict=True))
    _row("The edit", *(f"Passes at {cases:,} cases" for cases in results), "Calls per case")
    print("|---|" + "--:|" * (len(results) + 1))
    for name in EDITS:
        calls = [found[name][1] for found in results.values()]
        _row(name, *(f"{found[name][0]:.1%}" for found in results.values()), f"{min(calls):.1f} to {max(calls):.1f}")
    return [miss for cases, found in results.items() for miss in edit_misses(cases, found)]


def unpromoted_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    print("| Gate | False alarms with 20 unpromoted cases |\n|---|--:|")
    results = dict(zip(GATES, pool.map(partial(measure_unpromoted, scale=scale, seed=seed), GATES), strict=True))
    for gate, alarms in results.items():
        _row(gate, f"{alarms:.1%}")
    return [f"unpromoted cases under {gate}" for gate, alarms in results.items() if alarms >= 0.05]


def real_runs_table(pool: ProcessPoolExecutor, _scale: float, seed: str) -> list[str]:
    file = Path(os.environ.get("REFBOT_SHARED", ""), "data/repeated-runs.json")
    if not file.is_file():
        print("The real runs were skipped, because REFBOT_SHARED does not name the folder with the public data.")
        return []
    print("| Gate | False alarms | From the floor | From the floor, if one run decided |\n|---|--:|--:|--:|")
    results = dict(zip(GATES, pool.map(partial(measure_real_runs, file, seed=seed), GATES), strict=True))
    for gate, found in results.items():
        _row(gate, *(f"{share:.1%}" for share in found.values()))
    return [f"real runs under {gate}" for gate, found in results.items() if found["alarm"] > 0.05]


def blame_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    print("| Hunks | Harmful hunk named | A harmless hunk named | Calls |\n|--:|--:|--:|--:|")
    results = dict(zip(HUNK_COUNTS, pool.map(partial(measure_blame, scale=scale, seed=seed), HUNK_COUNTS), strict=True))
    for hunks, found in results.items():
        _row(str(hunks), f"{found['right']:.1%}", f"{found['wrong']:.1%}", f"{found['calls']:.0f}")
    return [
        f"blame with {hunks} hunks" for hunks, found in results.items() if found["right"] < 0.9 or found["wrong"] > 0.05
    ]


TABLES = {
    "usual": usual_table,
    "others": others_table,
    "nightly": nightly_table,
    "rules": rules_table,
    "edits": edits_table,
    "unpromoted": unpromoted_table,
    "real": real_runs_table,
    "blame": blame_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the trials to run")
    parser.add_argument("--seed", default="", help="any word, to draw other systems than those in the manual")
    parser.add_argument("--only", choices=TABLES, action="append", help="print only this table")
    arguments, missed = parser.parse_args(), []
    with ProcessPoolExecutor() as pool:
        for name in arguments.only or TABLES:
            missed += TABLES[name](pool, arguments.scale, arguments.seed)
            print()
    raise SystemExit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
