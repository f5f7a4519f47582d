"""Finds the prompts and cases that a repository already has, for `refbot init` to offer."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product

from msgspec import Struct

from refbot.authoring import own_files
from refbot.authoring.draft import Draft
from refbot.authoring.own_tests import find_test_commands
from refbot.core.errors import UsageError
from refbot.git.checkout import Checkout

MAX_OFFERS = 8
_MAX_FILES_OF_A_KIND = 40
_MAX_PYTHON_FILES = 3000
_MAX_BYTES = 5_000_000
_OTHERS_FILES = re.compile(r"(^|/)(\.[^/]+|node_modules|venv|site-packages|vendor|dist|build)/")
_PROMPTFOO = re.compile(r"(^|/)promptfooconfig[^/]*\.(ya?ml|json)$")
_GITHUB_MODELS = re.compile(r"\.prompt\.ya?ml$")
_PROMPT = re.compile(r"\.prompty?$|prompt.*\.(md|txt|j2|jinja2?|ya?ml|json)$", re.IGNORECASE)
_CASES = re.compile(r"\.(csv|tsv|xlsx|jsonl)$|(case|eval|test|example|golden|data).*\.(json|ya?ml)$", re.IGNORECASE)
_CONSTANT = re.compile(rb"^(\w*PROMPT\w*) *(?::[^=\n]+)?=", re.MULTILINE)


class Choice(Struct, frozen=True):
    """The files from which a suite is made, by their paths in the repository. With none, it is the sample."""

    imported: str = ""  # another tool's configuration
    prompt: str = ""
    cases: str = ""
    app: str = ""
    tests: str = ""  # a command, and not a file

    def describe(self) -> str:
        """Return these files in words, for a menu."""
        if self.tests:
            return f"your own tests, run by {self.tests}"
        if self.imported:
            return f"the prompts and tests of {self.imported}"
        if self.prompt:
            return f"{self.prompt}, with the cases in {self.cases}"
        return f"the conversations in {self.cases}" if self.cases else "a sample prompt, to replace later"

    def flags(self, checkout: Checkout) -> str:
        """Return the flags of `refbot init` that choose these files."""
        if self.tests:
            return f"--tests {shlex.quote(self.tests)}"
        named = {"--from": self.imported, "--prompt": self.prompt, "--cases": self.cases}
        return " ".join(f"{flag} {shlex.quote(checkout.display_path(path))}" for flag, path in named.items() if path)


def find_choices(checkout: Checkout, suite_path: str) -> list[Choice]:
    """Return other tools' configurations, and then the prompts and case files that fit together, the nearest first."""
    draft, paths = Draft(checkout.files, suite_path), _paths(checkout)
    configurations = [
        Choice(imported=path)
        for path in paths
        if _PROMPTFOO.search(path) or (_GITHUB_MODELS.search(path) and b"testData" in (draft.read(path) or b""))
    ]
    prompts, cases = {}, {}
    for path in islice(_prompt_paths(draft, paths), _MAX_FILES_OF_A_KIND):
        with suppress(UsageError):
            prompts[path] = own_files.read_prompt(draft, path)
    variables = frozenset(name for prompt in prompts.values() for name in prompt.variables)
    for path in islice(filter(_CASES.search, paths), _MAX_FILES_OF_A_KIND):
        with suppress(UsageError):
            cases[path] = own_files.read_cases(draft, path, variables)

    def likelihood(pair: Choice) -> tuple[int, int]:
        return len(prompts[pair.prompt].variables), len(posixpath.commonpath([pair.prompt, pair.cases]))

    pairs = [
        Choice(prompt=prompt, cases=table)
        for prompt, table in product(prompts, cases)
        if prompt != table and _fit(Draft(checkout.files, suite_path), prompts[prompt], cases[table])
    ]
    conversations = [Choice(cases=path) for path, file in cases.items() if file.is_conversation]
    tests = [Choice(tests=command) for command in find_test_commands(draft)] if checkout.git else []
    return [*configurations, *tests, *sorted(pairs, key=likelihood, reverse=True), *conversations][:MAX_OFFERS]


def _fit(draft: Draft, prompt: own_files.PromptFile, cases: own_files.CaseFile) -> bool:
    try:
        own_files.draft_suite(draft, prompt, cases, {})
    except UsageError:
        return False
    return True


def _paths(checkout: Checkout) -> list[str]:
    """Return the repository's own small files that may matter, those nearest its root first."""
    if checkout.git:
        listed = checkout.git.try_run("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    else:  # This may be a home folder, so it is not searched to the bottom.
        listed = [path for pattern in ("*", "*/*", "*/*/*") for path in checkout.files.glob(pattern)]

    def matters(path: str) -> bool:
        is_named_so = path.endswith(".py") or _PROMPT.search(path) or _CASES.search(path)
        if not (is_named_so and path.isprintable()) or _OTHERS_FILES.search(path):
            return False
        file = checkout.files.root / path
        return file.is_file() and not file.is_symlink() and file.stat().st_size <= _MAX_BYTES

    return sorted(filter(matters, listed), key=lambda path: (path.count("/"), path))


def _prompt_paths(draft: Draft, paths: list[str]) -> Iterator[str]:
    """Yield the files whose names suggest a prompt, and then the Python constants whose names do."""
    yield from (path for path in paths if _PROMPT.search(path) and not path.lower().endswith("readme.md"))
    for path in islice((path for path in paths if path.endswith(".py")), _MAX_PYTHON_FILES):
        yield from (f"{path}:{name.decode()}" for name in _CONSTANT.findall(draft.read(path) or b""))
