import json
import os
import shutil
from pathlib import Path

import pytest

from support.project import PEERS, armdyno, run
from support.tiny_models import tiny_gguf, write_tiny_model

SMALL = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2, "max_position_embeddings": 64}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("budget"), **SMALL)


def within(model, output, max_kl, *more):
    return armdyno("quantize", model, "-o", output, "--max-kl", max_kl, "--device", "local", "--json", *more)


def test_files_meet_their_budgets_and_a_tighter_one_reads_more_bytes(model, tmp_path):
    loose = within(model, tmp_path / "loose.gguf", 0.5).json
    tight = within(model, tmp_path / "tight.gguf", loose["quality"]["kl"] / 4).json
    for result in (loose, tight):
        assert 0 < result["quality"]["kl"] + result["quality"]["kl_error"] <= result["max_kl"]
        run([PEERS / "llama-bench", "-m", result["path"], "-p", 8, "-n", 1, "-r", 1, "-t", 1])
    assert tight["bytes_per_token"] > loose["bytes_per_token"]


@pytest.mark.parametrize(("family", "tied"), [("gemma3", True), ("qwen3", False)])
def test_other_families_meet_a_budget_with_the_head_tied_or_not(tmp_path, family, tied):
    model = tiny_gguf(tmp_path, family, tie_word_embeddings=tied, **SMALL)
    result = within(model, tmp_path / "out.gguf", 0.02).json
    assert result["method"] == "error-compensated"
    assert 0 < result["quality"]["kl"] <= 0.02


@pytest.mark.parametrize("dtype", ["F16", "BF16", "F32"])
def test_a_budget_below_any_rounding_leaves_the_original_as_it_is(tmp_path, dtype):
    model = tmp_path / "original.gguf"
    armdyno("convert", write_tiny_model(tmp_path / "source", dtype=dtype, **SMALL), "-o", model)
    assert within(model, tmp_path / "exact.gguf", 1e-13).json["method"] == "original"
    assert (tmp_path / "exact.gguf").read_bytes() == model.read_bytes()


def test_a_repeat_makes_the_same_file_without_searching(model, tmp_path):
    first = within(model, tmp_path / "first.gguf", 0.5)
    second = within(model, tmp_path / "second.gguf", 0.5)
    assert "Trying" not in second.err
    assert first.json["quality"] == second.json["quality"]
    assert (tmp_path / "first.gguf").read_bytes() == (tmp_path / "second.gguf").read_bytes()


def test_a_repeat_makes_a_file_again_that_the_cache_lost(model, tmp_path):
    within(model, tmp_path / "first.gguf", 0.5)
    shutil.rmtree(Path(os.environ["ARMDYNO_CACHE"], "calibrated"))
    within(model, tmp_path / "second.gguf", 0.5)
    assert (tmp_path / "first.gguf").read_bytes() == (tmp_path / "second.gguf").read_bytes()


def test_the_users_prompts_count_towards_the_budget(model, tmp_path):
    prompts = tmp_path / "my prompts.jsonl"
    prompts.write_text("\r\n".join(json.dumps({"prompt": f"Où est le train {n} ?"}) for n in range(6)), "utf-8-sig")
    quality = within(model, tmp_path / "out.gguf", 0.5, "--prompts", prompts).json["quality"]
    assert 0 < quality["kl_by_text"]["user"] <= quality["kl"]


def test_a_quantized_model_is_refused(model, tmp_path):
    run([PEERS / "llama-quantize", model, tmp_path / "q8.gguf", "Q8_0", 1])
    result = armdyno("quantize", tmp_path / "q8.gguf", "-o", tmp_path / "out.gguf", "--type", "Q4_0", expect=2)
    assert "already quantized" in result.err
    assert not (tmp_path / "out.gguf").exists()


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("link.gguf", "gg/model.gguf"),
        ("gg", "gg/model.gguf"),
        ("hf", "hf/model.safetensors"),
        ("hf", "hf/tokenizer.json"),
        ("hf", "prompts.txt"),
    ],
)
def test_no_input_is_ever_overwritten(model, tmp_path, source, output):
    (tmp_path / "gg").mkdir()
    (tmp_path / "link.gguf").symlink_to(shutil.copy(model, tmp_path / "gg" / "model.gguf"))
    (tmp_path / "prompts.txt").write_text("Why?\n")
    write_tiny_model(tmp_path / "hf", **SMALL)
    before = (tmp_path / output).read_bytes()
    options = ["-o", output, "--type", "Q4_0", "--prompts", "prompts.txt"]
    assert (
        output
        in armdyno("quantize", source, *options, cwd=tmp_path, env={"ARMDYNO_CACHE": tmp_path / "cache"}, expect=2).err
    )
    assert (tmp_path / output).read_bytes() == before
    assert not (tmp_path / "cache" / "calibration").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "neither --type nor --max-kl"),
        (["--type", "Q4_0", "--max-kl", "0.1"], "excludes"),
        (["--type", "Q9"], "Q4_K_M"),
        (["--max-kl", "0"], "--max-kl"),
        (["--max-kl", "nan"], "--max-kl"),
        (["--type", "Q4_0", "--prompts", "absent.txt"], "absent.txt"),
    ],
)
def test_bad_arguments_are_refused_before_the_model_is_fetched(tmp_path, arguments, cause):
    result = armdyno("quantize", tmp_path / "absent.gguf", "-o", tmp_path / "out.gguf", *arguments, expect=2)
    assert cause in result.err
    assert not list(tmp_path.iterdir())
