"""`refbot run --variant`: run other files in place of the prompt, and compare them. No run is stored."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from refbot.change.suites import Selection
from refbot.core.errors import UsageError
from refbot.core.records.runs import Run
from refbot.core.wording import code_span
from refbot.git.working_tree import OverlayFiles
from refbot.replies.estimates import Estimate, estimate_cost
from refbot.report.case_record import WITHHELD
from refbot.report.ranking import Ranking, rank
from refbot.report.reasons import describe_failure
from refbot.suite.folder import Folder
from refbot.suite.model import Target
from refbot.suite.prompts import CHAT_ENDINGS
from refbot.verdict.gate.decision import GateDecision
from refbot.workspace import Workspace


class Variant(Struct, frozen=True):
    name: str
    target: Target
    selection: Selection


def load_variants(
    workspace: Workspace, selected: Sequence[tuple[Target, Selection]], files: Sequence[Path]
) -> list[Variant]:
    """Load each target with each file as its prompt. A single file is compared with the present prompt."""
    if len({target.suite.path for target, _ in selected}) > 1:
        raise UsageError("`--variant` replaces the prompt of one suite. Choose it with `--suite`.")
    files, variants = list(dict.fromkeys(files)), []
    for target, selection in selected:
        prompt = _prompt_path(workspace, target)
        loaded = {workspace.checkout.display_path(prompt): target} if len(files) == 1 else {}
        loaded |= {file.as_posix(): _with_prompt(workspace, target, prompt, file) for file in files}
        prefix = f"{target.setup.slot.target}: " if len(selected) > 1 else ""
        variants += [Variant(prefix + name, one, selection) for name, one in loaded.items()]
    return variants


def run_variants(workspace: Workspace, variants: Sequence[Variant], runs: int) -> tuple[Ranking, list[str]]:
    """Run every variant, and return their ranking and the reasons why any could not be judged."""
    made: dict[str, list[Run]] = {}
    errors = []
    for variant in variants:
        workspace.console.log(f"Trying {code_span(variant.name)}.")
        runner = replace(workspace.live_runner, selection=variant.selection)
        with runner.runs(variant.target, lambda _: GateDecision(), runs) as live:
            made[variant.name] = [one.lane.run for one in live]
        failed = next((run for run in made[variant.name] if run.status == "non-reproducible"), None)
        if failed:
            why = WITHHELD if workspace.redaction.applies_to(variant.target) else describe_failure(failed)
            errors.append(f"{code_span(variant.name)} could not be judged: {why}.")
    return rank(variants[0].target.setup.slot.suite, made), errors


def estimate_variants(workspace: Workspace, variants: Sequence[Variant], runs: int) -> list[Estimate]:
    """Estimate what running the variants would cost, without making a call."""
    estimates = []
    for variant in variants:
        cases = variant.target.suite.active(variant.selection.case_ids(variant.target))
        estimates.append(estimate_cost(variant.target, cases, runs, workspace.recordings, workspace.providers))
    return estimates


def _prompt_path(workspace: Workspace, target: Target) -> str:
    suite = target.suite
    name = suite.spec.prompt or suite.spec.system
    if not name:
        raise UsageError(f"{suite.path}: this suite has no `prompt` for `--variant` to replace. Leave the flag out.")
    return Folder(workspace.checkout.files, suite.path).locate(name)


def _with_prompt(workspace: Workspace, target: Target, prompt: str, file: Path) -> Target:
    is_chat = prompt.lower().endswith(CHAT_ENDINGS)
    if file.name.lower().endswith(CHAT_ENDINGS) != is_chat:
        kind = "chat messages in YAML or JSON" if is_chat else "plain text"
        raise UsageError(f"{file}: {prompt} holds {kind}, so its variants must too. Start from a copy of it.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file}: this is not UTF-8 text. Save it as UTF-8.") from None
    files = OverlayFiles(workspace.checkout.files, {prompt: text.encode()}, target.runs_in_folder)
    try:
        return target.in_suite(workspace.loader.load(files, target.suite.path))
    except UsageError as error:
        raise UsageError(str(error).replace(f"{prompt}:", f"{file}:")) from None
