"""Our converter against llama.cpp's, and its tokenizers against Hugging Face's."""

import json
import math
import re
import sys

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, models

from support.gguf_files import read_gguf
from support.model_files import convert, edit_json, llama_tokens
from support.project import GRANITE_350M, LLAMA_SOURCE, PEERS, ROOT, SMOLLM2_135M, run
from support.tiny_models import FAMILIES, write_tiny_model
from support.tiny_tokenizers import byte_level_tokenizer, write_json

TEXT = (
    "Hello, world! It's 2024:  12345 can't  be\n\n\tright.  \n naïve Straße, нещо, 我想在apple工作 🦙🚀 'RE\r\n"
    "    def f(x): return x**2 # the story that they will tell <|im_end|><end_of_turn> done"
)
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048, "beta_fast": 16}
CASES = {family: (family, {}) for family in FAMILIES} | {
    "f32-with-biases": ("llama", {"dtype": "F32", "attention_bias": True}),
    "f16-in-shards": ("mistral", {"dtype": "F16", "shards": 3}),
    "odd-sizes": (
        "llama3",
        {
            "hidden_size": 75,
            "intermediate_size": 131,
            "head_dim": 128,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
        },
    ),
    "lfm2-adjusted-width": ("lfm2", {"block_ff_dim": 700, "block_auto_adjust_ff_dim": True}),
    "bf16-as-f16": ("qwen3", {}),
    "f16-as-bf16": ("llama", {"dtype": "F16"}),
    "f32-as-bf16": ("granite4", {"dtype": "F32"}),
    "yarn": ("qwen2", {"rope_scaling": YARN}),
    "linear-and-capped": (
        "gemma3",
        {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "final_logit_softcapping": 30.0},
    ),
}
ASKED_TYPES = {"bf16-as-f16": "f16", "f16-as-bf16": "bf16", "f32-as-bf16": "bf16"}
# Left to choose, that converter rounds an F32 checkpoint to F16.
REFERENCE_TYPES = ASKED_TYPES | {"f32-with-biases": "f32"}
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.1}
# Guesses from the folder's name and the model card.
DESCRIPTIVE = {f"general.{key}" for key in ["name", "basename", "finetune", "size_label", "version"]}
# That converter writes these, but llama.cpp has no use for them in a dense Granite or a SmolLM3.
UNUSED = ("granite.ssm.", "granite.expert_", "smollm3.attention.rope_pattern")
# It leaves these to llama.cpp's defaults where it can.
OURS_ALONE = re.compile(r"tokenizer\.ggml\..*|(granite|lfm2)\.attention\.(key|value)_length")


def run_reference(*jobs):
    run([sys.executable, "-m", "support.reference_converter", *jobs], cwd=ROOT / "tests")


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """A folder with each case's model as NAME, and the reference's conversion of it as NAME.gguf."""
    root = tmp_path_factory.mktemp("reference")
    jobs = []
    for name, (family, options) in CASES.items():
        write_json(write_tiny_model(root / name, family, **options) / "generation_config.json", SAMPLING)
        jobs.append(f"{root / name}={FAMILIES[family].tokenizer}={REFERENCE_TYPES.get(name, 'auto')}")
    run_reference(*jobs)
    return root


def check_against_reference(ours_path, theirs_path):
    ours, theirs = read_gguf(ours_path), read_gguf(theirs_path)
    assert ours.tensors == theirs.tensors
    if isinstance(heads := theirs.metadata.get("granite.attention.head_count_kv"), list):
        (theirs.metadata["granite.attention.head_count_kv"],) = set(heads)
    keys = [key for key in theirs.metadata.keys() - DESCRIPTIVE if not key.startswith(UNUSED)]
    assert {key: theirs.metadata[key] for key in keys if ours.metadata.get(key) != theirs.metadata[key]} == {}
    assert [key for key in ours.metadata.keys() - theirs.metadata.keys() if not OURS_ALONE.fullmatch(key)] == []
    assert llama_tokens(ours_path, TEXT) == llama_tokens(theirs_path, TEXT)


@pytest.mark.parametrize("name", CASES)
def test_tensors_metadata_and_tokens_match_llama_cpps_converter(converted, name, tmp_path):
    ours = convert(converted / name, tmp_path / "ours.gguf", precision=ASKED_TYPES.get(name))
    check_against_reference(ours, converted / f"{name}.gguf")


