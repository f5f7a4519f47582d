"""Finds out which texts the repository's files already hold, so that storing them gives nothing away."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache

from refbot.core.personal_data import PersonalData
from refbot.core.text import as_text
from refbot.git.checkout import Checkout
from refbot.git.repository import Git, GitError
from refbot.providers.app.folders import root_of
from refbot.suite.model import Suite

MAX_SEARCHED = 2000  # A longer text is not looked for.


def personal_data_for(suite: Suite, checkout: Checkout, env: Mapping[str, str]) -> PersonalData:
    """Return the replacer of personal data for one version of a suite."""
    rules = (check.rule for check in suite.checks_by_name.values() if check.rule.type == "no_pii")
    regions = sorted({"US", *(str(rule.definition.get("region", "US")).upper() for rule in rules)})
    answers: dict[str, bool] = {}

    @cache
    def suite_text() -> str:
        """Return the cases, prompts and checks, which may be in files that git cannot search or does not track yet."""
        cases = ([case.variables, case.history, case.turns] for case in suite.cases.values())
        checks = (check.rule.definition for check in suite.checks_by_name.values())
        return "\n".join(
            [*map(as_text, (*cases, *checks)), *(line for one in suite.prompts.values() for line in one.lines)]
        )

    def in_repository(texts: Collection[str]) -> set[str]:
        new = [text for text in texts if text not in answers]
        if new:
            wanted = [text for text in new if text not in suite_text()]
            found = _search(suite, checkout, env, [text for text in wanted if len(text) <= MAX_SEARCHED])
            answers.update({text: text not in wanted or text in found for text in new})
        return {text for text in texts if answers[text]}

    return PersonalData(regions, in_repository)


def _search(suite: Suite, checkout: Checkout, env: Mapping[str, str], texts: Sequence[str]) -> str:
    """Return the lines of the tracked files that hold any of these texts. refbot's own files do not count."""
    if not texts:
        return ""
    root = root_of(suite)
    which = [] if checkout.git and root == checkout.files.root else ["--no-index", "--exclude-standard"]
    search = ("grep", *which, "-hIF", "-f", "-", "--", ":(exclude,glob)**/.refbot/**")
    with suppress(GitError):  # git also fails if it finds nothing.
        return Git(root, env).run(*search, stdin="\n".join(texts).encode()).decode(errors="replace")
    return ""
