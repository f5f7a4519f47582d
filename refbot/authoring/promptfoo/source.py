"""Reads the files that a promptfoo configuration names."""

import re
from typing import Any

from msgspec import Struct

from refbot.authoring.draft import Draft, Json, Losses
from refbot.core.fields import as_values
from refbot.core.wording import code_span
from refbot.suite.folder import Folder

FILE = "file://"
DATA_ENDINGS = (".json", ".yml", ".yaml")
CODE = re.compile(r"(?P<file>.+\.(?P<ending>py|rb|go|[cm]?[jt]s))(:(?P<function>[\w.]+))?")


def is_file(value: Any) -> bool:
    """Return True for a value that starts with `file://`."""
    return isinstance(value, str) and value.startswith(FILE)


class Source(Struct, frozen=True):
    """A configuration's folder, with the suite that is being drafted from it and the losses so far."""

    folder: Folder
    config: Json
    draft: Draft
    losses: Losses

    def loaded(self, value: Any) -> Any:
        """Return what a `file://` value or a `$ref` stands for. Anything else, and code, is returned unchanged."""
        if isinstance(value, dict) and str(value.get("$ref")).startswith("#/"):
            found: Any = self.config
            for key in value["$ref"].split("/")[1:]:
                found = found[int(key) if isinstance(found, list) else key]
            rest = {key: item for key, item in value.items() if key != "$ref"}
            return self.loaded(found | rest if rest else found)
        if not is_file(value) or CODE.fullmatch(value):
            return value
        name = value.removeprefix(FILE)
        return self.data(name) if name.endswith(DATA_ENDINGS) else self.text(name).strip()

    def data(self, name: str) -> Any:
        """Return the content of a JSON or YAML file that is copied into the suite."""
        self.note_copy(name)
        return as_values(self.folder.document(name).data)

    def text(self, name: str) -> str:
        """Return the text of a file that is copied into the suite."""
        self.note_copy(name)
        return self.folder.text(name)

    def note_copy(self, name: str) -> None:
        self.losses.add("The content of some files was copied, so refbot will not see later edits to them.", name)

    def matching(self, value: str, what: str) -> list[str]:
        """Return the files that `value` names. Code and addresses give no files, and are named as losses."""
        name = value.removeprefix(FILE)
        if CODE.fullmatch(name) or "://" in name or name.startswith("exec:"):
            self.losses.add(f"The {what} from {code_span(without_secrets(name))} cannot be read without running it.")
            return []
        return self.folder.matching(name + "*" if name.endswith("/") else name)

    def for_suite(self, name: str) -> str:
        """Return the name by which the suite refers to a file that the configuration names."""
        return self.draft.relative(self.folder.locate(name))


def without_secrets(address: str) -> str:
    """Return an address without its user, password and query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", address)
