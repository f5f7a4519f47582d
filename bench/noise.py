"""`make bench-noise`: how often the noise rule cries wolf, and how often it sees one. Seeded."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random

from bench.simulation import HOPELESS, STEADY, Setting, System
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the trials to run")
    parser.add_argument("--seed", default="", help="any word, to draw other systems than those in the manual")
    missed = []
    print("| Scores | Borderline | Cases | False alarms | One case named | Fall caught | Calls per case |", end="")
    print(" Any flip: false alarms | Floor: false alarms | Floor: red on one case |\n|---|" + "--:|" * 9)
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(measure, **vars(parser.parse_args())), SETTINGS)
        for setting, found in zip(SETTINGS, results, strict=True):
            kind = (
                "graded"
                if setting.graded
                else "3 runs"
                if setting.runs == 3
                else "correlated"
                if setting.correlation
                else "binary"
            )
            cells = [kind, f"{setting.borderline:.0%}", f"{setting.cases:,}", f"{found['alarm']:.1%}"]
            cells += [f"{found['named']:.1%}", f"{found['fall']:.1%}", f"{found['calls']:.2f}"]
            cells += [f"{found[name]:.0%}" for name in ("flip", "floor", "floor_named")]
            print("| " + " | ".join(cells) + " |", flush=True)
            missed += misses(setting, found)
    raise SystemExit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
