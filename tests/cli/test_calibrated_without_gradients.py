"""Architectures that replay does not know, each made by reshaping a tiny model of a family that we convert."""

import re
import sys

import numpy as np
import pytest

from support.project import LLAMA_SOURCE, armdyno
from support.quantizing import ONE_THREAD, SMALL, kl_of, quantize, stock
from support.tiny_models import tiny_gguf

WIDTH = SMALL["hidden_size"]


def random_weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[-1]))


def ones(*shape):
    return np.ones(shape, np.float32)


def without_first_attention(tensors):
    return {name: data for name, data in tensors.items() if not re.match(r"blk\.0\.attn_(?!norm)", name)}


def as_gemma2(tensors):
    """Caps on attention scores in place of Gemma 3's norms on queries and keys."""
    return {name: data for name, data in tensors.items() if not re.search("attn_[qk]_norm", name)}


def as_phi3(tensors):
    for layer in ("blk.0", "blk.1"):
        for fused, parts in [("attn_qkv", ["attn_q", "attn_k", "attn_v"]), ("ffn_up", ["ffn_gate", "ffn_up"])]:
            tensors[f"{layer}.{fused}.weight"] = np.vstack([tensors.pop(f"{layer}.{part}.weight") for part in parts])
    return tensors


def as_mixture(tensors):
    random = np.random.default_rng(1)
    for layer in ("blk.0", "blk.1"):
        tensors[f"{layer}.ffn_gate_inp.weight"] = random.standard_normal((4, WIDTH), np.float32) / 8
        for part in ("gate", "up", "down"):
            dense = tensors.pop(f"{layer}.ffn_{part}.weight")
            tensors[f"{layer}.ffn_{part}_exps.weight"] = np.stack([random.permutation(dense) for _ in range(4)])
    return tensors


def as_qwen35(tensors):
    """A gated delta net with two heads of 32, then gated attention."""
    tensors = {name.replace("ffn_norm", "post_attention_norm"): data for name, data in tensors.items()}
    return without_first_attention(tensors) | {
        "blk.0.attn_qkv.weight": random_weights(192, WIDTH),
        "blk.0.attn_gate.weight": random_weights(64, WIDTH),
        "blk.0.ssm_conv1d.weight": random_weights(192, 4),
        "blk.0.ssm_dt.bias": -ones(2),
        "blk.0.ssm_a": -ones(2),
        "blk.0.ssm_alpha.weight": random_weights(2, WIDTH),
        "blk.0.ssm_beta.weight": -random_weights(2, WIDTH),
        "blk.0.ssm_norm.weight": ones(32),
        "blk.0.ssm_out.weight": random_weights(WIDTH, 64),
        "blk.1.attn_q.weight": random_weights(128, WIDTH),
    }


def as_gemma4(tensors):
    """With an embedding of 32 for each layer."""
    for layer in ("blk.0", "blk.1"):
        tensors[f"{layer}.inp_gate.weight"] = random_weights(32, WIDTH)
        tensors[f"{layer}.proj.weight"] = random_weights(WIDTH, 32)
        tensors[f"{layer}.post_norm.weight"] = ones(WIDTH)
        tensors[f"{layer}.attn_q_norm.weight"] = ones(32) / 6  # its attention has no scale of its own
    return tensors | {
        "per_layer_token_embd.weight": random_weights(len(tensors["token_embd.weight"]), 64),
        "per_layer_model_proj.weight": random_weights(64, WIDTH),
        "per_layer_proj_norm.weight": ones(32),
        "rope_freqs.weight": ones(16),
    }


def as_hybrid_granite(tensors):
    """Mamba2 with four heads and a state of 16, then attention."""
    return without_first_attention(tensors) | {
        "blk.0.ssm_in.weight": random_weights(2 * 128 + 2 * 16 + 4, WIDTH),
        "blk.0.ssm_conv1d.weight": random_weights(128 + 2 * 16, 4),
        "blk.0.ssm_conv1d.bias": 0 * ones(128 + 2 * 16),
        "blk.0.ssm_dt.bias": -ones(4),
        "blk.0.ssm_a": -ones(4, 1),
        "blk.0.ssm_d": ones(4, 1),
        "blk.0.ssm_norm.weight": ones(1, 128),
        "blk.0.ssm_out.weight": random_weights(WIDTH, 128),
    }


def state_space(inner, state, heads, groups):
    sizes = {"conv_kernel": 4, "inner_size": inner, "state_size": state, "time_step_rank": heads, "group_count": groups}
    return {f"ssm.{key}": size for key, size in sizes.items()}


QWEN35 = state_space(64, 32, 2, 2) | {"full_attention_interval": 2, "rope.dimension_sections": [6, 5, 5, 0]}
GEMMA4 = {
    "attention.sliding_window_pattern": [True, False],
    "attention.key_length_swa": 32,
    "attention.value_length_swa": 32,
    "embedding_length_per_layer_input": 32,
}
RESHAPED = {
    "gemma2": ("gemma3", "gemma2", as_gemma2, {}),
    "phi3": ("llama", "phi3", as_phi3, {}),
    "experts": ("llama", "llama", as_mixture, {"expert_count": 4, "expert_used_count": 2}),
    "qwen35": ("qwen3", "qwen35", as_qwen35, QWEN35),
    "gemma4": ("gemma3", "gemma4", as_gemma4, GEMMA4),
    "granitehybrid": (
        "granite",
        "granitehybrid",
        as_hybrid_granite,
        state_space(128, 16, 4, 1) | {"attention.head_count_kv": [0, 2]},
    ),
}


def reshaped(folder, family, architecture, change, keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(LLAMA_SOURCE / "gguf-py")
        gguf = pytest.importorskip("gguf")
    source, model = gguf.GGUFReader(tiny_gguf(folder, family, **SMALL)), folder / "other.gguf"
    writer = gguf.GGUFWriter(model, architecture)
    for key, field in source.fields.items():
        if key.startswith((f"{family}.", "tokenizer.")) and key.removeprefix(f"{family}.") not in keys:
            writer.add_key_value(key.replace(family, architecture), field.contents(), field.types[0], field.types[-1])
    for key, value in keys.items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"{architecture}.{key}", value)
    for name, data in change({tensor.name: tensor.data for tensor in source.tensors}).items():
        writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return model


@pytest.fixture(scope="module", params=["lfm2", *RESHAPED])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return (
        reshaped(folder, *RESHAPED[request.param])
        if request.param in RESHAPED
        else tiny_gguf(folder, request.param, **SMALL)
    )


def test_it_is_compensated_and_its_loss_is_predicted(model):
    ours, theirs = model.with_name("ours.gguf"), stock(model, model.parent)
    result = quantize(model, ours)
    assert result.json["method"] == "error-compensated"
    assert "without gradients" in result.err
    assert ours.stat().st_size <= theirs.stat().st_size
    our_kl, their_kl = kl_of(model, ours, theirs)
    assert our_kl < 0.9 * their_kl

    max_kl = our_kl / 3
    result = armdyno("quantize", model, "-o", ours, "--max-kl", max_kl, "--device", "local", "--json", env=ONE_THREAD)
    first_kl = float(re.search(r"^KL (\S+) ±", result.err, re.MULTILINE)[1])
    assert max_kl / 4 < first_kl < 3 * max_kl
    assert result.json["quality"]["kl"] <= max_kl
