"""Apps that cannot load or switch on their kernels, in each form that a developer has them in."""

import json
import os

import pytest

from support.doctor import doctor, refusal
from support.ggml_builds import (
    DOTPROD,
    backend_object,
    c_object,
    empty_library,
    kernel_library,
    write_apk,
    write_files,
    write_zip,
)
from support.project import armdyno

CPU = "libggml-cpu.so"
ALIGNED = "-Wl,-z,max-page-size=16384"
MANIFEST = {"AndroidManifest.xml": b""}


def kernels(*needs):
    return kernel_library("-O3", DOTPROD, link=[ALIGNED, *map(empty_library, needs)])


def under(folder, libraries):
    return {f"{folder}/{name}": content for name, content in libraries.items()}


def as_apk(libraries):
    return MANIFEST | under("lib/arm64-v8a", libraries)


def as_aab(libraries):
    return under("base/manifest", MANIFEST) | under("base/lib/arm64-v8a", libraries)


def as_aar(libraries):
    return MANIFEST | {"classes.jar": b""} | under("jni/arm64-v8a", libraries)


def project(folder, libraries):
    sources = MANIFEST | under("jniLibs/arm64-v8a", libraries)
    return write_files(folder, {"build.gradle.kts": b"plugins {}"} | under("app/src/main", sources))


def built_project(folder, libraries):
    write_zip(folder / "app/build/outputs/apk/debug/app-debug.apk", as_apk(libraries))
    return folder


def splits(folder, libraries):
    write_apk(folder / "base.apk", {})
    write_apk(folder / "split_config.arm64_v8a.apk", libraries)
    return folder


