import json
import os
import platform
import re
import struct
import subprocess
import sys
import time

import numpy as np
import pytest

from support.gguf_files import read_gguf
from support.project import ARMDYNO, BUILD, LLAMA_SOURCE, PEERS, armdyno, run
from support.tiny_models import FAMILIES, tiny_gguf, tiny_weights, write_safetensors, write_tiny_model

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 256,
    "head_dim": 32,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
}
ONE_THREAD = {"ARMDYNO_THREADS": "1"}
QEMU_X86 = BUILD / "deps" / "virtual-phone" / "libexec" / "qemu-x86_64"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("calibrated"), **SMALL)


def quantize(model, output, *more, kind="Q4_0", env=None, **options):
    """With a cache beside `output`, so that the work is really done."""
    env = {**ONE_THREAD, "ARMDYNO_CACHE": output.parent / "cache", **(env or {})}
    return armdyno("quantize", model, "-o", output, "--type", kind, "--json", *more, env=env, **options)


def stock(model, folder, kind="Q4_0"):
    run([PEERS / "llama-quantize", model, folder / "stock.gguf", kind, 1])
    return folder / "stock.gguf"


def kl_ratio(model, ours, theirs):
    """By llama-perplexity, on text that calibration never sees."""
    options = ["--kl-divergence-base", ours.parent / "logits.bin", "-c", 64, "-b", 64, "-t", 1]
    run([PEERS / "llama-perplexity", "-m", model, "-f", LLAMA_SOURCE / "CONTRIBUTING.md", "--chunks", 16, *options])

    def kl(path):
        for _ in range(50):  # llama-perplexity may exit before its logging thread has written the result
            result = run([PEERS / "llama-perplexity", "-m", path, "--kl-divergence", *options])
            if found := re.search(r"Mean +KLD: +(\S+) ", result.out + result.err):
                return float(found[1])
        raise AssertionError(result.err)

    return kl(ours) / kl(theirs)


def changed_model(folder, change):
    source = write_tiny_model(folder / "source", **SMALL)
    config = json.loads((source / "config.json").read_text())
    weights = tiny_weights(config, ["word"] * config["vocab_size"])
    change(weights)
    write_safetensors(source / "model.safetensors", weights)
    armdyno("convert", source, "-o", folder / "changed.gguf")
    return folder / "changed.gguf"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_loses_less_than_llama_quantize_in_the_same_types(tmp_path, family):
    model = tiny_gguf(tmp_path, family, **SMALL)
    ours, theirs = tmp_path / "ours.gguf", stock(model, tmp_path)
    assert quantize(model, ours).json["method"] == "error-compensated"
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


def test_rounding_gives_the_same_file_on_any_number_of_threads(model, tmp_path):
    quantize(model, tmp_path / "one.gguf")
    for made in [*tmp_path.glob("cache/calibrated/*.gguf"), *tmp_path.glob("cache/calibration/*/*")]:
        made.unlink()
    quantize(model, tmp_path / "three.gguf", env={"ARMDYNO_THREADS": 3})
    assert (tmp_path / "one.gguf").read_bytes() == (tmp_path / "three.gguf").read_bytes()


def test_a_killed_run_resumes_and_makes_the_same_file(tmp_path):
    model = tiny_gguf(tmp_path, **{**SMALL, "hidden_size": 32, "intermediate_size": 64}, num_hidden_layers=16)
    quantize(model, tmp_path / "whole" / "out.gguf")

    output, cache = tmp_path / "killed" / "out.gguf", tmp_path / "killed" / "cache"
    env = {**os.environ, **ONE_THREAD, "ARMDYNO_CACHE": str(cache)}
    # Once on the way back through the layers, and once while rounding them.
    for saved, count in [("calibration/*/*", 70), ("calibrated/*.parts/*", 40)]:
        with subprocess.Popen([ARMDYNO, "quantize", model, "-o", output, "--type", "Q4_0"], env=env) as process:
            while len(list(cache.glob(saved))) < count and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        assert not output.exists()

    assert "Resuming at layer" in quantize(model, output).err
    assert output.read_bytes() == (tmp_path / "whole" / "out.gguf").read_bytes()
    assert not list(cache.glob("calibrated/*.parts"))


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


def test_a_weight_that_is_not_a_number_is_named(model, tmp_path):
    damaged = tmp_path / "damaged.gguf"
    last_matrix = [name for name, tensor in read_gguf(model).tensors.items() if len(tensor.shape) > 1][-1]
    data = bytearray(model.read_bytes())
    data[-2048:-2046] = struct.pack("<e", np.nan)
    damaged.write_bytes(data)
    result = quantize(damaged, tmp_path / "out.gguf", expect=2)
    assert last_matrix in result.err
    assert "not finite" in result.err


def test_an_architecture_that_cannot_be_replayed_gets_an_imatrix_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(LLAMA_SOURCE / "gguf-py")
    gguf = pytest.importorskip("gguf")
    # Gemma 2 is Gemma 3 with caps on attention scores in place of norms on queries and keys.
    source, model = gguf.GGUFReader(tiny_gguf(tmp_path, "gemma3", **SMALL)), tmp_path / "gemma2.gguf"
    writer = gguf.GGUFWriter(model, "gemma2")
    for key, field in source.fields.items():
        if key.startswith(("gemma3.", "tokenizer.")):
            writer.add_key_value(key.replace("gemma3", "gemma2"), field.contents(), field.types[0], field.types[-1])
    for tensor in source.tensors:
        if not re.search("attn_[qk]_norm", tensor.name):
            writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    ours, theirs = tmp_path / "ours.gguf", stock(model, tmp_path)
    result = quantize(model, ours)
    assert result.json["method"] == "imatrix"
    assert "rounded with an imatrix" in result.err
    assert quantize(model, ours).json["method"] == "imatrix"
    assert ours.stat().st_size <= theirs.stat().st_size
    assert kl_ratio(model, ours, theirs) < 1.1


@pytest.mark.skipif(platform.machine() != "x86_64" or not QEMU_X86.exists(), reason="needs QEMU for x86-64")
def test_a_cpu_without_avx_512_rounds_as_well(tmp_path):
    model = tiny_gguf(tmp_path, **{**SMALL, "intermediate_size": 64}, num_hidden_layers=1)
    quantize(model, tmp_path / "native.gguf")
    next(tmp_path.glob("cache/calibrated/*.gguf")).unlink()
    command = [QEMU_X86, "-cpu", "Haswell", ARMDYNO, "quantize", model, "-o", tmp_path / "old.gguf", "--type", "Q4_0"]
    run(command, env={**ONE_THREAD, "ARMDYNO_CACHE": tmp_path / "cache"})
    assert kl_ratio(model, tmp_path / "old.gguf", stock(model, tmp_path)) < 0.8
