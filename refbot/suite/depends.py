"""Finds the files that make up a system whose calls are not replayed, and a test command's own files among them."""

import posixpath
import re
from collections.abc import Collection, Mapping

from refbot.core.files import matching
from refbot.core.targets import TestsTarget, is_stored_by_files
from refbot.core.wording import code_span
from refbot.suite.documents import Document
from refbot.suite.folder import Folder
from refbot.suite.problems import Problems
from refbot.suite.spec import SuiteSpec

_TEST_FILE = re.compile(
    r"(^|/)(test_[^/]*\.py|conftest\.py|promptfooconfig[^/]*|[^/]*(_test\.(py|go)|\.(test|spec|eval)\.[cm]?[jt]sx?))$"
)
_TEST_FOLDER = re.compile(r"(.*/)?(tests?|evals?|evaluations?|__tests__|__snapshots__|specs?|e2e|testdata)/")
_LOCK_FILE = re.compile(
    r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|pylock[^/]*\.toml|requirements[^/]*\.txt|go\.sum)$"
)


def find_system_files(
    spec: SuiteSpec, document: Document, folder: Folder, problems: Problems
) -> tuple[dict[str, str], frozenset[str]]:
    """Return the content id of each file that results are stored under, and the paths of the tests' own files."""
    if not (spec.depends or any(map(is_stored_by_files, spec.targets.values()))):
        return {}, frozenset()
    ids = {path: one for path, one in folder.files.content_ids().items() if "/.refbot/" not in f"/{path}"}
    ids.pop(folder.suite_path, None)

    def named(key: str) -> set[str]:
        found: set[str] = set()
        for pattern in getattr(spec, key):
            folder.named_at = document.where(key)
            with problems.noted():
                paths = matching(ids, [folder.locate(pattern)])
                if not paths:
                    problems.add(
                        f"{folder.named_at}: {code_span(pattern)} matches no file that git keeps. "
                        "Paths are relative to the suite file."
                    )
                found.update(paths)
        return found

    watched = named("watch")
    depends = named("depends") | watched if spec.depends else set(ids)
    tests = named("tests") if spec.tests else _find_tests(spec, folder, ids, depends) - watched
    return {path: ids[path] for path in sorted(depends | tests)}, frozenset(tests)


def _find_tests(spec: SuiteSpec, folder: Folder, paths: Collection[str], depends: set[str]) -> set[str]:
    """Return the files whose names or folders are those of tests. Outside `depends`, the command must name them."""
    words = [word for one in spec.targets.values() if isinstance(one, TestsTarget) for word in one.run]
    if not words:
        return set()
    places = [posixpath.normpath(posixpath.join(folder.path, word)) for word in words if not word.startswith("-")]
    named = {path for path in paths if any(path == place or path.startswith(f"{place}/") for place in places)}
    found = {path for path in depends | named if _TEST_FILE.search(path) or _TEST_FOLDER.match(path)}
    return found | named.intersection(places)


def changed_files(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return the paths that were added, removed or edited, given the content ids of both sides."""
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def find_lock_files(spec: SuiteSpec, folder: Folder) -> dict[str, str]:
    """Return the content id of each lock file beside the suite, above it or under it."""
    ids = folder.files.content_ids() if any(map(is_stored_by_files, spec.targets.values())) else {}
    own = f"{folder.path}/".lstrip("/")
    return {
        path: one
        for path, one in ids.items()
        if is_lock_file(path) and (path.startswith(own) or own.startswith(path[: path.rfind("/") + 1]))
    }


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.search(path))
