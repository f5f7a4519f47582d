"""`make bench-noise`: how often the gate raises a false alarm, and how often it finds a real fall. Seeded."""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

from bench.blame import HUNK_COUNTS, measure_blame
from bench.edits import EDITS, edit_misses, measure_edits, measure_unpromoted
from bench.edits import SIZES as EDIT_SIZES
from bench.real_runs import measure_real_runs
from bench.simulation import HOPELESS, STEADY, Setting, System
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run

GATES = ("strict", "balance")
SIZES = (20, 50, 200, 1000)
TRIALS = {20: 1000, 50: 1000, 200: 400, 1000: 200}
TRIALS_PER_REFERENCE = 4
FALL = 0.78 / 0.91
FLOOR_MARGIN = 0.05
SETTINGS = [
    *(Setting(n, share, graded) for graded in (False, True) for share in (0.02, 0.15, 0.4) for n in SIZES),
    *(Setting(n, runs=3) for n in SIZES),
    *(Setting(n, samples=5, correlation=0.15) for n in SIZES[:3]),
]


def baselines(reference: Reference, run: Run) -> dict[str, bool]:
    """Any case that passed and now fails; and a floor just under each check's mean."""
    rules = {rule.name: rule for rule in run.setup.rules}
    cells = ((case, name, cell) for case, row in reference.cases.items() for name, cell in row.checks.items())
    means = zip(reference.figures, run.figures, strict=True)
    return {
        "flip": any(cell.verdict == "pass" and not rules[n].passes(run.cases[c].scores[n]) for c, n, cell in cells),
        "floor": any((now.value or 0) < (was.value or 0) - FLOOR_MARGIN for was, now in means),
    }


def measure(setting: Setting, scale: float = 1, seed: str = "") -> dict[str, float]:
    dice, seen = Random(repr(setting) + seed), Counter[str]()
    references = max(1, round(scale * TRIALS[setting.cases] / TRIALS_PER_REFERENCE))
    for _ in range(references):
        system = System.drawn(setting, dice)
        reference = system.reference()
        for _ in range(TRIALS_PER_REFERENCE):
            same = system.changed({})
            run, comparison = same.against(reference)
            seen.update(
                alarm=comparison.verdict in ("worse", "unjudged"), calls=same.calls, **baselines(reference, run)
            )
        for _ in range(TRIALS_PER_REFERENCE // 2):
            victim = dice.choice([case for case, chances in system.chances.items() if chances[0] == STEADY])
            run, comparison = system.changed({victim: HOPELESS}).against(reference)
            seen.update(
                named=2 * (comparison.cases[victim] == "worse"), floor_named=2 * baselines(reference, run)["floor"]
            )
            fallen = system.changed({case: chances[0] * FALL for case, chances in system.chances.items()})
            seen.update(fall=2 * (fallen.against(reference)[1].verdict == "worse"))
    seen["calls"] /= setting.cases * setting.samples  # type: ignore[assignment]
    return {name: total / references / TRIALS_PER_REFERENCE for name, total in seen.items()}


def misses(setting: Setting, found: dict[str, float]) -> list[str]:
    """The promises, which are made for a reference of seven runs."""
    usual = setting == Setting(setting.cases)
    kept = {
        "false alarms": found["alarm"] <= 0.05,
        "one case named": found["named"] >= 0.95 or setting.runs < 7,
        "the fall caught": not usual or found["fall"] >= {20: 0, 50: 0.85}.get(setting.cases, 0.99),
        "calls per case": not usual or found["calls"] <= 1.4,
    }
    return [f"{name} at {setting}" for name, holds in kept.items() if not holds]


def _kind(setting: Setting) -> str:
    if setting.graded:
        return "graded"
    if setting.runs == 3:
        return "3 runs"
    return "correlated" if setting.correlation else "binary"


def _row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def unchanged_table(pool: ProcessPoolExecutor, scale: float, seed: str) -> list[str]:
    print("| Scores | Borderline | Cases | False alarms | One case named | Fall caught | Calls per case |", end="")
    print(" Any flip: false alarms | Floor: false alarms | Floor: red on one case |\n|---|" + "--:|" * 9)
    missed = []
    for setting, found in zip(SETTINGS, pool.map(partial(measure, scale=scale, seed=seed), SETTINGS), strict=True):
        cells = [_kind(setting), f"{setting.borderline:.0%}", f"{setting.cases:,}", f"{found['alarm']:.1%}"]
        cells += [f"{found['named']:.1%}", f"{found['fall']:.1%}", f"{found['calls']:.2f}"]
        _row(*cells, *(f"{found[name]:.0%}" for name in ("flip", "floor", "floor_named")))
        missed += misses(setting, found)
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
    "unchanged": unchanged_table,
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
