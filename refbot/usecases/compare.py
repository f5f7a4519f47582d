"""`refbot compare`: any two runs, references or targets."""

from pathlib import Path

from msgspec.structs import replace

from refbot.core.build_reference import build_reference
from refbot.core.compare import compare as compare_runs
from refbot.core.compare import stored_looks
from refbot.core.edits import RunOrReference
from refbot.core.errors import UsageError
from refbot.core.gate import GateInput
from refbot.core.outcome import LaneResult, Outcome, TargetOutcome, prompt_edits
from refbot.core.paths import TargetPaths
from refbot.core.records.reference import Reference
from refbot.core.redaction import redacted_edit
from refbot.git.repository import CommitFiles
from refbot.pipeline.run_history import RunHistory
from refbot.store import references
from refbot.store.formats import decode
from refbot.store.ledger import Ledger
from refbot.store.runs import StoredRun
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.job import Job
from refbot.wording import code_span, format_names


def compare(job: Job, first: str, second: str) -> Outcome:
    old, new = _find(job, first), _find(job, second)
    if old.setup.slot.tenant != new.setup.slot.tenant:
        raise UsageError(
            f"Nothing is compared across tenants, "
            f"and these are {format_names([s.setup.slot.tenant for s in (old, new)])}."
        )
    job.console.log(f"Comparing {_described(new)} with {_described(old)}.")
    if not isinstance(old, Reference):
        judged = {case: result for case, result in old.cases.items() if not result.error}
        old = build_reference([replace(old, cases=judged)], [], old.origin.at)
    run = new.as_run() if isinstance(new, Reference) else new
    compared = LaneResult(run, compare_runs(old, run, stored_looks(run))[0])
    lane = lanes.judged(compared, GateInput(run.setup.slot), redact=job.options.redact)
    edits = [redacted_edit(edit) if job.options.redact else edit for edit in prompt_edits(old, run)]
    target = TargetOutcome(TargetPaths("", run.setup.slot), old, live=lane, findings=lane.findings, prompt_edits=edits)
    return Outcome([target], job.clock())


def _described(tested: RunOrReference) -> str:
    which = f"the reference {tested.seal[:8]}" if isinstance(tested, Reference) else f"the run {tested.id}"
    return f"{which} of {tested.setup.slot}"


def _find(job: Job, name: str) -> RunOrReference:
    if (file := Path(name)).suffix == ".json" and file.is_file():
        content = file.read_bytes()
        if b'"seal"' in content[:100]:
            return references.parse(content, name)
        return decode(content, StoredRun, name, "Name a reference file or a stored run.").run
    targets, ledger = job.targets(), Ledger.last_fetched(job.git)
    runs = {t.paths: RunHistory.read(job, t, None, ledger, for_bot=False).runs for t in targets}
    if found := [run for own in runs.values() for run in own if run.id == name]:
        return found[0]
    what, colon, who = name.partition(":")
    if not colon and _named(targets, name):
        what, who = "", name
    chosen = _named(targets, who)
    if len(chosen) != 1:
        slots = format_names([str(target.setup.slot) for target in targets])
        raise UsageError(
            f"{code_span(name)} must name one target, "
            f"as in {code_span((what or 'reference') + ':TARGET')}. There are {slots}."
        )
    place = chosen[0].paths
    latest = next((run for run in reversed(runs[place]) if not run.narrowed), None)
    if what in ("", "reference", "latest"):
        tested = (None if what == "latest" else references.read_active(job.files, place)) or (
            None if what == "reference" else latest
        )
    elif job.git and (commit := job.git.resolve(what)):
        tested = references.read_active(CommitFiles(job.git, commit), place)
    else:
        raise UsageError(f"{code_span(name)} is no run id, target, file or commit. See `refbot compare --help`.")
    if name == who and job.git and (commit := job.git.resolve(name)):
        there = references.read_active(CommitFiles(job.git, commit), place)
        if there and there != tested and isinstance(tested, Reference):
            raise UsageError(f"{code_span(name)} is both a target and a branch. Add `:{name}` for the branch.")
    if tested is None:
        raise UsageError(
            f"{code_span(name)} finds no {'run' if what == 'latest' else 'reference'} of {code_span(place.slot)}."
        )
    return tested


def _named(targets: list[Target], name: str) -> list[Target]:
    return [target for target in targets if not name or f"/{target.setup.slot}".endswith(f"/{name}")]
