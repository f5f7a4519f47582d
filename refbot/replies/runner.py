"""Gets the replies for a target's cases and scores them. Both lanes use this runner."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from statistics import median_low
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refbot.checks.base import Sample
from refbot.core.calls import Message, Provider, Request, Step, TargetOutput
from refbot.core.errors import CallError
from refbot.core.personal_data import PersonalData
from refbot.core.records.replies import Recording, Reply, Usage, total_cost, total_usage
from refbot.core.records.runs import Breach, CaseResult, Origin, Run, Score, Spend, TotalSpend
from refbot.core.targets import CalledTarget, CommandTarget, HttpTarget, ModelTarget, address_of, is_stored_by_files
from refbot.core.text import digest
from refbot.core.threads import as_they_finish, in_batches
from refbot.providers.app.misses import describe_replay_fault, holds_a_time
from refbot.providers.base import unanswered
from refbot.replies import sent_prompts
from refbot.replies.scoring import OTHER, Breaches, reads_turn, reply_text, score_case, shown_input, transcript
from refbot.replies.store import Replies, replay
from refbot.suite.model import Case, Check, Target, turn_variables
from refbot.verdict import aggregates
from refbot.verdict.systems import VersionCounter

JUDGE_INPUT = 50_000  # characters of a case's inputs that a judge is shown
TRIAL_CASES = 3  # So many of an app's cases are replayed before the others are paid for.
_ERROR = attrgetter("error")


def _ignore() -> None:
    pass


class _Turn(Struct, frozen=True, gc=False):
    """One reply, with the variables that it was asked with and each judge's answers on it."""

    variables: dict[str, Any]
    output: TargetOutput
    verdicts: dict[str, list[TargetOutput]] = {}


def _fingerprint(turns: Sequence[_Turn]) -> str:
    return turns[0].output.fingerprint if len(turns) == 1 else digest([turn.output.fingerprint for turn in turns], 8)


