"""The HTML report in a real browser."""

import json
import re
import shutil
import subprocess
from base64 import b64decode

import pytest

from tests.providers.test_own_app import plain
from tests.support.browser import DESK, PHONE, is_dark, page_width, serious_problems
from tests.support.model import Calls, FakeModel, sorts
from tests.support.project import SUITE, Project

pytestmark = pytest.mark.real
expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "</noscript></script></pre><img src=x onerror=window.hacked=1><script>window.hacked=1</script>&amp;"
LONG = " ".join(f"Sentence {number} of a long reply." for number in range(40)) + " " + "Ω" * 300
PIXEL = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
CASES = 70  # More than the first page of the list holds.


def answer(text):
    notes = {"Question 1 about a refund": HOSTILE, "Question 2 about a refund": LONG}.get(text.rpartition(": ")[2], "")
    return json.dumps({"notes": notes} | json.loads(sorts(text)), ensure_ascii=False)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report in which an edit broke the 10 refunds, of which 3 are urgent, and kept the 60 deliveries."""
    project = Project.with_suite(tmp_path_factory.mktemp("report"))
    rows = [("refund", number) for number in range(1, 11)] + [("delivery", number) for number in range(1, 61)]
    lines = [
        f"{label}-{n},Question {n} about a {label},{label},{'urgent' * (n <= 3)},{'scan.gif' * (n == 3)}\n"
        for label, n in rows
    ]
    project.write({"cases.csv": "".join(["id,message,expected,tags,scan\n", *lines]), "scan.gif": PIXEL})
    project.append("refbot.yml", "attachments: scan\n")
    with FakeModel() as model, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLM_URL", f"{model.url}/v1")
        model.answer = answer
        project.promoted(3)
        project.commit()
        project.worsen()
        project.ok("record")
        project.ok("report", "-o", "report.html")
    return project.folder / "report.html"


def listed(page):
    return page.locator(".case:visible > summary b")


def opened(page):
    body = page.locator(".case[open] .body")
    body.wait_for()
    return body


def test_search_finds_ids_inputs_and_the_ends_of_replies(visit, report):
    page = visit(report)
    expect(listed(page)).to_have_count(50)
    searches = {
        "delivery-60": "delivery-60",
        "QUESTION 57": "delivery-57",
        "</pre><img &amp;": "refund-1",
        'sentence 39 ωωω {"notes"': "refund-2",
    }
    for words, found in searches.items():
        page.get_by_label("Search").fill(words)
        expect(listed(page)).to_have_text([found])
    page.get_by_label("Search").fill("no such words")
    expect(page.get_by_role("status")).to_contain_text(f"0 of {CASES} cases")
    page.get_by_role("button", name="Show all cases").click()
    page.get_by_role("button", name="Show more").click()
    expect(listed(page)).to_have_count(CASES)


def test_filters_combine_and_are_kept_in_the_address(visit, report):
    page = visit(report)
    page.select_option("[name=tag]", "urgent")
    expect(listed(page)).to_have_count(6)
    page.select_option("[name=check]", "label")
    page.select_option("[name=outcome]", "broke")
    again = visit(report, "#" + page.url.partition("#")[2])
    expect(listed(again)).to_have_text(["refund-1", "refund-2", "refund-3"])
    expect(again.locator("[name=tag]")).to_have_value("urgent")
    again.select_option("[name=outcome]", "passing")
    expect(listed(again)).to_have_count(0)


def test_a_cell_of_the_confusion_matrix_filters_and_back_undoes_it(visit, report):
    page = visit(report)
    expect(page.get_by_role("link", name="10, label, before: refund answered as refund")).to_be_visible()
    page.get_by_role("link", name="10, label, now: refund answered as delivery").click()
    expect(page.get_by_role("status")).to_contain_text(f"10 of {CASES} cases")
    assert {name.partition("-")[0] for name in listed(page).all_inner_texts()} == {"refund"}
    page.go_back()
    expect(listed(page)).to_have_count(50)


def test_a_case_opens_by_keyboard_and_by_its_link(visit, report):
    page = visit(report)
    page.locator(".case > summary", has_text="refund-3").press("Enter")
    body = opened(page)
    expect(body.locator("del")).to_have_text("refund")
    expect(body.locator("ins")).to_have_text("delivery")
    expect(body.get_by_role("img", name="scan.gif")).to_have_js_property("naturalWidth", 1)
    link = body.get_by_role("link", name="Link to this case").get_attribute("href")
    expect(opened(visit(report, link))).to_contain_text("Question 3 about a refund")
    expect(opened(visit(report, "#case=delivery-60")).get_by_text("Link to this case")).to_be_in_viewport()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_reply_that_holds_html_stays_text_with_scripts_on_and_off(visit, report, scripts):
    page = visit(report, java_script_enabled=scripts)
    assert listed(page).count() == (50 if scripts else CASES)
    page.locator(".case > summary", has_text="Question 1 about a refund").click()
    assert HOSTILE in opened(page).inner_text()
    assert (page.locator("script").count(), page.locator("img[src=x]").count()) == (1, 0)
    assert page.evaluate("window.hacked") is None


def test_paper_gets_every_matching_case_in_full(visit, report):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")

    def printed(page):
        text = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=page.pdf())
        return "".join(text.decode().split())

    page = visit(report)
    text = printed(page)
    assert text.count("Sent") - text.count("Sentence") == CASES
    assert (text.count("Sentence"), text.count("Ω")) == (2 * 40, 2 * 300)  # the old reply and the new one
    assert "Message:Question60aboutadelivery" in text
    expect(page.locator(".case[open]")).to_have_count(0)
    page.select_option("[name=outcome]", "broke")
    text = printed(page)
    assert ("Message:Question10aboutarefund" in text, "aboutadelivery" in text) == (True, False)


@pytest.mark.parametrize(("scheme", "viewport"), [("light", DESK), ("dark", PHONE)])
def test_it_fits_the_screen_follows_the_theme_and_passes_axe(visit, report, scheme, viewport):
    page = visit(report, "#tag=urgent&case=refund-2", color_scheme=scheme, viewport=viewport)
    opened(page)
    for summary in page.locator(".fold > summary, .case:not([open]) > summary").element_handles():
        summary.click()
    assert (page_width(page), is_dark(page)) == (viewport["width"], scheme == "dark")
    assert serious_problems(page) == []


def test_a_reader_finds_the_tool_result_that_misled_an_agent_of_thirty_steps(project, model, visit):
    source = """
