"""Model folders as people have them: the untidy ones convert to the same bytes, and unusable ones say why."""

import json
import os
import struct
import sys
import unicodedata

import numpy as np
import pytest

from support.gguf_files import read_gguf
from support.model_files import convert, copy_of, edit_json, llama_stop_tokens, llama_tokens, refusal_of
from support.project import ARMDYNO, LLAMA_SOURCE, PEERS, armdyno, run
from support.tiny_models import read_bf16_safetensors, tiny_weights, write_safetensors, write_tiny_model
from support.tiny_tokenizers import write_json

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 269060552\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("original") / "tiny", "llama3")


@pytest.fixture(scope="module")
def clean(original):
    return convert(original, original.parent / "tiny-bf16.gguf")


@pytest.fixture
def model(original, tmp_path):
    return copy_of(original, tmp_path)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def rewrite_weights(model, change):
    tokens = ["a"] * 8
    write_safetensors(model / "model.safetensors", change(tiny_weights(read_json(model / "config.json"), tokens)))


def cut_short(path, size):
    path.write_bytes(path.read_bytes()[:size])


def as_windows_saves(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))


def with_byte_order_marks_and_crlf(model):
    for path in model.glob("*.json"):
        as_windows_saves(path)


def with_symlinks(model):
    for path in list(model.iterdir()):
        path.symlink_to(path.rename(model.parent / f"blob-{path.name}"))


def with_merges_as_strings(model):
    edit_json(
        model / "tokenizer.json",
        lambda file: file["model"].update(merges=[" ".join(pair) for pair in file["model"]["merges"]]),
    )


def with_the_template_in_its_own_file(model):
    (model / "chat_template.jinja").write_text(read_json(model / "tokenizer_config.json")["chat_template"])
    as_windows_saves(model / "chat_template.jinja")
    edit_json(model / "tokenizer_config.json", chat_template="left from an earlier save")


def with_old_mac_line_ends(model):
    template = read_json(model / "tokenizer_config.json")["chat_template"]
    (model / "chat_template.jinja").write_text(template, newline="\r")


def with_named_templates(model):
    template = read_json(model / "tokenizer_config.json")["chat_template"]
    edit_json(model / "tokenizer_config.json", chat_template=[{"name": "default", "template": template}])


def with_transformers_5_keys(model):
    config = read_json(model / "config.json")
    rope = config["rope_scaling"] | {"rope_theta": config["rope_theta"]}
    edit_json(model / "config.json", rope_parameters=rope, rope_scaling=..., rope_theta=..., dtype="bfloat16")


def with_optional_keys_left_out(model):
    edit_json(model / "config.json", architectures=None, head_dim=..., tie_word_embeddings=..., hidden_size=256.0)


def with_special_tokens_as_objects(model):
    edit_json(model / "tokenizer_config.json", bos_token={"content": "<|endoftext|>"}, eos_token=...)
    write_json(model / "special_tokens_map.json", {"eos_token": {"content": "<|im_end|>"}})
    edit_json(model / "config.json", bos_token_id=..., eos_token_id=[read_json(model / "config.json")["bos_token_id"]])


def with_leftovers(model):
    for name in ["._model.safetensors", "training_args.bin", "pytorch_model.bin", "tokenizer.model", "old.gguf"]:
        (model / name).write_text("not what its name says")
    write_json(model / "model.safetensors.index.json", {"weight_map": {"lm_head.weight": "gone.safetensors"}})


def with_another_name_for_the_weights(model):
    (model / "model.safetensors").rename(model / "final.safetensors")
    (model / "._final.safetensors").write_text("resource fork")


def with_a_leftover_quantization_config(model):
    edit_json(model / "config.json", quantization_config={"quant_method": "bitsandbytes", "load_in_4bit": True})


def change_tensors(model, change):
    path = model / "model.safetensors"
    write_safetensors(path, change(read_bf16_safetensors(path)))


def saved_without_its_head(model):
    edit_json(model / "config.json", architectures=["LlamaModel"])
    change_tensors(model, lambda weights: {name.removeprefix("model."): values for name, values in weights.items()})


def saved_from_a_wrapper(model):
    edit_json(model / "config.json", architectures=["FSDPLlamaForCausalLM"])


def with_the_tied_head_stored_too(model):
    change_tensors(model, lambda weights: weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})


