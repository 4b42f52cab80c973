"""What every benchmark shares: timing whole processes in turn, and printing tables."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from support.project import GPT2, GRANITE_350M, SMOLLM2_1_7B, SMOLLM2_135M, SMOLLM2_360M

MODELS = {"135M": SMOLLM2_135M, "360M": SMOLLM2_360M, "1.7B": SMOLLM2_1_7B, "Granite": GRANITE_350M, "GPT-2": GPT2}


@dataclass
class Timing:
    wall_s: float
    cpu_s: float
    peak_rss_bytes: int


def time_command(argv: Sequence[object], env: Mapping[str, object] | None = None, expect: int = 0) -> Timing:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in argv],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != expect:
            output.seek(0)
            raise SystemExit(
                f"{argv} exited with {process.returncode}\n{output.read()[-3000:].decode(errors='replace')}"
            )
    return Timing(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def medians_in_turn(contenders: Sequence[Callable[[], float]], rounds: int = 3) -> list[float]:
    """Each contender's median figure, taken in turn so that drift in the machine hits them alike."""
    figures = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def add_model_options(parser: argparse.ArgumentParser, default: list[str]) -> None:
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=default)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep what is made here, and reuse what is there")


def for_each_model(parser: argparse.ArgumentParser, compare: Callable[[str, argparse.Namespace, Path], None]) -> None:
    """Each model gets a folder, with armdyno's cache in it. Unless kept, it is freed before the next needs the disk."""
    add_model_options(parser, ["135M"])
    options = parser.parse_args()
    for size in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / size
            folder.mkdir(parents=True, exist_ok=True)
            os.environ["ARMDYNO_CACHE"] = str(folder / "cache")
            compare(size, options, folder)


def model_name(size: str) -> str:
    return MODELS[size].partition("/")[2]


def outcome(met: bool) -> str:
    return "met" if met else "MISSED"


def agreement_row(label: str, prefill_ratios: Sequence[float], decode_ratios: Sequence[float]) -> list[str]:
    prefill, decode = statistics.median(prefill_ratios), statistics.median(decode_ratios)
    agrees = all(abs(ratio - 1) <= 0.1 for ratio in (prefill, decode))
    return [label, f"prefill {prefill:.2f}x, decode {decode:.2f}x", f"within 10% ({outcome(agrees)})"]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)$", info, re.MULTILINE)
    vectors = ", AVX-512" if " avx512f " in info else ""
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores{vectors}"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title} ({cpu_name()})\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
