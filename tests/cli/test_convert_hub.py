"""Downloads, against a mock hub on loopback."""

import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.gguf_files import read_gguf
from support.mock_hub import Reply, asks_revision, blob_hash, fetches_weights, mock_hub, refusal, serve
from support.model_files import convert, copy_of, edit_json, refusal_of
from support.project import ARMDYNO, SMOLLM2_135M, armdyno, run
from support.tiny_models import write_tiny_model

REPOSITORY = "org/tiny"
TOKEN = "hf_madeUpForTheTests"
ALWAYS = 1000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("published") / "tiny")


@pytest.fixture(scope="module")
def expected(model):
    return convert(model, model.parent / "tiny.gguf").read_bytes()


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("HF_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with mock_hub() as hub:
        hub.publish(REPOSITORY, model)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "120")
        yield hub


@pytest.fixture
def fetch(tmp_path):
    return lambda spec=REPOSITORY, **env: convert(spec, tmp_path / "out.gguf", env).read_bytes()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home" / "hub" / "models--org--tiny"


def weight_ranges(hub):
    return [request.headers.get("range") for request in hub.requests if fetches_weights(request)]


def drop_after(size, hold=None):
    return lambda reply: replace(reply, stop_after=size, hold=hold)


def busy(status, seconds=0):
    return lambda _: Reply(status, {"Retry-After": str(seconds)})


def test_a_real_model_comes_from_the_real_hub(tmp_path):
    result = armdyno("convert", SMOLLM2_135M, "-o", tmp_path / "out.gguf", "--json").json
    assert (result["name"], result["layers"], result["weights"]) == ("SmolLM2-135M-Instruct", 30, 134_515_008)
    assert result["origin"].startswith(SMOLLM2_135M + "@")


def test_only_needed_files_are_fetched_and_only_once(hub, model, fetch, expected):
    files = {path.name: path.read_bytes() for path in model.iterdir()}
    hub.publish(REPOSITORY, files | {"pytorch_model.bin": b"x", "onnx/config.json": b"x", "modeling.py": b"x"})
    assert fetch() == expected
    assert {request.path.rsplit("/", 1)[1] for request in hub.requests[1:]} == files.keys()
    hub.requests.clear()
    assert fetch() == expected
    assert [asks_revision(request) for request in hub.requests] == [True]


def test_huggingface_hub_reads_what_we_cached(hub, model, fetch):
    fetch()
    script = f"from huggingface_hub import *; print(hf_hub_download('{REPOSITORY}', 'model.safetensors'), end=''); "
    path = run([sys.executable, "-c", script + "assert not scan_cache_dir().warnings"], env={"HF_HUB_OFFLINE": 1}).out
    assert os.path.basename(os.readlink(path)) == blob_hash(path, (model / "model.safetensors").read_bytes())


def test_an_unexpanded_tilde_in_hf_home_means_the_home_folder(hub, fetch, tmp_path):
    fetch(HOME=tmp_path, HF_HOME="~/models")
    assert (tmp_path / "models" / "hub" / "models--org--tiny" / "refs" / "main").exists()


def test_shards_are_fetched(hub, fetch, expected, tmp_path):
    hub.publish(REPOSITORY, write_tiny_model(tmp_path / "sharded", shards=3))
    assert fetch() == expected
    assert len(weight_ranges(hub)) == 3


@pytest.mark.parametrize(
    "spec",
    [
        "org/tiny@refs/pr/7",
        "org/tiny@{commit}",
        "{url}/org/tiny/tree/refs%2Fpr%2F7",
        "{url}/org/tiny/blob/{commit}/config.json",
    ],
)
def test_a_revision_is_honoured(spec, hub, tmp_path):
    commit = hub.publish(REPOSITORY, write_tiny_model(tmp_path / "deeper", num_hidden_layers=3), "refs/pr/7")
    result = armdyno("convert", spec.format(url=hub.url, commit=commit), "-o", tmp_path / "out.gguf", "--json").json
    assert (result["layers"], result["origin"]) == (3, f"{REPOSITORY}@{commit}")


