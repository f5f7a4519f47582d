"""The `http` provider: calls the user's own service, and records the service's whole answer."""

import re
from dataclasses import dataclass

import msgspec

from refbot.checks.base import NOT_JSON, json_path, parse_json
from refbot.core.calls import LiveResponse, Meter, ReplySource, Request, TargetOutput, fingerprint
from refbot.core.errors import CallError
from refbot.core.records.replies import Reply
from refbot.core.targets import HttpTarget
from refbot.core.templates import filler
from refbot.core.text import as_text, digest, mend_surrogates, one_line
from refbot.providers.base import BaseProvider, reading_answer, unanswered
from refbot.providers.stand_ins import with_stand_ins

_HOST = re.compile(r"^(\$\{\w+\}|https?://)[^/?]*")


@dataclass
class HttpProvider(BaseProvider):
    """Answers a case with one HTTP request to the user's service."""

    spec: HttpTarget

    def __post_init__(self) -> None:
        self._fill = filler(self.spec.body, "the target's `body`", [])
        self._find = json_path(self.spec.answer, "the target's `answer`") if self.spec.answer else None

    def answer(self, request: Request, replies: ReplySource) -> TargetOutput:
        """Fill in the request body from the case, and return the service's reply or an output with an error."""
        body = self._fill(request.for_application())

        def call(meter: Meter) -> LiveResponse:
            response, latency = self.connection.send(meter, self.spec.method, "", msgspec.json.encode(body))
            with reading_answer(meter):
                text = self._extract(response.body)
            return with_stand_ins(
                LiveResponse(Reply(text, finish="stop", model=self.spec.model), latency, self.cost), request.personal
            )

        key = digest([self.spec.method, _HOST.sub("", self.spec.url), self.spec.model, body, self.spec.answer])
        try:
            recording = replies.get_reply(request.case, key, request.draw, call)
        except CallError as error:
            return unanswered(error)
        return TargetOutput(recording.reply, (recording,), fingerprint(recording.reply))

    def _extract(self, body: str) -> str:
        """Return the text at the target's `answer` path, or the whole body if it has no such setting."""
        if self._find is None:
            return body
        data = parse_json(mend_surrogates(body))
        if data is NOT_JSON or not (found := self._find(data)):
            raise CallError(f"the response has nothing at {self.spec.answer}: {one_line(body, 200)}")
        return as_text(found[0] if len(found) == 1 else found)
