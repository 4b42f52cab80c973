"""Made-up but valid run folders, for tests of what reads them. No figure here was measured."""

import hashlib
import json
import math
import random
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PHONE: Json = {
    "serial": "PHONE1",
    "name": "Example Phone",
    "arch": "arm64",
    "android": True,
    "emulated": False,
    "features": ["dotprod", "fp16"],
    "clusters": [{"cpus": [0, 1, 2, 3, 4, 5], "core": "Cortex-A55"}, {"cpus": [6, 7], "core": "Cortex-A76"}],
    "usable_cpus": list(range(8)),
    "total_memory_bytes": 4_000_000_000,
    "free_memory_bytes": 1_600_000_000,
    "builds": ["arm64-plain", "arm64-dotprod", "arm64-dotprod-kleidiai"],
}
LOCAL: Json = PHONE | {
    "serial": "local",
    "name": "Example CPU",
    "arch": "x86_64",
    "android": False,
    "features": ["avx2"],
    "clusters": [{"cpus": [0, 1], "core": ""}],
    "usable_cpus": [0, 1],
    "builds": ["x86-plain", "x86-avx2"],
}
SETTINGS: Json = {
    "threads": 1,
    "batch_threads": 1,
    "cpus": [],
    "batch_cpus": [],
    "flash_attention": True,
    "kv_type": "f16",
    "ubatch": 512,
    "repack": True,
    "mmap": True,
    "ctx": 2048,
}
# Name: method, megabytes, KL, prefill and decode in tokens a second. The first is the one recommended.
FILES = {
    "armdyno": ("error-compensated", 231, 0.041, 210.0, 31.0),
    "F16": ("original", 726, 0.0, 48.0, 11.0),
    "Q8_0": ("stock", 386, 0.002, 150.0, 19.5),
    "Q4_K_M": ("stock", 271, 0.062, 100.0, 22.0),
    "Q4_0": ("stock", 229, 0.19, 222.0, 32.0),
}
ANSWERS = [
    {
        "prompt": "Why is the sky blue?",
        "original": "Air scatters blue light more than red light, so blue reaches us from every direction.",
        "quantized": "Air scatters blue light more than red light, so the whole sky seems to glow blue.",
    },
    {"prompt": "Name a prime number.", "original": "7 is a prime number.", "quantized": "7 is a prime number."},
]


def llama_args(settings: Json) -> list[str]:
    args = ["-t", settings["threads"], "-tb", settings["batch_threads"]]
    for flag, cpus in (("-C", settings["cpus"]), ("-Cb", settings["batch_cpus"])):
        args += [flag, f"0x{sum(1 << cpu for cpu in cpus):X}"] if cpus else []
    args += ["-fa", "on" if settings["flash_attention"] else "off"]
    args += ["-ctk", settings["kv_type"], "-ctv", settings["kv_type"]] if settings["kv_type"] != "f16" else []
    args += ["-ub", settings["ubatch"]] if settings["ubatch"] != 512 else []
    args += [] if settings["repack"] else ["--no-repack"]
    args += [] if settings["mmap"] else ["--load-mode", "none"]
    return [str(word) for word in [*args, "-c", settings["ctx"], "-np", 1, "--cache-ram", 0]]


def _file(name: str) -> Json:
    method, megabytes, kl, _, _ = FILES[name]
    by_text = {"chat": kl * 0.7, "prose": kl, "code": kl * 0.8, "languages": kl * 1.3, "stop": kl * 0.2}
    quality = {"kl": kl, "kl_error": kl / 30, "kl_p99": kl * 8, "kl_by_text": by_text, "tokens": 8192}
    quality |= {"top_token_agreement": 1 - 0.4 * kl**0.5, "perplexity": 14 * math.exp(kl), "original_perplexity": 14}
    tensors = [{"name": "token_embd.weight", "type": "Q8_0", "bytes": 50_000_000}]
    for layer in range(32 if name == "armdyno" else 0):
        for kind in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            wide = kind == "attn_v" or (kind == "ffn_down" and layer in (0, 1, 2, 11, 30, 31))
            kept = "Q8_0" if wide else "IQ4_NL" if kind == "attn_k" and layer > 20 else "Q4_0"
            tensors.append({"name": f"blk.{layer}.{kind}.weight", "type": kept, "bytes": 808_000})
    size = {"bytes": megabytes * 10**6, "bytes_per_token": megabytes * 10**6}
    return {"name": name, "method": method, "sha256": "0" * 64, "quality": quality, "tensors": tensors} | size


