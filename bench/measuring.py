"""Whether `bench` can be trusted: agreement with llama-bench, ties with a copy, and a small real difference."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

from harness import agreement_row, outcome, print_table
from peers import THREADS, llama_quantize
from support.project import PEERS, SMOLLM2_135M, armdyno, run


def widest_build() -> str:
    local = next(each for each in armdyno("devices", "--json").json["devices"] if each["serial"] == "local")
    return str([build for build in local["builds"] if "kleidiai" not in build][-1])


def bench(*arguments: object) -> Any:
    options = ["--device", "local", "--build", widest_build(), "--threads", THREADS, "--json"]
    return armdyno("bench", *arguments, *options).json


def llama_bench_speed(gguf: Path, *options: object) -> float:
    common = ["-m", gguf, "-t", THREADS, "-fa", "on", "-r", 3, "-o", "json"]
    return float(json.loads(run([PEERS / "llama-bench", *common, *options]).out)[0]["avg_ts"])


def agreement(gguf: Path, rounds: int) -> list[str]:
    prefill, decode = [], []
    for _ in range(rounds):
        (trial,) = bench(gguf, "--budget", "20s")["trials"]
        prefill.append(trial["prefill_tok_s"] / llama_bench_speed(gguf, "-p", 256, "-n", 0))
        decode.append(trial["decode_tok_s"] / llama_bench_speed(gguf, "-p", 0, "-n", 128, "-d", 256))
    return agreement_row(f"{gguf.stem} against llama-bench", prefill, decode)


def compare(a: Path, b: Path, times: int) -> list[Any]:
    return [bench(a, b, "--prompt", 64, "--generate", 32)["comparisons"][0] for _ in range(times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        armdyno("convert", SMOLLM2_135M, "--type", "F16", "-o", folder / "f16.gguf")
        q4, q8 = (llama_quantize(folder / "f16.gguf", folder, kind) for kind in ("Q4_0", "Q8_0"))
        rows = [agreement(q4, rounds), agreement(q8, rounds)]

        ties = sum(each["verdict"] == "tie" for each in compare(q4, Path(shutil.copy(q4, folder / "copy.gguf")), 20))
        rows.append(["A file against its copy", f"{ties} ties in 20", f"19 ({outcome(ties >= 19)})"])

        # Three of the thirty layers are about a tenth of the work.
        pruned = folder / "pruned.gguf"
        run([PEERS / "llama-quantize", "--prune-layers", "10,11,12", folder / "f16.gguf", pruned, "Q4_0"])
        results = compare(pruned, q4, 5)
        found = sum(each["verdict"] == "faster" for each in results)
        lead = statistics.median(each["value"] for each in results)
        rows.append(
            ["27 layers against 30", f"faster in {found} of 5, by {lead:.2f}x", f"found ({outcome(found == 5)})"]
        )
    print_table("Measuring SmolLM2-135M", ["Check", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
