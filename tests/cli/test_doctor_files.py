import random
import shutil
import struct
import zipfile

import pytest

from support.doctor import doctor, refusal
from support.ggml_builds import (
    AVX2,
    DOTPROD,
    I8MM,
    SVE,
    arm_wheel,
    empty_library,
    kernel_library,
    write_apk,
    write_zip,
)
from support.project import BUILDS, PEERS, armdyno

LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os"]
CPU = "libggml-cpu.so"
ALIGNED = "-Wl,-z,max-page-size=16384"


def healthy():
    return kernel_library("-O3", DOTPROD)


def debug():
    return kernel_library("-O0", DOTPROD)


def verdict_if(fault):
    return "found" if fault else "ruled-out"


@pytest.mark.parametrize("flags", [(), DOTPROD], ids=["baseline", "dotprod"])
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_real_arm_builds_are_classified_bare_and_zipped(tmp_path, compiler, level, flags):
    library = kernel_library(level, flags, compiler=compiler)
    for target in library, write_apk(tmp_path / "app.apk", {CPU: library}):
        result = doctor(target)
        assert result.verdict("optimization") == verdict_if(level == "-O0")
        assert result.verdict("asserts") == verdict_if(level == "-O0")
        assert result.verdict("cpu-features") == verdict_if(not flags)
        assert "12 of 12" in result["optimization"]["evidence"]
        assert ("uses dotprod, fp16" if flags else "uses baseline instructions") in result["cpu-features"]["evidence"]


@pytest.mark.parametrize("flags", [(), AVX2], ids=["baseline", "avx2"])
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_real_x86_builds_are_classified(compiler, level, flags):
    result = doctor(kernel_library(level, flags, compiler=compiler, arch="x86"))
    assert result.verdict("optimization") == verdict_if(level == "-O0")
    assert "12 of 12" in result["optimization"]["evidence"]
    assert ("uses avx2" if flags else "uses baseline instructions") in result["cpu-features"]["evidence"]


@pytest.mark.parametrize("level", ["-O0", "-Oz"])
def test_the_flags_that_the_ndk_adds_change_nothing(level):
    ndk = ["-fdata-sections", "-ffunction-sections", "-fstack-protector-strong", "-mbranch-protection=standard"]
    result = doctor(kernel_library(level, [*DOTPROD, *ndk]))
    assert result.verdict("optimization") == verdict_if(level == "-O0")
    assert result.verdict("cpu-features") == "ruled-out"


@pytest.mark.parametrize(("c", "cxx", "language"), [("-O0", "-O3", "in C)"), ("-O3", "-O0", "in C++)")])
def test_a_flag_given_to_one_language_alone_is_caught(c, cxx, language):
    assert language in doctor(kernel_library(c, DOTPROD, cxx_level=cxx))["optimization"]["evidence"]


def test_prefixed_symbols_are_found():
    assert doctor(kernel_library("-O0", DOTPROD, prefix="lm_")).found[0] == "optimization"


