"""The dashboard in a real browser. REFBOT_SCREENSHOTS names a folder for pictures of it."""

import os
import shutil
from itertools import product

import pytest

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])


def building_confidence(repo, model):
    repo.event("push", runs=3)
    model.answer = lambda _: "Sorry."
    repo.event("push", runs=1)


def action_needed(repo, model):
    repo.event("push")


def healthy(repo, model):
    for version in ("tiny-0", "tiny-1"):
        model.version = version
        repo.project.promoted(3)
        repo.push()
    repo.event("schedule")


def partially_degraded(repo, model):
    second = '  a-second-target-with-a-long-name: {provider: anthropic, model: small, base_url: "${LLM_URL}"}\n'
    repo.project.edit("refbot.yml", "contracts:", f"{second}contracts:")
    healthy(repo, model)
    model.version = "tiny-2"
    repo.event("schedule", target="main", runs=2)


@pytest.mark.parametrize("arrange", [building_confidence, action_needed, healthy, partially_degraded])
def test_each_posture_reads_in_light_and_dark_wide_and_narrow(browser, repo, model, arrange):
    arrange(repo, model)
    repo.ledger()
    project = repo.project
    project.ok("dashboard", "-o", "page.html")
    backgrounds = set()
    for scheme, width in product(("light", "dark"), (1100, 360)):
        page, fetched = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 600}), []
        page.on("request", fetched.append)
        page.goto((project.folder / "page.html").as_uri())
        assert (
            page.get_by_role("status").locator("strong").inner_text() == arrange.__name__.replace("_", " ").capitalize()
        )
        assert (page.evaluate("document.documentElement.scrollWidth"), len(fetched)) == (width, 1)
        assert page.locator("svg circle").first.is_visible()
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("REFBOT_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{arrange.__name__}-{scheme}-{width}.png", full_page=True)
    assert len(backgrounds) == 2
    for summary in page.locator("summary").all():
        listed = summary.locator("xpath=..").locator("li").first
        assert not listed.is_visible()
        summary.click()
        assert listed.is_visible()
    assert project.ok("status", "--json").json["posture"] in page.content()
