import shutil
import struct

import pytest
from test_convert_files import split_bf16  # noqa: F401

from support.doctor import doctor, doctor_with, quantized, refusal
from support.project import PEERS, armdyno, run
from support.runs import LOCAL, PHONE, write_run
from support.tiny_models import tiny_gguf


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def q4_0(original):
    return quantized(original, "Q4_0")


def test_a_model_that_suits_the_device_gets_no_finding(q4_0):
    result = doctor(q4_0)
    assert result.found == []
    assert result["model-bits"]["evidence"].startswith("4.")


def test_an_unquantized_model_is_named(original):
    assert "model-bits" in doctor(original).found


def test_k_quants_that_fell_back_are_counted_as_llama_quantize_counts_them(tmp_path):
    source = tiny_gguf(tmp_path, hidden_size=192)
    log = run([PEERS / "llama-quantize", source, tmp_path / "k.gguf", "Q4_K_M", 1]).err
    check = doctor(tmp_path / "k.gguf")["model-fallback"]
    fallen = log.count("falling back to") + 1  # the output head falls back without a warning
    assert check["evidence"].startswith(f"{fallen} of 15 matrices are not Q4_K_M")
    assert "q5_0" in check["evidence"]


def test_a_truncated_model_is_refused(q4_0, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(q4_0.read_bytes()[:-1000])
    assert "cut.gguf is cut short" in refusal(tmp_path / "cut.gguf")


def test_a_split_model_is_judged_whole_and_not_copied(split_bf16, tmp_path):  # noqa: F811
    whole = split_bf16[0].parent / "bf16.gguf"
    folder = shutil.copytree(split_bf16[0], tmp_path / "parts")
    parts = sorted(folder.iterdir())

    def with_fresh_cache(*args):
        return armdyno(*args, "--device", "local", env={"ARMDYNO_CACHE": tmp_path / "cache"})

    def evidence(result):
        return [check["evidence"].split(", and ")[0] for check in result.checks]  # less the free memory

    for targets in parts[:1], parts[-1:], parts, [folder]:
        assert evidence(doctor_with(with_fresh_cache, *targets)) == evidence(doctor(whole))
    assert not list(tmp_path.glob("cache/**/*.gguf"))
    parts[1].unlink()
    assert parts[1].name in refusal(parts[0])


@pytest.mark.parametrize(("number", "name", "heir"), [(31, "Q4_0_4_4", "Q4_0"), (36, "IQ4_NL_4_4", "IQ4_NL")])
def test_a_withdrawn_type_is_no_damage(q4_0, tmp_path, number, name, heir):
    content = bytearray(q4_0.read_bytes())
    tensor = b"blk.0.ffn_up.weight"
    struct.pack_into("<I", content, content.index(tensor) + len(tensor) + struct.calcsize("<IQQ"), number)
    (tmp_path / "old.gguf").write_bytes(content)
    message = refusal(tmp_path / "old.gguf")
    assert name in message and "withdrawn" in message and f" {heir} " in message and "damaged" not in message


def test_a_file_cut_by_bytes_is_to_be_joined(q4_0, tmp_path):
    content = q4_0.read_bytes()
    (first := tmp_path / "model.gguf.part1of2").write_bytes(content[: len(content) // 2])
    (second := tmp_path / "model.gguf.part2of2").write_bytes(content[len(content) // 2 :])
    for target in first, second, tmp_path:
        assert "Join the parts" in refusal(target)


def test_q8_0_is_no_finding(original):
    assert doctor(quantized(original, "Q8_0")).found == []


def test_what_tune_chose_for_this_device_is_not_sent_back_to_tune(original, tmp_path):
    q3_k = quantized(original, "Q3_K_S")
    assert doctor(q3_k).found == ["model-kernels"]
    here = write_run(tmp_path / "here", gguf=q3_k, devices=[LOCAL])
    for target in here, here / "results.json", here / "model.gguf":
        result = doctor(target)
        assert result.found == [] and "tune chose this file" in result["model-kernels"]["evidence"]
    assert doctor(write_run(tmp_path / "elsewhere", gguf=q3_k, devices=[PHONE])).found == ["model-kernels"]
    (here / "model.gguf").write_bytes(q3_k.read_bytes()[:-1] + b"x")
    assert doctor(here).found == ["model-kernels"]


def test_a_folder_gives_each_of_its_models_and_a_run_says_why_it_has_none(original, q4_0, tmp_path):
    models = {shutil.copy(each, tmp_path) for each in (original, q4_0)}
    assert {check["subject"] for check in doctor(tmp_path).checks} == models
    assert "unfinished" in refusal(write_run(tmp_path / "run", finished=False))
