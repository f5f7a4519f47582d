"""Reads a `.prompty` file: YAML front matter, then a template in which a line such as `user:` starts a message."""

import re
from typing import Any

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.suite.documents import parse_yaml

_PROMPTY_FRONT_MATTER = re.compile(r"\s*^(?:---|\+\+\+)[ \t]*$(.*?)^(?:---|\+\+\+)[ \t]*$", re.DOTALL | re.MULTILINE)
_ROLE_LINE = re.compile(r"^[ \t]*(?:#[ \t]*)?(system|user|assistant)[ \t]*:[ \t]*$", re.IGNORECASE | re.MULTILINE)
_PROMPTY_PARAMETERS = {name: name for name in ("temperature", "top_p", "max_tokens", "seed")}
_PROMPTY_PARAMETERS |= {"topP": "top_p", "maxOutputTokens": "max_tokens"}
_UNSUPPORTED = {
    "an image": r"!\[[^\]\n]*\]\(.*\)",
    "a `function`, `tool` or `developer` message": r"^[ \t#]*(?:function|tool|developer)[ \t]*:[ \t]*$",
    "a role with attributes": r"^[ \t#]*(?:system|user|assistant|tool)\[.*\][ \t]*:[ \t]*$",
}


def read_prompty(path: str, text: str) -> tuple[str, dict[str, Any]]:
    """Return the file's template and its model's settings. Blank lines keep the template's line numbers."""
    settings = {}
    if front := _PROMPTY_FRONT_MATTER.match(text):
        settings = _read_settings(path, "\n" * text.count("\n", 0, front.start(1)) + front[1])
        text = "\n" * front[0].count("\n") + text[front.end() :]
    elif text.lstrip().startswith(("---", "+++")):
        raise UsageError(f"{path}: the front matter does not end. Close it with a line of `---`.")
    for what, pattern in _UNSUPPORTED.items():
        if found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            raise UsageError(f"{path}:{line}: refbot cannot send {what} from a Prompty file. Take it out.")
    if not _ROLE_LINE.sub("", text).strip():
        raise UsageError(f"{path}: the prompt is empty. Write it below the front matter.")
    return text, settings


def _read_settings(path: str, front_matter: str) -> dict[str, Any]:
    document = parse_yaml(path, front_matter)
    settings = document.data if isinstance(document.data, dict) else {}
    if settings.get("base"):
        raise UsageError(f"{document.where('base')}: refbot does not follow `base`. Copy that text into this file.")
    model = settings.get("model")
    if isinstance(model, dict) and model.get("api", "chat") != "chat":
        raise UsageError(f"{document.where('model', 'api')}: refbot sends only chat messages. Write `api: chat`.")
    engine = settings.get("template") or "jinja2"
    while isinstance(engine, dict):
        engine = engine.get("format") or engine.get("type") or engine.get("kind") or "jinja2"
    if engine != "jinja2":
        raise UsageError(f"{document.where('template')}: refbot reads only `jinja2` templates. Rewrite it as one.")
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
