"""Tries a successor: edits a copy of the files, and judges that as a change to the present ones."""

import re
from collections.abc import Callable, Sequence
from statistics import median_low

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.lane_a import CheckedTarget
from refbot.core.errors import UsageError
from refbot.core.records.replies import Recording
from refbot.core.targets import ModelTarget
from refbot.core.wording import code_span
from refbot.git.working_tree import OverlayFiles
from refbot.migration.edit import CannotEdit, Refused, edit_model
from refbot.migration.retiring import UsedModel
from refbot.replies.store import ReplyStore
from refbot.report.outcome import TargetOutcome
from refbot.suite.model import Target
from refbot.workspace import Workspace

_MODEL_NAME = re.compile(r"\w[\w.:/@+-]*")
_USE_INSTEAD = re.compile(r"""[Uu]se ['"`](\w+)['"`] instead""")


class Judged(Struct, frozen=True):
    """The gate's result for one target with the successor."""

    checked: CheckedTarget
    outcome: TargetOutcome  # It is ready to be reported.
    paid: Sequence[Recording]


Judge = Callable[[Target, BaseBranch], Judged]


class Trial(Struct, frozen=True):
    """One successor, with the edits that it needs and the result for each target that they change."""

    model: str
    edits: dict[str, bytes]
    refused: Refused
    results: list[Judged]

    @property
    def passes(self) -> bool:
        return not any(one.outcome.decision.blocking for one in self.results)

    @property
    def is_judged(self) -> bool:
        return not any(one.outcome.decision.verdict == "unjudged" or one.checked.now.run.errors for one in self.results)

    def moved(self) -> tuple[list[str], list[str]]:
        """Return the cases that now pass, and those that now fail."""
        fixed, broke = list[str](), list[str]()
        for outcome in (one.outcome for one in self.results):
            trade, redefined = outcome.decision.trade, outcome.suite_changes.redefined
            fixed += [*(trade.fixed_cases if trade else ()), *(c for one in redefined for c in one.now_passing)]
            broke += [*(trade.broken_cases if trade else ()), *(c for one in redefined for c in one.now_failing)]
        return fixed, broke

    @property
    def cost(self) -> float | None:
        return self.results[0].checked.now.run.spend.cost

    @property
    def latency_ms(self) -> int | None:
        """The median over the successor's replies, if they were made just now."""
        first = self.results[0]
        own = {key for keys in first.checked.now.requests.values() for key in keys}
        paid = [one for one in first.paid if one.request in own] or first.paid  # For a judge, none is the target's.
        times = [one.latency_ms for one in paid if one.latency_ms is not None]
        return median_low(times) if times else None


def choose(trials: Sequence[Trial], *, is_judge: bool) -> Trial | None:
    """Return the cheapest that passes, or else the one with the least loss. A judge's loss is its disagreement."""

    def order(trial: Trial) -> tuple[bool, int, float, int]:
        fixed, broke = map(len, trial.moved())
        loss = broke + fixed if is_judge else broke - fixed
        cost = float("inf") if trial.cost is None else trial.cost
        return not trial.passes, loss if is_judge or not trial.passes else 0, cost, loss

    return min((trial for trial in trials if trial.is_judged), key=order, default=None)


def with_successor(
    workspace: Workspace, used: UsedModel, successor: str, refused: Refused
) -> tuple[dict[str, bytes], OverlayFiles, list[Target]]:
    """Return the edits, the files with them, and the targets that they change, with that of `used` first."""
    if not _MODEL_NAME.fullmatch(successor):
        raise UsageError(f"{code_span(successor)} is not the name of a model. Correct it.")
    edits, present = edit_model(workspace.checkout.files, used, successor, refused), workspace.suites.targets
    files = OverlayFiles(workspace.checkout.files, edits, any(target.runs_in_folder for target in present))
    paths = {used.target.suite.path, *(one.suite.path for one in present if edits.keys() & one.suite.files)}
    suites = {path: workspace.loader.load(files, path) for path in paths}
    changed = []
    for old in sorted((one for one in present if one.suite.path in paths), key=lambda one: one is not used.target):
        new = next(one for one in suites[old.suite.path].targets() if one.setup.slot == old.setup.slot)
        changed += [] if new.setup.matches(old.setup) else [replace(new, renamed_from=old.renamed_from)]
    own = changed[0] if changed and changed[0].paths == used.target.paths else used.target
    if used.spec.model in ([judge.model for judge in own.suite.judges.values()] if used.is_judge else [own.spec.model]):
        raise CannotEdit(f"refbot cannot edit every place that names {code_span(used.spec.model)}. Change it by hand.")
    return edits, files, changed


def try_successor(workspace: Workspace, base: BaseBranch, used: UsedModel, successor: str, judge: Judge) -> Trial:
    """Judge the move to a successor. One case is asked first, to find the parameters that it refuses."""
    refused: dict[str, str] = {}
    while True:
        edits, files, changed = with_successor(workspace, used, successor, refused)
        found = _find_refused(workspace, changed[0], used, successor)
        if found is None or found[0] in refused:
            break
        refused[found[0]] = found[1]
    by_paths = {target.paths: target for target in (*workspace.suites.targets, *changed)}
    head = replace(workspace.suites, files=files, targets=list(by_paths.values()))
    return Trial(successor, edits, refused, [judge(one, replace(base, head=head, is_head=False)) for one in changed])


def _find_refused(workspace: Workspace, target: Target, used: UsedModel, successor: str) -> tuple[str, str] | None:
    """Return the parameter that the provider names when it refuses a request, with the name that it wants instead."""
    specs = target.suite.judges.values() if used.is_judge else [target.spec]
    params = {
        name for spec in specs if isinstance(spec, ModelTarget) and spec.model == successor for name in spec.params
    }
    cases = (
        case
        for case in target.suite.active()
        if not used.is_judge or any(c.judging for c in target.suite.checks_for(case))
    )
    first = next(cases, None)
    if not (params and first):
        return None
    with workspace.spending.live_calls(target, "migrate") as calls:
        replies = ReplyStore(caller=calls.caller()).open(workspace.recordings.load(target.paths))
        error = workspace.evaluator.evaluate(target, replies, cases=[first.id]).run.cases[first.id].error
    said = re.split(r" answered (?:400|422): ", error, maxsplit=1)[1:]
    named = next((word for word in re.findall(r"\w+", "".join(said)) if word in params), None)
    instead = _USE_INSTEAD.search(error)
    return (named, instead[1] if instead and instead[1] not in params else "") if named else None
