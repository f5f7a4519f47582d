"""Finds the suite files in a folder, for the commands that describe all of them."""

import re
from collections.abc import Mapping
from pathlib import Path

from refbot.git.repository import Git

USUAL = "refbot.yml"
_SUITE_KEYS = [re.compile(rf"^(?:{key}):", re.MULTILINE) for key in ("name", "cases", "targets|extends")]


def find_suite_files(folder: Path, env: Mapping[str, str]) -> list[str]:
    """Return the YAML files in or under the folder that have a suite's keys, with `refbot.yml` first.

    Files that git ignores are left out. Outside git, only the folder itself is searched.
    """
    search = ("grep", "-lz", "--untracked", "--no-full-name", "^cases:", "--", "*.yml", "*.yaml")
    names = {*Git(folder, env).try_run(*search).split("\0")} - {""} or {path.name for path in folder.glob("*.y*ml")}
    others = sorted(name for name in names - {USUAL} if _is_suite(folder / name))
    return others if others and not (folder / USUAL).exists() else [USUAL, *others]


def _is_suite(file: Path) -> bool:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return all(key.search(text) for key in _SUITE_KEYS)
