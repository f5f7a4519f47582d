"""Works out the paths of a target's files in the repository."""

from msgspec import Struct

from refbot.core.records.runs import TargetId
from refbot.core.text import digest


class TargetPaths(Struct, frozen=True, order=True):
    """A target's id and its suite's folder, from which the paths of its files follow."""

    folder: str
    slot: TargetId

    def inside(self, path: str) -> str:
        """Return the repository path of a file that is given relative to the suite's folder."""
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
        """A name that is unique to this target in the repository, and is safe in a branch or folder name."""
        return f"{self.slot}+{digest(self.folder, 6)}" if self.folder else str(self.slot)
