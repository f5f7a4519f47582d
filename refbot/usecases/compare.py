"""`refbot compare`: any two runs, references or targets."""

from pathlib import Path

from msgspec.structs import replace

from refbot.change.judge import gate_input
from refbot.core.errors import UsageError
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import decode
from refbot.core.records.reference import Reference
from refbot.core.wording import code_span, format_names
from refbot.git.checkout import Checkout
from refbot.git.repository import CommitFiles
from refbot.references.build import build_reference
from refbot.report.outcome import Explanation, LaneResult, Outcome, TargetOutcome
from refbot.report.prompt_edits import prompt_edits
from refbot.report.redaction import redact
from refbot.store import references
from refbot.store.ledger import Ledger
from refbot.store.recordings import PACKED_FORMAT
from refbot.store.runs import LocalRuns, StoredRun
from refbot.suite.model import Target
from refbot.verdict.edits import RunOrReference
from refbot.verdict.gate.decision import decide
from refbot.verdict.gate.inputs import GateInput
from refbot.verdict.sides import later_side_of
from refbot.workspace import Workspace


def compare_stored(workspace: Workspace, first: str, second: str) -> Outcome:
    """Judge the second stored run or reference against the first. No model is called."""
    old, new = (
        _read_file(name) or _find(name, workspace.targets(), workspace.checkout, workspace.local_runs)
        for name in (first, second)
    )
    tenants = [old.setup.slot.tenant, new.setup.slot.tenant]
    if tenants[0] != tenants[1]:
        raise UsageError(f"Nothing is compared across tenants, and these are {format_names(tenants)}.")
    workspace.console.log(f"Comparing {_described(new)} with {_described(old)}.")
    if not isinstance(old, Reference):
        scored = {case: result for case, result in old.cases.items() if not result.error}
        old = build_reference([replace(old, cases=scored)], [], old.origin.at)
    side = later_side_of(new)
    run, targets = side.run, [one for one in workspace.suites.targets if one.setup.slot == new.setup.slot]
    # The suite knows each case's label, and how many targets share the false alarms. Stored scores may outlive it.
    given = gate_input(targets[0], old, side) if targets else GateInput(side, old)
    lane = LaneResult(run, decide(given))
    explanation = Explanation(prompt_edits(old, run))
    outcome = TargetOutcome(TargetPaths("", run.setup.slot), lane.decision, old, live=lane, explanation=explanation)
    return Outcome([redact(outcome) if workspace.redaction.always else outcome], workspace.clock())


def _described(tested: RunOrReference) -> str:
    which = f"the reference {tested.seal[:8]}" if isinstance(tested, Reference) else f"the run {tested.id}"
    return f"{which} of {tested.setup.slot}"


def _read_file(name: str) -> RunOrReference | None:
    """Return the reference or run in the JSON file of this name, or None if there is no such file."""
    file = Path(name)
    if file.suffix != ".json" or not file.is_file():
        return None
    content = file.read_bytes()
    if b'"seal"' in content[:100]:
        return references.parse(content, name)
    return decode(content, StoredRun, name, "Name a reference file or a stored run.", PACKED_FORMAT).run


def _find(name: str, targets: list[Target], checkout: Checkout, local_runs: LocalRuns) -> RunOrReference:
    """Return what a run id, a target, `reference`, `latest` or a commit names."""
    git, ledger = checkout.git, Ledger.last_fetched(checkout.git)
    stored = {target.paths: ledger.runs(target.paths) | local_runs.read(target.paths) for target in targets}
    for by_id in stored.values():
        if name in by_id:
            return by_id[name].run
    what, colon, who = name.partition(":")
    if not colon and _named(targets, name):
        what, who = "", name
    chosen = _named(targets, who)
    if len(chosen) != 1:
        example, names = code_span(f"{what or 'reference'}:TARGET"), format_names([str(t.setup.slot) for t in targets])
        raise UsageError(f"{code_span(name)} must name one target, as in {example}. There are {names}.")
    paths = chosen[0].paths
    whole_runs = (one.run for one in stored[paths].values() if not one.run.narrowed)
    latest = max(whole_runs, key=lambda run: (run.origin.at, run.id), default=None)
    found: RunOrReference | None
    if what == "latest":
        found = latest
    elif what == "reference":
        found = references.read_active(checkout.files, paths)
    elif what == "":
        found = references.read_active(checkout.files, paths) or latest
    elif git and (commit := git.resolve(what)):
        found = references.read_active(CommitFiles(git, commit), paths)
    else:
        raise UsageError(f"{code_span(name)} is no run id, target, file or commit. See `refbot compare --help`.")
    if name == who and git and (commit := git.resolve(name)):
        on_branch = references.read_active(CommitFiles(git, commit), paths)
        if on_branch and on_branch != found and isinstance(found, Reference):
            raise UsageError(f"{code_span(name)} is both a target and a branch. Add `:{name}` for the branch.")
    if found is None:
        kind = "run" if what == "latest" else "reference"
        raise UsageError(f"{code_span(name)} finds no {kind} of {code_span(paths.slot)}.")
    return found


def _named(targets: list[Target], name: str) -> list[Target]:
    return [target for target in targets if not name or f"/{target.setup.slot}".endswith(f"/{name}")]
