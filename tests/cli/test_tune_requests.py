"""`tune` and `bench` on an app's own requests."""

import json

import pytest

from support.phone import virtual_phone
from support.project import GRANITE_350M, PEERS, ROOT, armdyno, run
from support.tiny_models import tiny_gguf

BRIEF = ["--device", "local", "--quick", "--budget", "15s"]
SYSTEM = "You name animals for a children's book. " * 12


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"), max_position_embeddings=2048)


@pytest.fixture(scope="module")
def tiny_q4(tiny):
    run([PEERS / "llama-quantize", tiny, tiny.with_name("q4.gguf"), "Q4_1"])
    return tiny.with_name("q4.gguf")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    system = {"role": "system", "content": SYSTEM}
    asks = ({"role": "user", "content": f"{number} <b>birds</b>?"} for number in range(10))
    path.write_text("".join(json.dumps({"messages": [system, ask], "max_tokens": 12}) + "\n" for ask in asks))
    return path


@pytest.fixture(scope="module")
def tuned(tiny, tiny_q4, log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    result = armdyno("tune", tiny, *BRIEF, "--prompts", log, "--against", tiny_q4, "--out", folder)
    return folder, result, json.loads((folder / "results.json").read_text())


def replayed(trial):
    return [sample for sample in trial["samples"] if sample["request"] is not None and sample["phase"] == "final"]


def test_requests_are_timed_in_order_with_their_prefix_reused(tuned):
    _, _, results = tuned
    workload = results["workload"]
    (pick,) = results["recommendation"]["devices"]
    cold, *later = replayed(results["trials"][pick["trial"]])[:4]
    assert workload["requests"] == 10 and workload["prompt_tokens"] == later[0]["prompt_tokens"]
    assert cold["reused_tokens"] == 0
    assert all(each["reused_tokens"] == workload["shared_prefix_tokens"] > 50 for each in later)
    assert pick["request_ms"] > 0 and pick["cold_first_token_ms"] > 0


def test_the_users_file_is_in_every_table(tuned):
    folder, result, results = tuned
    (theirs,) = [file for file in results["files"] if file["method"] == "given"]
    assert theirs["name"] == "your Q4_1" and theirs["quality"]["kl_by_text"]["user"] > 0
    assert theirs["agreement"]["requests"] == results["recommendation"]["agreement"]["requests"] == 5
    assert any(replayed(trial) for trial in results["trials"] if trial["model"] == "your Q4_1")
    assert "your Q4_1" in result.out and "your Q4_1" in (folder / "index.html").read_text()


def test_the_summary_opens_with_the_wait_and_says_that_the_run_holds_the_users_text(tuned):
    folder, result, _ = tuned
    assert "10 requests" in result.err
    assert result.out.index("A whole answer takes") < result.out.index("Ship")
    assert "text from your requests" in result.out
    assert "<b>birds" not in (folder / "index.html").read_text()


def test_requests_that_are_answered_side_by_side_each_get_their_own_answer(tiny, tmp_path):
    answers = [f"there are {number} birds on the old stone wall" for number in range(24)]
    asks = ({"prompt": f"{n}?", "grammar": f'root ::= "{text}"', "expected": text} for n, text in enumerate(answers))
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(ask) + "\n" for ask in asks))
    results = armdyno(
        "tune", tiny, *BRIEF, "--prompts", tmp_path / "log.jsonl", "--out", tmp_path / "run", "--json"
    ).json
    assert {file["agreement"]["right"] for file in results["files"] if file["agreement"]} == {12}
    assert results["workload"]["reused_tokens"] >= results["workload"]["shared_prefix_tokens"] > 0


def test_against_takes_only_a_file_of_the_same_model(tiny, tmp_path):
    other = tiny_gguf(tmp_path, num_hidden_layers=3)
    assert "--against" in armdyno("tune", tiny, *BRIEF, "--against", other, "--out", tmp_path / "run", expect=2).err


def test_one_request_is_timed_cold_and_llama_rn_gets_no_server_command(tiny, tmp_path):
    (tmp_path / "one.txt").write_text("Name a bird.\n")
    out = armdyno(
        "tune", tiny, *BRIEF, "--prompts", tmp_path / "one.txt", "--runtime", "llama.rn", "--out", tmp_path / "run"
    ).out
    assert "the first request waits" in out and "ship/llama-rn-options.js" in out
    assert "llama-server" not in out


def test_bench_times_requests_on_equal_work(tiny, log, tmp_path):
    slow = tiny_gguf(tmp_path, num_hidden_layers=60, max_position_embeddings=2048)
    results = armdyno(
        "bench", tiny, slow, "--device", "local", "--threads", 1, "--prompts", log, "--budget", "20s", "--json"
    ).json
    assert results["comparisons"][0]["verdict"] == "faster"
    assert all(trial["request_ms"] > trial["first_token_ms"] > 0 for trial in results["trials"])


def test_requests_reach_a_server_on_the_phone(tiny_q4, log):
    with virtual_phone("cortex-a76") as phone:
        (trial,) = phone.armdyno("bench", tiny_q4, "--prompts", log, "--json").json["trials"]
        assert phone.processes() == []
    assert trial["status"] == "ok" and trial["request_ms"] is None and trial["peak_memory_bytes"] > 0
    assert [sample["reused_tokens"] > 50 for sample in trial["samples"]] == [False] + [True] * 9


def test_granite_is_tuned_for_tool_calls(tmp_path):
    log = tmp_path / "support.jsonl"
    log.write_text("".join((ROOT / "examples" / "support.jsonl").read_text().splitlines(keepends=True)[:8]))
    results = armdyno("tune", GRANITE_350M, *BRIEF, "--prompts", log, "--out", tmp_path / "run", "--json").json
    agreement = results["recommendation"]["agreement"]
    assert agreement["tool_calls"] > 0 and agreement["lost_tool_calls"] <= 1
    assert {trial["failure"]["kind"] for trial in results["trials"] if trial["model"] == "F16"} <= {"not_finite"}
    assert next(file for file in results["files"] if file["method"] == "original")["name"] == "BF16"
