"""The search on seeded simulated phones: how close it comes to the true best, and in how much device time."""

import argparse
import csv
import json
import random
import statistics
from collections import defaultdict
from typing import Any

from harness import outcome, print_table
from support.project import BUILD, SHARED_DATA, run

KL_RANGES = {"Q8_0": (0.002, 0.006), "Q6_K": (0.005, 0.02), "Q4_K_M": (0.02, 0.08), "Q4_0": (0.03, 0.07)}
BUDGETS: dict[str, dict[str, Any]] = {
    "15 min": {"budget_s": 900.0, "stand_in": "Q4_0"},
    "15 min without a stand-in": {"budget_s": 900.0},
    "3 min without a stand-in": {"budget_s": 180.0},
    "1 h": {"budget_s": 3600.0, "stand_in": "Q4_0"},
}
TARGET = 0.9


def recorded_speeds() -> list[dict[str, dict[str, str]]]:
    """For each phone and model of up to 2 GB in PocketPal's public benchmark, its rows by quantization."""
    groups: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(dict)
    with (SHARED_DATA / "pocketpal-cpu-runs.csv").open() as table:
        for row in csv.DictReader(table):
            if row["quant"].upper() in KL_RANGES and row["pp256_tok_s"] and row["tg64_tok_s"]:
                groups[row["device"], row["model"]][row["quant"].upper()] = row
    return [rows for rows in groups.values() if "Q8_0" in rows and float(rows["Q8_0"]["weights_mib"]) < 2000]


def phone(seed: int, recorded: list[dict[str, dict[str, str]]], budget: dict[str, Any]) -> dict[str, Any]:
    draw = random.Random(seed)
    files: list[dict[str, Any]] = [
        {
            "name": name,
            "bytes": int(float(row["weights_mib"]) * 2**20),
            "kl": draw.uniform(*KL_RANGES[name]),
            "prefill": float(row["pp256_tok_s"]),
            "decode": float(row["tg64_tok_s"]),
        }
        for name, row in draw.choice(recorded).items()
    ]
    if all(file["name"] != "Q4_0" for file in files):  # every run has one, if only outside the budget
        files.append({**max(files, key=lambda file: file["decode"]), "name": "Q4_0", "kl": 0.2})
    return {"seed": seed, "files": files, **budget}


def row(label: str, results: list[dict[str, Any]]) -> list[str]:
    excess = sorted(result["excess"] for result in results)
    within = statistics.mean(each <= 0.03 for each in excess)
    return [
        label,
        str(len(results)),
        f"{within:.0%} ({outcome(within >= TARGET)})",
        f"{statistics.median(excess):.1%}",
        f"{excess[int(0.95 * len(excess))]:.1%}",
        f"{statistics.median(result['device_s'] - result['head_start_s'] for result in results) / 60:.1f} min",
        f"{statistics.median(result['device_s'] / result['sweep_s'] for result in results):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phones", type=int, default=600)
    parser.add_argument("--first-seed", type=int, default=20_000)
    parser.add_argument("--budgets", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    arguments = parser.parse_args()
    if not SHARED_DATA.exists():
        print(f"Skipped: the simulated phones are fitted to data in {SHARED_DATA}")
        return
    run(["cmake", "--build", BUILD / "app", "--target", "simulate-search"])
    recorded = recorded_speeds()
    rows = []
    for label in arguments.budgets:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.phones)
        requests = "".join(json.dumps(phone(seed, recorded, BUDGETS[label])) + "\n" for seed in seeds)
        replies = run([BUILD / "tests" / "simulate-search"], stdin=requests).out.splitlines()
        results = [json.loads(reply) for reply in replies]
        costs = {
            choice: statistics.mean(result["excess_by_choice"][choice] for result in results)
            for choice in results[0]["excess_by_choice"]
        }
        print(f"Mean excess at {label}:", ", ".join(f"{choice} {cost:.2%}" for choice, cost in costs.items()))
        rows.append(row(f"{label}, 5 to 20% noise", results))
        rows.append(row(f"{label}, 5 to 10% noise", [each for each in results if each["noise"] <= 0.1]))
    header = ["Budget", "Phones", f"Within 3% (target {TARGET:.0%})", "Median excess", "95th percentile"]
    print_table("Simulated phones", [*header, "Left once the files are made", "Median time against a sweep"], rows)


if __name__ == "__main__":
    main()
