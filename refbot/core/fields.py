"""Field types and the base class for the pydantic models of the suite file."""

from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema


class RawScalar(str):
    """An unquoted YAML scalar such as `0.70` or `True`. The string is the text as typed, and `value` is its value."""

    value: Any

    def __new__(cls, text: str, value: Any) -> "RawScalar":
        typed = super().__new__(cls, text)
        typed.value = value
        return typed


def _resolve(data: Any, as_values: bool) -> Any:
    if isinstance(data, RawScalar):
        return data.value if as_values else "".join(data)
    if isinstance(data, dict):
        return {key: _resolve(item, as_values) for key, item in data.items()}
    if isinstance(data, list):
        return [_resolve(item, as_values) for item in data]
    return data


def as_values(data: Any) -> Any:
    """Return the data with each `RawScalar` replaced by its value. Settings use this, so that `0.70` is a number."""
    return _resolve(data, as_values=True)


def as_typed(data: Any) -> Any:
    """Return the data with each `RawScalar` replaced by its text. Cases use this, so that `1.10` stays "1.10"."""
    return _resolve(data, as_values=False)


def _share(value: Any) -> float:
    """Parse a share that is written as a decimal, a fraction or a percentage."""
    text = str(value).replace(" ", "")
    try:
        if len(text) > 24 or "e" in text.lower():
            return float(text)
        return float(Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text))
    except (ValueError, ZeroDivisionError):
        raise ValueError("write a number from 0 to 1, a fraction or a percentage, such as 0.7, 2/3 or 70%") from None


def _within_one(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"the value must be between 0 and 1; for {value:g} per cent write {value:g}%")
    return value


def _text(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return as_typed(value)


def listed(value: Any) -> Any:
    """Return a list or tuple unchanged, and wrap any other value in a list."""
    return value if isinstance(value, list | tuple) else [value]


Share = Annotated[
    float,
    BeforeValidator(_share),
    AfterValidator(_within_one),
    WithJsonSchema({"type": ["number", "string"], "minimum": 0, "maximum": 1, "examples": [0.7, "2/3", "2%"]}),
]
Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Texts = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[Text] | Text)]
Data = Annotated[Any, BeforeValidator(as_values)]
Expected = Annotated[Any, BeforeValidator(as_typed)]
# These become folder and branch names.
Slug = Annotated[str, BeforeValidator(_text), Field(pattern=r"^[A-Za-z0-9]+([._-]+[A-Za-z0-9]+)*$", max_length=64)]


class Model(BaseModel):
    """The base of the suite file's models. They are frozen, and reject unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)
