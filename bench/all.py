"""Runs every benchmark in turn. On 2 cores that takes hours, much of it quantizing the 1.7B."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import MODELS, add_model_options

RUN_ONCE = ["convert", "doctor", "report", "simulated_phones", "measuring", "ship", "sweep"]
# In this order, so that quantize is timed before there is a calibration, and budget reuses it.
RUN_FOR_EACH_MODEL = ["tune", "chat", "quantize", "budget", "apps"]


def passes(name: str, *arguments: str) -> bool:
    return subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]).returncode == 0


def main() -> int:
    known = RUN_ONCE + RUN_FOR_EACH_MODEL
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(known)}")
    add_model_options(parser, list(MODELS))
    options = parser.parse_args()
    names = options.names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark named {min(unknown)}")

    passed = [passes(name) for name in RUN_ONCE if name in names]
    for size in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            arguments = ["--models", size, "--keep", str(options.keep or scratch)]
            apt = ["quantize"] if size == "GPT-2" else RUN_FOR_EACH_MODEL  # it cannot chat
            passed += [passes(name, *arguments) for name in apt if name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
