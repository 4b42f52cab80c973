"""Runs `armdyno doctor` and reads its table."""

from collections.abc import Callable
from typing import Any

from support.project import Result, armdyno


class Diagnosis:
    def __init__(self, document: Any) -> None:
        self.checks, self.gap = document["checks"], document["gap"]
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
