"""`tune --quick` from an empty cache, its repeat, and the small commands."""

import argparse
import json
import tempfile
from pathlib import Path

from harness import outcome, print_table, time_command
from support.project import ARMDYNO, SMOLLM2_1_7B, SMOLLM2_135M, SMOLLM2_360M


def tune_row(model: str, cache: Path, out: Path) -> list[str]:
    command = [ARMDYNO, "tune", model, "--quick", "--device", "local", "--out", out]
    first, repeat = (time_command(command, {"ARMDYNO_CACHE": cache}) for _ in range(2))
    results = json.loads((out / "results.json").read_text())
    (pick,), (device,) = results["recommendation"]["devices"], results["devices"]
    gain = next(share for share in device["shares"] if share["factor"].startswith("instruction set"))["prefill"]
    return [
        results["model"],
        f"{results['recommendation']['model']}, {pick['build']}, KL {results['recommendation']['kl']:.3f}",
        f"{pick['prefill_tok_s']:.0f} / {pick['decode_tok_s']:.1f}",
        f"{gain['value']:.1f}x ({outcome(gain['value'] >= 2)})",
        f"{first.wall_s:.0f} s ({device['device_time_s']:.0f} s measuring)",
        f"{repeat.wall_s:.2f} s ({outcome(repeat.wall_s < 2)})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[SMOLLM2_135M, SMOLLM2_360M, SMOLLM2_1_7B])
    parser.add_argument("--keep", type=Path, help="leave the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache, runs = Path(scratch) / "cache", arguments.keep or Path(scratch)
        header = ["Model", "Pick", "Prefill / decode tok/s", "Prefill against plain (2x)", "Time", "Repeat (2 s)"]
        print_table(
            "tune --quick", header, [tune_row(each, cache, runs / Path(each).name) for each in arguments.models]
        )
        rows = [
            [command, f"{time_command([ARMDYNO, *command.split()], {'ARMDYNO_CACHE': cache}).wall_s:.2f} s"]
            for command in ("--version", "devices", "clean --device local")
        ]
        print_table("Small commands", ["Command", "Time"], rows)


if __name__ == "__main__":
    main()
