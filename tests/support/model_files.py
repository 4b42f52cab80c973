"""What the tests of conversion share."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from support.project import PEERS, armdyno, run
from support.tiny_tokenizers import write_json


def convert(model: object, output: Path, env: Mapping[str, object] | None = None, precision: str | None = None) -> Path:
    armdyno("convert", model, "-o", output, *(["--type", precision] if precision else []), env=env)
    return output


def refusal_of(model: object, folder: Path, code: int = 2, env: Mapping[str, object] | None = None) -> str:
    """The message of a conversion that must fail and leave nothing behind."""
    result = armdyno("convert", model, "-o", folder / "refused" / "out.gguf", "--json", expect=code, env=env)
    assert result.json["error"]["remedy"] in result.err
    assert not list(folder.glob("refused/*"))
    return result.err


def copy_of(model: Path, parent: Path) -> Path:
    return Path(shutil.copytree(model, parent / model.name))


def edit_json(path: Path, change: Callable[[Any], object] | None = None, **keys: Any) -> None:
    """Calls `change` on the document, then sets `keys`, removing those given as `...`."""
    document = json.loads(path.read_text(encoding="utf-8"))
    if change:
        change(document)
    write_json(path, {key: value for key, value in (document | keys).items() if value is not ...})


def llama_stop_tokens(gguf: Path) -> set[int]:
    log = run([PEERS / "llama-bench", "-m", gguf, "-t", 1, "-p", 1, "-n", 0, "-r", 1, "-v"]).err
    return {int(token) for token in re.findall(r"EOG token += (\d+)", log)}


def llama_completion(gguf: Path, prompt: str, tokens: int) -> str:
    """How stock llama-server goes on from `prompt`, greedily."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [
        PEERS / "llama-server",
        "-m",
        gguf,
        "--port",
        port,
        "-c",
        256,
        "-t",
        1,
        "-np",
        1,
        "--no-warmup",
        "--log-disable",
    ]
    body = json.dumps({"prompt": prompt, "n_predict": tokens, "temperature": 0})
    with subprocess.Popen([str(word) for word in argv]) as server:
        try:
            while server.poll() is None:
                with (
                    contextlib.suppress(ConnectionError),
                    contextlib.closing(HTTPConnection("127.0.0.1", port)) as http,
                ):
                    http.request("POST", "/completion", body)
                    if (reply := http.getresponse()).status != HTTPStatus.SERVICE_UNAVAILABLE:
                        return str(json.load(reply)["content"]).strip()
                time.sleep(0.05)
        finally:
            server.kill()
    raise AssertionError(f"llama-server could not load {gguf}")


def llama_tokens(gguf: Path, text: str) -> list[int]:
    out = run(
        [PEERS / "llama-tokenize", "-m", gguf, "--ids", "--stdin", "--no-escape", "--log-disable"], stdin=text
    ).out
    return list(json.loads(out))
