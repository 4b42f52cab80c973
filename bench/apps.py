"""The wait for the example apps' requests through ship/serve.sh, against the fastest stock file inside the budget.

Each app's log is cut in two: `tune` gets one part, and both servers answer the other.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness import MODELS, for_each_model, model_name, outcome, print_table
from peers import THREADS, Judge, add_text_options, llama_quantize, llama_server, make_imatrix
from support.chat import free_port
from support.project import BUILDS, ROOT, armdyno

TARGETS = {"support": 1.7, "proofread": 2.0, "chat": 1.2, "summaries": 1.2}
RESTART_TARGET = 10
STOCK_TYPES = ["Q4_0", "IQ4_NL", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]
MAX_KL = 0.05
KEY = "benchmark"

Body = dict[str, Any]
Server = Callable[[], AbstractContextManager[str]]


@dataclass
class Answer:
    first_token_s: float
    token_s: float
    tokens: int
    text: str
    calls: list[Any]


def post(url: str, body: Body) -> Any:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def ask(url: str, body: Body) -> Answer:
    start = time.perf_counter()
    reply = post(f"{url}/v1/chat/completions", {"seed": 1} | body)
    waited_s = time.perf_counter() - start
    timings, message = reply["timings"], reply["choices"][0]["message"]
    calls = [
        (call["function"]["name"], call["function"]["arguments"].replace(" ", ""))
        for call in message.get("tool_calls", [])
    ]
    first_token_s = waited_s - timings["predicted_ms"] / 1e3
    return Answer(
        first_token_s, timings["predicted_per_token_ms"] / 1e3, timings["predicted_n"], message["content"] or "", calls
    )


def replay(server: Server, bodies: Sequence[Body]) -> list[Answer]:
    with server() as url:
        return [ask(url, body) for body in bodies]


def wait_s(answers: Sequence[Answer], original: Sequence[Answer]) -> float:
    """The median after the first request, for answers as long as the original's."""
    pairs = list(zip(answers, original, strict=False))[1:]
    return statistics.median(each.first_token_s + each.token_s * (model.tokens - 1) for each, model in pairs)


@contextmanager
def shipped(run: Path, tools: Path) -> Iterator[str]:
    port = free_port()
    environment = os.environ | {"LLAMA_SERVER": str(tools / "llama-server"), "LLAMA_API_KEY": KEY}
    environment["ARMDYNO_STATE_DIR"] = str(run.with_name("states"))
    command = ["sh", str(run / "ship" / "serve.sh"), "--port", str(port)]
    ready = "Warm:" if (run / "ship" / "prefix.jsonl").stat().st_size else "listening on"
    log = run.with_name("serve.log")
    with log.open("w") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server:
        try:
            while ready not in log.read_text(errors="replace"):
                if server.poll() is not None or "Starting cold" in log.read_text(errors="replace"):
                    raise SystemExit(f"serve.sh did not start warm: see {log}")
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def as_requests(lines: Iterable[str]) -> list[Body]:
    bodies = [json.loads(line) for line in lines]
    for body in bodies:
        if body["messages"][-1]["role"] == "assistant":
            body["messages"].pop()
    return bodies


