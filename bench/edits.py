"""How the gate judges simulated edits under `gate: balance`, and how often it raises a false alarm on real runs."""

from collections import Counter
from dataclasses import replace
from random import Random

from bench.simulation import HOPELESS, STEADY, Setting, System, calls_per_case
from refbot.core.errors import Exit

SIZES = (50, 300, 1000)
TRIALS = {50: 400, 300: 200, 1000: 100}
TRIALS_PER_REFERENCE = 4
HOPELESS_SHARE = 0.25  # Enough cases fail for an edit to fix 16% of the suite.
# Each edit gives the number of cases that it fixes and breaks, from the size of the suite.
EDITS = {
    "fixes 16%, breaks 4%": lambda n: (round(0.16 * n), round(0.04 * n)),
    "fixes 4%, breaks 10%": lambda n: (round(0.04 * n), round(0.10 * n)),
    "fixes none, breaks 5": lambda n: (0, 5),
    "fixes 6%, breaks 6%": lambda n: (round(0.06 * n), round(0.06 * n)),
    "changes nothing": lambda n: (0, 0),
}


def edited(system: System, fixes: int, breaks: int) -> System | None:
    """Return the system under a new prompt that fixes and breaks this many steady cases, if it has so many."""
    failing, passing = ([c for c, own in system.chances.items() if own[0] == chance] for chance in (HOPELESS, STEADY))
    if len(failing) < fixes or len(passing) < breaks:
        return None
    moved = dict.fromkeys(system.dice.sample(failing, fixes), STEADY)
    return system.changed(moved | dict.fromkeys(system.dice.sample(passing, breaks), HOPELESS), edit="new")


def measure_edits(cases: int, scale: float = 1, seed: str = "") -> dict[str, tuple[float, float]]:
    """Return, for each edit, the share of trials that pass and the calls for each case."""
    setting = Setting(cases, gate="balance", hopeless=HOPELESS_SHARE)
    dice, passed, calls, trials = Random(f"edits {cases}{seed}"), Counter[str](), Counter[str](), Counter[str]()
    for _ in range(max(1, round(scale * TRIALS[cases] / TRIALS_PER_REFERENCE))):
        system = System.drawn(setting, dice)
        reference = system.reference()
        for name, size in EDITS.items():
            for _ in range(TRIALS_PER_REFERENCE):
                new = edited(system, *size(cases))
                if new:
                    base = system.changed({})
                    passed[name] += new.pull_request(base, reference).exit_code == Exit.FINE
                    calls[name] += calls_per_case(new, base)
                    trials[name] += 1
    return {name: (passed[name] / trials[name], calls[name] / trials[name]) for name in EDITS}


def edit_misses(cases: int, found: dict[str, tuple[float, float]]) -> list[str]:
    """Return the promises about edits that these results break."""
    kept = {name: found[name][0] <= 0.05 for name in ("fixes 4%, breaks 10%", "fixes none, breaks 5")}
    passes, calls = found["fixes 16%, breaks 4%"]
    kept["fixes 16%, breaks 4%"] = passes >= 0.95 and calls <= 3.5
    return [f"{name} at {cases} cases" for name, holds in kept.items() if not holds]


def measure_unpromoted(gate: str, scale: float = 1, seed: str = "") -> float:
    """Return the false alarms of a rewording that changes nothing, where 20 of 70 cases came after the reference."""
    dice, alarms, trials = Random(f"unpromoted {gate}{seed}"), 0, max(1, round(600 * scale))
    for _ in range(trials):
        system = System.drawn(Setting(70, gate=gate), dice)
        reference = replace(system, chances=dict(list(system.chances.items())[:50])).reference()
        alarms += system.changed({}, edit="new").pull_request(system, reference).exit_code != Exit.FINE
    return alarms / trials
