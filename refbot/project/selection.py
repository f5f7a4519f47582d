"""The targets and cases that `--target`, `--case` and `--tag` select."""

from collections.abc import Sequence

from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.project.suites import LoadedSuites
from refbot.suite.model import Target
from refbot.wording import code_span, format_names, suggestion


class Selection(Struct, frozen=True):
    target: str = ""
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()

    def targets(self, suites: LoadedSuites) -> list[Target]:
        """Return the selected targets. A name that matches nothing is an error, unless a suite failed to load."""
        names = {target.setup.slot.target for target in suites.targets}
        if self.target and self.target not in names and not suites.errors:
            raise UsageError(f"There is no target {code_span(self.target)}. {suggestion(self.target, names)}")
        for case in self.cases:
            if not any(case in target.suite.cases for target in suites.targets):
                hint = suggestion(case, suites.targets[0].suite.cases)
                raise UsageError(f"There is no case {code_span(case)}. {hint}")
        chosen = [t for t in suites.targets if self.target in ("", t.setup.slot.target) and self.case_ids(t) != []]
        if not chosen and not suites.errors:
            tags = {tag for target in suites.targets for case in target.suite.cases.values() for tag in case.tags}
            hint = suggestion(next(iter(self.tags), ""), tags)
            raise UsageError(f"No case has the tag {format_names(self.tags)}. {hint}")
        return chosen

    def case_ids(self, target: Target) -> list[str] | None:
        """Return the ids of the selected cases, or None if all are selected."""
        cases, tags = set(self.cases), {tag.casefold() for tag in self.tags}
        if not (cases or tags):
            return None
        return [case.id for case in target.suite.cases.values() if case.id in cases or tags.intersection(case.tags)]
