"""A run tuned on an app's requests chats with their system prompt and tools, and starts warm."""

import json
import re
import shutil

import pytest

from support.chat import complete, local_run, serving, shared_prefix
from support.project import armdyno
from support.tiny_models import tiny_gguf

SYSTEM = "You answer questions about trains, briefly. " * 3


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMDYNO_CACHE", str(tmp_path / "the cache's $é"))
    return tmp_path / "the cache's $é"


def states(cache):
    return sorted(cache.glob("*/prefixes/*/*"))


def launch(run_folder):
    """What it says on starting, and for a first question the tokens that it reuses and its likeliest next ones."""
    with serving(run_folder) as served:
        system = json.loads(json.loads((run_folder / "results.json").read_text())["workload"]["shared_prefix"])
        messages = [*system["messages"], {"role": "user", "content": "Hi"}]
        reply = complete(served, messages=messages, max_tokens=1, logprobs=True, top_logprobs=5)
        served.process.terminate()
        likeliest = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        return served.process.stderr.read(), reply["timings"]["cache_n"], likeliest


@pytest.mark.parametrize("family", ["llama", "lfm2", "gemma3"])
def test_a_second_launch_restores_the_state_and_answers_the_same(family, tmp_path, cache):
    run = local_run(tmp_path / "run", tiny_gguf(tmp_path, family), ctx=512, workload=shared_prefix(SYSTEM))
    said, reused, likeliest = launch(run)
    tokens = int(re.search(r"system prompt: (\d+) tokens\.", said)[1])
    # With a sliding window, the server goes back to a checkpoint a few tokens earlier.
    assert tokens >= reused >= tokens - (8 if family == "gemma3" else 0) > 30
    said, *restored = launch(run)
    assert f"{tokens} tokens, restored" in said and restored == [reused, likeliest]

    [state] = states(cache)
    with state.open("r+b") as file:
        file.seek(state.stat().st_size // 2)
        file.write(bytes(1000))
    said, *again = launch(run)
    assert "damaged" in said and "restored" not in said and again == [reused, likeliest]
    assert states(cache) == [state]


def test_a_state_serves_only_its_own_model_settings_and_prefix(tmp_path, cache):
    def first_answer(name, model, system=SYSTEM, ctx=512):
        run = local_run(tmp_path / name, model, ctx=ctx, workload=shared_prefix(system))
        return armdyno("chat", run, "--json", stdin="Hi")

    model = tiny_gguf(tmp_path, num_hidden_layers=1)
    reply = first_answer("first", model).json
    assert reply["prompt_tokens"] > reply["reused_tokens"] > 30
    assert "restored" in first_answer("copy", model).err

    other_weights = shutil.copy(model, tmp_path / "other.gguf")
    with other_weights.open("r+b") as file:
        file.seek(-1000, 2)
        file.write(bytes(1000))
    assert "restored" not in first_answer("weights", other_weights).err
    assert "restored" not in first_answer("settings", model, ctx=256).err
    assert "restored" not in first_answer("prefix", model, system=SYSTEM + "!").err

    stored = sum(state.stat().st_size for state in states(cache))
    assert armdyno("clean", "--device", "local", "--json").json["devices"][0]["freed_bytes"] > stored > 0
    assert not states(cache)


def test_a_run_that_speculates_starts_warm_too(tmp_path):
    def speculate(run):
        run["recommendation"]["devices"][0]["settings"]["speculation"] = {
            "kind": "ngram-simple",
            "match": 3,
            "draft": 7,
        }

    run = local_run(tmp_path / "run", tiny_gguf(tmp_path), ctx=512, workload=shared_prefix(SYSTEM), edit=speculate)
    _, *first = launch(run)
    said, *second = launch(run)
    assert f"{first[0]} tokens, restored" in said and second == first


def test_a_prefix_that_does_not_fit_is_explained(tmp_path):
    run = local_run(tmp_path / "run", tiny_gguf(tmp_path, num_hidden_layers=1), workload=shared_prefix(SYSTEM * 20))
    assert "context is full" in armdyno("chat", run, stdin="Hi", expect=2).err
