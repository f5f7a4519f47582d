"""What a command is about to spend."""

from collections.abc import Sequence
from dataclasses import dataclass

from refbot.core.records.replies import Reply, Usage
from refbot.core.targets import AnyTarget, CommandTarget, ModelTarget
from refbot.core.text import as_text
from refbot.report import formatting
from refbot.store import recordings
from refbot.suite.model import Case, Target
from refbot.usecases.job import Job
from refbot.wording import pluralize

CHARACTERS_PER_TOKEN = 4
REPLY_TOKENS = 200  # where neither recordings nor a token limit say better
JUDGE_PROMPT_TOKENS = 150


@dataclass(frozen=True)
class Estimate:
    target: str
    calls: int
    cost: float | None

    def __str__(self) -> str:
        cost = "an unknown cost" if self.cost is None else f"about {formatting.money(self.cost)}"
        return f"{self.target}: {pluralize(self.calls, 'call')} at {cost}, and second looks if scores move."


def calls(target: Target, cases: Sequence[Case], runs: int) -> int:
    """An application counts as one call for each case, though it may make more."""
    suite = target.suite
    judged = (
        sum(c.judging.samples for case in cases for c in suite.checks_for(case) if c.judging) if suite.judges else 0
    )
    return (len(cases) + judged) * suite.spec.samples * runs


def announce(job: Job, target: Target, cases: Sequence[Case], runs: int = 1) -> None:
    least = "at least " * isinstance(target.spec, CommandTarget)
    spread = f" in {runs} runs" * (runs > 1)
    job.console.log(
        f"{formatting.title(target.setup.slot)}: {least}{pluralize(calls(target, cases, runs), 'live call')}{spread}."
    )


def estimate(job: Job, target: Target, cases: Sequence[Case], runs: int = 1) -> Estimate:
    suite = target.suite
    held = [one for one in recordings.read(job.files, target.paths, salvage=True) if one.draw == 0 and one.reply.usage]
    usages = [one.reply.usage or Usage() for one in held]
    times = suite.spec.samples * runs

    def price(spec: AnyTarget, sent: float, received: float, made: int) -> float | None:
        """By the mean call, as a price may depend on the size of one."""
        usage = Usage(round(sent / max(1, made)), round(received / max(1, made)))
        each = job.provider(target, spec).cost(Reply(usage=usage)) if made else 0
        return None if each is None else each * made

    if not isinstance(target.spec, ModelTarget):  # only its recordings know what an application asks
        made = round(len(held) / max(1, len({one.case for one in held})) * len(cases))
        share = made / max(1, len(held))
        cost = price(target.spec, sum(u.input for u in usages) * share, sum(u.output for u in usages) * share, made)
        total = cost * times if held and cost is not None else None
        return Estimate(formatting.title(target.setup.slot), max(made * times, calls(target, cases, runs)), total)
    limit = next((value for key, value in target.spec.params.items() if "max" in key and isinstance(value, int)), None)
    reply = sum(u.output for u in usages) / len(usages) if usages else min(limit or REPLY_TOKENS, REPLY_TOKENS)
    tools = len(as_text(suite.prompts["tools"].lines)) if suite.spec.tools else 0
    sent = sum(len(as_text(suite.conversation(case))) + tools for case in cases) / CHARACTERS_PER_TOKEN
    costs = [price(target.spec, sent, reply * len(cases), len(cases))]
    for name, judge in suite.judges.items():
        made = sum(
            c.judging.samples for case in cases for c in suite.checks_for(case) if c.judging and c.rule.name == name
        )
        costs.append(price(judge, made * (sent / max(1, len(cases)) + reply + JUDGE_PROMPT_TOKENS), made * 60, made))
    known = [cost for cost in costs if cost is not None]
    total = sum(known) * times if len(known) == len(costs) else None
    return Estimate(formatting.title(target.setup.slot), calls(target, cases, runs), total)
