"""`refbot compare`: any two runs, references or targets."""

from pathlib import Path

from msgspec.structs import replace

from refbot.core.compare import compare as compare_runs
from refbot.core.compare import stored_looks
from refbot.core.edits import Tested
from refbot.core.errors import UsageError
from refbot.core.gate import Facts
from refbot.core.outcome import Lane, Outcome, TargetOutcome, prompt_edits
from refbot.core.redaction import redacted_edit
from refbot.core.reference import Reference, build
from refbot.core.suite import Place, Target
from refbot.core.text import code, some
from refbot.store import references
from refbot.store.formats import decode
from refbot.store.git import CommitFiles
from refbot.store.ledger import Ledger
from refbot.store.runs import StoredRun
from refbot.workflows import lanes
from refbot.workflows.evidence import Evidence
from refbot.workflows.job import Job


def compare(job: Job, first: str, second: str) -> Outcome:
    old, new = _find(job, first), _find(job, second)
    if old.setup.slot.tenant != new.setup.slot.tenant:
        raise UsageError(
            f"Nothing is compared across tenants, and these are {some([s.setup.slot.tenant for s in (old, new)])}."
        )
    job.console.say(f"Comparing {_described(new)} with {_described(old)}.")
    if not isinstance(old, Reference):
        judged = {case: result for case, result in old.cases.items() if not result.error}
        old = build([replace(old, cases=judged)], [], old.origin.at)
    run = new.as_run() if isinstance(new, Reference) else new
    compared = Lane(run, compare_runs(old, run, stored_looks(run))[0])
    lane = lanes.judged(compared, Facts(run.setup.slot), redact=job.options.redact)
    edits = [redacted_edit(edit) if job.options.redact else edit for edit in prompt_edits(old, run)]
    target = TargetOutcome(Place("", run.setup.slot), old, live=lane, findings=lane.findings, prompt_edits=edits)
    return Outcome([target], job.clock())


def _described(tested: Tested) -> str:
    which = f"the reference {tested.seal[:8]}" if isinstance(tested, Reference) else f"the run {tested.id}"
    return f"{which} of {tested.setup.slot}"


def _find(job: Job, name: str) -> Tested:
    if (file := Path(name)).suffix == ".json" and file.is_file():
        content = file.read_bytes()
        if b'"seal"' in content[:100]:
            return references.parse(content, name)
        return decode(content, StoredRun, name, "Name a reference file or a stored run.").run
    targets, ledger = job.targets(), Ledger.last_fetched(job.git)
    runs = {t.place: Evidence.read(job, t, None, ledger, for_bot=False).runs for t in targets}
    if found := [run for own in runs.values() for run in own if run.id == name]:
        return found[0]
    what, colon, who = name.partition(":")
    if not colon and _named(targets, name):
        what, who = "", name
    chosen = _named(targets, who)
    if len(chosen) != 1:
        slots = some([str(target.setup.slot) for target in targets])
        raise UsageError(
            f"{code(name)} must name one target, as in {code((what or 'reference') + ':TARGET')}. There are {slots}."
        )
    place = chosen[0].place
    latest = next((run for run in reversed(runs[place]) if not run.narrowed), None)
    if what in ("", "reference", "latest"):
        tested = (None if what == "latest" else references.in_force(job.files, place)) or (
            None if what == "reference" else latest
        )
    elif job.git and (commit := job.git.resolve(what)):
        tested = references.in_force(CommitFiles(job.git, commit), place)
    else:
        raise UsageError(f"{code(name)} is no run id, target, file or commit. See `refbot compare --help`.")
    if name == who and job.git and (commit := job.git.resolve(name)):
        there = references.in_force(CommitFiles(job.git, commit), place)
        if there and there != tested and isinstance(tested, Reference):
            raise UsageError(f"{code(name)} is both a target and a branch. Add `:{name}` for the branch.")
    if tested is None:
        raise UsageError(f"{code(name)} finds no {'run' if what == 'latest' else 'reference'} of {code(place.slot)}.")
    return tested


def _named(targets: list[Target], name: str) -> list[Target]:
    return [target for target in targets if not name or f"/{target.setup.slot}".endswith(f"/{name}")]
