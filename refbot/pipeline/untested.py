"""Finds the parts of a change that no run tests, so that a green result would say nothing about them."""

from refbot.core.records.reference import Reference
from refbot.runner.evaluate import Evaluation
from refbot.suite.model import Target
from refbot.suite.prompt_settings import same_model
from refbot.wording import code_span, format_names


def find_untested(earlier: Target | None, target: Target, reference: Reference | None, now: Evaluation) -> list[str]:
    """Return a message, with the fix, for each such part. `earlier` is the target on the base branch."""
    messages, suite, model = [], target.suite, target.spec.model
    old_settings = earlier.suite.file_settings if earlier else suite.file_settings
    if overridden := sorted(name for name in suite.overridden if old_settings.get(name) != suite.file_settings[name]):
        messages.append(
            f"This change edits {format_names(overridden)} in the prompt file, but the target sends its own, so the "
            f"edit was not tested. Take {format_names(overridden)} out of the target, or make the same edit there."
        )
    old_model = earlier.spec.model if earlier else reference and reference.setup.key.model_id
    is_switch = model != old_model if old_model is not None else len(suite.spec.targets) > 1
    asked = sorted({sent["model"] for own in now.runner.requests.values() for sent in own if "model" in sent})
    if model and is_switch and asked and not now.run.errors and not any(same_model(model, one) for one in asked):
        messages.append(
            f"The target names the model {code_span(model)}, but the app asked for {format_names(asked)}. "
            "Let the app read its model from `REFBOT_MODEL`, or name the model that it really asks for."
        )
    return messages
