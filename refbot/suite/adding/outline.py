"""Finds where each value starts and ends in the text of a valid JSON or YAML file."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from refbot.core.text import normalize_name

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}"]+')
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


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
