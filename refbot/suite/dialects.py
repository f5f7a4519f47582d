"""Turns a prompt's text into one Jinja template: Python's placeholders, Markdown's anchors and includes."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter

from refbot.core.errors import UsageError
from refbot.core.templates import template
from refbot.core.wording import code_span
from refbot.suite.folder import Folder

# Jinja reads no tags inside a raw block or a comment.
RAW_BLOCK = r"\{%[-+]?\s*raw\s*[-+]?%\}(?s:.*?)(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z)"
COMMENT = r"\{#(?s:.*?)(?:#\}|\Z)"
_HEADING = r"^(?P<heading> {0,3}#{1,6}[ \t](?:(?!\{#|\{%).)*)\{#(?P<anchor>\w[^{}#\n]*\}[ \t#]*)$"
_ANCHORS = re.compile(f"{_HEADING}|{RAW_BLOCK}|{COMMENT}", re.MULTILINE)
JINJA_WORDS = ("true", "false", "none", "True", "False", "None", "not", "self")
MAX_INCLUDES = 200
_TAG = r"""(?P<open>\{%[-+]?)\s*include\s*(?P<quote>["'])(?P<name>[^"'\n]+)(?P=quote)\s*(?P<close>[-+]?%\})"""
_INCLUDES = re.compile(f"{_TAG}|{RAW_BLOCK}|{COMMENT}")


def keep_anchors(text: str) -> str:
    """Return the template with each `{#anchor}` that ends a heading escaped, so that it starts no comment."""

    def escape(match: re.Match[str]) -> str:
        return match["heading"] + "{{ '{#' }}" + match["anchor"] if match["heading"] else match[0]

    return _ANCHORS.sub(escape, text)


def from_python(text: str, where: str) -> str:
    """Return the Jinja template that fills `text` as `str.format` does."""
    fix = "A placeholder is a plain name, such as `{text}`. Write any other brace twice."
    try:
        fields = list(Formatter().parse(text))
    except ValueError:
        raise UsageError(f"{where}: a brace has no partner. {fix}") from None
    pieces = []
    for literal, name, form, conversion in fields:
        pieces.append(as_literal(literal))
        if name is None:
            continue
        if form or conversion or not name.isidentifier() or name in JINJA_WORDS:
            raise UsageError(f"{where}: the placeholder that starts {code_span('{' + name, 40)} cannot be read. {fix}")
        pieces.append("{{ " + name + " }}")
    return keep_last_line_end("".join(pieces))


def as_literal(text: str) -> str:
    """Return the template that gives this text as it is."""
    return text.replace("{", "{{ '{' }}").replace("\r", "{{ '\\r' }}")


def keep_last_line_end(source: str) -> str:
    """Return the template with an empty comment after its last line end, which Jinja would otherwise drop."""
    return source + "{##}" if source.endswith("\n") else source


@dataclass
class Includer:
    """Expands the includes of one prompt. As with Jinja's loader, every name is relative to one folder."""

    folder: Folder
    prompt: str  # its path in the repository
    add_file: Callable[[str, str], str]  # Takes an included file's path and text, and returns its template.
    count: int = 0

    def expand(self, source: str, where: str, parents: tuple[str, ...] = ()) -> str:
        """Return `source` with its includes expanded. `parents` are the included files that led to it."""

        def replace(match: re.Match[str]) -> str:
            if not match["name"]:
                return match[0]
            template(source, where)  # reports a syntax error while its line number is still right
            line = source.count("\n", 0, match.start()) + 1
            text = self._read(match["name"], f"{where}, line {line}", parents)
            # `with` keeps the file's own variables inside it.
            return match["open"] + " with %}" + text + "{% endwith " + match["close"]

        return _INCLUDES.sub(replace, source)

    def _read(self, name: str, place: str, parents: tuple[str, ...]) -> str:
        self.count += 1
        if self.count > MAX_INCLUDES:
            raise UsageError(f"{self.prompt}: the prompt has more than {MAX_INCLUDES} includes. Join some files.")
        self.folder.named_at = place
        start = posixpath.relpath(posixpath.dirname(self.prompt) or ".", self.folder.path or ".")
        name = posixpath.join(start, name)
        path = self.folder.locate(name)
        if path in parents:
            raise UsageError(f"{place}: {code_span(path)} includes itself. Take out this `include`.")
        if self.folder.files.read(path) is None:
            raise UsageError(f"{place}: the file {code_span(path)} does not exist. Paths are relative to the prompt.")
        source = self.add_file(path, self.folder.text(name).rstrip("\n"))
        template(source, path)
        return self.expand(source, path, (*parents, path))