def test_a_new_commit_is_noticed_and_unchanged_weights_are_kept(hub, model, fetch, cache, tmp_path):
    fetch()
    edit_json(copy_of(model, tmp_path) / "config.json", max_position_embeddings=4096)
    commit = hub.publish(REPOSITORY, tmp_path / "tiny")
    fetch()
    assert read_gguf(tmp_path / "out.gguf").metadata["llama.context_length"] == 4096
    assert (cache / "refs" / "main").read_text() == commit
    assert len(weight_ranges(hub)) == 1


def test_a_failed_update_leaves_the_old_copy_usable(hub, fetch, expected, tmp_path):
    fetch()
    hub.publish(REPOSITORY, write_tiny_model(tmp_path / "retrained", seed=2))
    hub.fail(fetches_weights, busy(503), ALWAYS)
    assert "HTTP 503" in refusal_of(REPOSITORY, tmp_path, 3)
    assert fetch(HF_HUB_OFFLINE=1) == expected


def test_a_repository_of_ggufs_gives_its_most_faithful_or_the_one_named(hub, fetch, expected, tmp_path):
    hub.publish(
        REPOSITORY,
        {"tiny-Q4_0.gguf": b"x", "tiny-f16.gguf": b"x", "tiny-BF16.gguf": expected, "sub dir/é.gguf": expected},
    )
    for spec in [REPOSITORY, f"{hub.url}/{REPOSITORY}/resolve/main/sub%20dir/%C3%A9.gguf?download=true"]:
        assert fetch(spec) == expected
    hub.publish(REPOSITORY, {"tiny-Q4_0.gguf": b"x", "tiny-Q8_0.gguf": b"x"})
    assert "several GGUF files: tiny-Q4_0.gguf, tiny-Q8_0.gguf" in refusal_of(REPOSITORY, tmp_path)


def test_offline_mode_makes_no_request(hub, fetch, expected, tmp_path):
    assert "HF_HUB_OFFLINE" in refusal_of(REPOSITORY, tmp_path, 3, {"HF_HUB_OFFLINE": "Yes"})
    assert not hub.requests
    fetch()
    hub.requests.clear()
    assert fetch(HF_HUB_OFFLINE="1") == expected
    assert not hub.requests


def test_a_cached_model_survives_a_failing_or_silent_hub(hub, fetch, expected):
    fetch()
    silence = threading.Event()
    for fault, timeout in [(busy(503, 300), 120), (drop_after(0), 120), (drop_after(0, silence), 0.2)]:
        hub.fail(asks_revision, fault)
        assert fetch(HF_HUB_ETAG_TIMEOUT=timeout) == expected
    silence.set()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"architectures": ["BertModel"]}, "not a decoder"),
        ({"architectures": ["HomemadeForCausalLM"]}, "does not know"),
        ({"vocab_size": 10}, "tokenizer.json"),
    ],
)
def test_an_unusable_model_is_refused_before_its_weights_are_fetched(keys, cause, hub, model, tmp_path):
    edit_json(copy_of(model, tmp_path) / "config.json", **keys)
    hub.publish(REPOSITORY, tmp_path / "tiny")
    assert cause in refusal_of(REPOSITORY, tmp_path)
    assert not weight_ranges(hub)


def test_the_tensors_say_whether_a_model_is_quantized_before_it_is_downloaded(
    hub, model, fetch, expected, cache, tmp_path
):
    edit_json(copy_of(model, tmp_path) / "config.json", quantization_config={"quant_method": "awq"})
    files = {path.name: path.read_bytes() for path in (tmp_path / "tiny").iterdir()}
    hub.publish(REPOSITORY, files | {"model.safetensors": files["model.safetensors"].replace(b'"BF16"', b'"I32" ', 1)})
    hub.fail(fetches_weights, drop_after(10_000))
    assert "already quantized" in refusal_of(REPOSITORY, tmp_path)
    assert weight_ranges(hub) == [None] and not list(cache.glob("snapshots/*/model.safetensors"))
    hub.publish(REPOSITORY, files)
    assert fetch() == expected


