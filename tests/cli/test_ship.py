import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support.chat import free_port, get
from support.phone import virtual_phone, wait_until
from support.project import BUILDS, armdyno, run
from support.ship_app import APP_BUILD, build_app, run_app
from support.tiny_models import tiny_gguf


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ship")
    options = ["--quick", "--device", "local", "--runtime", "c", "--ctx", 512, "--max-kl", 1, "--budget", "10s"]
    armdyno("tune", tiny_gguf(folder), *options, "--out", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def pick(tuned):
    return json.loads((tuned / "results.json").read_text())["recommendation"]["devices"][0]


@pytest.mark.timeout(3600)  # the first time, it compiles llama.cpp
def test_a_debug_app_gets_the_tuned_settings_and_a_clean_bill_from_doctor(tuned, pick):
    app = build_app(tuned)
    [turn] = run_app(app, tuned, turns=1)
    assert turn["measured"] and turn["decode_tok_s"] > 0
    for setting in ("threads", "batch_threads", "ctx", "ubatch"):
        assert turn[setting] == pick["settings"][setting]

    for target in (APP_BUILD, *APP_BUILD.glob("bin/libggml-cpu.so.*.*"), app):
        checks = {check["id"]: check for check in armdyno("doctor", target, "--json").json["checks"]}
        assert checks["optimization"]["verdict"] == "ruled-out", target
        assert not [check for check in checks.values() if check["verdict"] == "found"]


def test_the_hash_file_checks_the_model(tuned):
    assert run(["sha256sum", "-c", "ship/model.sha256"], cwd=tuned).out == "model.gguf: OK\n"


def test_the_script_starts_a_real_server_behind_a_key(tuned, pick, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    environment = {"LLAMA_SERVER": BUILDS / pick["build"] / "llama-server", "TMPDIR": tmp_path, "LLAMA_API_KEY": ""}

    def is_ready():
        assert server.poll() is None
        with suppress(ConnectionError):
            return get(url, "/health").status == 200

    argv = [tuned / "ship" / "serve.sh", "--port", str(port)]
    with subprocess.Popen(argv, env=os.environ | environment, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_ready, "the server is ready")
            [key_file] = tmp_path.iterdir()
            key = key_file.read_text().strip()
            arguments = Path(f"/proc/{server.pid}/cmdline").read_text().replace("\0", " ")
            assert " ".join(pick["llama_args"]) in arguments and key not in arguments
            assert key_file.stat().st_mode & 0o077 == 0
            assert get(url, "/props").status == 401
            assert get(url, "/props", Authorization=f"Bearer {key}").status == 200
        finally:
            server.kill()


def test_the_script_is_cautious_on_a_phone_that_was_not_measured(tuned):
    with virtual_phone("cortex-a76") as phone:
        phone.adb("push", tuned / "ship", tuned / "model.gguf", "/data/local/tmp/")
        done = phone.adb("shell", "LLAMA_SERVER=echo sh /data/local/tmp/ship/serve.sh")
    assert "was not measured" in done.err
    assert re.search(r"-t 4 -tb 4 -fa \w+ .*-c 512", done.out) and " -C" not in done.out
