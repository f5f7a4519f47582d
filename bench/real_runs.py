"""False alarms on published repeated runs of real, unchanged models."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

from bench.simulation import ORIGIN, Setting, System
from refbot.core.errors import Exit
from refbot.references.build import build_reference
from refbot.verdict.noise.cases import MAX_LOOKS

FLOOR_MARGIN = 0.02
TRIALS = 20


@dataclass
class Replayed(System):
    """A system whose n-th look at a case is the answer in the n-th of some published runs."""

    runs: tuple[str, ...] = ()

    def score(self, case: str, check: int, number: int) -> float:
        return 1.0 if check else float(self.runs[number][int(case)])


def measure_real_runs(file: Path, gate: str, seed: str = "") -> dict[str, float]:
    """Return the share of false alarms: in all, from floors, and from floors if one run decided.

    Each trial shuffles a system's runs. The first is a harmless rewording's, and the others are the reference.
    A system has only 4 to 10 runs, so each second look is one of them, drawn at random, the judged one included.
    The floor is 0.02 under the mean of all runs.
    """
    dice, seen = Random(f"real runs {seed}"), Counter[str]()
    for published in json.loads(file.read_text())["systems"].values():
        runs = published["runs"]
        mean = sum(run.count("1") for run in runs) / len(runs) / len(runs[0])
        setting = Setting(len(runs[0]), gate=gate, floor=round(mean - FLOOR_MARGIN, 4))
        for _ in range(TRIALS):
            judged, *others = dice.sample(runs, len(runs))
            cases = {str(number): [] for number in range(setting.cases)}
            past = [Replayed(setting, dice, cases, runs=(run,)).run(str(n)) for n, run in enumerate(others)]
            head = Replayed(setting, dice, cases, "new", runs=(judged, *dice.choices(runs, k=MAX_LOOKS + 1)))
            base = Replayed(setting, dice, cases, runs=tuple(dice.choices(runs, k=MAX_LOOKS + 2)))
            decision = head.pull_request(base, build_reference(past, [], ORIGIN.at))
            on_floor = "floor" in decision.blocking_kinds
            seen.update(
                trials=1,
                alarm=decision.exit_code != Exit.FINE,
                floor=on_floor,
                once=on_floor or bool(decision.cleared_floors),
            )
    return {name: seen[name] / seen["trials"] for name in ("alarm", "floor", "once")}
