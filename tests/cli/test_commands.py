import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from refbot.cli.main import refbot
from tests.support.actions import Repository
from tests.support.project import ROOT, Project


def test_every_commands_help_has_an_example(tmp_path):
    listed = re.findall(r"^  ([a-z]+)  ", Project(tmp_path).ok("--help").out, re.MULTILINE)
    assert sorted(listed) == sorted(refbot.commands)
    for name in refbot.commands:
        assert re.search(rf"Examples?:\n.*refbot {name}", Project(tmp_path).ok(name, "--help").out)


def test_the_demo_passes_one_edit_blocks_another_and_names_its_model(tmp_path):
    project = Project(tmp_path)
    told = project.ok("demo").text
    assert "recorded from SmolLM2-135M-Instruct" in told
    assert "exits 0: ✓ triage improved: accuracy 0.63 → 0.75: 1 fixed, 0 broke" in told
    assert "exits 1: ✗ triage got worse: accuracy 0.63 → 0.28: 0 fixed, 11 broke" in told
    assert "Blocks the merge" in project.read("refbot-demo.html")


@pytest.mark.parametrize("name", ["triage", "tools", "judged"])
def test_an_example_passes_offline(name):
    assert Project(ROOT).ok("check", "--suite", f"examples/{name}", "--json").json["verdict"] == "unchanged"


@pytest.mark.slow
def test_the_example_app_passes_offline_and_its_edits_are_caught(tmp_path, github, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("LLM_URL", raising=False)
    project = Project(shutil.copytree(ROOT / "examples/app", tmp_path / "app"))
    project.git("init", "-b", "main")
    project.commit()
    assert project.ok("check", "--json").json["verdict"] == "unchanged"

    repo = Repository(project, github.forge)
    repo.branch("bug")
    project.edit("app.py", '["label"], "draft"', '["label"][:3], "draft"')
    number = repo.open_pull()
    assert repo.on_pull(number).code == 1
    report = repo.report(number)
    assert "3 of 3 broken cases are `refund` answered as `ref`" in report
    assert re.findall(r"^- (\S+-\d+) ", report, re.MULTILINE) == ["refund-02", "refund-03", "refund-04"]
    assert "**Next:** fix the cause. If that changes a request, run" in report

    project.git("checkout", "main", "app.py")
    project.edit("app.py", "one short sentence", "a long letter")
    repo.push()
    assert repo.on_pull(number).code == 2
    edit = "- You answer bank customers in one\n- short sentence.\n+ You answer bank customers in a long\n+ letter."
    assert edit in repo.report(number)


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_colour_unless_told_otherwise(guarded, no_color):
    guarded.worsen()
    ours, theirs = pty.openpty()
    process = guarded.start("run", env={"NO_COLOR": no_color}, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    assert (process.wait(), b"12/12" in shown, b"\x1b[31m" in shown) == (1, True, not no_color)


def test_the_dashboard_is_served_read_only(guarded):
    process = guarded.start("dashboard", "--serve", "--port", 0)
    try:
        with httpx.Client(base_url=re.search(r"http://\S+", process.stdout.readline())[0], trust_env=False) as client:
            served = client.get("/api/dashboard/baselines").json()
            assert served["targets"] == guarded.ok("status", "--json").json["targets"]
            assert served["posture"] == "Healthy"
            assert "Trusted reference" in client.get("/").text
            refused = (client.post("/"), client.get("/refbot.yml"), client.get("/", headers={"host": "other.test"}))
            assert [response.status_code for response in refused] == [405, 404, 403]
    finally:
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("", 0)


# Ctrl-C at the worst moment: as the main thread wakes another, before it has noted that it did.
INTERRUPT_A_WAKE_UP = """\
import sys
def watch(frame, event, function):
    if frame.f_code.co_name == "stop":
        sys.setprofile(None)
    elif event == "c_return" and (frame.f_code.co_name, function.__name__) == ("notify", "release"):
        raise KeyboardInterrupt
sys.setprofile(watch)
"""


def test_ctrl_c_ends_the_dashboard_as_it_accepts_a_connection(project):
    project.write({"hook/sitecustomize.py": INTERRUPT_A_WAKE_UP})
    process = project.start("dashboard", "--serve", "--port", 0, env={"PYTHONPATH": "hook"})
    try:
        url = re.search(r"http://\S+", process.stdout.readline())[0]
        assert httpx.get(f"{url}none", trust_env=False, timeout=30).status_code == 404
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 0)
    finally:
        process.kill()


def test_the_dashboard_names_a_port_that_is_taken(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = project.refbot("dashboard", "--serve", "--port", taken.getsockname()[1])
    assert (result.code, "Choose another with `--port`" in result.text) == (64, True)


def test_the_report_says_what_was_tested_and_can_be_redacted(guarded):
    guarded.worsen()
    guarded.commit()
    guarded.ok("record")
    guarded.refbot("run")
    guarded.ok("report")
    guarded.ok("report", "--redact", "-o", "redacted.html")
    whole, redacted = guarded.read("refbot-report.html"), guarded.read("redacted.html")
    for fact in ("got worse", guarded.git("rev-parse", "HEAD")[:7], "tiny-1", "triage, live", "delivery-8"):
        assert (fact in whole, fact in redacted) == (True, True)
    for private in ("Question 1", "Anything about"):
        assert (private in whole, private in redacted) == (True, False)


def test_an_edit_inside_a_long_paragraph_is_shown_without_the_rest(project):
    filler = " ".join(f"Rule number {n} applies." for n in range(99))
    project.edit("prompt.md", "Sort the message.", f"{filler} Be kind. {filler}")
    project.promoted(3)
    project.edit("prompt.md", "Be kind.", "Be firm.")
    left = [line.partition("│")[0].rstrip() for line in project.refbot("check").out.split("\n") if "│" in line]
    assert [line for line in left[1:] if line] == [
        "  Rule number 98 applies.",
        "- Be kind.",
        "+ Be firm.",
        "  Rule number 0 applies.",
    ]


def test_asking_for_help_loads_no_heavy_library():
    probe = "import sys, refbot.cli.main; print(sorted({'pydantic', 'httpx', 'jinja2', 'github'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, cwd=ROOT).stdout == "[]\n"
