"""Replaces a model's name in the files that hold it, and keeps every other character, comments included."""

import posixpath
import re
from collections.abc import Iterator, Mapping

import yaml

from refbot.core.errors import RefbotError
from refbot.core.files import Files
from refbot.core.targets import CommandTarget
from refbot.core.wording import code_span, format_names
from refbot.migration.retiring import UsedModel
from refbot.suite.prompt_settings import FILE_ENDINGS
from refbot.suite.user_code import imported_modules

Refused = Mapping[str, str]  # Each parameter that the successor refuses, with its new name or "".
_Edit = tuple[int, int, str]  # The start and end of some text, and what replaces it.


class CannotEdit(RefbotError):
    """refbot cannot tell where the model's name must be changed."""


def edit_model(files: Files, used: UsedModel, successor: str, refused: Refused) -> dict[str, bytes]:
    """Return the new contents of the files in which the successor takes the model's place."""
    suite, old, edited = used.target.suite, used.spec.model, dict[str, str]()
    settings = {suite.path, *suite.shared_files}
    if used.is_judge:  # A case may have a judge of its own.
        settings.update(path for path in suite.data_files if path.endswith((".yml", ".yaml", ".json")))
    for path in settings:
        text = _text(files, path)
        edits = {edit for node in _settings_of(used, text) for edit in _edits(text, node, old, successor, refused)}
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        edited |= {path: text} if edits else {}
    name = re.compile(rf"(?<![\w.-]){re.escape(old)}(?![\w-]|\.\w)")
    texts = {} if used.is_judge else {path: _text(files, path) for path in _other_files(files, used) - settings}
    places = [path for path, text in sorted(texts.items()) for _ in name.findall(text)]
    if len(places) > 1 or not (places or edited):
        where = (
            f"{len(places)} times, in {format_names(sorted(set(places)))}" if places else "in no file that it can edit"
        )
        raise CannotEdit(f"refbot finds the name {code_span(old)} {where}. Change it by hand.")
    for path in places:
        edited[path] = name.sub(lambda _: successor, texts[path])
        for parameter, new in refused.items():
            line = re.compile(rf"^([ \t]+){re.escape(parameter)}(:.*\n)", re.MULTILINE)
            edited[path] = line.sub(rf"\g<1>{new}\2" if new else "", edited[path], 1)
    return {path: text.encode(errors="surrogateescape") for path, text in edited.items()}


def _text(files: Files, path: str) -> str:
    return (files.read(path) or b"").decode(errors="surrogateescape")


def _other_files(files: Files, used: UsedModel) -> set[str]:
    """Return the prompt file that names the model, or the files of an app's own code."""
    suite, spec = used.target.suite, used.spec
    if not isinstance(spec, CommandTarget):
        return {path for path in suite.files if path.lower().endswith(FILE_ENDINGS) and "model" in suite.file_settings}
    named = (posixpath.normpath(used.target.paths.inside(word)) for word in spec.named_files)
    own = {path for path in named if not path.startswith(("/", "..")) and files.glob(path) == [path]}
    own |= {module for path in own for module in imported_modules(files, path, _text(files, path))}
    return own | suite.only_watched | suite.depends.keys()


def _members(node: yaml.Node | None) -> dict[str, yaml.Node]:
    """Return a mapping's values by their keys, with those that `<<` brings in."""
    found = {key.value: value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}
    merged = found.pop("<<", None)
    sources = merged.value if isinstance(merged, yaml.SequenceNode) else [merged] if merged else []
    return {key: value for source in reversed(sources) for key, value in _members(source).items()} | found


def _settings_of(used: UsedModel, text: str) -> Iterator[yaml.Node]:
    """Yield the mapping of the target, or that of each judge with this model."""
    root = yaml.compose(text, yaml.BaseLoader)
    if not used.is_judge:
        yield from filter(None, [_members(_members(root).get("targets")).get(used.target.setup.slot.target)])
        return
    waiting = [root]
    while waiting:
        node = waiting.pop()
        members = _members(node)
        if getattr(_members(members.get("target")).get("model"), "value", None) == used.spec.model:
            yield members["target"]
        waiting += node.value if isinstance(node, yaml.SequenceNode) else members.values()


def _edits(text: str, settings: yaml.Node, old: str, successor: str, refused: Refused) -> Iterator[_Edit]:
    members = _members(settings)
    if (model := members.get("model")) and model.value == old:
        start = text.rindex(old, model.start_mark.index, model.end_mark.index)
        yield start, start + len(old), successor
    params = members.get("params")
    if not isinstance(params, yaml.MappingNode):
        return
    kept = [key for key, _ in params.value if refused.get(key.value) != ""]
    if not (kept or params.flow_style):
        heading = text.rindex("params:", 0, params.start_mark.index)
        yield _whole_lines(text, heading, heading)
    for position, (key, value) in enumerate(params.value):
        start, end = key.start_mark.index, _end(value)
        if refused.get(key.value):
            yield start, key.end_mark.index, text[start : key.end_mark.index].replace(key.value, refused[key.value])
        elif key in kept:
            continue
        elif not params.flow_style:
            yield _whole_lines(text, start, end)
        elif any(later in kept for later, _ in params.value[position:]):
            yield start, params.value[position + 1][0].start_mark.index, ""
        else:
            yield _end(params.value[position - 1][1]) if position else start, end, ""


def _whole_lines(text: str, start: int, end: int) -> _Edit:
    return text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text), ""


def _end(node: yaml.Node) -> int:
    """Return where a value's text ends. PyYAML lets an indented one run on to the next key."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.index)
