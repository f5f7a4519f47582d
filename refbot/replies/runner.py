"""Gets the replies for a target's cases and scores them. Both lanes use this runner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from statistics import median_low

from msgspec.structs import replace

from refbot.checks.base import Sample
from refbot.core.calls import Provider, Request, TargetOutput
from refbot.core.errors import CallError
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Recording, Reply, Usage, total_cost, total_usage
from refbot.core.records.runs import Breach, CaseResult, Origin, Run, Score, Spend, TotalSpend
from refbot.core.targets import CalledTarget, HttpTarget, ModelTarget, address_of, is_stored_by_files
from refbot.core.threads import as_they_finish, in_batches
from refbot.providers.base import unanswered
from refbot.replies import sent_prompts
from refbot.replies.scoring import OTHER, Breaches, score_case, shown_input
from refbot.replies.store import Replies
from refbot.suite.model import Case, Check, Target
from refbot.verdict import aggregates
from refbot.verdict.systems import VersionCounter

JUDGE_INPUT = 50_000  # characters of a case's inputs that a judge is shown
_ERROR = attrgetter("error")


def _ignore() -> None:
    pass


@dataclass
class _Tally:
    """The totals of a first look, apart from its scores."""

    breaches: Breaches = field(default_factory=Breaches)
    costs: list[float | None] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    latencies: list[int] = field(default_factory=list)
    versions: VersionCounter = field(default_factory=VersionCounter)
    prompts: dict[str, Sequence[str]] = field(default_factory=dict)
    samples: dict[str, list[Sample]] | None = None  # None if they are not to be kept.


@dataclass
class Runner:
    target: Target
    spec: CalledTarget  # The target's own.
    provider_for: Callable[[CalledTarget], Provider]
    personal: PersonalData
    replies: Replies
    concurrency: int
    keeps_samples: bool = False  # Keep the whole replies even if every case is asked.
    scope: str = ""  # The pair of systems for which second looks are taken.

    def __post_init__(self) -> None:
        self._suite = self.target.suite
        self._provider = self.provider_for(self.spec)
        self._own_replies = self.replies.at(self.target.address)
        self.ignored: set[str] = set()  # The words in the first look's requests that `ignore` matched.
        self.samples: dict[str, list[Sample]] = {}  # The first look's whole replies, if they are kept.
        self.requests: dict[str, Sequence[dict[str, str]]] = {}  # The parts of an app's requests in the first look.
        self.made_model_calls = False
        self._setup_error: CallError | None = None
        # A model's reply has its stand-ins already. An app's answer is made anew in every run.
        self._shown = self.personal.replace if self._provider.runs_code else str
        self._costs: list[float | None] = []  # of the calls of all looks
        self._usages: list[Usage] = []
        self._skips_latency = not self.replies.is_live and any(r.type == "latency" for r in self.target.setup.rules)
        self._hides_calls = isinstance(self.spec, HttpTarget) or is_stored_by_files(self.spec)
        self._drops_reasoning = isinstance(self.spec, ModelTarget) and self.spec.reasoning == "drop"
        self._labelled = frozenset(a.of for a in self._suite.aggregates if a.needs_labels)
        self._known_labels: dict[str, set[str]] = {name: set() for name in self._labelled}

    def run_cases(
        self, origin: Origin, only: Sequence[str] | None = None, on_case: Callable[[], None] = _ignore
    ) -> Run:
        """Take the first look at every case, or at those in `only`, and return the scored run."""
        chosen = list(self._suite.cases.values()) if only is None else [self._suite.cases[case] for case in only]
        tally = _Tally(samples=self.samples if self.keeps_samples or only is not None else None)
        self._setup_error = self._provider.set_up(self.personal, self._own_replies)
        scored = self._score_cases([case for case in chosen if not case.suspended], 0, tally, on_case)
        for result in scored.values():
            for name, (expected, _) in (result.labels or {}).items():
                self._known_labels[name].add(expected)
        cases = {
            case.id: CaseResult(case.hash, case.tags, case.suspended)
            if case.suspended
            else self._with_known_labels(scored[case.id])
            for case in sorted(chosen, key=lambda case: case.id)
        }
        setup = self.target.setup
        figures = aggregates.with_defaults(setup.aggregates, setup.rules)
        prompts, sent_hash = sent_prompts.freeze(tally.prompts, self.personal)
        return Run(
            id=self.replies.run_id or "replay",
            live=self.replies.is_live,
            narrowed=only is not None,
            origin=origin,
            setup=setup,
            answered_by=tally.versions.answered_by,
            versions=tally.versions.counts,
            spend=_spend(tally),
            figures=aggregates.figures(figures, setup.rules, list(cases.values())),
            breaches=[
                Breach(
                    r.name,
                    len(broken),
                    tally.breaches.read[r.name],
                    r.allow,
                    sorted({c for c, _ in broken}),
                    min(broken)[1],
                )
                for r in setup.rules
                if (broken := tally.breaches.broken.get(r.name))
            ],
            cases=cases,
            sent_prompts=prompts,
            sent_hash=sent_hash,
        )

    def rerun_cases(self, cases: Sequence[str], number: int) -> Mapping[str, CaseResult]:
        """Take the n-th second look at some cases, and return their scores without any text."""
        scored = self._score_cases([self._suite.cases[case] for case in cases], number, _Tally(), _ignore)
        return {case: self._without_text(self._with_known_labels(scored[case])) for case in cases}

    def _without_text(self, result: CaseResult) -> CaseResult:
        breaches = {name: Score(note.value) for name, note in (result.notes or {}).items() if name not in result.scores}
        return replace(result, input="", reply="", notes=breaches or None)

    def for_second_looks(self, scope: str, replies: Replies) -> "Runner":
        """Return a runner that goes on from this one's first look, with these replies and this scope."""
        other = copy(self)
        other.replies, other.scope = replies, scope
        other._own_replies = replies.at(self.target.address, scope)
        return other

    def total_spend(self) -> TotalSpend:
        """Return what all looks so far have spent, with the tries that gave no answer."""
        unanswered = self.replies.unanswered
        counted = [response for response in unanswered if response]
        costs = self._costs + [response.price(response.reply) for response in counted]
        usage = total_usage(self._usages + [response.reply.usage or Usage() for response in counted])
        return TotalSpend(len(self._costs) + len(unanswered), usage, total_cost(costs), len(unanswered) - len(counted))

    def _with_known_labels(self, result: CaseResult) -> CaseResult:
        """Replace each answer that no case expects with `(other)`, so that no model output reaches a reference."""
        if not result.labels:
            return result
        labels = {
            n: (wanted, got if got in self._known_labels[n] else OTHER) for n, (wanted, got) in result.labels.items()
        }
        return replace(result, labels=labels)

    def _score_cases(
        self, cases: Sequence[Case], look: int, tally: _Tally, on_case: Callable[[], None]
    ) -> dict[str, CaseResult]:
        results = {}
        for case, answers, judge_answers in self._answered(cases, look):
            checks = self._checks(case)
            samples = [self._sample(case, answer, tally) for answer in answers]
            all_answers = answers
            for sample, verdicts in zip(samples, judge_answers, strict=False):
                sample.judge_replies = self._judge_answers(checks, verdicts, tally)
                all_answers = [*all_answers, *chain.from_iterable(verdicts.values())]
            if tally.samples is not None and not any(answer.error for answer in answers):
                tally.samples[case.id] = samples
            if failed := next(filter(_ERROR, all_answers), None):
                results[case.id] = self._unanswered(case, failed, is_judges=failed not in answers)
            else:
                fingerprints = [answer.fingerprint for answer in answers]
                results[case.id] = score_case(
                    self._suite, case, checks, samples, fingerprints, self._labelled, tally.breaches, self._shown
                )
            if self._provider.runs_code:
                tally.prompts[case.id] = answers[0].system_prompts
                if not look:
                    self.ignored.update(answers[0].ignored)
                    self.requests[case.id] = answers[0].requests
            on_case()
        self._costs += tally.costs
        self._usages += tally.usages
        return results

    def _unanswered(self, case: Case, failed: TargetOutput, *, is_judges: bool) -> CaseResult:
        """Return the result of a case for which the target, or else a judge, gave no answer."""
        error = f"the judge: {failed.error}" if is_judges else failed.error
        shown = shown_input(self._suite, case)
        return CaseResult(
            case.hash, case.tags, error=self.personal.replace(error), unrecorded=failed.unrecorded, input=shown
        )

    def _checks(self, case: Case) -> Sequence[Check]:
        checks = self._suite.checks_for(case)
        return [check for check in checks if check.rule.type != "latency"] if self._skips_latency else checks

    def _answered(
        self, cases: Sequence[Case], look: int
    ) -> Iterator[tuple[Case, list[TargetOutput], list[dict[str, list[TargetOutput]]]]]:
        """Yield each case as soon as all of its samples, and the judges' answers on them, are in."""
        samples = self._suite.spec.samples
        jobs = [(case, draw) for case in cases for draw in range(look * samples, (look + 1) * samples)]
        if self.replies.caller or self._provider.runs_code:
            answered = as_they_finish(self._ask, jobs, self.concurrency)
        else:
            answered = in_batches(self._ask, jobs)
        partial: dict[str, dict[int, tuple[TargetOutput, dict[str, list[TargetOutput]]]]] = {}
        for (case, draw), done in answered:
            if samples == 1:
                yield case, [done[0]], [done[1]] if done[1] else []
                continue
            partial.setdefault(case.id, {})[draw] = done
            if len(partial[case.id]) == samples:
                whole = [done for _, done in sorted(partial.pop(case.id).items())]
                yield (
                    case,
                    [answer for answer, _ in whole],
                    [judge_answers for _, judge_answers in whole if judge_answers],
                )

    def _ask(self, job: tuple[Case, int]) -> tuple[TargetOutput, dict[str, list[TargetOutput]]]:
        case, draw = job
        if self._setup_error:
            return unanswered(self._setup_error), {}
        request = Request(
            case.id, draw, self._suite.conversation(case), case.variables, self.personal, case.tools, case.attachments
        )
        answer = self._provider.answer(request, self._own_replies)
        judge_answers = {}
        for check in self._suite.checks_for(case) if self._suite.judges and not answer.error else ():
            if judging := check.judging:
                sample = self._as_read(Sample(case.variables, answer.reply, self._suite.spec.normalization))
                messages = (
                    []
                    if sample.why_no_answer
                    else judging.messages(sample, shown_input(self._suite, case, JUDGE_INPUT))
                )
                judge, first = self.provider_for(judging.target), draw * judging.samples
                source = self.replies.at(address_of(judging.target, is_judge=True), self.scope)
                requests = (
                    Request(case.id, first + n, messages, {}, self.personal) for n in range(judging.samples) if messages
                )
                judge_answers[check.rule.name] = [judge.answer(request, source) for request in requests]
        return answer, judge_answers

    def _sample(self, case: Case, answer: TargetOutput, tally: _Tally) -> Sample:
        costs = []
        for call in answer.calls:
            self.made_model_calls = True
            costs.append(self._charge(self.spec, call, tally))
            tally.versions.add(call.reply)
        latency = answer.calls[0].latency_ms if answer.latency_ms is None and answer.calls else answer.latency_ms
        if self.replies.is_live and latency is not None:
            if self._provider.runs_code:  # A reply that was paid for earlier reached the program at once.
                latency += sum(call.latency_ms or 0 for call in answer.calls if not self.replies.is_new(call))
            tally.latencies.append(latency)
        calls = None if self._hides_calls else len(answer.calls)
        profile = self._suite.spec.normalization
        sample = Sample(case.variables, answer.reply, profile, costs, latency, calls, tools=case.tool_schemas)
        return self._as_read(sample)

    def _as_read(self, sample: Sample) -> Sample:
        """Return a sample as the checks read it. An application's answer stays whole, since its users see all of it."""
        return sample.without_reasoning() if self._drops_reasoning else sample

    def _judge_answers(
        self, checks: Sequence[Check], answers: Mapping[str, list[TargetOutput]], tally: _Tally
    ) -> dict[str, list[Reply]]:
        for check in checks:
            for call in (call for answer in answers.get(check.rule.name, ()) for call in answer.calls):
                if check.judging:
                    self._charge(check.judging.target, call, tally)
                    tally.versions.add(call.reply, check.judging.target.model)
        return {name: [answer.reply for answer in group] for name, group in answers.items()}

    def _charge(self, spec: CalledTarget, call: Recording, tally: _Tally) -> float | None:
        tally.costs.append(self._cost(spec, call))
        tally.usages.append(call.reply.usage or Usage())
        return tally.costs[-1]

    def _cost(self, spec: CalledTarget, call: Recording) -> float | None:
        """Return what a call cost. A new recording is priced here, and keeps that price from then on."""
        if spec.price and call.reply.usage:
            return spec.price.of(call.reply.usage)
        if call.cost is None and self.replies.is_new(call):
            call.cost = self.provider_for(spec).cost(call.reply)
        return call.cost


def _spend(tally: _Tally) -> Spend:
    usage = total_usage(tally.usages)
    return Spend(
        len(tally.costs), usage, total_cost(tally.costs), median_low(tally.latencies) if tally.latencies else None
    )
