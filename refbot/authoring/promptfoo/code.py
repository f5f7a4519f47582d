"""Builds the checks and targets that run a user's promptfoo code unchanged, through an adapter beside the suite."""

import json
import re
import shlex
from importlib import resources
from typing import Any

from msgspec import Struct

from refbot.authoring.draft import CannotCarry, Json, literal
from refbot.authoring.promptfoo.source import CODE, FILE, Source, is_file
from refbot.core.wording import code_span

ADAPTERS = {"python3": "promptfoo_adapter.py", "node": "promptfoo_adapter.cjs"}
_ENDINGS = {"py": "python3", "js": "node", "cjs": "node", "mjs": "node"}
# The adapters give `vars` and `config`, and raise an error for the rest of promptfoo's context.
_OTHER_CONTEXT = re.compile(
    r"""context\s*(?:\??\.|\[\s*["']|\.get\(\s*["'])(prompt|providerResponse|provider|test|logProbs|trace|metadata)\b"""
)
_LAST_STATEMENT = re.compile(r"""((?:const|let|var)\s(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|[^"'`])*;)(.+)""")


class Code(Struct, frozen=True):
    """A function of the user's, as an adapter is told about it."""

    program: str  # `python3` or `node`
    settings: Json  # its `body`, or its `file` and `function`


def read_code(source: Source, value: Any, program: str, *, is_template: bool) -> Code:
    """Return the code in a `file://` value, or else the value itself as code for `program`."""
    if not isinstance(value, str) or not value.strip() or value.startswith("package:"):
        raise CannotCarry("It has no code of its own.")
    if not is_file(value):
        _require_known_context(value)
        body = _body(value.rstrip() if is_template and program == "node" else value, program).rstrip()
        return Code(program, {"body": body if is_template else literal(body)})
    named = CODE.fullmatch(value.removeprefix(FILE))
    if not named or named["ending"] not in _ENDINGS:
        raise CannotCarry("Only Python and plain JavaScript files are run. Write a `program` check for it.")
    if not source.folder.has(named["file"]):
        raise CannotCarry(f"The file {code_span(named['file'])} does not exist.")
    _require_known_context(source.folder.text(named["file"]))
    function = {"function": named["function"]} if named["function"] else {}
    return Code(_ENDINGS[named["ending"]], {"file": source.for_suite(named["file"])} | function)


def _require_known_context(code: str) -> None:
    if found := _OTHER_CONTEXT.search(code):
        raise CannotCarry(f"Its code reads {code_span(found[1])} from the context, which has only `vars` and `config`.")


def _body(code: str, program: str) -> str:
    """Return inline code as the body of a function. Code on one line is an expression, whose value is returned."""
    if "\n" in code:
        return code
    code = code.strip()
    if program == "node" and (parts := _LAST_STATEMENT.fullmatch(code.rstrip("; "))):
        return f"{parts[1]} return {parts[2].strip()}"
    return f"return {code}"


def _adapter(source: Source, program: str) -> list[str]:
    text = resources.files(__package__).joinpath("adapters", ADAPTERS[program]).read_text(encoding="utf-8")
    return [program, source.draft.add(ADAPTERS[program], text)]


def program_check(source: Source, program: str, settings: Json) -> Json:
    """Return the check in which an adapter applies an assertion."""
    files = [code["file"] for code in (settings, *settings.get("transforms", ())) if "file" in code]
    check = {"name": settings["type"], "type": "program", "run": _adapter(source, program), "settings": settings}
    return check | ({"files": files} if files else {})


def script_target(source: Source, name: str, config: Json) -> Json | None:
    """Return the target for a provider that is a command or a script, or None if it is neither."""
    if name.startswith("exec:"):
        words = shlex.split(name.removeprefix("exec:"))
        command = [_as_argument(source, word) if source.folder.has(word) else word for word in words]
        run = [*_adapter(source, "python3"), "exec", json.dumps(config), *command]
        return {"provider": "command", "run": run}
    named = CODE.fullmatch(name.removeprefix("python:").removeprefix(FILE))
    if not named or named["ending"] not in _ENDINGS:
        return None
    if not source.folder.has(named["file"]):
        raise CannotCarry(f"The file {code_span(named['file'])} does not exist.")
    script = [source.for_suite(named["file"]), *filter(None, [named["function"]])]
    run = [*_adapter(source, _ENDINGS[named["ending"]]), "provider", json.dumps(config), *script]
    return {"provider": "command", "run": run}


def _as_argument(source: Source, word: str) -> str:
    path = source.for_suite(word)
    return path if "/" in path or "/" not in word else f"./{path}"
