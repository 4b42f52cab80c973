import fcntl
import os
import re

import pytest

from support.phone import virtual_phone, wait_until
from support.project import ROOT, armdyno
from support.tiny_models import tiny_gguf

KEY = "0123456789abcdef" * 2
OURS = {
    f"stock/{KEY}/.armdyno-stock-{KEY}": 0,
    f"stock/{KEY}/model.gguf": 1000,
    f"converted/{KEY}/.armdyno-converted-{KEY}": 0,
    f"converted/{KEY}/model.gguf": 2000,
}
THEIRS = ["notes.txt", f"{KEY}.gguf", "converted/20240101123045123.gguf", f"converted/{KEY[::-1]}/model.gguf"]
PUT_ON_PHONE = "mkdir -p armdyno/files && head -c 1000000 /dev/zero >armdyno/files/model && echo >theirs"


def fill(folder, sizes):
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(size))


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMDYNO_CACHE", str(tmp_path / "my 'cache'"))
    fill(tmp_path / "my 'cache'", OURS)
    return tmp_path / "my 'cache'"


def clean_here(*options, expect=0):
    return armdyno("clean", "--device", "local", "--json", *options, expect=expect).json["devices"][0]


def test_only_what_is_ours_is_counted_and_removed(cache, tmp_path):
    fill(cache, dict.fromkeys(THEIRS, 10))
    fill(tmp_path, {"elsewhere/model.gguf": 10})
    (cache / f"converted/{KEY}/link").symlink_to(tmp_path / "elsewhere")
    assert clean_here()["freed_bytes"] == 3000
    assert files_in(cache) == set(THEIRS) and (tmp_path / "elsewhere/model.gguf").exists()


def test_a_dry_run_only_shows(cache):
    shown = clean_here("--dry-run")
    assert (shown["stored_bytes_by_kind"], shown["freed_bytes"]) == ({"stock": 1000, "converted": 2000}, 0)
    assert files_in(cache) == set(OURS)


def test_all_that_a_real_run_stores_is_cleaned(cache, tmp_path):
    model = tiny_gguf(tmp_path, num_hidden_layers=1, max_position_embeddings=64)
    armdyno("quantize", model, "-o", tmp_path / "q.gguf", "--type", "Q4_0")
    assert clean_here()["freed_bytes"] > (tmp_path / "q.gguf").stat().st_size
    assert list(cache.iterdir()) == []


def test_nothing_else_makes_a_folder_in_the_cache():
    writers = {path.name for path in (ROOT / "src").rglob("*.cpp") if re.search(r"\bcache_dir\(\) /", path.read_text())}
    assert writers == {"folder.cpp", "local_transport.cpp"}


def test_a_cache_that_was_never_made_holds_nothing(tmp_path):
    assert "nothing stored" in armdyno("clean", "--device", "local", env={"ARMDYNO_CACHE": tmp_path / "none"}).out


def test_a_cache_in_use_is_left_alone(cache):
    descriptor = os.open(cache, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    assert "another armdyno run" in clean_here(expect=3)["problem"]["cause"]
    assert files_in(cache) == set(OURS)
    os.close(descriptor)


def test_naming_a_phone_cleans_it_alone(cache):
    with virtual_phone() as phone:
        phone.shell(f"cd /data/local/tmp && {PUT_ON_PHONE}")
        (cleaned,) = phone.armdyno("clean", "--device", phone.serial, "--json").json["devices"]
        assert cleaned["freed_bytes"] == pytest.approx(1e6, rel=0.05)
        assert phone.shell("ls /data/local/tmp") == "theirs\n" and files_in(cache) == set(OURS)


def test_a_busy_phone_is_left_alone_and_the_rest_is_cleaned(cache):
    with virtual_phone(others=["cortex-a53"]) as busy:
        for phone in (busy, busy.other(2)):
            phone.shell(f"cd /data/local/tmp && {PUT_ON_PHONE}")
        busy.start(["adb", "-s", busy.serial, "shell", "(flock 9 9>&9; cat) 9>/data/local/tmp/armdyno/lease.lock"])
        wait_until(lambda: "cat" in busy.processes(), "the lock is held")
        assert "not cleaned, as another armdyno run" in busy.armdyno("clean", expect=3).out
        assert "model" in busy.shell("ls /data/local/tmp/armdyno/files")
        assert busy.other(2).shell("ls /data/local/tmp") == "theirs\n" and files_in(cache) == set()
