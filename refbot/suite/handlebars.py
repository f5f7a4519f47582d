"""Turns the Handlebars of a dotprompt file into Jinja that gives the same text."""

import re
from dataclasses import dataclass, field

from refbot.core.errors import UsageError
from refbot.core.wording import code_span
from refbot.suite.dialects import JINJA_WORDS, as_literal, keep_last_line_end

ROLE_MARK = "\0"  # The rendered text has this on both sides of the role that starts each message.
_TAG = re.compile(r"\{\{(~?)(!--.*?--|![^-].*?|\{[^{}]*\}|[^{}]*?)(~?)\}\}", re.DOTALL)
_ROLES = {"system": "system", "user": "user", "model": "assistant"}
_LOOP_VALUES = {"@index": "loop.index0", "@first": "loop.first", "@last": "loop.last"}
_NEEDS_ARGUMENTS = ("history", "role", "media", "section", "json", "else")
# A case's values are text as typed, so these stand for the values that Handlebars takes as false.
_FALSE_TEXTS = '("false", "0", "null")'


def from_handlebars(text: str, path: str, first_line: int) -> str:
    """Return the Jinja template for `text`, which starts at `first_line` of the file at `path`."""
    tags = list(_TAG.finditer(text))
    bounds = zip([0, *(tag.end() for tag in tags)], [*(tag.start() for tag in tags), len(text)], strict=True)
    between = [text[start:end] for start, end in bounds]
    literals = _trimmed(between, tags)
    translator, pieces, line = _Translator(), [], first_line
    for index, literal in enumerate(literals):
        line += between[index].count("\n")
        translator.where = f"{path}:{line}"
        if "{{" in literal:
            raise UsageError(f"{translator.where}: a `{{{{` above this place has no `}}}}`. Close it.")
        pieces.append(as_literal(literal))
        if index == len(tags):
            break
        if between[index].endswith("\\"):
            raise translator.unsupported("\\" + tags[index][0])
        if _is_usual_history(text, tags[index]):
            pieces.append(f"{ROLE_MARK}assistant{ROLE_MARK}")  # As in dotprompt, it ends the message before it.
        else:
            pieces.append(translator.translate(tags[index][2].strip()))
        line += tags[index][0].count("\n")
    if translator.blocks:
        block = translator.blocks[-1]
        raise UsageError(f"{path}: `{{{{#{block}}}}}` does not end. Close it with `{{{{/{block}}}}}`.")
    return keep_last_line_end("".join(pieces))


def _is_usual_history(text: str, tag: re.Match[str]) -> bool:
    """Return True for a `{{history}}` just before the last message, which is where refbot puts a case's history."""
    if tag[2].strip() != "history":
        return False
    last_message = re.match(r"""\s*\{\{\s*role ["']user["']\s*\}\}(?!.*\{\{~?\s*role )""", text[tag.end() :], re.DOTALL)
    return last_message is not None


def _trimmed(between: list[str], tags: list[re.Match[str]]) -> list[str]:
    """Return the texts between the tags, without the white space that Handlebars drops.

    It drops all white space beside a `~`, and the whole line of a block's tag or a comment that stands alone.
    """
    texts = list(between)
    for index, tag in enumerate(tags):
        before = between[index] if index else "\n" + between[index]
        after = between[index + 1] if index + 1 < len(tags) else between[index + 1] + "\n"
        starts_line = "\n" in before and not before.rpartition("\n")[2].strip()
        ends_line = "\n" in after and not after.partition("\n")[0].strip()
        if starts_line and ends_line and re.match(r"[#/!]|else\b", tag[2].strip()):
            texts[index] = texts[index].rstrip(" \t")
            texts[index + 1] = texts[index + 1].lstrip(" \t").removeprefix("\n")
        if tag[1]:
            texts[index] = texts[index].rstrip()
        if tag[3]:
            texts[index + 1] = texts[index + 1].lstrip()
    return texts


