"""Turns the records in the suite file and in case files into cases, with their own tools and conversations."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import Struct
from pydantic import ValidationError

from refbot.core.calls import Attachment, Message
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed
from refbot.core.text import as_text, digest, normalize_name
from refbot.core.wording import code_span, format_names, pluralize
from refbot.suite import case_files
from refbot.suite.attachments import AttachmentReader
from refbot.suite.case_files import read_records
from refbot.suite.documents import Document, parse_yaml
from refbot.suite.folder import Folder
from refbot.suite.model import Case
from refbot.suite.problems import Problems
from refbot.suite.prompts import read_messages
from refbot.suite.rules import RuleReader
from refbot.suite.spec import Tool

_DEFINING_KEYS = ("description", "parameters", "input_schema")
MAX_TURNS = 100
RESERVED = frozenset({"id", "tags", "suspended", "history", "checks"})
_NOT_SUSPENDED = ("", "false", "no", "n", "0", "null", "-")


def read_case_tools(place: str, value: Any) -> tuple[Tool, ...] | None:
    """Return the tools that a case's `tools` defines, or None if it holds something else, such as expected calls."""
    if type(value) is str and value.startswith("[") and any(key in value for key in _DEFINING_KEYS):
        value = parse_yaml(f"{place}, in the cell", value).data
    if not (isinstance(value, list) and value and all(map(_is_definition, value))):
        return None
    try:
        return tuple(map(Tool.model_validate, value))
    except ValidationError as error:
        key = next(iter(error.errors()[0]["loc"]), "name")
        raise UsageError(
            f"{place}: a tool of this case is wrong at {code_span(key)}. "
            "Give each tool a `name`, a `description` and its `parameters`."
        ) from None


def _is_definition(item: Any) -> bool:
    tool = item.get("function", item) if isinstance(item, dict) else None
    return isinstance(tool, dict) and "arguments" not in tool and any(key in tool for key in _DEFINING_KEYS)


def as_conversation(place: str, record: dict[str, Any]) -> dict[str, Any] | None:
    """Return the record with its conversation as `history` and its answer as `expected`, or None if it has none."""
    case = {normalize_name(key): value for key, value in record.items()}
    if "ideal" in case and isinstance(case.get("input"), str):
        case["input"] = [{"role": "user", "content": case["input"]}]
    keys = [key for key in ("messages", "input", "history") if isinstance(case.get(key), list)]
    if not keys:
        return None
    if len(keys) > 1:
        raise UsageError(f"{place}: both {code_span(keys[0])} and {code_span(keys[1])} hold a conversation. Keep one.")
    if "functions" in case:  # the older name for tools
        case.setdefault("tools", case.pop("functions"))
    messages = read_messages(Document(place, case.pop(keys[0]), {}))
    answers = [case.pop(key) for key in ("expected", "ideal") if key in case]
    if messages[-1]["role"] == "assistant":
        answers.append(_answer_in(place, messages.pop()))
    if len(answers) > 1:
        raise UsageError(f"{place}: keep only one of `expected`, `ideal` and a last assistant turn.")
    if not messages or messages[-1]["role"] == "assistant":
        raise UsageError(f"{place}: the conversation has nothing to answer. Put a user's message before the answer.")
    # `weight` tells fine-tuning which turns to learn from, and is no part of a request.
    history = [{key: value for key, value in message.items() if key != "weight"} for message in messages]
    if answers:
        case["expected"] = _only_answer(place, answers[0])
    return case | {"history": history}


def _answer_in(place: str, turn: Message) -> str:
    """Return the text of an assistant's turn, or the names of the tools that it calls."""
    match turn:
        case {"tool_calls": [_, *_] as calls} if all(isinstance(call, dict) for call in calls):
            functions = [call.get("function", call) for call in calls]
            if all(isinstance(function, dict) and function.get("name") for function in functions):
                return ", ".join(str(function["name"]) for function in functions)
        case {"content": str(text)}:
            return text
    raise UsageError(f"{place}: the last assistant turn is neither text nor tool calls. Replace it with `expected`.")


