import pytest

from support.project import armdyno


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["tnue", "model"], "armdyno tune"),
        (["device"], "armdyno devices"),
        (["--verison"], "--version"),
        (["tune", "model", "--prompt", "log.jsonl"], "--prompts"),
        (["tune", "--max_kl=0.1"], "--max-kl"),
        (["clean", "-dry-run"], "--dry-run"),
    ],
)
def test_a_slip_gets_a_suggestion(words, meant):
    assert f"Did you mean `{meant}`?" in armdyno(*words, expect=2).err


@pytest.mark.parametrize("words", [["xyzzy"], ["clean", "--xyzzy"], ["clean", "tunes"]])
def test_anything_else_is_named_and_sent_to_the_help(words):
    complaint = armdyno(*words, expect=2).err
    assert words[-1] in complaint and "--help" in complaint and "Did you mean" not in complaint
