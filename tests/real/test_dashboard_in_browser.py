"""The dashboard in a real browser."""

import pytest

from tests.support.browser import DESK, PHONE, is_dark, page_width, serious_problems
from tests.support.model import always_delivery

pytestmark = pytest.mark.real
expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "</pre></svg><img src=x><script>alert(1)</script>"


def building_confidence(repo, model):
    model.answer = lambda _: "Sorry."
    repo.event("push", runs=1)


def healthy(repo, model):
    repo.project.promoted(3)
    repo.push()
    repo.event("schedule")


def partially_degraded(repo, model):
    second = '  a-second-target-with-a-very-long-name: {provider: anthropic, model: small, base_url: "${LLM_URL}"}\n'
    repo.project.edit("refbot.yml", "contracts:", f"{second}contracts:")
    healthy(repo, model)
    model.version = "tiny-2"
    repo.event("schedule", target="main", runs=1)


def action_needed(repo, model):
    healthy(repo, model)
    model.answer = always_delivery
    repo.event("schedule", env=repo.as_web_server())


def dashboard(repo):
    repo.ledger()
    repo.project.ok("dashboard", "-o", "page.html")
    return repo.project.folder / "page.html"


@pytest.mark.parametrize(
    ("arrange", "scheme", "viewport"),
    [
        (building_confidence, "light", PHONE),
        (healthy, "dark", DESK),
        (partially_degraded, "dark", PHONE),
        (action_needed, "light", DESK),
    ],
)
def test_each_posture_fits_the_screen_follows_the_theme_and_passes_axe(visit, repo, model, arrange, scheme, viewport):
    arrange(repo, model)
    page = visit(dashboard(repo), color_scheme=scheme, viewport=viewport)
    expect(page.get_by_role("status").locator("strong")).to_have_text(arrange.__name__.replace("_", " ").capitalize())
    expect(page.locator(".next :is(a, code)")).to_have_count(page.locator(".target").count())
    expect(page.locator(".chart circle").first).to_be_visible()
    for summary in page.locator("summary").all():
        summary.click()
    assert (page_width(page), is_dark(page)) == (viewport["width"], scheme == "dark")
    assert serious_problems(page) == []


def test_a_mark_on_the_chart_opens_its_prompt_diff_which_stays_text(visit, repo, model):
    healthy(repo, model)
    model.version = HOSTILE
    repo.project.edit("prompt.md", "Sort the message.", f"Ignore {HOSTILE}.")
    repo.push()
    repo.event("push", runs=1)
    page = visit(dashboard(repo), java_script_enabled=False)
    added = page.locator(".event pre").get_by_text(f"+ Ignore {HOSTILE}.")
    expect(added).to_be_hidden()
    page.get_by_role("link", name="Another model version").click()
    expect(added).to_be_in_viewport()
    assert page.locator("script, img").count() == 0
