"""A suite of sixty cases whose prompt says which of them the fake model gets wrong."""

import json
import re

from tests.support.project import PROMPT, cases

HARD = [f"delivery-{number}" for number in range(1, 13)]
EASY = [f"delivery-{number}" for number in range(13, 56)]
REFUNDS = [f"refund-{number}" for number in range(1, 6)]


def obeys_the_list(text):
    number, label = re.findall(r"Question (\d+) about a (\w+)", text)[-1]
    wrong = re.findall(r"Get wrong: (.*)", text)
    is_wrong = f"{label}-{number}" in " ".join(wrong).split()
    return json.dumps({"label": "other" if is_wrong else label})


def get_wrong(project, wrong):
    project.write({"prompt.md": f"Get wrong: {' '.join(wrong)}\n{PROMPT}"})


def trade(project, fixed=0, broke=()):
    """Edit the prompt so that it fixes the first hard cases, and breaks these."""
    get_wrong(project, [*HARD[fixed:], *broke])


def set_up(project, model, gate="balance", tags=None):
    """Commit a reference in which the twelve hard cases fail. `tags` gives some cases a tag."""
    model.answer = obeys_the_list
    rows = cases(5, 55).replace(",suspended", ",tags").splitlines()
    project.write({"cases.csv": "".join(f"{row}{(tags or {}).get(row.split(',')[0], '')}\n" for row in rows)})
    project.append("refbot.yml", "promotion: {min_runs: 3}\n" + (f"gate: {gate}\n" if gate else ""))
    trade(project)
    project.promoted(3)
    project.commit()
    return project
