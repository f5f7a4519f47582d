"""Writes a workflow step's outputs, summary and annotations, with secrets masked."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from refbot.core.errors import RefbotError
from refbot.core.secrets import Secrets
from refbot.core.text import escape_workflow_commands
from refbot.github.settings import Context

_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class JobStep(Struct, frozen=True):
    context: Context
    secrets: Secrets
    command: Callable[[str], None]  # prints a line as it is

    def outputs(self, values: Mapping[str, str]) -> None:
        end = uuid.uuid4().hex
        self._append(self.context.output, "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in values.items()))

    def summary(self, markdown: str) -> None:
        self._append(self.context.step_summary, markdown + "\n\n")

    def annotate(self, level: str, message: str, file: str = "", line: int = 0) -> None:
        properties = {"file": file, "line": str(line or ""), "title": "refbot"}
        listed = ",".join(
            f"{key}={escape_workflow_commands(value).translate(_PROPERTY)}"
            for key, value in properties.items()
            if value
        )
        text = escape_workflow_commands(self.secrets.mask(message)).translate(_MESSAGE)
        self.command(f"::{level} {listed}::{text}")

    @contextmanager
    def warn_on_error(self) -> Iterator[None]:
        """Turn an error into a warning. Only Lane A sets the verdict, so all other work runs inside this."""
        try:
            yield
        except RefbotError as error:
            self.warn(str(error))

    def warn(self, message: str) -> None:
        self.annotate("warning", message)
        self.summary(f"> [!WARNING]\n> {' '.join(message.split())}")

    def _append(self, file: Path | None, text: str) -> None:
        if file:
            try:
                with file.open("a", encoding="utf-8") as opened:
                    opened.write(self.secrets.mask(text))
            except OSError as error:
                raise RefbotError(f"{file}: the runner's file cannot be written ({error.strerror}).") from None
