import json
import signal

import pytest

from support.phone import virtual_phone, wait_until
from support.project import ARMDYNO, PEERS, run
from support.tiny_models import tiny_gguf

STAY_ON = "stay_on_while_plugged_in"
DOTPROD = ["arm64-plain", "arm64-dotprod", "arm64-dotprod-kleidiai"]
BUILDS = {
    "cortex-a53": ["arm64-plain"],
    "cortex-a76": DOTPROD,
    "cortex-a710": [*DOTPROD, "arm64-i8mm", "arm64-i8mm-kleidiai"],
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("a 'tiny' $model"))


@pytest.fixture(scope="module")
def tiny_q4(tiny):
    run([PEERS / "llama-quantize", tiny, tiny.with_name("q4.gguf"), "Q4_0"])
    return tiny.with_name("q4.gguf")


def runners(phone):
    return [line for line in phone.processes() if "armdyno-runner" in line and "trap " not in line]


@pytest.mark.parametrize("cpu", BUILDS)
def test_a_tiny_model_is_tuned_on_each_kind_of_cpu(tiny, tmp_path, cpu):
    with virtual_phone(cpu) as phone:
        results = phone.armdyno("tune", tiny, "--quick", "--max-kl", 5, "--json", "--out", tmp_path).json
        assert phone.processes() == [] and phone.setting(STAY_ON) in (None, "0")
    assert {trial["build"] for trial in results["trials"]} == set(BUILDS[cpu])
    for trial in results["trials"]:
        takes_kleidiai = trial["model"] in ("Q4_0", "Q8_0")
        assert (trial["status"] == "ok") == (takes_kleidiai or "kleidiai" not in trial["build"]), trial["status"]
        assert trial["emulated"] and trial["decode_tok_s"] is None
        assert all(sample["decode_tok_s"] is None for sample in trial["samples"])
    (pick,) = results["recommendation"]["devices"]
    assert results["recommendation"]["model"] == "Q4_0"
    assert pick["build"] == [build for build in BUILDS[cpu] if "kleidiai" not in build][-1]
    on_phone = results["trials"][pick["trial"]]
    here = next(file["quality"]["kl"] for file in results["files"] if file["name"] == "Q4_0")
    assert on_phone["kl_on_device"] and on_phone["kl"] == pytest.approx(here, rel=0.3)


def test_a_phone_starts_on_a_stand_in_while_the_host_calibrates(tmp_path):
    model, out = tiny_gguf(tmp_path), tmp_path / "run"
    command, cache = ["tune", model, "--max-kl", 5, "--json", "--out", out], {"ARMDYNO_CACHE": tmp_path / "cache"}
    with virtual_phone("cortex-a76") as phone:
        done = phone.armdyno(*command, env=cache)
        assert phone.processes() == [] and phone.setting(STAY_ON) in (None, "0")
    assert done.err.index("starts its search on stock Q4_0") < done.err.index("scoring each file. The run")
    assert "Resuming" not in done.err and "Waiting for" not in done.err and "stays idle" not in done.err
    first = done.json["trials"][0]
    assert (first["model"], first["build"], first["status"]) == ("Q4_0", "arm64-dotprod", "ok")
    assert first["samples"][0]["block"] == 1 and first["kl"] is not None
    assert "armdyno" in {trial["model"] for trial in done.json["trials"]}


def test_real_smollm2_generates_through_kleidiai(smollm2_f16, tmp_path):
    run([PEERS / "llama-quantize", smollm2_f16, tmp_path / "q4.gguf", "Q4_0"])
    with virtual_phone("cortex-a710") as phone:
        results = phone.armdyno(
            "bench", tmp_path / "q4.gguf", "--build", "arm64-i8mm-kleidiai", "--threads", 1, "--profile", "--json"
        ).json
    (trial,) = results["trials"]
    assert trial["status"] == "ok" and trial["samples"][0]["generate_tokens"] == 3
    assert any("q4 kernel feature I8MM" in line for line in trial["load_log"])
    assert set(results["profiles"][0]["tensor_paths"].values()) == {"KleidiAI"}


