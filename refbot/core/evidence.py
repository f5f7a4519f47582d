"""What the HTML report shows of a whole target: the labels of a classifier, and the prompts."""

from collections.abc import Mapping, Sequence

from msgspec import Struct


class LabelAnswers(Struct, frozen=True):
    """The labels of a check that sorts cases into classes. Each mapping is by case."""

    check: str
    expected: Mapping[str, str]
    before: Mapping[str, str]  # It lacks the cases that have no earlier result.
    now: Mapping[str, str]


class Evidence(Struct, frozen=True):
    labels: Sequence[LabelAnswers] = ()
    compares_with_base: bool = False  # "Before" is the base branch, and not the reference.
    prompts: Mapping[str, str] = {}  # With the tools, watched files and settings, by name.
