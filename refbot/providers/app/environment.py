"""The environment variables that the user's app is started with."""

from collections.abc import Mapping

from refbot.core.targets import CommandTarget
from refbot.providers.transport.endpoint import RUNNER_PREFIXES, secret_names

PLACEHOLDER_KEY = "refbot"
ANSWER_FILE = "REFBOT_ANSWER_FILE"
_TOKEN_NAMES = ("INPUT_GITHUB_TOKEN", "INPUT_APP_KEY", "GITHUB_TOKEN", "GH_TOKEN")
# The GitHub token, and the files through which a step can change the later steps of its job.
_WITHHELD = frozenset(
    {"GH_TOKEN", "GITHUB_TOKEN", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
)
# The variables that the official SDKs, LangChain and LiteLLM read.
_ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}


def app_environment(spec: CommandTarget, env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` without GitHub's token and the runner's variables, and with a placeholder for each API key."""
    tokens = [env[name] for name in _TOKEN_NAMES if env.get(name)]
    keys = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", *secret_names(spec)} - _WITHHELD
    no_proxy = ",".join(filter(None, [env.get("NO_PROXY") or env.get("no_proxy"), "127.0.0.1"]))
    inherited = {
        name: value
        for name, value in env.items()
        if name not in _WITHHELD and not name.startswith(RUNNER_PREFIXES) and not any(t in value for t in tokens)
    }
    settings = {"NO_PROXY": no_proxy, "no_proxy": no_proxy, "REFBOT_MODEL": spec.model}
    settings["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # It would send traces to the provider, round refbot.
    return inherited | dict.fromkeys(keys, PLACEHOLDER_KEY) | settings


def proxy_variables(spec: CommandTarget, url: str) -> dict[str, str]:
    """Return the variables that make the app's clients send their calls to the proxy at `url`."""

    def standard(api: str, address: str) -> dict[str, str]:
        return dict.fromkeys(_ADDRESS_VARIABLES[api], address if api == "anthropic" else f"{address}/v1")

    variables = standard("openai", url) | standard("anthropic", url) | dict.fromkeys(spec.variables, url)
    for name, upstream in spec.upstreams.items():
        address = f"{url}/~{name}"
        variables |= (
            dict.fromkeys(upstream.variables, address) if upstream.variables else standard(upstream.api, address)
        )
    return variables
