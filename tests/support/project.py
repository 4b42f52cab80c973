"""Where the built programs are, and how tests and benchmarks run them."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Tests and benchmarks never take a phone that happens to be attached. The virtual phone clears this.
os.environ["ANDROID_SERIAL"] = "local"

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
ARMDYNO = BUILD / "bin" / "armdyno"
LLAMA_SOURCE = BUILD / "deps" / "llama.cpp"
PEERS = BUILD / "engine" / "host" / "bin"  # llama.cpp's own tools, from the same source
BUILDS = BUILD / "lib" / "armdyno" / "builds"
SHARED_DATA = ROOT.parent / "shared" / "data"  # public data that tests use where it is present

SMOLLM2_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_360M = "HuggingFaceTB/SmolLM2-360M-Instruct"
SMOLLM2_1_7B = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GRANITE_350M = "ibm-granite/granite-4.0-350m"
GPT2 = "openai-community/gpt2"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


def run(
    argv: Sequence[object],
    *,
    expect: int | None = 0,
    env: Mapping[str, object] | None = None,
    stdin: str = "",
    cwd: Path | None = None,
) -> Result:
    """Runs a command, and fails with its output unless it exits with `expect`."""
    done = subprocess.run(
        [str(word) for word in argv],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
    )
    if expect is not None and done.returncode != expect:
        raise AssertionError(f"{argv} exited with {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return Result(done.returncode, done.stdout, done.stderr)


def armdyno(*args: object, **options: Any) -> Result:
    return run([ARMDYNO, *args], **options)
