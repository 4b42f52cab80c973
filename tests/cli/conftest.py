import os
import signal

import pytest

from support.project import BUILD, SMOLLM2_135M, armdyno

# Tests share one cache of their own, and never the user's.
os.environ["ARMDYNO_CACHE"] = os.environ.get("ARMDYNO_TEST_CACHE", str(BUILD / "test-cache"))

# Under nohup, armdyno would inherit an ignored SIGHUP and outlast the tests that send one. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def smollm2_f16(tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2") / "f16.gguf"
    armdyno("convert", SMOLLM2_135M, "-o", path)
    return path
