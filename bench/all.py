"""Runs every benchmark in turn. On 2 cores that takes over two hours, most of it quantizing the 1.7B."""

import argparse
import subprocess
import sys
from pathlib import Path

BENCHMARKS = {
    "convert": [],
    "doctor": [],
    "report": [],
    "chat": ["--models", "135M", "1.7B"],
    "tune": [],
    "measuring": [],
    "simulated_phones": [],
    "sweep": [],
    "ship": [],
    "quantize": ["--models", "135M", "360M", "1.7B"],
    "budget": ["--models", "135M", "360M", "1.7B"],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {min(unknown)}")
    scripts = [[sys.executable, str(Path(__file__).with_name(f"{name}.py")), *BENCHMARKS[name]] for name in names]
    return max(subprocess.run(script).returncode != 0 for script in scripts)


if __name__ == "__main__":
    sys.exit(main())