messages = [{"role": "user", "content": case["message"]}]
for step in range(1, 31):
    message = json.loads(post("/chat/completions", model="m", messages=messages))["choices"][0]["message"]
    found = f"Page {step} says: " + ("the fee is 20 euros" if step == 17 else "nothing new")
    messages += [message, {"role": "tool", "tool_call_id": str(step), "content": found}]
print(message["content"])
"""
    model.answer = lambda text: (
        Calls([("read_page", {"page": text.count("Page") + 1})])
        if text.count("Page") < 29
        else json.dumps({"label": "refund" if "20 euros" in text else "delivery"})
    )
    plain(project, source, size=(1, 0))
    project.ok("record")
    project.commit()
    project.edit("app.py", "20 euros", "90 euros")
    project.refbot("record", "--base", "main")
    project.ok("report", "--base", "main")
    page = visit(project.folder / "refbot-report.html")
    if page.locator("details.case[open]").count() == 0:
        page.locator("details.case > summary").first.click()
    expect(page.locator("details.step")).to_have_count(30)
    opened = page.locator("details.step[open]")
    expect(opened.locator("summary")).to_contain_text("Step 17")
    expect(opened.locator("ins")).to_have_text("90")
    expect(opened).to_contain_text("the fee is 20 euros")


def test_white_space_shows_history_is_searched_and_paper_keeps_words_whole(project, model, visit, tmp_path):
    words = " ".join(["incomprehensibilities"] * 60)
    history = "[{user: We are six people}, {assistant: Fine}]"
    project.write({"cases.yml": f"- {{id: a, message: Hi, history: {history}}}\n- {{id: b, message: Ho}}\n"})
    project.write(
        {"refbot.yml": SUITE.replace("csv", "yml").partition("contracts")[0] + "checks: [{type: regex, pattern: .}]"}
    )
    model.answer = lambda text: f"Yes,{' ' if 'Sort' in text else chr(10)}gladly. {words}"
    project.promoted(3)
    project.commit()
    project.edit("prompt.md", "Sort", "File")
    project.ok("record")
    project.ok("report", "--base", "main")
    page = visit(project.folder / "refbot-report.html")
    page.get_by_label("Search").fill("six people")
    expect(listed(page)).to_have_text(["a"])
    page.locator(".case:visible > summary").click()
    expect(opened(page)).to_contain_text("only its white space changed")
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    printed = re.findall(r"\w+", subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=page.pdf()).decode())
    assert {word for word in printed if "incomp" in word or "ities" in word} == {"incomprehensibilities"}
