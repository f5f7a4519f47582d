"""Replaces each `{% include "file" %}` in a prompt with that file's text."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from refbot.core.errors import UsageError
from refbot.suite.dialects import COMMENT, RAW_BLOCK
from refbot.suite.folder import Folder
from refbot.templates import template
from refbot.wording import code_span

MAX_INCLUDES = 200
_TAG = r"""(?P<open>\{%[-+]?)\s*include\s*(?P<quote>["'])(?P<name>[^"'\n]+)(?P=quote)\s*(?P<close>[-+]?%\})"""
_INCLUDES = re.compile(f"{_TAG}|{RAW_BLOCK}|{COMMENT}")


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
