"""Finds the hunks that broke and fixed cases, and tries the change without the harmful ones.

Blame only explains. No verdict or exit code depends on it.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from refbot.core.blame import Blame, Fix, HunkEffect, find_blame, sets_to_undo
from refbot.core.comparison import Comparison
from refbot.core.errors import RefbotError
from refbot.core.hunks import make_patch
from refbot.core.records.replies import Recording
from refbot.core.records.runs import CaseResult
from refbot.core.sides import Side
from refbot.pipeline.base_branch import BaseBranch, ci_lookup
from refbot.pipeline.ci_recording import CiRecorder, RecordedCheck, freshness_rule
from refbot.pipeline.lane_a import CheckedTarget, check_target
from refbot.pipeline.variants import Variants
from refbot.project.selection import Selection
from refbot.runner.evaluate import Evaluator, SecondLooks
from refbot.runner.replies import ReplyStore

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
        wanted, judged = set(cases), self.checked.judged
        replies = self.store.open(one for one in (*judged.on_base, *self._recorded) if one.case in wanted)
        first = self.evaluator.evaluate(loaded[0], replies, cases=cases)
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
                patch, figure = make_patch(self.variants.texts, files.replaced), next(iter(tried.now.run.figures), None)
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
    if len(variants.hunks) < 2:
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
    return replace(found, calls=len(session.paid))
