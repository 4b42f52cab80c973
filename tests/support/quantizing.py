"""Quantizing tiny models with armdyno and with llama-quantize, and judging both by llama-perplexity."""

import re
from pathlib import Path
from typing import Any

from support.project import LLAMA_SOURCE, PEERS, Result, armdyno, run

SMALL: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 256,
    "head_dim": 32,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
}
ONE_THREAD = {"ARMDYNO_THREADS": "1"}


def quantize(
    model: Path, output: Path, *more: object, kind: str = "Q4_0", env: dict[str, Any] | None = None, **options: Any
) -> Result:
    """With a cache beside `output`, so that the work is really done."""
    env = {**ONE_THREAD, "ARMDYNO_CACHE": output.parent / "cache", **(env or {})}
    return armdyno("quantize", model, "-o", output, "--type", kind, "--json", *more, env=env, **options)


def stock(model: Path, folder: Path, kind: str = "Q4_0") -> Path:
    run([PEERS / "llama-quantize", model, folder / "stock.gguf", kind, 1])
    return folder / "stock.gguf"


def kl_of(model: Path, *files: Path) -> list[float]:
    """By llama-perplexity, on text that calibration never sees."""
    options = ["--kl-divergence-base", files[0].parent / "logits.bin", "-c", 64, "-b", 64, "-t", 1]
    run([PEERS / "llama-perplexity", "-m", model, "-f", LLAMA_SOURCE / "CONTRIBUTING.md", "--chunks", 16, *options])

    def kl(path: Path) -> float:
        for _ in range(50):  # llama-perplexity may exit before its logging thread has written the result
            result = run([PEERS / "llama-perplexity", "-m", path, "--kl-divergence", *options])
            if found := re.search(r"Mean +KLD: +(\S+) ", result.out + result.err):
                return float(found[1])
        raise AssertionError(result.err)

    return [kl(path) for path in files]


def kl_ratio(model: Path, ours: Path, theirs: Path) -> float:
    our_kl, their_kl = kl_of(model, ours, theirs)
    return our_kl / their_kl
