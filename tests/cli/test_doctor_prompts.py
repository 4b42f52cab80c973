"""`prompt-reuse`, on two families' own templates and tokenizers."""

import json
import re

import pytest

from support.doctor import doctor, refusal
from support.project import GRANITE_350M, PEERS, ROOT, armdyno, run

RULES = " ".join(f"Rule {number}: answer questions on topic {number} in plain words." for number in range(20))
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"Use this to {name} an order.", "parameters": {}}}
    for name in ("track", "cancel", "return")
]


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    armdyno("convert", GRANITE_350M, "-o", path := tmp_path_factory.mktemp("granite") / "model.gguf")
    yield path
    path.unlink()


@pytest.fixture(params=["smollm2_f16", "granite"])
def model(request):
    return request.getfixturevalue(request.param)


def turns(first, last):
    """A conversation from one question up to another."""
    messages = []
    for number in range(first, last + 1):
        messages.append({"role": "user", "content": f"What is there to know about mountain number {number}?"})
        messages.append({"role": "assistant", "content": f"Mountain {number} is {number}00 m high, and hard to climb."})
    return messages[:-1]


def body(system, history, **more):
    return {"messages": [{"role": "system", "content": system}, *history], **more}


def write_log(folder, bodies):
    (folder / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in bodies))
    return folder / "log.jsonl"


def reuse(model, folder, bodies):
    return doctor(model, "--prompts", write_log(folder, bodies))["prompt-reuse"]


def test_a_timestamp_costs_the_text_after_it_and_the_fix_cures_it(model, tmp_path):
    check = reuse(model, tmp_path, [body(f"It is 10:0{n}. {RULES}", turns(n, n)) for n in range(6)])
    assert check["severity"] == "warning" and "timestamp" in check["fix"]
    assert re.match(r"the system prompt changes: line 2 has .*10:01.* where line 1 .*10:00", check["evidence"])
    cost = re.match(r"(\d+) tokens computed again on each of 5 of 5 requests", check["cost"])
    counted = run([PEERS / "llama-tokenize", "-m", model, "-p", RULES, "--ids", "--log-disable"]).json
    assert len(counted) <= int(cost[1]) <= len(counted) + 20  # with markers, and the questions' common start

    cured = [body(RULES, [{"role": "user", "content": f"It is 10:0{n}. Is it late?"}]) for n in range(6)]
    assert reuse(model, tmp_path, cured)["verdict"] == "ruled-out"


def test_a_sliding_history_is_found_and_a_growing_one_is_not(model, tmp_path):
    check = reuse(model, tmp_path, [body(RULES, turns(n, n + 4)) for n in range(6)])
    assert check["severity"] == "warning" and check["evidence"].startswith("the history slides")
    assert reuse(model, tmp_path, [body(RULES, turns(0, n)) for n in range(6)])["verdict"] == "ruled-out"


def test_reordered_tools_matter_where_the_template_shows_them(granite, smollm2_f16, tmp_path):
    log = write_log(tmp_path, [body(RULES, turns(n, n), tools=TOOLS[n % 3 :] + TOOLS[: n % 3]) for n in range(6)])
    check = doctor(granite, "--prompts", log)["prompt-reuse"]
    assert check["evidence"].startswith("the tools are reordered") and "one order" in check["fix"]
    result = doctor(smollm2_f16, "--prompts", log)
    assert result.verdict("prompt-reuse") == "ruled-out" and "tools" in result.skipped[0]


def test_two_causes_are_both_named(granite, tmp_path):
    bodies = [body(f"Request {n}. {RULES}", turns(n, n + 4)) for n in range(6)]
    text = armdyno("doctor", "--device", "local", granite, "--prompts", write_log(tmp_path, bodies)).out
    assert "Keep the system prompt fixed" in text and "Let the history grow" in text


@pytest.mark.parametrize("app", ["support", "chat", "proofread", "summaries"])
def test_the_example_apps_are_healthy(model, app):
    assert doctor(model, "--prompts", ROOT / "examples" / f"{app}.jsonl").verdict("prompt-reuse") == "ruled-out"


def test_one_request_shows_nothing_and_a_log_needs_a_model(smollm2_f16, tmp_path):
    assert reuse(smollm2_f16, tmp_path, [body(RULES, turns(0, 0))])["verdict"] == "unknown"
    assert "--prompts needs a GGUF" in refusal("--prompts", tmp_path / "log.jsonl")
    assert "absent.jsonl" in refusal(smollm2_f16, "--prompts", tmp_path / "absent.jsonl")
