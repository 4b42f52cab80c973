import os

import pytest

from support.project import BUILD, SMOLLM2_135M, armdyno

# Tests share one cache of their own, and never the user's.
os.environ["ARMDYNO_CACHE"] = os.environ.get("ARMDYNO_TEST_CACHE", str(BUILD / "test-cache"))


@pytest.fixture(scope="session")
def smollm2_f16(tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2") / "f16.gguf"
    armdyno("convert", SMOLLM2_135M, "-o", path)
    return path
