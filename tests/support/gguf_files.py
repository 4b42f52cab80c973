"""A quick GGUF reader, independent of the product's, for comparing files."""

import hashlib
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ALIGNMENT = 32


@dataclass
class Tensor:
    shape: tuple[int, ...]
    type: int
    sha256: str  # of its bytes and the padding after them


@dataclass
class Gguf:
    metadata: dict[str, Any]
    tensors: dict[str, Tensor]


def _numbers(file: mmap.mmap, code: str, count: int = 1) -> tuple[Any, ...]:
    return struct.unpack(f"<{count}{code}", file.read(count * struct.calcsize(code)))


def _value(file: mmap.mmap, kind: int) -> Any:
    if kind in _NUMBERS:
        return _numbers(file, _NUMBERS[kind])[0]
    if kind == _STRING:
        return file.read(*_numbers(file, "Q")).decode(errors="surrogateescape")
    (item,), (count,) = _numbers(file, "I"), _numbers(file, "Q")
    return [_value(file, item) for _ in range(count)]


def read_gguf(path: Path) -> Gguf:
    with path.open("rb") as handle, mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ) as file:
        file.seek(8)
        tensor_count, key_count = _numbers(file, "Q", 2)
        metadata = {_value(file, _STRING): _value(file, *_numbers(file, "I")) for _ in range(key_count)}
        table: list[tuple[Any, ...]] = [
            (
                _value(file, _STRING),
                _numbers(file, "Q", *_numbers(file, "I")),
                *_numbers(file, "I"),
                *_numbers(file, "Q"),
            )
            for _ in range(tensor_count)
        ]
        start = file.tell() + -file.tell() % _ALIGNMENT
        ends = [start + entry[-1] for entry in table[1:]] + [len(file)]
        tensors = {
            name: Tensor(shape, kind, hashlib.sha256(file[start + offset : end]).hexdigest())
            for (name, shape, kind, offset), end in zip(table, ends, strict=False)
        }
    return Gguf(metadata, tensors)
