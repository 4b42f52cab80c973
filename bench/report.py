"""`armdyno report` on 1 run and on 100, beside Python merely parsing the same files, and the page in Chromium."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import medians_in_turn, outcome, print_table, time_command
from support.browser import open_page
from support.project import ARMDYNO
from support.runs import PHONE, write_run

PARSE_ONLY = "import json, sys\nfor run in sys.argv[1:]: json.load(open(run + '/results.json'))"
TARGET_S = 2


def open_s(page: Path) -> float:
    browser = open_page("about:blank")
    start = time.perf_counter()
    browser.get(page.as_uri())
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    return time.perf_counter() - start


def measure(runs: list[Path], out: Path) -> list[object]:
    command = [ARMDYNO, "report", *runs, "--out", out]
    peak_bytes = time_command(command).peak_rss_bytes
    ours, peer, opening = medians_in_turn(
        [
            lambda: time_command(command).wall_s,
            lambda: time_command([sys.executable, "-c", PARSE_ONLY, *runs]).wall_s,
            lambda: open_s(out / "index.html"),
        ]
    )
    return [
        len(runs),
        f"{sum((run / 'results.json').stat().st_size for run in runs) / 1e6:.1f} MB",
        f"{ours:.3f} s",
        f"{peer:.3f} s",
        f"{ours / peer:.2f}",
        f"{peak_bytes / 1e6:.0f} MB",
        f"{(out / 'index.html').stat().st_size / 1e6:.2f} MB",
        f"{opening:.2f} s",
        outcome(max(ours, opening) < TARGET_S),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 100], help="how many runs a report holds")
    parser.add_argument("--screened", type=int, default=100, help="screened trials in each run, beside 8 others")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = [
            write_run(folder / f"run{i}", devices=[PHONE], screened=options.screened, model=f"Model {i}")
            for i in range(max(options.runs))
        ]
        rows = [measure(runs[:count], folder / "report") for count in options.runs]
    header = ["Runs", "Input", "armdyno report", "Python's json.load", "Time ratio", "Peak memory", "Page"]
    header += ["Opens in Chromium", f"Each under {TARGET_S} s"]
    print_table(f"Reports of made-up runs with {options.screened + 8} trials each", header, rows)


if __name__ == "__main__":
    main()
