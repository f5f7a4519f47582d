"""Recognises a test runner in a command, and tells it to run only some tests and to use no cache."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

MAX_PATTERN = 30_000  # A longer one may not fit a command line, so all tests run instead.
_PROGRAMS = {
    "pytest": r"\b(pytest|deepeval)\b",
    "vitest": r"\bvitest\b",
    "jest": r"\bjest\b",
    "go": r"\b(gotestsum|go-junit-report|go test)\b",
    "promptfoo": r"\bpromptfoo\b",
}
_SHELLS = ("sh", "bash", "zsh", "make")


def runner_of(command: Sequence[str]) -> str:
    """Return the name of the runner that a command starts, or "" if it is none that refbot knows."""
    return next((name for name, pattern in _PROGRAMS.items() if re.search(pattern, " ".join(command))), "")


def prepare(
    command: Sequence[str], env: Mapping[str, str], results: Path, only: Sequence[str], scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """Return the command and its environment for running the tests in `only`, or all tests if that is empty."""
    runner, takes_flags = runner_of(command), Path(command[0]).name not in _SHELLS
    words = [word.replace("{results}", str(results)) for word in command]
    added = {"REFBOT_RESULTS": str(results)}
    if only:
        (scratch / "tests").write_text("".join(f"{name}\n" for name in only), encoding="utf-8")
        added["REFBOT_TESTS"] = str(scratch / "tests")
    titles = [re.sub(r"( \[column \d+\])?( #\d+)?$", "", name) for name in only]
    flags: list[str] = []
    if runner == "pytest" and only and "PYTHONPATH=" not in " ".join(command):
        plugin = resources.files(__package__).joinpath("refbot_select.py")
        (scratch / plugin.name).write_bytes(plugin.read_bytes())
        added["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(scratch)]))
        added["PYTEST_PLUGINS"] = ",".join(filter(None, [env.get("PYTEST_PLUGINS"), "refbot_select"]))
    elif runner in ("vitest", "jest"):
        added |= {f"JEST_JUNIT_{name}": "true" for name in ("ADD_FILE_ATTRIBUTE", "REPORT_TEST_SUITE_ERRORS")}
        added["JEST_JUNIT_OUTPUT_FILE"] = str(results)
        pattern = "|".join(" (> )?".join(map(_quoted, one.split("::", 1)[-1].split(" > "))) for one in titles)
        flags = ["-t", f"^\\s*({pattern})\\s*$"]
    elif runner == "go":
        pattern = "|".join("/".join(f"^{_quoted(part)}$" for part in n.split("::", 1)[-1].split("/")) for n in only)
        selects = [f"-run={pattern}"] if _can_select(only, pattern) else []
        added["GOFLAGS"] = " ".join([env.get("GOFLAGS", ""), "-count=1", *selects]).strip()
    elif runner == "promptfoo":
        added["PROMPTFOO_CACHE_ENABLED"] = "false"
        if not any(title.startswith("{") for title in titles):  # A test with no description is named by its variables.
            flags = ["--filter-pattern", f"^({'|'.join(map(_quoted, titles))})$"]
    return words + (flags if flags and takes_flags and _can_select(only, flags[1]) else []), {**env, **added}


def _can_select(only: Sequence[str], pattern: str) -> bool:
    """Return True if a pattern finds these tests. It cannot if a name was cut, or lost a line break in the XML."""
    return bool(only) and len(pattern) <= MAX_PATTERN and not any("…" in name for name in only)


def _quoted(text: str) -> str:
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text).replace(" ", r"\s")
