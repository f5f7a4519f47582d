"""Works out what a change does to a target apart from moving its scores, and which parts no run tests."""

import posixpath

from msgspec.structs import replace

from refbot.change.base_branch import BaseBranch
from refbot.change.credential_routes import credential_route_changes
from refbot.core.paths import TargetPaths
from refbot.core.records.formats import CorruptFileError
from refbot.core.records.reference import Reference
from refbot.core.records.runs import Run
from refbot.core.targets import CommandTarget
from refbot.core.wording import code_span, format_names
from refbot.git.repository import same_file
from refbot.references.validity import InvalidPromotion, find_promotion_error
from refbot.replies.evaluate import Evaluation
from refbot.report.outcome import ChangeSummary
from refbot.store import references
from refbot.store.recordings import RecordingStore
from refbot.store.references import list_acceptances, read_acceptances
from refbot.suite.model import Target
from refbot.suite.prompt_settings import same_model
from refbot.suite.versions import redefined_rules, under_todays_names
from refbot.verdict.gate.findings import NotTested


def analyse_change(base: BaseBranch, target: Target, reference: Reference | None, replay: Run) -> ChangeSummary:
    """Compare the target's files with those at the merge base. `replay` is Lane A's run."""
    summary = validate_reference_change(base, target.paths, reference, replay)
    if base.merge_base is None:
        return replace(summary, acceptances=read_acceptances(base.head.files, target.paths))
    on_base = list_acceptances(base.merge_base, base.paths_on_base(target.paths))
    acceptances = read_acceptances(base.head.files, target.paths, besides=set(map(posixpath.basename, on_base)))
    original = base.target_before_change(target, reference)
    earlier = under_todays_names(original, target)[0] if original else None
    same_reference = same_file(base.head.files, base.merge_base, target.paths.reference)
    adopting = (
        reference is None
        and same_reference
        and any(r.unrecorded for r in replay.cases.values())
        and never_recorded(base, target)
    )
    rerouted = credential_route_changes(earlier, target)
    edits_program = program_edited(base, target)
    touched = (
        earlier is None
        or not earlier.setup.matches(target.setup)
        or bool(rerouted)
        # If an application's recordings no longer fit, its code now asks for something else.
        or (target.setup.runs_program and bool(replay.errors) and not adopting)
        or edits_program
        or bool(acceptances)
        or bool(redefined_rules(earlier.suite, target.suite))
        or getattr(earlier.spec, "ignore", None) != getattr(target.spec, "ignore", None)
        or earlier.setup.gate != target.setup.gate
        or not same_reference
        or not RecordingStore(base.head.files).same_in(base.merge_base, target.paths)
    )
    return replace(
        summary,
        touched=touched,
        adopting=adopting and (earlier is None or not touched),
        repairs_reference=base.repairs_reference(target.paths),
        edits_program=edits_program,
        acceptances=acceptances,
        rerouted=tuple(rerouted),
    )


def validate_reference_change(
    base: BaseBranch, paths: TargetPaths, reference: Reference | None, replay: Run | None
) -> ChangeSummary:
    """Return the promotion that the change carries, or why its edit of the reference file is not valid.

    `reference` is the one on the base branch. `replay` is None if the target was removed.
    """
    if base.merge_base is None:
        edited = reference and not reference.intact
        return ChangeSummary(invalid_promotion=InvalidPromotion("edited") if edited else None)
    old_file = base.merge_base.read(base.paths_on_base(paths).reference)
    if base.head.files.read(paths.reference) == old_file or (replay and replay.narrowed):
        return ChangeSummary()
    try:
        proposed = references.read(base.head.files, paths)
    except CorruptFileError:
        return ChangeSummary(invalid_promotion=InvalidPromotion("unreadable"))
    if proposed and proposed == reference:  # Only the line endings differ, or a damaged file is restored.
        return ChangeSummary()
    error = find_promotion_error(proposed, replay) if proposed else InvalidPromotion("deleted")
    if error or proposed is None:
        return ChangeSummary(invalid_promotion=error)
    if reference and proposed.promoted < reference.promoted:  # This is a revert. Its reason was for another loss.
        proposed = replace(proposed, accepted=None)
    return ChangeSummary(promoted=proposed)


def never_recorded(base: BaseBranch, target: Target) -> bool:
    """Return True if the target has no committed recordings, here or on the base branch.

    With no reference either, the change that adds it is not gated, so that a team can add refbot with no local key.
    """
    return not any(RecordingStore(files).exists(target.paths) for files in (base.tip, base.head.files))


def program_edited(base: BaseBranch, target: Target) -> bool:
    """Return True if the change edits a file that a `command` target names in `run` or `function`."""
    if base.merge_base is None or not isinstance(target.spec, CommandTarget):
        return False
    named = (posixpath.normpath(target.paths.inside(argument)) for argument in target.spec.named_files)
    return any(
        base.merge_base.glob(path) == [path] and not same_file(base.head.files, base.merge_base, path) for path in named
    )


def find_untested(
    earlier: Target | None, target: Target, reference: Reference | None, now: Evaluation
) -> list[NotTested]:
    """Return the parts of the change that no run tests. `earlier` is the target on the base branch."""
    found, suite, model = [], target.suite, target.spec.model
    old_settings = earlier.suite.file_settings if earlier else suite.file_settings
    if overridden := sorted(name for name in suite.overridden if old_settings.get(name) != suite.file_settings[name]):
        names = format_names(overridden)
        message = f"This change edits {names} in the prompt file, but the target sends its own, so that was not tested."
        found.append(NotTested(message=message, next_step=f"take {names} out of the target."))
    old_model = earlier.spec.model if earlier else reference and reference.setup.key.model_id
    is_switch = model != old_model if old_model is not None else len(suite.spec.targets) > 1
    asked = sorted({sent["model"] for own in now.runner.requests.values() for sent in own if "model" in sent})
    if model and is_switch and asked and not now.run.errors and not any(same_model(model, one) for one in asked):
        message = f"The target names the model {code_span(model)}, but the app asked for {format_names(asked)}."
        found.append(NotTested(message=message, next_step="let the app read its model from `REFBOT_MODEL`."))
    return found
