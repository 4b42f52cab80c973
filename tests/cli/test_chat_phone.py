import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.chat import Terminal, processes_naming, read_announcement, shared_prefix
from support.phone import virtual_phone, wait_until
from support.project import ARMDYNO, PEERS, run
from support.runs import PHONE, write_run
from support.tiny_models import tiny_gguf

ASK = """
import openai, pathlib, sys
api = openai.OpenAI(base_url=sys.argv[1], api_key=pathlib.Path(sys.argv[2]).read_text(), timeout=900,
                    http_client=openai.DefaultHttpxClient(trust_env=False))
print(api.completions.create(model="any", prompt="One, two, three,", max_tokens=3, temperature=0).choices[0].text)
"""
HOLD_PORT = "import socket, sys; s = socket.create_server(('127.0.0.1', 8080)); print(flush=True); sys.stdin.read()"


@pytest.fixture(scope="module")
def shared_phone():
    with virtual_phone("cortex-a76") as phone:
        yield phone


@pytest.fixture
def phone(shared_phone):
    yield shared_phone
    shared_phone.end_commands()
    shared_phone.plug_in()
    shared_phone.armdyno("chat", "--stop")


def phone_run(phone, folder, gguf, **fields):
    facts = PHONE | {"serial": phone.serial, "emulated": True}
    return write_run(
        folder, gguf=gguf, build="arm64-dotprod-kleidiai", settings={"ctx": 256}, devices=[facts], **fields
    )


