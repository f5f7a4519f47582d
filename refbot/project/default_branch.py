"""Finds the default branch in a local clone."""

from refbot.git.repository import Git

_USUAL = ("origin/main", "origin/master", "main", "master", "HEAD")


def find_default_branch(git: Git) -> str:
    """Return the branch that `origin` names as its default, or else a usual one. It is "" if there is no commit."""
    named = git.try_run("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    return next((branch for branch in (named, *_USUAL) if branch and git.resolve(branch)), "")
