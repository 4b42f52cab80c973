"""The cross-built arm64 program in an arm64 Debian under QEMU. Only `make test-arm-host` runs these."""

import json
import re
import sys

import pytest
from test_calibrated import SMALL, kl_ratio, stock

from support.project import PEERS, ROOT, armdyno, run
from support.tiny_models import tiny_gguf, write_tiny_model

PROGRAM = "/armdyno/build/bin/armdyno"
SMALLEST = {**SMALL, "intermediate_size": 64, "num_hidden_layers": 1}


def on_arm(folder, *command):
    """`command` may begin with NAME=VALUE words, and runs in `folder`."""
    return run([sys.executable, ROOT / "tests/arm_host/enter.py", folder, *command], env={"PYTHONPATH": ROOT / "tests"})


@pytest.mark.parametrize(
    ("cpu", "module", "family"),
    [
        ("cortex-a53", "libggml-cpu.so", "llama"),
        ("cortex-a76", "libggml-cpu-arm64-dotprod.so", "gemma3"),
        ("cortex-a710", "libggml-cpu-arm64-i8mm.so", "qwen3"),
    ],
)
def test_each_cpu_gets_its_kernels_and_converts_to_the_same_bytes(tmp_path, cpu, module, family):
    model = write_tiny_model(tmp_path / "tiny", family, **SMALLEST)
    armdyno("convert", model, "-o", tmp_path / "here.gguf", "--type", "F16")
    convert = [PROGRAM, "convert", "tiny", "-o", "arm.gguf", "--type", "F16"]
    log = on_arm(tmp_path, f"QEMU_CPU={cpu}", "LD_DEBUG=files", *convert).err
    assert (tmp_path / "arm.gguf").read_bytes() == (tmp_path / "here.gguf").read_bytes()
    # ggml opens every module to ask for its score, and then the one that it keeps.
    assert re.findall(r"opening file=\S+/(libggml-cpu\S*)", log)[-1] == module


def test_its_calibrated_file_beats_the_stock_one(tmp_path):
    model = tiny_gguf(tmp_path, **SMALLEST)
    on_arm(tmp_path, "QEMU_CPU=cortex-a76", PROGRAM, "quantize", model.name, "-o", "ours.gguf", "--type", "Q4_0")
    assert kl_ratio(model, tmp_path / "ours.gguf", stock(model, tmp_path)) < 0.8


def test_its_package_tunes_the_machine_itself(tmp_path):
    on_arm(tmp_path, "/armdyno/scripts/package", ".")
    (deb,) = tmp_path.glob("armdyno_*_arm64.deb")
    assert "libdnnl" in run(["dpkg-deb", "--field", deb, "Depends"]).out
    run(["dpkg", "-x", deb, tmp_path / "unpacked"])

    model = tiny_gguf(tmp_path, **{**SMALLEST, "max_position_embeddings": 512})
    tune = ["tune", model.name, "--device", "local", "--quick", "--budget", "30s", "--ctx", 512, "--out", "run"]
    on_arm(tmp_path, "QEMU_CPU=cortex-a76", "unpacked/usr/bin/armdyno", *tune)
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["devices"][0]["facts"]["arch"] == "arm64"
    assert results["recommendation"]["kl"] <= 0.05
    run([PEERS / "llama-bench", "-m", tmp_path / "run/model.gguf", "-p", 0, "-n", 2, "-r", 1, "-t", 1])
