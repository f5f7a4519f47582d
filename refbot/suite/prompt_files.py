"""Reads the prompt files of other tools: `.prompty`, dotprompt, and GitHub's `.prompt.yml`."""

import json
import re
from typing import Any

from msgspec import Struct

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed, as_values
from refbot.core.text import normalize_name
from refbot.core.wording import code_span
from refbot.suite.dialects import JINJA_WORDS, as_literal, keep_last_line_end
from refbot.suite.documents import Document, parse_yaml
from refbot.suite.handlebars import ROLE_MARK, from_handlebars

_PROMPTY_FRONT_MATTER = re.compile(r"\s*^(?:---|\+\+\+)[ \t]*$(.*?)^(?:---|\+\+\+)[ \t]*$", re.DOTALL | re.MULTILINE)
_ROLE_LINE = re.compile(r"^[ \t]*(?:#[ \t]*)?(system|user|assistant)[ \t]*:[ \t]*$", re.IGNORECASE | re.MULTILINE)
_PROMPTY_PARAMETERS = {name: name for name in ("temperature", "top_p", "max_tokens", "seed")}
_PROMPTY_PARAMETERS |= {"topP": "top_p", "maxOutputTokens": "max_tokens"}
_UNSUPPORTED = {
    "an image": r"!\[[^\[\]\n]*\]\(",
    "a `function`, `tool` or `developer` message": r"^[ \t#]*(?:function|tool|developer)[ \t]*:[ \t]*$",
    "a role with attributes": r"^[ \t#]*(?:system|user|assistant|tool)\[.*\][ \t]*:[ \t]*$",
}
_DOTPROMPT_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_HANDLEBARS_TAG = re.compile(r"""\{\{~?\s*(?:[#>!]|role\s+["']|media\s+url=|json\s+\w)""")
_DOTPROMPT_PARAMETERS = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "maxOutputTokens": "max_tokens",
}
_ROLE = re.compile(f"{ROLE_MARK}(system|user|assistant){ROLE_MARK}")
ENDINGS = (".prompt.yml", ".prompt.yaml")
_PLACEHOLDER = re.compile(r"\{\{([\w .-]+)\}\}")
_GITHUB_PARAMETERS = {"temperature": "temperature", "topP": "top_p", "maxTokens": "max_tokens"}


class Prompty(Struct, frozen=True):
    template: str  # Blank lines stand for the front matter, and keep the line numbers.
    settings: dict[str, Any]  # what the front matter asks of the model
    is_strict: bool  # A variable may not hold a role line.


def read_prompty(path: str, text: str) -> Prompty:
    """Return the file's template and settings. Raise `UsageError` for what refbot cannot send."""
    document, defaults = Document(path, {}, {}), ""
    if front := _PROMPTY_FRONT_MATTER.match(text):
        document = parse_yaml(path, "\n" * text.count("\n", 0, front.start(1)) + front[1])
        text = "\n" * front[0].count("\n") + text[front.end() :]
        defaults = _as_defaults(_prompty_defaults(document.data))
    elif text.lstrip().startswith(("---", "+++")):
        raise UsageError(f"{path}: the front matter does not end. Close it with a line of `---`.")
    for what, pattern in _UNSUPPORTED.items():
        if found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            raise UsageError(f"{path}:{line}: refbot cannot send {what} from a Prompty file. Take it out.")
    if not _ROLE_LINE.sub("", text).strip():
        raise UsageError(f"{path}: the prompt is empty. Write it below the front matter.")
    strict = _under(document.data, "template", "format").get("strict", _under(document.data, "template").get("strict"))
    return Prompty(defaults + text, _read_settings(document), as_values(strict) is not False)


def _prompty_defaults(data: Any) -> dict[str, Any]:
    """Return the default of each input that has one. `inputs` is a mapping by name, or a list."""
    inputs = _under(data).get("inputs")
    if isinstance(inputs, list):
        inputs = {str(_under(one).get("name")): one for one in inputs}
    return {name: one["default"] for name, one in _under(inputs).items() if "default" in _under(one)}


