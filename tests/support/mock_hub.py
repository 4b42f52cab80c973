"""A Hugging Face hub on loopback, with its file storage on a second port, that can be told to misbehave."""

import contextlib
import hashlib
import json
import re
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit


@dataclass
class Request:
    server: str  # hub or storage
    method: str
    path: str
    headers: dict[str, str]


@dataclass
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    stop_after: int | None = None  # bytes of the body, after which the connection drops
    hold: threading.Event | None = None  # waited for before it drops


@dataclass
class Fault:
    matches: Callable[[Request], bool]
    change: Callable[[Reply], Reply]
    times: int


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".gguf", ".bin"))


def blob_hash(name: str, data: bytes) -> str:
    return (hashlib.sha256(data) if is_large(name) else hashlib.sha1(b"blob %d\0" % len(data) + data)).hexdigest()


def refusal(status: int, code: str, message: str = "Refused.") -> Reply:
    return Reply(status, {"X-Error-Code": code, "X-Error-Message": message})


def fetches_weights(request: Request) -> bool:
    return request.server == "storage" and request.method == "GET"


def asks_revision(request: Request) -> bool:
    return request.path.startswith("/api/models/")


class MockHub:
    def __init__(self) -> None:
        self.url = self.storage_url = ""
        self.revisions: dict[tuple[str, str], str] = {}
        self.commits: dict[str, dict[str, bytes]] = {}
        self.gate_token: str | None = None  # if set, files need it
        self.honours_ranges = True
        self.requests: list[Request] = []
        self.faults: list[Fault] = []

    def publish(self, repository: str, files: Path | dict[str, bytes], revision: str = "main") -> str:
        if isinstance(files, Path):
            files = {str(path.relative_to(files)): path.read_bytes() for path in files.rglob("*") if path.is_file()}
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.revisions[repository, revision] = self.revisions[repository, commit] = commit
        return commit

    def fail(self, matches: Callable[[Request], bool], change: Callable[[Reply], Reply], times: int = 1) -> None:
        self.faults.append(Fault(matches, change, times))

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        reply = self._file(request) if request.server == "storage" else self._hub(request)
        for fault in self.faults:
            if fault.times > 0 and fault.matches(request):
                fault.times -= 1
                return fault.change(reply)
        return reply

    def _hub(self, request: Request) -> Reply:
        if found := re.fullmatch(r"/api/models/([^/]+/[^/]+)/revision/([^/]+)", request.path):
            if (found[1], "main") not in self.revisions:
                return refusal(401, "RepoNotFound", "Invalid username or password.")
            if not (commit := self.revisions.get((found[1], unquote(found[2])))):
                return refusal(404, "RevisionNotFound")
            siblings = [{"rfilename": name} for name in self.commits[commit]]
            return Reply(body=json.dumps({"sha": commit, "siblings": siblings}).encode())
        authorization = request.headers.get("authorization")
        if self.gate_token and authorization != f"Bearer {self.gate_token}":
            return refusal(403 if authorization else 401, "GatedRepo", "Access to this model is restricted.")
        if not (found := re.fullmatch(r"/[^/]+/[^/]+/resolve/(\w+)/(.+)", request.path)):
            return self._file(request)
        commit, name = found[1], unquote(found[2])
        data = self.commits[commit][name]
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{blob_hash(name, data)}"'}
        if not is_large(name):
            return Reply(307, headers | {"Location": f"/cached/{commit}/{quote(name)}"})
        location = f"{self.storage_url}/stored/{commit}/{quote(name)}?signature=secret"
        return Reply(302, headers | {"X-Linked-Size": str(len(data)), "Location": location})

    def _file(self, request: Request) -> Reply:
        _, _, commit, name = unquote(request.path).split("/", 3)
        data = self.commits[commit][name]
        headers = {"ETag": '"' + "0" * 64 + '"'}  # as on the real storage, not the file's SHA-256
        if self.honours_ranges and (asked := re.fullmatch(r"bytes=(\d+)-", request.headers.get("range", ""))):
            headers["Content-Range"] = f"bytes {asked[1]}-{len(data) - 1}/{len(data)}"
            return Reply(206, headers, data[int(asked[1]) :])
        return Reply(200, headers, data)


@contextlib.contextmanager
def serve(answer: Callable[[Request], Reply], name: str, tls: ssl.SSLContext | None = None) -> Iterator[str]:
    """Yields the URL of a server on loopback."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            headers = {key.lower(): value for key, value in self.headers.items()}
            reply = answer(Request(name, self.command, urlsplit(self.path).path, headers))
            self.send_response(reply.status)
            for key, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
                self.send_header(key, value)
            self.close_connection = reply.stop_after is not None
            with contextlib.suppress(OSError):
                self.end_headers()
                self.wfile.write(reply.body[: reply.stop_after] if self.command == "GET" else b"")
            if reply.hold:
                reply.hold.wait()

        do_HEAD = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def mock_hub(tls: ssl.SSLContext | None = None) -> Iterator[MockHub]:
    hub = MockHub()
    with serve(hub.answer, "hub", tls) as hub.url, serve(hub.answer, "storage", tls) as hub.storage_url:
        yield hub
