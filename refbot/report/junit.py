"""Renders the JUnit report."""

from xml.etree import ElementTree

from refbot.core.text import printable
from refbot.report.model import Report, TargetReport

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(report: Report) -> str:
    """Return JUnit XML with a test for each case. A test fails only if a blocking finding names its case."""
    root = ElementTree.Element("testsuites", name="refbot")
    for problem in report.problems:
        _add_test(ElementTree.SubElement(root, "testsuite", name="refbot"), "the suite loads", "error", problem)
    for target in report.targets:
        _add_target(ElementTree.SubElement(root, "testsuite", name=str(target.id)), target)
    for element in (root, *root):
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True)


def _add_target(suite: ElementTree.Element, target: TargetReport) -> None:
    failed: dict[str, tuple[str, str]] = {}
    for finding in target.blocking:
        result = "error" if finding.is_unjudged else "failure"
        failed |= dict.fromkeys(finding.cases, (result, finding.message))
        if not finding.cases:
            _add_test(suite, f"gate: {finding.kind}", result, finding.message)
    lane = target.recorded or target.live
    if lane is None:
        return
    for case, scored in lane.run.cases.items():
        if case in failed:
            _add_test(suite, case, *failed[case])
        elif scored.suspended:
            _add_test(suite, case, "skipped", scored.suspended)
        else:
            _add_test(suite, case)


def _add_test(suite: ElementTree.Element, name: str, result: str = "", message: str = "") -> None:
    test = ElementTree.SubElement(suite, "testcase", name=_xml(name), classname=suite.get("name", ""))
    if result:
        ElementTree.SubElement(test, result, message=_xml(message))


def _xml(text: str) -> str:
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
