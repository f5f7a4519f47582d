"""The `command` provider: the user's own program runs for real, and only its model calls are replayed."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from refbot.core.calls import ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply
from refbot.core.secrets import Secrets
from refbot.core.targets import CommandTarget
from refbot.core.text import digest
from refbot.providers.base import BaseProvider, unanswered
from refbot.providers.endpoint import RUNNER_PREFIXES, secret_names
from refbot.providers.process import Processes
from refbot.providers.relay import ModelProxy

STAND_IN_KEY = "refbot"
# The token, and the files through which a step steers the rest of its job.
_WITHHELD = frozenset(
    {"GH_TOKEN", "GITHUB_TOKEN", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
)


@dataclass
class CommandProvider(BaseProvider):
    spec: CommandTarget
    folder: str
    env: Mapping[str, str]
    secrets: Secrets
    concurrency: int

    runs_code = True

    def __post_init__(self) -> None:
        self._relay = ModelProxy(self, self.spec.ignore, 4 * self.concurrency)
        self._processes = Processes(self.spec.run, self.folder, self.spec.timeout, "REFBOT_CONTAINER" in self.env)
        tokens = [token for name in ("INPUT_GITHUB_TOKEN", "GITHUB_TOKEN", "GH_TOKEN") if (token := self.env.get(name))]
        keys = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", *secret_names(self.spec)} - _WITHHELD
        no_proxy = ",".join(filter(None, [self.env.get("NO_PROXY") or self.env.get("no_proxy"), "127.0.0.1"]))
        self._inherited = {
            name: value
            for name, value in self.env.items()
            if name not in _WITHHELD and not name.startswith(RUNNER_PREFIXES) and not any(t in value for t in tokens)
        }
        self._inherited |= dict.fromkeys(keys, STAND_IN_KEY) | dict.fromkeys(("NO_PROXY", "no_proxy"), no_proxy)
        self._inherited |= {"REFBOT_MODEL": self.spec.model, "PYTHONDONTWRITEBYTECODE": "1"}

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        with self._relay.visit(request, replies) as visit:
            addresses = {"OPENAI_BASE_URL": f"{visit.url}/v1", "ANTHROPIC_BASE_URL": visit.url}
            stdin = msgspec.json.encode(request.for_application()) + b"\n"
            try:
                output, latency = self._processes.run(stdin, self._inherited | addresses)
            except CallError as error:
                visit.faults.append(CallError(self.secrets.mask(str(error))))
        calls, prompts = tuple(visit.calls), tuple(visit.system_prompts)
        # A failed call is the cause, even where the program carried on without it.
        if visit.faults:
            return unanswered(visit.faults[0], calls, prompts)
        tool_calls = tuple(tool for call in calls for tool in call.reply.tool_calls)
        reply = Reply(self.secrets.mask(output).removesuffix("\n"), tool_calls, "stop")
        # Of the model's part alone: if that is the same and the score is lower, the code is to blame.
        heard = sorted((call.request, fingerprint(call.reply)) for call in calls)
        return TargetOutput(
            reply, calls, digest(heard, 8) if calls else fingerprint(reply), "", False, prompts, latency
        )

    def close(self) -> None:
        self._processes.close()
        super().close()
        self._relay.close()