def with_only_the_tied_head_stored(model):
    change_tensors(
        model,
        lambda weights: {name.replace("model.embed_tokens", "lm_head"): values for name, values in weights.items()},
    )


def with_saved_buffers(model):
    change_tensors(
        model, lambda weights: weights | {"model.layers.0.self_attn.rotary_emb.cos_cached": np.ones((8, 64))}
    )


@pytest.mark.parametrize(
    "untidy",
    [
        with_byte_order_marks_and_crlf,
        with_symlinks,
        with_merges_as_strings,
        with_the_template_in_its_own_file,
        with_old_mac_line_ends,
        with_named_templates,
        with_transformers_5_keys,
        with_optional_keys_left_out,
        with_special_tokens_as_objects,
        with_leftovers,
        with_another_name_for_the_weights,
        with_a_leftover_quantization_config,
        saved_without_its_head,
        saved_from_a_wrapper,
        with_the_tied_head_stored_too,
        with_only_the_tied_head_stored,
        with_saved_buffers,
    ],
)
def test_an_untidy_folder_gives_the_same_file(untidy, model, clean, tmp_path):
    untidy(model)
    assert convert(model, tmp_path / "out.gguf").read_bytes() == clean.read_bytes()


@pytest.mark.parametrize("ending", ["", "/", "/.", "/config.json", "/model.safetensors"])
def test_a_path_may_have_spaces_and_accents_and_name_a_file_inside(ending, original, clean, tmp_path):
    model = copy_of(original, tmp_path / "mes modèles $HOME {0}")
    assert convert(f"{model}{ending}", tmp_path / "ça y est {}.gguf").read_bytes() == clean.read_bytes()


def test_json_describes_the_file(original, clean, tmp_path):
    result = armdyno("convert", ".", "-o", tmp_path / "out.gguf", "--json", cwd=original).json
    assert (result["name"], result["architecture"], result["layers"]) == ("tiny", "llama", 2)
    assert result["file_bytes"] == clean.stat().st_size
    assert result["weights"] == sum(np.prod(tensor.shape) for tensor in read_gguf(clean).tensors.values())


def test_an_adapter_beside_whole_weights_is_not_ignored_silently(model, tmp_path):
    write_json(model / "adapter_config.json", {"peft_type": "LORA"})
    assert "adapter beside them is not applied" in armdyno("convert", model, "-o", tmp_path / "out.gguf").err


def test_a_stored_head_that_differs_in_one_weight_is_kept(model, tmp_path):
    def add_head(weights):
        head = weights["model.embed_tokens.weight"].copy()
        head[-1, -1] += 1
        return weights | {"lm_head.weight": head}

    change_tensors(model, add_head)
    assert "output.weight" in read_gguf(convert(model, tmp_path / "out.gguf")).tensors


def test_additional_chat_templates_are_written(model, clean, tmp_path):
    (model / "additional_chat_templates").mkdir()
    for name in ["tool_use", "my-rag", "._tool_use"]:
        (model / "additional_chat_templates" / f"{name}.jinja").write_text(f"for {name}")
    metadata = read_gguf(convert(model, tmp_path / "out.gguf")).metadata
    assert {key: value for key, value in metadata.items() if "chat_template" in key} == {
        "tokenizer.chat_template": read_gguf(clean).metadata["tokenizer.chat_template"],
        "tokenizer.chat_template.tool_use": "for tool_use",
        "tokenizer.chat_template.my_rag": "for my-rag",
        "tokenizer.chat_templates": ["my_rag", "tool_use"],
    }


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
@pytest.mark.parametrize("count", [2, 5])
def test_llama_cpp_stops_at_every_listed_end_token(file, count, model, clean, tmp_path):
    usual, listed = llama_stop_tokens(clean), range(300, 300 + count)
    write_json(model / "generation_config.json", {})
    edit_json(model / file, eos_token_id=[*usual, *listed])
    assert llama_stop_tokens(convert(model, tmp_path / "out.gguf")) == {*usual, *listed}


def test_an_end_token_that_a_gguf_has_no_room_for_is_named(model, tmp_path):
    edit_json(model / "config.json", eos_token_id=list(range(300, 306)))
    notes = armdyno("convert", model, "-o", tmp_path / "out.gguf").err
    assert notes.count("no room for the stop token") == 1 and "(305)" in notes


