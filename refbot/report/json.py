"""Reports for programs: JSON, JUnit and annotations. The JSON's fields are a promise."""

from collections.abc import Sequence
from typing import Any

import msgspec

from refbot.core.compare import CASE_STATUSES, CaseStatus
from refbot.core.edits import Edit
from refbot.core.gate.findings import Finding
from refbot.core.outcome import LaneResult, Outcome, Proposal
from refbot.report import summary
from refbot.report.messages import describe_finding


def to_json(value: object) -> str:
    # The escape is the same text to a JSON reader, and no command to GitHub's runner.
    return msgspec.json.format(msgspec.json.encode(value), indent=1).decode().replace("##[", "##\\u005b")


def _statuses(lane: LaneResult) -> dict[str, CaseStatus]:
    if lane.comparison:
        return lane.comparison.cases
    return {
        case: "suspended" if result.suspended else "could not judge" if result.error else "new"
        for case, result in lane.run.cases.items()
    }


def finding_json(finding: Finding) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "message": describe_finding(finding),
        "effect": finding.effect,
        "cases": finding.cases,
    }


def _edit(edit: Edit) -> dict[str, str]:
    return {"subject": edit.subject, "name": edit.name, "what": edit.what, "effect": edit.effect}


def _lane(lane: LaneResult | None) -> dict[str, Any] | None:
    if lane is None:
        return None
    run, comparison, statuses = lane.run, lane.comparison, _statuses(lane)
    listed = list(statuses.values())
    cases: dict[str, dict[str, object]] = {}
    for case, status in statuses.items():
        result = run.cases.get(case)
        cases[case] = {"status": status, "scores": result.scores if result else {}}
        if result and (result.error or result.notes):
            cases[case] |= {"error": result.error, "input": result.input, "reply": result.reply}
            cases[case]["notes"] = result.notes or {}
    return {
        "verdict": lane.decision.verdict,
        "run": run.id,
        "status": run.status,
        "answered_by": run.answered_by,
        "spend": run.spend,
        "figures": run.figures,
        "findings": list(map(finding_json, lane.decision.findings)),
        "counts": {status: listed.count(status) for status in CASE_STATUSES},
        "movements": comparison.movements if comparison else [],
        "shifts": comparison.shifts if comparison else [],
        "edits": list(map(_edit, comparison.edits)) if comparison else [],
        "limits": comparison.limits if comparison else None,
        "cases": cases,
    }


def outcome_json(outcome: Outcome) -> str:
    targets = [
        {
            **msgspec.structs.asdict(target.paths.slot),
            "verdict": target.decision.verdict,
            "headline": summary.headline(target)[1],
            "reference": target.reference
            and {
                "state": "STALE" if target.drift else "ACTIVE",
                "baseline_key": target.reference.setup.baseline_key,
                "promoted": target.reference.promoted,
            },
            "findings": list(map(finding_json, target.decision.findings)),
            "accepted": target.change.accepted,
            "candidate": target.progress,
            "lane_a": _lane(target.recorded),
            "lane_b": _lane(target.live),
        }
        for target in outcome.targets
    ]
    errors = list(map(str, outcome.problems))
    return to_json({"verdict": outcome.verdict, "exit_code": outcome.exit_code, "errors": errors, "targets": targets})


def promotions_json(proposals: Sequence[Proposal]) -> dict[str, object]:
    """Return the JSON of `refbot promote`."""
    promoted = [
        {
            "path": proposal.outcome.paths.reference,
            "median": proposal.reference.runs[proposal.reference.median].id,
            "losses": list(map(finding_json, proposal.losses)),
        }
        for proposal in proposals
    ]
    return {"promoted": promoted}
