"""Applies the checks to a case's replies, and builds its `CaseResult`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from refbot.checks.base import PASS, Sample
from refbot.checks.safety import PERSONAL_DATA
from refbot.core.calls import Message
from refbot.core.errors import CannotScore
from refbot.core.records.replies import Reply
from refbot.core.records.runs import KNOWN_FAILURE, CaseResult, Score
from refbot.core.text import as_text, clip, digest, normalize_name
from refbot.suite.model import Case, Check, Suite

SHOWN = 400  # characters of an input, reply or reason that a run keeps for people to read
OTHER = "(other)"
PRIVATE_REPLY = "(withheld: it holds personal data)"
_VALUE = attrgetter("value")


@dataclass
class Breaches:
    """Counts the replies that each contract checked, and lists the case and the reason for each failure."""

    read: Counter[str] = field(default_factory=Counter)
    broken: dict[str, list[tuple[str, str]]] = field(default_factory=dict)


def shown_input(suite: Suite, case: Case, width: int = SHOWN) -> str:
    """Return the case's input as reports show it, cut to `width` characters."""
    if case.turns:
        return clip("\n".join(f"turn {number}: {text}" for number, text in enumerate(case.turns, 1)), width)
    if suite.conversations:
        return clip(transcript(case.history), width)
    names = _input_names(tuple(case.variables), suite.input_names)
    if len(names) == 1:
        return clip(as_text(case.variables[names[0]]), width)
    inputs = {name: text for name in names if (text := as_text(case.variables[name]))}
    # Put short variables first, so that a long context does not push the question out of the clipped text.
    return clip("\n".join(f"{name}: {inputs[name]}" for name in sorted(inputs, key=lambda n: len(inputs[n]))), width)


def transcript(messages: Sequence[Message]) -> str:
    return "\n".join(f"{message['role']}: {as_text(message.get('content') or '')}" for message in messages)


def reply_text(reply: Reply) -> str:
    """Return a reply's text, followed by its tool calls."""
    return " ".join([reply.text, *(f"{call.name}({call.arguments})" for call in reply.tool_calls)]).strip()


def reads_turn(check: Check, turn: int, last: int) -> bool:
    """Return True if a check reads this turn of a conversation. A contract reads every turn."""
    return check.rule.kind == "contract" or turn == (check.turn or last)


@lru_cache(maxsize=256)
def _input_names(variables: tuple[str, ...], inputs: frozenset[str]) -> list[str]:
    return [name for name in variables if normalize_name(name) in inputs]


def _reason(score: Score) -> str:
    contrast = score.expected or score.got
    if score.expected and score.got:
        contrast = f"expected {score.expected}, got {score.got}"
    return ": ".join(filter(None, [score.reason, contrast])) or "it failed"


def _clipped(score: Score, as_shown: Callable[[str], str]) -> Score:
    reason, expected, got = (clip(as_shown(text), SHOWN) for text in (score.reason, score.expected, score.got))
    return Score(score.value, reason, expected, got)


def score_sample(check: Check, sample: Sample, checks: Sequence[Check]) -> Score:
    """Score a sample. In a conversation, that is the worst of the turns that the check reads."""
    return _worst_turn(check, sample, checks)[0]


def _worst_turn(check: Check, sample: Sample, checks: Sequence[Check]) -> tuple[Score, Sample]:
    if not sample.earlier:
        return _score_turn(check, sample, checks), sample
    turns = [*sample.earlier, sample]
    read = [(number, one) for number, one in enumerate(turns, 1) if reads_turn(check, number, len(turns))]
    score, number, one = min(((_score_turn(check, one, checks), n, one) for n, one in read), key=lambda x: x[0].value)
    return replace(score, reason=f"turn {number}: {score.reason}".removesuffix(": ")) if score.value < 1 else score, one


