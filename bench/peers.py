"""llama.cpp's own tools as peers and judges, and prose by people for them to judge on."""

import gzip
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support.project import PEERS, run

THREADS = int(os.environ.get("ARMDYNO_THREADS") or os.cpu_count() or 1)
CONTEXT = 512  # llama-perplexity scores the second half of each chunk this long

# From the Debian packages in scripts/packages/prose.test.txt.
_FOLDOC = Path("/usr/share/dictd/foldoc.dict.dz")
_TOM_SAWYER = Path("/usr/share/gocode/src/github.com/klauspost/compress/testdata/Mark.Twain-Tom.Sawyer.txt")


def _paragraphs(text: str) -> list[str]:
    return [" ".join(part.split()) for part in re.split(r"\n\s*\n", text)]


def _encyclopedia() -> str:
    """The running text of the Free On-line Dictionary of Computing, edited by Denis Howe."""
    text = re.sub(r"[{}]|<[a-z, -]+>", "", gzip.decompress(_FOLDOC.read_bytes()).decode())
    return "\n".join(part for part in _paragraphs(text) if len(part) > 350 and not re.search(r"[/@=|\\\[]", part))


def _novel() -> str:
    return "\n".join(_paragraphs(_TOM_SAWYER.read_text(encoding="utf-8")))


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
        result = run([PEERS / "llama-perplexity", "-m", gguf, "--kl-divergence", *self._options])
        found = re.search(r"Mean +KLD: +(\S+) ± +(\S+).*?99\.0% +KLD: +(\S+)", result.out + result.err, re.DOTALL)
        if not found:
            raise SystemExit(f"llama-perplexity gave no KL for {gguf}:\n{result.err[-2000:]}")
        return Divergence(*map(float, found.groups()))


def turn_seconds(gguf: Path, prompt: int = 256, generate: int = 128) -> float:
    """One chat turn, as llama-bench times it."""
    options = ["-p", 0, "-n", 0, "-pg", f"{prompt},{generate}", "-t", THREADS, "-r", 1, "-o", "json"]
    return float(json.loads(run([PEERS / "llama-bench", "-m", gguf, *options]).out)[0]["avg_ns"]) / 1e9
