"""llama.cpp's own tools as peers and judges, and text by people for them to judge on."""

import argparse
import gzip
import hashlib
import json
import os
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.chat import free_port
from support.project import BUILD, LLAMA_SOURCE, PEERS, run

THREADS = int(os.environ.get("ARMDYNO_THREADS") or os.cpu_count() or 1)
CONTEXT = 512  # llama-perplexity scores the second half of each chunk this long
_COMPRESS_PACKAGE = "golang-github-klauspost-compress-dev"
_COMPRESS_FOLDER = "usr/share/gocode/src/github.com/klauspost/compress"


def _debian_file(package: str, path: str) -> bytes:
    """Unpacks the package under build/ rather than installing it, which for a dictionary would start a server."""
    folder = BUILD / "prose" / package
    if not (folder / path).exists():
        folder.mkdir(parents=True, exist_ok=True)
        run(["apt-get", "download", package], cwd=folder)
        run(["dpkg-deb", "--extract", max(folder.glob("*.deb")), folder])
    return (folder / path).read_bytes()


def _paragraphs(text: str) -> list[str]:
    return [" ".join(part.split()) for part in re.split(r"\n\s*\n", text)]


def _encyclopedia() -> str:
    """The running text of the Free On-line Dictionary of Computing, edited by Denis Howe."""
    source = gzip.decompress(_debian_file("dict-foldoc", "usr/share/dictd/foldoc.dict.dz")).decode()
    text = re.sub(r"[{}]|<[a-z, -]+>", "", source)
    return "\n".join(part for part in _paragraphs(text) if len(part) > 350 and not re.search(r"[/@=|\\\[]", part))


def _novel() -> str:
    """Mark Twain's The Adventures of Tom Sawyer, which a compression library ships as test data."""
    text = _debian_file(_COMPRESS_PACKAGE, f"{_COMPRESS_FOLDER}/testdata/Mark.Twain-Tom.Sawyer.txt")
    return "\n".join(_paragraphs(text.decode()))


def _code() -> str:
    """Python from its standard library, Go from that compression library, and C from ggml."""
    go = _debian_file(_COMPRESS_PACKAGE, f"{_COMPRESS_FOLDER}/flate/inflate.go").decode()
    sources = [Path(gzip.__file__).read_text(), go, (LLAMA_SOURCE / "ggml/src/ggml-alloc.c").read_text()]
    return "\n".join(source[start : start + 1500] for start in range(5000, 17000, 1500) for source in sources)


def _other_languages() -> str:
    """Translations of A Brief History of Debian, each at other paragraphs than the rest."""
    languages = ["de", "ja", "es", "ru", "fr", "ko", "it", "pt"]
    translations = []
    for language in languages:
        packed = _debian_file("debian-history", f"usr/share/doc/debian-history/docs/project-history.{language}.txt.gz")
        paragraphs = _paragraphs(gzip.decompress(packed).decode())
        long = [part for part in paragraphs if len(part.encode()) > 400 and " the " not in part]
        translations.append(long[1:])  # the first is the table of contents
    parts = (translations[index % len(languages)][index] for index in range(min(map(len, translations))))
    return "\n".join(part.encode()[:500].decode(errors="ignore") for part in parts)


