"""Finds the evals that a repository keeps in a test runner, and drafts a suite that runs them."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from refbot.authoring.draft import Draft, to_yaml
from refbot.core.errors import UsageError
from refbot.core.text import slug

_MAX_FILES = 2000
_PYTEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_JAVASCRIPT = re.compile(r"\.(test|spec|eval)\.[cm]?[jt]sx?$")
_PROMPTFOO = re.compile(r"(^|/)promptfooconfig[^/]*\.(ya?ml|json)$")
_ABOUT_MODELS = re.compile(rb"openai|anthropic|deepeval|langchain|litellm|ollama|genai|ai-sdk|\bllm\b", re.IGNORECASE)
_KEY_NAME = re.compile(rb"\b[A-Z][A-Z_]*_API_KEY\b")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".yaml", ".yml")
_UNRELATED = re.compile(r"\.|(README|CHANGELOG|CONTRIBUTING|SECURITY|CODE_OF_CONDUCT|LICEN[CS]E)[^/]*$", re.IGNORECASE)


def find_test_commands(draft: Draft) -> list[str]:
    """Return a command for each runner that has tests which mention a model, or lie in a folder of evals."""
    paths = [draft.relative(path) for path in draft.content_ids() if not draft.relative(path).startswith("../")]
    return [" ".join(w if "{" in w else shlex.quote(w) for w in words) for words in _commands(draft, paths)]


def _commands(draft: Draft, paths: Sequence[str]) -> Iterator[list[str]]:
    def read(name: str) -> bytes:
        return draft.read(posixpath.join(draft.folder, name)) or b""

    def evals(pattern: re.Pattern[str]) -> list[str]:
        """Return the folders that hold only evals, and the other evals by their files."""
        tests = [path for path in paths if pattern.search(path)][:_MAX_FILES]
        found = {path for path in tests if "eval" in path.lower() or _ABOUT_MODELS.search(read(path))}
        mixed = {"", *(posixpath.dirname(path) for path in tests if path not in found)}
        return sorted({path if posixpath.dirname(path) in mixed else posixpath.dirname(path) for path in found})

    if places := evals(_PYTEST):
        yield ["pytest", *places, "--junitxml={results}"]
    if (places := evals(_JAVASCRIPT)) and b"vitest" in read("package.json"):
        yield ["npx", "vitest", "run", *places, "--reporter=default", "--reporter=junit", "--outputFile={results}"]
    elif places and b"jest" in read("package.json"):
        yield ["npx", "jest", *places, "--reporters=default", "--reporters=jest-junit"]
    if places := evals(re.compile(r"_test\.go$")):
        packages = sorted({f"./{posixpath.dirname(one) if one.endswith('.go') else one}" for one in places})
        yield ["gotestsum", "--junitfile={results}", "--", *packages]
    for path in filter(_PROMPTFOO.search, paths):
        yield promptfoo_command(path)


def promptfoo_command(path: str) -> list[str]:
    return ["npx", "promptfoo", "eval", "--config", path, "--no-table", "--output", "{results}"]


def draft_test_suite(draft: Draft, command: str, api_key_env: str) -> list[str]:
    """Add a suite that runs this command to the draft, and return notes for the user."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"The command after --tests cannot be read ({error}). Check its quotes.") from None
    paths = [draft.relative(path) for path in draft.content_ids() if not draft.relative(path).startswith("../")]
    kept = [path for path in paths if not _UNRELATED.match(path)]
    depends = sorted(set(map(_pattern_for, kept)))
    key = api_key_env or _key_name(draft, kept)
    target = {"provider": "tests", "run": words} | ({"api_key_env": key} if key else {})
    name = slug(posixpath.basename(draft.folder)) or "evals"
    draft.new[draft.suite_path] = to_yaml(
        {"name": name, "gate": "balance", "targets": {"main": target}, "depends": depends}
    )
    notes = ["The tests run only when a file in `depends` changes. Take out whatever cannot affect them."]
    if "--reporters=jest-junit" in words and b"jest-junit" not in (
        draft.read(posixpath.join(draft.folder, "package.json")) or b""
    ):
        notes.append("Jest needs a reporter for JUnit XML: run `npm install --save-dev jest-junit`.")
    return notes


def _pattern_for(path: str) -> str:
    """Return a glob for a file that also covers those that will be added beside it."""
    if "/" in path:
        return f"{path.partition('/')[0]}/**"
    return f"*{posixpath.splitext(path)[1]}" if path.endswith(_CODE) else path


def _key_name(draft: Draft, paths: Sequence[str]) -> str:
    """Return the variable that the code names as its key, or else the usual one of the client that it uses."""
    code = [path for path in paths if path.endswith(_CODE)][:_MAX_FILES]
    texts = [draft.read(posixpath.join(draft.folder, path)) or b"" for path in code]
    named = [name.decode() for text in texts for name in _KEY_NAME.findall(text)]
    usual = [f"{one.upper()}_API_KEY" for text in texts for one in ("openai", "anthropic") if one.encode() in text]
    return max(sorted(set(named or usual)), key=(named or usual).count, default="")
