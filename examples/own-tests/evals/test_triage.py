"""Ordinary pytest evals. The model is small, so some always fail and some are flaky."""

import csv
from pathlib import Path

import pytest
from support.triage import sort

ROWS = list(csv.DictReader(Path(__file__).with_name("messages.csv").read_text().splitlines()))


@pytest.mark.parametrize("row", ROWS, ids=[row["id"] for row in ROWS])
def test_label(row):
    assert sort(row["message"]) == row["expected"]