def test_generation_config_corrects_a_lone_end_token(model, clean, tmp_path):
    write_json(model / "generation_config.json", {"eos_token_id": read_json(model / "config.json")["eos_token_id"]})
    edit_json(model / "config.json", eos_token_id=2)
    assert convert(model, tmp_path / "out.gguf").read_bytes() == clean.read_bytes()


def test_lfm2_may_have_the_keys_of_its_makers_own_code(tmp_path):
    model = write_tiny_model(tmp_path / "lfm2", "lfm2")
    expected = convert(model, tmp_path / "usual.gguf").read_bytes()
    usual = dict.fromkeys(["layer_types", "intermediate_size", "rms_norm_eps", "rope_theta", "head_dim"], ...)
    edit_json(model / "config.json", **usual, full_attn_idxs=[1], block_ff_dim=512, theta=1e6)
    assert convert(model, tmp_path / "own.gguf").read_bytes() == expected


def test_threads_do_not_change_the_bytes(original, clean, tmp_path):
    assert convert(original, tmp_path / "out.gguf", {"ARMDYNO_THREADS": 5}).read_bytes() == clean.read_bytes()


def test_added_tokens_are_kept_whole_and_those_without_a_row_are_left_out(model, tmp_path):
    first = max(token["id"] for token in read_json(model / "tokenizer.json")["added_tokens"]) + 1
    edit_json(model / "tokenizer.json", lambda file: file["added_tokens"].append({"id": first, "content": "<think>"}))
    edit_json(model / "tokenizer_config.json", added_tokens_decoder={first + 1: {"content": "[TOOL]", "special": True}})
    write_json(model / "added_tokens.json", {"naïve word": first + 2, "<image>": 1024})
    result = armdyno("convert", model, "-o", tmp_path / "out.gguf")
    assert "<image>" in result.err
    assert llama_tokens(tmp_path / "out.gguf", "<think>[TOOL]naïve word")[1:] == [first, first + 1, first + 2]
    assert read_gguf(tmp_path / "out.gguf").metadata["tokenizer.ggml.token_type"][first : first + 4] == [4, 3, 4, 5]


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_multimodal_gemma_gives_its_text_model(prefix, tmp_path):
    model = write_tiny_model(tmp_path / "gemma", "gemma3")
    rewrite_weights(model, lambda weights: weights)
    expected = convert(model, tmp_path / "text.gguf").read_bytes()

    def wrap(weights):
        weights["model.embed_tokens.weight"] = np.pad(weights["model.embed_tokens.weight"], ((0, 64), (0, 0)))
        wrapped = {name.replace("model.", prefix, 1): values for name, values in weights.items()}
        return wrapped | {"vision_tower.patch.weight": np.ones((4, 3, 2, 2))}

    rewrite_weights(model, wrap)
    rope = {"full_attention": {"rope_type": "default", "rope_theta": 1e6}, "sliding_attention": {"rope_theta": 1e4}}
    edit_json(model / "config.json", architectures=..., rope_theta=..., rope_local_base_freq=..., rope_parameters=rope)
    text_config = read_json(model / "config.json")
    write_json(model / "config.json", {"architectures": ["Gemma3ForConditionalGeneration"], "text_config": text_config})
    assert convert(model, tmp_path / "both.gguf").read_bytes() == expected


def only_an_adapter(model):
    (model / "config.json").rename(model / "adapter_config.json")
    (model / "model.safetensors").rename(model / "adapter_model.safetensors")


def integer_weights(model):
    path = model / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b'"BF16"', b'"I8"  ', 1))


def packed_by_gptq(model):
    integer_weights(model)
    edit_json(model / "config.json", quantization_config={"quant_method": "gptq"})


def shard_index(name):
    def write(model):
        (model / "model.safetensors").rename(model.parent / "elsewhere.safetensors")
        write_json(model / "model.safetensors.index.json", {"weight_map": {"lm_head.weight": name}})

    return write


