"""The replies of one run. Recordings, a journal and the parts of shards are all played from a tape."""

from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec.structs import replace

from refbot.core.calls import Call
from refbot.core.errors import NotRecorded
from refbot.core.records.replies import Recording

Key = tuple[str, str, int]
Pay = Callable[[str, str, int, Call], Recording]


class ReplySource:
    """Without `pay` it can make no call, which is what keeps Lane A offline."""

    def __init__(self, held: Iterable[Recording], pay: Pay | None = None, *, by_request: bool = False) -> None:
        """`by_request` lets a case use another's reply to the same request, so a new id needs no new call."""
        self._held = {(one.case, one.request, one.draw): one for one in held}
        self._pay, self._by_request = pay, by_request
        self._played: dict[Key, Recording] = {}

    @property
    def can_pay(self) -> bool:
        return self._pay is not None

    @property
    def played(self) -> list[Recording]:
        return [self._played[key] for key in sorted(self._played)]

    @cached_property
    def _anyones(self) -> dict[tuple[str, int], Recording]:
        return {key[1:]: self._held[key] for key in sorted(self._held, reverse=True)} if self._by_request else {}

    def get_reply(self, case: str, request: str, draw: int, call: Call) -> Recording:
        key = (case, request, draw)
        recording = self._held.get(key) or self._played.get(key)
        if recording is None and (other := self._anyones.get(key[1:])):
            recording = replace(other, case=case)
        if recording is None:
            if self._pay is None:
                raise NotRecorded("there is no recording of this request")
            recording = self._pay(case, request, draw, call)
        self._played[key] = recording
        return recording
