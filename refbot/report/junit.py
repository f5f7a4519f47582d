"""The JUnit report."""

from xml.etree import ElementTree

from refbot.core.outcome import Outcome
from refbot.core.text import printable
from refbot.report.messages import describe_finding


def junit(outcome: Outcome) -> str:
    """A test fails here only where the gate blocks."""
    root = ElementTree.Element("testsuites", name="refbot")

    def add(suite: ElementTree.Element, name: str, result: str = "", message: str = "") -> None:
        case = ElementTree.SubElement(suite, "testcase", name=_xml(name), classname=suite.get("name", ""))
        if result:
            ElementTree.SubElement(case, result, message=_xml(message))

    for message in map(str, outcome.problems):
        add(ElementTree.SubElement(root, "testsuite", name="refbot"), "the suite loads", "error", message)
    for target in outcome.targets:
        suite = ElementTree.SubElement(root, "testsuite", name=str(target.paths.slot))
        blamed: dict[str, tuple[str, str]] = {}
        for finding in (f for f in target.decision.findings if f.effect == "blocks"):
            result = "error" if finding.kind in ("outdated", "unjudged") else "failure"
            blamed |= dict.fromkeys(finding.cases, (result, describe_finding(finding)))
            if not finding.cases:
                add(suite, f"gate: {finding.kind}", result, describe_finding(finding))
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
