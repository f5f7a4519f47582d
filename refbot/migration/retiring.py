"""Finds when the models of a target and its judges end, and which models could follow them."""

from datetime import date, timedelta

from msgspec import Struct

from refbot.core.records.status import Retirement
from refbot.core.targets import CommandTarget, ModelTarget
from refbot.providers.model_list import ListedModel, ModelList
from refbot.report import formatting
from refbot.suite.model import Target
from refbot.workspace import Workspace

SHOWN_FROM = timedelta(days=90)
TRIED_FROM = timedelta(days=45)


class UsedModel(Struct, frozen=True):
    """A model that a target or its judges ask, with its entry in the provider's list if that can be read."""

    target: Target
    is_judge: bool
    offered: ModelList
    entry: ListedModel | None

    @property
    def spec(self) -> ModelTarget | CommandTarget:
        return self.offered.spec

    def retirement(self, today: date, within: timedelta = SHOWN_FROM) -> Retirement | None:
        """Return the model's end, unless that is unknown or further away than `within`."""
        entry = self.entry
        if entry and (entry.is_gone(today) or (entry.ends and entry.ends - today <= within)):
            return Retirement(self.spec.model, self.is_judge, entry.ends, entry.is_gone(today))
        return None

    def current_models(self) -> list[ListedModel]:
        """Return the provider's models that do not retire, the newest first."""
        current = (one for one in self.offered.models() if one.is_current)
        return sorted(current, key=lambda one: str(one.created_at or ""), reverse=True)

    def successors(self) -> list[str]:
        """Return those that the suite names, or else the newest current model of the same line."""
        if named := [model for model in self.spec.successors if model != self.spec.model]:
            return list(dict.fromkeys(named))
        if not (self.entry and self.entry.line):
            return []
        return [one.id for one in self.current_models() if one.line == self.entry.line and one.id != self.entry.id][:1]


def used_models(workspace: Workspace, target: Target) -> list[UsedModel]:
    """Look up the target's own model and each of its judges' models."""
    specs = {(spec.model, True): spec for spec in target.suite.judges.values()}
    own = {(target.spec.model, False): target.spec} if isinstance(target.spec, ModelTarget | CommandTarget) else {}
    lists = {key: ModelList(workspace.providers, spec) for key, spec in (*own.items(), *specs.items()) if key[0]}
    return [UsedModel(target, is_judge, offered, offered.find(model)) for (model, is_judge), offered in lists.items()]


def retirement_warnings(workspace: Workspace) -> list[str]:
    """Return a sentence for each model of the selected targets that ends soon. Without a key there is none."""
    today = workspace.clock().date()
    ends = (used.retirement(today) for target in workspace.targets() for used in used_models(workspace, target))
    return list(dict.fromkeys(formatting.retirement(one) for one in ends if one))