@dataclass
class _Tally:
    """The totals of a first look, apart from its scores."""

    breaches: Breaches = field(default_factory=Breaches)
    costs: list[float | None] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    latencies: list[int] = field(default_factory=list)
    versions: VersionCounter = field(default_factory=VersionCounter)
    prompts: dict[str, Sequence[str]] = field(default_factory=dict)
    tools: dict[str, Mapping[str, str]] = field(default_factory=dict)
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
        self.steps: dict[str, Sequence[Step]] = {}  # An app's steps in the first look.
        self.made_model_calls = False
        self._setup_error: CallError | None = None
        # A model's reply has its stand-ins already. An app's answer is made anew in every run.
        self._shown = self.personal.replace if self._provider.runs_code else str
        self._costs: list[float | None] = []  # of the calls of all looks
        self._usages: list[Usage] = []
        self._skips_latency = not self.replies.is_live and self.target.setup.checks_latency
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
        active = [case for case in chosen if not case.suspended]
        is_untried = self._provider.runs_code and self._provider.replay_fault is None and not self._setup_error
        first = active[:TRIAL_CASES] if is_untried else []
        scored = self._score_cases(first, 0, tally, on_case)
        if first and (self.replies.missed or any(map(self.replies.is_new, self.replies.used))):
            self._try_replay(first)
        rest = active if self._provider.replay_fault else active[len(first) :]
        scored |= self._score_cases(rest, 0, tally, on_case)
        self._add_to_total(tally)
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
        prompts, sent_hash = sent_prompts.freeze(tally.prompts, tally.tools, self.personal)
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
        tally = _Tally()
        scored = self._score_cases([self._suite.cases[case] for case in cases], number, tally, _ignore)
        self._add_to_total(tally)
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
        for case, conversations in self._answered(cases, look):
            checks, turns = self._checks(case), [turn for one in conversations for turn in one]
            samples = [self._sample(case, checks, one, tally) for one in conversations]
            failed = next((turn.output for turn in turns if turn.output.error), None)
            if tally.samples is not None and not failed:
                tally.samples[case.id] = samples
            verdicts = (verdict for turn in turns for group in turn.verdicts.values() for verdict in group)
            if lacking := failed or next(filter(_ERROR, verdicts), None):
                results[case.id] = self._unanswered(case, lacking, is_judges=not failed)
            else:
                fingerprints = [_fingerprint(one) for one in conversations]
                results[case.id] = score_case(
                    self._suite, case, checks, samples, fingerprints, self._labelled, tally.breaches, self._shown
                )
            if self.replies.store.on_scored and not results[case.id].error:
                outputs = (one for turn in turns for one in chain([turn.output], *turn.verdicts.values()))
                self.replies.store.on_scored(call for one in outputs for call in one.calls)
            if isinstance(self.spec, CommandTarget) and not look:
                self._note_what_was_sent(case, [turn.output for turn in conversations[0]], tally)
            on_case()
        return results

    def _add_to_total(self, tally: _Tally) -> None:
        self._costs += tally.costs
        self._usages += tally.usages

    def _note_what_was_sent(self, case: Case, outputs: Sequence[TargetOutput], tally: _Tally) -> None:
        tally.prompts[case.id] = [prompt for one in outputs for prompt in one.system_prompts]
        tally.tools[case.id] = {name: text for one in outputs for name, text in one.tools.items()}
        self.ignored.update(*(one.ignored for one in outputs))
        self.requests[case.id] = [request for one in outputs for request in one.requests]
        self.steps[case.id] = [step for one in outputs for step in one.steps]

    def _try_replay(self, cases: Sequence[Case]) -> None:
        """Run these cases again in new processes, and note why the app cannot be replayed if it now asks for more."""
        if any(map(holds_a_time, (self.requests[case.id] for case in cases))):
            time.sleep(1)
        self._provider.restart()
        again = self.for_second_looks("", replay(self.replies.used))
        faults = (
            describe_replay_fault(
                self.requests[case.id],
                [request for turn in again._ask((case, 0)) for request in turn.output.requests],
                self.personal,
            )
            for case in cases
        )
        self._provider.replay_fault = next(filter(None, faults), None if self.replies.missed else "")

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

    def _answered(self, cases: Sequence[Case], look: int) -> Iterator[tuple[Case, list[list[_Turn]]]]:
        """Yield each case as soon as all of its samples are in. Each sample is a list of one or more turns."""
        samples = self._suite.spec.samples
        jobs = [(case, draw) for case in cases for draw in range(look * samples, (look + 1) * samples)]
        if self.replies.caller or self._provider.runs_code:
            answered = as_they_finish(self._ask, jobs, self.concurrency)
        else:
            answered = in_batches(self._ask, jobs)
        partial: dict[str, dict[int, list[_Turn]]] = {}
        for (case, draw), turns in answered:
            if samples == 1:
                yield case, [turns]
                continue
            partial.setdefault(case.id, {})[draw] = turns
            if len(partial[case.id]) == samples:
                yield case, [turns for _, turns in sorted(partial.pop(case.id).items())]

    def _ask(self, job: tuple[Case, int]) -> list[_Turn]:
        """Answer a case. A conversation goes on, with the system's own replies as its history, until a turn fails."""
        case, draw = job
        if fault := self._setup_error or (self._provider.replay_fault and CallError(self._provider.replay_fault)):
            return [_Turn(case.variables, unanswered(fault))]
        if not case.turns:
            sent = self._suite.conversation(case)
            request = Request(case.id, draw, sent, case.variables, self.personal, case.tools, case.attachments)
            return [self._take_turn(case, request, case.history)]
        turns, opening, history = list[_Turn](), self._suite.opening(case), list(case.history)
        for number, text in enumerate(case.turns, 1):
            variables = case.variables | turn_variables(case, number - 1, history, draw)
            said = {"role": "user", "content": text}
            sent = [*opening, *history, said] if opening or isinstance(self.spec, ModelTarget) else []
            files = case.attachments if number == 1 else ()
            request = Request(
                case.id, draw, sent, variables, self.personal, case.tools, files, number, number < len(case.turns)
            )
            turns.append(self._take_turn(case, request, history))
            if turns[-1].output.error:
                break
            reply = self._as_read(Sample({}, turns[-1].output.reply, "strict")).reply
            history += [said, {"role": "assistant", "content": reply.text or reply_text(reply)}]
        return turns

    def _take_turn(self, case: Case, request: Request, history: Sequence[Message]) -> _Turn:
        """Get one reply, and the answers of the judges that read it. A judge sees the conversation so far."""
        turn = _Turn(request.variables, self._provider.answer(request, self._own_replies))
        for check in self._suite.checks_for(case) if self._suite.judges and not turn.output.error else ():
            if (judging := check.judging) and reads_turn(check, request.turn, len(case.turns)):
                sample = self._as_read(Sample(request.variables, turn.output.reply, self._suite.spec.normalization))
                asked = case.turns[request.turn - 1] if case.turns else shown_input(self._suite, case, JUDGE_INPUT)
                if history and (case.turns or not self._suite.conversations):
                    asked = f"{transcript(history)[-JUDGE_INPUT:]}\nuser: {asked}"
                messages = [] if sample.why_no_answer else judging.messages(sample, asked)
                judge, first = self.provider_for(judging.target), request.draw * judging.samples
                source = self.replies.at(address_of(judging.target, is_judge=True), self.scope)
                requests = (
                    Request(case.id, first + n, messages, {}, self.personal) for n in range(judging.samples) if messages
                )
                turn.verdicts[check.rule.name] = [judge.answer(one, source) for one in requests]
        return turn

    def _sample(self, case: Case, checks: Sequence[Check], turns: Sequence[_Turn], tally: _Tally) -> Sample:
        """Return the last turn as the checks read it, with the earlier turns inside it."""
        samples = [self._turn_as_sample(case, checks, turn, tally) for turn in turns]
        samples[-1].earlier = samples[:-1]
        return samples[-1]

    def _turn_as_sample(self, case: Case, checks: Sequence[Check], turn: _Turn, tally: _Tally) -> Sample:
        answer, costs = turn.output, []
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
        verdicts = self._judge_answers(checks, turn.verdicts, tally) if turn.verdicts else None
        profile = self._suite.spec.normalization
        return self._as_read(
            Sample(turn.variables, answer.reply, profile, costs, latency, calls, verdicts, case.tool_schemas)
        )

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
