"""How the rules beside the comparison judge simulated changes: contracts, `must_pass` cases, and a coin toss."""

from collections import Counter
from random import Random

from bench.simulation import STEADY, Setting, System
from refbot.core.errors import Exit

CASES = 60
TRIALS = 600
# The least and the most that the share of red verdicts may be.
RULE_GOALS = {
    "is harmless, and 1 reply in 200 breaks a contract": (0, 0.05),
    "takes a contract's breaches from 0.5% to 8%": (0.9, 1),
    "makes a `must_pass` case fail 4 times in 5": (0.95, 1),
    "is harmless, and one case is a coin toss": (0, 0.05),
}


def measure_rules(runs: int, scale: float = 1, seed: str = "") -> dict[str, float]:
    """Return the share of red verdicts for each change, on an otherwise steady suite under `gate: strict`."""
    dice, red, trials = Random(f"rules {runs}{seed}"), Counter[str](), max(1, round(TRIALS * scale))
    for _ in range(trials):
        system = System.drawn(Setting(CASES, borderline=0, runs=runs), dice).changed({"0": STEADY})
        flaky, required = system.changed({}, breach_rate=0.005), system.changed({}, tags={"0": ("must_pass",)})
        coin = system.changed({"0": 0.5})
        changes = [
            (flaky, flaky.changed({}, "new")),
            (flaky, flaky.changed({}, "new", breach_rate=0.08)),
            (required, required.changed({"0": 0.2}, "new")),
            (coin, coin.changed({}, "new")),
        ]
        for name, (base, head) in zip(RULE_GOALS, changes, strict=True):
            red[name] += head.pull_request(base.changed({}), base.reference()).exit_code != Exit.FINE
    return {name: red[name] / trials for name in RULE_GOALS}
