"""How often blame names the one harmful hunk of a simulated edit, and what that costs."""

from collections import Counter
from random import Random

from bench.simulation import HOPELESS, STEADY, Setting, System
from refbot.blame.hunks import Hunk
from refbot.blame.search import find_blame

HUNK_COUNTS = (2, 4, 6, 8)
TRIALS = 200
CASES = 100
JITTER = 0.15  # Every hunk, harmless or not, shifts each borderline case's chance by up to this much.


def measure_blame(hunks: int, scale: float = 1, seed: str = "") -> dict[str, float]:
    """Return the shares of trials that name the harmful hunk and a harmless one, and the mean calls of blame.

    One hunk breaks 2 to 8 steady cases, and another fixes up to 4. A trial in which the gate sees no broken case
    counts as not naming the hunk.
    """
    dice, seen, trials = Random(f"blame {hunks}{seed}"), Counter[str](), max(1, round(TRIALS * scale))
    for _ in range(trials):
        seen.update(_trial(System.drawn(Setting(CASES, gate="balance"), dice), hunks, dice))
    return {name: seen[name] / trials for name in ("right", "wrong", "calls")}


def _trial(system: System, hunks: int, dice: Random) -> dict[str, int]:
    chances = {case: own[0] for case, own in system.chances.items()}
    steady, hopeless = ([case for case in chances if chances[case] == chance] for chance in (STEADY, HOPELESS))
    harmful, helpful = dice.sample(range(hunks), 2)
    broken, mended = dice.sample(steady, dice.randint(2, 8)), hopeless[: dice.randint(0, 4)]
    shifts = {
        c: [dice.uniform(-JITTER, JITTER) for _ in range(hunks)] for c in chances if c not in (*steady, *hopeless)
    }

    def without(undone: frozenset[int]) -> System:
        kept = [index for index in range(hunks) if index not in undone]
        moved = {c: min(0.99, max(0.01, chances[c] + sum(own[index] for index in kept))) for c, own in shifts.items()}
        moved |= dict.fromkeys(broken if harmful in kept else (), HOPELESS)
        return system.changed(moved | dict.fromkeys(mended if helpful in kept else (), STEADY), edit="new")

    reference, systems = system.reference(), {frozenset(): without(frozenset())}
    trade = systems[frozenset()].pull_request(system, reference).trade
    for_the_gate = len(systems[frozenset()].looks)

    def side_without(undone, cases):
        return systems.setdefault(undone, without(undone)).side(cases)

    effects = find_blame([Hunk(())] * hunks, trade, side_without).effects
    calls = sum(len(one.looks) for one in systems.values()) - for_the_gate
    named = {index for index, effect in enumerate(effects) if effect.broke}
    return {"right": harmful in named, "wrong": bool(named - {harmful}), "calls": calls}
