"""--prompts as users give it. The forms themselves, and llama-server's prompts, are covered by unit-workload."""

import json

import pytest

from support.project import ROOT, armdyno
from support.tiny_models import tiny_gguf

SMALL = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2, "num_hidden_layers": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("requests"), max_position_embeddings=256, **SMALL)


def quantize(model, prompts, **options):
    output = prompts.with_name(prompts.name + ".gguf")
    result = armdyno("quantize", model, "-o", output, "--type", "Q4_0", "--prompts", prompts, **options)
    return result, output


def test_a_table_and_a_log_of_the_same_requests_give_the_same_file(model, tmp_path):
    questions = [f'When does "train {number}" leave, please?' for number in range(6)]
    table, log, other = tmp_path / "faq.csv", tmp_path / "log.jsonl", tmp_path / "other.txt"
    rows = "".join('{};"{}";Soon\r\n'.format(n, text.replace('"', '""')) for n, text in enumerate(questions))
    table.write_text("Nr;Question;Answer\r\n" + rows, "utf-8-sig")
    log.write_text("".join(json.dumps({"contents": [{"parts": [{"text": text}]}]}) + "\n" for text in questions))
    other.write_text("\n".join(text.upper() for text in questions))

    result, from_table = quantize(model, table)
    assert f"Not used from {table}: Nr." in result.err
    assert from_table.read_bytes() == quantize(model, log)[1].read_bytes() != quantize(model, other)[1].read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("log.jsonl", '{"prompt": "A"}\n{"prompt": "B", "article": "A text"}', 'line 2, has text under "article"'),
        ("log.jsonl", '{"input": "A", "tool_choice": "often"}', "line 1, would be refused by llama-server"),
        ("faq.csv", "Who?,Me\n", "no header says which column"),
        ("letters.txt", "Fix this:\n\nIt rain.\n\nFix this:\n\nWe is wet.\n", "Put a line of --- between"),
    ],
)
def test_what_would_be_misread_is_refused_before_any_work(model, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    result, output = quantize(model, tmp_path / name, expect=2)
    assert cause in result.err
    assert not output.exists()


@pytest.mark.parametrize(("app", "count"), [("support", 48), ("proofread", 32), ("chat", 32), ("summaries", 24)])
def test_the_examples_are_distinct_requests_whose_expected_calls_fit_their_tools(app, count):
    requests = [json.loads(line) for line in (ROOT / "examples" / f"{app}.jsonl").read_text().splitlines()]
    assert len({request["messages"][1]["content"] for request in requests}) == len(requests) == count
    for request in requests:
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request.get("tools", [])}
        for call in request["messages"][-1].get("tool_calls", []):
            arguments = json.loads(call["function"]["arguments"])
            assert list(arguments) == schemas[call["function"]["name"]]["required"]
            assert next(iter(arguments.values())) in request["messages"][1]["content"]
