import pytest

from support.project import PEERS, armdyno, run
from support.tiny_models import tiny_gguf

BRIEF = ["--device", "local", "--threads", 1, "--prompt", 32, "--generate", 16, "--budget", "20s", "--json"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    run([PEERS / "llama-quantize", tiny_gguf(folder), folder / "q4.gguf", "Q4_0"])
    return folder / "q4.gguf"


@pytest.fixture(scope="module")
def builds():
    devices = armdyno("devices", "--json").json["devices"]
    return next(device["builds"] for device in devices if device["serial"] == "local")


def test_every_usable_build_is_timed_with_raw_samples(small, builds):
    trials = armdyno("bench", small, *BRIEF).json["trials"]
    assert [trial["build"] for trial in trials] == builds
    for trial in trials:
        speeds = [sample["decode_tok_s"] for sample in trial["samples"] if not sample["discarded"]]
        assert len(speeds) >= 3 and min(speeds) <= trial["decode_tok_s"] <= max(speeds)
        assert trial["first_token_ms"] == pytest.approx(32e3 / trial["prefill_tok_s"])
        assert 0 < trial["bandwidth_share"] < 1.5
        assert all(sample["ran_on_cpus"] for sample in trial["samples"])


def test_a_model_with_thirty_times_the_layers_is_slower(small, builds, tmp_path):
    large = tiny_gguf(tmp_path, num_hidden_layers=60)
    (comparison,) = armdyno("bench", large, small, *BRIEF, "--build", builds[-1]).json["comparisons"]
    assert (comparison["a"], comparison["b"], comparison["verdict"]) == (str(large), str(small), "slower")


def test_a_file_that_llama_cpp_refuses_is_a_trial_and_the_rest_go_on(small, builds, tmp_path):
    (tmp_path / "odd.gguf").write_bytes(small.read_bytes().replace(b"blk.1.attn_q.weight", b"blk.1.attn_z.weight"))
    odd, good = armdyno("bench", tmp_path / "odd.gguf", small, *BRIEF, "--build", builds[-1]).json["trials"]
    assert "attn_q" in odd["status"] and odd["decode_tok_s"] is None
    assert good["status"] == "ok"


def test_a_profile_gives_each_operation_its_own_time(builds, tmp_path):
    wide = tiny_gguf(tmp_path, intermediate_size=16384)
    (profile,) = armdyno("bench", wide, *BRIEF, "--build", builds[0], "--profile").json["profiles"]
    assert all(row["time_us"] >= 0 for row in profile["rows"])
    # Nearly all of this model's weights are in three matrices a layer.
    slowest = {row["operation"] for row in profile["rows"][:3]}
    assert slowest == {"MUL_MAT ffn_up", "MUL_MAT ffn_gate", "MUL_MAT ffn_down"}
    rows = {row["operation"]: row for row in profile["rows"]}
    assert (rows["MUL_MAT ffn_up"]["count"], rows["MUL_MAT ffn_up"]["path"]) == (2, "generic")
    assert {"barriers", "outside the graph"} <= rows.keys()


def test_a_build_for_another_cpu_is_never_started(small, builds):
    other = "x86-avx2" if builds[0].startswith("arm") else "arm64-i8mm"
    assert builds[0] in armdyno("bench", small, *BRIEF, "--build", other, expect=2).err


def test_either_part_can_be_left_out(small, builds):
    (trial,) = armdyno("bench", small, "--device", "local", "--prompt", 0, "--build", builds[0], "--json").json[
        "trials"
    ]
    assert trial["prefill_tok_s"] is None and trial["decode_tok_s"] > 0
