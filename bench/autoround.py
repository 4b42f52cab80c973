"""Intel's AutoRound as a peer: its own GGUF export, tuned on the text that the imatrix is made from."""

import json
import sys
import sysconfig
from pathlib import Path

from harness import time_command
from peers import CONTEXT, HUMAN_TEXTS, once
from support.project import BUILD, run

VERSION = "0.16.1"
SAMPLES = 64
# Its advice for GGUF is no tuning; 50 steps is its quick recipe, in batches small enough for a CPU.
RECIPES = {"AutoRound": ["--iters", "0"], "AutoRound, 50 steps": ["--iters", "50", "--lr", "5e-3", "--batch_size", "2"]}


def _install() -> Path:
    """In an environment of its own, which borrows the tests' torch."""
    folder = BUILD / f"auto-round-{VERSION}"
    if not (folder / "bin" / "auto-round").exists():
        run([sys.executable, "-m", "venv", folder])
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))
        run([folder / "bin" / "pip", "install", "--no-compile", f"auto-round=={VERSION}", "gguf"])
    return folder / "bin" / "auto-round"


def autoround(model: str, folder: Path, kind: str, recipe: str) -> tuple[Path, float]:
    """The file, and the seconds that making it took."""
    output = folder / f"autoround-{kind}-{RECIPES[recipe][1]}"

    def make(seconds: Path) -> None:
        text, length = HUMAN_TEXTS["imatrix"](), 6 * CONTEXT
        samples = folder / "autoround.json"
        samples.write_text(json.dumps([text[start : start + length] for start in range(0, length * SAMPLES, length)]))
        data = ["--dataset", samples, "--nsamples", SAMPLES, "--seqlen", CONTEXT]
        target = ["--format", f"gguf:{kind.lower()}", "--output_dir", output, "--device_map", "cpu"]
        seconds.write_text(str(time_command([_install(), "--model", model, *data, *target, *RECIPES[recipe]]).wall_s))

    seconds = once(output.with_suffix(".txt"), make)
    return next(output.rglob("*.gguf")), float(seconds.read_text())
