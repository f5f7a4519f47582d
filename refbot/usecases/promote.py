"""`refbot promote`: makes the median run the reference."""

from dataclasses import replace

from refbot.core.build_reference import build_reference, carried_over, tombstone
from refbot.core.errors import UsageError
from refbot.core.gate import GateInput, decide
from refbot.core.median import median
from refbot.core.outcome import LaneResult, Proposal, TargetOutcome
from refbot.core.promotion import Candidate, failure_reason, promotion_error
from refbot.core.records.reference import Acceptance, Reference
from refbot.core.records.replies import Recording
from refbot.pipeline.base_branch import BaseBranch
from refbot.pipeline.explanation import explained
from refbot.pipeline.removed_targets import orphans
from refbot.pipeline.run_history import RunHistory
from refbot.report import formatting
from refbot.runner.replies import ReplySource
from refbot.store import recordings, references
from refbot.suite.model import Target
from refbot.usecases import lanes
from refbot.usecases.check import lane_before, stood
from refbot.usecases.job import Job
from refbot.wording import code_span, pluralize

MAX_REASONS = 15


def promote(job: Job, base: BaseBranch, accepted: Acceptance | None) -> list[Proposal]:
    """Writes nothing unless every target that has something to promote can be promoted."""
    proposals, idle = retirements(job, base, accepted), []
    for target in job.targets():
        evidence = RunHistory.read(job, target, base.reference(target.paths), base.ledger, for_bot=False)
        candidate = evidence.candidate()
        if candidate.ready:
            proposals.append(require_reason(propose(job, base, evidence, candidate, accepted)))
        elif accepted and (carried := carry_over(job, base, target, accepted)):
            proposals.append(carried)
        else:
            idle.append(too_few(target, candidate))
    if not proposals:
        raise UsageError("\n".join(idle))
    for message in idle:
        job.console.log(message)
    write(job, proposals)
    return proposals


def write(job: Job, proposals: list[Proposal]) -> None:
    for proposal in proposals:
        for path, content in files_of(proposal).items():
            job.write(path, content)


def files_of(proposal: Proposal) -> dict[str, bytes | None]:
    place, reference = proposal.outcome.paths, proposal.reference
    return {
        place.recordings: None if reference.removed else recordings.encode(proposal.recordings),
        place.reference: references.encode(reference),
    }


def too_few(target: Target, candidate: Candidate) -> str:
    lacking = candidate.needed - len(candidate.qualifying)
    head = (
        f"{formatting.title(target.setup.slot)} cannot be promoted: "
        f"it has {pluralize(len(candidate.qualifying), 'qualifying run')} "
        f"and needs {candidate.needed}. Run `refbot run --runs {lacking}`."
    )
    return "\n".join([head, *(f"- {code_span(run.id)}: {why}." for run, why in candidate.passed_over[-MAX_REASONS:])])


def require_reason(proposal: Proposal) -> Proposal:
    if proposal.losses and not proposal.reference.accepted:
        losses = "".join(f"\n- {loss.message}" for loss in proposal.losses)
        raise UsageError(
            f"{formatting.title(proposal.outcome.paths.slot)} cannot be promoted, as that would accept a loss. "
            f'If it is intended, say why with `--accept "the reason"`.{losses}'
        )
    return proposal


def propose(
    job: Job, base: BaseBranch, evidence: RunHistory, candidate: Candidate, accepted: Acceptance | None
) -> Proposal:
    """Replays the median run as the promotion's own Lane A will, and takes the second looks that it lacks."""
    target = evidence.target
    new = build_reference(candidate.qualifying, candidate.failed, job.clock(), accepted)
    held = evidence.stored[median(candidate.qualifying).run.id].recordings()
    tape = ReplySource(held)
    lane = lanes.play(job, target, tape, evidence.reference)
    if lane.comparison and lane.comparison.undecided and not lane.run.errors:
        with job.account(target, "promote", new.runs[new.median].id) as account:
            tape = account.tape(0, held)
            lane = lanes.play(job, target, tape, evidence.reference)
    proposal = _judged(job, base, target, new, lane, tape.played)
    obstacles = [f.message for f in proposal.outcome.findings if f.effect == "blocks" and f not in proposal.losses]
    if why := promotion_error(proposal.reference, lane.run):
        obstacles = [f"Its median run no longer replays as it ran: {failure_reason(lane.run) or why}. Make new runs."]
    if obstacles:
        raise UsageError(f"{formatting.title(target.setup.slot)} cannot be promoted. {' '.join(obstacles)}")
    return replace(proposal, candidate=candidate, outcome=replace(proposal.outcome, drift=evidence.drift))


def carry_over(job: Job, base: BaseBranch, target: Target, accepted: Acceptance) -> Proposal | None:
    """Where things were only removed, suspended or loosened, the present reference's runs still speak."""
    old = base.reference(target.paths)
    if old is None or not old.intact or old.setup.system_hash != target.setup.system_hash:
        return None
    tape = ReplySource(recordings.read(job.files, target.paths), by_request=True)
    lane = lanes.play(job, target, tape, old)
    edits = lane.comparison.edits if lane.comparison else []
    needs_runs = any(e.subject in ("case", "check") and e.what in ("new", "edited", "redefined") for e in edits)
    if needs_runs or lane.run.status != "succeeded":
        return None
    proposal = _judged(job, base, target, carried_over(old, lane.run, job.clock(), accepted), lane, tape.played)
    return proposal if proposal.losses and not promotion_error(proposal.reference, lane.run) else None


def retirements(job: Job, base: BaseBranch, accepted: Acceptance | None) -> list[Proposal]:
    return [
        Proposal(
            marked,
            [],
            replace(gone, promoted=marked, findings=decide(GateInput(gone.paths.slot, None, accepted=accepted))),
        )
        for gone in orphans(job, base)
        if accepted and gone.reference and not gone.accepted
        for marked in [references.without_secrets(tombstone(gone.reference, job.clock(), accepted), job.secrets)]
    ]


def _judged(
    job: Job, base: BaseBranch, target: Target, new: Reference, lane: LaneResult, played: list[Recording]
) -> Proposal:
    place, old = target.paths, base.reference(target.paths)
    before = lane_before(job, base, base.earlier(base.home(place), target.setup.suite_file), old)
    facts = GateInput(place.slot, before=stood(base, target, before, old), accepted=new.accepted)
    lane, new = lanes.judged(lane, facts, redact=job.redacts(target)), references.without_secrets(new, job.secrets)
    outcome = TargetOutcome(place, old, recorded=lane, findings=lane.findings, promoted=new)
    return Proposal(new, played, explained(job, base, target, outcome, None, lane))