@pytest.mark.parametrize("model", [SMOLLM2_135M, GRANITE_350M])
def test_a_real_model_matches_llama_cpps_converter_and_hugging_faces_tokens(model, tmp_path):
    folder = tmp_path / "model"
    folder.symlink_to(snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"]))
    run_reference(f"{folder}==auto")
    ours = convert(folder, tmp_path / "ours.gguf")
    check_against_reference(ours, tmp_path / "model.gguf")
    assert llama_tokens(ours, TEXT) == Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids


@pytest.mark.parametrize("name", ["llama", "llama3", "qwen2", "granite4", "lfm2"])
def test_byte_level_tokens_match_hugging_faces(converted, name, tmp_path):
    expected = Tokenizer.from_file(str(converted / name / "tokenizer.json")).encode(TEXT).ids
    assert llama_tokens(convert(converted / name, tmp_path / "ours.gguf"), TEXT) == expected


@pytest.mark.parametrize("name", ["mistral", "gemma3"])
def test_sentencepiece_tokens_match_its_own(converted, name, tmp_path):
    text = TEXT[: TEXT.index("<")]
    model = sentencepiece.SentencePieceProcessor(model_file=str(converted / name / "tokenizer.model"))
    assert llama_tokens(convert(converted / name, tmp_path / "ours.gguf"), text) == model.encode(text, add_bos=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_runs_each_family(converted, family, tmp_path):
    gguf = convert(converted / family, tmp_path / "ours.gguf")
    timed = run([PEERS / "llama-bench", "-m", gguf, "-t", 1, "-p", 4, "-n", 0, "-r", 1, "-o", "json"]).json
    assert math.isfinite(timed[0]["avg_ts"]) and timed[0]["avg_ts"] > 0


def test_a_sliding_pattern_of_its_own_reaches_llama_cpp(tmp_path):
    model = write_tiny_model(tmp_path / "m", "gemma3", layer_types=["sliding_attention", "full_attention"])
    gguf = convert(model, tmp_path / "m.gguf")
    assert read_gguf(gguf).metadata["gemma3.attention.sliding_window_pattern"] == 2
    run([PEERS / "llama-bench", "-m", gguf, "-t", 1, "-p", 4, "-n", 0, "-r", 1])


def test_a_granite_without_positions_is_not_given_any(tmp_path):
    model = write_tiny_model(tmp_path / "m", "granite4", position_embedding_type="nope")
    assert read_gguf(convert(model, tmp_path / "m.gguf")).metadata["granite.rope.scaling.finetuned"] is False


def model_for_vocabulary(folder, size):
    narrow = {"hidden_size": 2, "intermediate_size": 2, "head_dim": 2, "num_hidden_layers": 1}
    write_tiny_model(folder, vocab_size=size, **narrow)
    (folder / "tokenizer_config.json").unlink()
    return folder


def check_llama_cpps_cases(gguf, name):
    """All of them as one text, against the vocabulary that llama.cpp's own tests use."""
    reference = LLAMA_SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    text = reference.with_suffix(".gguf.inp").read_text(encoding="utf-8").replace("\n__ggml_vocab_test__\n", "")
    expected = llama_tokens(reference, text)
    assert len(expected) > 200
    assert llama_tokens(gguf, text) == expected


@pytest.mark.parametrize("name", ["qwen2", "llama-bpe", "gpt-2"])
def test_real_byte_level_vocabularies_are_recognized_and_pass_llama_cpps_cases(name, tmp_path):
    real = read_gguf(LLAMA_SOURCE / "models" / f"ggml-vocab-{name}.gguf").metadata
    tokens = real["tokenizer.ggml.tokens"]
    model = model_for_vocabulary(tmp_path / "m", len(tokens))
    document = json.loads(byte_level_tokenizer(name, models.BPE(ignore_merges=name == "llama-bpe")).to_str())
    document["model"] |= {
        "vocab": {text: id for id, text in enumerate(tokens)},
        "merges": real["tokenizer.ggml.merges"],
    }
    (model / "tokenizer.json").write_text(json.dumps(document))
    edit_json(model / "config.json", bos_token_id=real["tokenizer.ggml.bos_token_id"])
    write_json(model / "tokenizer_config.json", {"add_bos_token": name == "llama-bpe"})
    gguf = convert(model, tmp_path / "m.gguf")
    assert read_gguf(gguf).metadata["tokenizer.ggml.pre"] == name
    check_llama_cpps_cases(gguf, name)


def test_llama_2s_vocabulary_saved_only_as_tokenizer_json_passes_llama_cpps_cases(tmp_path):
    real = read_gguf(LLAMA_SOURCE / "models" / "ggml-vocab-llama-spm.gguf").metadata
    ids = {text: id for id, text in enumerate(real["tokenizer.ggml.tokens"])}
    # As transformers rewrites a SentencePiece model: every way to make each token, the best score first.
    by_score = sorted(ids, key=lambda text: -real["tokenizer.ggml.scores"][ids[text]])
    merges = [[text[:cut], text[cut:]] for text in by_score for cut in range(1, len(text))]
    model = model_for_vocabulary(tmp_path / "m", len(ids))
    document = {
        "added_tokens": [{"id": ids[text], "content": text, "special": True} for text in ["<unk>", "<s>", "</s>"]],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
        "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]},
        "model": {"byte_fallback": True, "vocab": ids, "merges": [pair for pair in merges if set(pair) <= ids.keys()]},
    }
    (model / "tokenizer.json").write_text(json.dumps(document))
    check_llama_cpps_cases(convert(model, tmp_path / "m.gguf"), "llama-spm")
