"""A team's own eval script, which asks the fake model once for each test and writes JUnit XML."""

import sys

SUITE = """\
name: triage
targets:
  main: {provider: tests, run: [PYTHON, -S, evals/run.py, "{results}"]}
depends: [src/**, evals/**]
"""
APP = """\
import http.client, json, os
def label(message):
    prompt = open("src/prompt.md").read()
    server = http.client.HTTPConnection(os.environ["LLM_URL"].split("/")[2])
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt + message}]})
    server.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
    reply = json.load(server.getresponse())["choices"][0]["message"]["content"]

    return json.loads(reply)["label"]
"""
SCRIPT = """\
import os, sys
sys.path.insert(0, "src")
from app import label
only = open(os.environ["REFBOT_TESTS"]).read().split("\\n") if "REFBOT_TESTS" in os.environ else None
rows = []
for expected, count in SIZES:
    for number in range(1, count + 1):
        name, inside = f"{expected}-{number}", ""
        if only and f"evals::{name}" not in only:
            continue
        try:
            got = label(f"Question {number} about a {expected}")
            assert got == expected, f"got {got}"
        except Exception as error:
            inside = f'<failure message="{error}"/>'
        rows.append(f'<testcase classname="evals" name="{name}">{inside}</testcase>')
print("ran", len(rows))
open(sys.argv[1], "w").write(f"<testsuite>{''.join(rows)}</testsuite>")
"""
PROMPT = "Sort the message.\n\nMoney back is a refund.\n\nBe brief.\n"


def with_evals(project, refunds=4, deliveries=8):
    """Replace the project's suite with one that runs the script, and commit it."""
    project.git("rm", "-q", "prompt.md", "cases.csv")
    script = SCRIPT.replace("SIZES", repr([("refund", refunds), ("delivery", deliveries)]))
    files = {"src/app.py": APP, "src/prompt.md": PROMPT, "evals/run.py": script, ".gitignore": "__pycache__\nbuild\n"}
    project.write(files | {"refbot.yml": SUITE.replace("PYTHON", sys.executable)})
    project.commit()
    return project


def worsen(project):
    project.edit("src/prompt.md", "Money back is a refund.", "Anything about an order is delivery.")