def _only_answer(place: str, answer: Any) -> Any:
    if not isinstance(answer, list):
        return answer
    if len(answer) != 1:
        raise UsageError(f"{place}: a case has one right answer, and this lists {len(answer)}. Keep one.")
    return answer[0]


class CaseReader(Struct, frozen=True):
    """Turns raw records into `Case`s, and adds any mistakes to `problems`."""

    folder: Folder
    problems: Problems
    rules: RuleReader
    inputs: frozenset[str]  # normalized names of the variables that the prompt reads; empty if the target is an app
    used: frozenset[str]  # `inputs`, plus the variables that checks read
    opaque: bool  # true if code or a custom judge prompt may read any variable
    conversations: bool  # true if a model is tested without a prompt, so that each case must be a conversation
    sends_tools: bool  # true if a model is tested, and nothing reads `tools` as a variable
    attachment_columns: frozenset[str]
    attachments: AttachmentReader
    # Messages about cases with the same inputs and no id. A misspelt variable causes these too, so they are held back.
    collisions: list[str] = []

    def read(self, document: Document, items: Sequence[Any]) -> dict[str, Case]:
        """Return the cases by id. Each item under `cases:` is a file name, a glob, or a case written inline."""
        cases: dict[str, Case] = {}
        first_places: dict[str, str] = {}  # of the records that have no id
        repeats: list[str] = []
        known = self.used | RESERVED | self.attachment_columns
        for index, item in enumerate(items):
            where = self.folder.named_at = document.where("cases", index)
            with self.problems.noted():
                records = (
                    read_records(self.folder, item, known, self.problems.warnings.append)
                    if isinstance(item, str)
                    else [(where, item)]
                )
                for place, record in records:
                    if not _has_id(record):
                        text = repr(record)
                        if text in first_places:
                            repeats.append(f"{place}: this case repeats {first_places[text]}, so it runs only once.")
                            continue
                        first_places[text] = place
                    self._add(cases, place, record)
                    if len(cases) > case_files.MAX_CASES:
                        raise case_files.too_many_cases(place)
        if len(repeats) > 1:
            repeats[0] += f" The same goes for {pluralize(len(repeats) - 1, 'other case')}."
        if repeats:
            self.problems.warnings.append(f"{repeats[0]} Delete the repeat, or give it an `id`.")
        return cases

    def _add(self, cases: dict[str, Case], place: str, record: Any) -> None:
        try:
            case = self._case(place, record)
        except UsageError as error:
            self.problems.add(str(error))
            return
        first = cases.setdefault(case.id, case)
        if first is not case:
            fix = f"first seen at {first.place}. Give each case its own `id`."
            if _has_id(record):
                self.problems.add(f"{place}: duplicate case id {code_span(case.id)}, {fix}")
            else:
                self.collisions.append(f"{place}: duplicate case, with the same inputs and no id, {fix}")

    def _case(self, place: str, record: Any) -> Case:
        if not isinstance(record, dict):
            raise UsageError(
                f"{place}: a case is a set of `name: value` pairs, and this is {code_span(as_text(record), 40)}."
            )
        turns = [] if "turns" in self.used else read_turns(place, record)
        if turns:
            record = {key: value for key, value in record.items() if normalize_name(key) != "turns"}
        elif self.conversations:
            record = as_conversation(place, record)
            if record is None:
                raise UsageError(
                    f"{self.folder.suite_path}: `prompt` is missing. "
                    "Name the file that holds it, or give every case a list of `messages`."
                )
        special, variables, texts = {}, {}, {}
        tools = None
        attached: list[Attachment] = []
        for key, raw in record.items():
            name, value = normalize_name(key), raw if type(raw) is str else as_typed(raw)
            if name in RESERVED and (name != "history" or name not in self.used):
                special[name] = raw
            if name == "tools" and self.sends_tools:
                tools = read_case_tools(place, raw)
            if name in self.attachment_columns:
                attached += self.attachments.read(place, value)
            if name not in RESERVED or name in self.used:
                variables[key] = value
                # An empty cell is left out of the hash, so a new column edits only the cases that fill it.
                if value != "":
                    texts[name] = value if isinstance(value, (str, list, dict)) else as_text(value)
        history = read_messages(_nested(place, special["history"])) if special.get("history") else []
        inputs = {
            name: text for name, text in texts.items() if name in self.inputs or not (self.inputs or name in self.used)
        }
        suspended = _text(special.get("suspended"))
        if suspended.lower() in _NOT_SUSPENDED:
            suspended = ""
        if (
            not (inputs or history or attached or suspended or turns)
            and self.inputs
            and self.inputs <= set(map(normalize_name, variables))
        ):
            raise UsageError(f"{place}: {format_names(sorted(self.inputs))} is empty. Fill it in, or delete the row.")
        sent: list[Any] = [*history, *(file.hash for file in attached)] if attached else history
        if turns:
            sent = [*sent, [text for text, _ in turns]]
        own_id = _text(special.get("id"))
        case_id = own_id or digest([inputs, sent], 10)
        if tools:
            sent = [*sent, *(tool.model_dump(exclude_defaults=True) for tool in tools)]
        own_checks = _nested(place, special["checks"]).data if "checks" in special else None
        if self.opaque or own_checks or turns or texts.keys() <= self.used:
            case_hash = digest([texts, sent], 12)
        else:  # hash the variables that are read, and then all of them; see `same_case`
            read = {name: texts[name] for name in texts.keys() & self.used}
            case_hash = digest([read, sent], 12) + "/" + digest([texts, sent], 12)
        checks = []
        if own_checks or turns:
            rules = replace(self.rules, tools={tool.name: tool.parameters for tool in tools}) if tools else self.rules
            checks = rules.checks(own_checks, "check", Document(place, own_checks, {}), ("checks",), case_id)
            for number, (_, listed) in enumerate(turns, 1):
                checks += rules.checks(listed, "check", Document(place, listed, {}), ("checks",), case_id, number)
        return Case(
            id=case_id,
            hash=case_hash,
            variables=variables,
            place=place,
            tags=_tags(special.get("tags")),
            suspended=suspended,
            history=tuple(history),
            checks=tuple(checks),
            tools=tools,
            attachments=tuple(attached),
            turns=tuple(text for text, _ in turns),
            has_own_id=bool(own_id),
        )


