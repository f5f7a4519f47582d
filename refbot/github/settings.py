"""Reads the action's inputs and the `GITHUB_*` variables from the environment."""

import re
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from refbot.core.errors import UsageError
from refbot.core.files import EVERY_SUITE
from refbot.core.text import digest
from refbot.core.wording import code_span

S = TypeVar("S", bound=BaseSettings)
_LIVE_WORDS = {"true": "always", "yes": "always", "false": "never", "no": "never"}
_LIVE_WORDS |= dict.fromkeys(["on-request", "on request"], "on_request")


def _read_blame(word: str) -> str:
    word = word.strip().lower()
    return {"true": "auto", "yes": "auto", "false": "never", "no": "never"}.get(word, word)


class Inputs(BaseSettings):
    """The action's inputs, as `action.yml` declares them. An empty input counts as not set."""

    model_config = SettingsConfigDict(env_prefix="INPUT_", env_ignore_empty=True, str_strip_whitespace=True)

    suite: str = EVERY_SUITE
    target: str = ""
    github_token: str = Field("", repr=False)
    app_id: str = ""
    app_key: str = Field("", repr=False)
    live: Annotated[
        Literal["auto", "on_request", "always", "never"],
        BeforeValidator(lambda word: _LIVE_WORDS.get(word.strip().lower(), word.strip().lower())),
    ] = "auto"
    runs: int | None = Field(None, ge=0, le=30)
    blame: Annotated[Literal["auto", "never"], BeforeValidator(_read_blame)] = "auto"
    auto_merge: bool = False
    redact: bool = False
    report_artifact: str = ""
    concurrency: int | None = Field(None, ge=1, le=512)
    max_calls: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0)
    shard: str = ""
    merge: str = ""

    @property
    def suites(self) -> list[str]:
        """The paths or globs in the `suite` input, which separates them with commas or line breaks."""
        names = (part.strip() for part in re.split("[,\n]", self.suite))
        return [name for name in names if name] or [EVERY_SUITE]

    @property
    def step(self) -> str:
        """A short id from the suites and the target, so that each refbot step in a workflow has its own comment."""
        return digest([sorted(name.replace(EVERY_SUITE, "refbot.yml") for name in self.suites), self.target], 8)


class Context(BaseSettings):
    """The `GITHUB_*` variables that the runner sets for a step."""

    model_config = SettingsConfigDict(env_prefix="GITHUB_", env_ignore_empty=True)

    event_name: str
    event_path: Path
    repository: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    workspace: Path = Path()
    ref: str = ""
    run_id: int = 0
    actor: str = ""
    api_url: str = "https://api.github.com"
    server_url: str = "https://github.com"
    output: Path | None = None
    step_summary: Path | None = None
    token: str = Field("", repr=False)  # for `refbot ci` as an ordinary step

    @property
    def url(self) -> str:
        """The address of the repository's web page."""
        return f"{self.server_url.rstrip('/')}/{self.repository}"

    @property
    def run_url(self) -> str:
        """The address of this workflow run's web page, or "" if there is no run id."""
        return f"{self.url}/actions/runs/{self.run_id}" if self.run_id else ""


def from_environment(settings_type: type[S]) -> S:
    """Read `Inputs` or `Context` from the environment. Raise `UsageError` for the first invalid value."""
    try:
        return settings_type()
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if settings_type is Inputs:
            raise UsageError(f"The input {code_span(name)} is {code_span(first['input'])}. {first['msg']}.") from None
        raise UsageError(
            f"GITHUB_{name.upper()} is missing or wrong. `refbot ci` runs in a GitHub Actions job; "
            "elsewhere, use `refbot check --base BRANCH`."
        ) from None
