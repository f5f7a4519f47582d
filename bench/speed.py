"""`make bench`: times whole processes, beside digline and the limit that latency sets."""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent
PEER = HERE.parent / ".tools/digline"
REFBOT, DIGLINE = HERE.parent / ".tools/today/bin/refbot", PEER / "bin/digline"
EARLIER = HERE.parent / ".tools/earlier/bin/refbot"
LABELS = ("pin", "exchange", "delivery", "refund")
SCHEMA = {"type": "object", "properties": {"label": {"enum": LABELS}}, "required": ["label"]}
SUITE = """\
name: bench
prompt: prompt.md
cases: cases.csv
targets:
  main: {provider: openai, model: gpt-4o-mini, base_url: "${LLM_URL}"}
checks:
  - {name: signed, type: contains, value: Acme Support}
  - {name: shape, type: json_schema, schema: schema.json}
  - {name: label, type: equals, path: $.label, value: "{{ expected }}"}
"""
JUDGE = """\
  - type: judge
    rubric: The reply is polite.
    target: {provider: openai, model: gpt-4o, base_url: "${LLM_URL}"}
"""
LONG_PROMPT = "Answer at length.\n" + "".join(f"Rule {n:03}: be brief, kind and exact.\n" for n in range(110))
Command = list[object]


