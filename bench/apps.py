"""`make bench-apps`: how long Lane A takes on a LangGraph app, and how large an agent's recordings are."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from bench.speed import timed
from refbot.store.recordings import parse_recordings
from tests.support.frameworks import APPS, AgentModel, python_packages
from tests.support.project import cases

CASES, SIZE_CASES = 200, 10
LONG_PROMPT = "\n".join(f"Rule {number}: treat orders of kind {number} with care." for number in range(500))
SUITE = """\
name: agent
cases: cases.csv
targets:
  main: {provider: command, model: tiny, base_url: "${LLM_URL}", PROGRAM}
checks:
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
"""
ONE_CASE = """\
import asyncio, inspect, json, sys
from app import answer
result = answer(json.load(sys.stdin))
print(asyncio.run(result).model_dump_json() if inspect.isawaitable(result) else json.dumps(result))
"""


def refbot(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "refbot", *arguments]


def recorded(scratch: Path, app: str, size: int, prompt: str, *, as_function: bool) -> Path:
    """Return a new folder with an app, its cases and their recordings."""
    folder, python = Path(tempfile.mkdtemp(dir=scratch)), python_packages() / "bin/python"
    program = f"function: 'app.py:answer', python: '{python}'" if as_function else f"run: ['{python}', one_case.py]"
    shutil.copy(APPS / app, folder / "app.py")
    files = {
        "refbot.yml": SUITE.replace("PROGRAM", program),
        "cases.csv": cases(size // 2, size - size // 2),
        "prompt.md": prompt,
        "one_case.py": ONE_CASE,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    timed(folder, refbot("record", "--concurrency", 4 if as_function else 8))
    return folder


def recordings(folder: Path) -> bytes:
    return next(folder.glob(".refbot/*/recordings/*/*.jsonl")).read_bytes()


def measure_time(scratch: Path, sample: int) -> bool:
    """Print both times of Lane A, and return True if `function:` takes at most a tenth."""
    fast = recorded(scratch, "langgraph_app.py", CASES, "Sort the message.", as_function=True)
    slow = recorded(scratch, "langgraph_app.py", sample, "Sort the message.", as_function=False)
    ours = timed(fast, refbot("check"), repeats=3).seconds
    sampled = timed(slow, refbot("check")).seconds
    scaled = sampled * CASES / sample
    print(f"Lane A, {CASES} cases, with `function:`: {ours:.1f} s")
    print(f"With a process for each case: {sampled:.1f} s for {sample} cases, so {scaled:.0f} s for {CASES}")
    print(f"Ratio: {ours / scaled:.3f}; the goal is at most 0.1", flush=True)
    return ours <= scaled / 10


def measure_size(scratch: Path, app: str) -> None:
    shared = recordings(recorded(scratch, app, SIZE_CASES, LONG_PROMPT, as_function=True))
    whole = msgspec.json.Encoder().encode_lines(parse_recordings(shared, app, ""))
    sizes = f"{len(shared) / 1000:.0f} kB, or {len(whole) / 1000:.0f} kB without sharing"
    print(f"Recordings of {SIZE_CASES} cases of {app}: {sizes}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=16, help="how many cases to time with a process for each")
    options = parser.parse_args()
    os.environ.pop("OPENAI_API_KEY", None)
    with AgentModel() as provider, tempfile.TemporaryDirectory() as scratch:
        os.environ["LLM_URL"] = f"{provider.url}/v1"
        is_met = measure_time(Path(scratch), options.sample)
        for app in ("pydantic_ai_app.py", "langgraph_app.py"):
            measure_size(Path(scratch), app)
    if not is_met:
        raise SystemExit("Lane A with `function:` took more than a tenth of the time with a process for each case.")


if __name__ == "__main__":
    main()
