import os
import shutil
import signal

import pytest

from support.project import SMOLLM2_135M, armdyno

# Under nohup, armdyno would inherit an ignored SIGHUP and outlast the tests that send one. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def fresh_cache(tmp_path_factory):
    """Tests share one cache, which is never the user's, and starts empty so that no old result can pass for new."""
    cache = tmp_path_factory.mktemp("cache")
    os.environ["ARMDYNO_CACHE"] = str(cache)
    yield
    shutil.rmtree(cache)


@pytest.fixture(scope="session")
def smollm2_f16(tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2") / "f16.gguf"
    armdyno("convert", SMOLLM2_135M, "--type", "F16", "-o", path)
    return path