def read_turns(place: str, record: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return what the user says in each turn, with that turn's checks. Any other `turns` is an ordinary variable."""
    value = next((record[key] for key in record if normalize_name(key) == "turns"), None)
    if type(value) is str and re.match(r"""[\[-]\s*\{?\s*["']?(user|checks)\b""", value, re.IGNORECASE):
        value = _nested(place, value).data
    if not (isinstance(value, list) and all(isinstance(one, dict) for one in value)):
        return []
    turns = [{normalize_name(key): item for key, item in one.items()} for one in value]
    if not any("user" in turn for turn in turns) or any("assistant" in turn for turn in turns):
        return []
    if len(turns) > MAX_TURNS:
        raise UsageError(f"{place}: the case exceeds the limit of {MAX_TURNS} turns. Split it.")
    for number, turn in enumerate(turns, 1):
        if not _text(turn.get("user")) or turn.keys() - {"user", "checks"}:
            raise UsageError(
                f"{place}: turn {number} is not valid. Give it the text `user`, and only `checks` besides."
            )
    return [(as_text(as_typed(turn["user"])), turn.get("checks")) for turn in turns]


def _has_id(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    return bool(_text(record.get("id"))) or any(normalize_name(key) == "id" and _text(record[key]) for key in record)


def _text(value: Any) -> str:
    if type(value) is str:
        return value.strip()
    return "" if value is None else as_text(as_typed(value)).strip()


def _nested(place: str, value: Any) -> Document:
    """Return a case's `history` or `checks` as parsed data that remembers `place`, its file and line.

    If the value is text, as it is in a table's cell, it is parsed as YAML first.
    """
    if value and type(value) is str:
        value = parse_yaml(f"{place}, in the cell", value).data
    return Document(place, value, {})


def _tags(value: Any) -> tuple[str, ...]:
    if not value:
        return ()
    parts = map(_text, value) if isinstance(value, list) else re.split("[,;|\n]", _text(value).strip("[]"))
    tags = {part.strip(" \"'").casefold() for part in parts}
    return tuple(sorted(tags - {""}))