def _samples(phase: str, prefill: float, decode: float, facts: Json) -> list[Json]:
    samples = []
    for block in range({"search": 2, "final": 6, "sustained": 31}[phase]):
        heat = 1 - math.exp(-block / 10) if phase == "sustained" else 0
        slowing = (1 - 0.1 * heat) * (1 + 0.008 * math.sin(block * 2.4))
        sample: Json = {"phase": phase, "block": block, "at_s": 100 + 10 * block}
        sample |= {"prompt_tokens": 256, "generate_tokens": 128}
        if not facts["emulated"]:
            sample |= {"prefill_tok_s": prefill * slowing, "decode_tok_s": decode * slowing}
        samples.append(sample | {"temperature_c": 33 + 11 * heat if facts["android"] else None})
    return samples


def _trial(facts: Json, name: str, build: str, settings: Json, phases: Sequence[str], pace: float = 1) -> Json:
    _, megabytes, kl, prefill, decode = FILES[name]
    prefill, decode = prefill * pace, decode * pace**0.5
    trial = {"device": facts["serial"], "model": name, "build": build, "settings": settings, "status": "ok"}
    trial |= {"emulated": facts["emulated"], "kl": kl, "file_bytes": megabytes * 10**6}
    trial["peak_memory_bytes"] = (megabytes + 140) * 10**6
    trial["samples"] = [sample for phase in phases for sample in _samples(phase, prefill, decode, facts)]
    if facts["emulated"]:
        return trial
    spread = 0.02 if "final" in phases else 0.06
    figures = {("prefill", "tok_s"): prefill, ("decode", "tok_s"): decode, ("turn", "s"): 256 / prefill + 128 / decode}
    for (figure, unit), value in figures.items():
        trial[f"{figure}_{unit}"] = value
        trial[f"{figure}_interval_{unit}"] = {"low": value * (1 - spread), "high": value * (1 + spread)}
    if "sustained" in phases:
        trial |= {"sustained_prefill_tok_s": prefill * 0.905, "sustained_decode_tok_s": decode * 0.905}
        trial["sustained_s"] = 300
    trial |= {"first_token_ms": 256_000 / prefill, "load_ms": megabytes * 1.5}
    return trial | {"bandwidth_share": decode * megabytes / 8840, "compute_share": prefill / 400}


def _share(factor: str, origin: str, target: str, prefill: float, decode: float) -> Json:
    def ratio(value: float) -> Json:
        verdict = "tie" if abs(value - 1) < 0.03 else "faster" if value > 1 else "slower"
        return {"value": value, "interval": {"low": value * 0.97, "high": value * 1.03}, "verdict": verdict}

    return {"factor": factor, "from": origin, "to": target, "prefill": ratio(prefill), "decode": ratio(decode)}


