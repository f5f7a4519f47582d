"""Splits a change to a target's system into hunks, and loads the target with some of them undone."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from refbot.blame.hunks import SENTENCE_START, SETTING_START, Hunk, Span, find_spans, undo
from refbot.change.base_branch import BaseBranch
from refbot.core.errors import UsageError
from refbot.core.targets import is_stored_by_files
from refbot.git.working_tree import OverlayFiles
from refbot.suite.depends import is_lock_file
from refbot.suite.model import Target

MAX_HUNKS = 16  # Past this, neighbouring hunks are joined, because each one costs calls.


class Variants:
    """The hunks of one change, and the versions of the target that lack some of them."""

    def __init__(self, target: Target, base: BaseBranch) -> None:
        self._target, self._base = target, base
        self._loaded: dict[frozenset[Span], tuple[Target, OverlayFiles] | None] = {}
        self.texts: dict[str, str] = {}
        paths = list(dict.fromkeys([*_system_files(target), *_changed_code(target, base)]))
        self.hunks = [hunk for path in paths for hunk in self._hunks_of(path)]
        while len(self.hunks) > MAX_HUNKS:
            pairs = zip(self.hunks[::2], [*self.hunks[1::2], Hunk(())], strict=False)
            self.hunks = [Hunk(one.spans + other.spans) for one, other in pairs]

    def without(self, undone: Iterable[int]) -> tuple[Target, OverlayFiles] | None:
        """Return the target and the files with these hunks undone, or None if that suite is not valid."""
        return self._load(Hunk(tuple(span for index in sorted(undone) for span in self.hunks[index].spans)))

    def _load(self, hunk: Hunk) -> tuple[Target, OverlayFiles] | None:
        key, target = frozenset(hunk.spans), self._target
        if key not in self._loaded:
            undone = {path: text.encode() for path, text in undo(self.texts, [hunk]).items()}
            files = OverlayFiles(self._base.head.files, undone, target.runs_in_folder)
            self._loaded[key] = None
            with suppress(UsageError):
                for loaded in self._base.loader.load(files, target.suite.path).targets():
                    if loaded.setup.slot == target.setup.slot:
                        self._loaded[key] = replace(loaded, renamed_from=target.renamed_from), files
        return self._loaded[key]

    def _hunks_of(self, path: str) -> list[Hunk]:
        old, new = (files.read(path) if files else None for files in (self._base.merge_base, self._base.head.files))
        if old is None or new is None or old == new:
            return []
        try:
            old_text, self.texts[path] = old.decode().replace("\r\n", "\n"), new.decode()
        except UnicodeDecodeError:  # A watched file can be binary.
            return []
        if "\r\n" in self.texts[path]:
            old_text = old_text.replace("\n", "\r\n")
        is_suite = path in (self._target.suite.path, *self._target.suite.shared_files)
        spans = find_spans(path, old_text, self.texts[path], SETTING_START if is_suite else SENTENCE_START)
        if path in self._target.suite.depends and path not in self._target.suite.files:
            return [Hunk((span,)) for span in spans]  # refbot does not read this file, so the suite loads without any.
        groups: dict[object, tuple[Span, ...]] = {}
        for hunk, variant in self._loadable(spans):
            config = self._target.setup
            if (
                variant.setup.system_hash != config.system_hash
                and variant.setup.key.contract_hash == config.key.contract_hash
            ):
                # In the suite file, all edits to `model` are one hunk, and so are all edits to `params`.
                group = _setting_that_differs(variant, self._target) if is_suite else hunk
                groups[group] = groups.get(group, ()) + hunk.spans
        return [Hunk(group) for group in groups.values()]

    def _loadable(self, spans: Sequence[Span]) -> list[tuple[Hunk, Target]]:
        """Return the spans as hunks. A span that cannot be undone alone is joined to its neighbour."""
        found: list[tuple[Hunk, Target]] = []
        size = -(-len(spans) // (2 * MAX_HUNKS)) or 1
        waiting: tuple[Span, ...] = ()
        for start in range(0, len(spans), size):
            waiting += tuple(spans[start : start + size])
            loaded = self._load(Hunk(waiting))
            if loaded:
                found.append((Hunk(waiting), loaded[0]))
                waiting = ()
        for keep in reversed(range(len(found))) if waiting else ():
            joined = Hunk((*(span for hunk, _ in found[keep:] for span in hunk.spans), *waiting))
            loaded = self._load(joined)
            if loaded:
                return [*found[:keep], (joined, loaded[0])]
        return found


def _system_files(target: Target) -> list[str]:
    """Return the prompts and watched files, then the files that can hold the tools, the model and its settings."""
    suite = target.suite
    case_files = {re.split("[:,#]", case.place)[0] for case in suite.cases.values()}
    data_files = (path for path in sorted(suite.files - case_files) if path.endswith((".json", ".yml", ".yaml")))
    paths = [path for path in suite.prompts if path in suite.files] + sorted(suite.host_files | suite.variable_files)
    return list(dict.fromkeys([*paths, *(data_files if suite.spec.tools else ()), *suite.shared_files, suite.path]))


def _changed_code(target: Target, base: BaseBranch) -> list[str]:
    """Return the edited files of a program's `depends`, apart from its tests and its lock files."""
    if not (base.merge_base and is_stored_by_files(target.spec)):
        return []
    old, suite = base.merge_base.content_ids(), target.suite
    edited = (path for path, content in suite.depends.items() if old.get(path, content) != content)
    return [path for path in edited if path not in suite.test_files and not is_lock_file(path)]


def _setting_that_differs(one: Target, other: Target) -> str:
    if one.spec.model != other.spec.model:
        return "model"
    return "params" if one.spec.behaviour() != other.spec.behaviour() else "other"
