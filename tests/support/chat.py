"""Runs `armdyno chat` as a server or on a terminal, and finds the processes that it starts."""

import fcntl
import http.client
import json
import os
import pty
import select
import signal
import socket
import subprocess
import termios
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.project import ARMDYNO, armdyno
from support.runs import LOCAL, write_run


def local_run(folder: Path, gguf: Path, ctx: int = 256, **fields: Any) -> Path:
    """A made-up run that this machine can serve."""
    (here,) = armdyno("devices", "--device", "local", "--json").json["devices"]
    facts = LOCAL | {"name": here["name"]}
    return write_run(folder, gguf=gguf, build=here["builds"][-1], settings={"ctx": ctx}, devices=[facts], **fields)


def shared_prefix(system: str, **body: Any) -> dict[str, Any]:
    """The workload of a run whose requests all start with this system prompt."""
    prefix = json.dumps({"messages": [{"role": "system", "content": system}], **body})
    return {"prompt_tokens": 256, "generate_tokens": 128, "requests": 2, "shared_prefix": prefix}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def get(url: str, path: str, **headers: str) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def processes_naming(text: object) -> dict[int, str]:
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str(text) in (line := (process / "cmdline").read_text(errors="replace").replace("\0", " ")):
                found[int(process.name)] = line
    return found


def read_announcement(process: subprocess.Popen[str]) -> dict[str, str]:
    assert process.stdout and process.stderr
    text = ""
    while not text.endswith("\n}\n"):
        text += (line := process.stdout.readline())
        assert line, process.stderr.read()
    document: dict[str, str] = json.loads(text)
    assert "error" not in document, document
    return document


@dataclass
class Served:
    process: subprocess.Popen[str]
    url: str
    key_file: Path
    key: str

    @property
    def server_pid(self) -> int:
        return int(self.key_file.with_name("pid").read_text())


def complete(served: Served, **body: Any) -> Any:
    connection = http.client.HTTPConnection(served.url.removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", json.dumps(body), {"Authorization": f"Bearer {served.key}"})
    return json.load(connection.getresponse())


@contextmanager
def serving(run_folder: Path, *args: object, env: Mapping[str, str] | None = None) -> Iterator[Served]:
    argv = [str(word) for word in (ARMDYNO, "chat", run_folder, "--json", *args)]
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(
        argv, text=True, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            document = read_announcement(process)
            key_file = Path(document["api_key_file"])
            yield Served(process, document["url"], key_file, key_file.read_text())
        finally:
            process.send_signal(signal.SIGINT)


class Terminal:
    """A command on a terminal of its own, as a person would run it."""

    def __init__(self, argv: list[object]) -> None:
        self._keyboard, screen = pty.openpty()
        self.process = subprocess.Popen(
            [str(word) for word in argv],
            stdin=screen,
            stdout=screen,
            stderr=screen,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(screen)
        self._unread = b""

    def type(self, text: str) -> None:
        os.write(self._keyboard, text.encode())

    def read_until(self, text: str) -> str:
        deadline = time.monotonic() + 300
        while text.encode() not in self._unread:
            assert select.select([self._keyboard], [], [], max(0, deadline - time.monotonic()))[0], self._unread
            try:
                self._unread += os.read(self._keyboard, 65536)
            except OSError as error:
                raise AssertionError(f"it ended without {text!r}: {self._unread!r}") from error
        seen, _, self._unread = self._unread.partition(text.encode())
        return seen.decode() + text

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
