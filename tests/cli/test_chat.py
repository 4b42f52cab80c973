import os
import re
import signal
import socket
import time
from pathlib import Path

import openai
import pytest

from support.chat import Terminal, free_port, get, local_run, processes_naming, serving
from support.phone import wait_until
from support.project import ARMDYNO, PEERS, armdyno, run
from support.runs import LOCAL, PHONE, write_run
from support.tiny_models import tiny_gguf


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def tiny_run(tiny, tmp_path_factory):
    return local_run(tmp_path_factory.mktemp("it's $a run"), tiny, model="-a 'b' $(c), \x1b[31m")


@pytest.fixture(scope="module")
def real_run(smollm2_f16, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    run([PEERS / "llama-quantize", smollm2_f16, folder / "q8.gguf", "Q8_0", 1])
    return local_run(folder / "run", folder / "q8.gguf", model="SmolLM2-135M-Instruct")


@pytest.fixture
def cache(tiny, tmp_path, monkeypatch):
    """A cache of its own, so that the servers found through it are this test's."""
    monkeypatch.setenv("ARMDYNO_CACHE", str(tmp_path / "the cache's $é"))
    yield tmp_path / "the cache's $é"
    armdyno("chat", "--stop", "--device", "local")


def leftovers(cache):
    return [*processes_naming(cache).values(), *cache.glob("**/chat/*")]


def client(url, key):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=openai.DefaultHttpxClient(trust_env=False))


def test_the_openai_client_talks_to_a_real_model(real_run):
    question = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
    with serving(real_run) as served:
        api = client(served.url, served.key)
        [model] = [each.id for each in api.models.list()]
        assert model == "SmolLM2-135M-Instruct"
        whole = api.chat.completions.create(model=model, max_tokens=12, **question).choices[0].message.content
        stream = api.chat.completions.create(model=model, max_tokens=12, stream=True, **question)
        pieces = [chunk.choices[0].delta.content or "" for chunk in stream]
        assert "Paris" in whole and "Paris" in "".join(pieces) and len(pieces) > 3
        with pytest.raises(openai.AuthenticationError):
            client(served.url, "wrong").chat.completions.create(model=model, **question)


def test_a_piped_prompt_gets_the_answer_alone_on_standard_output(tiny_run, cache):
    done = armdyno("chat", tiny_run, stdin="Hello", env={"http_proxy": f"http://127.0.0.1:{free_port()}"})
    assert done.out.endswith("\n") and "127.0.0.1" not in done.out and "tok/s" not in done.out
    assert re.search(r"\d+ of 256 tokens used", done.err)
    assert "\x1b" not in done.err and not re.search("[0-9a-f]{32}", done.err)
    assert not leftovers(cache)


def test_a_piped_prompt_gives_the_same_tokens_however_it_was_saved(tiny_run):
    clean = armdyno("chat", tiny_run, "--json", stdin="one\ntwo").json
    saved = armdyno("chat", tiny_run, "--json", stdin="\ufeffone\r\ntwo\r\n\r\n").json
    assert saved["prompt_tokens"] == clean["prompt_tokens"] > 0
    assert clean["memory_bytes"] > 1e6 and clean["generated_tokens"] > 0
    assert clean["finish_reason"] in ("stop", "length")


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (" \n", "is empty"),
        ("h\0i\0", "not UTF-8"),
        ("a" * 5_000_000, "over the limit"),
        ("word " * 500, "context is full"),
    ],
    ids=["empty", "utf-16", "huge", "long"],
)
def test_an_unusable_prompt_is_explained(tiny_run, cache, prompt, cause):
    assert cause in armdyno("chat", tiny_run, stdin=prompt, expect=2).err
    assert not leftovers(cache)


@pytest.mark.parametrize(
    ("ctx", "advice"),
    [(256, "larger --ctx, up to the 512 tokens"), (512, "no more than 512 tokens"), (1024, "no more than 512 tokens")],
)
def test_advice_on_a_full_context_stays_within_the_trained_length(tmp_path, ctx, advice):
    short = tiny_gguf(tmp_path, num_hidden_layers=1, max_position_embeddings=512)
    assert advice in armdyno("chat", local_run(tmp_path / "run", short, ctx=ctx), stdin="word " * 600, expect=2).err


def test_a_prompt_in_another_encoding_is_refused_and_not_garbled(tiny_run, tmp_path):
    (tmp_path / "prompt").write_text("café", encoding="latin-1")
    done = run(["sh", "-c", '"$0" chat "$1" <"$2"', ARMDYNO, tiny_run, tmp_path / "prompt"], expect=2)
    assert "not UTF-8" in done.err


def test_clean_leaves_a_running_chat_alone(tiny_run, cache):
    with serving(tiny_run) as served:
        armdyno("clean", "--device", "local", expect=None)
        assert served.key_file.exists() and client(served.url, served.key).models.list().data


