"""The benchmark's suite as digline takes it: the same cases, provider and three checks."""

import csv
import json
import os
import urllib.request
from pathlib import Path

from digline.core import Contains, Equals, JsonSchema
from digline.run import Case, Response, Suite


def target(case):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": case.vars["message"]}]}
    with urllib.request.urlopen(f"{os.environ['LLM_URL']}/chat/completions", json.dumps(body).encode()) as response:
        return Response(output=json.load(response)["choices"][0]["message"]["content"])


suite = Suite(
    tenant="bench",
    environment="bench",
    name="bench",
    record_responses=True,
    assertions=[
        Contains(needle="Acme Support"),
        JsonSchema(schema=json.loads(Path("schema.json").read_text())),
        Equals(),
    ],
    cases=[
        Case(id=row["id"], vars=row, expected=json.dumps({"label": row["expected"], "by": "Acme Support"}))
        for row in csv.DictReader(Path("cases.csv").read_text().splitlines())
    ],
)
