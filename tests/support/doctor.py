"""Runs `armdyno doctor` and reads its table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.project import PEERS, Result, armdyno, run


class Diagnosis:
    def __init__(self, document: Any) -> None:
        self.checks, self.gap, self.skipped = document["checks"], document["gap"], document["skipped"]
        self.found = [check["id"] for check in self.checks if check["verdict"] == "found"]  # worst first

    def __getitem__(self, name: str) -> Any:
        """The worst check with this id."""
        return next(check for check in self.checks if check["id"] == name)

    def verdict(self, name: str) -> Any:
        return self[name]["verdict"]


def doctor(*args: object) -> Diagnosis:
    """On this machine, whatever phones are attached."""
    return doctor_with(armdyno, "--device", "local", *args)


def doctor_with(command: Callable[..., Result], *args: object) -> Diagnosis:
    return Diagnosis(command("doctor", "--json", *args).json)


def refusal(*args: object) -> str:
    return armdyno("doctor", "--device", "local", *args, expect=2).err


def quantized(original: Path, kind: str) -> Path:
    run([PEERS / "llama-quantize", original, path := original.with_name(f"{kind}.gguf"), kind, 1])
    return path
