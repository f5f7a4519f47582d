"""Makes a copy of another commit's files fit to run the user's app in."""

import os
from collections.abc import Mapping
from pathlib import Path

from refbot.git.checkout import Checkout
from refbot.providers.app.processes import AppFolder
from refbot.suite.model import Suite

# What the user has installed or configured in the checkout, and no commit holds.
_INSTALLED = {".venv", "venv", "node_modules", ".env"}
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def root_of(suite: Suite) -> Path:
    """Return the folder on disk that is the root of the repository, in this version of the suite."""
    path = Path(suite.directory()).resolve()
    return path.parents[suite.folder.count("/")] if suite.folder else path


def prepare_app_folder(suite: Suite, checkout: Checkout, env: Mapping[str, str]) -> AppFolder:
    """Return where the suite's program runs. `checkout` is the one in which the user has installed its packages.

    A copy of other files gets links to those packages, and to all else that git ignores there, such as an index,
    unless `setup` builds that.
    It also gets a PYTHONPATH that puts its own code before an editable install,
    which would otherwise lead back to the checkout.
    """
    path, root = Path(suite.directory()).resolve(), root_of(suite)
    home = checkout.files.root
    if root == home:
        return AppFolder(root, path, {})
    projects = []
    for folder, names, files in os.walk(root):
        names[:] = [name for name in names if name not in _INSTALLED and not name.startswith(".")]
        here = Path(folder)
        for name in _INSTALLED:
            installed = home / here.relative_to(root) / name
            if installed.exists() and not os.path.lexists(here / name):
                (here / name).symlink_to(installed)
        if not set(files).isdisjoint(_PROJECT_FILES):
            projects += [here / "src", here] if (here / "src").is_dir() else [here]
    builds_its_own = all(getattr(spec, "setup", True) for spec in suite.spec.targets.values())
    for name in () if builds_its_own else _ignored(checkout):
        if not os.path.lexists(root / name):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(home / name)
    given = [Path(entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    moved = [root / entry.relative_to(home) if entry.is_relative_to(home) else entry for entry in given]
    return AppFolder(
        root, path, {"PYTHONPATH": os.pathsep.join(map(str, [*moved, *projects]))} if moved or projects else {}
    )


def _ignored(checkout: Checkout) -> list[str]:
    """Return the files and whole folders that git ignores, apart from refbot's own and Python's compiled code."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = checkout.git.try_run(*listing).split("\0") if checkout.git else []
    return [name.rstrip("/") for name in names if name and {".refbot", "__pycache__"}.isdisjoint(name.split("/"))]
