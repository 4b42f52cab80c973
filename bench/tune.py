"""`tune --quick` from an empty cache, its repeat, the small commands, and its host stages under load or by release."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from harness import MODELS, for_each_model, model_name, outcome, print_table, time_command
from support.project import ARMDYNO

SMALL_COMMANDS = ["--version", "devices", "clean --device local"]
MOST_SLOWDOWN = 2.5
LEAST_SPEED_UP = 2


def host_seconds(size: str, folder: Path, program: Path = ARMDYNO) -> float:
    """Of a quick run from an empty cache, all but its time on the device."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [program, "tune", MODELS[size], "--quick", "--budget", "1s", "--device", "local", "--out", scratch]
        wall_s = time_command(command, {"ARMDYNO_CACHE": Path(scratch) / "cache"}).wall_s
        (device,) = json.loads((Path(scratch) / "results.json").read_text())["devices"]
    return wall_s - float(device["device_time_s"])


def beside_a_release(size: str, folder: Path, alone: float, release: Path) -> None:
    theirs = host_seconds(size, folder, release)
    row = [f"{alone:.0f} s", f"{theirs:.0f} s", f"{theirs / alone:.2f}x ({outcome(theirs >= LEAST_SPEED_UP * alone)})"]
    header = ["This build", "The release", f"Speed-up (at least {LEAST_SPEED_UP}x)"]
    print_table(f"{model_name(size)}: the host's stages", header, [row])


def beside_a_busy_program(size: str, folder: Path, alone: float) -> None:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
        try:
            shared = host_seconds(size, folder)
        finally:
            busy.kill()
    row = [f"{alone:.0f} s", f"{shared:.0f} s", f"{shared / alone:.2f}x ({outcome(shared <= MOST_SLOWDOWN * alone)})"]
    header = ["Alone", "Beside a busy program", f"Ratio (at most {MOST_SLOWDOWN}x)"]
    print_table(f"{model_name(size)}: the host's stages", header, [row])


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        out, empty_cache = Path(scratch) / "run", {"ARMDYNO_CACHE": Path(scratch) / "cache"}
        command = [ARMDYNO, "tune", MODELS[size], "--quick", "--device", "local", "--out", out]
        first, repeat = (time_command(command, empty_cache) for _ in range(2))
        results = json.loads((out / "results.json").read_text())
        small = [f"{time_command([ARMDYNO, *each.split()], empty_cache).wall_s:.2f} s" for each in SMALL_COMMANDS]
    (pick,), (device,) = results["recommendation"]["devices"], results["devices"]
    gain = next(share for share in device["shares"] if share["factor"].startswith("instruction set"))["prefill"]
    row = [
        f"{results['recommendation']['model']}, {pick['build']}, KL {results['recommendation']['kl']:.3f}",
        f"{pick['prefill_tok_s']:.0f} / {pick['decode_tok_s']:.1f}",
        f"{gain['value']:.1f}x ({outcome(gain['value'] >= 2)})",
        f"{first.wall_s:.0f} s ({device['device_time_s']:.0f} s measuring)",
        f"{repeat.wall_s:.2f} s ({outcome(repeat.wall_s < 2)})",
    ]
    header = ["Pick", "Prefill / decode tok/s", "Prefill against plain (2x)", "Time", "Repeat (2 s)"]
    print_table(f"{model_name(size)}: tune --quick", header, [row])
    print_table(f"{model_name(size)}: small commands after that run", SMALL_COMMANDS, [small])
    alone = first.wall_s - device["device_time_s"]
    if options.release:
        beside_a_release(size, folder, alone, options.release)
    beside_a_busy_program(size, folder, alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, metavar="PROGRAM", help="armdyno 0.1.0, to time beside this build")
    for_each_model(parser, compare)


if __name__ == "__main__":
    main()
