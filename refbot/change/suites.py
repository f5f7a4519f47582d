"""Finds and loads the suites that a command was given, and selects their targets and cases."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from refbot.change.renamed_targets import with_earlier_names
from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import EVERY_SUITE, Files, matches
from refbot.core.paths import TargetPaths
from refbot.core.secrets import Secrets
from refbot.core.targets import ModelTarget
from refbot.core.wording import code_span, format_names, suggestion
from refbot.git.checkout import Checkout
from refbot.git.repository import Git
from refbot.providers.transport.endpoint import secret_names
from refbot.suite.load import load_suite
from refbot.suite.model import Suite, Target

USUAL = "refbot.yml"
_SUITE_KEYS = [re.compile(rf"^(?:{key}):", re.MULTILINE) for key in ("name", "cases", "targets|extends")]


class SuiteLoader(Struct, frozen=True):
    """Loads a suite from any revision, and notes its keys as secrets."""

    env: Mapping[str, str]
    secrets: Secrets

    def load(self, files: Files, path: str) -> Suite:
        suite = load_suite(files, path)
        for spec in (*suite.spec.targets.values(), *suite.judges.values()):
            for name in secret_names(spec):
                self.secrets.add(self.env.get(name, ""))
        return suite


class LoadedSuites(Struct, frozen=True):
    """The suites of the checkout: every target, and the suites that could not be loaded."""

    files: Files
    patterns: Sequence[str]
    targets: list[Target]
    errors: dict[str, RefbotError]  # by the suite's path


def load_suites(checkout: Checkout, patterns: Sequence[str], loader: SuiteLoader) -> LoadedSuites:
    """Load every suite that the patterns match. One bad suite does not stop the others."""
    targets: dict[TargetPaths, Target] = {}
    errors: dict[str, RefbotError] = {}
    for pattern in patterns:
        paths = _own_files(checkout, pattern) if pattern.endswith(EVERY_SUITE) else checkout.files.glob(pattern)
        if not paths:
            errors[pattern] = _no_such_suite(checkout, pattern.replace(EVERY_SUITE, "refbot.yml"))
        for path in paths:
            try:
                for target in loader.load(checkout.files, path).targets():
                    first = targets.setdefault(target.paths, target).suite.path
                    if first != path:
                        raise UsageError(f"{path}: {first} has the same `name`. Give each suite its own.")
            except RefbotError as error:
                errors[path] = error
    return LoadedSuites(checkout.files, patterns, with_earlier_names(list(targets.values()), checkout.files), errors)


def _own_files(checkout: Checkout, pattern: str) -> list[str]:
    """Return the matching files, those nearest the root first, without searching what git ignores."""
    if checkout.git:
        listed = checkout.git.try_run(
            "ls-files", "-z", "--cached", "--others", "--exclude-standard", f":(glob){pattern}"
        )
        paths = [path for path in set(listed.split("\0")) if matches(path, pattern) and checkout.files.glob(path)]
    else:  # This may be a home folder, so it is not searched to the bottom.
        paths = [path for depth in range(6) for path in checkout.files.glob(pattern.replace("**/", "*/" * depth))]
    return sorted((path for path in paths if "node_modules/" not in path), key=lambda path: (path.count("/"), path))


def _no_such_suite(checkout: Checkout, pattern: str) -> UsageError:
    similar = [*checkout.files.glob(pattern.rpartition(".")[0] + ".y*ml"), *checkout.files.glob("refbot.y*ml")]
    fix = "Run `refbot init` to write one, or give its path with `--suite` (in a workflow, `suite:`)."
    if similar:
        fix = f"Did you mean the suite {code_span(checkout.display_path(similar[0]))}?"
    return UsageError(f"{pattern}: there is no such suite file. {fix}")


def find_suite_files(folder: Path, env: Mapping[str, str]) -> list[str]:
    """Return the YAML files in or under the folder that have a suite's keys, with `refbot.yml` first.

    Files that git ignores are left out. Outside git, only the folder itself is searched.
    """
    search = ("grep", "-lz", "--untracked", "--no-full-name", "^cases:", "--", "*.yml", "*.yaml")
    names = {*Git(folder, env).try_run(*search).split("\0")} - {""} or {path.name for path in folder.glob("*.y*ml")}
    others = sorted(name for name in names - {USUAL} if _is_suite(folder / name))
    return others if others and not (folder / USUAL).exists() else [USUAL, *others]


def _is_suite(file: Path) -> bool:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return all(key.search(text) for key in _SUITE_KEYS)


class Selection(Struct, frozen=True):
    target: str = ""
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    only_models: bool = False  # Leave out the targets that are programs or services.

    def targets(self, suites: LoadedSuites) -> list[Target]:
        """Return the selected targets. A name that matches nothing is an error, unless a suite failed to load."""
        names = {target.setup.slot.target for target in suites.targets}
        if self.target and self.target not in names and not suites.errors:
            raise UsageError(f"There is no target {code_span(self.target)}. {suggestion(self.target, names)}")
        for case in self.cases:
            if not any(case in target.suite.cases or target.setup.runs_tests for target in suites.targets):
                hint = suggestion(case, suites.targets[0].suite.cases)
                raise UsageError(f"There is no case {code_span(case)}. {hint}")
        chosen = [t for t in suites.targets if self.target in ("", t.setup.slot.target) and self.case_ids(t) != []]
        if not chosen and not suites.errors:
            tags = {tag for target in suites.targets for case in target.suite.cases.values() for tag in case.tags}
            hint = suggestion(next(iter(self.tags), ""), tags)
            raise UsageError(f"No case has the tag {format_names(self.tags)}. {hint}")
        return [target for target in chosen if isinstance(target.spec, ModelTarget) or not self.only_models]

    def case_ids(self, target: Target) -> list[str] | None:
        """Return the ids of the selected cases, or None if all are selected."""
        cases, tags = set(self.cases), {tag.casefold() for tag in self.tags}
        if not (cases or tags):
            return None
        if target.setup.runs_tests:  # Its tests and their tags are not known before it runs.
            return sorted(cases)
        return [case.id for case in target.suite.cases.values() if case.id in cases or tags.intersection(case.tags)]