def _prose(part: int) -> str:
    """Excerpts of about one chunk each, from both works in turn. Parts 0 and 1 share none."""
    works = [_encyclopedia(), _novel()]
    excerpts = []
    for index in range(48):
        for work in works:
            place = (index * 29 % 48) * 2 + part
            start = work.index("\n", len(work) * (place + 2) // 100) + 1
            excerpts.append(work[start : start + 2200].rpartition(" ")[0])
    return "\n\n".join(excerpts)


HUMAN_TEXTS: dict[str, Callable[[], str]] = {
    "prose": partial(_prose, 0),
    "imatrix": partial(_prose, 1),
    "code": _code,
    "languages": _other_languages,
}


def _write_text(folder: Path, name: str) -> Path:
    path = folder / f"{name}.txt"
    path.write_text(HUMAN_TEXTS[name](), encoding="utf-8")
    return path


def once(path: Path, make: Callable[[Path], object]) -> Path:
    """Peers' files take minutes and never change, so a folder that is kept holds them for the next run."""
    if not path.exists():
        unfinished = path.with_stem("unfinished")
        make(unfinished)
        unfinished.rename(path)
    return path


def add_text_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chunks", type=int, default=10, help=f"of {CONTEXT} tokens, for scoring")
    parser.add_argument("--imatrix-chunks", type=int, default=16)


def make_imatrix(original: Path, folder: Path, chunks: int) -> Path:
    options = ["-f", _write_text(folder, "imatrix"), "-c", CONTEXT, "--chunks", chunks, "-t", THREADS, "--no-ppl"]
    command = [PEERS / "llama-imatrix", "-m", original, *options]
    return once(folder / f"imatrix-{chunks}.gguf", lambda path: run([*command, "-o", path]))


def llama_quantize(
    original: Path, folder: Path, kind: str, imatrix: Path | None = None, in_q8_0: Sequence[str] = ()
) -> Path:
    overrides = [word for tensor in in_q8_0 for word in ("--tensor-type", f"{tensor}=q8_0")]
    command = [PEERS / "llama-quantize", *(["--imatrix", imatrix] if imatrix else []), *overrides, original]
    output = folder / f"{'-'.join([kind, *in_q8_0, imatrix.stem if imatrix else 'plain'])}.gguf"
    return once(output, lambda path: run([*command, path, kind, THREADS]))


@dataclass
class Divergence:
    mean: float
    error: float
    p99: float

    def __str__(self) -> str:
        return f"{self.mean:.4f} ± {self.error:.4f}"


class Judge:
    """llama-perplexity's KL against one original model. Its logits, 25 MB a chunk for SmolLM2, go in `folder`."""

    def __init__(self, original: Path, folder: Path, chunks: int, text: str = "prose") -> None:
        self._command = [PEERS / "llama-perplexity", "-c", CONTEXT, "-b", CONTEXT, "-t", THREADS]
        record = [*self._command, "-m", original, "-f", _write_text(folder, text), "--chunks", chunks]
        self._logits = once(folder / f"{text}-{chunks}.bin", lambda path: run([*record, "--kl-divergence-base", path]))

    def kl(self, gguf: Path) -> Divergence:
        with gguf.open("rb") as file:
            saved = self._logits.with_suffix(f".{hashlib.file_digest(file, 'sha1').hexdigest()}.json")
        return Divergence(*json.loads(once(saved, lambda path: path.write_text(self._score(gguf))).read_text()))

    def _score(self, gguf: Path) -> str:
        pattern = re.compile(r"Mean +KLD: +(\S+) ± +(\S+).*?99\.0% +KLD: +(\S+)\s", re.DOTALL)
        for _ in range(20):  # llama-perplexity may exit before its logging thread has written the result
            result = run([*self._command, "-m", gguf, "--kl-divergence", "--kl-divergence-base", self._logits])
            if found := pattern.search(result.out + result.err):
                return json.dumps([float(figure) for figure in found.groups()])
        raise SystemExit(f"llama-perplexity gave no KL for {gguf}:\n{result.err[-2000:]}")


@contextmanager
def llama_server(gguf: Path, llama_args: Sequence[str], tools: Path = PEERS) -> Iterator[str]:
    """Gives the server's URL once it has loaded the model."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [str(tools / "llama-server"), "-m", str(gguf), *llama_args, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _answers(f"{url}/health"):
                if server.poll() is not None:
                    raise SystemExit(f"llama-server ended with code {server.returncode}")
                time.sleep(0.01)
            yield url
        finally:
            server.terminate()


def _answers(url: str) -> bool:
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


def turn_seconds(gguf: Path, prompt: int = 256, generate: int = 128) -> float:
    """One chat turn, as llama-bench times it."""
    options = ["-p", 0, "-n", 0, "-pg", f"{prompt},{generate}", "-t", THREADS, "-r", 1, "-o", "json"]
    return float(json.loads(run([PEERS / "llama-bench", "-m", gguf, *options]).out)[0]["avg_ns"]) / 1e9