def _as_defaults(values: dict[str, Any]) -> str:
    """Return the Jinja tags that give these values to the variables that a case lacks."""
    return "".join(
        f"{{% if {name} is not defined %}}{{% set {name} = {json.dumps(value, ensure_ascii=False)} %}}{{% endif %}}"
        for name, value in as_typed(values).items()
        if str(name).isidentifier()
    )


def holds_role_line(value: Any) -> bool:
    """Return True if a variable holds a line such as `system:`, which would start a message of its own."""
    if isinstance(value, dict | list):
        return any(map(holds_role_line, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _ROLE_LINE.search(value.replace("\r\n", "\n")) is not None


def _read_settings(document: Document) -> dict[str, Any]:
    settings = document.data if isinstance(document.data, dict) else {}
    if settings.get("base"):
        raise UsageError(f"{document.where('base')}: refbot does not follow `base`. Copy that text into this file.")
    model = settings.get("model")
    if isinstance(model, dict) and model.get("api", "chat") != "chat":
        raise UsageError(f"{document.where('model', 'api')}: refbot sends only chat messages. Write `api: chat`.")
    engine = settings.get("template") or "jinja2"
    while isinstance(engine, dict):
        engine = engine.get("format") or engine.get("type") or engine.get("kind") or "jinja2"
    if engine not in ("jinja2", "nunjucks"):
        raise UsageError(f"{document.where('template')}: refbot reads only `jinja2` and `nunjucks`. Rewrite it in one.")
    if not isinstance(model, dict):
        model = {"id": model}
    configuration, *parameters = (model.get(key) or {} for key in ("configuration", "parameters", "options"))
    names = [
        model.get("id"),
        *(configuration.get(key) for key in ("name", "azure_deployment") if isinstance(configuration, dict)),
    ]
    found = {
        _PROMPTY_PARAMETERS[key]: one[key]
        for one in parameters
        if isinstance(one, dict)
        for key in one
        if key in _PROMPTY_PARAMETERS
    }
    found["model"] = next(filter(None, names), None)
    return {name: value for name, value in found.items() if "${" not in str(value)}  # `${env:NAME}` is not known here.


def split_roles(rendered: str) -> list[Message]:
    """Return the messages in a filled template. Text before the first role is a system message."""
    pieces = ["system", *_ROLE_LINE.split(rendered.replace("\r\n", "\n"))]
    turns = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"role": role.lower(), "content": text.strip()} for role, text in turns if text.strip()]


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
    defaults = _as_defaults(_under(data, "input", "default"))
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


def is_github_prompt(document: Document) -> bool:
    """Return True for a `.prompt.yml` with more than messages. One without more is refbot's own chat prompt."""
    data = document.data
    return document.name.lower().endswith(ENDINGS) and isinstance(data, dict) and "messages" in data and len(data) > 1


def from_github(text: str, where: str) -> str:
    """Return the Jinja template that fills each `{{name}}` in `text`, and leaves the rest as typed."""
    pieces = []
    for index, piece in enumerate(_PLACEHOLDER.split(text)):
        if index % 2 == 0:
            pieces.append(as_literal(piece))
            continue
        name = normalize_name(piece)
        if piece != piece.strip() or not name.isidentifier() or name in JINJA_WORDS:
            raise UsageError(
                f"{where}: refbot cannot fill {code_span('{{' + piece + '}}', 40)} as GitHub Models would. "
                "Write a plain name with no space around it, such as `{{input}}`."
            )
        pieces.append("{{ " + name + " }}")
    return keep_last_line_end("".join(pieces))


def github_settings(data: dict[str, Any]) -> dict[str, Any]:
    """Return the model and the parameters that the file sets, under the names that a target gives them."""
    given = data.get("modelParameters")
    settings = {name: given.get(key) for key, name in _GITHUB_PARAMETERS.items()} if isinstance(given, dict) else {}
    response_format = None if data.get("responseFormat") == "text" else data.get("responseFormat")
    return settings | {"model": data.get("model"), "response_format": response_format}
