"""Builds and runs tests/ship_app, a Debug project that uses a run's ship folder."""

import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any

from support.project import BUILD, LLAMA_SOURCE, ROOT, run

# The same folder every time, since compiling llama.cpp takes minutes.
APP_BUILD = BUILD / "ship-app"


def configure_app(ship: Path, folder: Path, *options: str) -> None:
    defines = {"SHIP_DIR": ship, "LLAMA_DIR": LLAMA_SOURCE, "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
    # Debug without its -g, which changes no code and makes the build far slower and larger.
    defines |= {"CMAKE_BUILD_TYPE": "Debug", "CMAKE_C_FLAGS_DEBUG": "-O0", "CMAKE_CXX_FLAGS_DEBUG": "-O0"}
    defines |= {"CMAKE_C_COMPILER": "clang-22", "CMAKE_CXX_COMPILER": "clang++-22"}
    flags = [f"-D{name}={value}" for name, value in defines.items()]
    run(["cmake", "-G", "Ninja", "-S", ROOT / "tests" / "ship_app", "-B", folder, *flags, *options])


def build_app(run_folder: Path) -> Path:
    APP_BUILD.mkdir(exist_ok=True)
    with (APP_BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ship = shutil.copytree(run_folder / "ship", APP_BUILD / "ship", copy_function=shutil.copy, dirs_exist_ok=True)
        configure_app(ship, APP_BUILD)  # llama.cpp finds ccache itself
        run(["nice", "-n", 19, "cmake", "--build", APP_BUILD, "--target", "app", "--parallel", os.cpu_count()])
    return APP_BUILD / "app"


def run_app(app: Path, run_folder: Path, turns: int) -> list[dict[str, Any]]:
    """One entry for each turn of the run's own workload."""
    workload = json.loads((run_folder / "results.json").read_text())["workload"]
    done = run([app, run_folder / "model.gguf", workload["prompt_tokens"], workload["generate_tokens"], turns])
    return [json.loads(line) for line in done.out.splitlines()]