class Took(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(folder: Path, *commands: Command, repeats: int = 1) -> Took:
    """Return the median of the repeats, each of which runs every command."""
    tries = []
    for _ in range(repeats):
        started, peak, cpu = time.perf_counter(), 0, 0.0
        for command in commands:
            with tempfile.TemporaryFile() as log:
                process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
                _, process.returncode, usage = os.wait4(process.pid, 0)
                if process.returncode:
                    log.seek(0)
                    raise SystemExit(f"{command} failed: {log.read().decode()[-2000:]}")
            peak, cpu = max(peak, usage.ru_maxrss), cpu + usage.ru_utime + usage.ru_stime
        tries.append(Took(time.perf_counter() - started, peak / (1e6 if sys.platform == "darwin" else 1e3), cpu))
    return sorted(tries)[repeats // 2]


def in_turns(*jobs: tuple[Path, Command], repeats: int) -> list[Took]:
    """Return each job's median. The jobs take turns, so that a slow minute costs them all alike."""
    rounds = [[timed(folder, command) for folder, command in jobs] for _ in range(repeats)]
    return [Took(*map(median, zip(*tries, strict=True))) for tries in zip(*rounds, strict=True)]


def suite(scratch: Path, cases: int, *, realistic: bool = False) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with (folder / "cases.csv").open("w") as table:
        table.write("id,message,expected\n")
        table.writelines(f"case-{n},Message {n} is about a {LABELS[n % 4]},{LABELS[n % 4]}\n" for n in range(cases))
    for name, text in {
        "refbot.yml": SUITE + (JUDGE if realistic else ""),
        "prompt.md": (LONG_PROMPT if realistic else "") + "Sort: {{ message }}",
        "schema.json": json.dumps(SCHEMA),
    }.items():
        (folder / name).write_text(text)
    shutil.copy(HERE / "digline_suite.py", folder / "suite.py")
    return folder


def seven_times(file: Path) -> None:
    part = json.loads(file.read_text())
    file.write_text(json.dumps(part | {"runs": part["runs"] * 7}))


def promoted(folder: Path) -> tuple[Path, Command]:
    """Make a reference of seven runs, which all have the replies of one. Return the job that replays it."""
    timed(folder, [REFBOT, "run", "--shard", "1/1"])
    with ProcessPoolExecutor(1) as elsewhere:  # a child's peak memory starts at its parent's
        elsewhere.submit(seven_times, next(folder.glob("refbot-parts/*.json"))).result()
    timed(folder, [REFBOT, "merge"], [REFBOT, "promote"])
    return folder, [REFBOT, "check"]


def peer_replayed(folder: Path) -> Took:
    latest = ["--suite", "suite.py", "--run", "latest"]
    timed(folder, [DIGLINE, "run", *latest[:2]], [DIGLINE, "promote", *latest, "--replacing", "none"])
    source = next(folder.glob(".digline/bench/runs/**/*.json")).stem
    return timed(folder, [DIGLINE, "rejudge", *latest[:3], source], [DIGLINE, "compare", *latest], repeats=3)


def install_peer() -> None:
    if not DIGLINE.exists():
        python = os.environ.get("PEER_PYTHON") or shutil.which("python3.12")
        if not python or subprocess.run([python, "-m", "venv", PEER]).returncode:
            raise SystemExit("digline needs Python 3.12. Put python3.12 on the PATH, or name one in PEER_PYTHON.")
        subprocess.run([PEER / "bin/pip", "install", "--quiet", "digline==0.34.0"], check=True)


def install(program: Path, package: str) -> None:
    """Install refbot as a user would, into a new virtual environment."""
    subprocess.run([sys.executable, "-m", "venv", "--clear", program.parents[1]], check=True)
    subprocess.run([program.with_name("pip"), "install", "--quiet", package], check=True)


def row(what: str, ours: object, beside: object, ratio: float, most: float) -> None:
    met = "yes" if round(ratio, 2) <= most else "no"
    print(f"| {what} | {ours} | {beside} | {ratio:.2f} | {most:g} | {met} |", flush=True)


def measure_start(scratch: Path, _url: str) -> None:
    programs = [REFBOT, DIGLINE, *([EARLIER] if EARLIER.exists() else [])]
    ours, peer, *earlier = (
        one.seconds for one in in_turns(*((scratch, [p, "--version"]) for p in programs), repeats=21)
    )
    row("Start-up", f"{ours:.2f} s", f"digline {peer:.2f} s", ours / peer, 0.5)
    for seconds in earlier:
        row("Start-up", f"{ours:.3f} s", f"the other commit {seconds:.3f} s", ours / seconds, 1)


def measure_live(scratch: Path, url: str) -> None:
    os.environ["LLM_URL"] = f"{url}/100"
    cases, at_once = 5000, 64
    limit = math.ceil(cases / at_once) * 0.1
    took = timed(suite(scratch, cases), [REFBOT, "run", "--concurrency", at_once], repeats=5)
    row(
        f"Live, {cases:,} cases at 100 ms, {at_once} at once",
        took,
        f"the limit, {limit:.1f} s",
        took.seconds / limit,
        1.25,
    )


def measure_replay(scratch: Path, url: str) -> None:
    os.environ["LLM_URL"] = f"{url}/0"
    for cases, most in ((100, 1), (10_000, 0.1)):
        folder, check = promoted(suite(scratch, cases))
        took, theirs = timed(folder, check, repeats=11), peer_replayed(folder)
        row(f"Replay and compare, {cases:,} cases", took, f"digline {theirs}", took.seconds / theirs.seconds, most)
    row("Memory for that replay", f"{took.megabytes:.0f} MB", "the limit, 150 MB", took.megabytes / 150, 1)


def measure_growth(scratch: Path, url: str) -> None:
    os.environ["LLM_URL"] = f"{url}/0"
    sizes = (300, 3000, 30_000)
    results = in_turns(*[promoted(suite(scratch, cases, realistic=True)) for cases in sizes], repeats=3)
    for (fewer, smaller), (cases, took) in pairwise(zip(sizes, results, strict=True)):
        ratio = max(took.seconds / smaller.seconds, took.megabytes / smaller.megabytes)
        row(f"Realistic replay, {cases:,} cases", took, f"{fewer:,} cases, {smaller}", ratio, 10)


def measure_sizes(scratch: Path, url: str) -> None:
    os.environ["LLM_URL"] = f"{url}/0"
    folder, _ = promoted(suite(scratch, 1000))
    promote = [DIGLINE, "promote", "--suite", "suite.py", "--run", "latest", "--replacing", "none"]
    timed(folder, [DIGLINE, "run", "--suite", "suite.py"], promote)
    files = (next(folder.glob(pattern)) for pattern in (".refbot/*/references/*/*.json", ".digline/*/baselines/*.json"))
    size, peer_size = (file.stat().st_size / 1000 for file in files)
    row("Reference, 1,000 cases", f"{size:.0f} kB", f"digline {peer_size:.0f} kB", size / peer_size, 0.42)

    packages = next(REFBOT.parents[1].glob("lib/*/site-packages"))
    own = [one for one in packages.iterdir() if not re.match(r"pip\b|setuptools|pkg_resources", one.name)]
    megabytes = sum(file.stat().st_size for one in own for file in (one, *one.rglob("*")) if file.is_file()) / 1e6
    row("An install, without pip", f"{megabytes:.0f} MB", "the limit, 120 MB", megabytes / 120, 1)


def measure_tests(scratch: Path, _url: str) -> None:
    """Time `check` on the stored results of two sides, and reading one file of results, beside pytest itself."""
    folder, tests = Path(tempfile.mkdtemp(dir=scratch)), 20_000
    (folder / "test_empty.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(tests)))
    theirs = timed(folder, [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=made.xml"])
    target = "{provider: tests, run: [cp, made.xml, '{results}']}"
    (folder / "refbot.yml").write_text(f"name: bench\ntargets:\n  main: {target}\ndepends: [prompt.md]\n")
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.test"]
    (folder / "prompt.md").write_text("old")
    timed(folder, [*git, "init"], [REFBOT, "record"], [*git, "add", "-A"], [*git, "commit", "-m", "Start"])
    (folder / "prompt.md").write_text("new")
    timed(folder, [REFBOT, "record", "--base", "HEAD"])
    for what, command in (("Read", ["run"]), ("Compare two sides of", ["check", "--base", "HEAD"])):
        took = timed(folder, [REFBOT, *command], repeats=5)
        row(f"{what} {tests:,} test results", took, f"pytest {theirs}", took.seconds / theirs.seconds, 0.1)


def measure_install(scratch: Path, _url: str) -> None:
    """Compare the CPU time of the host action's first start with that of pipx, both with empty caches."""
    tools = Path(tempfile.mkdtemp(dir=scratch))
    install(tools / "pipx/bin/pipx", "pipx")
    caches = [
        f"{name}={tools / name}"
        for name in ("RUNNER_TEMP", "UV_CACHE_DIR", "PIP_CACHE_DIR", "PIPX_HOME", "PIPX_BIN_DIR")
    ]
    ours = timed(scratch, ["env", *caches, "bash", HERE.parent / "host/run", "--version"]).cpu_seconds
    theirs = timed(scratch, ["env", *caches, tools / "pipx/bin/pipx", "install", HERE.parent]).cpu_seconds
    row("CPU for the host action's install", f"{ours:.1f} s", f"pipx {theirs:.1f} s", ours / theirs, 0.33)


def measure_logs(scratch: Path, _url: str) -> None:
    results = []
    for requests in (1000, 10_000):
        folder = suite(scratch, 10)
        turns = (
            [{"role": "user", "content": f"Sort: Where is order {n}? " + "I waited. " * 100}] for n in range(requests)
        )
        with (folder / "log.jsonl").open("w") as log:
            log.writelines(json.dumps({"model": "m", "messages": one}) + "\n" for one in turns)
        results.append(timed(folder, [REFBOT, "add", "--from", "log.jsonl"]))
    few, many = results
    ratio = max(many.seconds / few.seconds, many.megabytes / few.megabytes)
    row("Add 10,000 logged requests", many, f"1,000 requests, {few}", ratio, 10)


PARTS = {
    "start": measure_start,
    "live": measure_live,
    "replay": measure_replay,
    "growth": measure_growth,
    "sizes": measure_sizes,
    "tests": measure_tests,
    "logs": measure_logs,
    "install": measure_install,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="measure only this part; can be repeated")
    parser.add_argument("--against", metavar="COMMIT", help="also compare start-up with this commit's")
    arguments = parser.parse_args()
    names = arguments.only or PARTS
    install_peer()
    shutil.rmtree(EARLIER.parents[1], ignore_errors=True)
    if arguments.against:
        install(EARLIER, f"git+{HERE.parent.as_uri()}@{arguments.against}")
    install(REFBOT, str(HERE.parent))
    for name in ("OPENAI_API_KEY", "PYTHONPATH"):
        os.environ.pop(name, None)
    server = subprocess.Popen([sys.executable, HERE / "provider.py"], stdout=subprocess.PIPE, text=True)
    with server, tempfile.TemporaryDirectory() as scratch:
        try:
            url = server.stdout.readline().strip()
            print("| | refbot | Compared with | Ratio | Goal, at most | Met |\n|---|--:|--:|--:|--:|---|")
            for name in names:
                PARTS[name](Path(scratch), url)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
