"""`make bench-report`: how fast the HTML report is in Chromium, with 5,000 cases and replies of 2 KB."""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from tests.support.browser import chromium
from tests.support.model import FakeModel, sorts
from tests.support.project import Project

LABELS = ("refund", "delivery", "exchange", "pin")
WORDS = [f"{start}{end}" for start in ("acc", "bal", "car", "dep", "fee", "tran") for end in ("ount", "ance", "d", "s")]
# Returns the milliseconds from the start of loading until the browser has drawn the page.
DRAWN = "async () => { for (const _ of [1, 2]) await new Promise(requestAnimationFrame); return performance.now(); }"
# Does what a person would, and returns the milliseconds until the browser has drawn the result.
ACT = """async ([selector, value]) => {
  const element = document.querySelector(selector), started = performance.now();
  if (value === null) element.click();
  else { element.value = value; element.dispatchEvent(new Event("input", { bubbles: true })); }
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""
# Each action has its control, its value, and a selector that matches only once the action has worked.
ACTIONS = {
    "the first search, at once": ("[name=q]", "question 4321 about", "#found:has-text('search')"),
    "a further search": ("[name=q]", "no-such-word", "#found:has-text('0 of')"),
    "clearing the search": ("[name=q]", "", ".case"),
    "a filter by outcome": ("[name=outcome]", "broke", "#found:has-text('outcome: broke')"),
    "a filter by tag": ("[name=tag]", "group-3", "#found:has-text('tag: group-3')"),
    "a cell of the confusion matrix": (".matrix a.bad", None, "#found:has-text('answered as')"),
    "opening a case": (".case > summary", None, ".case[open] ins"),
}


def answer(sent: str) -> str:
    """Return a reply of 2 KB. The edited prompt changes some words of every reply, and the label of most."""
    words = random.Random(sent.rpartition("\n")[2]).choices(WORDS, k=320)
    if "is delivery" in sent:
        words[::40] = ["reworded"] * 8
    return json.dumps(json.loads(sorts(sent)) | {"notes": " ".join(words)[:2000]})


def write_report(folder: Path, cases: int) -> tuple[Path, float]:
    """Return the report on an edit that changes every reply, and the seconds that `refbot report` took."""
    project = Project.with_suite(folder)
    rows = [f"case-{n},Question {n} about a {LABELS[n % 4]},{LABELS[n % 4]},group-{n % 7}\n" for n in range(cases)]
    project.write({"cases.csv": "".join(["id,message,expected,tags\n", *rows])})
    with FakeModel() as model:
        os.environ["LLM_URL"] = f"{model.url}/v1"
        model.answer = answer
        project.promoted(3)
        project.commit()
        project.worsen()
        project.ok("record")
    started = time.perf_counter()
    project.ok("report")
    return folder / "refbot-report.html", time.perf_counter() - started


def use_once(browser: Browser, file: Path) -> dict[str, float]:
    """Open the report in a new page, and return the milliseconds that each step took."""
    page = browser.new_page()
    page.goto(file.as_uri(), wait_until="domcontentloaded")
    took = {"until the list is drawn and the filters work": page.evaluate(DRAWN)}
    for name, (selector, value, result) in ACTIONS.items():
        took[name] = page.evaluate(ACT, [selector, value])
        page.locator(result).first.wait_for()
    page.close()
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        file, seconds = write_report(Path(scratch), arguments.cases)
        print(f"`refbot report` took {seconds:.1f} s for {arguments.cases:,} cases.")
        tries = [use_once(browser, file) for _ in range(arguments.repeats)]
        print(f"The file has {file.stat().st_size / 1e6:.0f} MB. Chromium {browser.version}, {os.cpu_count()} cores.\n")
    print("| Step | Median | Slowest |\n|---|--:|--:|")
    for name in tries[0]:
        times = [one[name] for one in tries]
        print(f"| {name} | {statistics.median(times):,.0f} ms | {max(times):,.0f} ms |")


if __name__ == "__main__":
    main()
