"""Reads the system under test: prompts, tools and watched files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from refbot.core.calls import Message
from refbot.core.errors import UsageError
from refbot.core.fields import as_typed
from refbot.core.records.runs import Prompt
from refbot.core.templates import Template, Variables, filler, template
from refbot.core.text import as_text, digest, normalize_name, pretty_json
from refbot.core.wording import code_span, suggestion
from refbot.suite.dialects import Includer, from_python, keep_anchors, keep_last_line_end
from refbot.suite.documents import Document
from refbot.suite.embedded import Embedded, read_embedded
from refbot.suite.folder import Folder
from refbot.suite.problems import Problems
from refbot.suite.prompt_files import (
    from_github,
    github_settings,
    is_dotprompt,
    is_github_prompt,
    read_dotprompt,
    read_prompty,
    split_messages,
    split_roles,
)
from refbot.suite.spec import SuiteSpec

ROLES = ("system", "developer", "user", "assistant", "tool")
CHAT_ENDINGS = (".yml", ".yaml", ".json")  # A prompt file with one of these endings holds chat messages.
# For a watched file larger than this, the reference stores only the hash and not the text.
MAX_FROZEN_BYTES = 200_000


@dataclass
class System:
    """A suite's prompt templates, and (in `frozen`) the prompts, tools and watched files that a reference stores."""

    parts: list[Callable[[Variables], list[Message]]] = field(default_factory=list)
    templates: list[Template] = field(default_factory=list)
    frozen: dict[str, Prompt] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)  # the suite's `vars`, by their normalized names
    variable_files: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)
    without_roles: set[str] = field(default_factory=set)  # the variables in which Prompty refuses a role line
    host_files: set[str] = field(default_factory=set)  # the files of which a prompt is only one part
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each prompt file asks of the model

    def messages(self, variables: Variables) -> list[Message]:
        """Return the chat messages for a case with these variables."""
        values = self.with_shared(variables)
        return [message for part in self.parts for message in part(values)]

    def with_shared(self, variables: Variables) -> Variables:
        """Return a case's variables together with the suite's `vars`."""
        return {**self.shared, **variables} if self.shared else variables


def read_system(spec: SuiteSpec, document: Document, folder: Folder, problems: Problems) -> System:
    """Read the suite's system message, prompt, tools and watched files, adding any mistakes to `problems`."""
    system = System()
    for key, role, name in (("system", "system", spec.system), ("prompt", "user", spec.prompt)):
        folder.named_at = document.where(key)
        with problems.noted():
            if name and ("\n" in name or "{{" in name):
                raise UsageError(
                    f"{folder.named_at}: `{key}` takes the name of a file. Move this text into one, such as `{key}.md`."
                )
            if name:
                _PromptReader(system, folder, spec.placeholders == "python").read(name, role)
    for name, value in spec.vars.items():
        folder.named_at = document.where("vars", name)
        with problems.noted():
            _read_variable(system, folder, normalize_name(name), value)
    if spec.tools:
        tools = [tool.model_dump(exclude_defaults=True) for tool in spec.tools]
        system.frozen["tools"] = Prompt.of(pretty_json(tools))
    folder.named_at = document.where("watch")
    watched: set[str] = set()
    for pattern in spec.watch:
        with problems.noted():
            watched.update(folder.matching(pattern))
    # A folder of their own keeps these files out of `folder.read`, unless the suite also uses them.
    watcher = Folder(folder.files, folder.suite_path)
    watcher.named_at = folder.named_at
    for name in sorted(watched):
        with problems.noted():
            system.frozen.setdefault(folder.locate(name), _watched(watcher, name))
    system.watched = watcher.read
    return system


