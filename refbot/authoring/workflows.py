"""Builds the workflows that `refbot init` writes, and works out where they find refbot."""

import json
import os
import re
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from string import Template
from textwrap import indent
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from refbot.core.errors import UsageError
from refbot.core.files import EVERY_SUITE, matches
from refbot.core.wording import code_span
from refbot.git.repository import Git
from refbot.providers.transport.endpoint import key_command
from refbot.suite.model import Suite
from refbot.version import __version__

GITHUB = "github.com"
PLACEHOLDER = f"your-org/refbot@v{__version__.partition('.')[0]}"
_REMOTE = re.compile(r"(\w+://)?([^/@]*@)?(?P<host>[\w.-]+)(:\d+)?[/:](?P<name>[\w.-]+/[\w.-]+?)(\.git)?/?")
_DOWNLOAD = re.compile(
    r"(?P<remote>.+)/(releases/download/(?P<tag>[^/]+)/[^/]+|archive/(refs/\w+/)?(?P<revision>.+)\.(zip|tar\.gz))"
)
WORKFLOW = ".github/workflows/refbot.yml"
# GitHub disables a workflow with a schedule after 60 quiet days, so the gate's workflow must have none.
NIGHTLY_WORKFLOW = ".github/workflows/refbot-nightly.yml"
ARTIFACT = "refbot-report"
_UPLOAD_STEP = f"""\
- uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
  if: ${{{{ !cancelled() && steps.refbot.outputs.html_report }}}}
  continue-on-error: true # a failed upload must not change the verdict
  with:
    name: {ARTIFACT}
    retention-days: 14
    path: ${{{{ steps.refbot.outputs.html_report }}}}
    include-hidden-files: true # the report is under .refbot
    overwrite: true # when the job is run again"""
_LOCALHOST = re.compile(r"https?://([^/@]*@)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:\d+)?(/|$)", re.IGNORECASE)


class ActionAddress(Struct, frozen=True):
    uses: str  # as a workflow's `uses` has it

    @property
    def on_host(self) -> str:
        """The address of the host action, which runs on the runner and not in a container."""
        address, at, revision = self.uses.partition("@")
        return f"{address.rstrip('/')}/host{at}{revision}"


def typed_address(text: str) -> ActionAddress:
    """Return the address that a user typed. Raise `UsageError` if it is none."""
    if not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", text):
        raise UsageError(f"{code_span(text)} names no action. Write it like `{PLACEHOLDER}`.")
    return ActionAddress(text)


def installed_address(users_git: Git | None) -> ActionAddress | None:
    """Return the repository and revision from which refbot was installed.

    Return None unless that is on github.com or on the host of the user's own repository, as a job can use no other.
    """
    remote, revision = _installed_from()
    found = _REMOTE.fullmatch(remote)
    users = _REMOTE.fullmatch(_origin(users_git)) if users_git else None
    if found and revision and found["host"] in (GITHUB, users and users["host"]):
        return ActionAddress(f"{found['name']}@{revision}")
    return None


def _installed_from() -> tuple[str, str]:
    """Return a git remote and a revision, from the record that installers keep (PEP 610). Either may be empty."""
    package = next(iter(metadata.distributions(name="refbot")), None)
    source = json.loads((package and package.read_text("direct_url.json")) or "{}")
    url, commit = source.get("url", ""), source.get("vcs_info", {}).get("commit_id", "")
    if download := _DOWNLOAD.fullmatch(url):
        return download["remote"], download["tag"] or download["revision"]
    if not url.startswith("file:"):
        return url, commit
    clone = Path(unquote(urlsplit(url).path))
    if not (clone / ".git").exists():
        return "", ""
    git = Git(clone, os.environ)
    # A job can fetch only what has been pushed.
    pushed = git.try_run("merge-base", commit or "HEAD", "refs/remotes/origin/HEAD")
    is_pushed = git.try_run("for-each-ref", "--contains", commit or "HEAD", "refs/remotes/origin", "refs/tags")
    return _origin(git), git.resolve(commit or "HEAD") if is_pushed else pushed


def _origin(git: Git) -> str:
    return git.try_run("config", "remote.origin.url")


class RefbotStep(Struct, frozen=True):
    """How a workflow runs refbot."""

    action: ActionAddress
    suites: list[str]
    secrets: list[str]
    on_runner: bool  # The action's container lacks the runner's localhost and programs.
    install_steps: Sequence[str] = ()  # They install the project's own packages.

    def render(self, inputs: dict[str, str]) -> str:
        """Return the step and the upload of its report as YAML, indented for a job's `steps`."""
        inputs = inputs | {"report_artifact": ARTIFACT}
        if others := [path for path in self.suites if not matches(path, EVERY_SUITE)]:
            patterns = others if others == self.suites else [EVERY_SUITE, *others]
            inputs = inputs | {"suite": json.dumps(", ".join(patterns))}
        env = {name: f"${{{{ secrets.{name} }}}}" for name in self.secrets}
        action = self.action.on_host if self.on_runner else self.action.uses
        lines = [f"- uses: {action}", "  id: refbot", *_mapping("with", inputs), *_mapping("env", env)]
        return indent("\n".join([*self.install_steps, *lines, _UPLOAD_STEP]), " " * 6)


def _mapping(key: str, values: dict[str, str]) -> list[str]:
    return [f"  {key}:", *(f"    {name}: {value}" for name, value in values.items())] if values else []


def asks_localhost(suite: Suite) -> bool:
    """Return True if one of a suite's targets or judges is on this machine."""
    specs = (*suite.spec.targets.values(), *suite.judges.values())
    return any(_LOCALHOST.match(getattr(spec, "url", None) or getattr(spec, "base_url", None) or "") for spec in specs)


def runs_programs(suite: Suite) -> bool:
    """Return True if one of a suite's targets or checks is a program."""
    has_command = any(target.runs_in_folder for target in suite.targets())
    has_command |= any(map(key_command, (*suite.spec.targets.values(), *suite.judges.values())))
    return has_command or any(check.rule.type == "program" for check in suite.checks_by_name.values())


def starter_workflows(git: Git | None, step: RefbotStep, live: str) -> dict[str, str]:
    """Return the gate's workflow and the nightly one, by their paths."""
    inputs = {"runs": "${{ inputs.runs }}"} | ({} if live == "auto" else {"live": live})
    gate = _template("workflow.yml").safe_substitute(branch=_default_branch(git), step=step.render(inputs))
    return {WORKFLOW: gate, NIGHTLY_WORKFLOW: _template("nightly.yml").safe_substitute(step=step.render({}))}


def _template(name: str) -> Template:
    return Template(resources.files("refbot").joinpath("authoring", "starter", name).read_text(encoding="utf-8"))


def _default_branch(git: Git | None) -> str:
    if git is None:
        return "main"
    branch = git.try_run("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    current = git.try_run("symbolic-ref", "--short", "HEAD")
    return branch or next((name for name in ("main", "master") if name == current or git.resolve(name)), "main")
