"""llama.cpp's own tools as peers and judges, and prose by people for them to judge on."""

import gzip
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support.project import BUILD, PEERS, run

THREADS = int(os.environ.get("ARMDYNO_THREADS") or os.cpu_count() or 1)
CONTEXT = 512  # llama-perplexity scores the second half of each chunk this long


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
    path = "usr/share/gocode/src/github.com/klauspost/compress/testdata/Mark.Twain-Tom.Sawyer.txt"
    return "\n".join(_paragraphs(_debian_file("golang-github-klauspost-compress-dev", path).decode()))


def write_human_prose(path: Path, *, part: str = "scoring", sources: Sequence[str] = ("encyclopedia", "novel")) -> Path:
    """Excerpts of about one chunk each, from the sources in turn. The parts "scoring" and "imatrix" share none."""
    texts = [{"encyclopedia": _encyclopedia, "novel": _novel}[source]() for source in sources]
    excerpts = []
    for index in range(48):
        for text in texts:
            place = (index * 29 % 48) * 2 + {"scoring": 0, "imatrix": 1}[part]
            start = text.index("\n", len(text) * (place + 2) // 100) + 1
            excerpts.append(text[start : start + 2200].rpartition(" ")[0])
    path.write_text("\n\n".join(excerpts), encoding="utf-8")
    return path


def make_imatrix(f16: Path, folder: Path, chunks: int = 32) -> Path:
    text = write_human_prose(folder / "imatrix.txt", part="imatrix")
    imatrix = folder / "imatrix.gguf"
    options = ["-c", CONTEXT, "--chunks", chunks, "-t", THREADS, "--no-ppl"]
    run([PEERS / "llama-imatrix", "-m", f16, "-f", text, "-o", imatrix, *options])
    return imatrix


def llama_quantize(f16: Path, output: Path, kind: str, imatrix: Path | None = None) -> Path:
    run([PEERS / "llama-quantize", *(["--imatrix", imatrix] if imatrix else []), f16, output, kind, THREADS])
    return output


@dataclass
class Divergence:
    mean: float
    error: float
    p99: float


class Judge:
    """llama-perplexity's KL against one original model. Its logits, 25 MB a chunk for SmolLM2, go in `folder`."""

    def __init__(self, f16: Path, folder: Path, chunks: int = 16, text: Path | None = None) -> None:
        self._options = ["--kl-divergence-base", folder / "logits.bin", "-c", CONTEXT, "-b", CONTEXT, "-t", THREADS]
        text = text or write_human_prose(folder / "prose.txt")
        run([PEERS / "llama-perplexity", "-m", f16, "-f", text, "--chunks", chunks, *self._options])

    def kl(self, gguf: Path) -> Divergence:
        pattern = re.compile(r"Mean +KLD: +(\S+) ± +(\S+).*?99\.0% +KLD: +(\S+)\s", re.DOTALL)
        for _ in range(20):  # llama-perplexity may exit before its logging thread has written the result
            result = run([PEERS / "llama-perplexity", "-m", gguf, "--kl-divergence", *self._options])
            if found := pattern.search(result.out + result.err):
                return Divergence(*map(float, found.groups()))
        raise SystemExit(f"llama-perplexity gave no KL for {gguf}:\n{result.err[-2000:]}")


def turn_seconds(gguf: Path, prompt: int = 256, generate: int = 128) -> float:
    """One chat turn, as llama-bench times it."""
    options = ["-p", 0, "-n", 0, "-pg", f"{prompt},{generate}", "-t", THREADS, "-r", 1, "-o", "json"]
    return float(json.loads(run([PEERS / "llama-bench", "-m", gguf, *options]).out)[0]["avg_ns"]) / 1e9