@dataclass
class _Translator:
    """Translates the tags of one template in order, and keeps track of the blocks that are open."""

    where: str = ""
    blocks: list[str] = field(default_factory=list)
    loops: list[int] = field(default_factory=list)  # the depth in `blocks` of each loop whose item is in reach

    def translate(self, tag: str) -> str:
        """Return the Jinja for the text between one pair of double braces."""
        if tag.startswith("!"):
            return ""
        match tag.removeprefix("{").removesuffix("}").split():
            case ["role", role] if role[0] in "'\"" and role.strip("'\"") in _ROLES:
                return ROLE_MARK + _ROLES[role.strip("'\"")] + ROLE_MARK
            case ["#if", name]:
                self.blocks.append("if")
                return f"{{% if {self._is_true(name, tag)} %}}"
            case ["#unless", name]:
                self.blocks.append("unless")
                return f"{{% if not ({self._is_true(name, tag)}) %}}"
            case ["#each", name]:
                return self._start_loop(name, tag)
            case ["else", "if", name] if self.blocks and self.blocks[-1] != "each":
                return f"{{% elif {self._is_true(name, tag)} %}}"
            case ["else"] if self.blocks:
                self._leave_loop()
                return "{% else %}"
            case [end] if end.startswith("/"):
                if self.blocks[-1:] != [end[1:]]:
                    raise UsageError(f"{self.where}: {code_span('{{' + end + '}}', 40)} closes no block. Take it out.")
                self._leave_loop()
                return "{% endfor %}" if self.blocks.pop() == "each" else "{% endif %}"
            case [name] if name not in _NEEDS_ARGUMENTS:
                value = self._steps(name, tag)[-1]
                is_list = f"{value} is sequence and {value} is not string and {value} is not mapping"
                return f'{{{{ "" if {value} is none else ({value}|join(",") if {is_list} else {value}) }}}}'
        raise self.unsupported("{{" + tag + "}}")

    def unsupported(self, tag: str) -> UsageError:
        return UsageError(
            f"{self.where}: refbot cannot honour {code_span(tag, 60)} in a dotprompt file. "
            "Use only variables, `role`, `#if`, `#unless`, `#each` and comments."
        )

    def _start_loop(self, name: str, tag: str) -> str:
        value, is_true = self._steps(name, tag)[-1], self._is_true(name, tag)
        self.blocks.append("each")
        self.loops.append(len(self.blocks))
        # Like Handlebars, this runs over a mapping's values, and not over the letters of a text.
        items = f'({value}.items()|map("last")|list if {value} is mapping else {value})'
        return f"{{% for _item{len(self.loops)} in ({items} if {is_true} and {value} is not string else []) %}}"

    def _leave_loop(self) -> None:
        if self.loops[-1:] == [len(self.blocks)]:
            self.loops.pop()

    def _is_true(self, name: str, tag: str) -> str:
        steps = self._steps(name, tag)
        defined = " and ".join(f"{step} is defined" for step in steps)
        return f"{defined} and {steps[-1]} and ({steps[-1]} is not string or {steps[-1]}|lower not in {_FALSE_TEXTS})"

    def _steps(self, name: str, tag: str) -> list[str]:
        """Return the Jinja expression for each step of a path such as `order.id`. The last one is its value."""
        if self.loops and name in _LOOP_VALUES:
            return [_LOOP_VALUES[name]]
        depth, keys = len(self.loops) - name.count("../"), name.replace("../", "").split(".")
        if keys[0] == "@root":
            depth = 0
        if keys[0] in ("this", "@root"):
            keys.pop(0)
        is_variable = bool(keys) and keys[0] not in JINJA_WORDS
        if depth < 0 or not (depth or is_variable) or not all(key.replace("-", "_").isidentifier() for key in keys):
            raise self.unsupported("{{" + tag + "}}")
        steps = [f"_item{depth}" if depth else keys.pop(0).replace("-", "_")]
        for key in keys:
            steps.append(f'{steps[-1]}["{key}"]')
        return steps
