"""The families that go through llama.cpp's Python converter."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.gguf_files import read_gguf
from support.model_files import convert, edit_json, llama_completion, llama_stop_tokens, refusal_of
from support.project import ARMDYNO, run
from support.tiny_models import read_bf16_safetensors, write_safetensors, write_tiny_model


@pytest.fixture
def model(tmp_path):
    """That converter takes this class as a Llama."""
    return write_tiny_model(
        tmp_path / "tiny", "mistral", architectures=["IQuestCoderForCausalLM"], tie_word_embeddings=True
    )


def test_an_untidy_checkpoint_converts_as_those_of_our_own_families_do(model, tmp_path):
    weights = read_bf16_safetensors(model / "model.safetensors")
    write_safetensors(model / "model.safetensors", weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    edit_json(model / "config.json", quantization_config={"quant_method": "bitsandbytes"}, eos_token_id=[300, 301])
    (model / "torch.py").write_text("raise SystemExit('imported from the current folder')")
    output = tmp_path / "out" / "{name}.gguf"
    run([ARMDYNO, "convert", ".", "-o", output], cwd=model)
    assert os.listdir(output.parent) == [output.name]
    assert llama_stop_tokens(output) >= {300, 301}
    edit_json(model / "config.json", architectures=["MistralForCausalLM"])
    assert read_gguf(output).tensors == read_gguf(convert(model, tmp_path / "native.gguf")).tensors


def test_gpt2_converts_without_its_masks_and_stays_f32(tmp_path):
    gguf = convert("openai-community/gpt2", tmp_path / "gpt2.gguf")
    assert {tensor.type for tensor in read_gguf(gguf).tensors.values()} == {0}
    assert llama_completion(gguf, "one, two, three, four,", 3) == "five, six"


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_killed_conversions_take_the_converter_with_them_and_leave_nothing_after_the_next(model, tmp_path):
    script, started, output = tmp_path / "endless.py", tmp_path / "pid", tmp_path / "out" / "m.gguf"
    script.write_text(
        f"import os, pathlib, time; pathlib.Path('{started}').write_text(str(os.getpid())); time.sleep(60)"
    )
    left = []
    for _ in range(2):
        started.write_text("")
        with subprocess.Popen(
            [ARMDYNO, "convert", model, "-o", output], env=os.environ | {"ARMDYNO_CONVERTER": str(script)}
        ) as process:
            while process.poll() is None and not started.read_text():
                time.sleep(0.02)
            process.kill()
        deadline = time.monotonic() + 20
        while is_running(int(started.read_text())):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        left.append(len(os.listdir(output.parent)))
    assert left[0] == left[1]
    convert(write_tiny_model(tmp_path / "native"), output)
    assert os.listdir(output.parent) == [output.name]


def test_without_that_converter_the_message_says_how_to_get_it(model, tmp_path):
    message = refusal_of(model, tmp_path, env={"ARMDYNO_CONVERTER": tmp_path / "absent.py"})
    assert "it is a IQuestCoderForCausalLM" in message and "Unset ARMDYNO_CONVERTER" in message
    assert "absent is not installed" in refusal_of(model, tmp_path, env={"ARMDYNO_PYTHON": tmp_path / "absent"})
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "armdyno-python"])
    message = refusal_of(model, tmp_path, env={"XDG_CACHE_HOME": tmp_path})
    assert "lacks torch" in message and f"{tmp_path}/armdyno-python/bin/pip install -r" in message


@pytest.mark.parametrize(
    ("keys", "reason"),
    [({"layer_types": ["mamba", "attention"]}, "Mamba layers"), ({"num_local_experts": 4}, "mixture of experts")],
)
def test_a_granite_that_is_not_dense_is_left_to_it(keys, reason, tmp_path):
    model = write_tiny_model(tmp_path / "granite", "granite4", **keys)
    assert reason in refusal_of(model, tmp_path, env={"ARMDYNO_PYTHON": tmp_path / "absent"})


def test_a_family_that_llama_cpp_lacks_is_refused(model, tmp_path):
    edit_json(model / "config.json", architectures=["HomemadeForCausalLM"])
    assert "does not know HomemadeForCausalLM" in refusal_of(model, tmp_path)


def test_an_unknown_pre_tokenizer_is_never_guessed(tmp_path):
    model = write_tiny_model(tmp_path / "tiny")
    edit_json(model / "tokenizer.json", pre_tokenizer={"type": "Whitespace"})
    script = tmp_path / "convert_hf_to_gguf.py"
    script.write_text("raise NotImplementedError('BPE pre-tokenizer was not recognized')")
    message = refusal_of(model, tmp_path, env={"ARMDYNO_CONVERTER": script, "ARMDYNO_PYTHON": sys.executable})
    assert "unknown pre-tokenizer" in message and "was not recognized" in message
