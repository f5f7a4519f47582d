"""Loads the suites that a command was given."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from refbot.core.errors import RefbotError, UsageError
from refbot.core.files import EVERY_SUITE, Files, matches
from refbot.core.paths import TargetPaths
from refbot.core.secrets import Secrets
from refbot.project.checkout import Checkout
from refbot.project.renamed_targets import with_earlier_names
from refbot.providers.transport.endpoint import secret_names
from refbot.suite.load import load_suite
from refbot.suite.model import Suite, Target
from refbot.wording import code_span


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