@pytest.fixture(scope="module")
def tiny_run(shared_phone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    run([PEERS / "llama-quantize", tiny_gguf(folder, num_hidden_layers=1), folder / "q4.gguf", "Q4_0", 1])
    return phone_run(shared_phone, folder / "it's $a run", folder / "q4.gguf")


def serve(phone, run_folder, *args):
    process = phone.start([ARMDYNO, "chat", run_folder, "--json", *args], stdin=subprocess.DEVNULL)
    return process, read_announcement(process)


def is_clean(phone):
    return not phone.processes() and not list(phone.root.glob("data/local/tmp/*/chat/*"))


def forwards(phone):
    return phone.run(["adb", "forward", "--list"]).out.split()


def test_a_real_model_answers_the_openai_client(phone, smollm2_f16, tmp_path):
    run([PEERS / "llama-quantize", smollm2_f16, tmp_path / "q4.gguf", "Q4_0", 1])
    process, served = serve(phone, phone_run(phone, tmp_path / "run", tmp_path / "q4.gguf"))
    assert "four" in phone.run([sys.executable, "-c", ASK, served["base_url"], served["api_key_file"]]).out
    assert not processes_naming(Path(served["api_key_file"]).read_text())
    process.terminate()
    assert process.wait() == 130
    assert is_clean(phone) and not forwards(phone) and not Path(served["api_key_file"]).exists()


def test_a_piped_prompt_is_answered_without_emulated_speeds(phone, tiny_run):
    reply = phone.armdyno("chat", tiny_run, "--json", stdin="Hello").json
    assert reply["generated_tokens"] > 0 and reply["emulated"]
    assert reply["decode_tok_s"] is None and reply["first_token_ms"] is None


def test_a_second_launch_on_a_phone_starts_warm(phone, tiny_run, tmp_path):
    run_folder = phone_run(phone, tmp_path, tiny_run / "model.gguf", workload=shared_prefix("Be brief."))
    for restored in (False, True):
        process, _ = serve(phone, run_folder)
        process.terminate()
        assert ("restored from an earlier launch" in process.stderr.read()) == restored


def test_the_server_goes_before_the_users_apps_when_memory_runs_low(tiny_run):
    meminfo = "MemTotal: 4000000 kB\nMemAvailable: {:7} kB\n"
    with virtual_phone(files={"proc/meminfo": meminfo.format(2_000_000)}) as phone:
        process, _ = serve(phone, tiny_run)
        with (phone.root / "proc/meminfo").open("r+") as file:
            file.write(meminfo.format(100_000))
        assert process.wait() == 3
        assert "ended to protect other apps, as free memory fell below 171 MB" in process.stderr.read()
        assert is_clean(phone)


def test_a_phone_behind_another_computers_adb_answers(tiny_run):
    remote = {"ADB_SERVER_SOCKET": "tcp:10.77.1.1:5200"}
    with virtual_phone() as phone:
        phone.pull_cable()
        phone.start(["adb", "-a", "server", "nodaemon"], env={"ANDROID_ADB_SERVER_PORT": 5200})
        wait_until(lambda: phone.run(["adb", "connect", phone.serial], env=remote, expect=None).code == 0, "it listens")
        done = phone.armdyno("chat", tiny_run, "--json", stdin="Hello", env=remote)
        assert done.json["generated_tokens"] > 0 and "not served here" in done.err


def test_file_transfer_mode_is_named_before_detaching(phone, tiny_run):
    phone.shell("setprop sys.usb.config mtp,adb")
    warned = phone.armdyno("chat", tiny_run, "--detach").err
    phone.shell("setprop sys.usb.config adb")
    assert "No data transfer" in warned and "file-transfer" not in phone.armdyno("chat", tiny_run, "--detach").err


def test_sigkill_leaves_no_server_and_frees_the_port(phone, tiny_run):
    process, served = serve(phone, tiny_run, "--port", 8123)
    assert served["url"] == "http://127.0.0.1:8123" and phone.processes()
    process.kill()
    wait_until(lambda: is_clean(phone) and not forwards(phone), "everything is gone")


def test_a_pulled_cable_is_explained_and_ends_the_server(phone, tiny_run):
    process, _ = serve(phone, tiny_run)
    phone.pull_cable()
    assert process.wait() == 3
    assert "lost the connection to phone" in process.stderr.read()
    wait_until(lambda: is_clean(phone), "the server is gone")
    assert "not attached" in phone.armdyno("chat", tiny_run, stdin="Hello", expect=3).err


def test_a_busy_port_here_is_explained_or_avoided(phone, tiny_run):
    phone.start([sys.executable, "-c", HOLD_PORT]).stdout.readline()
    assert "port 8080 on this machine" in phone.armdyno("chat", tiny_run, "--port", 8080, stdin="Hi", expect=2).err
    assert is_clean(phone)
    assert serve(phone, tiny_run)[1]["url"] != "http://127.0.0.1:8080"


def test_a_detached_server_serves_the_phone_itself_with_the_cable_pulled(phone, tiny_run):
    with Terminal(phone.command([ARMDYNO, "chat", tiny_run, "--detach"])) as terminal:
        shown = terminal.read_until("It keeps running")
        assert terminal.process.wait() == 0
    key = shown.split("#key=")[-1].split()[0]
    assert f"  http://127.0.0.1:8080/#key={key}" in shown and "▀" in shown
    phone.pull_cable()

    # A browser's requests, from inside the phone's own network.
    [server] = [path.parent for path in phone.root.glob("data/local/tmp/*/chat/*/key")]
    inside = ["nsenter", "--target", min(processes_naming(server.name)), "--user", "--net", "--preserve-credentials"]
    curl = [*inside, "curl", "--noproxy", "*", "-sSf", "-H", "@-"]
    header = f"Authorization: Bearer {key}"
    assert "<textarea" in run([*curl, "http://127.0.0.1:8080/"], stdin="Accept: text/html").out
    wait_until(lambda: run([*curl, "http://127.0.0.1:8080/memory_kib.json"], stdin=header).json, "memory is shown")
    body = json.dumps({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2})
    assert run([*curl, "-d", body, "http://127.0.0.1:8080/v1/chat/completions"], stdin=header).json["choices"]

    phone.plug_in()
    phone.armdyno("clean", "--device", phone.serial, expect=None)  # which must leave it running
    again = phone.armdyno("chat", tiny_run, "--detach", "--json").json
    assert Path(again["api_key_file"]).read_text() == key and forwards(phone)
    assert phone.armdyno("chat", tiny_run, "--stop", "--json").json["stopped"]
    wait_until(lambda: is_clean(phone), "the server is gone")
    assert not forwards(phone) and not Path(again["api_key_file"]).exists()
