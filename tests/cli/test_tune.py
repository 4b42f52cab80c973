import fcntl
import hashlib
import json
import os
import shutil
import signal
import subprocess

import pytest

from support.phone import wait_until
from support.project import ARMDYNO, PEERS, SMOLLM2_135M, armdyno, run
from support.tiny_models import tiny_gguf

BRIEF = ["--device", "local", "--quick", "--budget", "5s", "--json"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"), max_position_embeddings=65536)


@pytest.fixture(scope="module")
def tuned(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "it's a $run"
    return folder, armdyno("tune", tiny, *BRIEF, "--out", folder).json


def picked_trial(results):
    return results["trials"][results["recommendation"]["devices"][0]["trial"]]


def test_a_hub_model_gets_a_file_that_stock_llama_cpp_runs(tmp_path):
    results = armdyno("tune", SMOLLM2_135M, "--device", "local", "--quick", "--budget", "25s", "--out", tmp_path).out
    saved = json.loads((tmp_path / "results.json").read_text())
    kl = {file["name"]: file["quality"]["kl"] for file in saved["files"]}
    assert 0 < kl["F16"] < 1e-3 < kl["Q8_0"] < 0.01 < kl["Q4_K_M"] < 0.1 < kl["Q4_0"]
    assert saved["recommendation"]["kl"] <= 0.05
    assert "llama-server -m model.gguf " + " ".join(saved["recommendation"]["devices"][0]["llama_args"]) in results
    run([PEERS / "llama-bench", "-m", tmp_path / "model.gguf", "-p", 0, "-n", 2, "-r", 1, "-t", 1])


def test_the_run_folder_is_complete(tuned):
    folder, results = tuned
    names = {path.name for path in folder.glob("[!.]*")}
    assert names == {"model.gguf", "results.json", "report.md", "index.html", "ship"}
    assert json.loads((folder / "results.json").read_text()) == results
    chosen = next(file for file in results["files"] if file["name"] == results["recommendation"]["model"])
    assert hashlib.sha256((folder / "model.gguf").read_bytes()).hexdigest() == chosen["sha256"]


def test_the_reported_speed_comes_from_fresh_whole_turns(tuned):
    _, results = tuned
    final = [each for each in picked_trial(results)["samples"] if each["phase"] == "final" and not each["discarded"]]
    assert len(final) >= 3
    assert {(each["prompt_tokens"], each["generate_tokens"]) for each in final} == {(256, 128)}
    speeds = [each["decode_tok_s"] for each in final]
    assert min(speeds) <= results["recommendation"]["devices"][0]["decode_tok_s"] <= max(speeds)


def test_quick_takes_four_files_on_every_usable_build(tiny, tmp_path):
    results = armdyno("tune", tiny, "--device", "local", "--quick", "--json", "--out", tmp_path).json
    builds = results["devices"][0]["facts"]["builds"]
    tried = {(trial["model"], trial["build"]) for trial in results["trials"] if trial["status"] == "ok"}
    assert tried == {(file, build) for file in ("F16", "Q8_0", "Q4_0", "Q4_K_M") for build in builds}
    for trial in results["trials"]:
        for figure in ("prefill_tok_s", "decode_tok_s", "first_token_ms", "load_ms", "peak_memory_bytes", "file_bytes"):
            assert trial[figure] > 0


def test_a_full_run_adds_our_file_settings_and_sustained_speed(tiny, tmp_path):
    results = armdyno("tune", tiny, "--device", "local", "--budget", "25s", "--json", "--out", tmp_path).json
    assert "armdyno" in {file["name"] for file in results["files"]}
    assert results["recommendation"]["kl"] <= 0.05
    assert any(sample["phase"] == "sustained" for trial in results["trials"] for sample in trial["samples"])


def test_a_repeat_measures_nothing(tiny, tuned):
    folder, results = tuned
    assert armdyno("tune", tiny, *BRIEF, "--out", folder).json == results


def test_other_options_keep_the_earlier_run_and_count_the_whole_cache(tiny, tuned, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    results = armdyno("tune", tiny, *BRIEF, "--out", folder, "--ctx", 65536).json
    (earlier,) = (folder / "earlier").iterdir()
    assert json.loads((earlier / "results.json").read_text()) == tuned[1]
    assert (earlier / "model.gguf").exists()
    assert picked_trial(results)["peak_memory_bytes"] > picked_trial(tuned[1])["peak_memory_bytes"] + 30e6


def test_an_unmet_budget_names_what_came_closest(tiny, tmp_path):
    results = armdyno("tune", tiny, *BRIEF, "--out", tmp_path, "--max-ram", "1M", expect=1).json
    assert results["recommendation"] is None
    assert "came closest" in results["closest"] and "1.0 MB" in results["closest"]
    assert not (tmp_path / "model.gguf").exists()


def test_a_quantized_file_is_tuned_for_settings_only(tiny, tmp_path):
    run([PEERS / "llama-quantize", tiny, tmp_path / "q.gguf", "Q4_0"])
    results = armdyno("tune", tmp_path / "q.gguf", *BRIEF, "--out", tmp_path / "run").json
    assert [(file["method"], file["quality"]) for file in results["files"]] == [("given", None)]
    assert results["recommendation"]["kl"] is None
    assert (tmp_path / "run" / "model.gguf").read_bytes() == (tmp_path / "q.gguf").read_bytes()


def test_several_models_each_get_a_folder_and_share_a_report(tiny, tmp_path):
    results = armdyno("tune", tiny, tiny, *BRIEF, "--out", tmp_path).json
    assert len(results["runs"]) == len(list(tmp_path.glob("*/model.gguf"))) == 2
    assert (tmp_path / "all-models" / "index.html").exists()


def test_a_repeat_moves_aside_what_the_user_changed(tiny, tuned, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    edited = ["report.md", "ship/serve.sh", "model.gguf"]
    ours = {name: (folder / name).read_bytes() for name in edited[1:]}
    for name in edited:
        (folder / name).write_text(f"my {name}")
    (folder / "ship" / "notes.txt").write_text("mine")
    repeat = armdyno("tune", tiny, *BRIEF, "--out", folder)
    assert repeat.json == tuned[1]
    for name in edited:
        assert (folder / "earlier" / "edited-1" / name).read_text() == f"my {name}"
        assert name in repeat.err
    assert {name: (folder / name).read_bytes() for name in ours} == ours
    assert (folder / "ship" / "notes.txt").read_text() == "mine"
    assert len([path for path in (folder / "earlier").rglob("*") if path.is_file()]) == len(edited)


@pytest.mark.parametrize(("option", "name"), [("--against", "model.gguf"), ("--prompts", "ship/requests.txt")])
def test_no_input_is_among_the_outputs(tiny, tuned, tmp_path, option, name):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    (folder / "ship" / "requests.txt").write_text("Name a bird.\n")
    assert "--out" in armdyno("tune", tiny, *BRIEF, "--out", folder, option, folder / name, expect=2).err
    assert (folder / name).exists() and not (folder / "earlier").exists()


def test_a_folder_has_one_writer_whatever_the_cache(tuned, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    other_cache = os.environ | {"ARMDYNO_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(
        [ARMDYNO, "report", folder], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=other_cache
    ) as waiting:
        assert b"Waiting for" in waiting.stderr.readline()
        os.close(lock)
        assert waiting.wait() == 0


def test_a_context_past_the_trained_length_is_refused_and_the_default_keeps_inside_it(tmp_path):
    short = tiny_gguf(tmp_path, max_position_embeddings=1024)
    error = armdyno("tune", short, *BRIEF, "--out", tmp_path / "run", "--ctx", 1025, expect=2).json["error"]
    assert "1024" in error["cause"] and "--ctx 1024" in error["remedy"]
    assert not (tmp_path / "run").exists()
    assert armdyno("tune", short, *BRIEF, "--out", tmp_path / "run").json["ctx"] == 1024


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_resumes_with_its_samples(tiny, tmp_path, stop, code):
    command = ["tune", tiny, "--device", "local", "--quick", "--json", "--out", tmp_path]
    with subprocess.Popen([ARMDYNO, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        journals = lambda: "".join(path.read_text() for path in tmp_path.glob("unfinished/*.jsonl"))  # noqa: E731
        wait_until(lambda: journals().count("\n") > 5, "some samples are saved", 600)
        process.send_signal(stop)
        assert process.wait() == code
    saved = {json.loads(line)["reading"]["sample"]["decode_tok_s"] for line in journals().split("\n")[:-1]} - {None}
    results = armdyno(*command).json
    assert saved and saved <= {sample["decode_tok_s"] for trial in results["trials"] for sample in trial["samples"]}


@pytest.mark.parametrize("name", ["model.gguf", "results.json", "index.html"])
def test_somebody_elses_files_are_not_replaced(tiny, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert name in armdyno("tune", tiny, *BRIEF, "--out", tmp_path, expect=2).err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    "option",
    [["--max-kl", "-1"], ["--max-kl", "nan"], ["--max-ram", "4"], ["--budget", "soon"], ["--goal", "x"], ["--ctx", 0]],
)
def test_a_bad_option_is_named(tiny, tmp_path, option):
    result = armdyno("tune", tiny, "--json", "--out", tmp_path / "run", *option, expect=2)
    assert option[0] in result.json["error"]["cause"]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("factor", "code"), [(0.01, 0), (100, 1)])
def test_check_fails_only_on_a_slowdown(tuned, tmp_path, factor, code):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    results = json.loads((folder / "results.json").read_text())
    for speed in ("prefill_tok_s", "decode_tok_s"):
        results["recommendation"]["devices"][0][speed] *= factor
    (folder / "results.json").write_text(json.dumps(results))
    assert armdyno("bench", "--check", folder, "--json", expect=code).json["regressed"] == bool(code)


def test_check_refuses_another_file_in_the_models_place(tiny, tuned, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "run")
    run([PEERS / "llama-quantize", tiny, folder / "model.gguf", "Q5_0"])
    assert "not the file that the run measured" in armdyno("bench", "--check", folder, expect=2).err
