"""Real faults provoked in llama-bench on this machine."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.doctor import doctor, quantized
from support.ggml_builds import debug_build_folder
from support.phone import wait_until
from support.project import PEERS, armdyno
from support.tiny_models import tiny_gguf

CPUS = sorted(os.sched_getaffinity(0))
CORES = os.cpu_count()
# What the machine does to any program. A build server may be busy, warm or slowly clocked.
SURROUNDINGS = {"other-load", "heat", "frequency"}
needs_two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def q4_0(tmp_path_factory):
    return quantized(tiny_gguf(tmp_path_factory.mktemp("model")), "Q4_0")


@contextmanager
def running(argv, **options):
    with subprocess.Popen([str(word) for word in argv], stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def llama_bench(model, threads, program=PEERS / "llama-bench", before=(), **options):
    argv = [*before, program, "-m", model, "-t", threads, "-p", 0, "-n", 64, "-r", 1_000_000]
    with running(argv, stderr=subprocess.DEVNULL, **options) as process:
        folder = Path(f"/proc/{process.pid}")
        wait_until(lambda: str(model) in (folder / "maps").read_text(), "the model is loaded")
        wait_until(lambda: len(list(folder.glob("task/*"))) >= threads, "the workers have started")
        time.sleep(0.3)
        yield process.pid


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def faults(result):
    return [name for name in result.found if name not in SURROUNDINGS]


@needs_two_cores
def test_a_healthy_llama_bench_gets_no_finding(q4_0):
    with llama_bench(q4_0, 2) as pid:
        start, used = time.monotonic(), cpu_seconds(pid)
        result = doctor("--pid", pid)
        cores_had = (cpu_seconds(pid) - used) / (time.monotonic() - start)
    assert faults(result) == []
    assert result.verdict("other-load") in (["ruled-out"] if cores_had > 1.7 else ["ruled-out", "found"])
    for name in "optimization", "cpu-features", "threads", "placement", "idle-workers", "memory", "storage":
        assert result.verdict(name) == "ruled-out", result[name]
    assert result["threads"]["evidence"].startswith("2 busy threads")


def test_too_many_threads_are_named(q4_0):
    with llama_bench(q4_0, 4 * CORES) as pid:
        result = doctor("--pid", pid)
    assert faults(result) == ["threads"]
    assert result["threads"]["fix"].startswith("-t ")


@needs_two_cores
def test_threads_pinned_to_one_core_are_named(q4_0):
    with llama_bench(q4_0, 2, before=["taskset", "-c", CPUS[-1]]) as pid:
        result = doctor("--pid", pid)
    assert faults(result) == ["placement"]
    assert result["placement"]["evidence"].endswith(f"CPU {CPUS[-1]}")


def test_an_unoptimized_build_is_named_from_the_libraries_in_use(q4_0, tmp_path):
    # ggml loads its CPU backend from beside the program.
    program = shutil.copy(PEERS / "llama-bench", tmp_path)
    shutil.copy(debug_build_folder() / "bin/libggml-cpu.so", tmp_path)
    with llama_bench(q4_0, min(2, CORES), program, env=os.environ | {"LD_LIBRARY_PATH": str(PEERS)}) as pid:
        assert doctor("--pid", pid).found[0] == "optimization"


def test_other_load_is_named_and_the_app_is_not_blamed(q4_0):
    pinned = ["taskset", "-c", CPUS[-1]]
    with llama_bench(q4_0, 1, before=pinned) as pid, running([*pinned, "sh", "-c", "while :; do :; done"]):
        result = doctor("--pid", pid)
    assert result.verdict("other-load") == "found"
    assert result.verdict("placement") == "ruled-out"


def test_an_idle_process_is_unknown_and_not_healthy(tmp_path):
    with running([shutil.copy(shutil.which("sleep"), tmp_path / "a) R (b"), 600]) as process:
        result = doctor("--pid", process.pid)
    for name in "threads", "placement", "frequency", "memory", "storage", "optimization":
        assert result.verdict(name) == "unknown"
    assert "there is no process" in armdyno("doctor", "--device", "local", "--pid", process.pid, expect=2).err


def test_bare_doctor_checks_this_machine():
    result = doctor()
    assert {check["id"] for check in result.checks} == {"cpu-features", "frequency", "heat", "memory"}
    assert {check["subject"] for check in result.checks} == {"local"}


def test_an_observed_speed_is_compared_with_ours(q4_0):
    result = doctor(q4_0, debug_build_folder(), "--observed", 0.01)
    gap = result.gap
    assert gap["factor"] == pytest.approx(gap["best_tok_s"] / 0.01)
    assert gap["memory_ceiling_tok_s"] > 0 and gap["compute_ceiling_tok_s"] > 0
    assert "optimization" in gap["explained_by"] and 0 < gap["explained_share"] <= 1
    assert result["cpu-features"]["cost_basis"] == "measured"


@pytest.mark.parametrize("options", [["--observed", 5], ["--pin-clocks"]])
def test_an_experiment_needs_a_model(options):
    assert "needs exactly one GGUF" in armdyno("doctor", *options, expect=2).err


@pytest.mark.parametrize("speed", ["0", "-1", "nan"])
def test_an_observed_speed_must_be_positive(q4_0, speed):
    assert "above zero" in armdyno("doctor", q4_0, f"--observed={speed}", expect=2).err
