"""The pydantic models of the suite file, `refbot.yml`."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from refbot.checks.base import Profile
from refbot.checks.catalog import AnyCheck
from refbot.core.fields import Data, Model, Share, Slug, Text, Texts, listed
from refbot.core.records.runs import Gate, Metric
from refbot.core.targets import TargetSpec, TestsTarget
from refbot.references.candidate import MIN_RUNS


class AggregateSpec(Model):
    """A figure over all cases, from one check."""

    type: Metric
    name: Text | None = Field(None, description="By default, the type.")
    of: Text | None = Field(None, description="The check; needed when there are several.")
    label: Text | None = Field(None, description="The positive label. Without it, the mean over all labels.")
    tag: Text | None = Field(None, description="Only cases with this tag.")
    per: Literal["label", "tag"] | None = Field(None, description="One figure for each label or tag.")
    threshold: Share | None = Field(None, description="The lowest value that passes.")
    tolerance: Share = Field(0, description="The smallest change worth reporting.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.label or self.per == "label") and self.type not in ("precision", "recall", "f1"):
            raise ValueError("only precision, recall and f1 take a label; for the accuracy on one label, use `recall`")
        if self.per and getattr(self, self.per):
            raise ValueError(
                f"`per: {self.per}` covers every {self.per}, "
                f"so it cannot be combined with `{self.per}:`; take out one of them"
            )
        return self


class Tool(Model):
    """A function that the model may call."""

    name: str
    description: str = ""
    parameters: Data = Field({"type": "object", "properties": {}}, description="A JSON Schema.")
    strict: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_any_api(cls, data: Any) -> Any:
        """Accept a tool in the format of any of the three APIs, as users paste it from their code."""
        inner = data.get("function", data) if isinstance(data, dict) else None
        if not isinstance(inner, dict):
            return data
        return {"parameters" if key == "input_schema" else key: inner[key] for key in inner if key != "type"}


class Promotion(Model):
    min_runs: int = Field(7, ge=MIN_RUNS, le=30, description="Qualifying runs before the bot proposes one.")
    window_days: int = Field(10, ge=1, le=365, description="How long a run counts.")


class SuiteSpec(Model):
    """A suite's settings without its checks, contracts and aggregates, which `RuleReader` validates one by one."""

    name: Slug
    tenant: Slug = Field("default", description="Nothing is compared or promoted across tenants.")
    system: str | None = Field(None, description="A text file: the system message.")
    prompt: str | None = Field(
        None,
        description="A text file, a .yml or .json list of chat messages, a .prompty, .prompt or .prompt.yml file, "
        "`file.py:NAME` or `file.yml#key`.",
    )
    placeholders: Literal["jinja", "python"] = Field(
        "jinja", description="How `prompt` and `system` write a variable: `{{ text }}` or Python's `{text}`."
    )
    vars: dict[str, Any] = Field(
        {}, description="Variables of the prompt that all cases share: a value, or `{file: path}`."
    )
    cases: Annotated[list[Any], BeforeValidator(listed, json_schema_input_type=str | list[str | dict[str, Any]])] = (
        Field(description="A file, a list of files, or the cases themselves.")
    )
    targets: dict[Slug, TargetSpec] = Field(min_length=1, description="Each target has its own reference.")
    tools: Annotated[list[Tool], BeforeValidator(listed, json_schema_input_type=str | list[dict[str, Any]])] = Field(
        [], description="Functions that the model may call, or a file of them."
    )
    attachments: Texts = Field([], description="The columns of the cases that name images or PDFs to send.")
    watch: Texts = Field(
        [], description="Files or globs that the reference keeps a copy of, so that reports can show their changes."
    )
    depends: Texts = Field(
        [], description="Globs of the files that make up the system, if its calls are not replayed. By default, all."
    )
    tests: Texts = Field([], description="Globs of a test command's own files. By default, their names tell.")
    calibration: str | None = Field(
        None, description="A table of replies with people's verdicts, on which an edited judge is measured."
    )
    samples: int = Field(1, ge=1, le=50, description="Replies for each case in one run.")
    gate: Gate = Field(
        "strict", description="`strict` blocks any broken case. `balance` weighs broken cases against fixed ones."
    )
    normalization: Profile = "default"
    environment: dict[str, Text] = Field(
        {}, description="Names and values of anything else that affects replies, such as an index's version."
    )
    promotion: Promotion = Field(default_factory=Promotion.model_construct)
    max_calls: int | None = Field(None, ge=1, description="Live calls that one command may make.")
    max_cost: float | None = Field(None, gt=0, description="US dollars that one command may spend.")
    redact: bool = Field(False, description="Keep inputs, replies and prompts out of comments and reports.")

    @cached_property
    def runs_tests(self) -> bool:
        return any(isinstance(target, TestsTarget) for target in self.targets.values())


class SuiteFile(SuiteSpec):
    """A refbot suite."""

    cases: Annotated[list[Any], BeforeValidator(listed, json_schema_input_type=str | list[str | dict[str, Any]])] = (
        Field([], description="A file, a list of files, or the cases themselves. A test command needs none.")
    )
    extends: Texts = Field([], description="Files of settings that several suites share.")
    targets: dict[Slug, TargetSpec] = Field({}, min_length=1, description="Each target has its own reference.")
    contracts: list[AnyCheck] = Field([], description="Must hold for every reply.")
    checks: list[AnyCheck] = Field([], description="Scored from 0 to 1; some cases may fail them.")
    aggregates: list[AggregateSpec] = Field([], description="Figures over all cases.")
