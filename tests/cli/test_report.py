"""What `armdyno report` says in the terminal and in Markdown, and what it refuses."""

import re
import shlex

import pytest

from support.project import armdyno
from support.runs import LOCAL, PHONE, write_run

EMULATED = PHONE | {"emulated": True}


def said(folder):
    """The terminal summary, as if its lines had no end."""
    return " ".join(armdyno("report", folder).out.split())


def everything(folder):
    terminal = said(folder)
    return [terminal, (folder / "report.md").read_text(), re.sub("<[^>]*>", "", (folder / "index.html").read_text())]


def trial_of(run, file):
    return next(trial for trial in run["trials"] if trial["model"] == file)


def test_all_three_forms_give_the_command_the_build_and_the_same_figures(tmp_path):
    write_run(tmp_path, devices=[PHONE], settings={"threads": 2, "batch_threads": 8, "cpus": [6, 7]})
    for text in everything(tmp_path):
        assert "llama-server -m model.gguf -t 2 -tb 8 -C 0xC0 -fa on -c 2048 -np 1 --cache-ram 0" in text
        assert "arm64-dotprod" in text and "-DGGML_NATIVE=OFF" in text
        assert "Measured on Example Phone, 256 tokens in and 128 out" in text
        assert "31.0 ± 0.6" in text and "28.1 after 5 min" in text
        # (256 / 100 + 128 / 22) / (256 / 210 + 128 / 31) = 1.567
        assert "Q4_K_M: 1.57x as fast in a chat turn; KL 0.041 against 0.062; 231 MB against 271 MB" in text
        assert "Decode uses 81% of" in text


def test_each_factor_has_its_own_share_and_a_tie_is_called_a_tie(tmp_path):
    text = said(write_run(tmp_path))
    assert "instruction set and repack 3.7x 1.92x" in text
    assert "KleidiAI tie tie" in text
    assert "It is a tie with the same file (x86-avx2, micro-batch 128)" in text


def test_a_shell_reads_the_command_back_word_for_word(tmp_path):
    args = ["--alias", "it's  $HOME; `x` " + "long " * 30, ""]
    write_run(tmp_path, edit=lambda run: run["recommendation"]["devices"][0].update(llama_args=args))
    command = re.search(r"^Run +(.*)$", armdyno("report", tmp_path).out, re.MULTILINE)[1]
    assert shlex.split(command) == ["llama-server", "-m", "model.gguf", *args]


def test_a_lead_over_stock_inside_the_noise_is_a_tie(tmp_path):
    def nearly_as_fast(run):
        for i, sample in enumerate(trial_of(run, "Q4_K_M")["samples"]):
            sample.update(prefill_tok_s=210, decode_tok_s=[24, 34][i % 2])

    assert "Q4_K_M: a tie in a chat turn" in said(write_run(tmp_path, edit=nearly_as_fast))


@pytest.mark.parametrize(
    ("samples", "expected"),
    [(1, "(too few samples to rule out a tie)"), (6, "1.57x as fast in a chat turn (by screening samples)")],
)
def test_a_comparison_with_a_file_that_was_only_screened_says_so(tmp_path, samples, expected):
    def only_screen(run):
        stock = trial_of(run, "Q4_K_M")
        stock["samples"] = [sample | {"phase": "search"} for sample in stock["samples"][:samples]]

    assert expected in said(write_run(tmp_path, edit=only_screen))


def test_the_conditions_are_reported_and_a_file_over_the_memory_budget_is_no_rival(tmp_path):
    def tighten(run):
        run["devices"][0].update(memory_budget_bytes=400_000_000, notes=["The phone did not cool down."])

    forms = everything(write_run(tmp_path, edit=tighten))
    assert all("The phone did not cool down." in text for text in forms)
    assert "| Q8_0 | x86-avx2, over memory budget | 526 MB |" in forms[1] and "fastest other file" not in forms[1]


def test_a_lucky_screening_sample_does_not_replace_a_finalist(tmp_path):
    def add_lucky(run):
        run["trials"].append(trial_of(run, "Q4_K_M") | {"turn_s": 1, "samples": [{"phase": "search"}]})

    assert "Q4_K_M: 1.57x as fast" in said(write_run(tmp_path, edit=add_lucky))


@pytest.mark.parametrize(
    ("goal", "expected"), [("decode", "1.41x as fast in decode"), ("prefill", "2.1x as fast in p")]
)
def test_the_comparison_follows_the_goal(tmp_path, goal, expected):
    assert expected in said(write_run(tmp_path, goal=goal))


def test_only_a_phone_gets_the_caveat_about_apps(tmp_path):
    assert re.search("adb shell.*scheduling rights.*armdyno doctor", said(write_run(tmp_path, devices=[PHONE])))
    assert "adb shell" not in said(write_run(tmp_path, devices=[LOCAL]))