def test_additional_chat_templates_are_fetched_and_found_again_offline(hub, model, fetch, tmp_path):
    files = {path.name: path.read_bytes() for path in model.iterdir()}
    hub.publish(REPOSITORY, files | {"additional_chat_templates/tool_use.jinja": b"tools"})
    assert fetch() == fetch(HF_HUB_OFFLINE=1)
    assert read_gguf(tmp_path / "out.gguf").metadata["tokenizer.chat_template.tool_use"] == "tools"


def damage(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_blob_is_fetched_again(name, hub, fetch, expected, cache, tmp_path):
    fetch()
    (file,) = cache.glob(f"snapshots/*/{name}")
    damage(file)
    changed = file.read_bytes()
    assert "HF_HUB_OFFLINE" in refusal_of(REPOSITORY, tmp_path, 3, {"HF_HUB_OFFLINE": 1})
    assert f"{name} of {REPOSITORY} has changed" in armdyno("convert", REPOSITORY, "-o", tmp_path / "out.gguf").err
    assert (tmp_path / "out.gguf").read_bytes() == expected
    assert [path.read_bytes() for path in cache.glob("changed-*")] == ([changed] if name.endswith(".json") else [])


def test_damaged_weights_of_the_cache_are_refused_when_given_by_path(hub, fetch, cache, tmp_path):
    fetch()
    (snapshot,) = cache.glob("snapshots/*")
    damage(snapshot / "model.safetensors")
    assert "Give the model's hub id" in refusal_of(snapshot, tmp_path)


def test_a_password_in_an_address_is_never_shown(hub, tmp_path):
    host = hub.url.removeprefix("http://")
    for spec in [f"http://me:hunter2@{host}/org/tiny", f"me:hunter2@{host}/org/tiny", f"http://me:a/b?hunter2@{host}"]:
        message = refusal_of(spec, tmp_path)
        assert "HF_TOKEN" in message and "hunter2" not in message
    endpoint = f"http://me:hunter2@{host}"
    assert "hunter2" not in refusal_of(f"{endpoint}/org", tmp_path, env={"HF_ENDPOINT": endpoint})
    hub.fail(asks_revision, busy(503))
    result = armdyno(
        "convert", f"{endpoint}/org/tiny", "-o", tmp_path / "out.gguf", "--json", env={"HF_ENDPOINT": endpoint}
    )
    assert "Trying again" in result.err and "hunter2" not in result.out + result.err


def test_a_wrong_name_or_revision_is_bad_input(hub, tmp_path):
    assert "neither a path here nor a model" in refusal_of("org/absent", tmp_path)
    assert "has no revision v9" in refusal_of("org/tiny@v9", tmp_path)


def test_a_gated_model_needs_the_token_from_the_variable_or_the_file(hub, fetch, expected, tmp_path):
    hub.gate_token = TOKEN
    assert "set HF_TOKEN" in refusal_of(REPOSITORY, tmp_path)
    assert "Accept its terms" in refusal_of(REPOSITORY, tmp_path, env={"HF_TOKEN": "hf_unapproved"})
    assert fetch(HF_TOKEN=TOKEN, HF_HUB_CACHE=tmp_path / "other") == expected
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "token").write_text(f"\ufeff{TOKEN}\r\n", encoding="utf-8")
    assert fetch() == expected


def test_the_token_reaches_no_other_server_message_or_file(hub, tmp_path):
    hub.fail(asks_revision, lambda _: refusal(500, "Oops", f"Failed for Bearer {TOKEN}"))
    hub.fail(fetches_weights, drop_after(1000))
    result = armdyno("convert", REPOSITORY, "-o", tmp_path / "out.gguf", env={"HF_TOKEN": TOKEN})
    assert {(request.server, TOKEN in str(request.headers)) for request in hub.requests} == {
        ("hub", True),
        ("storage", False),
    }
    assert "Failed for Bearer" in result.err
    assert TOKEN not in result.err + result.out and "signature" not in result.err
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_token_with_a_line_break_is_refused_unseen(hub, tmp_path):
    message = refusal_of(REPOSITORY, tmp_path, env={"HF_TOKEN": f"{TOKEN}\r\nX-Other: 1"})
    assert "HF_TOKEN holds more than a token" in message and TOKEN not in message and not hub.requests


