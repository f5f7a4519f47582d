"""Renders JSON. Users' programs read its fields, so never rename or remove one."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from refbot.core.records.reference import Edit
from refbot.core.records.runs import CaseResult
from refbot.core.text import escape_reordering
from refbot.report.case_record import CaseDetail
from refbot.report.model import BlameReport, FindingReport, LaneReport, PromotionReport, ReferenceInfo, Report
from refbot.verdict.comparison import CASE_STATUSES, CaseStatus


def to_json(value: object) -> str:
    """Return any value as indented JSON that is safe to print in a job's log."""
    # GitHub's runner would obey "##[" as a command. The escaped form means the same to a JSON reader.
    text = msgspec.json.format(msgspec.json.encode(value), indent=1).decode()
    return escape_reordering(text).replace("##[", "##\\u005b")


def _statuses(lane: LaneReport) -> dict[str, CaseStatus]:
    if lane.comparison:
        return lane.comparison.cases
    return {case: _status_without_reference(result) for case, result in lane.run.cases.items()}


def _status_without_reference(result: CaseResult) -> CaseStatus:
    if result.suspended:
        return "suspended"
    return "could not judge" if result.error else "new"


def _findings(findings: Sequence[FindingReport]) -> list[dict[str, object]]:
    return [
        {"kind": finding.kind, "message": finding.message, "effect": finding.effect, "cases": finding.cases}
        for finding in findings
    ]


def _edit(edit: Edit) -> dict[str, str]:
    return {"subject": edit.subject, "name": edit.name, "what": edit.what, "effect": edit.effect}


def _lane(lane: LaneReport | None) -> dict[str, Any] | None:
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
        "verdict": lane.verdict,
        "run": run.id,
        "status": run.status,
        "answered_by": run.answered_by,
        "spend": run.spend,
        "total_spend": run.total_spend,
        "figures": run.figures,
        "findings": _findings(lane.findings),
        "counts": {status: listed.count(status) for status in CASE_STATUSES},
        "fixed": lane.fixed,
        "broke": lane.broke,
        "movements": comparison.movements if comparison else [],
        "shifts": comparison.shifts if comparison else [],
        "edits": list(map(_edit, comparison.edits)) if comparison else [],
        "limits": comparison.limits if comparison else None,
        "cases": cases,
    }


def _reference(reference: ReferenceInfo | None) -> dict[str, object] | None:
    if reference is None:
        return None
    return {"state": reference.state, "baseline_key": reference.baseline_key, "promoted": reference.promoted}


def _blame(blame: BlameReport | None) -> dict[str, Any]:
    hunks = [{"file": h.file, "diff": h.diff, "fixed": h.fixed, "broke": h.broke} for h in blame.hunks] if blame else []
    return {"hunks": hunks, "patch": (blame and blame.patch) or None, "notes": blame.sentences if blame else []}


def cases_json(details: Sequence[CaseDetail]) -> list[dict[str, object]]:
    """Return the `cases` that `refbot show --json` and `refbot run --case ID --json` print."""
    return [
        {
            "target": one.target,
            "case": one.record.case,
            "place": one.record.place,
            "suspended": one.suspended,
            "source": one.source,
            "sent": one.record.sent,
            "variables": one.record.variables,
            "replies": one.record.recorded,
            "steps": one.record.steps,
            "base_steps": one.record.base_steps,
            "parting": one.record.parting,
            "errors": one.errors,
            "tally": one.tally,
            "reference": one.reference,
        }
        for one in details
    ]


def blame_json(report: Report) -> dict[str, Any]:
    """Return the value that `refbot blame --json` prints. At the top is the first target with a harmful hunk."""
    targets = [{**msgspec.structs.asdict(t.id), "headline": t.headline, **_blame(t.blame)} for t in report.targets]
    first = next((one for one in targets if any(hunk["broke"] for hunk in one["hunks"])), targets[0])
    return {"hunks": first["hunks"], "patch": first["patch"], "targets": targets}


def report_json(report: Report, more: Mapping[str, object] | None = None) -> str:
    """Return the JSON text of a report, with any `more` fields at its end."""
    targets = [
        {
            **msgspec.structs.asdict(target.id),
            "verdict": target.verdict,
            "headline": target.headline,
            "reference": _reference(target.reference),
            "findings": _findings(target.findings),
            "accepted": target.accepted,
            "candidate": target.progress,
            "blame": _blame(target.blame) if target.blame else None,
            "lane_a": _lane(target.recorded),
            "lane_b": _lane(target.live),
        }
        for target in report.targets
    ]
    return to_json(
        {
            "verdict": report.verdict,
            "exit_code": report.exit_code,
            "errors": report.problems,
            "targets": targets,
            **(more or {}),
        }
    )


def promotions_json(promotions: Sequence[PromotionReport]) -> dict[str, object]:
    """Return the value that `refbot promote --json` prints."""
    promoted = [
        {"path": promotion.path, "median": promotion.median_run, "losses": _findings(promotion.losses)}
        for promotion in promotions
    ]
    return {"promoted": promoted}
