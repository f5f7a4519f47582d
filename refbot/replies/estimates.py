"""Estimates how many calls a command will make, and what they will cost."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from refbot.core.records.replies import Reply, Usage
from refbot.core.records.runs import ALL_TESTS
from refbot.core.targets import CalledTarget, CommandTarget, EmbeddingTarget, ModelTarget, TestsTarget
from refbot.core.text import as_text
from refbot.core.wording import pluralize
from refbot.providers.pool import ProviderPool
from refbot.replies.store import Key
from refbot.report import formatting
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Case, Suite, Target, count_calls, judge_calls

CHARACTERS_PER_TOKEN = 4
REPLY_TOKENS = 200  # Used if there are no recordings and no lower token limit.
ATTACHMENT_TOKENS = 1500  # about one photograph, or one page of a PDF
JUDGE_PROMPT_TOKENS = 150
JUDGE_REPLY_TOKENS = 60


class Estimate(Struct, frozen=True):
    target: str
    calls: int
    cost: float | None

    def __str__(self) -> str:
        cost = "an unknown cost" if self.cost is None else f"about {formatting.money(self.cost)}"
        return f"{self.target}: {pluralize(self.calls, 'call')} at {cost}, and second looks if scores move."


def describe_planned_calls(target: Target, cases: Sequence[Case], runs: int = 1) -> str:
    """Return the sentence that announces live calls before they are made."""
    return _describe_calls(target, count_calls(target, cases, runs), runs)


def _describe_calls(target: Target, number: int, runs: int) -> str:
    calls = "the tests run" if target.setup.runs_tests else pluralize(number, "live call")
    if isinstance(target.spec, CommandTarget):
        calls = f"at least {calls}"
    if runs > 1:
        calls += f" in {runs} runs"
    return f"{formatting.title(target.setup.slot)}: {calls}."


def estimate_cost(
    target: Target, cases: Sequence[Case], runs: int, store: RecordingStore, providers: ProviderPool
) -> Estimate:
    """Estimate the calls and the cost of asking these cases, from the prompts and the recorded usage."""
    suite, title = target.suite, formatting.title(target.setup.slot)
    recorded = [one for one in store.load(target.paths, salvage=True) if one.draw == 0 and one.reply.usage]
    usages = [one.reply.usage or Usage() for one in recorded]
    times = suite.spec.samples * runs

    def price(spec: CalledTarget, sent: float, received: float, calls: int) -> float | None:
        if not calls:
            return 0
        # Price the mean call, because a price may depend on the size of a call.
        each = providers.get(target, spec).cost(Reply(usage=Usage(round(sent / calls), round(received / calls))))
        return None if each is None else each * calls

    if isinstance(target.spec, TestsTarget):
        tests = {one.case for one in store.load(target.paths, salvage=True)} - {ALL_TESTS}
        return Estimate(title, max(len(cases), len(tests)) * runs, None)
    if not isinstance(target.spec, ModelTarget):  # Only its recordings show what an application asks.
        calls = round(len(recorded) / max(1, len({one.case for one in recorded})) * len(cases))
        share = calls / max(1, len(recorded))
        cost = price(target.spec, sum(u.input for u in usages) * share, sum(u.output for u in usages) * share, calls)
        total = cost * times if recorded and cost is not None else None
        return Estimate(title, max(calls * times, count_calls(target, cases, runs)), total)
    limit = next((value for key, value in target.spec.params.items() if "max" in key and isinstance(value, int)), None)
    reply = sum(u.output for u in usages) / len(usages) if usages else min(limit or REPLY_TOKENS, REPLY_TOKENS)
    sent = sum(_tokens_sent(suite, case) for case in cases)
    costs = [price(target.spec, sent, reply * len(cases), len(cases))]
    judge_input = sent / max(1, len(cases)) + reply + JUDGE_PROMPT_TOKENS
    for name, calls in judge_calls(suite, cases).items():
        judge = suite.judges[name]
        if isinstance(judge, EmbeddingTarget):  # It reads the reply, and an expected text of about the same length.
            costs.append(price(judge, calls * 2 * reply, 0, calls))
        else:
            costs.append(price(judge, calls * judge_input, calls * JUDGE_REPLY_TOKENS, calls))
    known = [cost for cost in costs if cost is not None]
    return Estimate(title, count_calls(target, cases, runs), sum(known) * times if len(known) == len(costs) else None)


def _tokens_sent(suite: Suite, case: Case) -> float:
    tools = sum(len(tool.model_dump_json()) for tool in case.tools or suite.spec.tools)
    characters = len(as_text(suite.conversation(case))) + tools
    return characters / CHARACTERS_PER_TOKEN + len(case.attachments) * ATTACHMENT_TOKENS


def count_missing_calls(target: Target, missed: Collection[Key]) -> int:
    """Count the calls that a replay lacked. A reply that is missing also needs its judges' calls."""
    own, suite = target.address, target.suite
    unanswered = [suite.cases[key[0]] for key in missed if key[1] == own and key[0] in suite.cases]
    return len(missed) + judge_calls(suite, unanswered).total()


def describe_missing_calls(target: Target, missed: Collection[Key]) -> str:
    """Return the sentence that announces the calls that recording will make."""
    return _describe_calls(target, count_missing_calls(target, missed), 1)