def test_the_terminal_chat_remembers_stops_and_starts_again(tiny, tmp_path):
    with Terminal([ARMDYNO, "chat", local_run(tmp_path, tiny, ctx=512)]) as terminal:
        greeting = terminal.read_until("\n> ")
        key_file = Path(re.search(r"Key file +(.*)\r", greeting)[1])
        assert f"/#key={key_file.read_text()}" in greeting

        def say(text):
            terminal.type(text)
            return terminal.read_until("\n> ")

        help_text = say("/help\n")
        assert "/new starts again" in help_text and "tokens used" not in help_text
        # Each fits alone, so only the history can fill the context.
        assert "tokens used" in say("a " * 100 + "\n")
        assert any("Type /new" in say("a " * 100 + "\n") for _ in range(8))
        say("/new\n")
        assert "tokens used" in say("a " * 100 + "\n")
        say("/new\n")

        server = int(key_file.with_name("pid").read_text())
        os.kill(server, signal.SIGSTOP)
        terminal.type("never answered\n")
        wait_until(lambda: "socket:" in run(["ls", "-l", f"/proc/{terminal.process.pid}/fd"]).out, "it asks")
        assert "[stopped" in say("\x03")
        os.kill(server, signal.SIGCONT)
        assert "tokens used" in say("again\n")
        terminal.type("\x04")
        assert terminal.process.wait() == 0
        assert not key_file.exists()


def test_the_server_is_private(tiny_run, cache):
    users_own = {"LLAMA_API_KEY": "old", "LLAMA_ARG_API_PREFIX": "/elsewhere", "HF_TOKEN": "hf_private"}
    with serving(tiny_run, env=users_own) as served:
        bearer = {"Authorization": f"Bearer {served.key}"}
        assert re.fullmatch("[0-9a-f]{32}", served.key)
        for path in ("/v1/models", "/props", "/about.json"):
            assert get(served.url, path).status == 401
            assert get(served.url, path, Authorization="Bearer old").status == 401
            assert get(served.url, path, **bearer).status == 200
        assert served.key not in get(served.url, "/").read().decode()
        assert not get(served.url, "/health", Origin="https://example.com").getheader("Access-Control-Allow-Origin")

        sockets = {fd.resolve().name for fd in Path(f"/proc/{served.server_pid}/fd").iterdir()}
        rows = [row.split() for name in ("tcp", "tcp6") for row in Path("/proc/net", name).read_text().splitlines()]
        assert [row[1][:9] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets] == ["0100007F:"]

        assert served.key_file.stat().st_mode & 0o077 == 0
        assert not processes_naming(served.key)
        environment = Path(f"/proc/{served.server_pid}/environ").read_text()
        assert served.key not in environment and "hf_private" not in environment
        assert served.key not in served.key_file.with_name("log").read_text()
        assert "-c 256 -np 1 --cache-ram 0" in processes_naming(cache)[served.server_pid]
        with serving(tiny_run) as second:
            assert second.key != served.key and second.url != served.url


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_server_outlives_armdyno(tiny_run, cache, ending):
    with serving(tiny_run) as served:
        assert leftovers(cache)
        served.process.send_signal(ending)
        assert served.process.wait() == (-9 if ending == signal.SIGKILL else 130)
    wait_until(lambda: not leftovers(cache), "the server is gone")


def test_a_killed_server_is_explained(tiny_run, cache):
    with serving(tiny_run) as served:
        os.kill(served.server_pid, signal.SIGKILL)
        assert served.process.wait() == 3
        assert "lack of memory" in served.process.stderr.read()
    assert not leftovers(cache)


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_a_busy_port_is_explained(tiny_run, cache, mode):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = armdyno("chat", tiny_run, "--port", port, *mode, stdin="Hello", expect=2)
    assert f"port {port} on this machine is in use" in done.err
    wait_until(lambda: not leftovers(cache), "nothing is left")


def test_a_detached_server_is_shared_until_it_is_stopped(tiny_run, tiny, cache, tmp_path):
    port = free_port()
    first = armdyno("chat", tiny_run, "--detach", "--port", port, "--json").json
    key = Path(first["api_key_file"]).read_text()
    assert first["url"] == f"http://127.0.0.1:{port}"
    again = armdyno("chat", tiny_run, "--detach")
    assert first["url"] in again.out and key not in again.out + again.err
    assert first["url"] in armdyno("chat", tiny_run, stdin="Hello").err
    assert "--stop" in armdyno("chat", local_run(tmp_path / "other", tiny), "--detach", expect=2).err
    time.sleep(1.5)  # longer than the supervisor takes to act
    assert client(first["url"], key).models.list().data

    with serving(tiny_run) as joined:
        assert armdyno("chat", tiny_run, "--stop", "--json").json["stopped"]
        assert joined.process.wait() == 3 and "was stopped" in joined.process.stderr.read()
    with pytest.raises(ConnectionError):
        get(first["url"], "/health")
    wait_until(lambda: not leftovers(cache), "nothing is left")
    assert "No detached server" in armdyno("chat", tiny_run, "--stop").out


def test_runs_that_cannot_be_served_are_explained(tiny, cache, tmp_path):
    def complaint(folder, *args, expect=2):
        return armdyno("chat", folder, *args, stdin="Hello", expect=expect).err

    assert "not a saved run" in complaint(tmp_path / "nothing")
    assert "unfinished" in complaint(write_run(tmp_path / "unfinished", finished=False))
    assert "model.gguf is missing" in complaint(write_run(tmp_path / "bare", build=LOCAL["builds"][0]))
    assert "no settings for local" in complaint(write_run(tmp_path / "phone", devices=[PHONE]), "--device", "local")
    changed = local_run(tmp_path / "changed", tiny)
    (changed / "model.gguf").write_bytes(tiny.read_bytes()[:5000])
    assert "not the file that the run measured" in complaint(changed)
    assert "model loading error" in complaint(local_run(tmp_path / "broken", changed / "model.gguf"), expect=3)
    assert not leftovers(cache)
