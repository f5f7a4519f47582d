"""Sorts a bank customer's message with one model call."""

import csv
import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

HERE = Path(__file__).parent
LABELS = ["pin", "exchange", "delivery", "refund"]
SHAPE = {"type": "object", "properties": {"label": {"enum": LABELS}}, "required": ["label"]}


def sort(message):
    turns = [{"role": "system", "content": (HERE / "prompt.md").read_text()}]
    for label, example in csv.reader((HERE / "examples.csv").read_text().splitlines()):
        turns += [{"role": "user", "content": example}, {"role": "assistant", "content": json.dumps({"label": label})}]
    body = {
        "model": "smol",
        "messages": [*turns, {"role": "user", "content": message}],
        "temperature": 0.3,
        "response_format": {"type": "json_schema", "json_schema": {"name": "triage", "schema": SHAPE}},
    }
    url, headers = os.environ["LLM_URL"] + "/chat/completions", {"content-type": "application/json"}
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return json.loads(json.load(response)["choices"][0]["message"]["content"])["label"]
