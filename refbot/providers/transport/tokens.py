"""Gets bearer tokens from the user's `api_key_command`, and renews them."""

import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from refbot.core.errors import FatalProviderError
from refbot.core.secrets import Secrets
from refbot.core.text import one_line

TIMEOUT = 120
ASSUMED_LIFE = 300  # seconds, for a token that does not say when it ends
RENEW_AFTER = 0.8  # of its life


class TokenSource:
    """The token of one command, which all targets, judges and threads share."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], secrets: Secrets) -> None:
        self._command, self._secrets = command, secrets
        self._env = {
            n: v for n, v in env.items() if not n.startswith("INPUT_") and n not in ("GITHUB_TOKEN", "GH_TOKEN")
        }
        self._lock = threading.Lock()
        self._token = self._error = self._replacement = ""
        self._renew_at = 0.0

    def token(self) -> str:
        """Return a token that is valid now. Raise `FatalProviderError` if the command gives none."""
        with self._lock:
            if not self._error and time.time() >= self._renew_at:
                self._renew()
            if self._error:
                raise FatalProviderError(self._error)
            return self._token

    def replace(self, refused: str) -> bool:
        """Get another token in place of a refused one. Return False if that was itself a failed replacement."""
        with self._lock:
            if refused == self._replacement:
                return False
            if refused == self._token:
                self._renew()
                self._replacement = self._token
            return True

    def was_accepted(self, token: str) -> None:
        if token == self._replacement:
            self._replacement = ""

    def _renew(self) -> None:
        import jwt

        name = f"the api_key_command {self._command[0]}"
        try:
            done = subprocess.run(
                self._command, env=self._env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
            )
        except OSError as error:
            self._error = f"{name} could not start ({error.strerror}); in a workflow, use the host action"
            return
        except subprocess.TimeoutExpired:
            self._error = f"{name} did not finish within {TIMEOUT} s; it must not wait for a login"
            return
        token, now = done.stdout.decode(errors="replace").strip(), time.time()
        self._secrets.add(token)
        if done.returncode:
            said = one_line(self._secrets.mask(done.stderr.decode(errors="replace")), 300)
            self._error = f"{name} exited with status {done.returncode}: {said}"
        elif not (token and token.isascii() and token.isprintable() and " " not in token):
            self._error = f"{name} must print one token and nothing else"
        life = float(ASSUMED_LIFE)
        with suppress(jwt.PyJWTError, LookupError, TypeError, ValueError):
            life = max(1, float(jwt.decode(token, options={"verify_signature": False})["exp"]) - now)
        self._token, self._renew_at = token, now + RENEW_AFTER * life
