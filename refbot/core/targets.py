"""The settings under a suite's `targets:`. A target is the model, app or service that answers the cases."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from refbot.core.fields import Data, Model, Slug, Text, Texts
from refbot.core.records.replies import Usage
from refbot.core.text import digest

Api = Literal["openai", "openai-responses", "anthropic"]


_SETUP = "A program and its arguments. It runs once for each side, before the cases, as a build does."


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
    cache_write: float | None = Field(None, ge=0)

    def of(self, usage: Usage) -> float:
        """Return the cost of these token counts in US dollars."""
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        fresh = usage.input - usage.cached - usage.written
        return (fresh * self.input + usage.cached * cached + usage.written * written + usage.output * self.output) / 1e6


class _Target(Model):
    headers: dict[str, Text] = Field({}, description="Extra request headers; `${NAME}` reads the environment.")
    query: dict[str, Text] = Field({}, description="Extra query parameters.")
    timeout: float = Field(120, gt=0, le=3600, description="Seconds for one call, or for one case of a command.")
    retry_for: float = Field(120, ge=0, le=3600, description="Seconds for which a failing call is tried again.")
    concurrency: int | None = Field(None, ge=1, le=512, description="Calls in flight at most.")
    requests_per_minute: float | None = Field(None, gt=0)
    price: Price | None = Field(None, description="Overrides the price list.")


class _Keyed(Model):
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$", description="The variable that holds the key.")
    api_key_command: Texts = Field([], description="A program and its arguments. It prints a bearer token.")

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.api_key_env and self.api_key_command:
            raise ValueError("give `api_key_env` or `api_key_command`, and not both")
        return self


class _Hosted(_Target, _Keyed):
    model: Text
    successors: Texts = Field([], description="The models to try when this one retires.")
    base_url: Address | None = Field(None, description="`${NAME}` is resolved only when a live call is made.")


class ModelTarget(_Hosted):
    """A model behind one of the three APIs."""

    provider: Api
    params: dict[str, Data] = Field({}, description="Sent as they are, such as `temperature`.")
    reasoning: Literal["drop", "keep"] = Field("drop", description="With `keep`, checks read `<think>` text too.")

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
        return self.params | {"reasoning in replies": "keep"} if self.reasoning == "keep" else self.params


class EmbeddingTarget(ModelTarget):
    """An embedding model behind OpenAI's Embeddings API, which many other servers also offer."""

    provider: Literal["openai"]
    params: dict[str, Data] = Field({}, description="Sent as they are, such as `dimensions`.")


class Upstream(_Keyed):
    """A further provider that your program calls."""

    api: Literal["openai", "anthropic"] = Field("openai", description="Whose way of sending the key it takes.")
    base_url: Address | None = Field(None, description="By default, the address of the API's maker.")
    headers: dict[str, Text] = Field({}, description="Extra request headers; `${NAME}` reads the environment.")
    query: dict[str, Text] = Field({}, description="Extra query parameters.")
    variables: Texts = Field([], description="The environment variables from which your program reads this address.")


class CommandTarget(_Hosted):
    """Your own program, whose model calls go through refbot."""

    provider: Literal["command"]
    run: Texts = Field([], description="The program and its arguments. No shell is involved.")
    function: str | None = Field(
        None, pattern=r"^.+\.py:\w+$", description="`file.py:function`, in place of `run`. It is called for each case."
    )
    python: Text | None = Field(None, description="The interpreter for `function`; by default your `.venv`'s.")
    worker: bool = Field(False, description="The program in `run` stays alive, and answers one case for each line.")
    model: Text = Field("", description="The model that the program asks for.")
    upstream: Literal["openai", "anthropic"] | None = Field(
        None, description="Whose API the calls go to; by default `anthropic` for a `claude` model."
    )
    variables: Texts = Field([], description="Further environment variables that get refbot's address.")
    upstreams: dict[Slug, Upstream] = Field({}, description="Further providers that the program calls, by name.")
    ignore: Texts = Field([], description="Patterns, such as timestamps, that are left out of the request hash.")
    calls_model: bool = Field(True, description="Set this to false if the program calls no model.")
    setup: Texts = Field([], description=_SETUP)
    replay: bool = Field(True, description="With false, the program's answers are stored in place of its model calls.")

    @model_validator(mode="after")
    def _names_one_program(self) -> Self:
        if bool(self.run) == bool(self.function):
            raise ValueError("give either `run`, a program and its arguments, or `function`, such as `app.py:answer`")
        if self.python and not self.function:
            raise ValueError("`python` is the interpreter for `function`; with `run`, name it there")
        for name, upstream in self.upstreams.items():
            if not upstream.variables and upstream.api == self.api:
                raise ValueError(f"the upstream `{name}` needs `variables`, from which your program reads its address")
        return self

    @property
    def api(self) -> Api:
        """The API that the app's calls go to: `upstream` if it is set, or else a guess from the model's name."""
        return self.upstream or ("anthropic" if self.model.startswith("claude") else "openai")

    @property
    def named_files(self) -> list[str]:
        """The words in `run` or `function` that may name the program's files."""
        return [self.function.rpartition(":")[0]] if self.function else self.run

    def upstream_targets(self) -> dict[str, ModelTarget]:
        """Return each further provider as a target that can be called, with this target's limits."""
        limits = self.model_dump(include={"timeout", "retry_for"})
        return {
            name: ModelTarget(provider=one.api, model=name, **one.model_dump(exclude={"api", "variables"}), **limits)
            for name, one in self.upstreams.items()
        }

    def behaviour(self) -> dict[str, Any]:
        """Return the settings, other than the provider and model, that affect replies."""
        program: dict[str, Any] = {"function": self.function} if self.function else {"run": self.run}
        return program | self.model_dump(include={"setup", "replay"}, exclude_defaults=True)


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


class TestsTarget(Model):
    """Your own test command. Each of its tests is a case."""

    provider: Literal["tests"]
    run: Texts = Field(min_length=1, description="The program and its arguments. `{results}` is the path to write to.")
    setup: Texts = Field([], description=_SETUP)
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$", description="The tests run only if this is set.")
    timeout: float = Field(3600, gt=0, le=21_600, description="Seconds for one run of the command.")
    model: Text = Field("", description="A name for what answers.")

    def behaviour(self) -> dict[str, Any]:
        """Return the settings, other than the provider and model, that affect results."""
        return self.model_dump(include={"run", "setup"}, exclude_defaults=True)


CalledTarget = ModelTarget | CommandTarget | HttpTarget  # refbot makes the HTTP calls of these.
AnyTarget = CalledTarget | TestsTarget
TargetSpec = Annotated[AnyTarget, Field(discriminator="provider")]


def destination(target: AnyTarget) -> dict[str, Any]:
    """Return the target's settings that decide which key is sent to which address."""
    sent = {"api_key_env", "api_key_command", "headers", "query"}
    return target.model_dump(
        include={"provider", "upstream", "upstreams", "base_url", "url", *sent}, exclude_defaults=True
    )


def address_of(target: AnyTarget, *, is_judge: bool = False) -> str:
    """Return a hash of whom a request is sent to, as the suite writes it. Variables are not resolved."""
    return digest([destination(target), is_judge], 12)


def is_stored_by_files(target: AnyTarget) -> bool:
    """Return True if the target is a program whose results are stored under the hash of the suite's `depends`."""
    return isinstance(target, TestsTarget) or (isinstance(target, CommandTarget) and not target.replay)