@pytest.mark.parametrize("option", ["-O2", "--pack-dyn-relocs=android", "--pack-dyn-relocs=relr", "--no-eh-frame-hdr"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_ggml_is_found_inside_a_library_that_exports_nothing(level, option):
    library = kernel_library(level, DOTPROD, hidden=True, link=[ALIGNED, f"-Wl,{option}"])
    assert b"ggml_vec_dot_q4_0_q8_0\0" not in library.read_bytes() or level == "-O0"  # there, in an assert's text
    result = doctor(library)
    assert result.verdict("optimization") == verdict_if(level == "-O0")
    assert "12 of 12" in result["optimization"]["evidence"]
    assert "uses dotprod, fp16" in result["cpu-features"]["evidence"]


@pytest.mark.parametrize(
    ("build", "kernels"),
    [
        ("arm64-plain", "uses baseline instructions only, with repack;"),
        ("arm64-dotprod", "uses dotprod, fp16, with repack"),
        ("arm64-i8mm", "uses dotprod, fp16, i8mm, with repack"),
        ("arm64-i8mm-kleidiai", "with KleidiAI for dotprod, i8mm"),
        ("x86-plain", "uses baseline instructions only"),
        ("x86-avx2", "uses avx2, with repack"),
        ("x86-avx512", "uses avx2, avx512, with repack"),
    ],
)
def test_the_kernels_of_a_stripped_static_program_are_listed(build, kernels):
    result = doctor(BUILDS / build / "llama-server")
    assert result.verdict("optimization") == result.verdict("asserts") == "ruled-out"
    assert kernels in result["cpu-features"]["evidence"]
    assert ("KleidiAI" in result["cpu-features"]["evidence"]) == ("kleidiai" in build)


def test_a_program_is_followed_to_the_backends_that_it_loads():
    result = doctor(PEERS / "llama-bench")
    assert result.found == []
    assert "the best of 3 variants" in result["cpu-features"]["evidence"]


@pytest.mark.parametrize(
    ("requirement", "platform"),
    [
        ("pywhispercpp", "manylinux_2_28_aarch64"),
        ("pywhispercpp", "musllinux_1_2_aarch64"),
        ("xllamacpp", "manylinux2014_aarch64"),
    ],
)
def test_other_peoples_release_builds_get_no_optimization_finding(requirement, platform):
    wheel = arm_wheel(requirement, platform)
    if not wheel:
        pytest.skip(f"{requirement} cannot be downloaded")
    assert doctor(wheel).verdict("optimization") == "ruled-out"


def test_without_a_phone_newer_instructions_are_a_risk_unless_there_is_a_fallback(tmp_path):
    assert "sve" in doctor(kernel_library("-O2", SVE))["illegal-instructions"]["evidence"]
    variants = {"librnllama_v8_2_i8mm.so": kernel_library("-O3", I8MM)}
    assert doctor(write_apk(tmp_path / "one.apk", variants)).verdict("illegal-instructions") == "unknown"
    result = doctor(write_apk(tmp_path / "two.apk", variants | {"librnllama.so": kernel_library("-O3")}))
    assert (result.found, result.verdict("illegal-instructions")) == ([], "ruled-out")


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("app.aab", ["base/manifest/AndroidManifest.xml", f"base/lib/arm64-v8a/{CPU}"]),
        ("library.aar", ["AndroidManifest.xml", "classes.jar", f"jni/arm64-v8a/{CPU}"]),
        ("a release.zip", ["README", "bin/llama-cli"]),
    ],
)
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_every_kind_of_archive_is_read(tmp_path, name, entries, compression):
    archive = write_zip(tmp_path / name, dict.fromkeys(entries, b"not code") | {entries[-1]: debug()}, compression)
    assert doctor(archive).found == ["optimization", "asserts"]


def test_splits_are_one_app_however_they_are_named(tmp_path):
    base = write_apk(tmp_path / "app" / "base.apk", {})
    assert doctor(base).verdict("optimization") == "unknown"
    split = write_apk(tmp_path / "app" / "split_config.arm64_v8a.apk", {CPU: debug()})
    bundle = write_zip(tmp_path / "app.apks", {"splits/base-master.apk": base, "splits/base-arm64_v8a.apk": split})
    for targets in [base], [base, split], [base.parent], [bundle]:
        assert doctor(*targets).found == ["optimization", "asserts"]
    assert str(write_apk(base.with_name("other.apk"), {})) in doctor(base.parent).skipped[0]


def test_two_apps_are_judged_apart(tmp_path):
    apps = [write_apk(tmp_path / "release.apk", {CPU: healthy()}), write_apk(tmp_path / "debug.apk", {CPU: debug()})]
    verdicts = {check["subject"]: check["verdict"] for check in doctor(*apps).checks if check["id"] == "optimization"}
    assert verdicts == {str(apps[0]): "ruled-out", str(apps[1]): "found"}


def test_a_library_that_is_needed_and_not_packed_is_found(tmp_path):
    openmp = empty_library("libomp.so")
    library = kernel_library("-O3", DOTPROD, link=[ALIGNED, openmp, empty_library("liblog.so")])
    check = doctor(write_apk(tmp_path / "bad.apk", {CPU: library}))["missing-libraries"]
    assert check["severity"] == "error" and "libomp.so" in check["evidence"] and "liblog" not in check["evidence"]
    assert "GGML_OPENMP OFF" in check["fix"]
    assert doctor(write_apk(tmp_path / "good.apk", {CPU: library, "libomp.so": openmp})).found == []
    assert doctor(library).verdict("missing-libraries") == "unknown"


def test_4_kb_alignment_is_found():
    assert doctor(kernel_library("-O3", DOTPROD, link=["-Wl,-z,max-page-size=4096"])).found == ["page-alignment"]