def test_dropped_connections_resume_however_often_they_make_progress(hub, fetch, expected):
    hub.fail(fetches_weights, drop_after(400_000), 6)
    assert fetch() == expected
    assert weight_ranges(hub) == [None] + [f"bytes={400_000 * drops}-" for drops in range(1, 7)]


def test_an_ignored_range_starts_the_file_over(hub, fetch, expected):
    hub.honours_ranges = False
    hub.fail(fetches_weights, drop_after(500_000))
    assert fetch() == expected
    assert weight_ranges(hub) == [None, "bytes=500000-"]


@pytest.mark.parametrize("answer", [Reply(416), Reply(206, {"Content-Range": "bytes 7-9/10"}, b"abc"), Reply(403)])
def test_a_refused_or_wrong_range_is_survived(answer, hub, fetch, expected):
    hub.fail(fetches_weights, drop_after(500_000))
    hub.fail(fetches_weights, lambda _: answer)
    assert fetch() == expected


def test_a_stalled_download_is_resumed(hub, fetch, expected):
    stall = threading.Event()
    hub.fail(fetches_weights, drop_after(10, stall))
    assert fetch(HF_HUB_DOWNLOAD_TIMEOUT=1) == expected
    stall.set()


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_rate_limit_is_waited_out(headers, hub, fetch, expected):
    hub.fail(asks_revision, lambda _: Reply(429, headers))
    start = time.monotonic()
    assert fetch() == expected
    assert time.monotonic() - start >= 1


def test_an_endless_rate_limit_ends_in_a_clear_failure(hub, tmp_path):
    hub.fail(asks_revision, busy(429, 3600))
    assert "asks us to wait 1 h" in refusal_of(REPOSITORY, tmp_path, 3)
    hub.fail(asks_revision, busy(429), ALWAYS)
    assert "limiting our rate" in refusal_of(REPOSITORY, tmp_path, 3)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_wrong_hash_keeps_the_file_out_of_the_cache(name, hub, model, fetch, expected, cache, tmp_path):
    def delivers_it(request):
        return request.method == "GET" and request.path.endswith(name) and "/resolve/" not in request.path

    hub.fail(delivers_it, lambda reply: replace(reply, body=reply.body[:-1] + b"?"))
    assert f"{name} arrived damaged" in refusal_of(REPOSITORY, tmp_path, 3)
    assert not list(cache.glob(f"blobs/{blob_hash(name, (model / name).read_bytes())}*"))
    assert fetch() == expected


def test_a_damaged_leftover_is_fetched_again(hub, model, fetch, expected, cache):
    (cache / "blobs").mkdir(parents=True)
    blob = blob_hash("model.safetensors", (model / "model.safetensors").read_bytes())
    (cache / "blobs" / f"{blob}.incomplete").write_bytes(b"?" * 1000)
    assert fetch() == expected
    assert weight_ranges(hub) == ["bytes=1000-", None]


def test_a_full_disk_keeps_what_has_arrived(hub, fetch, expected, tmp_path):
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1000; exec "$@"', "sh", ARMDYNO]
    assert "Free some disk space" in run([*limited, "convert", REPOSITORY, "-o", tmp_path / "out.gguf"], expect=3).err
    assert fetch() == expected
    assert weight_ranges(hub)[1] in ("bytes=512000-", "bytes=1024000-")  # shells differ on the block size


def with_header(name, value):
    return lambda reply: replace(reply, headers=reply.headers | {name: value})


def describes_weights(request):
    return request.method == "HEAD" and request.path.endswith(".safetensors")


