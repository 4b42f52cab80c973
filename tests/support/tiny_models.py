"""Seeded two-layer models in Hugging Face's layout. They talk nonsense, but run through all the real code."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from support.project import armdyno
from support.tiny_tokenizers import write_byte_level, write_json, write_sentencepiece

Weights = dict[str, NDArray[Any]]


@dataclass
class Family:
    architecture: str
    model_type: str
    tokenizer: str
    config: dict[str, Any] = field(default_factory=dict)


_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
_GEMMA3 = {
    "rope_theta": 1e6,
    "rope_local_base_freq": 1e4,
    "sliding_window": 512,
    "query_pre_attn_scalar": 64,
    "hidden_activation": "gelu_pytorch_tanh",
}
_GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 1.25,
}
_GRANITE4 = {
    **_GRANITE,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "position_embedding_type": "rope",
    # llama.cpp's converter needs these even without Mamba layers.
    **{"mamba_n_heads": 8, "mamba_n_groups": 1, "mamba_expand": 2, "mamba_d_conv": 4, "mamba_d_state": 16},
}
_LFM2 = {
    "norm_eps": 1e-6,
    "conv_L_cache": 3,
    "block_auto_adjust_ff_dim": False,
    "block_ffn_dim_multiplier": 1.0,
    "block_multiple_of": 256,
    "rope_theta": 1e6,
}
FAMILIES = {
    "llama": Family("LlamaForCausalLM", "llama", "smollm"),
    "llama3": Family("LlamaForCausalLM", "llama", "llama-bpe", {"rope_theta": 5e5, "rope_scaling": _LLAMA3_ROPE}),
    "mistral": Family("MistralForCausalLM", "mistral", "llama-spm", {"tie_word_embeddings": False}),
    "smollm3": Family("SmolLM3ForCausalLM", "smollm3", "llama-bpe", {"no_rope_layer_interval": 4}),
    "qwen2": Family("Qwen2ForCausalLM", "qwen2", "qwen2", {"rope_theta": 1e6}),
    "qwen3": Family("Qwen3ForCausalLM", "qwen3", "qwen2", {"rope_theta": 1e6, "tie_word_embeddings": False}),
    "gemma3": Family("Gemma3ForCausalLM", "gemma3_text", "gemma", _GEMMA3),
    "granite": Family("GraniteForCausalLM", "granite", "smollm", _GRANITE),
    "granite4": Family("GraniteMoeHybridForCausalLM", "granitemoehybrid", "dbrx", _GRANITE4),
    "lfm2": Family("Lfm2ForCausalLM", "lfm2", "lfm2", _LFM2),
}


def write_safetensors(path: Path, weights: Weights, dtype: str = "BF16") -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in weights.items():
        stored = values.astype("<f2" if dtype == "F16" else "<f4")
        raw = ((stored.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else stored).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_bf16_safetensors(path: Path) -> Weights:
    return {
        name: (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    }


def _as_lfm2(shapes: dict[str, tuple[int, ...]], config: Mapping[str, Any], layer: int) -> dict[str, tuple[int, ...]]:
    width, head = config["hidden_size"], config["head_dim"]
    names = {
        "operator_norm": "input_layernorm",
        "ffn_norm": "post_attention_layernorm",
        "feed_forward.w1": "mlp.gate_proj",
        "feed_forward.w2": "mlp.down_proj",
        "feed_forward.w3": "mlp.up_proj",
    }
    own: dict[str, tuple[int, ...]]
    if config["layer_types"][layer] == "conv":
        kernels = (width, 1, config["conv_L_cache"])
        own = {"conv.in_proj": (3 * width, width), "conv.conv": kernels, "conv.out_proj": (width, width)}
    else:
        names |= {f"self_attn.{part}_proj": f"self_attn.{part}_proj" for part in "qkv"}
        names["self_attn.out_proj"] = "self_attn.o_proj"
        own = {"self_attn.q_layernorm": (head,), "self_attn.k_layernorm": (head,)}
    own |= {name: shapes[f"{usual}.weight"] for name, usual in names.items()}
    return {f"{name}.weight": shape for name, shape in own.items()}


def _layer_shapes(config: Mapping[str, Any], layer: int) -> dict[str, tuple[int, ...]]:
    width, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    shapes: dict[str, tuple[int, ...]] = {
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
        "self_attn.q_proj.weight": (queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.o_proj.weight": (width, queries),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
    }
    if config["model_type"] == "qwen2" or config.get("attention_bias"):
        shapes |= {f"self_attn.{part}_proj.bias": shapes[f"self_attn.{part}_proj.weight"][:1] for part in "qkv"}
    if config["model_type"] in ("qwen3", "gemma3_text"):
        shapes |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    if config["model_type"] == "gemma3_text":
        shapes |= {f"{side}_feedforward_layernorm.weight": (width,) for side in ("pre", "post")}
    if config["model_type"] == "granitemoehybrid":
        shapes = {name: shape for name, shape in shapes.items() if not name.startswith("mlp.")}
        shapes["shared_mlp.input_linear.weight"] = (2 * inner, width)
        shapes["shared_mlp.output_linear.weight"] = (width, inner)
    return _as_lfm2(shapes, config, layer) if config["model_type"] == "lfm2" else shapes


def tiny_weights(config: Mapping[str, Any], tokens: list[str], seed: int = 1) -> Weights:
    random = np.random.default_rng(seed)
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    norm_offset = 1 if config["model_type"] == "gemma3_text" else 0  # Gemma stores its norms less one

    # Logits spread by about 3. Stray bytes and markers get short rows, so replies are valid, plain text.
    scales = np.full((vocabulary, 1), 0.3 / width**0.5)
    scales[[token for token, text in enumerate(tokens) if text.strip().isalpha() and text.isascii()]] *= 10
    scales[config["eos_token_id"]] *= 10
    weights: Weights = {"model.embed_tokens.weight": random.standard_normal((vocabulary, width)) * scales}
    for layer in range(config["num_hidden_layers"]):
        for name, shape in _layer_shapes(config, layer).items():
            values = random.standard_normal(shape) * (shape[-1] ** -0.5 if len(shape) > 1 else 0.1)
            weights[f"model.layers.{layer}.{name}"] = values + (1 - norm_offset if "norm" in name else 0)
    # Mixed signs keep a tied head from always predicting the token that it was given.
    last_norm = "embedding_norm" if config["model_type"] == "lfm2" else "norm"
    weights[f"model.{last_norm}.weight"] = random.choice([-1.0, 1.0], width) - norm_offset
    if not config["tie_word_embeddings"]:
        weights["lm_head.weight"] = random.standard_normal((vocabulary, width)) * scales
    return weights


def write_tiny_model(
    folder: Path, family: str = "llama", *, seed: int = 1, dtype: str = "BF16", shards: int = 1, **overrides: Any
) -> Path:
    """Fills `folder` and returns it. `overrides` replace keys of config.json, such as hidden_size=192."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = FAMILIES[family]
    write_tokenizer = write_sentencepiece if kind.tokenizer in ("gemma", "llama-spm") else write_byte_level
    tokens = write_tokenizer(folder, kind.tokenizer)
    settings = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8"))
    config = {
        "architectures": [kind.architecture],
        "model_type": kind.model_type,
        "hidden_size": 256,
        "intermediate_size": 512,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e4,
        "tie_word_embeddings": True,
        "vocab_size": 1024,
        "bos_token_id": tokens.index(settings["bos_token"]),
        "eos_token_id": tokens.index(settings["eos_token"]),
        **kind.config,
        **overrides,
    }
    layers = range(config["num_hidden_layers"])
    if family == "granite4":
        config = {
            "layer_types": ["attention" for _ in layers],
            "shared_intermediate_size": config["intermediate_size"],
        } | config
    if family == "lfm2":
        config = {"layer_types": ["full_attention" if layer % 2 else "conv" for layer in layers]} | config
    write_json(folder / "config.json", config)
    weights = tiny_weights(config, tokens, seed)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, dtype)
        return folder
    files = {name: f"model-{index % shards + 1:05}-of-{shards:05}.safetensors" for index, name in enumerate(weights)}
    for file in set(files.values()):
        write_safetensors(folder / file, {name: weights[name] for name in weights if files[name] == file}, dtype)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": files})
    return folder


def tiny_gguf(folder: Path, family: str = "llama", precision: str = "F16", **options: Any) -> Path:
    """The GGUF of such a model, in F16 or BF16, inside `folder`. `options` are those of write_tiny_model."""
    gguf = folder / f"tiny-{family}.gguf"
    armdyno("convert", write_tiny_model(folder / f"tiny-{family}", family, **options), "-o", gguf, "--type", precision)
    return gguf
