import json
import os
import platform
import shutil
import struct
import subprocess
import time

import numpy as np
import pytest

from support.gguf_files import read_gguf
from support.phone import virtual_phone, wait_until
from support.project import ARMDYNO, BUILD, BUILDS, PEERS, armdyno, run
from support.quantizing import ONE_THREAD, SMALL, kl_of, kl_ratio, quantize, stock
from support.tiny_models import FAMILIES, tiny_gguf, tiny_weights, write_safetensors, write_tiny_model

QEMU_X86 = BUILD / "deps" / "virtual-phone" / "libexec" / "qemu-x86_64"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("calibrated"), **SMALL)


def forget(cache, *kinds):
    for kind in kinds:
        shutil.rmtree(cache / kind)


def changed_model(folder, change, **shape):
    source = write_tiny_model(folder / "source", **(SMALL | shape))
    config = json.loads((source / "config.json").read_text())
    weights = tiny_weights(config, ["word"] * config["vocab_size"])
    change(weights)
    write_safetensors(source / "model.safetensors", weights)
    armdyno("convert", source, "-o", folder / "changed.gguf")
    return folder / "changed.gguf"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_loses_less_than_llama_quantize_in_the_same_types(tmp_path, family):
    model = tiny_gguf(tmp_path, family, precision="BF16", **SMALL)
    ours, theirs = tmp_path / "ours.gguf", stock(model, tmp_path)
    result = quantize(model, ours)
    assert result.json["method"] == "error-compensated"
    assert ("without gradients" in result.err) == (family == "lfm2")
    layouts = [{name: (t.shape, t.type) for name, t in read_gguf(path).tensors.items()} for path in (ours, theirs)]
    assert layouts[0] == layouts[1]
    assert ours.stat().st_size <= theirs.stat().st_size
    assert kl_ratio(model, ours, theirs) < 0.8


@pytest.mark.parametrize("kind", ["IQ4_NL", "Q4_K_M", "Q3_K_M"])
def test_other_names_lose_less_too(model, tmp_path, kind):
    ours, theirs = tmp_path / "ours.gguf", stock(model, tmp_path, kind)
    quantize(model, ours, kind=kind)
    assert ours.stat().st_size <= theirs.stat().st_size
    assert kl_ratio(model, ours, theirs) < 0.9


def test_the_seed_and_the_prompts_decide_the_file(model, tmp_path):
    (tmp_path / "prompts.txt").write_text("".join(f"When does train {n} leave?\n" for n in range(8)))
    variants = {"first": [], "again": [], "seed": ["--seed", 2], "prompts": ["--prompts", tmp_path / "prompts.txt"]}
    for name, more in variants.items():
        quantize(model, tmp_path / name / "out.gguf", *more)
    first, again, *others = ((tmp_path / name / "out.gguf").read_bytes() for name in variants)
    assert first == again
    assert first not in others


def test_fewer_calibration_tokens_give_another_file_and_too_few_are_refused(model, tmp_path):
    quantize(model, tmp_path / "usual.gguf")
    quantize(model, tmp_path / "brief.gguf", "--calibration-tokens", 2048)
    assert (tmp_path / "usual.gguf").read_bytes() != (tmp_path / "brief.gguf").read_bytes()
    refusal = armdyno(
        "quantize", model, "-o", tmp_path / "no.gguf", "--type", "Q4_0", "--calibration-tokens", 9, expect=2
    )
    assert "2048" in refusal.err


def test_rounding_gives_the_same_file_on_any_number_of_threads(model, tmp_path):
    quantize(model, tmp_path / "one.gguf")
    forget(tmp_path / "cache", "calibrated", "sensitivities")
    quantize(model, tmp_path / "three.gguf", env={"ARMDYNO_THREADS": 3})
    assert (tmp_path / "one.gguf").read_bytes() == (tmp_path / "three.gguf").read_bytes()


def test_a_killed_run_resumes_and_makes_the_same_file(tmp_path):
    model = tiny_gguf(tmp_path, **{**SMALL, "hidden_size": 32, "intermediate_size": 64}, num_hidden_layers=16)
    quantize(model, tmp_path / "whole" / "out.gguf")

    output, cache = tmp_path / "killed" / "out.gguf", tmp_path / "killed" / "cache"
    env = {**os.environ, **ONE_THREAD, "ARMDYNO_CACHE": str(cache)}
    # Once on the way back through the layers, and once while rounding them.
    for saved, count in [("sensitivities/*/parts/*", 70), ("unfinished/*/parts/*", 40)]:
        with subprocess.Popen([ARMDYNO, "quantize", model, "-o", output, "--type", "Q4_0"], env=env) as process:
            while len(list(cache.glob(saved))) < count and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        assert not output.exists()

    assert "Resuming at layer" in quantize(model, output).err
    assert output.read_bytes() == (tmp_path / "whole" / "out.gguf").read_bytes()
    assert not list(cache.glob("unfinished/*/parts/*"))


