"""Reads a dotprompt file: YAML front matter, then a Handlebars template in which `{{role}}` starts a message."""

import json
import re
from typing import Any

from msgspec import Struct

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed
from refbot.suite.documents import parse_yaml
from refbot.suite.handlebars import ROLE_MARK, from_handlebars

_DOTPROMPT_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_HANDLEBARS_TAG = re.compile(r"""\{\{~?\s*(?:[#>!]|role\s+["']|media\s+url=|json\s+\w)""")
_DOTPROMPT_PARAMETERS = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "maxOutputTokens": "max_tokens",
}
_ROLE = re.compile(f"{ROLE_MARK}(system|user|assistant){ROLE_MARK}")


class Dotprompt(Struct, frozen=True):
    template: str  # in Jinja, with a mark where each message starts
    settings: dict[str, Any]  # what the front matter asks of the model, under the names that a target uses


def is_dotprompt(name: str, text: str) -> bool:
    """Return True for a `.prompt` file in dotprompt's format. People also use that ending for a Jinja template."""
    if not name.lower().endswith(".prompt"):
        return False
    has_tag = _HANDLEBARS_TAG.search(text) is not None and not re.search(r"\{%[-+]?\s*raw", text)
    return has_tag or (_DOTPROMPT_FRONT_MATTER.match(text) is not None and "{%" not in text)


def read_dotprompt(path: str, text: str) -> Dotprompt:
    """Return the file's template and settings. Raise `UsageError` for syntax that refbot cannot honour."""
    data: Any = None
    body, first_line = text, 1
    if front := _DOTPROMPT_FRONT_MATTER.match(text):
        data = parse_yaml(path, "\n" + front[1]).data
        body = text[front.end() :].strip()
        first_line = text.count("\n", 0, text.find(body, front.end())) + 1
    if not body:
        raise UsageError(f"{path}: the prompt is empty. Write it below the front matter.")
    defaults = "".join(
        f"{{% if {name} is not defined %}}{{% set {name} = {json.dumps(value, ensure_ascii=False)} %}}{{% endif %}}"
        for name, value in as_typed(_under(data, "input", "default")).items()
        if str(name).isidentifier()
    )
    settings = {name: _under(data, "config").get(key) for key, name in _DOTPROMPT_PARAMETERS.items()}
    settings |= {key: _under(data).get(key) for key in ("model", "tools")}
    output = _under(data, "output")
    settings["response_format"] = "json" if output.get("schema") or output.get("format") == "json" else None
    return Dotprompt(defaults + from_handlebars(body, path, first_line), settings)


def _under(data: Any, *keys: str) -> dict[str, Any]:
    """Return the mapping at these keys, or an empty one if there is none."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def split_messages(rendered: str) -> list[Message]:
    """Return the messages in a filled template. Text before the first role is the user's."""
    pieces = ["user", *_ROLE.split(rendered)]
    turns = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"role": role, "content": text} for role, text in turns if text.strip()]
