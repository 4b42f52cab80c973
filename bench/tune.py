"""`tune --quick` from an empty cache, its repeat, its host stages beside a busy program, and the small commands."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from harness import MODELS, for_each_model, model_name, outcome, print_table, time_command
from support.project import ARMDYNO

SMALL_COMMANDS = ["--version", "devices", "clean --device local"]
MOST_SLOWDOWN = 2.5


def host_seconds(size: str, folder: Path) -> float:
    """Of a quick run from an empty cache, all but its time on the device."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [ARMDYNO, "tune", MODELS[size], "--quick", "--budget", "1s", "--device", "local", "--out", scratch]
        wall_s = time_command(command, {"ARMDYNO_CACHE": Path(scratch) / "cache"}).wall_s
        (device,) = json.loads((Path(scratch) / "results.json").read_text())["devices"]
    return wall_s - float(device["device_time_s"])


def beside_a_busy_program(size: str, folder: Path) -> None:
    alone = host_seconds(size, folder)
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
        try:
            shared = host_seconds(size, folder)
        finally:
            busy.kill()
    row = [f"{alone:.0f} s", f"{shared:.0f} s", f"{shared / alone:.2f}x ({outcome(shared <= MOST_SLOWDOWN * alone)})"]
    header = ["Alone", "Beside a busy program", f"Ratio (at most {MOST_SLOWDOWN}x)"]
    print_table(f"{model_name(size)}: the host's stages", header, [row])


def compare(size: str, _options: argparse.Namespace, folder: Path) -> None:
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
    beside_a_busy_program(size, folder)


def main() -> None:
    for_each_model(argparse.ArgumentParser(description=__doc__), compare)


if __name__ == "__main__":
    main()
