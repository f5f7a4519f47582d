"""Reads the messages of a GitHub Models prompt file, `name.prompt.yml`."""

import re
from typing import Any

from refbot.core.errors import UsageError
from refbot.core.text import normalize_name
from refbot.suite.dialects import JINJA_WORDS, as_literal, keep_last_line_end
from refbot.suite.documents import Document
from refbot.wording import code_span

ENDINGS = (".prompt.yml", ".prompt.yaml")
_PLACEHOLDER = re.compile(r"\{\{([\w .-]+)\}\}")
_GITHUB_PARAMETERS = {"temperature": "temperature", "topP": "top_p", "maxTokens": "max_tokens"}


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
