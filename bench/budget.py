"""The chat turn of our file within a KL budget, against Q8_0 and the fastest stock file that is within it."""

import argparse
from functools import partial
from pathlib import Path

from harness import for_each_model, medians_in_turn, outcome, print_table
from peers import Judge, llama_quantize, make_imatrix, turn_seconds
from support.project import SMOLLM2_1_7B, SMOLLM2_135M, SMOLLM2_360M, armdyno

# The model, and its targets against Q8_0 and against the fastest stock file.
MODELS = {"135M": (SMOLLM2_135M, 1.5, 1.25), "360M": (SMOLLM2_360M, 1.5, 1.25), "1.7B": (SMOLLM2_1_7B, 1.8, 1.0)}
STOCK_TYPES = ["Q4_0", "IQ4_NL", "Q4_K_S", "Q4_K_M", "Q5_0", "Q5_K_M", "Q6_K", "Q8_0"]


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    model, over_q8_0, over_stock = MODELS[size]
    f16 = folder / "f16.gguf"
    files = {"armdyno": folder / "armdyno.gguf"}
    armdyno("convert", model, "-o", f16)
    ours = armdyno("quantize", model, "-o", files["armdyno"], "--max-kl", options.max_kl, "--device", "local", "--json")

    imatrix = make_imatrix(f16, folder, options.chunks)
    for kind in dict.fromkeys([*options.types, "Q8_0"]):
        files[kind] = llama_quantize(f16, folder / f"{kind}.gguf", kind, imatrix)
    judge = Judge(f16, folder, options.chunks)
    kl = {name: judge.kl(path) for name, path in files.items()}
    timers = [partial(turn_seconds, path) for path in files.values()]
    turn = dict(zip(files, medians_in_turn(timers, options.rounds), strict=True))

    print_table(
        f"SmolLM2-{size}: a turn of 256 tokens in and 128 out; stock files have an imatrix",
        ["File", "MB", "KL on prose by people", "Turn, s", "Speed against Q8_0"],
        [
            [
                name,
                f"{path.stat().st_size / 1e6:.0f}",
                f"{kl[name].mean:.4f} ± {kl[name].error:.4f}",
                f"{turn[name]:.2f}",
                f"{turn['Q8_0'] / turn[name]:.2f}x",
            ]
            for name, path in files.items()
        ],
    )
    inside = [name for name in files if name != "armdyno" and kl[name].mean <= options.max_kl]
    fastest = min(inside or ["Q8_0"], key=turn.__getitem__)
    found = kl["armdyno"].mean
    rows = [["KL", f"{found:.4f}", f"at most {options.max_kl}", outcome(found <= options.max_kl)]]
    for label, peer, target in [("Q8_0", "Q8_0", over_q8_0), (f"the fastest inside, {fastest}", fastest, over_stock)]:
        ratio = turn[peer] / turn["armdyno"]
        rows.append([f"Speed against {label}", f"{ratio:.2f}x", f"{target}x", outcome(ratio >= target)])
    title = f"SmolLM2-{size}: our own KL was {ours.json['quality']['kl']:.4f}; files tried: {ours.json['files_tried']}"
    print_table(title, ["Figure", "Measured", "Target", "Outcome"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=["135M"])
    parser.add_argument("--types", nargs="+", default=STOCK_TYPES, help="the stock files to race")
    parser.add_argument("--max-kl", type=float, default=0.05)
    parser.add_argument("--chunks", type=int, default=12, help="of 512 tokens, for scoring and for the imatrix")
    parser.add_argument("--rounds", type=int, default=5)
    for_each_model(parser.parse_args(), compare)


if __name__ == "__main__":
    main()
