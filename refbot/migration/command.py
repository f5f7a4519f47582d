"""`refbot migrate`: tries a model's successors on this machine, and edits the suite."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch, ci_lookup
from refbot.change.lane_a import check_target
from refbot.change.suites import Selection
from refbot.core.errors import RefbotError, UsageError
from refbot.core.wording import code_span, format_names
from refbot.migration.retiring import UsedModel, used_models
from refbot.migration.trial import Judged, Trial, choose, try_successor, with_successor
from refbot.replies.console import ConsoleProgress
from refbot.replies.estimates import estimate_cost
from refbot.replies.store import ReplyStore
from refbot.report import formatting
from refbot.store.recordings import RecordingStore
from refbot.suite.model import Target
from refbot.workspace import Workspace


class Migration(Struct, frozen=True):
    used: UsedModel
    trials: list[Trial]
    chosen: Trial | None
    written: list[str]


def choose_model(workspace: Workspace, name: str) -> UsedModel:
    """Return the model to replace: the named one, or else the first that retires, or else the only target's own."""
    models = [used for target in workspace.targets() for used in used_models(workspace, target)]
    own = [used for used in models if not used.is_judge]
    if name:
        fitting = [used for used in models if used.spec.model == name]
    else:
        fitting = [used for used in models if used.retirement(workspace.clock().date())]
    if fitting or (len(own) == 1 and not name):
        return (fitting or own)[0]
    names = format_names(sorted({used.spec.model for used in models}), 20) or "none"
    raise UsageError(f"Say which model to replace, with `--from` or `--target`. The suites name these: {names}.")


def announce(workspace: Workspace, used: UsedModel, wanted: Sequence[str]) -> list[str]:
    """Return the successors to try, and say what each will cost."""
    successors = [model for model in dict.fromkeys(wanted) if model != used.spec.model] or used.successors()
    if not successors:
        current = format_names([one.id for one in used.current_models()], 30)
        offered = f" The provider offers {current}." if current else ""
        raise UsageError(f"refbot knows no successor to {code_span(used.spec.model)}.{offered} Name one with `--to`.")
    for model in successors:
        for target in with_successor(workspace, used, model, {})[2]:
            estimate = estimate_cost(target, target.suite.active(), 1, workspace.recordings, workspace.providers)
            workspace.console.log(f"With {code_span(model)}, {estimate}")
    return successors


def migrate(workspace: Workspace, used: UsedModel, successors: Sequence[str]) -> Migration:
    """Try each successor, and write the best one into the files, with its recordings."""
    if why := workspace.providers.why_unavailable(used.target):
        raise RefbotError(f"{formatting.title(used.target.setup.slot)} cannot be run live: {why}.")
    files = workspace.checkout.files
    base = replace(workspace.base_branch(), merge_base=files)
    trials = [try_successor(workspace, base, used, model, partial(_judge, workspace, model)) for model in successors]
    chosen = choose(trials, is_judge=used.is_judge)
    changes: dict[str, bytes | None] = dict(chosen.edits) if chosen else {}
    for result in chosen.results if chosen else ():
        changes |= RecordingStore.changes(result.checked.target.paths, result.checked.recordings())
    return Migration(used, trials, chosen, list(files.apply(changes)))


def _judge(workspace: Workspace, model: str, target: Target, base: BaseBranch) -> Judged:
    with workspace.spending.live_calls(target, "migrate") as calls:
        store = ReplyStore(ci_lookup(base.ci_recordings), calls.caller())
        workspace.console.log(f"Trying {code_span(model)}.")
        progress = ConsoleProgress(workspace.console, "Asking", calls.limit)
        checked = check_target(target, base, workspace.evaluator, Selection(), store, progress=progress)
    return Judged(checked, workspace.explainer(base).explain_checked(checked, checked.outcome), [*store.new.values()])
