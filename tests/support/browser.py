"""Opens refbot's pages in the system's Chromium, and checks them with axe."""

import shutil
from contextlib import contextmanager

from tests.support.frameworks import node_packages

PHONE = {"width": 390, "height": 800}
DESK = {"width": 1200, "height": 800}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])


def serious_problems(page):
    """Return what axe finds serious or critical on the page as it is now."""
    page.evaluate((node_packages() / "axe-core/axe.min.js").read_text())
    result = page.evaluate("axe.run({resultTypes: ['violations']})")
    assert "color-contrast" in {rule["id"] for rule in result["passes"]}
    serious = [rule for rule in result["violations"] if rule["impact"] in ("serious", "critical")]
    return [(rule["id"], rule["nodes"][0]["html"], rule["nodes"][0]["failureSummary"]) for rule in serious]


def is_dark(page):
    red, green, blue = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)")
    return red + green + blue < 150


def page_width(page):
    return page.evaluate("document.documentElement.scrollWidth")
