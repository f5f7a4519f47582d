"""Says whether a redefined contract plainly asks for no less than it did. In doubt, the answer is no."""

from collections.abc import Mapping
from typing import Any

from refbot.suite.imports import same_code
from refbot.suite.model import Check

_ANNOTATIONS = {"title", "description", "$comment", "examples", "default"}
_LOWER_BOUNDS = {"min", "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"max", "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
# In a JSON Schema, adding one of these can only reject more values.
_CONSTRAINTS = (
    _LOWER_BOUNDS | _UPPER_BOUNDS | {"type", "required", "enum", "const", "pattern", "uniqueItems", "multipleOf"}
)


def is_no_weaker(old: Check, new: Check) -> bool:
    """Return True if every reply that broke the old contract plainly breaks the new one."""
    was, now = old.rule.definition, new.rule.definition
    if old.imports.keys() != new.imports.keys() or not all(
        same_code(old.imports[p], new.imports[p]) for p in old.imports
    ):
        return False
    if old.rule.type != new.rule.type or len(old.contents) != len(new.contents):
        return False
    contents = list(zip(old.contents, new.contents, strict=True))
    if old.rule.type == "python":
        return was == now and all(same_code(*pair) for pair in contents)
    if old.rule.type == "program":
        return old.rule.hash == new.rule.hash and old.imports == new.imports
    if "negate" in was or "negate" in now:
        return False
    changed = {key for key in was | now if was.get(key) != now.get(key)}
    if not (changed or any(one != other for one, other in contents)):
        return old.rule.hash == new.rule.hash  # Otherwise the suite's `normalization` changed.
    tightened = all(key in now and key in ("min", "max") and _tightens(key, was.get(key), now[key]) for key in changed)
    return tightened and all(_schema_is_no_weaker(*pair) for pair in contents)


def _tightens(key: str, old: Any, new: Any) -> bool:
    if old is None:
        return True
    if not (isinstance(old, int | float) and isinstance(new, int | float)):
        return False
    return new >= old if key in _LOWER_BOUNDS else new <= old


def _schema_is_no_weaker(old: Any, new: Any) -> bool:
    if old == new or old in (True, {}) or new is False:
        return True
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return all(_keyword_is_no_weaker(key, old, new) for key in (old | new).keys() - _ANNOTATIONS)


def _keyword_is_no_weaker(key: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    if key not in new:
        return False
    if key == "properties":
        # A property that was not listed had to satisfy `additionalProperties`.
        unlisted = old.get("additionalProperties", old.get("unevaluatedProperties", True))
        was = old.get(key, {})
        return was.keys() <= new[key].keys() and all(
            _schema_is_no_weaker(was.get(n, unlisted), s) for n, s in new[key].items()
        )
    if key in ("items", "additionalProperties"):
        return _schema_is_no_weaker(old.get(key, old.get("unevaluatedProperties", True)), new[key])
    if key not in old:
        return key in _CONSTRAINTS
    if key == "required":
        return set(old[key]) <= set(new[key])
    if key == "enum":
        return all(value in old[key] for value in new[key])
    return _tightens(key, old[key], new[key]) if key in _LOWER_BOUNDS | _UPPER_BOUNDS else bool(old[key] == new[key])
