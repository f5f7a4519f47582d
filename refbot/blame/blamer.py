"""Finds the hunks that broke and fixed cases, in CI and for `refbot blame`, and tries the change without them.

Blame only explains. No verdict or exit code depends on it.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from refbot.blame.hunks import make_patch
from refbot.blame.search import Blame, Fix, HunkEffect, find_blame, sets_to_undo
from refbot.blame.variants import Variants
from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.ci_recording import CiRecorder, RecordedCheck, freshness_rule
from refbot.change.lane_a import CheckedTarget, check_target
from refbot.change.suites import Selection
from refbot.core.calls import SETUP
from refbot.core.errors import RefbotError
from refbot.core.records.replies import Recording
from refbot.core.records.runs import CaseResult
from refbot.replies.console import ConsoleProgress
from refbot.replies.evaluate import Evaluator, SecondLooks
from refbot.replies.store import ReplyStore
from refbot.report.outcome import Outcome
from refbot.verdict.comparison import Comparison
from refbot.verdict.sides import Side
from refbot.workspace import Workspace

logger = logging.getLogger(__name__)


class _Stopped(Exception):
    """A case could not be asked, so blame cannot go on."""


class Blamer(Struct, frozen=True, dict=True):
    checked: CheckedTarget
    base: BaseBranch
    evaluator: Evaluator
    variants: Variants
    store: ReplyStore
    failed_cases: set[str] = field(default_factory=set)

    def blame(self) -> Blame:
        """Attribute the moved cases to hunks, and look for a fix. If that fails, the result says why."""
        trade = self.checked.outcome.decision.trade or Comparison({})
        found = Blame([HunkEffect(hunk, [], []) for hunk in self.variants.hunks])
        try:
            found = find_blame(self.variants.hunks, trade, self._side_without)
            return replace(found, fix=self._find_fix(found, trade))
        except (_Stopped, RefbotError, OSError) as error:
            logger.debug("Blame stopped.", exc_info=True)
            return replace(found, stopped=str(error))

    @cached_property
    def _recorded(self) -> list[Recording]:
        return self.base.recordings(self.checked.target)

    def _side_without(self, undone: frozenset[int], cases: Sequence[str]) -> Side | None:
        loaded = self.variants.without(undone) if undone else (self.checked.target, None)
        if loaded is None:
            return None
        wanted, judged = {*cases, SETUP}, self.checked.judged
        replies = self.store.open(one for one in (*judged.on_base, *self._recorded) if one.case in wanted)
        first = self.evaluator.evaluate(loaded[0], replies, cases=cases)
        if undone and loaded[0].setup.runs_tests and first.run.errors.keys() == set(cases) and self.store.caller:
            return None  # Code may not even load with only this hunk undone.
        looks = SecondLooks(first, judged.scope)
        return Side(replace(first.run, cases=self._judged(first.run.cases)), lambda c, n: self._judged(looks(c, n)))

    def _find_fix(self, found: Blame, trade: Comparison) -> Fix | None:
        """Run Lane A on the change without its harmful hunks, and return that version if it is better."""
        best, to_beat = (
            None,
            (not self.checked.outcome.decision.blocking, len(trade.fixed_cases) - len(trade.broken_cases)),
        )
        for undone in sets_to_undo(found):
            loaded = self.variants.without(undone)
            if loaded is None:
                continue
            target, files = loaded
            base = replace(self.base, head=replace(self.base.head, files=files))
            tried = check_target(target, base, self.evaluator, Selection(), self.store)
            self._judged(tried.now.run.cases)
            decision, new_trade = tried.outcome.decision, tried.outcome.decision.trade or Comparison({})
            fixed, broke = len(new_trade.fixed_cases), len(new_trade.broken_cases)
            no_new_faults = decision.blocking_kinds <= self.checked.outcome.decision.blocking_kinds
            if no_new_faults and broke < len(trade.broken_cases) and (not decision.blocking, fixed - broke) > to_beat:
                texts = {path: (content or b"").decode() for path, content in files.replaced.items()}
                patch, figure = make_patch(self.variants.texts, texts), next(iter(tried.now.run.figures), None)
                # A hunk in such a file can take in neighbouring lines that are no part of the prompt.
                if target.suite.host_files & files.replaced.keys():
                    patch = ""
                best, to_beat = (
                    Fix(sorted(undone), patch, figure, fixed, broke, not decision.blocking),
                    (not decision.blocking, fixed - broke),
                )
            if best and best.passes and not best.broke:
                break
        return best

    def _judged(self, results: Mapping[str, CaseResult]) -> dict[str, CaseResult]:
        """Return the results, or stop if a case has an error."""
        self.failed_cases.update(case for case, result in results.items() if result.error)
        if self.failed_cases:
            raise _Stopped(results[min(self.failed_cases)].error)
        return dict(results)


def blame_in_ci(recorded: RecordedCheck, base: BaseBranch, recorder: CiRecorder) -> Blame | None:
    """Blame a change that broke cases and has several hunks. Return None for any other change.

    The replies are kept with CI's recordings, so that a re-run and a push of the fix find them there.
    A job that may not call shows blame only if an earlier job has paid for it.
    """
    checked = recorded.checked
    target, outcome, trade = checked.target, checked.outcome, checked.outcome.decision.trade
    if not (trade and trade.broke and outcome.decision.edits_system) or checked.now.run.errors:
        return None
    variants = Variants(target, base)
    if len(variants.hunks) < (1 if target.suite.depends and not target.suite.spec.watch else 2):  # or the diff shows it
        return None
    recordings = recorded.recordings
    if not recorded.may_call:
        found = Blamer(checked, base, recorder.evaluator, variants, ReplyStore(ci_lookup(recordings))).blame()
        return None if found.stopped else found
    is_fresh = freshness_rule(target, outcome.reference, outcome.drift, recorder.clock())
    with recorder.recording(target, recordings, is_fresh) as session:
        blamer = Blamer(checked, base, recorder.evaluator, variants, session.store)
        found = blamer.blame()
        session.discard_failed(target, blamer.failed_cases)
    return found


def blame(workspace: Workspace, base: BaseBranch) -> Outcome:
    """Blame the change on each selected target. Missing replies are asked for, and kept outside git for next time."""
    outcomes = []
    for target in workspace.targets():
        saved = workspace.local_runs.read_blame_replies(target.paths, workspace.clock())
        from_ci = ci_lookup(base.ci_recordings)
        with workspace.spending.live_calls(target, "blame") as calls:
            store = ReplyStore(from_ci, calls.caller(), dict(saved))
            progress = ConsoleProgress(workspace.console, "Asking", workspace.spending.limit(target))
            checked = check_target(target, base, workspace.evaluator, Selection(), store, progress=progress)
            workspace.spending.book(target, "changes")
            found = None
            variants, trade = Variants(target, base), checked.outcome.decision.trade
            if variants.hunks and trade and not checked.now.run.errors:
                found = Blamer(checked, base, workspace.evaluator, variants, store).blame()
                workspace.spending.book(target, "blame")
            if new := {asked: one for asked, one in store.new.items() if asked not in saved}:
                workspace.local_runs.save_blame_replies(target.paths, new)
        outcome = replace(checked.outcome, blame=found)
        outcomes.append(workspace.explainer(base).explain_checked(checked, outcome))
    return Outcome(outcomes, workspace.clock(), spent=workspace.spending.total())
