"""`refbot record`: asks the provider for the replies that Lane A lacks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.lane_a import CheckedTarget, check_target
from refbot.change.suites import Selection
from refbot.core.calls import SETUP
from refbot.core.errors import RefbotError
from refbot.core.records.replies import REFUSED, Recording
from refbot.core.records.runs import ALL_TESTS, Run
from refbot.core.wording import pluralize
from refbot.replies.console import ConsoleProgress
from refbot.replies.estimates import Estimate, count_missing_calls, describe_missing_calls, estimate_cost
from refbot.replies.evaluate import Evaluator
from refbot.replies.store import Key, Lookup, ReplyStore
from refbot.report import formatting
from refbot.report.messages import describe_finding
from refbot.report.redaction import RedactionPolicy, redact
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Case, Target
from refbot.verdict.gate.findings import NotTested
from refbot.workspace import Workspace


class RecordResult(Struct, frozen=True):
    written: dict[str, bytes | None]
    errors: list[str]  # One for each target that still lacks replies.


class _Plan(Struct, frozen=True):
    reusable: list[Recording]  # The committed recordings that are still used.
    lookup: Lookup  # Finds CI's replies, except to the cases that are asked again.
    cases: list[Case]  # The cases that lack a first look.
    missed: set[Key]  # Every request that is known to need a call.
    is_needed: bool  # Without some of those calls there is no verdict.


def record(workspace: Workspace, base: BaseBranch, *, everything: bool = False) -> RecordResult:
    """Record what Lane A lacks for every selected target, using CI's replies before any call is made.

    Selected cases, or with `everything` all cases, are asked again.
    """
    result = RecordResult({}, [])
    for target in workspace.targets():
        waiting = partial(workspace.console.log, "Another `refbot record` is running. Waiting for it to finish.")
        with workspace.checkout.files.locked(target.paths.runs, target.paths.scratch, waiting):
            one = _record_target(workspace, base, target, everything=everything)
        result.written.update(one.written)
        result.errors.extend(one.errors)
    return result


def _record_target(workspace: Workspace, base: BaseBranch, target: Target, *, everything: bool) -> RecordResult:
    console, written = workspace.console, {}
    selected = workspace.selection.case_ids(target)
    old = base.recordings(target, salvage=True)
    plan = _plan(target, old, _all_cases(target, old) if everything else selected, base, workspace.evaluator)
    why = workspace.providers.why_unavailable(target)
    if why and (plan.cases or plan.is_needed):
        raise RefbotError(f"{formatting.title(target.setup.slot)} cannot be recorded: {why}.")
    if plan.missed and not why:
        console.log(describe_missing_calls(target, plan.missed))
    with workspace.spending.live_calls(target, "record", everything, selected) as calls:
        store = ReplyStore(plan.lookup, None if why else calls.caller())
        made = check_target(
            target,
            base,
            workspace.evaluator,
            Selection(),
            store,
            recorded=plan.reusable,
            progress=ConsoleProgress(console, "Recording", workspace.spending.limit(target)) if plan.missed else None,
        )
        recorded = [*_still_useful(old, made.now.replies.used, plan.cases, made.now.run), *made.recordings()]
        if (recorded or not made.now.run.errors) and not made.judged.decision.is_outage:
            written = workspace.checkout.files.apply(RecordingStore.changes(target.paths, recorded))
    paid = pluralize(len(store.new), "new reply", "new replies")
    from_ci = ", and took the others from CI" if store.looked_up else ""
    console.log(f"Recorded {paid} in {RecordingStore.path(target.paths)}{from_ci}.")
    return RecordResult(written, list(_errors(made, workspace.redaction)))


def estimate_recording(workspace: Workspace, base: BaseBranch, *, everything: bool) -> list[Estimate]:
    """Estimate what `record` would cost, without making a call."""
    estimates = []
    for target in workspace.targets():
        old = base.recordings(target, salvage=True)
        again = _all_cases(target, old) if everything else workspace.selection.case_ids(target)
        plan = _plan(target, old, again, base, workspace.evaluator)
        cases = plan.cases or [case for case in target.suite.active() if case.id in {key[0] for key in plan.missed}]
        whole = estimate_cost(target, cases, 1, workspace.recordings, workspace.providers)
        # Some of these cases may lack only a judge's reply, so the cost goes by the calls that are missing.
        calls = whole.calls if target.setup.runs_program else count_missing_calls(target, plan.missed)
        estimates.append(Estimate(whole.target, calls, whole.cost and whole.cost * calls / whole.calls))
    return estimates


def _all_cases(target: Target, old: Iterable[Recording]) -> set[str]:
    """Return the name of everything that is recorded by case, which includes an app's setup and a command's tests."""
    return {*target.suite.cases, *(one.case for one in old), SETUP, ALL_TESTS}


def _plan(
    target: Target, old: Sequence[Recording], ask_again: Iterable[str] | None, base: BaseBranch, evaluator: Evaluator
) -> _Plan:
    """Replay what can be used again, to learn which calls are needed."""
    again, from_ci = set(ask_again or ()), ci_lookup(base.ci_recordings)

    def lookup(key: Key) -> Recording | None:
        return None if key[0] in again else from_ci(key)

    def replay() -> _Plan:
        reusable = [one for one in old if one.case not in again]
        checked = check_target(target, base, evaluator, Selection(), ReplyStore(lookup), recorded=reusable)
        errors = checked.now.run.errors
        refused = {one.case for one in reusable if one.reply.finish == REFUSED}
        failed = (case for case, result in errors.items() if not result.unrecorded)
        unreadable.update(case for case in failed if target.suite.judges or case in refused)
        return _Plan(
            reusable,
            lookup,
            target.suite.active(sorted((again | errors.keys()) & target.suite.cases.keys())),
            checked.missed,
            "outdated" in checked.judged.decision.blocking_kinds,
        )

    unreadable: set[str] = set()
    plan = replay()
    if unreadable:  # A judge's unreadable answer, or a refusal that the app did not handle, would fail on every replay.
        again |= unreadable
        plan = replay()
    return plan


def _still_useful(
    old: Sequence[Recording], used: Sequence[Recording], asked: Sequence[Case], run: Run
) -> list[Recording]:
    """Return the old replies that could not be replaced, and the second looks that another reference may need."""
    again = {case.id for case in asked}
    unchanged = {(one.case, one.request, at) for one in used if one.case not in again for at in (one.address, "")}
    failed = run.errors
    return [
        one for one in old if one.case in failed or ((one.case, one.request, one.address) in unchanged and one.draw > 0)
    ]


def _errors(made: CheckedTarget, redaction: RedactionPolicy) -> Iterator[str]:
    target, decision = made.target, made.outcome.decision
    if redaction.applies_to(target):
        decision = redact(decision, target.suite.tags)
    if found := [finding for finding in decision.findings if finding.kind == "unjudged"]:
        steps = (finding.next_step for finding in found if isinstance(finding, NotTested))
        step = next(steps, "fix that, and run `refbot record` again. It keeps the replies that it has.")
        causes = " ".join(map(describe_finding, found))
        yield f"{formatting.title(target.setup.slot)} is not fully recorded. {causes}\nNext: {step}"