def _add_device(run: Json, facts: Json, build: str, settings: Json, screened: int) -> None:
    trials, first = run["trials"], len(run["trials"])
    plain = facts["builds"][0]
    trials.append(_trial(facts, "armdyno", build, settings, ["final", "sustained"]))
    trials.append(_trial(facts, "armdyno", build, settings | {"ubatch": 128}, ["final"], 0.99))
    trials.append(_trial(facts, "Q8_0", build, settings, ["final", "sustained"]))
    trials.append(_trial(facts, "Q4_K_M", build, settings, ["final"]))
    trials += [_trial(facts, name, build, settings, ["search"]) for name in ("F16", "Q4_0")]
    trials.append(_trial(facts, "armdyno", plain, settings, ["search"], 1 / 3.7))
    crash = {"device": facts["serial"], "model": "F16", "build": plain, "settings": settings}
    trials.append(crash | {"status": "crashed: killed by signal 9", "emulated": facts["emulated"], "samples": []})
    dice = random.Random(1)
    for _ in range(screened):
        other = settings | {"threads": dice.randint(1, 8), "flash_attention": dice.random() < 0.5}
        name = dice.choice(list(FILES))
        trials.append(_trial(facts, name, dice.choice(facts["builds"]), other, ["search"], dice.uniform(0.2, 0.9)))

    device: Json = {"facts": facts, "memory_budget_bytes": 1_200_000_000, "device_time_s": 840}
    pick: Json = {"serial": facts["serial"], "build": build, "settings": settings, "llama_args": llama_args(settings)}
    pick |= {key: trials[first].get(key) for key in ("prefill_tok_s", "decode_tok_s", "peak_memory_bytes")}
    pick |= {"trial": first, "rule": "The smallest file inside the budget, on the widest build."}
    if not facts["emulated"]:
        pick |= {"tied_trials": [first + 1], "rule": "The fastest sustained chat turn inside the budgets."}
        device["ceilings"] = {"memory_gb_s": 8.84, "multiply_gop_s": 145}
        device["shares"] = [
            _share("instruction set and repack", plain, build, 3.7, 1.92),
            _share("KleidiAI", build, f"{build}-kleidiai", 1.01, 0.99),
            _share("threads and cores", "llama.cpp's defaults", "tuned", 1.2, 1.2),
            _share("our file, against Q4_K_M", "Q4_K_M", "armdyno", 2.1, 1.41),
        ]
    run["devices"].append(device)
    run["recommendation"]["devices"].append(pick)


def write_run(
    folder: Path,
    *,
    gguf: Path | None = None,
    build: str | None = None,
    settings: Mapping[str, Any] | None = None,
    devices: Sequence[Json] = (LOCAL,),
    screened: int = 0,
    edit: Callable[[Json], object] | None = None,
    **fields: Any,
) -> Path:
    """Writes a finished run that recommends trial 0, and returns its folder.

    `gguf` is copied in as model.gguf. `build` defaults to each device's second. `settings` overrides SETTINGS.
    `devices` are facts, such as `PHONE | {"serial": "emulator-5554", "emulated": True}`. `screened` adds that many
    losing trials on each. `fields` replace top-level keys, such as `runtime="c"`; `edit` changes anything else.
    """
    chosen = SETTINGS | dict(settings or {})
    run: Json = {"format_version": 1, "model": "Example-360M-Instruct", "origin": "example/Example-360M-Instruct"}
    run |= {"created": "2026-01-15T10:00:00Z", "versions": {"armdyno": "0.0", "llama.cpp": "b0", "kleidiai": "0.0"}}
    run |= {"finished": True, "quick": False, "goal": "turn", "runtime": "server", "max_kl": 0.05, "ctx": chosen["ctx"]}
    run |= {"workload": {"prompt_tokens": 256, "generate_tokens": 128}, "files": [_file(name) for name in FILES]}
    run |= {"devices": [], "trials": []}
    run["recommendation"] = {"model": "armdyno", "kl": 0.041, "devices": [], "answers": [dict(a) for a in ANSWERS]}
    for facts in devices:
        _add_device(run, dict(facts), build or facts["builds"][1], chosen, screened)
    folder.mkdir(parents=True, exist_ok=True)
    if gguf:
        shutil.copyfile(gguf, folder / "model.gguf")
        with gguf.open("rb") as model:
            run["files"][0] |= {
                "sha256": hashlib.file_digest(model, "sha256").hexdigest(),
                "bytes": gguf.stat().st_size,
            }
    run |= fields
    if edit:
        edit(run)
    (folder / "results.json").write_text(json.dumps(run))
    return folder
