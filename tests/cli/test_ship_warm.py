"""The files in ship/ save the state of the requests' shared prefix on a first launch, and restore it afterwards."""

import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pytest

from support.chat import free_port, get, processes_naming
from support.phone import wait_until
from support.project import BUILDS, LLAMA_SOURCE, PEERS, ROOT, armdyno, run
from support.tiny_models import tiny_gguf

SYSTEM = "Name \"animals\" $(touch x) `touch x` 'é' \\n @PREFIX@\nEND\nfor a book. " * 2
KEY = "a-key-of-the-test"
SHAPES = {"llama": {}, "lfm2": {}, "gemma3": {"sliding_window": 16}}
# A sliding window is restored into other cells than it was saved from, so attention may add up in another order.
ROUNDING = {"llama": 0, "lfm2": 0, "gemma3": 2e-3}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return {name: tiny_gguf(folder, name, max_position_embeddings=512, **shape) for name, shape in SHAPES.items()}


def request_for(question):
    return {"messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}], "max_tokens": 8}


@pytest.fixture(scope="module")
def tuned(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ship")
    log = folder / "log.jsonl"
    log.write_text("".join(json.dumps(request_for(f"{number} birds?")) + "\n" for number in range(4)))
    options = ["--quick", "--device", "local", "--ctx", 512, "--max-kl", 1, "--budget", "5s", "--prompts", log]
    armdyno("tune", models["llama"], *options, "--out", folder / "run")
    return folder / "run"


@pytest.fixture
def ship(tuned, tmp_path):
    return shutil.copytree(tuned, tmp_path / "the app's $run") / "ship"


def overwrite_some(path, place):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"\x01" * 1000)


@dataclass
class Launch:
    said: str
    reused: int
    answer: list


class Script:
    def __init__(self, ship):
        self.ship, self.folder = ship, ship.parents[1]
        self.log = self.folder / "log"
        build = json.loads((ship.parent / "results.json").read_text())["recommendation"]["devices"][0]["build"]
        self.environment = {"LLAMA_SERVER": BUILDS / build / "llama-server", "LLAMA_API_KEY": KEY}
        self.environment |= {"ARMDYNO_STATE_DIR": self.folder / "kept states", "ARMDYNO_CPU_DIR": self.folder}

    def states(self):
        return sorted(self.folder.glob("kept states/*/*"))

    def said(self):
        lines = self.log.read_text(errors="replace").splitlines()
        return "\n".join(line for line in lines if any(part in line for part in ("Warm:", "Starting cold:", "damaged")))

    def wait_for_warmth(self):
        wait_until(lambda: "Warm:" in self.said() or "cold:" in self.said(), "the script has its say")

    @contextmanager
    def running(self, *args, shell="sh", **environment):
        self.port = free_port()
        argv = [shutil.which(shell), self.ship / "serve.sh", "--port", str(self.port), *args]
        environment = os.environ | self.environment | environment
        with self.log.open("w") as log, subprocess.Popen(argv, env=environment, stderr=log, cwd=self.folder) as server:

            def is_ready():
                assert server.poll() is None, self.log.read_text()
                with suppress(ConnectionError):
                    return get(f"127.0.0.1:{self.port}", "/health").status == 200

            try:
                wait_until(is_ready, "the server is ready")
                yield server
            finally:
                server.kill()

    def ask(self, question="Hi"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        body = json.dumps(request_for(question) | {"temperature": 0, "logprobs": True, "ignore_eos": True})
        connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {KEY}"})
        reply = json.load(connection.getresponse())
        return Launch(self.said(), reply["timings"]["cache_n"], reply["choices"][0]["logprobs"]["content"])

    def launch(self, *args, **options):
        with self.running(*args, **options):
            self.wait_for_warmth()
            return self.ask()


@pytest.fixture
def script(ship):
    return Script(ship)


@pytest.mark.parametrize(("family", "shell"), [("llama", "sh"), ("lfm2", "mksh"), ("gemma3", "bash")])
def test_a_restarted_server_reuses_the_prefix_and_answers_as_a_cold_one(family, shell, script, models):
    options = {"MODEL": models[family], "shell": shell}
    cold = script.launch(LLAMA_ARG_TIMEOUT="600", **options)
    assert cold.reused == 0 and "LLAMA_ARG_TIMEOUT" in cold.said and not script.states()
    first = script.launch(**options)
    tokens = int(first.said.removeprefix("Warm: read the ").split()[0])
    again = script.launch(**options)
    assert f"restored the {tokens} tokens" in again.said
    # With a sliding window, the server may go back to a checkpoint a few tokens earlier.
    assert tokens >= again.reused >= tokens - (8 if family == "gemma3" else 0) > 50
    for other, error in ((first, ROUNDING[family]), (cold, 0.02)):
        assert [each["id"] for each in again.answer] == [each["id"] for each in other.answer]
        assert [e["logprob"] for e in again.answer] == pytest.approx([e["logprob"] for e in other.answer], abs=error)
    [state] = script.states()
    assert state.stat().st_mode & 0o077 == 0 == state.parent.stat().st_mode & 0o077
    assert not (script.folder / "x").exists()


def test_the_server_uses_no_state_that_is_damaged_or_was_made_for_something_else(script, ship):
    first = script.launch()
    [state] = script.states()
    overwrite_some(state, state.stat().st_size // 2)
    again = script.launch()
    assert "damaged" in again.said and "Warm: read" in again.said and again.answer == first.answer

    model = ship.parent / "model.gguf"
    before = model.stat()
    overwrite_some(model, before.st_size - 1000)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Warm: read" in script.launch().said
    prefix = ship / "prefix.jsonl"
    prefix.write_text(prefix.read_text().replace("book", "film"))
    assert "Warm: read" in script.launch().said
    other = PEERS / "llama-server"
    assert "Warm: read" in script.launch(LLAMA_SERVER=other).said
    assert "Warm: read" in script.launch("--rope-scale", "2", LLAMA_SERVER=other).said
    assert len(script.states()) == 1


def test_a_client_that_does_not_wait_is_answered_and_its_text_is_not_saved(script):
    with script.running():
        early = [script.ask("A secret").answer for _ in range(2)]
        script.wait_for_warmth()
    with script.running():
        script.wait_for_warmth()
        late = script.ask("A secret")
    assert f"restored the {late.reused} tokens" in late.said
    assert all([each["id"] for each in answer] == [each["id"] for each in late.answer] for answer in early)


def test_the_script_becomes_the_server_and_leaves_nothing_running(script, ship):
    with script.running() as server:
        script.wait_for_warmth()
        assert "llama-server" in os.readlink(f"/proc/{server.pid}/exe")
        assert get(f"127.0.0.1:{script.port}", "/props").status == 401
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    # Its output is read to the end before it is waited for.
    run(["sh", ship / "serve.sh", "--port", free_port(), "--no-such-flag"], env=script.environment, expect=1)
    wait_until(lambda: not processes_naming(ship), "the script's helper has ended")


def test_it_starts_cold_and_says_why(script, ship, tmp_path):
    def reason(*args, **environment):
        argv = [shutil.which("sh"), ship / "serve.sh", *args]
        done = run(argv, env=script.environment | {"LLAMA_SERVER": shutil.which("echo")} | environment)
        assert "--slot-save-path" not in done.out and " -c 512 " in done.out
        return done.err

    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("dirname", "sort"):
        (tools / name).symlink_to(shutil.which(name))
    assert "needs curl" in reason(PATH=tools)
    assert "with --lora" in reason("--lora", "adapter.gguf")
    assert "port is not known" in reason("--port", 0)
    assert "cannot write" in reason("--port", free_port(), ARMDYNO_STATE_DIR=ship / "serve.sh")
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "is in use" in reason("--port", other.getsockname()[1])
        assert KEY.encode() not in other.accept()[0].recv(4096)


@pytest.fixture(scope="module")
def c_app(tuned, tmp_path_factory):
    program, libraries = tmp_path_factory.mktemp("app") / "warm", BUILDS.parent
    includes = ["-I", tuned / "ship", f"-isystem{LLAMA_SOURCE}/include", f"-isystem{LLAMA_SOURCE}/ggml/include"]
    links = ["-L", libraries, "-lllama", "-lggml", "-lggml-base", f"-Wl,-rpath,{libraries}"]
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    run(["clang-22", *strict, ROOT / "tests" / "ship_app" / "warm.c", *includes, *links, "-o", program])

    def launch(model, state, count=100, first=0, ubatch=64, resumes=0):
        environment = {"LIBRARY_DIR": libraries, "MALLOC_PERTURB_": 165}  # so that freed memory cannot be used
        return run([program, model, state, count, first, ubatch, resumes], env=environment).json

    return launch


@pytest.mark.parametrize("family", SHAPES)
def test_c_restores_the_prefix_and_predicts_the_same(family, c_app, models, tmp_path):
    cold = c_app(models[family], tmp_path / "missing" / "state")
    assert (cold["start"], cold["held"]) == ("unsaved", 100)
    assert c_app(models[family], tmp_path / "state") == cold | {"start": "saved"}
    logits = pytest.approx(cold["logits"], abs=ROUNDING[family])
    assert c_app(models[family], tmp_path / "state") == cold | {"start": "restored", "logits": logits}
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0


def test_c_uses_no_state_that_is_damaged_or_was_made_for_something_else(c_app, models, tmp_path):
    model, state = models["llama"], tmp_path / "state"
    first = c_app(model, state)
    whole = state.read_bytes()
    flips = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, len(whole) // 2, len(whole) - 9))
    for damaged in (b"", whole[:5], whole[:-1], whole + b"\0", *flips):
        state.write_bytes(damaged)
        assert c_app(model, state) == first

    other_weights = shutil.copy(model, tmp_path / "other.gguf")
    overwrite_some(other_weights, model.stat().st_size // 2)
    for change in ({"model": other_weights}, {"first": 1}, {"count": 99}, {"ubatch": 32}):
        state.write_bytes(whole)
        assert c_app(**{"model": model, "state": state} | change)["start"] == "saved", change
    too_long = c_app(model, state, count=600)
    assert (too_long["start"], too_long["held"]) == ("failed", 0)


def test_pools_that_are_made_again_on_resume_leave_no_threads_behind(c_app, models, tmp_path):
    resumed = c_app(models["llama"], tmp_path / "state", resumes=3)
    assert resumed["threads"] == 2 and resumed["logits"] == c_app(models["llama"], tmp_path / "state")["logits"]