def test_dead_channels_and_huge_ones_survive(tmp_path):
    def damage(weights):
        weights["model.layers.0.input_layernorm.weight"][:40] = 0
        weights["model.layers.0.mlp.up_proj.weight"][:200] = 0
        weights["model.layers.0.mlp.down_proj.weight"][5] *= 300
        weights["model.layers.1.self_attn.o_proj.weight"][:] = 0
        weights["model.layers.1.mlp.gate_proj.weight"][:] = weights["model.layers.1.mlp.gate_proj.weight"][0]

    model = changed_model(tmp_path, damage)
    assert quantize(model, tmp_path / "ours.gguf").json["method"] == "error-compensated"
    assert kl_ratio(model, tmp_path / "ours.gguf", stock(model, tmp_path)) < 1


@pytest.mark.parametrize(("gain", "head"), [(1, "Q6_K"), (200, "Q4_0")])
def test_the_head_leaves_its_k_quant_only_if_huge_channels_swamp_its_input(tmp_path, gain, head):
    def enlarge(weights):
        weights["model.norm.weight"][7] *= gain
        weights["model.embed_tokens.weight"][:, 7] = 0

    model = changed_model(tmp_path, enlarge, hidden_size=256, num_hidden_layers=1, intermediate_size=64)
    result = quantize(model, tmp_path / "ours.gguf")
    assert result.json["recipe"]["token_embd.weight"] == head
    assert ("too coarsely" in result.err) == (gain > 1)
    assert kl_ratio(model, tmp_path / "ours.gguf", stock(model, tmp_path)) < 1


def test_a_weight_that_is_not_a_number_is_refused(model, tmp_path):
    damaged = tmp_path / "damaged.gguf"
    data = bytearray(model.read_bytes())
    data[-2048:-2046] = struct.pack("<e", np.nan)
    damaged.write_bytes(data)
    result = quantize(damaged, tmp_path / "out.gguf", expect=2)
    assert "NaN" in result.err
    assert not (tmp_path / "out.gguf").exists()


@pytest.mark.parametrize("kind", ["calibration", "sensitivities", "calibrated"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(64) + data[64:]])
def test_a_damaged_cache_entry_is_made_again_and_changes_nothing(model, tmp_path, kind, damage):
    output = tmp_path / "out.gguf"
    quantize(model, output)
    good = output.read_bytes()
    if kind != "calibrated":
        forget(tmp_path / "cache", "calibrated")
    files = [path for path in (tmp_path / "cache" / kind).rglob("*") if path.is_file()]
    largest = max(files, key=lambda path: path.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))
    assert "damaged" in quantize(model, output).err
    assert output.read_bytes() == good


def test_long_requests_are_calibrated_on_whole(tmp_path):
    model = tiny_gguf(tmp_path, **{**SMALL, "max_position_embeddings": 4096}, num_hidden_layers=1)

    def file_for(middle):
        system = {"role": "system", "content": f"{'Be brief. ' * 100}{middle} {'Be kind. ' * 100}"}
        requests = [{"messages": [system, {"role": "user", "content": f"Train {n}?"}]} for n in range(12)]
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, requests)))
        assert "leaves out" not in quantize(model, tmp_path / "out.gguf", "--prompts", tmp_path / "log.jsonl").err
        return (tmp_path / "out.gguf").read_bytes()

    assert file_for("Say yes.") != file_for("Say no.")


def test_a_checkpoint_on_the_q4_0_grid_keeps_it(model, tmp_path):
    expanded = tmp_path / "expanded.gguf"
    run([PEERS / "llama-quantize", "--allow-requantize", stock(model, tmp_path), expanded, "F16", 1])
    quantize(expanded, tmp_path / "ours.gguf")
    ours, first = kl_of(expanded, tmp_path / "ours.gguf", tmp_path / "stock.gguf")
    assert ours < 1.5 * first  # what rounding the activations costs


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    """The input of its last matrix passes F16's range."""

    def enlarge(weights):
        weights["model.layers.1.mlp.up_proj.weight"] *= 3e4

    return changed_model(tmp_path_factory.mktemp("overflowing"), enlarge)


