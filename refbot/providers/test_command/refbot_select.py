"""A pytest plugin that keeps only the tests that REFBOT_TESTS names. It runs under the project's own Python."""

import os
from pathlib import Path
from typing import Any


def pytest_collection_modifyitems(items: list[Any]) -> None:
    wanted = set(Path(os.environ["REFBOT_TESTS"]).read_text(encoding="utf-8").split("\n"))
    kept = [item for item in items if _name_in_results(item.nodeid) in wanted]
    if len(kept) >= len(wanted - {""}):  # Otherwise the results name the tests in another way, so all must run.
        items[:] = kept


def _name_in_results(node: str) -> str:
    address, bracket, parameters = node.partition("[")
    file, *classes, function = address.split("::") if "::" in address else ["", address]
    return f"{'.'.join([file.removesuffix('.py').replace('/', '.'), *classes])}::{function}{bracket}{parameters}"