class _PromptReader(Struct, frozen=True):
    """Adds prompts to `system`."""

    system: System
    folder: Folder
    is_python: bool  # true if placeholders are written as `{text}`

    def read(self, name: str, role: str) -> None:
        if part := read_embedded(self.folder, name):
            self._read_part(part, role)
            return
        path, text = self.folder.locate(name), self.folder.text(name).rstrip("\n")
        _require_text(path, text)
        if name.lower().endswith(CHAT_ENDINGS):
            self._read_chat(self.folder.document(name), text)
            return
        if name.lower().endswith(".prompty"):
            prompty = read_prompty(path, text)
            content = self._template(self._source(prompty.template, path, path), path)
            self.system.settings[path] = prompty.settings
            self.system.without_roles |= set(map(normalize_name, content.names)) if prompty.is_strict else set()
            self.system.parts.append(lambda variables: split_roles(content.render(variables)))
        elif is_dotprompt(name, text):
            dotprompt = read_dotprompt(path, text)
            content = self._template(dotprompt.template, path)
            self.system.parts.append(lambda variables: split_messages(content.render(variables)))
            self.system.settings[path] = dotprompt.settings
        else:
            self._add_text(path, self._source(text, path, path), role)
        self._freeze(path, digest(text), text)

    def _read_chat(self, document: Document, text: str) -> None:
        path = document.name
        if not is_github_prompt(document):
            messages = read_messages(document)
            self._add_messages(path, messages, lambda value: self._source(value, path, path))
            self._freeze(path, digest(messages), text)
            return
        messages = read_messages(Document(document.where("messages"), document.data["messages"], {}))
        self._add_messages(path, messages, lambda value: from_github(value, path))
        self.system.settings[path] = github_settings(document.data)
        # The file also holds test data, so only its messages are hashed and shown.
        self.system.host_files.add(path)
        shown = "\n\n".join(f"{message['role']}:\n{as_text(message.get('content')).rstrip()}" for message in messages)
        self._freeze(f"{path}#messages", digest(messages), shown)

    def _read_part(self, part: Embedded, role: str) -> None:
        self.system.host_files.add(part.path)
        if isinstance(part.value, str):
            text = str(part.value)
            _require_text(part.title, text)
            self._add_text(part.title, keep_last_line_end(self._source(text, part.title, part.path)), role)
        else:
            messages = read_messages(Document(part.title, part.value, {}))
            self._add_messages(part.title, messages, lambda value: self._source(value, part.title, part.path))
            text = pretty_json(messages)
        self._freeze(part.title, digest(text), text)

    def _add_text(self, where: str, source: str, role: str) -> None:
        content = self._template(source, where)
        self.system.parts.append(lambda variables: [{"role": role, "content": content.render(variables)}])

    def _add_messages(self, where: str, messages: list[Message], to_jinja: Callable[[str], str]) -> None:
        def convert(value: Any) -> Any:
            if isinstance(value, list):
                return [convert(item) for item in value]
            if isinstance(value, dict):
                return {key: item if key == "tool_calls" else convert(item) for key, item in value.items()}
            return to_jinja(value) if isinstance(value, str) else value

        self.system.parts.append(filler(convert(messages), where, self.system.templates))

    def _template(self, source: str, where: str) -> Template:
        self.system.templates.append(template(source, where))
        return self.system.templates[-1]

    def _source(self, text: str, where: str, path: str) -> str:
        """Return the Jinja template for some text of the file at `path`."""
        if self.is_python:
            return from_python(text, where)
        return Includer(self.folder, path, self._add_included).expand(keep_anchors(text), where)

    def _add_included(self, path: str, text: str) -> str:
        self.system.frozen.setdefault(path, Prompt.of(text))
        return keep_anchors(text)

    def _freeze(self, title: str, hashed: str, text: str) -> None:
        # The same text makes other requests when its placeholders are Python's.
        self.system.frozen[title] = Prompt(digest(["python", hashed]) if self.is_python else hashed, text.split("\n"))


def _read_variable(system: System, folder: Folder, name: str, value: Any) -> None:
    """Add one of the suite's `vars`, which is a value or `{file: path}`."""
    system.shared[name] = ""  # so that a file that cannot be read is not also reported as an undefined variable
    if isinstance(value, dict) and list(value) == ["file"]:
        file = str(value["file"])
        is_data = file.lower().endswith(CHAT_ENDINGS)
        value = folder.document(file).data if is_data else folder.text(file).rstrip("\n")
        system.variable_files.add(folder.locate(file))
    system.shared[name] = value = as_typed(value)
    text = value if isinstance(value, str) else pretty_json(value)
    system.frozen[f"vars.{name}"] = Prompt(digest([name, text]), text.split("\n"))


def _require_text(where: str, text: str) -> None:
    if not text.strip():
        raise UsageError(f"{where}: the prompt is empty. Write it, or take it out of the suite.")


def read_messages(document: Document) -> list[Message]:
    """Return the document's list of chat messages. Raise `UsageError` if it is empty or a message is malformed."""
    data = document.data
    if isinstance(data, dict) and list(data) == ["messages"]:
        data = data["messages"]
    if not isinstance(data, list) or not data:
        raise UsageError(f"{document.name}: chat messages are a list, each with a `role` and a `content`.")
    return [_message(as_typed(item), document.where(index)) for index, item in enumerate(data)]


def _message(item: Any, where: str) -> Message:
    if isinstance(item, dict) and len(item) == 1 and next(iter(item)) in ROLES:  # `- user: Hello`
        ((role, content),) = item.items()
        item = {"role": role, "content": content}
    if not isinstance(item, dict) or not ("content" in item or "tool_calls" in item):
        raise UsageError(f"{where}: a message needs a `role` and a `content`.")
    role, content = str(item.get("role", "")).strip().lower(), item.get("content")
    if role not in ROLES:
        raise UsageError(f"{where}: unknown role {code_span(role)}. {suggestion(role, ROLES)}")
    if isinstance(content, dict):
        raise UsageError(f"{where}: this `content` is read as keys and values. Put it in quotes.")
    return item | {"role": role, "content": str(content).lower() if isinstance(content, int | float) else content}


def _watched(folder: Folder, name: str) -> Prompt:
    content = folder.bytes(name)
    binary = b"\0" in content
    if binary or len(content) > MAX_FROZEN_BYTES:
        hashed = digest(content if binary else content.replace(b"\r\n", b"\n"))
        return Prompt(hashed, [f"(not shown; its hash is {hashed})"])
    return Prompt.of(folder.text(name).rstrip("\n"))