def split_log(app: str, folder: Path) -> tuple[Path, list[Body]]:
    """Runs of four requests go to each part in turn, which keeps most turns of a conversation together."""
    lines = (ROOT / "examples" / f"{app}.jsonl").read_text().splitlines(keepends=True)
    seen = folder / f"{app}.jsonl"
    seen.write_text("".join(line for index, line in enumerate(lines) if index // 4 % 3 != 2))
    return seen, as_requests(line for index, line in enumerate(lines) if index // 4 % 3 == 2)


def reported_requests(trial: Any, log: Path, server: Server) -> list[Body]:
    """Those whose median a run reports. It saves no text with a sample, so they are known by their length."""
    bodies = as_requests(log.read_text().splitlines())
    with server() as url:
        by_length = {post(f"{url}/v1/chat/completions/input_tokens", body)["input_tokens"]: body for body in bodies}
    proved = [each for each in trial["samples"] if each["phase"] == "final" and each["request"] is not None]
    return [by_length[each["prompt_tokens"]] for each in {each["request"]: each for each in proved}.values()]


def greedily(bodies: Sequence[Body]) -> list[Body]:
    return [body | {"temperature": 0} for body in bodies]


def stock_files_inside_budget(original: Path, folder: Path, options: argparse.Namespace) -> dict[str, Path]:
    judge = Judge(original, folder, options.chunks)
    imatrix = make_imatrix(original, folder, options.imatrix_chunks)
    files = {kind: llama_quantize(original, folder, kind, imatrix) for kind in options.stock}
    return {kind: path for kind, path in files.items() if kind == "Q8_0" or judge.kl(path).mean <= MAX_KL}


def agreement(answers: Sequence[Answer], original: Sequence[Answer]) -> str:
    pairs = list(zip(answers, original, strict=True))
    if calling := [each.calls == model.calls for each, model in pairs if model.calls]:
        return f"{sum(calling)} of {len(calling)} tool calls"
    return f"{sum(each.text.strip() == model.text.strip() for each, model in pairs)} of {len(pairs)} answers"


def race(size: str, app: str, options: argparse.Namespace, original: Path, stock: dict[str, Path]) -> list[list[str]]:
    seen, unseen = split_log(app, original.parent)
    unseen = unseen[: options.requests]
    run = original.with_name(f"{app}-run")
    tuning = ["--prompts", seen, "--device", "local", "--budget", options.budget, "--out", run, "--json"]
    results = armdyno("tune", options.file or MODELS[size], *tuning).json
    recommendation = results["recommendation"]
    (pick,) = recommendation["devices"]
    tools = BUILDS / pick["build"]

    def by_hand(gguf: Path, threads: int) -> Server:
        return partial(llama_server, gguf, ["-t", str(threads), "-c", "4096"], tools)

    timed = reported_requests(results["trials"][pick["trial"]], seen, by_hand(original, THREADS))
    client_s = wait_s(replay(partial(shipped, run, tools), timed), replay(by_hand(original, THREADS), greedily(timed)))
    greedy = greedily(unseen)
    model = replay(by_hand(original, THREADS), greedy)
    screened = {
        (kind, threads): wait_s(replay(by_hand(gguf, threads), unseen[:4]), model)
        for kind, gguf in stock.items()
        for threads in sorted({max(THREADS // 2, 1), THREADS})
    }
    kind, threads = min(screened, key=screened.__getitem__)
    servers: list[Server] = [partial(shipped, run, tools), by_hand(stock[kind], threads)]
    ours, theirs = (agreement(replay(server, greedy), model) for server in servers)
    rounds = [[replay(server, unseen) for server in servers] for _ in range(options.rounds)]

    def row(label: str, figure: Callable[[list[Answer]], float], target: float) -> list[str]:
        our_s, their_s = (statistics.median(figure(each[side]) for each in rounds) for side in (0, 1))
        ratio = statistics.median(figure(b) / figure(a) for a, b in rounds)
        return [
            label,
            f"{our_s:.3f} s",
            f"{their_s:.3f} s ({kind}, {threads} threads)",
            f"{ratio:.2f}x",
            f"{target}x: {outcome(ratio >= target)}",
        ]

    whole = partial(wait_s, original=model)
    rows = [row(f"{app}: whole answer", whole, TARGETS[app])]
    if app == "support":
        rows.append(
            row("support: first token after a restart", lambda answers: answers[0].first_token_s, RESTART_TARGET)
        )
    reported = pick["request_ms"] / 1e3 / client_s
    rows.append([f"{app}: as the original", ours, theirs, "", ""])
    rows.append(
        [
            f"{app}: reported wait against a client's, on the same {len(timed)} requests",
            "",
            "",
            f"{reported:.2f}x",
            f"within 10%: {outcome(abs(reported - 1) <= 0.1)}",
        ]
    )
    rows.append([f"{app}: pick", f"{recommendation['model']}, {' '.join(pick['llama_args'])}", "", "", ""])
    return rows


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    original = folder / "original.gguf"
    armdyno("convert", MODELS[size], "-o", original)
    stock = stock_files_inside_budget(original, folder, options)
    # Only Granite's template shows the model its tools.
    for app in (app for app in options.apps if app != "support" or size == "Granite"):
        rows = race(size, app, options, original, stock)
        print_table(f"{model_name(size)}: {app}", ["Figure", "armdyno", "Stock", "Ratio", "Target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument("--stock", nargs="+", default=STOCK_TYPES, metavar="TYPE")
    parser.add_argument("--file", type=Path, help="tune only the settings, for this file of ours")
    parser.add_argument("--budget", default="15m")
    parser.add_argument("--requests", type=int, help="only so many of those that tuning never saw")
    parser.add_argument("--rounds", type=int, default=3)
    add_text_options(parser)
    for_each_model(parser, compare)


if __name__ == "__main__":
    main()