def _score_turn(check: Check, sample: Sample, checks: Sequence[Check]) -> Score:
    """Score one reply. One with no answer fails, unless it was filtered and the case expects a refusal."""
    reason = sample.why_no_answer
    if not reason or (check.rule.type == "refusal" and sample.was_filtered):
        return check.score(sample)
    expects_refusal = any(one.rule.type == "refusal" and "negate" not in one.rule.definition for one in checks)
    if expects_refusal and sample.was_filtered and check.rule.kind == "contract":
        return PASS
    return Score(0.0, reason, check.score(sample).expected if check.rule.compares_labels else "")


def reasoning_note(checks: Sequence[Check], sample: Sample) -> str:
    """Return the sample's reasoning as reports show it after the reply. It is left out if it would fail `no_pii`."""
    if not sample.reasoning:
        return ""
    reasoning = Sample(sample.variables, Reply(sample.reasoning), sample.profile)
    if any(check.score(reasoning).value < 1 for check in checks if check.rule.type == "no_pii"):
        return ""
    return f"\n(reasoning: {sample.reasoning})"


def _is_partly_read(sample: Sample) -> bool:
    return sample.reasoning is not None or sample.was_filtered or bool(sample.earlier)


def score_case(
    suite: Suite,
    case: Case,
    checks: Sequence[Check],
    samples: Sequence[Sample],
    fingerprints: Sequence[str],
    labelled: frozenset[str],
    breaches: Breaches,
    as_shown: Callable[[str], str],
) -> CaseResult:
    """Score a case's samples with each check, and add any broken contracts to `breaches`.

    `as_shown` takes personal data out of the text that the result keeps.
    """
    scores, labels = {}, {}
    notes: dict[str, Score] = {}
    shown, private = samples[0], False
    partly_read = any(map(_is_partly_read, samples))
    for check in checks:
        rule = check.rule
        try:
            if partly_read:
                given = [score_sample(check, sample, checks) for sample in samples]
            else:
                given = list(map(check.score, samples))
        except CannotScore as error:
            return CaseResult(
                case.hash, case.tags, error=as_shown(f"{rule.name}: {error}"), input=shown_input(suite, case)
            )
        if len(given) == 1 and given[0].value == 1 and rule.kind == "check" and rule.name not in labelled:
            scores[rule.name] = 1.0  # This is by far the commonest result, and it needs none of the work below.
            continue
        values = list(map(_VALUE, given))
        if min(values) < 1:
            worst = values.index(min(values))
            if rule.type == "no_pii" and any(sample.reply.text or sample.reply.tool_calls for sample in samples):
                private = True
            if not notes:
                shown = _worst_turn(check, samples[worst], checks)[1] if case.turns else samples[worst]
            notes[rule.name] = _clipped(given[worst], as_shown)
        if rule.kind == "contract" and KNOWN_FAILURE in case.tags:
            continue
        if rule.kind == "contract":
            breaches.read[rule.name] += len(given)
            failed = [
                (case.id, clip(as_shown(_reason(score)), SHOWN)) for score in given if not rule.passes(score.value)
            ]
            breaches.broken.setdefault(rule.name, []).extend(failed)
            continue
        scores[rule.name] = round(sum(values) / len(values), 4)
        if rule.name in labelled:
            expected = given[0].expected
            wrong = Counter(sorted(score.got for score in given if score.value < 1))
            answered = expected if rule.passes(scores[rule.name]) or not wrong else wrong.most_common(1)[0][0]
            failed_anyway = answered == expected and not rule.passes(scores[rule.name])
            labels[rule.name] = (expected, OTHER if failed_anyway else answered)
    reply = reply_text(shown.reply) + reasoning_note(checks, shown)
    if private:
        notes = {
            name: Score(note.value, note.reason if note.reason.endswith(PERSONAL_DATA) else "")
            for name, note in notes.items()
        }
    return CaseResult(
        hash=case.hash,
        tags=case.tags,
        fingerprint=fingerprints[0] if len(fingerprints) == 1 else digest(sorted(fingerprints), 8),
        scores=scores,
        labels=labels or None,
        input=shown_input(suite, case),
        reply=PRIVATE_REPLY if private else clip(as_shown(reply.strip()), SHOWN),
        notes=notes or None,
    )
