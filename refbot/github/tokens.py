"""Supplies the token for GitHub: a fixed one, or a GitHub App's, which is renewed before it expires."""

import os
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta

import jwt
from github import Auth, GithubIntegration

from refbot.core.certificates import write_bundle
from refbot.core.secrets import Secrets
from refbot.github.retries import GitHubError, call
from refbot.github.settings import Context, Inputs

# An App's token lasts an hour. It is renewed this long before that, so that it outlasts a slow push.
RENEW_BEFORE = timedelta(minutes=15)
_PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}


class Tokens(Auth.Auth):
    """Gives the App's token if the step has the App's id and key, and otherwise the step's own token.

    A fork's job and Dependabot's get no secrets, so the same workflow uses the job's token there.
    """

    def __init__(
        self,
        context: Context,
        inputs: Inputs,
        secrets: Secrets,
        clock: Callable[[], datetime],
        warn: Callable[[str], None],
    ) -> None:
        self._context, self._secrets, self._clock, self._warn = context, secrets, clock, warn
        self._token = self._own_token = inputs.github_token or context.token
        self._app = Auth.AppAuth(inputs.app_id, inputs.app_key) if inputs.app_id and inputs.app_key else None
        self._renew_at: datetime | None = None
        for secret in (self._token, *inputs.app_key.splitlines()):
            secrets.add(secret)

    @property
    def token_type(self) -> str:
        return "token"

    @property
    def token(self) -> str:
        """A token that is valid now, or "" if the step has none."""
        if self._app and (self._renew_at is None or self._clock() >= self._renew_at):
            try:
                self._renew(self._app)
            except (GitHubError, jwt.PyJWTError, ValueError) as error:
                cause = str(error) if isinstance(error, GitHubError) else "`app_key` is not a private key in PEM form."
                self._warn(
                    "The App gave no token, so the job's own token is used. Check `app_id` and `app_key`, and that the "
                    f"App is installed here and may write contents, pull requests and issues. {cause}"
                )
                self._app, self._token = None, self._own_token
        return self._token

    def authentication(self, headers: dict[str, str]) -> None:
        """Add the token to a request's headers, if there is one."""
        if self.token:
            super().authentication(headers)

    def _renew(self, app: Auth.AppAuth) -> None:
        """Get a token that works for this repository alone."""
        repository, url = self._context.repository, self._context.api_url.rstrip("/")

        def ask() -> dict[str, str]:
            folder = tempfile.TemporaryDirectory(prefix="refbot-", ignore_cleanup_errors=True)
            verify = write_bundle(os.environ, folder) if url.startswith("https") else True
            with folder, GithubIntegration(auth=app, base_url=url, verify=verify, retry=None) as integration:
                send = integration.requester.requestJsonAndCheck
                installation = send("GET", f"/repos/{repository}/installation")[1]["id"]
                scope = {"repositories": [repository.partition("/")[2]], "permissions": _PERMISSIONS}
                return dict(send("POST", f"/app/installations/{installation}/access_tokens", input=scope)[1])

        granted = call("get the App's token", "", ask)
        self._secrets.add(granted["token"])
        self._token, self._renew_at = granted["token"], datetime.fromisoformat(granted["expires_at"]) - RENEW_BEFORE
