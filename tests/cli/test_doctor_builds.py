import os

import pytest

from support.doctor import doctor
from support.ggml_builds import debug_build_folder
from support.project import LLAMA_SOURCE, ROOT, run

STALE, CURRENT = ".cxx/Debug/3a1b/arm64-v8a", ".cxx/Debug/9f2c/arm64-v8a"


def configure(app, folder, lines="", generator="Ninja"):
    """Configures an app around llama.cpp as Gradle does for a debug variant, with `lines` pasted in."""
    app.mkdir(exist_ok=True)
    (app / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.22)\nproject(app C CXX)\n"
        f"{lines}\nadd_subdirectory({LLAMA_SOURCE}/ggml ggml)\n"
    )
    options = ["--toolchain", ROOT / "cmake/aarch64.cmake", "-DCMAKE_BUILD_TYPE=Debug", "-DGGML_OPENMP=OFF"]
    run(["cmake", "-G", generator, "-S", app, "-B", app / folder, *options, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"])
    return app / folder


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A project that was configured, given doctor's fixes, and configured again into a new folder."""
    root = tmp_path_factory.mktemp("project") / "my app"
    before = doctor(configure(root, STALE))
    cmake_lines = [before[name]["fix"].split("\n//")[0] for name in before.found]
    configure(root, CURRENT, "\n".join(cmake_lines))
    return root


def test_a_debug_variant_has_both_faults(app):
    result = doctor(app / STALE)
    assert result.found == ["optimization", "cpu-features", "asserts"]
    assert "no -O flag" in result["optimization"]["evidence"]
    assert '"-DCMAKE_BUILD_TYPE=Release"' in result["optimization"]["fix"]
    assert '"-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16"' in result["cpu-features"]["fix"]


def test_the_pasted_fixes_cure_it_though_the_build_type_is_still_debug(app):
    result = doctor(app / CURRENT)
    assert result.found == []
    assert "-O3 on" in result["optimization"]["evidence"]
    assert "-march=armv8.2-a+dotprod+fp16" in result["cpu-features"]["evidence"]


def test_the_folder_last_built_is_the_one_judged(app):
    result = doctor(app)
    assert result.found == []
    assert result["stale-builds"]["evidence"] == f"judged {CURRENT}, the last one built; ignored {STALE} (-O0)"
    log = app / STALE / ".ninja_log"
    log.touch()
    assert doctor(app).found[0] == "optimization"
    os.utime(log, (0, 0))


def test_makefiles_and_a_compile_database_say_the_same_as_ninja(app, tmp_path):
    folder = configure(tmp_path, "build", "add_compile_options(-O2 -O0 -march=armv8.6-a)", "Unix Makefiles")
    for _ in "compile_commands.json", "flags.make":
        result = doctor(folder)
        assert result.found == ["optimization", "asserts"]
        assert "uses dotprod, i8mm, with repack" in result["cpu-features"]["evidence"]
        (folder / "compile_commands.json").unlink(missing_ok=True)


def test_a_built_folder_agrees_with_its_machine_code():
    folder = debug_build_folder()
    assert doctor(folder).found == doctor(folder / "bin/libggml-cpu.so").found
    assert doctor(folder).found[0] == "optimization"
