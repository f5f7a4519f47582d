import pytest

from tests.ci.retirement import in_days, openai_list
from tests.support.model import always_delivery, sorts
from tests.support.project import SUITE
from tests.support.server import Response

TARGET = '  main: {provider: openai, model: tiny, base_url: "${LLM_URL}"}\n'


@pytest.fixture
def picky(model):
    """The successor refuses parameters as OpenAI's newer models do."""

    def answer(text):
        sent = model.requests[-1].body
        if "max_tokens" in sent:
            message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        elif refused := [name for name in ("temperature", "stop") if name in sent]:
            message = f"Unsupported value: '{refused[0]}' does not support this."
        else:
            return sorts(text)
        return Response({"error": {"message": message}}, 400)

    model.by_model = {"next": answer}


def test_it_estimates_first_picks_the_cheapest_that_passes_and_records_it(guarded, model):
    model.version = lambda request: request.body["model"].replace("tiny", "tiny-1")
    model.by_model = {"gpt-4.1-nano": always_delivery}
    wanted = ["--to", "gpt-4.1", "--to", "gpt-4.1-mini", "--to", "gpt-4.1-nano"]
    assert ("12 calls at about $" in guarded.ok("migrate", *wanted, "--dry-run").err, model.calls) == (True, 0)
    printed = guarded.ok("migrate", *wanted).text
    assert "With `gpt-4.1-nano`, these now fail: `refund-1`" in printed
    assert guarded.read("refbot.yml") == SUITE.replace("tiny", "gpt-4.1-mini")
    assert guarded.gate().code == 0


def test_if_none_passes_the_least_loss_is_written_and_the_exit_code_is_one(guarded, model):
    model.by_model = {"next": always_delivery, "worst": lambda _: '{"label": "refund"}'}
    result = guarded.refbot("migrate", "--to", "worst", "--to", "next", "--json")
    assert (result.code, result.json["chosen"], len(result.json["tried"][0]["broke"])) == (1, "next", 8)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("params: {temperature: 0, seed: 1}", "params: {seed: 1}"),
        ("params: {seed: 1, temperature: 0, stop: [a, b]} # é", "params: {seed: 1} # é"),
        ("params: {temperature: 0, stop: a}", "params: {}"),
        ("params: {max_tokens: 9}", "params: {max_completion_tokens: 9}"),
        ("params:\n      stop:\n        - a\n      # kept\n      seed: 1", "params:\n      # kept\n      seed: 1"),
        ("params:\n      temperature: 0 # cold\n    timeout: 9", "timeout: 9"),
    ],
)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_only_the_name_and_the_refused_parameters_change(project, picky, before, after, saved):
    def suite(name, params):
        target = (
            f"  main:  # tiny é\n    provider: openai\n    model: '{name}'\n    base_url: ${{LLM_URL}}\n    {params}\n"
        )
        return saved(SUITE.replace(TARGET, target))

    project.write({"refbot.yml": suite("tiny", before)})
    project.ok("migrate", "--to", "next")
    assert (project.folder / "refbot.yml").read_bytes() == suite("next", after)


def test_a_prompt_file_that_names_the_model_is_edited(project, picky):
    prompt = "---\nmodel: openai/tiny\nconfig:\n  temperature: 0\n  seed: 1\n---\nSort: {{message}}\n"
    project.write({"sort.prompt": prompt})
    project.edit("refbot.yml", "prompt.md", "sort.prompt")
    project.edit("refbot.yml", "model: tiny, ", "")
    project.ok("migrate", "--to", "next")
    assert project.read("sort.prompt") == prompt.replace("tiny", "next").replace("  temperature: 0\n", "")


def test_a_model_that_is_gone_is_one_message_and_can_be_left(guarded, model):
    gone = {"error": {"message": "The model does not exist", "code": "model_not_found"}}
    model.by_model = {"tiny": lambda _: Response(gone, 404)}
    failed = guarded.refbot("run", "--concurrency", 1)
    assert (failed.code, failed.text.count("`refbot migrate`"), model.calls) == (2, 1, 1)
    model.by_model["next"] = always_delivery
    tried = guarded.ok("migrate", "--to", "next", "--to", "x", "--json").json["tried"]
    assert [(len(one["broke"]), one["passes"]) for one in tried] == [(4, False), (0, True)]


def test_validate_and_init_warn_of_a_model_that_ends_soon(project, model):
    model.listing, warning = openai_list(), f"The model `tiny` retires on {in_days(20)}"
    assert warning in project.ok("validate").err
    assert warning in project.ok("init", "--suite", "b/refbot.yml", "--model", "tiny", "--base-url", model.url).err
    assert "The provider offers `next`, `x`" in project.refbot("migrate", "--suite", "refbot.yml").err
