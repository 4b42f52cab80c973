"""A run's pick beside the best of an exhaustive llama-bench sweep, and its printed command in stock llama-server."""

import argparse
import itertools
import json
import shutil
import statistics
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness import agreement_row, medians_in_turn, outcome, print_table, time_command
from peers import THREADS, llama_quantize, llama_server
from support.project import ARMDYNO, PEERS, SMOLLM2_135M, armdyno, run

SPEEDS = {"prefill_tok_s": "prompt_per_second", "decode_tok_s": "predicted_per_second"}  # our names, and the server's


@dataclass
class Setup:
    name: str
    tools: Path
    prefill: list[object]  # llama-bench's arguments for each part
    decode: list[object]


def tools_for(build: str, folder: Path) -> Path:
    """llama.cpp's tools with one CPU backend beside them, so that they cannot pick another."""
    tools = folder / build
    if not tools.exists():
        shutil.copytree(PEERS, tools, symlinks=True, ignore=shutil.ignore_patterns("libggml-cpu-*"))
        if "plain" not in build:
            shutil.copy(PEERS / f"libggml-cpu-{build}.so", tools)
    return tools


def llama_bench(tools: Path, *options: object) -> Any:
    return json.loads(run([tools / "llama-bench", *options, "-r", 1, "-o", "json"]).out)


def turn_seconds(setup: Setup) -> float:
    prefill = llama_bench(setup.tools, *setup.prefill, "-p", 256, "-n", 0)[0]
    decode = llama_bench(setup.tools, *setup.decode, "-p", 0, "-n", 128, "-d", 256)[0]
    return float(prefill["avg_ns"] + decode["avg_ns"]) / 1e9


def sweep(files: dict[str, Path], builds: list[str], folder: Path) -> list[tuple[float, Setup]]:
    """For each file, build and shared setting, the best threads and micro-batch of each part. Fastest first."""
    threads = ",".join(str(count) for count in range(1, THREADS + 1))
    attention = [("on", "f16"), ("off", "f16"), ("on", "q8_0")]
    results = []
    for (name, gguf), build, (flash, cache), repack in itertools.product(files.items(), builds, attention, (1, 0)):
        tools = tools_for(build, folder)
        shared = ["-m", gguf, "-fa", flash, "-ctk", cache, "-ctv", cache, "--repack", repack]
        prefill, decode = (
            max(llama_bench(tools, *shared, "-t", threads, "--no-warmup", *part), key=lambda row: row["avg_ts"])
            for part in (["-p", 256, "-n", 0, "-ub", "64,128,512"], ["-p", 0, "-n", 32, "-d", 304])
        )
        setup = Setup(
            f"{name}, {build}, -fa {flash}, KV {cache}, repack {repack}",
            tools,
            [*shared, "-t", prefill["n_threads"], "-ub", prefill["n_ubatch"]],
            [*shared, "-t", decode["n_threads"]],
        )
        results.append((256 / prefill["avg_ts"] + 128 / decode["avg_ts"], setup))
    return sorted(results, key=lambda result: result[0])


def picked_setup(gguf: Path, pick: Any, folder: Path) -> Setup:
    chosen = pick["settings"]
    shared = ["-m", gguf, "-fa", "on" if chosen["flash_attention"] else "off", "-ub", chosen["ubatch"]]
    shared += ["-ctk", chosen["kv_type"], "-ctv", chosen["kv_type"], "--repack", int(chosen["repack"])]
    shared += ["--load-mode", "mmap" if chosen["mmap"] else "none"]
    tools = tools_for(pick["build"], folder)
    return Setup("the pick", tools, [*shared, "-t", chosen["batch_threads"]], [*shared, "-t", chosen["threads"]])


def speed_ratio_row(label: str, served: list[Any], others: list[Any]) -> list[str]:
    prefill, decode = ([ours[key] / other[key] for ours, other in zip(served, others, strict=True)] for key in SPEEDS)
    return agreement_row(f"The printed command in llama-server, against {label}", prefill, decode)


def served_speeds(url: str) -> dict[str, float]:
    turn = {"prompt": list(range(1000, 1256)), "n_predict": 128, "ignore_eos": True, "cache_prompt": False}
    timings = []
    for _ in range(4):
        with urllib.request.urlopen(f"{url}/completion", json.dumps(turn).encode()) as reply:
            timings.append(json.load(reply)["timings"])
    return {key: statistics.median(each[name] for each in timings[1:]) for key, name in SPEEDS.items()}


def server_rows(saved: Path, pick: Any, tools: Path) -> list[list[str]]:
    """A shared machine drifts from minute to minute. The second row, measured in turn, tells that from a bias."""
    served, checked = [], []
    with llama_server(saved / "model.gguf", pick["llama_args"], tools) as url:
        for _ in range(5):
            served.append(served_speeds(url))
            checked += armdyno("bench", "--check", saved, "--json", expect=None).json["trials"]
    return [
        speed_ratio_row("the reported speed", served, [pick] * len(served)),
        speed_ratio_row("bench --check", served, checked),
    ]


def tune_from_nothing(out: Path, cache: Path) -> None:
    command = [ARMDYNO, "tune", SMOLLM2_135M, "--device", "local", "--out", out]
    first, repeat = (time_command(command, {"ARMDYNO_CACHE": cache}) for _ in range(2))
    row = [f"{first.wall_s:.0f} s", f"{first.peak_rss_bytes / 1e9:.1f} GB", f"{repeat.wall_s:.2f} s"]
    print_table("A full tune of SmolLM2-135M", ["Time", "Peak memory", "Repeat (2 s)"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, help="a finished run of SmolLM2-135M on this machine (default: make one)")
    given = parser.parse_args().run
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        saved = given or folder / "run"
        if not given:
            tune_from_nothing(saved, folder / "cache")
        results = json.loads((saved / "results.json").read_text())
        (pick,) = results["recommendation"]["devices"]
        ours = picked_setup(saved / "model.gguf", pick, folder)
        rows = server_rows(saved, pick, ours.tools)

        armdyno("convert", SMOLLM2_135M, "--type", "F16", "-o", folder / "f16.gguf")
        files = {results["recommendation"]["model"]: saved / "model.gguf"}
        for file in results["files"]:
            if file["method"] == "stock" and file["quality"]["kl"] <= results["max_kl"]:
                files[file["name"]] = llama_quantize(folder / "f16.gguf", folder, file["name"])
        start = time.monotonic()
        swept = sweep(files, [each for each in results["devices"][0]["facts"]["builds"] if "plain" not in each], folder)
        sweep_s = time.monotonic() - start
        # The sweep's leaders owe part of their lead to luck, so they are timed again beside the pick.
        leaders = [setup for _, setup in swept[:3]]
        ours_s, *leaders_s = medians_in_turn([partial(turn_seconds, each) for each in [ours, *leaders]], rounds=7)
    excess = ours_s / min(leaders_s) - 1
    best = leaders[leaders_s.index(min(leaders_s))].name
    label = f"Turn time against the best of a {sweep_s:.0f} s sweep ({best})"
    rows.append([label, f"{excess:+.1%}", f"within 5% ({outcome(excess <= 0.05)})"])
    print_table("The pick for SmolLM2-135M", ["Check", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
