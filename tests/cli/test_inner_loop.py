"""Looking at one case, asking the failing ones again, and choosing between prompts and models."""

import itertools
import os
import pty
from contextlib import suppress

import pytest

from tests.support.model import always_delivery, sorts
from tests.support.project import PROMPT, RULE, TARGET, WORSE

JUDGE = f"  - {{name: kind, type: judge, rubric: Be kind, target: {{provider: openai, model: j, {TARGET}}}}}\n"
KEY = "sk-" + "a1" * 20


def test_show_gives_the_whole_reply_and_reason_with_no_call(project, model):
    reply, reason = f"\x1b[31m {KEY} {'long ' * 200}END", f"{'rude ' * 200}STOP"
    model.answer = lambda text: f'{{"reason": "{reason}", "verdict": "fail"}}' if "You grade" in text else reply
    project.edit("refbot.yml", "aggregates:", JUDGE + "aggregates:")
    assert project.refbot("show", "refund-1").code == 2
    project.refbot("run", "--case", "refund-1")
    calls = model.calls
    shown = project.ok("show", "refund-1").out
    for part in ("Question 1 about a refund", "expected: refund", "\ufffd[31m [redacted] long", "END", reason):
        assert part in shown
    for flags in ((), ("--json",)):
        redacted = project.ok("show", "refund-1", "--redact", *flags).out
        assert [word for word in ("Question", "long", "rude") if word in redacted] == []
    assert model.calls == calls


def test_show_withholds_personal_data(project, model):
    model.answer = lambda _: '{"label": "ann@example.com"}'
    project.edit("refbot.yml", "aggregates:", "  - {type: no_pii}\naggregates:")
    shown = project.refbot("run", "--case", "refund-1").text + project.ok("show", "refund-1").text
    assert "it holds personal data" in shown
    assert "ann@" not in shown


@pytest.mark.slow
def test_a_case_gets_a_tally_and_a_history(project, model):
    project.worsen()
    project.promoted()
    project.commit()
    assert "holds" not in project.ok("run", "--case", "refund-1", "--json").out
    project.edit("prompt.md", WORSE, RULE)
    project.commit("Explain refunds")
    project.promoted()
    project.commit()
    fixed, added = project.ok("history", "--case", "refund-1", "--json").target["changes"]
    assert (added["change"], fixed["change"]) == ("added; fails", "now passes")
    assert [commit["subject"] for commit in fixed["commits"]] == ["Explain refunds"]
    assert "Explain refunds" not in project.ok("history", "--case", "delivery-1").out

    answers = itertools.cycle([sorts, always_delivery])
    project.append("cases.csv", "new,A note about a refund,refund,\n")
    model.answer = lambda text: next(answers)(text)
    assert "new is flaky: passed 5 of 10" in project.refbot("run", "--case", "new", "--runs", 10).out
    assert "In the reference it passed 7 of 7 runs" in project.ok("show", "refund-1").out


def test_failing_asks_only_what_fails_and_is_no_evidence(project, model):
    assert "Run `refbot run` first" in project.refbot("run", "--failing").err
    project.worsen()
    project.ok("run")
    project.edit("prompt.md", WORSE, RULE)
    assert "now passes 4 of 4 failing cases" in project.ok("run", "--failing", "--runs", 7).out
    assert "No case of triage fails" in project.ok("run", "--failing").err
    assert model.calls == 12 + 4 * 7
    assert project.refbot("promote").code != 0


def test_variants_are_ranked_and_never_stored(project, model):
    project.write({"same.md": PROMPT, "bad.md": PROMPT.replace(RULE, WORSE), "broken.md": "{{ mesage }}"})
    assert "broken.md:" in project.refbot("run", "--variant", "same.md", "--variant", "broken.md").err
    assert model.calls == 0
    for runs, beyond_noise in ((1, False), (3, True)):
        (ranking,) = project.ok("run", "--variant", "bad.md", "--runs", runs, "--json").json["rankings"]
        assert (ranking["best"], ranking["entries"][1]["beyond_noise"]) == ("prompt.md", beyond_noise)
        assert list(ranking["differing"]) == [f"refund-{n}" for n in range(1, 5)]
    assert list(project.folder.glob(".refbot/**/*.json")) == []


def test_several_targets_end_with_a_table(project):
    project.set_target("price: {input: 10, output: 0}")
    project.edit("refbot.yml", "contracts:", f"  other: {{provider: openai, model: big, {TARGET}}}\ncontracts:")
    *_, main, other, note = project.ok("run").out.splitlines()
    assert main.split()[:4] == ["main", "1.00", "12/12", "$0.012"]
    assert other.endswith("tied")
    assert note.strip() == "They pass the same cases."


def test_a_terminal_gets_a_bar_with_the_spend_and_a_table_that_reads_no_markup(project):
    project.set_target("price: {input: 10, output: 0}")
    project.write({"[bold]x.md": PROMPT})
    ours, theirs = pty.openpty()
    process = project.start("run", "--variant", "[bold]x.md", stdout=theirs, stderr=theirs, env={"COLUMNS": "120"})
    os.close(theirs)
    printed = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal with an error.
        while chunk := terminal.read(4096):
            printed += chunk
    assert process.wait() == 0
    assert "24 calls, $0.024 so far" in printed.decode()
    assert "[bold]x.md" in printed.decode().rpartition("so far")[2]


def test_a_cases_shown_input_leaves_out_its_empty_variables(project, model):
    project.write({"cases.csv": "id,message,note,expected\na,Hello,,refund\nb,Goodbye,Urgent,refund\n"})
    project.append("prompt.md", "{{ note }}")
    model.answer = lambda _: '{"label": "other"}'
    text = project.refbot("run").text
    assert (text.count("note:"), "note: Urgent" in text, "message: Hello" in text) == (1, True, True)
