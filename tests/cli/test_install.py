"""scripts/setup, against a stand-in for apt, and the package that scripts/package makes."""

import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.project import BUILD, ROOT, run
from support.tiny_models import tiny_gguf, write_tiny_model

QEMU = BUILD / "deps/virtual-phone/libexec/qemu-x86_64"


@pytest.fixture
def setup(tmp_path):
    """Runs a copy of scripts/setup with these package lists, and returns the commands that it gave."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts", ignore=shutil.ignore_patterns("*.txt"))
    for folder in ("bin", "build/deps/kleidiai", "build/deps/virtual-phone", "build/venv/bin"):
        (tmp_path / folder).mkdir(parents=True)

    def stand_in(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run_setup(*level, build, test, user=0):
        (tmp_path / "scripts/packages/a.txt").write_text(build)
        (tmp_path / "scripts/packages/a.test.txt").write_text(test)
        stand_in("bin/id", f"echo {user}")
        for name in ("bin/apt-get", "bin/sudo", "build/venv/bin/python", "build/venv/bin/pip"):
            stand_in(name, 'echo "${0##*/} $*" >>calls')
        (tmp_path / "calls").write_text("")
        run([tmp_path / "scripts/setup", *level], env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
        return (tmp_path / "calls").read_text().splitlines()

    return run_setup


def test_setup_does_nothing_when_all_is_there(setup):
    assert setup(build="dpkg\n", test="absent-tool\n") == []
    assert ["--no-index" in call for call in setup("test", build="dpkg\n", test="bash")] == [True]


def test_setup_accepts_a_name_that_an_installed_package_provides(setup):
    native_compiler = f"g++-{platform.machine().replace('_', '-')}-linux-gnu"
    assert setup(build=f"awk\n{native_compiler}\n", test="") == []


def test_setup_installs_only_what_its_level_misses(setup):
    lists = {"build": "dpkg\n# a comment\n\nabsent-library", "test": "absent-tool\n"}
    assert setup(**lists)[-1].endswith("install --yes --no-install-recommends absent-library")
    assert setup("test", **lists)[1].endswith("absent-library absent-tool")
    assert [call.split()[0] for call in setup(**lists, user=1000)] == ["sudo", "sudo"]


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return run([ROOT / "scripts/package", tmp_path_factory.mktemp("deb")]).out.strip()


@pytest.fixture(scope="module")
def unpacked(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("any where")
    run(["dpkg", "-x", deb, folder])
    return folder / "usr"


@pytest.fixture(scope="module")
def installed(unpacked, tmp_path_factory):
    """Runs the unpacked program with the checkout hidden, on an emulated CPU that has no AVX-512."""
    if platform.machine() != "x86_64" or not QEMU.exists() or run(["unshare", "-Urm", "true"], expect=None).code != 0:
        pytest.skip("needs x86-64, QEMU and user namespaces")
    home = tmp_path_factory.mktemp("home")
    shutil.copy(QEMU, home)
    # QEMU shows programs the real /proc/cpuinfo, and the builds are chosen by that.
    (home / "cpuinfo").write_text(run(["sed", r"s/ avx512\S*//g", "/proc/cpuinfo"]).out)
    hide = 'set -e; mount -B cpuinfo /proc/cpuinfo; mount -t tmpfs - "$0"; mount -t tmpfs - "$1"; shift; exec "$@"'
    engine = (BUILD / "lib").resolve()
    hidden = ["unshare", "-Urm", "sh", "-c", hide, engine, ROOT]
    env = {"ARMDYNO_CACHE": home / "cache", "ANDROID_SERIAL": "local"}

    def run_installed(*args, emulator=("./qemu-x86_64", "-cpu", "max")):
        return run([*hidden, *emulator, unpacked / "bin/armdyno", *args], cwd=home, env=env)

    return run_installed


def test_the_package_has_every_build_the_licences_and_completion(unpacked):
    builds = {path.name for path in (BUILD / "lib/armdyno/builds").iterdir()}
    for program in ("armdyno-runner", "llama-server"):
        assert {path.parent.name for path in unpacked.glob(f"lib/armdyno/builds/*/{program}")} == builds
    licences = unpacked / "share/doc/armdyno/licences"
    for name in ("llama.cpp/LICENSE", "kleidiai/Apache-2.0.txt", "libc6.txt", "libcli11-dev.txt"):
        assert (licences / name).stat().st_size > 500
    assert (unpacked / "share/doc/armdyno/docs/devices.md").exists()
    complete = (
        'source "$0"; COMP_WORDS=(armdyno dev) COMP_CWORD=1; _armdyno armdyno dev armdyno; echo "${COMPREPLY[@]}"'
    )
    assert run(["bash", "-c", complete, unpacked / "share/bash-completion/completions/armdyno"]).out == "devices\n"


def test_the_package_depends_on_the_libraries_that_it_loads(deb, unpacked):
    depends = {entry.split()[0] for entry in run(["dpkg-deb", "--field", deb, "Depends"]).out.split(",")}
    headers = run(["objdump", "-p", unpacked / "bin/armdyno"]).out.splitlines()
    for library in [line.split()[1] for line in headers if "NEEDED" in line]:
        if not (unpacked / "lib/armdyno" / library).exists():
            assert run(["dpkg", "--search", f"*-linux-gnu/{library}"]).out.split(":")[0] in depends, library


def test_the_package_loads_llama_cpp_and_the_cpp_library_from_itself(unpacked):
    loaded = [
        line.split(" => ")[1]
        for line in run(["ldd", unpacked / "bin/armdyno"]).out.splitlines()
        if any(name in line for name in ("libllama", "libggml", "libstdc++"))
    ]
    assert any("libllama-common" in path for path in loaded)
    assert [path for path in loaded if not path.startswith(str(unpacked))] == []


def test_the_package_carries_llama_cpps_converter_and_names_its_requirements(unpacked, tmp_path):
    model = write_tiny_model(tmp_path / "tiny", "mistral", architectures=["IQuestCoderForCausalLM"])
    convert = [unpacked / "bin/armdyno", "convert", model, "-o", tmp_path / "out.gguf"]
    converter = unpacked / "share/armdyno/converter"
    remedy = run(convert, env={"ARMDYNO_PYTHON": tmp_path / "absent"}, expect=2).err
    (command,) = [shlex.split(line) for line in remedy.splitlines() if "pip" in line]
    requirements = Path(command[-1])
    included = [line.removeprefix("-r ") for line in requirements.read_text().splitlines() if line.startswith("-r ")]
    assert requirements.is_relative_to(converter) and all((requirements.parent / name).exists() for name in included)
    assert str(converter) in run(convert, env={"ARMDYNO_PYTHON": sys.executable}).err


def test_the_package_runs_with_the_checkout_gone_and_without_avx512(installed):
    assert "llama.cpp" in installed("--version").out
    assert installed("devices", "--device", "local", "--json").json["devices"][0]["builds"] == ["x86-plain", "x86-avx2"]


def test_the_package_tunes_chats_and_examines(installed, unpacked, tmp_path):
    tune = ["tune", tiny_gguf(tmp_path), "--quick", "--budget", "3s", "--json", "--out"]
    installed(*tune, tmp_path / "native", emulator=())  # caches the quality scores, which take QEMU minutes
    tuned = installed(*tune, tmp_path / "run").json
    assert {trial["build"] for trial in tuned["trials"]} - {"x86-plain"} == {"x86-avx2"}
    assert installed("chat", tmp_path / "run", "--detach", "--json").json["url"].startswith("http://127.0.0.1:")
    installed("chat", tmp_path / "run", "--stop")
    examined = installed("doctor", unpacked / "lib/armdyno/builds/arm64-dotprod/llama-server", "--json").json
    assert "optimization" in {check["id"] for check in examined["checks"]}
    assert installed("clean", "--json").json["devices"][0]["freed_bytes"] > 0
