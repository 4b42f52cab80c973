"""Runs llama.cpp's converter on many folders in one process, since it takes seconds to start.

Each argument is FOLDER=NAME=TYPE, and gives FOLDER.gguf. The converter recognizes a byte-level tokenizer by the
ids of a probe text, which a generated one cannot match, so NAME stands in for that; empty, it is left to find it.
"""

import sys
from unittest import mock

from support.project import LLAMA_SOURCE

sys.dont_write_bytecode = True
sys.path[:0] = [str(LLAMA_SOURCE), str(LLAMA_SOURCE / "gguf-py")]

import convert_hf_to_gguf  # noqa: E402
from conversion.base import TextModel  # noqa: E402

for job in sys.argv[1:]:
    folder, name, outtype = job.rsplit("=", 2)
    sys.argv = ["convert", folder, "--outtype", outtype, "--outfile", f"{folder}.gguf"]
    recognize = mock.Mock(return_value=name) if name else TextModel.get_vocab_base_pre
    with mock.patch.object(TextModel, "get_vocab_base_pre", recognize):
        convert_hf_to_gguf.main()
