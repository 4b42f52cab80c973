"""The chat turn of our file within a KL budget, against Q8_0 and the fastest stock file that is within it."""

import argparse
from functools import partial
from pathlib import Path

from harness import MODELS, for_each_model, medians_in_turn, model_name, outcome, print_table
from peers import Judge, add_text_options, llama_quantize, make_imatrix, turn_seconds
from support.project import armdyno

# Against Q8_0, and against the fastest stock file.
TARGETS = {"135M": (1.5, 1.25), "360M": (1.5, 1.25), "1.7B": (1.8, 1.0), "Granite": (1.5, 1.25)}
STOCK_TYPES = ["Q4_0", "IQ4_NL", "Q4_K_S", "Q4_K_M", "Q5_0", "Q5_K_M", "Q6_K", "Q8_0"]
# What an expert would raise to 8 bits, in order, until the file is inside the budget.
SENSITIVE = ["attn_v", "attn_k", "attn_output", "ffn_down", "ffn_up"]


def expert_file(original: Path, kind: str, imatrix: Path, judge: Judge, max_kl: float) -> dict[str, Path]:
    for count in range(1, len(SENSITIVE) + 1):
        path = llama_quantize(original, original.parent, kind, imatrix, SENSITIVE[:count])
        if judge.kl(path).mean <= max_kl:
            return {f"{kind} with {', '.join(SENSITIVE[:count])} in Q8_0": path}
    return {}


def race(size: str, options: argparse.Namespace, files: dict[str, Path], judge: Judge) -> None:
    kl = {name: judge.kl(path) for name, path in files.items()}
    timers = [partial(turn_seconds, path) for path in files.values()]
    turn = dict(zip(files, medians_in_turn(timers, options.rounds), strict=True))
    print_table(
        f"{model_name(size)}: a turn of 256 tokens in and 128 out; stock files have an imatrix",
        ["File", "MB", "KL on prose by people", "Turn, s", "Speed against Q8_0"],
        [
            [
                name,
                f"{path.stat().st_size / 1e6:.0f}",
                kl[name],
                f"{turn[name]:.2f}",
                f"{turn['Q8_0'] / turn[name]:.2f}x",
            ]
            for name, path in files.items()
        ],
    )

    over_q8_0, over_stock = TARGETS[size]
    inside = [name for name in files if name != "armdyno" and kl[name].mean <= options.max_kl]
    fastest = min(inside or ["Q8_0"], key=turn.__getitem__)
    found = kl["armdyno"].mean
    rows = [["KL", f"{found:.4f}", f"at most {options.max_kl}", outcome(found <= options.max_kl)]]
    for label, peer, target in [("Q8_0", "Q8_0", over_q8_0), (f"the fastest inside, {fastest}", fastest, over_stock)]:
        ratio = turn[peer] / turn["armdyno"]
        rows.append([f"Speed against {label}", f"{ratio:.2f}x", f"{target}x", outcome(ratio >= target)])
    print_table(f"{model_name(size)}: targets", ["Figure", "Measured", "Target", "Outcome"], rows)


def compare_other_text(size: str, options: argparse.Namespace, ours: Path, original: Path, prose: Judge) -> None:
    """Stock Q4_K_M has another overall KL than ours, so its other figures are scaled by the ratio on prose."""
    stock = llama_quantize(original, original.parent, "Q4_K_M")
    our_kl, stock_kl = prose.kl(ours), prose.kl(stock)
    scale = our_kl.mean / stock_kl.mean
    rows: list[list[object]] = [["prose", our_kl, stock_kl, "", ""]]
    for text in ("code", "languages"):
        judge = Judge(original, original.parent, options.other_chunks, text)
        our_kl, stock_kl = judge.kl(ours), judge.kl(stock)
        most = scale * stock_kl.mean
        rows.append([text, our_kl, stock_kl, f"{most:.4f}", outcome(our_kl.mean <= most)])
    header = ["Text by people", "armdyno", "Stock Q4_K_M", "Scaled to our KL on prose", "Outcome"]
    print_table(f"{model_name(size)}: KL on other text", header, rows)


def make_our_file(size: str, max_kl: float, ours: Path) -> Path:
    made = armdyno("quantize", MODELS[size], "-o", ours, "--max-kl", max_kl, "--device", "local", "--json").json
    own = made["quality"]["kl_by_text"]
    title = f"{model_name(size)}: KL on our held-out text, after {made['files_tried']} files"
    print_table(title, list(own), [[f"{kl:.4f}" for kl in own.values()]])
    return ours


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    original = folder / "original.gguf"
    armdyno("convert", MODELS[size], "-o", original)
    ours = options.file or make_our_file(size, options.max_kl, folder / "armdyno.gguf")
    imatrix = make_imatrix(original, folder, options.imatrix_chunks)
    stock = {kind: llama_quantize(original, folder, kind, imatrix) for kind in [*options.types, "Q8_0"]}
    judge = Judge(original, folder, options.chunks)
    for kind in options.expert_types:
        stock |= expert_file(original, kind, imatrix, judge, options.max_kl)
    race(size, options, {"armdyno": ours, **stock}, judge)
    compare_other_text(size, options, ours, original, judge)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", nargs="+", default=STOCK_TYPES, help="the stock files to race")
    parser.add_argument("--expert-types", nargs="*", default=["IQ4_NL", "Q4_K_S"], help="to race with overrides too")
    parser.add_argument("--file", type=Path, help="a file of ours, such as a run's (default: make one)")
    parser.add_argument("--max-kl", type=float, default=0.05)
    parser.add_argument("--other-chunks", type=int, default=6, help="for code, and for other languages")
    parser.add_argument("--rounds", type=int, default=5)
    add_text_options(parser)
    for_each_model(parser, compare)


if __name__ == "__main__":
    main()