def test_a_32_bit_app_is_found_and_a_32_bit_extra_is_not(tmp_path):
    narrow = empty_library(CPU, "armv7a-linux-gnueabihf")
    for target in narrow, write_apk(tmp_path / "old.apk", {CPU: narrow}, "armeabi-v7a"):
        result = doctor(target)
        assert (result.found, result.verdict("optimization")) == (["abi"], "unknown")
    both = write_zip(tmp_path / "both.apk", {f"lib/armeabi-v7a/{CPU}": narrow, f"lib/arm64-v8a/{CPU}": healthy()})
    assert doctor(both).found == []


def test_data_under_a_library_name_is_passed_over(tmp_path):
    entries = {
        f"lib/arm64-v8a/{CPU}": healthy(),
        "lib/arm64-v8a/libdata.so": b"#!/bin/sh",
        "lib/arm64-v8a/libnil.so": b"",
    }
    assert doctor(write_zip(tmp_path / "app.apk", entries)).verdict("optimization") == "ruled-out"


def test_the_gate_goes_by_severity_and_passes_nothing_unread():
    def code(target, *options):
        return armdyno("doctor", "--device", "local", target, *options, expect=None).code

    warned = kernel_library("-O3", DOTPROD, link=["-Wl,-z,max-page-size=4096"])
    targets = [healthy(), empty_library("libother.so"), warned, debug()]
    assert [code(target) for target in targets] == [0, 0, 0, 0]
    assert [code(target, "--fail-on", "error") for target in targets] == [0, 0, 0, 1]
    assert [code(target, "--fail-on", "warning") for target in targets] == [0, 1, 1, 1]


def test_the_table_leads_with_the_worst_cause_and_names_cannot_steer_the_terminal(tmp_path):
    apk = write_apk(tmp_path / "app.apk", {"libggml\x1b[2J.so": kernel_library("-O0")})
    text = armdyno("doctor", "--device", "local", apk).out
    assert text.index("optimization ") < text.index("cpu-features ") < text.index("ruled out")
    assert "37x" in text and "published" in text and "\nadd_compile_options(-O3)\n" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_truncated_files_are_refused(tmp_path, share):
    for source in healthy(), write_apk(tmp_path / "app.apk", {CPU: healthy()}):
        cut = tmp_path / f"cut{source.suffix}"
        cut.write_bytes(source.read_bytes()[: int(source.stat().st_size * share)])
        assert f"{cut} is cut short or damaged" in refusal(cut)
    assert f"{CPU} is cut short" in refusal(write_apk(tmp_path / "inner.apk", {CPU: tmp_path / "cut.so"}))


def test_an_archive_that_expands_absurdly_is_refused_even_if_it_hides_that(tmp_path):
    bomb = write_zip(tmp_path / "bomb.apk", {f"lib/arm64-v8a/{CPU}": bytes(64 << 20)})
    assert "expands absurdly" in refusal(bomb)
    bomb.write_bytes(bomb.read_bytes().replace(struct.pack("<I", 64 << 20), struct.pack("<I", 1000)))
    assert "does not match its declared size" in refusal(bomb)


def test_a_flipped_bit_is_refused(tmp_path):
    apk = write_zip(tmp_path / "app.apk", {f"lib/arm64-v8a/{CPU}": healthy()}, zipfile.ZIP_STORED)
    content = bytearray(apk.read_bytes())
    content[len(content) // 2] ^= 1
    apk.write_bytes(content)
    assert "checksum" in refusal(apk)


def test_what_is_no_target_is_refused_by_name(tmp_path):
    (tmp_path / "noise.apk").write_bytes(random.Random(1).randbytes(5000))
    (tmp_path / "empty.so").touch()
    (tmp_path / "folder").mkdir()
    assert "noise.apk is not a zip archive" in refusal(tmp_path / "noise.apk")
    assert "empty.so is empty" in refusal(tmp_path / "empty.so")
    assert "holds no CMake or Gradle build" in refusal(tmp_path / "folder")
    assert "no file or folder called 'missing.apk'" in refusal("missing.apk")
    assert "no phone" in refusal("com.example.absent")
    assert "not an ordinary file" in refusal("/dev/null")


def test_a_folder_of_libraries_is_read(tmp_path):
    shutil.copy(debug(), tmp_path / CPU)
    assert doctor(tmp_path).found[0] == "optimization"