def test_several_phones_get_one_file_and_their_own_builds(tiny, tmp_path):
    with virtual_phone("cortex-a53", others=["cortex-a76"]) as phone:
        results = phone.armdyno("tune", tiny, "--quick", "--device", "all", "--json", "--out", tmp_path).json
        assert not phone.armdyno("bench", "--check", tmp_path, "--json").json["regressed"]
    picks = results["recommendation"]["devices"]
    assert sorted(pick["build"] for pick in picks) == ["arm64-dotprod", "arm64-plain"]
    for pick in picks:
        trial = results["trials"][pick["trial"]]
        assert (trial["device"], trial["model"]) == (pick["serial"], results["recommendation"]["model"])


def test_llama_rn_is_measured_on_builds_with_its_flags(tiny_q4, tmp_path):
    with virtual_phone("cortex-a710") as phone:
        results = phone.armdyno("tune", tiny_q4, "--quick", "--runtime", "llama.rn", "--json", "--out", tmp_path).json
        assert not phone.armdyno("bench", "--check", tmp_path, "--json").json["regressed"]
    ran = {trial["build"] for trial in results["trials"] if trial["status"] == "ok"}
    assert ran == {"arm64-rn-v8", "arm64-rn-dotprod", "arm64-rn-i8mm"}
    assert results["recommendation"]["devices"][0]["build"] == "arm64-rn-i8mm"


def test_a_full_phone_is_named(tiny, tmp_path):
    with virtual_phone("cortex-a53", storage="1m") as phone:
        assert "armdyno clean" in phone.armdyno("tune", tiny, "--quick", "--out", tmp_path, expect=3).err


def test_a_phone_short_of_memory_is_left_alone(tiny_q4, tmp_path):
    meminfo = "MemTotal: 3000000 kB\nMemAvailable: 200000 kB\n"
    with virtual_phone("cortex-a53", files={"proc/meminfo": meminfo}) as phone:
        results = phone.armdyno("tune", tiny_q4, "--quick", "--json", "--out", tmp_path, expect=1).json
    assert all(trial["status"].startswith("does not fit") for trial in results["trials"])


@pytest.mark.parametrize("mishap", ["ctrl-c", "kill", "cable"])
def test_a_mishap_leaves_nothing_behind_and_the_run_resumes(tiny, tmp_path, mishap):
    command = ["tune", tiny, "--quick", "--json", "--out", tmp_path]
    with virtual_phone("cortex-a76") as phone:
        before = phone.setting(STAY_ON)
        process = phone.start([ARMDYNO, *command])
        journals = lambda: "".join(path.read_text() for path in tmp_path.glob("unfinished/*.jsonl"))  # noqa: E731
        wait_until(lambda: journals().count("\n") > 2 and runners(phone), "it is measuring", 600)
        assert phone.setting(STAY_ON) != before
        if mishap == "cable":
            phone.pull_cable()
        else:
            process.send_signal(signal.SIGINT if mishap == "ctrl-c" else signal.SIGKILL)
        assert process.wait() == {"ctrl-c": 130, "kill": -9, "cable": 3}[mishap]
        wait_until(lambda: not phone.processes(), "our programs have ended")
        phone.plug_in()
        resumed = phone.armdyno(*command)
        assert phone.setting(STAY_ON) == before
    assert "Resuming" in resumed.err
    assert not [
        trial for trial in resumed.json["trials"] if trial["status"] != "ok" and "KleidiAI" not in trial["status"]
    ]


def test_a_hung_runner_is_ended_and_recorded(tiny_q4):
    with virtual_phone("cortex-a76") as phone:
        process = phone.start([ARMDYNO, "bench", tiny_q4, tiny_q4, "--json"], env={"ARMDYNO_RUNNER_TIMEOUT": "12s"})
        # A runner that has mapped the model has answered its first request.
        freeze = (
            "for p in /proc/[0-9]*; do grep -qs q4.gguf $p/maps && kill -STOP ${p#/proc/} && echo frozen; done; true"
        )
        wait_until(lambda: "frozen" in phone.shell(freeze), "a runner is frozen")
        out, _ = process.communicate()
        assert runners(phone) == []
    statuses = [trial["status"] for trial in json.loads(out)["trials"]]
    assert "ok" in statuses and any(status.startswith("hung") for status in statuses)


def test_two_runs_on_one_phone_take_turns(tiny_q4):
    with virtual_phone("cortex-a76") as phone:
        both = [phone.start([ARMDYNO, "bench", tiny_q4, "--json"]) for _ in range(2)]
        most_at_once = 0
        while any(process.poll() is None for process in both):
            most_at_once = max(most_at_once, len(runners(phone)))
        assert [process.returncode for process in both] == [0, 0]
    assert most_at_once == 1
