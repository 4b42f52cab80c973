"""Our Q4_0 against llama-quantize's and AutoRound's: KL on prose by people, and the time and memory that ours takes."""

import argparse
import math
from pathlib import Path

from autoround import RECIPES, autoround
from harness import MODELS, for_each_model, model_name, outcome, print_table, time_command
from peers import Judge, add_text_options, llama_quantize, make_imatrix
from support.project import ARMDYNO, armdyno

MOST_KL_RATIO = {"135M": 0.25, "360M": 0.33, "1.7B": 0.33, "GPT-2": 0.5}
MOST_KL = {"Granite": 0.05}
MOST_MINUTES = {"135M": 3, "1.7B": 30}  # on 2 cores
MOST_GB = {"1.7B": 8}


def limit_row(label: str, value: float, limit: float | None) -> list[str]:
    verdict = ["none", ""] if limit is None else [f"at most {limit}", outcome(value <= limit)]
    return [label, f"{value:.3f}", *verdict]


def compare(size: str, options: argparse.Namespace, folder: Path) -> None:
    original, ours = folder / "original.gguf", folder / "ours.gguf"
    from_nothing = not (folder / "cache" / "calibration").exists()
    armdyno("convert", MODELS[size], "-o", original)
    choices = ["--type", options.type, "--calibration-tokens", options.calibration_tokens]
    timing = time_command([ARMDYNO, "quantize", MODELS[size], "-o", ours, *choices])

    imatrix = make_imatrix(original, folder, options.imatrix_chunks)
    stock = {
        "llama-quantize": llama_quantize(original, folder, options.type),
        "llama-quantize, imatrix": llama_quantize(original, folder, options.type, imatrix),
    }
    files, seconds = stock | {"armdyno": ours}, {"armdyno": timing.wall_s} if from_nothing else {}
    for recipe in RECIPES if size == "135M" else []:
        files[recipe], seconds[recipe] = autoround(MODELS[size], folder, options.type, recipe)
    judge = Judge(original, folder, options.chunks)
    kl = {name: judge.kl(path) for name, path in files.items()}
    print_table(
        f"{model_name(size)} as {options.type}: {options.chunks * 255} tokens scored by llama-perplexity",
        ["Made by", "MB", "Mean KL", "99th percentile", "Seconds"],
        [
            [
                name,
                f"{path.stat().st_size / 1e6:.1f}",
                kl[name],
                f"{kl[name].p99:.3f}",
                round(seconds.get(name, 0)) or "",
            ]
            for name, path in files.items()
        ],
    )

    best_stock = min(kl[name].mean for name in stock if math.isfinite(kl[name].mean))
    rows = [
        limit_row("KL", kl["armdyno"].mean, MOST_KL.get(size)),
        limit_row("KL against the better stock file's", kl["armdyno"].mean / best_stock, MOST_KL_RATIO.get(size)),
        limit_row("Size against llama-quantize's", ours.stat().st_size / files["llama-quantize"].stat().st_size, 1),
    ]
    if from_nothing:
        rows += [
            limit_row("Minutes, calibration included", timing.wall_s / 60, MOST_MINUTES.get(size)),
            limit_row("CPU minutes", timing.cpu_s / 60, None),
            limit_row("Peak memory, GB", timing.peak_rss_bytes / 1e9, MOST_GB.get(size)),
        ]
    print_table(f"{model_name(size)}: armdyno quantize", ["Figure", "Measured", "Target", "Outcome"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--type", default="Q4_0")
    parser.add_argument("--calibration-tokens", type=int, default=32768)
    add_text_options(parser)
    for_each_model(parser, compare)


if __name__ == "__main__":
    main()
