"""Where a target's live calls go, and with which key. Resolved only when a call is made."""

import ipaddress
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from refbot.core.errors import FatalProviderError
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget, HttpTarget
from refbot.providers.apis import anthropic
from refbot.wording import code_span

_HOMES = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# The action's inputs hold its GitHub token.
RUNNER_PREFIXES = ("INPUT_", "ACTIONS_")


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: dict[str, str]
    query: dict[str, str]
    key_name: str
    host: str  # with its port, for messages: a whole URL may hold a secret
    loopback: bool


def maker(target: AnyTarget) -> str:
    return "anthropic" if not isinstance(target, HttpTarget) and target.api == "anthropic" else "openai"


def secret_names(target: AnyTarget) -> set[str]:
    """The environment variables whose values are keys."""
    names = {name for value in (*target.headers.values(), *target.query.values()) for name in _VARIABLE.findall(value)}
    if isinstance(target, HttpTarget):
        return names | set(_VARIABLE.findall(target.url.partition("?")[2]))
    return names | {target.api_key_env or _HOMES[maker(target)][1]}


def needed_variables(target: AnyTarget) -> set[str]:
    """Those without which no live call can be made."""
    url = target.url if isinstance(target, HttpTarget) else target.base_url or ""
    optional = set() if isinstance(target, HttpTarget) or target.api_key_env or not url else {_HOMES[maker(target)][1]}
    return (secret_names(target) - optional) | set(_VARIABLE.findall(" ".join([url, *target.headers.values()])))


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def resolve(target: AnyTarget, env: Mapping[str, str], secrets: Secrets) -> Endpoint:
    def read(name: str) -> str:
        if name.upper().startswith(RUNNER_PREFIXES):
            raise FatalProviderError(
                f"a suite may not read {name}, which belongs to the runner; use a variable of your own"
            )
        return env.get(name, "").strip()

    def required(name: str) -> str:
        if not (value := read(name)):
            raise FatalProviderError(
                f"the environment variable {name} is not set; export it, or in a workflow add it under env:"
            )
        return value

    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda match: required(match[1]), text)

    home, home_key = _HOMES[maker(target)]
    written = target.url if isinstance(target, HttpTarget) else target.base_url or home
    url = expanded(written)
    try:
        parts = urlsplit(url)
        host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname or ""
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("http", "https"):
        raise FatalProviderError(f"{code_span(written)} is not a URL; it must start with http:// or https://")
    secrets.add(parts.password or "")
    loopback = _is_loopback(parts.hostname or "")
    headers, key_name = {}, ""
    if not isinstance(target, HttpTarget):
        url, at_home = url.rstrip("/"), host == urlsplit(home).hostname
        # The maker's own key goes to no other host, unless the suite names it.
        key_name = target.api_key_env or (home_key if at_home or loopback else "")
        key = (
            read(key_name)
            if loopback or not key_name or (target.headers and not target.api_key_env)
            else required(key_name)
        )
        if maker(target) == "anthropic":
            url = url if url.endswith("/v1") else f"{url}/v1"  # its SDKs take the address without this
            headers = {"anthropic-version": anthropic.VERSION} | ({"x-api-key": key} if key else {})
        elif key:
            headers = {"authorization": f"Bearer {key}"}
    if parts.username:
        login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        secrets.add(login)
        headers["authorization"] = f"Basic {login}"
    headers |= {name.lower(): expanded(value) for name, value in target.headers.items()}
    if bad := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
        raise FatalProviderError(
            f"the {bad[0]} header would hold a line break or a letter outside ASCII; check the key's value"
        )
    query = {name: expanded(value) for name, value in target.query.items()}
    return Endpoint(url, headers, query, key_name, host, loopback)


def proxy_for(endpoint: Endpoint) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    if endpoint.loopback or proxy_bypass(endpoint.host):
        return None
    proxies = getproxies()
    proxy = proxies.get(urlsplit(endpoint.url).scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
