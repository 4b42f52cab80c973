"""Runs llama.cpp's converter, given with its arguments, on a checkpoint whose weights are known to be floats."""

import os
import runpy
import sys
import threading
from typing import Any

# Older transformers saved these constant attention masks among the weights.
MASKS = (".attn.bias", ".attn.masked_bias")


def end_with_caller() -> None:
    """The caller holds standard input open, so it ends even if the caller is killed."""
    os.read(0, 1)
    os._exit(1)


def write_without_leftovers(model: Any) -> None:
    model.hparams.pop("quantization_config", None)
    model.model_tensors = {name: load for name, load in model.model_tensors.items() if not name.endswith(MASKS)}
    write(model)


threading.Thread(target=end_with_caller, daemon=True).start()
del sys.argv[0]
converter = runpy.run_path(sys.argv[0])
write = converter["ModelBase"].write
converter["ModelBase"].write = write_without_leftovers
converter["main"]()