FORMS = {
    "APK": lambda at, libraries: write_zip(at / "app.apk", as_apk(libraries)),
    "AAB": lambda at, libraries: write_zip(at / "app.aab", as_aab(libraries)),
    "AAR": lambda at, libraries: write_zip(at / "engine.aar", as_aar(libraries)),
    "zipped AAR": lambda at, libraries: write_zip(at / "a.zip", {"a.aar": write_zip(at / "a", as_aar(libraries))}),
    "unpacked APK": lambda at, libraries: write_files(at, as_apk(libraries)),
    "unpacked AAB": lambda at, libraries: write_files(at, as_aab(libraries)),
    "unpacked AAR": lambda at, libraries: write_files(at, as_aar(libraries)),
    "folder of an APK": lambda at, libraries: write_zip(at / "app.apk", as_apk(libraries)).parent,
    "splits": splits,
    "project": project,
    "build.gradle.kts": lambda at, libraries: project(at, libraries) / "build.gradle.kts",
    "built project": built_project,
    "sources": lambda at, libraries: project(at, libraries) / "app/src/main",
    "jniLibs": lambda at, libraries: project(at, libraries) / "app/src/main/jniLibs",
    "ABI folder": lambda at, libraries: project(at, libraries) / "app/src/main/jniLibs/arm64-v8a",
    "library": lambda at, libraries: project(at, libraries) / "app/src/main/jniLibs/arm64-v8a/libllama.so",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_verdicts(tmp_path, form):
    def examine(case, libraries):
        sound = {"libllama.so": empty_library("libllama.so", needs=[CPU, "libc.so"]), CPU: kernels("libc.so")}
        return doctor(FORMS[form](tmp_path / case, sound | libraries))

    result = examine("sound", {})
    assert result.found == []
    assert {result.verdict(name) for name in ("optimization", "abi", "missing-libraries")} == {"ruled-out"}

    check = examine("linux", {CPU: kernels("libc.so.6")})["missing-libraries"]
    assert check["severity"] == "error" and "android.toolchain.cmake" in check["fix"]
    assert check["evidence"] == f"built for Linux, not with the NDK: {CPU} needs libc.so.6"

    result = examine("x86", {"libllama.so": empty_library("libllama.so", "x86_64-linux-gnu")})
    assert result["abi"]["severity"] == "error" and "arm64-v8a/libllama.so is x86_64" in result["abi"]["evidence"]
    assert "ruled-out" not in [check["verdict"] for check in result.checks if check["id"] == "missing-libraries"]


@pytest.mark.parametrize(
    "name", ["libstdc++.so.6", "libc.musl-aarch64.so.1", "ld-linux-aarch64.so.1", "libpthread.so", "libgomp.so.1"]
)
def test_nothing_of_linux_is_taken_for_a_part_of_android(tmp_path, name):
    libraries = {CPU: kernels(name)} | ({name: empty_library(name)} if ".so." in name else {})
    check = doctor(write_apk(tmp_path / "app.apk", libraries))["missing-libraries"]
    assert check["severity"] == "error" and name in check["evidence"]


def test_a_linux_library_is_sound_for_linux_and_its_links_are_followed(tmp_path):
    write_files(tmp_path, {"lib/libggml-base.so.0.9": empty_library("libggml-base.so.0", needs=["libc.so.6"])})
    write_files(tmp_path, {f"lib/{CPU}": kernels("libggml-base.so.0")})
    for link in "libggml-base.so", "libggml-base.so.0":
        (tmp_path / "lib" / link).symlink_to("libggml-base.so.0.9")
    for target in tmp_path, tmp_path / "lib", tmp_path / "lib" / CPU:
        check = doctor(target)["missing-libraries"]
        assert check["verdict"] == "ruled-out" and "would not load on Android" in check["evidence"]


@pytest.mark.parametrize("content", ["armv7a-linux-gnueabihf", b"version https://git-lfs", b"", b"\xcf\xfa\xed\xfe"])
def test_whatever_else_stands_in_for_the_engine_is_an_error(tmp_path, content):
    stand_in = empty_library("libllama.so", content) if isinstance(content, str) else content
    check = doctor(write_apk(tmp_path / "app.apk", {CPU: kernels(), "libllama.so": stand_in}))["abi"]
    assert check["severity"] == "error" and "libllama.so" in check["evidence"]


def test_what_may_lie_beside_the_engine_is_no_finding_and_is_listed_as_not_read(tmp_path):
    hexagon = bytearray(empty_library("libskel.so", "armv7a-linux-gnueabihf").read_bytes())
    hexagon[18] = 164  # e_machine
    beside = {"libggml-htp-v75.so": bytes(hexagon), "libllama-model.so": b"GGUF", "libdata.so": b"#!/bin/sh"}
    others = {f"lib/x86_64/{CPU}": b"", "assets/model.gguf": b"GGUF"}
    apk = write_zip(tmp_path / "app.apk", as_apk({CPU: kernels()} | beside) | others)
    result = doctor(apk)
    assert result.found == []
    assert len(result.skipped) == 5
    for name in *beside, "x86_64", "assets/model.gguf":
        assert name in armdyno("doctor", "--device", "local", apk).out.partition("Not read:")[2]


@pytest.mark.parametrize(
    ("folder", "verdict"),
    [("lib/armeabi-v7a", "found"), ("lib/arm64", "found"), ("arm64-v8a", "found"), ("assets/arm64-v8a", "unknown")],
)
def test_an_engine_that_android_does_not_install_is_not_healthy(tmp_path, folder, verdict):
    entries = as_apk({"libother.so": empty_library("libother.so")}) | {f"{folder}/{CPU}": kernels()}
    check = doctor(write_zip(tmp_path / "app.apk", entries))["abi"]
    assert check["verdict"] == verdict and f"{folder}/{CPU}" in check["evidence"]


def test_a_library_among_the_assets_serves_none_that_is_installed(tmp_path):
    entries = as_apk({CPU: kernels("libomp.so")}) | {"assets/libomp.so": empty_library("libomp.so")}
    assert doctor(write_zip(tmp_path / "app.apk", entries)).found == ["missing-libraries"]


def test_ggml_without_a_cpu_backend_is_an_error(tmp_path):
    libraries = {name: empty_library(name) for name in ("libllama.so", "libggml.so", "libggml-base.so")}
    check = doctor(write_apk(tmp_path / "app.apk", libraries))["missing-libraries"]
    assert check["severity"] == "error" and "CPU backend" in check["evidence"]


@pytest.mark.parametrize(("more", "verdict"), [("", "found"), ("int ggml_new;", "ruled-out")])
def test_libraries_from_two_versions_are_an_error(tmp_path, more, verdict):
    code = "extern int ggml_old, ggml_new, errno; int sum() { return ggml_old + ggml_new + errno; }"
    libraries = {"libllama.so": empty_library("libllama.so", needs=["libggml.so"], code=code), CPU: kernels()}
    libraries["libggml.so"] = empty_library("libggml.so", code="int ggml_old;" + more)
    check = doctor(write_apk(tmp_path / "app.apk", libraries))["missing-libraries"]
    assert check["verdict"] == verdict and ("ggml_new" in check["evidence"]) == (verdict == "found")


def test_a_vendors_library_is_a_risk_unless_the_app_can_do_without(tmp_path):
    def verdict(libraries):
        return doctor(write_apk(tmp_path / "app.apk", libraries)).verdict("missing-libraries")

    with_opencl = {"librnllama_opencl.so": kernels("libOpenCL.so")}
    assert verdict(with_opencl) == "unknown"
    assert verdict(with_opencl | {"librnllama.so": kernels()}) == "ruled-out"


def test_a_project_is_judged_by_its_newest_package_for_phones(tmp_path):
    outputs = tmp_path / "android/app/build/outputs/apk"
    names = ["release/old.apk", "debug/app-arm64-v8a-debug.apk", "debug/app-x86_64-debug.apk", "app-androidTest.apk"]
    for age, name in enumerate(names):
        os.utime(write_apk(outputs / name, {CPU: kernels()}), (age, age))
    result = doctor(tmp_path)
    assert {check["subject"] for check in result.checks} == {str(outputs / names[1])}
    assert [name in result.skipped[0].partition(": ")[2] for name in names] == [True, False, True, True]
    assert doctor(project(tmp_path, {CPU: kernels("libc.so.6")})).found == ["missing-libraries"]  # not yet packed


@pytest.mark.parametrize("prefix", ["", "LM_", "WSP_"])
def test_a_wrapper_that_compiles_repack_and_never_switches_it_on_is_found(tmp_path, prefix):
    def examine(*defines):
        line = f"clang++ --target=aarch64-none-linux-android28 -O3 -DNDEBUG {DOTPROD[0]} -D{prefix}GGML_USE_CPU "
        sources = [f"/app/cpp/ggml-cpu/{name}" for name in ("ggml-cpu.c", "repack.cpp", "arch/arm/quants.c")]
        commands = [{"file": source, "command": line + " ".join(defines)} for source in sources]
        (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
        assert doctor(tmp_path).found == doctor(tmp_path / "compile_commands.json").found
        return doctor(tmp_path)

    result = examine()
    assert (result.found, result.verdict("missing-libraries")) == (["cpu-features"], "unknown")
    assert f"add_compile_definitions({prefix}GGML_USE_CPU_REPACK)" in result["cpu-features"]["fix"]
    assert examine(f"-D{prefix}GGML_USE_CPU_REPACK").found == []


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
@pytest.mark.parametrize(("defines", "words"), [([], "switched off"), (["-DGGML_USE_CPU_REPACK"], "with repack")])
def test_machine_code_shows_whether_repack_is_on(compiler, defines, words):
    objects = [backend_object(*defines, compiler=compiler), c_object('const char* name() { return "CPU_REPACK"; }')]
    library = kernel_library("-O3", DOTPROD, link=[ALIGNED, "-Wl,-O2", *objects])
    assert compiler == "gcc" or library.read_bytes().count(b"REPACK\0") == 1  # merged; gcc aligns its strings
    result = doctor(library)
    assert result.found == ([] if defines else ["cpu-features"]) and words in result["cpu-features"]["evidence"]


def test_other_archives_and_json_are_refused_with_a_remedy(tmp_path):
    write_files(tmp_path, {"engine.tgz": b"\x1f\x8b\x08", "package.json": b'{"name": "app"}'})
    assert "Unpack other archives" in refusal(tmp_path / "engine.tgz")
    assert "not a list of compile commands" in refusal(tmp_path / "package.json")
