"""Reads the results of tests from JUnit XML and from promptfoo's JSON."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NoReturn
from xml.etree import ElementTree

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refbot.core.errors import CallError
from refbot.core.text import as_text, clip, digest, one_line
from refbot.suite.test_checks import is_score

MAX_RESULTS_BYTES = 100_000_000
MAX_TESTS = 200_000
MAX_MESSAGE = 1000
MAX_OUTPUT = 2000
MAX_NAME = 300
_COLOUR = re.compile(r"\x1b?\[[\d;]*m|#x1B\[[\d;]*m")
_GO_CHATTER = re.compile(r"^\s*(=== (RUN|PAUSE|CONT|NAME)|--- (FAIL|PASS|SKIP):).*\n?", re.MULTILINE)


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How one test ended."""

    status: Literal["passed", "failed", "skipped", "error"]
    message: str = ""
    output: str = ""
    scores: dict[str, float] = {}
    tags: tuple[str, ...] = ()


def read_results(content: bytes, runner: str) -> dict[str, Outcome]:
    """Return each test's outcome by its name. Raise `CallError` if the file does not tell how every test ended."""
    if content.lstrip().startswith(b"{"):
        return _by_name(list(_read_promptfoo(content)), "promptfoo")
    parser = ElementTree.XMLParser(target=_WithoutEntities())
    try:
        root = ElementTree.fromstring(content, parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise CallError(f"the results are cut off, or are not JUnit XML ({error})") from None
    runner = _written_by(root) or runner
    found = [_read_test(test, suite, runner) for suite in root.iter("testsuite") for test in suite.findall("testcase")]
    found += [_read_test(test, root, runner) for test in root.findall("testcase") if root.tag != "testsuite"]
    outcomes = _by_name(found, runner)
    return _without_failures_of_subtests(outcomes) if runner == "go" else outcomes


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        raise CallError("the results have a DOCTYPE, which JUnit XML never needs and refbot does not read")


def _written_by(root: ElementTree.Element) -> str:
    names = {element.get("name", "") for element in (root, *root[:1])}
    if root.find("testsuite/properties/property[@name='go.version']") is not None:
        return "go"
    return next((one for one in ("pytest", "vitest", "jest") if names & {one, f"{one} tests"}), "")


def _read_test(test: ElementTree.Element, suite: ElementTree.Element, runner: str) -> tuple[str, Outcome]:
    group, name = test.get("classname", "").strip(), test.get("name", "").strip()
    full_name = "::".join(filter(None, (test.get("file") if group == name else group, name)))
    if not len(test):
        return full_name, Outcome("passed")
    fault = next((child for child in test if child.tag in ("failure", "error")), None)
    skipped, output = test.find("skipped"), test.findtext("system-out") or ""
    outcome = _with_properties(Outcome("passed", output=_plain(output)[-MAX_OUTPUT:]), test)
    if fault is None and skipped is not None:
        return full_name, Outcome("skipped", clip(_plain(skipped.get("message", "")), 100), tags=outcome.tags)
    if fault is None:
        return full_name, outcome
    message = _plain(fault.get("message", ""))
    if message in ("", "Failed"):
        message = _plain(_GO_CHATTER.sub("", fault.text or "")).partition("\n    at ")[0] or outcome.output
    if _is_about_a_file(group, name, message, suite.get("name", ""), runner):
        raised = re.findall(r"^E +(.*)", _plain(fault.text or ""), re.MULTILINE)  # pytest marks the exception's lines.
        cause = one_line(" ".join(raised) or message, 300)
        raise CallError(f"{one_line(name, 100)} could not be loaded or did not finish: {cause}")
    return full_name, replace(outcome, status="failed", message=clip(message, MAX_MESSAGE))


def _is_about_a_file(group: str, name: str, message: str, suite: str, runner: str) -> bool:
    """Return True if a failure stands for a whole file or package, whose tests are then missing."""
    if runner == "vitest":
        return group == name or "unhandled errors" in f"{suite} {group}".lower()
    if runner == "go":
        return name == "TestMain" or not name.startswith(("Test", "Example", "Fuzz"))
    return message == "collection failure" or group in ("Test suite failed to run", "pytest")


def _with_properties(outcome: Outcome, test: ElementTree.Element) -> Outcome:
    scores, tags = {}, set()
    for one in test.iterfind("properties/property"):
        name, value = one.get("name", ""), one.get("value") or one.text or ""
        if name == "tags":
            tags |= set(re.findall(r"[^\s,;'\"\[\]()]+", value.casefold()))
        elif is_score(name):
            try:
                scores[name] = round(float(value), 4)
            except ValueError:
                scores[name] = -1
            if not 0 <= scores[name] <= 1:
                shown = f"{one_line(name, 60)} is {one_line(value, 40)}"
                return Outcome("error", f"its {shown}, but a score is a number from 0 to 1")
    return replace(outcome, scores=scores, tags=tuple(sorted(tags)))


def _plain(text: str) -> str:
    return _COLOUR.sub("", text).strip()


def _by_name(found: list[tuple[str, Outcome]], runner: str) -> dict[str, Outcome]:
    """Key the outcomes. pytest and Go repeat a name when they try a test again, and the others when tests share it."""
    if len(found) > MAX_TESTS:
        raise CallError(f"the results exceed the limit of {MAX_TESTS:,} tests")
    outcomes, seen = {}, Counter[str]()
    for whole_name, outcome in found:
        name = whole_name if len(whole_name) <= MAX_NAME else f"{clip(whole_name, MAX_NAME)}{digest(whole_name, 6)}"
        seen[name] += 1
        if not name or (seen[name] > 1 and not runner):
            what = f"two tests are called {one_line(name, 100)}" if name else "a test has no name"
            raise CallError(f"{what} in the results; give each test a name of its own")
        outcomes[name if seen[name] == 1 or runner in ("pytest", "go") else f"{name} #{seen[name]}"] = outcome
    return outcomes


def _without_failures_of_subtests(outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """Pass each Go test that failed along with one of its subtests, so that one failure counts once."""
    failed = [name for name, outcome in outcomes.items() if outcome.status == "failed"]
    parents = {name.rpartition("/")[0] for name in failed}.intersection(failed)
    return outcomes | dict.fromkeys(parents, Outcome("passed"))


class _Row(Struct, rename="camel"):
    success: bool
    test_case: dict[str, Any] = {}
    vars: dict[str, Any] = {}
    provider: dict[str, Any] = {}
    prompt_idx: int = 0
    score: float | None = None
    failure_reason: int = 0  # 2 is an error, such as the provider's.
    error: str | None = None
    response: dict[str, Any] | None = None


class _Rows(Struct):
    results: list[_Row]


class _PromptfooFile(Struct):
    results: _Rows


def _read_promptfoo(content: bytes) -> Iterator[tuple[str, Outcome]]:
    try:
        rows = msgspec.json.decode(content, type=_PromptfooFile).results.results
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CallError(f"the results are cut off, or are not promptfoo's JSON ({error})") from None
    for row in rows:
        name = str(row.test_case.get("description") or as_text(row.test_case.get("vars") or row.vars))
        name += f" [column {row.prompt_idx + 1}]" if row.prompt_idx else ""
        message, output = clip(row.error or "", MAX_MESSAGE), as_text((row.response or {}).get("output") or "")
        if row.failure_reason == 2:
            yield name, Outcome("error", message)
        else:
            scores = {"score": round(min(1, max(0, row.score or 0)), 4)}
            yield name, Outcome("passed" if row.success else "failed", message, clip(output, MAX_OUTPUT), scores)
