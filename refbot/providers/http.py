"""The `http` provider: the user's own service, recorded at its own boundary."""

import re
from dataclasses import dataclass

import msgspec

from refbot.core.calls import Answer, Paid, Reply, Request, Tape, fingerprint
from refbot.core.checks.base import NOT_JSON, json_path, parse_json
from refbot.core.errors import NoReply
from refbot.core.targets import HttpTarget
from refbot.core.templates import filler
from refbot.core.text import as_text, digest, one_line
from refbot.providers.base import BaseProvider, unanswered

_HOST = re.compile(r"^(\$\{\w+\}|https?://)[^/?]*")


@dataclass
class HttpProvider(BaseProvider):
    spec: HttpTarget

    def __post_init__(self) -> None:
        self._fill = filler(self.spec.body, "the target's `body`", [])
        self._find = json_path(self.spec.answer, "the target's `answer`") if self.spec.answer else None

    def answer(self, request: Request, tape: Tape) -> Answer:
        body = self._fill(request.for_application())

        def call() -> Paid:
            response, latency = self.connection.send(self.spec.method, "", msgspec.json.encode(body))
            return Paid(Reply(self._extract(response.body), finish="stop", model=self.spec.model), latency, self.cost)

        key = digest([self.spec.method, _HOST.sub("", self.spec.url), self.spec.model, body, self.spec.answer])
        try:
            recording = tape.play(request.case, key, request.draw, call)
        except NoReply as error:
            return unanswered(error)
        return Answer(recording.reply, (recording,), fingerprint(recording.reply))

    def _extract(self, body: str) -> str:
        if self._find is None:
            return body
        data = parse_json(body)
        if data is NOT_JSON or not (found := self._find(data)):
            raise NoReply(f"the response has nothing at {self.spec.answer}: {one_line(body, 200)}")
        return as_text(found[0] if len(found) == 1 else found)
