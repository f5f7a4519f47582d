"""Works out from a project's lock files how a workflow installs its packages."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from refbot.core.files import Files

SETUP_PYTHON = "- uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0"
_USE_VENV = 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'
_PYTHON = {
    "uv.lock": ["pip install uv", "uv sync --locked --all-extras --all-groups", _USE_VENV],
    "poetry.lock": ["pip install poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", _USE_VENV],
    "pdm.lock": ["pip install pdm", "pdm sync", _USE_VENV],
    "Pipfile.lock": ["pip install pipenv", "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev", _USE_VENV],
}
_NODE = {
    "package-lock.json": ["npm ci"],
    "pnpm-lock.yaml": ["corepack enable", "pnpm install --frozen-lockfile"],
    "yarn.lock": ["corepack enable", "yarn install --frozen-lockfile"],
    "bun.lock": ["npm install --global bun", "bun install --frozen-lockfile"],
    "package.json": ["npm install"],
}
_GO = {"go.mod": ["go install gotest.tools/gotestsum@v1.13.0", 'echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"']}


def install_steps(files: Files, folder: str) -> list[str]:
    """Return the steps for each language whose files are in a suite's folder, or in the nearest one above it."""
    steps = []
    if found := next(_python_commands(files, folder), None):
        pinned = (files.read(posixpath.join(found[0], ".python-version")) or b"").decode(errors="replace")
        version = re.match(r"3\.\d+|", pinned)
        steps += [f'{SETUP_PYTHON}\n  with:\n    python-version: "{(version and version[0]) or "3.12"}"', _step(*found)]
    for commands in (_NODE, _GO):
        nearest = (
            (one, name) for one in _folders(folder) for name in commands if files.glob(posixpath.join(one, name))
        )
        steps += [_step(one, commands[name]) for one, name in list(nearest)[:1]]
    return steps


def _folders(folder: str) -> list[str]:
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


def _python_commands(files: Files, folder: str) -> Iterator[tuple[str, list[str]]]:
    for one in _folders(folder):
        yield from ((one, commands) for name, commands in _PYTHON.items() if files.glob(posixpath.join(one, name)))
        if lists := files.glob(posixpath.join(one, "requirements*.txt")):
            yield one, ["pip install " + " ".join(f"-r {shlex.quote(posixpath.basename(path))}" for path in lists)]
        if files.glob(posixpath.join(one, "pyproject.toml")):
            yield one, ["pip install --editable . pytest"]


def _step(folder: str, commands: list[str]) -> str:
    place = [f"  working-directory: {folder}"] if folder else []
    return "\n".join(
        ["- name: Install the project's packages", *place, "  run: |", *(f"    {one}" for one in commands)]
    )
