"""`make bench`: whole processes, beside digline and the limit that latency and concurrency set."""

import argparse
import compileall
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PEER = HERE.parent / ".tools/digline"
REFBOT, DIGLINE = Path(sys.executable).with_name("refbot"), PEER / "bin/digline"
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


class Took(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(folder: Path, *commands: list[object], repeats: int = 1) -> Took:
    """The median of the repeats, each of which runs every command."""
    tries = []
    for _ in range(repeats):
        started, peak = time.perf_counter(), 0
        for command in commands:
            with tempfile.TemporaryFile() as log:
                process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
                _, process.returncode, usage = os.wait4(process.pid, 0)
                if process.returncode:
                    log.seek(0)
                    raise SystemExit(f"{command} failed: {log.read().decode()[-2000:]}")
            peak = max(peak, usage.ru_maxrss)
        tries.append(Took(time.perf_counter() - started, peak / (1e6 if sys.platform == "darwin" else 1e3)))
    return sorted(tries)[repeats // 2]


def suite(scratch: Path, cases: int) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with (folder / "cases.csv").open("w") as table:
        table.write("id,message,expected\n")
        table.writelines(f"case-{n},Message {n} is about a {LABELS[n % 4]},{LABELS[n % 4]}\n" for n in range(cases))
    for name, text in {
        "refbot.yml": SUITE,
        "prompt.md": "Sort: {{ message }}",
        "schema.json": json.dumps(SCHEMA),
    }.items():
        (folder / name).write_text(text)
    shutil.copy(HERE / "digline_suite.py", folder / "suite.py")
    return folder


def seven_times(file: Path) -> None:
    part = json.loads(file.read_text())
    file.write_text(json.dumps(part | {"runs": part["runs"] * 7}))


def replayed(folder: Path) -> Took:
    """Against a reference of seven runs, which all have the replies of one."""
    timed(folder, [REFBOT, "run", "--shard", "1/1"])
    with ProcessPoolExecutor(1) as elsewhere:  # a child's peak memory starts at its parent's
        elsewhere.submit(seven_times, next(folder.glob("refbot-parts/*.json"))).result()
    timed(folder, [REFBOT, "merge"], [REFBOT, "promote"])
    return timed(folder, [REFBOT, "check"], repeats=5)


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


def row(what: str, ours: object, beside: object, ratio: float, target: str, met: bool) -> None:
    print(f"| {what} | {ours} | {beside} | {ratio:.2f} | {target} | {'yes' if met else 'no'} |", flush=True)


def measure(scratch: Path, url: str, large: bool) -> None:
    print("| | refbot | Beside | Ratio | Target | Met |\n|---|--:|--:|--:|---|---|")
    ours, peer = (timed(scratch, [program, "--version"], repeats=11).seconds for program in (REFBOT, DIGLINE))
    row("Start-up", f"{ours:.2f} s", f"digline {peer:.2f} s", ours / peer, "under 0.5", ours < peer / 2)

    os.environ["LLM_URL"] = f"{url}/100"
    for cases, at_once, most in ((200, 32, 1.5 / 0.7), (5000, 64, 1.3)):
        limit = math.ceil(cases / at_once) * 0.1
        took = timed(suite(scratch, cases), [REFBOT, "run", "--concurrency", at_once], repeats=5)
        what, ratio = f"Live, {cases:,} cases at 100 ms, {at_once} at once", took.seconds / limit
        row(what, took, f"the limit, {limit:.1f} s", ratio, f"{most:.2f}", ratio <= most)

    os.environ["LLM_URL"] = f"{url}/0"
    for cases, most in ((100, 1), (10_000, 0.25)):
        folder = suite(scratch, cases)
        took, theirs = replayed(folder), peer_replayed(folder)
        ratio = took.seconds / theirs.seconds
        met = ratio < most and took.megabytes <= 150
        row(f"Replay and compare, {cases:,} cases", took, f"digline {theirs}", ratio, f"under {most}, in 150 MB", met)
    if large:
        tenfold = replayed(suite(scratch, 100_000))
        ratio = max(tenfold.seconds / took.seconds, tenfold.megabytes / took.megabytes)
        row("Replay and compare, 100,000 cases", tenfold, "10,000 cases", ratio, "linear: 10", ratio <= 10)

    replayed(folder := suite(scratch, 1000))
    timed(
        folder,
        [DIGLINE, "run", "--suite", "suite.py"],
        [DIGLINE, "promote", "--suite", "suite.py", "--run", "latest", "--replacing", "none"],
    )
    files = (next(folder.glob(pattern)) for pattern in (".refbot/*/references/*/*.json", ".digline/*/baselines/*.json"))
    size, peer_size = (file.stat().st_size / 1000 for file in files)
    row(
        "Reference, 1,000 cases",
        f"{size:.0f} kB",
        f"digline {peer_size:.0f} kB",
        size / peer_size,
        "under 400 kB",
        size < 400,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out 100,000 cases, which take minutes")
    large = not parser.parse_args().quick
    install_peer()
    compileall.compile_dir(HERE.parent / "refbot", quiet=1)  # as pip does for an installed package
    os.environ.pop("OPENAI_API_KEY", None)
    server = subprocess.Popen([sys.executable, HERE / "provider.py"], stdout=subprocess.PIPE, text=True)
    with server, tempfile.TemporaryDirectory() as scratch:
        try:
            measure(Path(scratch), server.stdout.readline().strip(), large)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