def test_an_emulated_device_shows_its_rule_and_no_speed_even_if_one_was_saved(tmp_path):
    write_run(tmp_path, devices=[PHONE], edit=lambda run: run["devices"][0]["facts"].update(emulated=True))
    for text in everything(tmp_path):
        assert "is emulated" in text and "The fastest sustained chat turn inside the budgets." in text
        assert not re.search(r"31\.0|210 ±|28\.1|as fast|3\.7x|81%|1\.22 s", text)


def test_each_device_has_its_own_command_and_namesakes_are_told_apart(tmp_path):
    text = said(write_run(tmp_path, devices=[PHONE, PHONE | {"serial": "PHONE2"}, EMULATED | {"serial": "emu"}]))
    assert text.count("llama-server -m model.gguf") == 3
    assert "Measured on Example Phone PHONE1" in text and "Measured on Example Phone PHONE2" in text
    assert text.count("decode 31.0") == 2


def test_what_was_not_measured_is_called_unknown(tmp_path):
    def forget(run):
        for file in run["files"]:
            file["quality"] = None
        for trial in run["trials"]:
            trial.update(kl=None, first_token_ms=None, peak_memory_bytes=None)
        run["devices"][0].update(ceilings=None, shares=[])

    terminal, markdown, _ = everything(write_run(tmp_path, edit=forget))
    for text in (terminal, markdown):
        assert "KL unknown (quality unmeasured)" in text and "first token unknown" in text
        assert "memory unknown" in text and "ceilings are unknown" in text
    assert "Temperature is unknown" in markdown and "Quality is unmeasured" in markdown


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"recommendation": None, "closest": "Q8_0 needs 526 MB."}, "No recommendation. Q8_0 needs 526 MB."),
        ({"finished": False}, "This run is unfinished"),
        ({"finished": False, "recommendation": None, "trials": [], "files": []}, "This run is unfinished"),
    ],
)
def test_a_run_with_nothing_to_ship_says_why_and_gives_no_command(tmp_path, fields, expected):
    for text in everything(write_run(tmp_path, **fields)):
        assert expected in text and "llama-server" not in text


def test_failures_are_counted_and_listed_with_their_cause(tmp_path):
    terminal, markdown, page = everything(write_run(tmp_path, screened=500))
    assert "508 trials, of which 1 gave no result" in terminal and len(terminal) < 2000
    assert "crashed: killed by signal 9" in markdown and "crashed: killed by signal 9" in page


def test_the_recipe_names_the_layers_of_each_type(tmp_path):
    assert "| ffn_down | Q4_0 in 3-10, 12-29; Q8_0 in 0-2, 11, 30-31 |" in everything(write_run(tmp_path))[1]


def test_answers_are_compared_by_how_long_they_agree(tmp_path):
    assert "begin with the same 7 words" in everything(write_run(tmp_path))[1]  # 9 and 5


def test_several_runs_are_merged_once_each_and_left_untouched(tmp_path):
    first, second = write_run(tmp_path / "a b", model="First"), write_run(tmp_path / "é", model="Second")
    document = armdyno("report", first, second, first / "results.json", "--json", cwd=tmp_path).json
    assert [run["model"] for run in document["runs"]] == ["First", "Second"]
    assert document["html"] == "armdyno-report/index.html"
    markdown = (tmp_path / document["markdown"]).read_text()
    assert "../a b/model.gguf" in markdown and "../é/model.gguf" in markdown and str(tmp_path) not in markdown
    assert [path.name for path in first.iterdir()] == ["results.json"]
    assert re.search(
        r"Second +Example CPU +armdyno .* 31\.0 ± 0\.6", armdyno("report", first, second, cwd=tmp_path).out
    )


@pytest.mark.parametrize("name", ["index.html", "report.md"])
def test_a_file_of_the_users_own_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = armdyno("report", write_run(tmp_path / "run"), "--out", tmp_path, expect=2)
    assert name in result.err and "--out" in result.err
    assert (tmp_path / name).read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "run"]


@pytest.mark.parametrize("content", [None, "", '{"format_version": 1, "tri', "[]", '{"format_version":9,"trials":[]}'])
def test_one_bad_run_is_named_and_nothing_is_written(tmp_path, content):
    (tmp_path / "bad").mkdir()
    if content is not None:
        (tmp_path / "bad" / "results.json").write_text(content)
    result = armdyno("report", write_run(tmp_path / "good"), tmp_path / "bad", "--out", tmp_path / "out", expect=2)
    assert "bad/results.json" in result.err
    assert not (tmp_path / "out").exists()