@pytest.mark.parametrize(
    ("kind", "safe"), [("Q4_0", "IQ4_NL"), ("Q4_1", "IQ4_NL"), ("Q5_1", "Q5_0"), ("Q8_0", "Q8_0"), ("F16", "BF16")]
)
def test_a_type_that_could_overflow_gives_way_to_a_safe_one(overflowing, tmp_path, kind, safe):
    result = quantize(overflowing, tmp_path / "ours.gguf", kind=kind)
    assert result.json["recipe"]["blk.1.ffn_down.weight"] == safe
    assert result.json["recipe"]["blk.0.ffn_down.weight"] == kind
    assert ("could overflow" in result.err) == (safe != kind)
    ours, theirs = kl_of(overflowing, tmp_path / "ours.gguf", stock(overflowing, tmp_path, safe))
    assert ours < theirs + 0.01


def test_a_budget_never_chooses_a_type_that_could_overflow(overflowing, tmp_path):
    options = ["-o", tmp_path / "ours.gguf", "--max-kl", 1, "--device", "local", "--json"]
    result = armdyno("quantize", overflowing, *options, env={**ONE_THREAD, "ARMDYNO_CACHE": tmp_path / "cache"}).json
    assert result["recipe"]["blk.1.ffn_down.weight"] not in ("Q4_0", "Q4_K", "F16")
    assert result["quality"]["kl"] <= 1


def log_probs_on(phone, build, name):
    """After a prompt and after one more token, which take different kernels. None if the server gives no numbers."""
    socket = f"/data/local/tmp/{build}-{name}.sock"
    command = f"/data/{build}/llama-server -m /data/{name}.gguf --host {socket} -c 64 -np 1 -t 1 --no-warmup"
    phone.start(["adb", "shell", f"exec {command} > /dev/null 2>&1"])
    url = "http://127.0.0.1:" + phone.adb("forward", "tcp:0", f"localfilesystem:{socket}").out.strip()
    wait_until(lambda: phone.run(["curl", "-sf", f"{url}/health"], expect=None).code == 0, "the server is ready")
    request = {"prompt": list(range(300, 316)), "n_predict": 2, "n_probs": 1, "temperature": 0}
    request["grammar"] = "root ::= [a-z]{40}"  # the server gives no probability for part of a character
    reply = phone.run(["curl", "-sf", f"{url}/completion", "-d", json.dumps(request)], expect=None)
    values = [token["logprob"] for token in reply.json.get("completion_probabilities", [])] if reply.code == 0 else []
    return values if len(values) == 2 and None not in values else None


def test_a_file_with_huge_activations_predicts_on_every_arm_build(overflowing, tmp_path):
    builds = sorted(BUILDS.glob("arm64-*"))
    if not builds:
        pytest.skip("the Arm builds are not made")
    quantize(overflowing, tmp_path / "ours.gguf", kind="Q4_1")
    files = {f"data/{build.name}/llama-server": build / "llama-server" for build in builds}
    files |= {"data/ours.gguf": tmp_path / "ours.gguf", "data/stock.gguf": stock(overflowing, tmp_path, "Q4_1")}
    with virtual_phone("cortex-a710", files=files) as phone:
        assert log_probs_on(phone, "arm64-plain", "stock") is None
        found = [log_probs_on(phone, build.name, "ours") for build in builds]
    assert None not in found
    assert np.ptp(found, axis=0).max() < 0.2


@pytest.mark.skipif(platform.machine() != "x86_64" or not QEMU_X86.exists(), reason="needs QEMU for x86-64")
def test_a_cpu_without_avx_512_rounds_as_well(tmp_path):
    model = tiny_gguf(tmp_path, **{**SMALL, "intermediate_size": 64}, num_hidden_layers=1)
    quantize(model, tmp_path / "native.gguf")
    forget(tmp_path / "cache", "calibrated")
    command = [QEMU_X86, "-cpu", "Haswell", ARMDYNO, "quantize", model, "-o", tmp_path / "old.gguf", "--type", "Q4_0"]
    run(command, env={**ONE_THREAD, "ARMDYNO_CACHE": tmp_path / "cache"})
    assert kl_ratio(model, tmp_path / "old.gguf", stock(model, tmp_path)) < 0.8
