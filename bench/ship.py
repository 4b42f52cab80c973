"""Does an app built from a run's ship folder, in a Debug project, reach the speed that the run reported?"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from harness import outcome, print_table
from support.project import SMOLLM2_135M, armdyno
from support.ship_app import build_app, run_app

LEAST_SHARE = 0.9


def rows_for(run_folder: Path, turns: int) -> list[list[object]]:
    run = json.loads((run_folder / "results.json").read_text())
    pick = next(each for each in run["recommendation"]["devices"] if each["serial"] == "local")
    _warm_up, *timed = run_app(build_app(run_folder), run_folder, turns + 1)
    if not timed[0]["measured"]:
        raise SystemExit(f"{run_folder} was tuned on another machine")
    rows: list[list[object]] = []
    for phase in ("prefill", "decode"):
        reported = pick[f"{phase}_tok_s"]
        reached = statistics.median(turn[f"{phase}_tok_s"] for turn in timed)
        verdict = outcome(reached >= LEAST_SHARE * reported)
        speeds = [f"{reported:.1f}", f"{reached:.1f}", f"{reached / reported:.2f}x"]
        rows.append([run["model"], pick["build"], phase, *speeds, f"at least {LEAST_SHARE}x", verdict])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="runs tuned on this machine (default: tune --model now)")
    parser.add_argument("--model", default=SMOLLM2_135M)
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = options.runs or [Path(scratch) / "run"]
        if not options.runs:
            armdyno("tune", options.model, "--quick", "--device", "local", "--runtime", "c", "--out", runs[0])
        rows = [row for run_folder in runs for row in rows_for(run_folder, options.turns)]
    header = ["Model", "Build", "Phase", "Reported tok/s", "App tok/s", "Ratio", "Target", "Outcome"]
    print_table("An app built from ship/ in a Debug project", header, rows)


if __name__ == "__main__":
    main()
