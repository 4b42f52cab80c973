"""The design in ARCHITECTURE.md, held against the source and the build."""

import re

import pytest

from support.project import BUILD, ROOT, run


def rows_of_the_table():
    rows = [
        line.split("|")[1] for line in (ROOT / "ARCHITECTURE.md").read_text().splitlines() if line.startswith("| `")
    ]
    folders = {path.name for path in (ROOT / "src").iterdir()}
    return [names for row in rows if (names := set(re.findall(r"`(\w+)/`", row)) & folders)]


def included_folders(folder):
    texts = (path.read_text() for path in folder.rglob("*.[ch]pp"))
    return {name for text in texts for name in re.findall(r'#include "(\w+)/', text)}


def test_includes_point_down_the_table():
    rows = rows_of_the_table()
    assert set().union(*rows) == {path.name for path in (ROOT / "src").iterdir()}
    for index, row in enumerate(rows):
        below = set().union(*rows[index + 1 :])
        for name in row:
            assert included_folders(ROOT / "src" / name) <= below | {name}, name


def test_the_runner_and_measuring_know_nothing_of_the_quantizer():
    assert included_folders(ROOT / "runner") <= {"protocol", "util"}
    assert "quantize" not in included_folders(ROOT / "src" / "measure")


@pytest.mark.parametrize(("module", "needs_it"), [("report", False), ("ship", False), ("quantize", True)])
def test_only_the_quantizer_links_onednn(module, needs_it):
    link = run(["ninja", "-C", BUILD / "app", "-t", "commands", "-s", BUILD / "tests" / f"unit-{module}"]).out
    assert f"libarmdyno_{module}.a" in link
    assert ("dnnl" in link) == needs_it
