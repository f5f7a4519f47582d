"""Adds a case or a tag to the text of a JSON, JSONL or YAML file, and leaves the rest as it was typed."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml
from msgspec import Struct

from refbot.authoring.adding.new_case import LINE_END, column, insert_lines, line_end
from refbot.core.text import normalize_name

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}"]+')
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# Text that every YAML reader takes as text without quotes, also between brackets.
_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off|y|n)\Z)[^\W\d][\w .'/()!-]*(?<! )", re.IGNORECASE)
# JSON allows these characters in a string, but YAML forbids them or reads them as line ends.
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass
class Node:
    """A value and its place in the text. The children of a map are its keys and values in turn."""

    kind: Literal["list", "map", "scalar", "alias"]
    start: int
    end: int = 0
    bracketed: bool = False  # It is written in [] or {}.
    text: str = ""  # of a scalar, without its quotes
    children: list["Node"] = field(default_factory=list)

    def member(self, name: str) -> "Node | None":
        """Return a map's value for the key with this normalized name, or None if it has no such key."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((value for key, value in pairs if normalize_name(key.text) == name), None)


def outline_json(text: str) -> list[Node]:
    """Return the top values of the text: one for JSON, and one for each line of JSONL."""
    stack = [Node("list", 0)]
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in ("]", "}"):
            stack.pop().end = token.end()
        elif token[0] in ("[", "{"):
            node = Node("list" if token[0] == "[" else "map", token.start(), bracketed=True)
            stack[-1].children.append(node)
            stack.append(node)
        else:
            stack[-1].children.append(Node("scalar", token.start(), token.end(), text=token[0].strip('"')))
    return stack[0].children


def outline_yaml(text: str) -> Node:
    """Return the list or map at the top of a YAML file."""
    stack = [Node("list", 0)]
    event: Any
    for event in yaml.parse(text, _Parser):
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.end = end if node.bracketed else node.children[-1].end
        elif isinstance(event, yaml.CollectionStartEvent):
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node("list" if is_list else "map", start, bracketed=bool(event.flow_style))
            stack[-1].children.append(node)
            stack.append(node)
        elif isinstance(event, yaml.ScalarEvent):
            stack[-1].children.append(Node("scalar", start, end, text=event.value))
        elif isinstance(event, yaml.AliasEvent):
            stack[-1].children.append(Node("alias", start, end))
    return next(node for node in stack[0].children if node.kind != "scalar")


class CaseDocument(Struct, frozen=True):
    """The text of a file that lists cases. If it `is_suite`, they are under `cases`, perhaps among file names."""

    text: str
    syntax: Literal["json", "jsonl", "yaml"]
    is_suite: bool

    def append(self, records: Sequence[Mapping[str, Any]]) -> str:
        """Return the text with new last cases, laid out like the one before them."""
        listed = self._list()
        last = next((node for node in reversed(listed.children) if node.kind == "map"), None)
        if last:
            records = [_spelled_like(record, last) for record in records]
        if self.syntax == "jsonl":
            return insert_lines(self.text, last.end if last else 0, list(map(_json, records)))
        if self.syntax == "json":
            step = self._json_indent(last)
            return self._add_entries(listed, *(_json(record, step).split("\n") for record in records))
        if listed.bracketed or (last and last.bracketed):
            return self._add_entries(listed, *([_yaml(record)] for record in records))
        return self._add_entries(listed, *([f"{_yaml(k)}: {_yaml(v)}" for k, v in one.items()] for one in records))

    def tag(self, index: int, old: Sequence[str], new: Sequence[str]) -> str:
        """Return the text with `new` tags added to the file's n-th case, which has the tags `old`."""
        write = _yaml if self.syntax == "yaml" else _json
        case = [node for node in self._list().children if node.kind != "scalar"][index]
        tags = case.member("tags")
        if tags is None:
            return self._add_entries(case, [f"{write('tags')}: {write([*old, *new])}"])
        if tags.kind != "list":
            space = " " if tags.start == tags.end else ""
            return self.text[: tags.start] + space + write([*old, *new]) + self.text[tags.end :]
        if tags.bracketed:
            return self._add_entries(tags, [", ".join(map(write, new))])
        dash, _ = self._item_prefixes(tags)
        return insert_lines(self.text, tags.end, [dash + write(tag) for tag in new])

    def _list(self) -> Node:
        if self.syntax == "jsonl":
            return Node("list", 0, children=outline_json(self.text))
        top = outline_yaml(self.text) if self.syntax == "yaml" else outline_json(self.text)[0]
        if self.is_suite:
            return top.member("cases") or top
        return next(node for node in (top, *top.children) if node.kind == "list")

    def _json_indent(self, like: Node | None) -> str | None:
        if like and like.children and LINE_END.search(self.text, like.start, like.children[0].start):
            return self._indent(like.children[0]).removeprefix(self._indent(like))
        return None

    def _indent(self, node: Node) -> str:
        """Return the white space at the start of the node's line."""
        before = self.text[node.start - column(self.text, node.start) : node.start]
        return before.removesuffix(before.lstrip())

    def _item_prefixes(self, listed: Node) -> tuple[str, str]:
        """Return what comes before the first line of an item in a list with dashes, and before its other lines."""
        last = listed.children[-1]
        dash = column(self.text, self.text.rfind("-", 0, last.start))
        width = max(column(self.text, last.start), dash + 2)
        return (" " * dash + "-").ljust(width), " " * width

    def _add_entries(self, parent: Node, *entries: list[str]) -> str:
        """Return the text with new last items in a list, or new last keys in a map. Each is given as its lines."""
        text = self.text
        if not parent.children:
            return text[: parent.end - 1] + ", ".join(map("".join, entries)) + text[parent.end - 1 :]
        last = parent.children[-2] if parent.kind == "map" else parent.children[-1]
        if parent.bracketed:
            new_line = line_end(text) + self._indent(last)
            starts_line = column(text, last.start) == len(self._indent(last))
            gap, end = new_line if starts_line else " ", parent.children[-1].end
            return text[:end] + "".join("," + gap + new_line.join(lines) for lines in entries) + text[end:]
        first = others = " " * column(text, last.start)
        if parent.kind == "list":
            first, others = self._item_prefixes(parent)
        return insert_lines(
            text, parent.end, [(others if n else first) + one for lines in entries for n, one in enumerate(lines)]
        )


def _spelled_like(record: Mapping[str, Any], case: Node) -> dict[str, Any]:
    """Return the record with the keys that `case` also has in that case's order and spelling, and the rest after."""
    keys = {normalize_name(key): key for key in record}
    spelled = {}
    for key in case.children[::2]:
        if normalize_name(key.text) in keys:
            spelled[key.text] = record[keys.pop(normalize_name(key.text))]
    return spelled | {key: record[key] for key in keys.values()}


def _json(value: Any, indent: str | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _yaml(value: Any) -> str:
    """Return the value as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else _json(value)


def cell_text(value: Any) -> str:
    """Return a value as a table's cell holds it: trimmed, with Unix line ends, and as JSON unless it is text."""
    return LINE_END.sub("\n", value).strip() if isinstance(value, str) else _json(value)
