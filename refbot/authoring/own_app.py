"""Drafts a suite and a small adapter around one function of the user's Python or Node app."""

import posixpath
import re
from importlib import resources
from string import Template
from typing import Any

from refbot.authoring.draft import Draft, to_yaml
from refbot.core.errors import UsageError
from refbot.core.text import slug
from refbot.core.wording import code_span, format_names

_PYTHON_FUNCTION = re.compile(r"^(?:async )?def ([A-Za-z]\w*)\(\s*\w", re.MULTILINE)
_NODE_FUNCTION = re.compile(
    r"^(?:export (?:async )?function |export const |(?:module\.)?exports\.)(\w+)|^export (default)\b", re.MULTILINE
)
_NODE_FILES = (".js", ".mjs", ".cjs", ".ts", ".mts")
_USUAL_NAME = re.compile(r"answer|ask|chat|respond|reply|run|handle|query|invoke|agent|default", re.IGNORECASE)
_CASES = "id,message\nfirst,Hello. What can you help me with?\n"


def draft_app_suite(draft: Draft, app: str, target: dict[str, Any]) -> list[str]:
    """Add the suite, the adapter and a first case to the draft. `app` is FILE or FILE:FUNCTION. Return notes."""
    path, _, function = app.partition(":")
    content, name = draft.read(path), draft.relative(path)
    if content is None or not path.endswith((".py", *_NODE_FILES)) or name.startswith("../"):
        raise UsageError(
            f"{path}: give a Python, JavaScript or TypeScript file that lies in or under the suite's folder."
        )
    function = function or _entry_point(path, content.decode(errors="replace"))
    program: dict[str, Any]
    if path.endswith(".py"):
        module = name.removesuffix(".py").removeprefix("src/").replace("/", ".")
        if not all(part.isidentifier() for part in module.split(".")):
            raise UsageError(f"{path}: Python cannot import this path. Put the suite beside the file, with `--suite`.")
        folder = "src/" if name.startswith("src/") else ""
        adapter = draft.add(f"{folder}refbot_adapter.py", _adapter("adapter.py.txt", module, function))
        program = {"function": f"{adapter}:answer"}
    else:
        adapter = draft.add("refbot-adapter.mjs", _adapter("adapter.mjs.txt", f"./{name}", function))
        program = {"run": [*(["npx", "tsx"] if path.endswith("ts") else ["node"]), adapter], "worker": True}
    upstream: dict[str, Any] = (
        {"upstream": "anthropic"} if target["provider"] == "anthropic" or b"anthropic" in content else {}
    )
    address: dict[str, Any] = {key: target[key] for key in ("base_url", "api_key_env") if key in target}
    suite = {
        "name": slug(posixpath.splitext(posixpath.basename(path))[0]) or "app",
        "cases": draft.add("cases.csv", _CASES),
        "gate": "balance",
        "targets": {"main": {"provider": "command", **program, **upstream, **address}},
        "checks": [{"name": "answers", "type": "length", "min": 1}],
    }
    draft.new[draft.suite_path] = to_yaml(suite)
    return [f"{adapter} calls {code_span(function)} with each case's message. Add your own cases and checks."]


def _entry_point(path: str, source: str) -> str:
    pattern = _PYTHON_FUNCTION if path.endswith(".py") else _NODE_FUNCTION
    names = [match[match.lastindex or 1] for match in pattern.finditer(source)]
    likely = names if len(names) == 1 else [name for name in names if _USUAL_NAME.match(name)]
    if len(likely) != 1:
        known = f" It has {format_names(names, 10)}." if names else ""
        raise UsageError(f"{path}: name the function that takes a user's message, as in `--app {path}:answer`.{known}")
    return likely[0]


def _adapter(name: str, module: str, function: str) -> str:
    text = resources.files("refbot.authoring").joinpath("starter", name).read_text(encoding="utf-8")
    return Template(text).substitute(module=module, function=function)
