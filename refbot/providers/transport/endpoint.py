"""Works out where a target's live calls go, and with which key. A replay never needs this."""

import ipaddress
import re
import shlex
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from refbot.core.errors import FatalProviderError
from refbot.core.secrets import Secrets
from refbot.core.targets import AnyTarget, CalledTarget, CommandTarget, HttpTarget, ModelTarget, TestsTarget
from refbot.core.wording import code_span
from refbot.providers.apis import anthropic

_VENDOR_DEFAULTS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Variables with these prefixes belong to GitHub's runner and can hold its tokens, so suites and apps may not read them.
RUNNER_PREFIXES = ("INPUT_", "ACTIONS_")
TOKEN_OF = "the token of "  # In a key's route, this and a command stand in place of a variable's name.


class Endpoint(Struct, frozen=True):
    """A target's URL, headers and query, with environment variables filled in."""

    url: str
    headers: dict[str, str]
    query: dict[str, str]
    key_name: str  # the environment variable that holds the API key, or "" if there is none
    host: str  # host and port; messages show this because the whole URL may hold a secret
    loopback: bool


def vendor_of(target: CalledTarget) -> str:
    """Return "anthropic" for a target that uses Anthropic's API, and "openai" for any other."""
    return "anthropic" if not isinstance(target, HttpTarget) and target.api == "anthropic" else "openai"


def _upstreams(target: CalledTarget) -> list[ModelTarget]:
    return list(target.upstream_targets().values()) if isinstance(target, CommandTarget) else []


def key_command(target: AnyTarget) -> tuple[str, ...]:
    """Return the program that prints the target's token, with its arguments. It is empty if there is none."""
    return tuple(getattr(target, "api_key_command", ()))


def secret_names(target: AnyTarget) -> set[str]:
    """Return the names of the environment variables that hold the target's keys."""
    if isinstance(target, TestsTarget):
        return set(filter(None, [target.api_key_env]))
    names = {name for value in (*target.headers.values(), *target.query.values()) for name in _VARIABLE.findall(value)}
    if isinstance(target, HttpTarget):
        return names | set(_VARIABLE.findall(target.url.partition("?")[2]))
    names.update(*map(secret_names, _upstreams(target)))
    return names | {target.api_key_env or _VENDOR_DEFAULTS[vendor_of(target)][1]}


def needed_variables(target: AnyTarget) -> set[str]:
    """Return the names of the environment variables that must be set for the target to make a live call."""
    if isinstance(target, TestsTarget):
        return secret_names(target)
    url = target.url if isinstance(target, HttpTarget) else target.base_url or ""
    optional = set()
    if (url or key_command(target)) and not isinstance(target, HttpTarget) and not target.api_key_env:
        optional.add(_VENDOR_DEFAULTS[vendor_of(target)][1])  # a server at a custom address may need no key
    own = target.model_copy(update={"upstreams": {}}) if isinstance(target, CommandTarget) else target
    further = set[str]().union(*map(needed_variables, _upstreams(target)))
    return further | (secret_names(own) - optional) | set(_VARIABLE.findall(" ".join([url, *target.headers.values()])))


def origin_of(url: str) -> str:
    """Return a URL's scheme, host and port. If it has none, return the text itself."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname:
            return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    return url


def _written_url(target: CalledTarget) -> str:
    return target.url if isinstance(target, HttpTarget) else target.base_url or _VENDOR_DEFAULTS[vendor_of(target)][0]


def _origin(target: CalledTarget, env: Mapping[str, str]) -> str:
    return origin_of(_VARIABLE.sub(lambda match: env.get(match[1], "").strip() or match[0], _written_url(target)))


def provider_addresses(target: CalledTarget, env: Mapping[str, str]) -> set[str]:
    """Return the origins of an app's providers, and of the makers of their APIs, where an unconfigured client goes."""
    targets = [target, *_upstreams(target)]
    origins = {
        origin for one in targets for origin in (_origin(one, env), origin_of(_VENDOR_DEFAULTS[vendor_of(one)][0]))
    }
    return {origin for origin in origins if origin.startswith(("http://", "https://"))}


def key_routes(target: AnyTarget, env: Mapping[str, str]) -> set[tuple[str, str]]:
    """Return the name of each variable that live calls would send, with the origin that it would go to."""
    if isinstance(target, TestsTarget):
        return set()  # The tests get the job's environment, and send what they like.
    written = " ".join([_written_url(target), *target.headers.values(), *target.query.values()])
    names = set(_VARIABLE.findall(written))
    with suppress(FatalProviderError):  # Without a variable that it needs, the target makes no call.
        names.add(resolve(target, env, Secrets()).key_name)
    if not (isinstance(target, HttpTarget) or key_command(target)):
        names.add(target.api_key_env or ("" if target.base_url else _VENDOR_DEFAULTS[vendor_of(target)][1]))
    whole_address = _VARIABLE.match(_written_url(target))
    if whole_address and written.count(whole_address[0]) == 1:
        names.discard(whole_address[1])
    own = {(name, _origin(target, env)) for name in names if env.get(name)}
    if command := key_command(target):
        own.add((TOKEN_OF + shlex.join(command), _origin(target, env)))
    return own.union(*(key_routes(one, env) for one in _upstreams(target)))


def describe_unset(name: str) -> str:
    return f"the environment variable {name} is not set; export it, or in a workflow add it under env:"


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def resolve(target: CalledTarget, env: Mapping[str, str], secrets: Secrets) -> Endpoint:
    """Return the target's endpoint, and add any login in its URL to `secrets`.

    Raises `FatalProviderError` if a variable is not set, or the URL or a header is invalid.
    """

    def read(name: str) -> str:
        if name.upper().startswith(RUNNER_PREFIXES):
            raise FatalProviderError(
                f"a suite may not read {name}, which belongs to GitHub's runner; use a variable of your own"
            )
        return env.get(name, "").strip()

    def required(name: str) -> str:
        value = read(name)
        if not value:
            raise FatalProviderError(describe_unset(name))
        return value

    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda match: required(match[1]), text)

    vendor_url, vendor_key = _VENDOR_DEFAULTS[vendor_of(target)]
    written = _written_url(target)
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
        url, is_vendor = url.rstrip("/"), host == urlsplit(vendor_url).hostname
        # The vendor's standard key goes only to the vendor or to this machine, unless the suite names it.
        key_name = target.api_key_env or (vendor_key if is_vendor or loopback else "")
        key_is_optional = loopback or not key_name or (target.headers and not target.api_key_env)
        if key_command(target):
            key_name, key = "api_key_command", ""
        else:
            key = read(key_name) if key_is_optional else required(key_name)
        if vendor_of(target) == "anthropic":
            url = url if url.endswith("/v1") else f"{url}/v1"  # Anthropic's SDKs take the base URL without /v1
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
    """Return the URL of the proxy that the environment sets for this endpoint, or None to connect directly."""
    if endpoint.loopback:
        return None
    from requests.utils import get_environ_proxies  # Unlike urllib, it knows ranges of addresses in NO_PROXY.

    proxies = get_environ_proxies(endpoint.url)
    proxy = proxies.get(urlsplit(endpoint.url).scheme) or proxies.get("all")
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
