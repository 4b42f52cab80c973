"""`armdyno convert` beside llama.cpp's Python converter: time, and peak anonymous memory."""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download

from harness import MODELS, medians_in_turn, outcome, print_table, time_command
from support.project import ARMDYNO, LLAMA_SOURCE

LEAST_SPEED_UP = {"360M": 3}
MOST_MEMORY_MB = {"1.7B": 400}


def peak_anonymous_mb(argv: Sequence[object]) -> float:
    """Sampled, since the kernel's own peak also counts mapped files."""
    peak_kib = 0
    with subprocess.Popen([str(word) for word in argv], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with contextlib.suppress(OSError):
                if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                    peak_kib = max(peak_kib, int(found[1]))
            time.sleep(0.002)
    if child.returncode != 0:
        raise SystemExit(f"{argv} exited with {child.returncode}")
    return peak_kib * 1024 / 1e6


def compare(size: str, rounds: int, output: Path) -> list[str]:
    folder = snapshot_download(MODELS[size], allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"])
    ours = [ARMDYNO, "convert", folder, "-o", output]
    theirs = [sys.executable, LLAMA_SOURCE / "convert_hf_to_gguf.py", folder, "--outfile", output]

    def seconds(argv: Sequence[object]) -> float:
        output.unlink(missing_ok=True)
        return time_command(argv).wall_s

    # These runs also bring the weights and Python's modules into the page cache.
    their_mb, our_mb = peak_anonymous_mb(theirs), peak_anonymous_mb(ours)
    starting = [*theirs[:2], "--help"]
    our_s, their_s, start_s = medians_in_turn([partial(seconds, each) for each in (ours, theirs, starting)], rounds)
    speed_up = (their_s - start_s) / our_s
    targets = []
    if least := LEAST_SPEED_UP.get(size):
        targets.append(f"{least}x: {outcome(speed_up >= least)}")
    if most := MOST_MEMORY_MB.get(size):
        targets.append(f"under {most} MB: {outcome(our_mb < most)}")
    figures = [
        f"{our_s:.2f} s",
        f"{their_s:.2f} s ({start_s:.2f} s starting)",
        f"{speed_up:.1f}x",
        f"{our_mb:.0f} MB",
        f"{their_mb:.0f} MB",
    ]
    return [size, *figures, "; ".join(targets)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[each for each in MODELS if each != "GPT-2"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [compare(size, arguments.rounds, Path(scratch) / "model.gguf") for size in arguments.models]
    header = [
        "Model",
        "armdyno",
        "Python converter",
        "Speed-up, start aside",
        "Anonymous memory: ours",
        "Python's",
        "Target",
    ]
    print_table("Converting, in the checkpoint's BF16", header, rows)


if __name__ == "__main__":
    main()
