"""From typing `armdyno chat` to the first token of an answer, beside starting llama-server by hand."""

import argparse
import json
import time
import urllib.request
from pathlib import Path

from harness import MODELS, for_each_model, medians_in_turn, model_name, print_table
from peers import llama_quantize, llama_server
from support.chat import local_run, serving
from support.project import armdyno

QUESTION = json.dumps({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 1}).encode()


def ask(url: str, key: str = "") -> None:
    request = urllib.request.Request(f"{url}/v1/chat/completions", QUESTION, {"Authorization": f"Bearer {key}"})
    urllib.request.urlopen(request).close()


def ours_s(saved: Path) -> float:
    start = time.perf_counter()
    with serving(saved) as served:
        ask(served.url, served.key)
        return time.perf_counter() - start


def by_hand_s(saved: Path) -> float:
    (pick,) = json.loads((saved / "results.json").read_text())["recommendation"]["devices"]
    start = time.perf_counter()
    with llama_server(saved / "model.gguf", pick["llama_args"]) as url:
        ask(url)
        return time.perf_counter() - start


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    armdyno("convert", MODELS[size], "-o", folder / "original.gguf")
    saved = local_run(folder / "chat-run", llama_quantize(folder / "original.gguf", folder, "Q4_0"), ctx=2048)
    first = ours_s(saved)
    ours, peer = medians_in_turn([lambda: ours_s(saved), lambda: by_hand_s(saved)], options.rounds)
    print_table(
        f"{model_name(size)} as Q4_0: from the command to the first token",
        ["armdyno chat, the first time", "armdyno chat", "llama-server", "Time ratio"],
        [[f"{first:.2f} s", f"{ours:.2f} s", f"{peer:.2f} s", f"{ours / peer:.2f}"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    for_each_model(parser, compare)


if __name__ == "__main__":
    main()