def test_a_file_too_large_for_the_disk_is_refused_at_once(hub, tmp_path):
    hub.fail(describes_weights, with_header("X-Linked-Size", str(1 << 60)))
    assert "there is no space for" in refusal_of(REPOSITORY, tmp_path, 3)
    assert not weight_ranges(hub)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_download_goes_on_in_the_next_run(how, code, hub, fetch, expected, cache, tmp_path):
    stall = threading.Event()
    hub.fail(fetches_weights, drop_after(700_000, stall))
    with subprocess.Popen([ARMDYNO, "convert", REPOSITORY, "-o", tmp_path / "out.gguf"]) as process:
        while process.poll() is None and not (
            weight_ranges(hub) and [path.stat().st_size for path in cache.glob("blobs/*.incomplete")] == [700_000]
        ):
            time.sleep(0.02)
        process.send_signal(how)
    stall.set()
    assert process.returncode == code and not list(tmp_path.glob("out.gguf*"))
    assert fetch() == expected
    assert weight_ranges(hub) == [None, "bytes=700000-"]


def test_runs_at_the_same_time_download_once(hub, expected, tmp_path):
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda index: convert(REPOSITORY, tmp_path / f"{index}.gguf"), range(3)))
    assert all(output.read_bytes() == expected for output in outputs)
    assert len(weight_ranges(hub)) == 1


def test_no_name_from_the_hub_climbs_out_of_the_cache(hub, model, tmp_path):
    files = {path.name: path.read_bytes() for path in model.iterdir()}
    climbing = "../../../../../escaped.safetensors"
    hub.fail(describes_weights, with_header("X-Linked-Etag", '"../../../../escaped"'))
    assert "no hash" in refusal_of(REPOSITORY, tmp_path, 3)
    hub.fail(asks_revision, lambda _: Reply(body=b'{"sha": "../../../../escaped", "siblings": []}'))
    assert "other than a model's description" in refusal_of(REPOSITORY, tmp_path, 3)
    hub.publish(REPOSITORY, files | {climbing: b"x"})
    assert "leads outside its folder" in refusal_of(REPOSITORY, tmp_path)
    del files["model.safetensors"]
    hub.publish(
        REPOSITORY, files | {"model.safetensors.index.json": b'{"weight_map": {"a": "%b"}}' % climbing.encode()}
    )
    assert "a file beside the index" in refusal_of(REPOSITORY, tmp_path)
    assert "not a hub id" in refusal_of("org/tiny@../../../../escaped", tmp_path)
    assert not list(tmp_path.rglob("escaped*"))


def test_endless_or_strange_redirects_and_login_pages_are_named(hub, tmp_path):
    hub.fail(asks_revision, lambda _: Reply(302, {"Location": f"file://{tmp_path}/local"}))
    assert "not a secure web address" in refusal_of(REPOSITORY, tmp_path, 3)
    hub.fail(asks_revision, lambda _: Reply(body=b"<html>Sign in to the hotel's network</html>"))
    assert "login page" in refusal_of(REPOSITORY, tmp_path, 3)
    hub.fail(asks_revision, lambda _: Reply(302, {"Location": "/api/models/org/tiny/revision/main"}), ALWAYS)
    assert "redirected more than 10 times" in refusal_of(REPOSITORY, tmp_path, 3)


def test_the_proxy_variables_are_honoured(hub, fetch, expected):
    fetch()
    with serve(hub.answer, "proxy") as proxy:
        assert fetch(http_proxy=proxy) == expected
        assert hub.requests[-1].server == "proxy"
        assert fetch(http_proxy=proxy, no_proxy="127.0.0.1") == expected
        assert hub.requests[-1].server == "hub"


def test_certificates_are_checked_against_the_chosen_authority(hub, model, fetch, expected, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=mock hub", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, *subject])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    variables = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
    for name in variables:
        monkeypatch.delenv(name, raising=False)
    with mock_hub(tls) as secure:
        secure.publish(REPOSITORY, model)
        monkeypatch.setenv("HF_ENDPOINT", secure.url)
        assert "CURL_CA_BUNDLE" in refusal_of(REPOSITORY, tmp_path, 3)
        for name in variables:
            assert fetch(**{name: certificate}, HF_HOME=tmp_path / name) == expected
        secure.storage_url = hub.storage_url
        assert "not a secure web address" in refusal_of(REPOSITORY, tmp_path, 3, {"SSL_CERT_FILE": certificate})
