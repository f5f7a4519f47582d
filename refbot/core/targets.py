"""The settings under a suite's `targets:`. A target is the model, app or service that answers the cases."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from refbot.core.fields import Data, Model, Text, Texts
from refbot.core.records.replies import Usage

Api = Literal["openai", "openai-responses", "anthropic"]


def _address(url: str) -> str:
    if not url.startswith(("http://", "https://", "${")):
        raise ValueError("an address starts with http:// or https://")
    return url


Address = Annotated[str, AfterValidator(_address)]


class Price(Model):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)

    def of(self, usage: Usage) -> float:
        """Return the cost of these token counts in US dollars."""
        cached = self.input if self.cached is None else self.cached
        fresh = usage.input - usage.cached
        return (fresh * self.input + usage.cached * cached + usage.output * self.output) / 1e6


class _Target(Model):
    headers: dict[str, Text] = Field({}, description="Extra request headers; `${NAME}` reads the environment.")
    query: dict[str, Text] = Field({}, description="Extra query parameters.")
    timeout: float = Field(120, gt=0, le=3600, description="Seconds for one call, or for one case of a command.")
    retry_for: float = Field(120, ge=0, le=3600, description="Seconds for which a failing call is tried again.")
    concurrency: int | None = Field(None, ge=1, le=512, description="Calls in flight at most.")
    requests_per_minute: float | None = Field(None, gt=0)
    price: Price | None = Field(None, description="Overrides the price list.")


class _Hosted(_Target):
    model: Text
    base_url: Address | None = Field(None, description="`${NAME}` is resolved only when a live call is made.")
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$", description="The variable that holds the key.")


class ModelTarget(_Hosted):
    """A model behind one of the three APIs."""

    provider: Api
    params: dict[str, Data] = Field({}, description="Sent as they are, such as `temperature`.")

    @model_validator(mode="after")
    def _params_leave_the_request_alone(self) -> Self:
        for name in ("model", "messages", "input", "stream"):
            if self.params.get(name):
                raise ValueError(f"refbot sets `{name}` itself; take it out of `params`")
        return self

    @property
    def api(self) -> Api:
        return self.provider

    def behaviour(self) -> dict[str, Any]:
        """Return the settings, other than the provider and model, that affect replies. Hosts and keys are left out."""
        return self.params


class CommandTarget(_Hosted):
    """Your own program, whose model calls go through refbot."""

    provider: Literal["command"]
    run: Texts = Field(min_length=1, description="The program and its arguments. No shell is involved.")
    model: Text = Field("", description="The model that the program asks for.")
    upstream: Literal["openai", "anthropic"] | None = Field(
        None, description="Whose API the calls go to; by default `anthropic` for a `claude` model."
    )
    ignore: Texts = Field([], description="Patterns, such as timestamps, that are left out of the request hash.")

    @property
    def api(self) -> Api:
        """The API that the app's calls go to: `upstream` if it is set, or else a guess from the model's name."""
        return self.upstream or ("anthropic" if self.model.startswith("claude") else "openai")

    def behaviour(self) -> dict[str, Any]:
        """Return the settings, other than the provider and model, that affect replies."""
        return {"run": self.run}


class HttpTarget(_Target):
    """Your own service, recorded at its own boundary."""

    provider: Literal["http"]
    url: Address
    method: Literal["POST", "PUT"] = "POST"
    body: Data = Field(description="JSON whose texts are templates.")
    answer: str | None = Field(None, description="A JSONPath to the answer; by default the whole response.")
    model: Text = Field("", description="A name for what answers.")

    def behaviour(self) -> dict[str, Any]:
        """Return the settings, other than the provider and model, that affect replies."""
        return {"body": self.body, "answer": self.answer}


AnyTarget = ModelTarget | CommandTarget | HttpTarget
TargetSpec = Annotated[AnyTarget, Field(discriminator="provider")]


def destination(target: AnyTarget) -> dict[str, Any]:
    """Return the target's settings that decide which key is sent to which address."""
    return target.model_dump(
        include={"provider", "upstream", "base_url", "url", "api_key_env", "headers", "query"}, exclude_defaults=True
    )
