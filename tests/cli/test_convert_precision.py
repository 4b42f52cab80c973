"""A model keeps its type, and F16 is written only where it works."""

import math
import os
import struct

import pytest

from support.gguf_files import read_gguf
from support.model_files import convert, llama_completion, refusal_of
from support.project import GRANITE_350M, armdyno
from support.tiny_models import read_bf16_safetensors, write_safetensors, write_tiny_model

GGML_TYPES = {"F32": 0, "F16": 1, "BF16": 30}


def scaled_model(folder, factor, family="llama", dtype="BF16"):
    """At 1000 the weights fit F16, but the product of the gate and the up projection does not."""
    path = write_tiny_model(folder, family) / "model.safetensors"
    weights = read_bf16_safetensors(path)
    for name in weights:
        if any(part in name for part in ("gate_proj", "up_proj", "w1", "w3")):
            weights[name] = weights[name] * factor
    write_safetensors(path, weights, dtype)
    return folder


def refusal_as_f16(model, folder):
    message = armdyno("convert", model, "-o", folder / "refused" / "f16.gguf", "--type", "F16", expect=2).err
    assert os.listdir(folder / "refused") == []
    return message


@pytest.mark.parametrize("dtype", GGML_TYPES)
def test_a_checkpoint_and_its_gguf_keep_their_type(dtype, tmp_path):
    first = tmp_path / "first.gguf"
    assert (
        armdyno("convert", write_tiny_model(tmp_path / "m", dtype=dtype), "-o", first, "--json").json["type"] == dtype
    )
    assert {tensor.type for tensor in read_gguf(first).tensors.values() if len(tensor.shape) > 1} == {GGML_TYPES[dtype]}
    assert convert(first, tmp_path / "second.gguf").read_bytes() == first.read_bytes()


@pytest.mark.parametrize(("dtype", "asked"), [("BF16", "F16"), ("F16", "BF16"), ("F32", "F16"), ("F32", "BF16")])
def test_a_gguf_changes_type_as_its_checkpoint_does(dtype, asked, tmp_path):
    model = write_tiny_model(tmp_path / "m", "lfm2", dtype=dtype)
    direct = convert(model, tmp_path / "direct.gguf", precision=asked)
    indirect = convert(convert(model, tmp_path / "own.gguf"), tmp_path / "indirect.gguf", precision=asked)
    assert read_gguf(indirect) == read_gguf(direct)


@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_f16_is_refused_where_the_activations_overflow_it(family, tmp_path):
    model = scaled_model(tmp_path / "m", 1000, family)
    for given in [model, convert(model, tmp_path / "bf16.gguf")]:
        message = refusal_as_f16(given, tmp_path)
        assert f"{given} has activations beyond F16" in message and "--type BF16" in message


def test_an_f16_checkpoint_that_overflows_converts_by_the_remedy(tmp_path):
    model = scaled_model(tmp_path / "m", 1000, dtype="F16")
    assert "--type BF16" in refusal_of(model, tmp_path)
    assert (
        llama_completion(convert(model, tmp_path / "bf16.gguf", precision="BF16"), "the", 4).replace(" ", "").isalpha()
    )


def test_weights_beyond_f16_are_refused_only_as_f16(tmp_path):
    model = scaled_model(tmp_path / "m", 1e7)
    assert "too large for F16" in refusal_as_f16(model, tmp_path)
    convert(model, tmp_path / "bf16.gguf")


def test_a_model_whose_predictions_are_not_finite_is_refused_before_any_work(tmp_path):
    gguf = convert(write_tiny_model(tmp_path / "m"), tmp_path / "broken.gguf")
    gguf.write_bytes(gguf.read_bytes()[:-4] + struct.pack("<f", math.nan))  # in the last norm
    message = armdyno("quantize", gguf, "--type", "Q4_0", "-o", tmp_path / "q.gguf", expect=2).err
    assert f"{gguf} predicts NaN or infinity in llama.cpp, in BF16" in message


def test_granite_converts_to_bf16_and_answers_in_llama_cpp_but_is_refused_as_f16(tmp_path):
    gguf = tmp_path / "granite.gguf"
    result = armdyno("convert", GRANITE_350M, "-o", gguf, "--json").json
    assert (result["architecture"], result["type"], result["layers"]) == ("granite", "BF16", 28)
    assert "Paris" in llama_completion(gguf, "The capital of France is", 3)
    assert "has activations beyond F16" in refusal_as_f16(gguf, tmp_path)
