"""Reports for programs: JSON, JUnit and annotations. The JSON's fields are a promise."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any
from xml.etree import ElementTree

import msgspec

from refbot.core.compare import CASE_STATUSES, CaseStatus
from refbot.core.edits import Edit
from refbot.core.outcome import SETTINGS, Annotation, LaneResult, Outcome, TargetOutcome
from refbot.core.text import printable
from refbot.report import formatting, summary
from refbot.wording import code_span

MAX_ANNOTATIONS = 8  # of each level; a step shows ten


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
        "verdict": lane.verdict,
        "run": run.id,
        "status": run.status,
        "answered_by": run.answered_by,
        "spend": run.spend,
        "figures": run.figures,
        "findings": lane.findings,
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
            "verdict": target.verdict,
            "headline": summary.headline(target)[1],
            "reference": target.reference
            and {
                "state": "STALE" if target.drift else "ACTIVE",
                "baseline_key": target.reference.setup.baseline_key,
                "promoted": target.reference.promoted,
            },
            "findings": target.findings,
            "accepted": target.accepted,
            "candidate": target.progress,
            "lane_a": _lane(target.recorded),
            "lane_b": _lane(target.live),
        }
        for target in outcome.targets
    ]
    errors = [message for message, _ in outcome.problems]
    return to_json({"verdict": outcome.verdict, "exit_code": outcome.exit_code, "errors": errors, "targets": targets})


def junit(outcome: Outcome) -> str:
    """A test fails here only where the gate blocks."""
    root = ElementTree.Element("testsuites", name="refbot")

    def add(suite: ElementTree.Element, name: str, result: str = "", message: str = "") -> None:
        case = ElementTree.SubElement(suite, "testcase", name=_xml(name), classname=suite.get("name", ""))
        if result:
            ElementTree.SubElement(case, result, message=_xml(message))

    for message, _ in outcome.problems:
        add(ElementTree.SubElement(root, "testsuite", name="refbot"), "the suite loads", "error", message)
    for target in outcome.targets:
        suite = ElementTree.SubElement(root, "testsuite", name=str(target.paths.slot))
        blamed: dict[str, tuple[str, str]] = {}
        for finding in (f for f in target.findings if f.effect == "blocks"):
            result = "error" if finding.kind in ("outdated", "unjudged") else "failure"
            blamed |= dict.fromkeys(finding.cases, (result, finding.message))
            if not finding.cases:
                add(suite, f"gate: {finding.kind}", result, finding.message)
        lane = target.recorded or target.live
        for case, scored in lane.run.cases.items() if lane else ():
            add(suite, case, *blamed.get(case, ("skipped" if scored.suspended else "", scored.suspended)))
    for element in (root, *root):
        for attribute, found in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(len(element.findall(f".//{found}"))))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True)


def _xml(text: str) -> str:
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def annotations(outcome: Outcome) -> list[Annotation]:
    found = [_at(line, "error", line) for message, _ in outcome.problems for line in message.split("\n")]
    found += [annotation for target in outcome.targets for annotation in _annotations(target)]
    by_level = ([one for one in found if one.level == level] for level in ("error", "warning", "notice"))
    return [one for same in by_level for one in same[:MAX_ANNOTATIONS]]


def _at(place: str, level: Any, message: str) -> Annotation:
    file, _, rest = place.partition(":")
    line = rest.partition(":")[0]
    return Annotation(level, message, file, int(line)) if line.isdecimal() else Annotation(level, message)


def _annotations(target: TargetOutcome) -> Iterator[Annotation]:
    mood, headline = summary.headline(target)
    level: Any = {"bad": "error", "doubtful": "warning"}.get(mood, "notice")
    for edit in target.prompt_edits:
        if not edit.on_base and edit.name != SETTINGS and "." in edit.name and edit.new:
            changed = next(
                (op[3] for op in SequenceMatcher(None, edit.old, edit.new).get_opcodes() if op[0] != "equal"), 0
            )
            yield Annotation(level, headline, edit.name, min(changed + 1, len(edit.new)))
    for finding in target.findings:
        if finding.effect in ("blocks", "advisory"):
            yield Annotation(
                "error" if finding.effect == "blocks" else "warning", formatting.finding(finding), target.suite_path
            )
    for finding in target.findings:
        if finding.kind in ("worse", "contract") and finding.effect in ("blocks", "advisory"):
            for case in finding.cases[:MAX_ANNOTATIONS]:
                what = "is worse than in the reference" if finding.kind == "worse" else "broke a contract"
                yield _at(target.case_places.get(case, ""), level, f"The case {code_span(case)} {what}.")
