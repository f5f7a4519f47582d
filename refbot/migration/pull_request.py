"""The scheduled job's part: notes when models end, tries their successors, and opens the pull request or an issue."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from refbot.calibration.measure import calibrate_in_ci
from refbot.change.base_branch import BaseBranch
from refbot.change.bot_pulls import BotPulls, Branch
from refbot.change.forge import ForgeRepository
from refbot.core.errors import RefbotError
from refbot.core.records.status import Retirement
from refbot.core.text import digest
from refbot.git.repository import CommitFiles
from refbot.github.events import Issue
from refbot.migration import words
from refbot.migration.edit import CannotEdit
from refbot.migration.retiring import TRIED_FROM, UsedModel, used_models
from refbot.migration.trial import Judged, Trial, choose, try_successor, with_successor
from refbot.references.ledger_updates import TargetLedger
from refbot.report import formatting
from refbot.report.build import build_report
from refbot.report.model import ReportContext
from refbot.report.outcome import Outcome
from refbot.suite.model import Target
from refbot.workspace import Workspace

MIGRATE = "migrate"  # The kind of its branch.
_EVER = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass
class Migrator:
    workspace: Workspace
    repository: ForgeRepository
    pulls: BotPulls
    _covered: set[tuple[str, str, bool]] = field(default_factory=set)  # Another target's pull request edits these too.

    def look_after(self, ledger: TargetLedger) -> None:
        """Note the ends of the target's models in the ledger, and bring what the bot has opened in line with them."""
        target, today = ledger.target, self.workspace.clock().date()
        models, state = used_models(self.workspace, target), self.repository.ledger.state(target.paths)
        known = state.standing.retirements if state else []
        unread = {(one.spec.model, one.is_judge) for one in models if one.entry is None}
        ledger.news["retirements"] = [
            *filter(None, (one.retirement(today) for one in models)),
            *(one for one in known if (one.model, one.is_judge) in unread),
        ]
        in_use = {self._branch(one): one for one in models}
        due = {name: end for name, one in in_use.items() if (end := one.retirement(today, TRIED_FROM))}
        pulls = self.pulls.close_others(MIGRATE, target.paths, "the model is no longer used", in_use)
        for issue in self.pulls.github.issues(_marker(target)):
            if not any((issue.body or "").startswith(_marker(target, one)) for one in models):
                self.pulls.github.edit_issue(issue.number, state="closed")
        tip = ledger.tip_if_unchanged(self.pulls.default_branch) if due else None
        for name, end in due.items():
            if tip and (target.paths.key, end.model, end.is_judge) not in self._covered:
                self._propose(in_use[name], end, self.pulls.read(name, pulls.get(name)), tip)

    def _branch(self, used: UsedModel) -> str:
        return self.pulls.branch_name(MIGRATE, used.target.paths, digest([used.spec.model, used.is_judge], 8))

    def _propose(self, used: UsedModel, end: Retirement, branch: Branch, tip: CommitFiles) -> None:
        github, target, successors = self.pulls.github, used.target, used.successors()
        self._note_covered(used, successors)
        if branch.taken_over:
            self.workspace.console.log(branch.describe_takeover())
            return
        if branch.pull is None and self.pulls.declined_at(branch.name):
            return
        issue = next(iter(github.issues(_marker(target, used)) or github.issues(_marker(target, used), _EVER)), None)
        tried = f"<!-- refbot:tried {digest([target.setup.baseline_key, target.setup.corpus_hash, successors])} -->"
        if any(one and tried in (one.body or "") for one in (branch.pull, issue)):
            self.pulls.refresh(branch, tip)
            return
        base, trials = self.repository.base_at(tip, self.workspace.suites), list[Trial]()
        cause = "None of its successors could be judged." if successors else "refbot knows no successor."
        try:
            with self.workspace.spending.spent_on(target, "migration"):
                self.workspace.spending.allow_runs(target, 2 * len(successors))
                trials += (try_successor(self.workspace, base, used, model, self._judge) for model in successors)
        except CannotEdit as error:
            cause = str(error)
        # What could not be judged is tried again the next night, which pays only for the replies that are missing.
        tried = tried if all(trial.is_judged for trial in trials) else ""
        chosen, sentence = choose(trials, is_judge=used.is_judge), formatting.end_of(end)
        if chosen is None:
            self._open_issue(used, issue, f"{words.issue_body(sentence, cause, used, trials)}\n\n{tried}")
            return
        outcomes = [replace(one.outcome, retirements=()) for one in chosen.results]
        report = build_report(Outcome(outcomes, self.workspace.clock()), ReportContext(commands=True))
        whose = "the judge of " if used.is_judge else ""
        title = f"Move {whose}{formatting.plain_title(target.setup.slot)} to {chosen.model}"
        body = f"{words.pull_body(sentence, used, trials, chosen, report)}\n\n{tried}"
        pull = self.pulls.offer(branch, tip, chosen.edits, title, body, draft=not chosen.passes)
        self.workspace.console.log(f"{sentence} The pull request that replaces it is {pull.html_url}")
        if issue and issue.state == "open":
            github.edit_issue(issue.number, state="closed")

    def _note_covered(self, used: UsedModel, successors: list[str]) -> None:
        with suppress(RefbotError):
            changed = with_successor(self.workspace, used, successors[0], {})[2] if successors else []
            self._covered.update((one.paths.key, used.spec.model, used.is_judge) for one in changed)

    def _judge(self, target: Target, base: BaseBranch) -> Judged:
        recorder = self.workspace.ci_recorder(self.repository.remote)
        recorded = recorder.check(target, base, may_call=True)
        outcome = replace(recorded.checked.outcome, judge_changes=calibrate_in_ci(recorded, base, recorder))
        explained = self.workspace.explainer(base).explain_checked(recorded.checked, outcome)
        return Judged(recorded.checked, explained, recorded.paid)

    def _open_issue(self, used: UsedModel, issue: Issue | None, text: str) -> None:
        body = f"{_marker(used.target, used)}\n{text}"
        if issue is None:
            title = f"refbot: a model that {formatting.plain_title(used.target.setup.slot)} asks is retiring"
            self.pulls.github.open_issue(title, body)
        elif issue.body != body:
            self.pulls.github.edit_issue(issue.number, body=body)


def _marker(target: Target, used: UsedModel | None = None) -> str:
    """Return the hidden first line of a model's issue, or the start that all of a target's have."""
    start = f"<!-- refbot:retiring {target.paths.key} "
    return f"{start}{digest([used.spec.model, used.is_judge], 8)} -->" if used else start
