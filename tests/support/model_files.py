"""What the tests of conversion share."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from support.project import PEERS, armdyno, run
from support.tiny_tokenizers import write_json


def convert(model: object, output: Path, env: Mapping[str, object] | None = None) -> Path:
    armdyno("convert", model, "-o", output, env=env)
    return output


def refusal_of(model: object, folder: Path, code: int = 2, env: Mapping[str, object] | None = None) -> str:
    """The message of a conversion that must fail and leave nothing behind."""
    result = armdyno("convert", model, "-o", folder / "refused" / "out.gguf", "--json", expect=code, env=env)
    assert result.json["error"]["remedy"] in result.err
    assert not list(folder.glob("refused/*"))
    return result.err


def copy_of(model: Path, parent: Path) -> Path:
    return Path(shutil.copytree(model, parent / model.name))


def edit_json(path: Path, change: Callable[[Any], object] | None = None, **keys: Any) -> None:
    """Calls `change` on the document, then sets `keys`, removing those given as `...`."""
    document = json.loads(path.read_text(encoding="utf-8"))
    if change:
        change(document)
    write_json(path, {key: value for key, value in (document | keys).items() if value is not ...})


def llama_tokens(gguf: Path, text: str) -> list[int]:
    out = run(
        [PEERS / "llama-tokenize", "-m", gguf, "--ids", "--stdin", "--no-escape", "--log-disable"], stdin=text
    ).out
    return list(json.loads(out))
