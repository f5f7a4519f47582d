"""Builds a redacted copy of a result from what may be shown: ids, names, hashes, scores and refbot's own words.

A field that is not listed here is withheld, so a new one cannot leak.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from refbot.blame.hunks import Span
from refbot.core.records.reference import Acceptance, AcceptedLosses
from refbot.core.records.status import PromotionDetails, VersionSwitch
from refbot.core.text import digest
from refbot.references.validity import InvalidPromotion
from refbot.report.case_record import WITHHELD, CaseRecord
from refbot.report.outcome import ChangeSummary, SuiteChanges
from refbot.report.prompt_edits import SETTINGS, PromptEdit
from refbot.suite.model import Target
from refbot.verdict.gate.balance import Imbalance

_T = TypeVar("_T")
_SHOWN = frozenset(
    {"id", "case", "cases", "check", "checks", "name", "contract", "of", "tag", "tags", "place", "file", "folder"}
    | {"tenant", "suite", "target", "suite_file", "suite_path", "path", "moved_to", "unsent_files", "acceptance_files"}
    | {"hash", "fingerprint", "replies", "seal", "system", "commit", "baseline_key", "contract_hash", "env_hash"}
    | {"corpus_hash", "system_hash", "sent_hash", "provider", "model", "model_id", "answered_by", "detail"}
    | {"kind", "type", "per", "status", "state", "verdict", "verdict_of_scores", "effect", "subject", "what", "test"}
    | {
        "gate",
        "warning",
        "live_skipped",
        "message",
        "run",
        "author",
        "before",
        "now",
        "source",
        "passed_over",
        "normalization_profile",
    }
    | {"broke", "fixed", "fallen", "risen", "cleared", "cleared_floors", "unstable", "rule_changes", "unexplained"}
    | {"together", "each_alone", "left_out", "now_passing", "now_failing", "new_cases", "new_checks", "renamed"}
    | {"hidden", "in_doubt", "figure", "purpose"}
)
_FIGURES = frozenset({"name", "figure", "fallen", "risen", "cleared", "cleared_floors"})
# Reports leave these out if they are empty, which reads better than a note in every cell.
_EMPTIED = frozenset({"input", "reply", "expected", "got", "cause", "patch", "old", "answers", "lines", "settings"})
_DROPPED: dict[str, Any] = {"notes": None, "labels": None, "definition": {}, "samples": {}, "evidence": None}
_DROPPED |= {"second_looks": [], "recordings": []}
_IN_BRACKETS = re.compile(r"(?<= \[).*(?=\])")  # A figure's name ends in its label or its tag.
_UNJUDGED = re.compile(r"[\d,]+ cases? could not be judged")  # An example of the errors follows it.
_PLAIN_SETTING = re.compile(r"(provider|model): .*|\w+: ([\d.e-]+|true|false|null)")


def redact(value: _T, tags: Collection[str] = ()) -> _T:
    """Return a copy of an outcome, or of any part of one, with no text from cases, prompts or models.

    Each label becomes a number, also in a figure's name. `tags` are shown there.
    """
    return cast(_T, _Redactor(tags).copy(value, ""))


@dataclass
class _Redactor:
    tags: Collection[str]
    labels: dict[str, str] = field(default_factory=dict)

    def copy(self, value: Any, name: str) -> Any:
        """Return the copy of a value that is in a field of this name."""
        if name in _DROPPED:
            return _DROPPED[name]
        if isinstance(value, str):
            return self._text(value, name)
        if isinstance(value, Struct):
            return self._struct(value)
        if isinstance(value, Mapping):
            return {self.copy(key, "name"): self.copy(item, name) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(self.copy(item, name) for item in value)
        return value

    def _text(self, text: str, name: str) -> str:
        if name in _SHOWN:
            return _IN_BRACKETS.sub(lambda match: self._label(match[0]), text) if name in _FIGURES else text
        if name in {"problem", "why"} and (count := _UNJUDGED.match(text)):
            return count[0]
        return WITHHELD if text and name not in _EMPTIED else ""

    def _label(self, label: str) -> str:
        return (
            label
            if label in self.tags or re.fullmatch(r"label \d+", label)
            else self.labels.setdefault(label, f"label {len(self.labels) + 1}")
        )

    def _struct(self, value: Any) -> Any:
        if isinstance(value, Acceptance | InvalidPromotion):  # A reason is given in order to be read.
            return value
        if isinstance(value, PromptEdit):
            return _redact_edit(value)
        if isinstance(value, CaseRecord):
            return value.redacted()
        if isinstance(value, Span):
            return Span(value.file, value.line, 0, "(redacted)", "")
        fields = {name: self.copy(getattr(value, name), name) for name in value.__struct_fields__}
        if isinstance(value, PromotionDetails | VersionSwitch):
            fields["diff"] = [f"  ({WITHHELD})"] if value.diff else []
        elif isinstance(value, AcceptedLosses):
            fields |= {"reason": value.reason, "by": value.by}
        elif isinstance(value, Imbalance):
            fields["group"] = value.group and self._label(value.group)
        elif isinstance(value, SuiteChanges):
            fields["edited_cases"] = dict.fromkeys(value.edited_cases, ())
        elif isinstance(value, ChangeSummary) and value.rerouted:
            fields["rerouted"] = (
                "Read the suite's `base_url`, `url`, `api_key_env`, `api_key_command`, `headers` and `query`.",
            )
        return replace(value, **fields)


def _redact_edit(edit: PromptEdit) -> PromptEdit:
    """Return an edit that says only that the prompt changed. Of the settings, the model and numbers stay visible."""
    if edit.name != SETTINGS:
        return PromptEdit(edit.name, ["(the old text, redacted)"], ["(the new text, redacted)"], edit.on_base)

    def shown(lines: Sequence[str]) -> list[str]:
        return [
            one if _PLAIN_SETTING.fullmatch(one) else f"{one.partition(':')[0]}: ({digest(one, 4)})" for one in lines
        ]

    return PromptEdit(edit.name, shown(edit.old), shown(edit.new), edit.on_base)


class RedactionPolicy(Struct, frozen=True):
    always: bool = False  # `--redact` was given.
    published: bool = False  # Other people will read the report, so a suite's `redact` applies.

    def applies_to(self, target: Target) -> bool:
        return self.always or (self.published and target.suite.spec.redact)
