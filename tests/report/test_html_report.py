"""What the HTML report holds. `tests/real/test_report_in_browser.py` tests how it behaves."""

import html
import json
import re
from base64 import b64encode

import pytest

from tests.support.model import Calls, always_delivery, sorts
from tests.support.project import cases

FILLER = " ".join(f"Sentence {number} is the same in both." for number in range(60))
JUDGE = """\
  - name: polite
    type: judge
    rubric: It is polite.
    target: {provider: openai, model: critic, base_url: "${LLM_URL}"}
"""


def report(project, *flags):
    project.ok("report", "-o", "page.html", *flags)
    return project.read("page.html")


def row(page, case):
    """Return a case's outcomes, and its HTML without escapes."""
    found = re.findall(r'<details class="case" data-facets="(.*?)">(.*?)</noscript>', page, re.DOTALL)
    rows = [(json.loads(html.unescape(facets)), html.unescape(body)) for facets, body in found]
    return next((facets["outcome"], body) for facets, body in rows if facets["case"] == [case])


def long_answer(text):
    return json.dumps({"notes": FILLER} | json.loads(sorts(text)))


@pytest.mark.slow
def test_every_broken_case_has_both_replies_whole_with_the_differing_word_marked(project, model):
    model.answer = long_answer
    project.write({"cases.csv": cases(55, 40)})
    project.edit("cases.csv", "Question 55 about", f"{FILLER} Question 55 about")
    project.promoted(3)
    project.commit()
    project.worsen()
    project.ok("record")
    page = report(project)
    for number in range(1, 56):
        outcomes, body = row(page, f"refund-{number}")
        assert ("broke" in outcomes, f'{FILLER}", "label": "<del>refund</del>"' in body) == (True, True)
    assert f"<pre>{FILLER} Question 55 about a refund</pre>" in body


def test_the_comment_shows_the_stretch_that_differs_and_links_to_the_report(repo, model):
    project = repo.project
    project.edit("refbot.yml", 'type: equals, path: $.label, value: "', 'type: contains, value: "')
    model.answer = long_answer
    project.promoted(3)
    repo.push()
    repo.branch("edit")
    project.worsen()
    number = repo.open_pull()
    repo.on_pull(number, report_artifact="refbot-report")
    comment = repo.report(number)
    assert re.search(r'`….*"label": "refund"}` \| `….*"label": "delivery"}`', comment)
    assert "Sentence 1 is" not in comment
    assert re.search(r"\[Open the full report\]\(.*/actions/runs/1#artifacts\)", comment)


def test_a_case_lists_every_check_with_the_judges_reason_and_its_history(project, model):
    def answer(text):
        if "It is polite." not in text:
            return sorts(text) if "is delivery" not in text else '{"label": "go away"}'
        if "go away" in text:
            return '{"reason": "It sends the customer away.", "verdict": "fail"}'
        return '{"reason": "Fine.", "verdict": "pass"}'

    model.answer = answer
    project.edit("refbot.yml", "aggregates:", f"{JUDGE}aggregates:")
    project.promoted(3)
    project.commit()
    project.worsen()
    project.ok("record")
    page = report(project)
    body = row(page, "refund-1")[1]
    verdicts = re.findall(r">(✓ passes|✗ fails)</span><div><b>(\w+)", body)
    assert verdicts == [("✓ passes", "shape"), ("✗ fails", "label"), ("✗ fails", "polite")]
    assert "It sends the customer away." in body
    assert "Anything about an order is delivery.\n\nMessage: Question 1 about a refund" in body
    assert re.search(r"<td>polite</td><td>(<span[^>]*>✓</span>){3}\s*</td><td><span[^>]*>✗", body)
    assert "<pre>Sort the message. <del>Money back is a refund</del><ins>Anything" in page


def test_a_case_that_fails_only_live_or_breaks_a_contract_says_so(guarded, model):
    model.answer = always_delivery
    guarded.refbot("run")
    assert row(report(guarded), "refund-1")[0] == ["failing only live"]
    model.answer = lambda text: "Sorry." if "1 about a delivery" in text else sorts(text)
    guarded.edit("prompt.md", "Sort", "File")
    guarded.ok("record")
    assert "broke a contract" in row(report(guarded), "delivery-1")[0]


def test_a_case_shows_its_own_tools_and_the_calls_that_it_got(project, model):
    tool = {"name": "find_order", "description": "Looks up an order.", "parameters": {"type": "object"}}
    case = {"id": "one", "message": "Hello", "expected": "refund", "tools": [tool]}
    project.write({"cases.jsonl": json.dumps(case)})
    project.edit("refbot.yml", "cases.csv", "cases.jsonl")
    model.answer = lambda _: Calls([("find_order", {"number": 7})])
    project.ok("record")
    body = row(report(project), "one")[1]
    assert "<b>find_order</b> Looks up an order." in body
    assert re.search(r'find_order\({"number": ?7}\)', body)
    assert "find_order" not in report(project, "--redact")


def test_images_are_embedded_once_within_the_limits_and_other_files_are_named(project):
    small, large = b"\x89PNG small", b"\x89PNG" + b"L" * 1_000_000
    full = {f"full-{number}.png": bytes([number]) * 1_000_000 for number in range(10)}
    project.write({"small.png": small, "large.png": large, "terms.pdf": b"%PDF the pages", **full})
    files = {"one": "small.png;large.png;terms.pdf", "two": ";".join(["small.png", *full])}
    rows = "".join(f"{case},Ask about a refund,refund,{names}\n" for case, names in files.items())
    project.write({"cases.csv": f"id,message,expected,scan\n{rows}"})
    project.append("refbot.yml", "attachments: scan\n")
    project.ok("record")
    page = report(project)
    assert page.count(f"data:image/png;base64,{b64encode(small).decode()}") == 1
    assert page.count("<img") == 10
    assert "large.png</pre> image, 1.0 MB, too large for this report" in row(page, "one")[1]
    assert "terms.pdf</pre> PDF, 1 KB" in row(page, "one")[1]
    assert "full-9.png</pre> image, 1.0 MB, too large for this report" in row(page, "two")[1]
    assert not re.search(r"<img|small\.png|terms\.pdf", report(project, "--redact"))
