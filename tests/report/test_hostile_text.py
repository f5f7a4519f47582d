"""Text from users and models stays text."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.project import Project

NASTY = [
    *(
        "@team",
        "#12",
        "GH-12",
        "```",
        "````",
        "~~~",
        "`",
        "``",
        "|",
        "\\|",
        "\\",
        "\n",
        "\n\n",
        "\r",
        "\t",
        "    ",
        "\u2028",
    ),
    *("</td>", "</table>", "</details>", "</code>", "<img src=x>", "<script>", "<!--", "-->", "&amp;", "*", "_", "$x$"),
    *("![a](http://example.test/a)", "[a](b)", "www.example.test", "http://example.test", "# ", "> ", "- ", "\x1b[31m"),
    *("##[error]x", "\n::error::x", "::set-output name=a::b"),
]
texts = st.lists(
    st.sampled_from(NASTY) | st.text(st.characters(codec="utf-8", exclude_characters="\0{"), max_size=8),
    min_size=1,
    max_size=8,
).map("".join)
OUR_TAGS = {
    "h3",
    "p",
    "strong",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
    "pre",
    "code",
    "details",
    "summary",
    "sub",
    "ul",
    "li",
    "a",
    "blockquote",
}


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.open, self.tags, self.prose, self.links, self.rows = [], set(), "", [], []
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "code" not in self.open:
            self.prose += data
        elif "td" in self.open:
            self.rows[-1][-1] += data


@pytest.mark.slow
def test_nothing_in_the_comment_comes_alive(active, model, tmp_path):
    project = active.project
    active.branch("hostile")
    number = active.open_pull()

    @settings(max_examples=12)
    @given(
        prompt=texts, case=texts, message=texts, reply=texts, reason=texts, check=texts, size=st.sampled_from([1, 900])
    )
    def holds(prompt, case, message, reply, reason, check, size):
        project.git("checkout", "main", "--", ".")
        project.append("prompt.md", prompt * size)
        rows = [
            {"id": f"refund-{n}", "message": f"Question {n} about a refund", "expected": "refund"} for n in range(1, 5)
        ]
        rows += [
            {"id": f"x{case}", "message": f"x{message}", "expected": "refund"},
            {"id": "delivery-1", "suspended": f"x{reason}"},
        ]
        project.write({"cases.json": json.dumps(rows)})
        project.edit("refbot.yml", "cases.csv", "cases.json")
        name = json.dumps(f"x{check}".encode("ascii", "ignore").decode())
        project.edit(
            "refbot.yml", "contracts:\n", f"contracts:\n  - {{name: {name}, type: length, max: 0, allow: 1}}\n"
        )
        project.edit("refbot.yml", "threshold: 0.3", "threshold: 0")
        model.answer = lambda _: json.dumps({"label": reply * size})
        project.refbot("run", "--runs", 3)
        project.ok("promote", "--base", "main", "--accept", f"x{reason}")
        active.push()
        job = active.on_pull(number, live="never")
        body = active.report(number)
        page = Page(body)
        assert (job.code, page.open, page.tags - OUR_TAGS, len(body.encode()) <= 60_000) == (0, [], set(), True)
        assert all("/actions/runs/" in link or link == "" for link in page.links)
        assert not re.search(r"@|#\d|GH-|example\.test|[`|<]", page.prose)
        assert any(
            (row[:1] == ["refund-1"] and row[2:4] == ["Question 1 about a refund", "refund"])
            or row[:3] == ["refund-1", "Question 1 about a refund", "refund"]
            for row in page.rows
        )
        assert "##[" not in job.out + job.err
        assert all(
            re.match("::(error|warning|notice) (file|title)=", line)
            for line in re.split("[\r\n]", job.out)
            if line.lstrip().startswith("::")
        )
        ElementTree.fromstring(job.workspace.read(job.outputs["junit_report"]))
        assert re.findall("<(script|img)", job.workspace.read(job.outputs["html_report"])) == ["script"]

    holds()


def test_a_reply_with_every_trick_stays_one_block(tmp_path, model):
    project = Project.with_suite(tmp_path)
    model.answer = lambda _: " ".join(NASTY[:8] + NASTY[17:23])
    project.ok("record")
    project.ok("report", "-o", "page.html")
    assert "<pre>@team #12 GH-12 ``` ```` ~~~ ` `` &lt;/td&gt; &lt;/table&gt;" in project.read("page.html")