def replace(name, content):
    return lambda model: (model / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def configure(**keys):
    return lambda model: edit_json(model / "config.json", **keys)


def add_tensor(name, values):
    return lambda model: rewrite_weights(model, lambda weights: weights | {name: values})


def decompose_accents(model):
    path = model / "tokenizer.json"
    path.write_text(unicodedata.normalize("NFD", path.read_text(encoding="utf-8")), encoding="utf-8")


def dangling_weights(model):
    (model / "model.safetensors").unlink()
    (model / "model.safetensors").symlink_to("../../blobs/gone")


UNUSABLE = {
    "lfs weights": (
        replace("model.safetensors", LFS_POINTER),
        ["model.safetensors is a Git LFS pointer", "git lfs pull"],
    ),
    "lfs tokenizer": (replace("tokenizer.json", LFS_POINTER), ["tokenizer.json is a Git LFS pointer"]),
    "web page": (replace("model.safetensors", "<!DOCTYPE html><html>"), ["model.safetensors is a web page"]),
    "empty weights": (replace("model.safetensors", ""), ["model.safetensors is empty"]),
    "adapter": (only_an_adapter, ["LoRA adapter", "adapter_config.json", "merge_and_unload"]),
    "unmerged adapter": (add_tensor("model.layers.0.mlp.up_proj.lora_A.weight", np.ones((2, 2))), ["not merged"]),
    "gptq": (packed_by_gptq, ["already quantized", "config.json", "gptq"]),
    "integers": (integer_weights, ["model.safetensors is already quantized", "I8"]),
    "pickle": (
        lambda m: (m / "model.safetensors").rename(m / "pytorch_model.bin"),
        ["pickle", "pytorch_model.bin", "save_pretrained"],
    ),
    "no weights": (lambda m: (m / "model.safetensors").unlink(), ["has no weights"]),
    "dangling link": (dangling_weights, ["model.safetensors is a link to nothing"]),
    "cut weights": (lambda m: cut_short(m / "model.safetensors", -1), ["model.safetensors is cut short"]),
    "cut header": (lambda m: cut_short(m / "model.safetensors", 100), ["model.safetensors is cut short"]),
    "cut tokenizer": (lambda m: cut_short(m / "tokenizer.json", 5000), ["tokenizer.json is not valid JSON"]),
    "huge header": (replace("model.safetensors", struct.pack("<Q", 1 << 40) + b"{}"), ["the limit is 25 MB"]),
    "missing shard": (shard_index("model-00002-of-00002.safetensors"), ["lacks model-00002-of-00002.safetensors"]),
    "climbing shard": (shard_index("../elsewhere.safetensors"), ["index.json", "a file beside the index"]),
    "no config": (lambda m: (m / "config.json").unlink(), ["has no config.json"]),
    "no tokenizer": (lambda m: (m / "tokenizer.json").unlink(), ["has no tokenizer"]),
    "deep config": (replace("config.json", "[" * 100_000), ["config.json nests deeper than 128"]),
    "utf-16 template": (
        replace("chat_template.jinja", "{{ x }}".encode("utf-16")),
        ["chat_template.jinja is not UTF-8"],
    ),
    "latin-1 template": (replace("chat_template.jinja", "café".encode("latin-1")), ["jinja is not UTF-8"]),
    "decomposed tokenizer": (decompose_accents, ["tokenizer.json has no token for a space"]),
    "text for a number": (configure(hidden_size="256"), ['hidden_size is "256", but should be a number']),
    "no heads": (configure(num_attention_heads=0), ["num_attention_heads is 0"]),
    "huge vocabulary": (configure(vocab_size=2_000_000_000), ["vocab_size", "from 1 to 2000000"]),
    "small vocabulary": (configure(vocab_size=100), ["tokenizer.json", "vocab_size of 100"]),
    "other width": (configure(intermediate_size=1024), ["gate_proj.weight has the shape [512, 256]", "[1024, 256]"]),
    "more layers": (configure(num_hidden_layers=3), ["lack layers.2."]),
    "fewer layers": (configure(num_hidden_layers=1), ["model.layers.1.", "no place for"]),
    "missing head": (configure(tie_word_embeddings=False), ["lack lm_head.weight"]),
    "other activation": (configure(hidden_act="relu"), ["activation relu"]),
    "encoder": (configure(architectures=["BertModel"]), ["BertModel", "not a decoder"]),
    "nan": (add_tensor("model.norm.weight", np.full(256, np.nan)), ["output_norm.weight", "NaN"]),
    "embedder": (configure(architectures=["LlamaModel"], is_causal=False), ["not a decoder"]),
    "token twice": (replace("added_tokens.json", '{"the": 1000}'), ["has the twice"]),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_folder_is_refused_with_the_cause(case, model, tmp_path):
    spoil, expected = UNUSABLE[case]
    spoil(model)
    message = refusal_of(model, tmp_path)
    assert [part for part in [str(model), *expected] if part not in message] == [], message


def test_a_damaged_sentencepiece_model_is_refused(tmp_path):
    model = write_tiny_model(tmp_path / "gemma", "gemma3")
    cut_short(model / "tokenizer.model", 1001)
    assert "tokenizer.model is cut short" in refusal_of(model, tmp_path)


def test_a_missing_path_is_not_taken_for_a_hub_id(tmp_path):
    for path in [tmp_path / "absent", "models/absent.gguf", "./absent", ""]:
        assert "there is no file or folder" in refusal_of(path, tmp_path)


def test_the_output_never_replaces_an_input(model):
    before = (model / "model.safetensors").read_bytes()
    assert "own input" in armdyno("convert", model, "-o", model / "model.safetensors", expect=2).err
    assert (model / "model.safetensors").read_bytes() == before


def test_a_full_disk_keeps_the_earlier_output(original, tmp_path):
    output = tmp_path / "out.gguf"
    output.write_text("earlier")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1000; exec "$@"', "sh", ARMDYNO]
    assert "Free some disk space" in run([*limited, "convert", original, "-o", output], expect=3).err
    assert output.read_text() == "earlier" and os.listdir(tmp_path) == ["out.gguf"]


@pytest.fixture(scope="module")
def split_bf16(tmp_path_factory):
    """The parts of a BF16 GGUF, written by llama.cpp's own library, and the one file that they should give."""
    folder = tmp_path_factory.mktemp("split")
    whole = convert(write_tiny_model(folder / "tiny", "mistral"), folder / "whole.gguf")
    run([PEERS / "llama-quantize", whole, folder / "bf16.gguf", "BF16", 1])
    script = """
import sys, gguf
source = gguf.GGUFReader(sys.argv[1])
writer = gguf.GGUFWriter(sys.argv[2], "llama", split_max_tensors=8)
for key, field in source.fields.items():
    if not key.startswith(("GGUF.", "general.architecture")):
        writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
for tensor in source.tensors:
    writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
writer.write_header_to_file(); writer.write_kv_data_to_file(); writer.write_tensors_to_file(); writer.close()
"""
    (folder / "parts").mkdir()
    arguments = [folder / "bf16.gguf", folder / "parts" / "tiny-bf16.gguf"]
    run([sys.executable, "-B", "-c", script, *arguments], env={"PYTHONPATH": LLAMA_SOURCE / "gguf-py"})
    return folder / "parts", read_gguf(whole)


@pytest.mark.parametrize("given", ["tiny-bf16-00001-of-00003.gguf", "tiny-bf16-00003-of-00003.gguf", "."])
def test_a_split_bf16_gguf_becomes_one_file(given, split_bf16, tmp_path):
    parts, expected = split_bf16
    assert read_gguf(convert(parts / given, tmp_path / "out.gguf")) == expected


def test_a_missing_or_renamed_part_is_named(split_bf16, tmp_path):
    parts = copy_of(split_bf16[0], tmp_path)
    renamed = (parts / "tiny-bf16-00002-of-00003.gguf").rename(tmp_path / "renamed.gguf")
    assert "tiny-bf16-00002-of-00003.gguf is missing" in refusal_of(parts, tmp_path)
    assert "renamed.gguf is part 2 of 3" in refusal_of(renamed, tmp_path)


def test_unusable_ggufs_are_refused_with_the_cause(clean, tmp_path):
    run([PEERS / "llama-quantize", clean, tmp_path / "q.gguf", "Q4_0", 1])
    assert "q.gguf is already quantized" in refusal_of(tmp_path / "q.gguf", tmp_path)
    assert "has no weights" in refusal_of(LLAMA_SOURCE / "models" / "ggml-vocab-llama-spm.gguf", tmp_path)
    for content, cause in [
        (clean.read_bytes()[:-100], "is cut short"),
        (clean.read_bytes()[:3000], "is cut short"),
        (LFS_POINTER.encode(), "is a Git LFS pointer"),
        (b"PK\x03\x04", "is not a GGUF"),
    ]:
        (tmp_path / "bad.gguf").write_bytes(content)
        assert f"bad.gguf {cause}" in refusal_of(tmp_path / "bad.gguf", tmp_path)
