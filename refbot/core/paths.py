"""Where a target keeps its files in the repository."""

from msgspec import Struct

from refbot.core.records.runs import TargetId
from refbot.core.text import digest


class TargetPaths(Struct, frozen=True, order=True):
    """A target's id and its suite's folder, from which the paths of its files follow."""

    folder: str
    slot: TargetId

    def inside(self, path: str) -> str:
        return f"{self.folder}/{path}" if self.folder else path

    @property
    def reference(self) -> str:
        return self.inside(f".refbot/{self.slot.tenant}/references/{self.slot.suite}/{self.slot.target}.json")

    @property
    def scratch(self) -> str:
        return self.inside(".refbot/runs")

    @property
    def runs(self) -> str:
        return f"{self.scratch}/{self.slot}"

    @property
    def key(self) -> str:
        """A name that no other target in the repository has, fit for a branch or a folder."""
        return f"{self.slot}+{digest(self.folder, 6)}" if self.folder else str(self.slot)
