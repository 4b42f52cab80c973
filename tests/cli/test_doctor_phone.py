"""On the virtual phone as a Snapdragon 855. Its programs really run on this machine's cores, so the app whose
threads are on a phone's eight is a script that plays the app's part of /proc."""

import signal

import pytest

from support.doctor import doctor_with
from support.ggml_builds import DOTPROD, I8MM, empty_library, kernel_library, write_apk
from support.phone import virtual_phone, wait_until
from support.project import ARMDYNO
from support.tiny_models import tiny_gguf

PACKAGE = "com.example.localai"
POLICIES = "sys/devices/system/cpu/cpufreq/policy"
# Stands in for `head`, which reads the files. /data/threads has lines "ID CPU PERCENT NAME".
REPLAY = r"""#!/bin/sh
case $* in */proc/9556/task/*) ;; *) exec toybox head "$@" ;; esac
read -r uptime rest </proc/uptime
now=${uptime%.*}${uptime#*.} total=0
show() { printf '\n==> %s <==\n%s\n' "$1" "$2"; }
line() { echo "$1 ($2) $3 1 1 1 0 -1 0 0 0 0 0 $4 0 0 0 20 0 4 0 1 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 17 $5 0 0"; }
show /proc/uptime "$uptime $rest"
while read -r id cpu percent name; do
  ticks=$((now / 100 * percent + now % 100 * percent / 100)) state=S
  [ "$percent" = 0 ] || state=R
  total=$((total + ticks)) cpus="$cpus
cpu$cpu $ticks 0 0 0 0 0 0 0"
  show /proc/9556/task/$id/stat "$(line $id "$name" $state $ticks $cpu)"
  show /proc/9556/task/$id/status "Cpus_allowed_list:	$(cat /data/allowed)"
done </data/threads
show /proc/stat "$cpus"
show /proc/9556/stat "$(line 9556 example.localai S $total 4)"
show /proc/9556/status "VmRSS:	1300000 kB
VmSwap:	20000 kB"
show /proc/9556/cpuset "$(cat /data/cpuset)"
"""
ON_BIG_CORES = (
    "9560 4 99 DefaultDispatch\n19524 6 97 openmp_worker\n19525 7 97 openmp_worker\n19526 5 97 openmp_worker\n"
)
APP_FILES = {
    "system/bin/head": REPLAY,
    "system/bin/ps": f"#!/bin/sh\necho '  PID NAME'; echo ' 9556 {PACKAGE}'; echo ' 700 {PACKAGE}x'\n",
    "data/threads": "9570 0 0 Jit thread pool\n" + ON_BIG_CORES,
    "data/allowed": "0-7",
    "data/cpuset": "/top-app",
}


def install(phone, library):
    write_apk(phone.root / f"data/app/{PACKAGE}/base.apk", {})
    write_apk(phone.root / f"data/app/{PACKAGE}/split_config.arm64_v8a.apk", {"libggml-cpu.so": library})


def rewrite(phone, files):
    for name, text in files.items():
        (phone.root / name).chmod(0o644)
        (phone.root / name).write_text(f"{text}\n")


def clocks(mid, big):
    return {f"{POLICIES}4/scaling_cur_freq": mid, f"{POLICIES}7/scaling_cur_freq": big}


def governors(phone):
    return {(phone.root / f"{POLICIES}{first}/scaling_governor").read_text().strip() for first in (0, 4, 7)}


@pytest.fixture
def phone():
    with virtual_phone(files=APP_FILES) as running:
        yield running


def test_the_slow_pixel_4_is_solved_in_one_command_and_the_fixed_one_is_cleared(phone):
    install(phone, kernel_library("-O0"))
    rewrite(phone, clocks(1612800, 1804800))
    result = doctor_with(phone.armdyno, PACKAGE)
    assert result.found == ["optimization", "cpu-features", "frequency", "asserts"]
    assert result["frequency"]["severity"] == "minor" and "schedutil" in result["frequency"]["evidence"]
    for name in "placement", "heat", "threads", "idle-workers", "memory", "cpuset", "battery-saver", "other-load":
        assert result.verdict(name) == "ruled-out", result[name]
    assert result.verdict("storage") == "unknown"

    install(phone, kernel_library("-O3", DOTPROD))
    rewrite(phone, clocks(2419200, 2841600))
    assert doctor_with(phone.armdyno, PACKAGE, "--fail-on", "warning").found == []


def test_a_model_that_the_app_has_loaded_is_not_charged_twice(tmp_path):
    meminfo = {"proc/meminfo": "MemTotal: 6000000 kB\nMemAvailable: 100000 kB\n"}
    model = tiny_gguf(tmp_path)
    with virtual_phone(files=APP_FILES | meminfo) as phone:
        install(phone, kernel_library("-O3", DOTPROD))
        assert doctor_with(phone.armdyno, model).verdict("memory") == "found"
        assert doctor_with(phone.armdyno, PACKAGE, model).verdict("memory") == "ruled-out"


def test_a_hot_background_app_on_little_cores_is_named(phone):
    install(phone, kernel_library("-O3", DOTPROD))
    threads = "\n".join(f"{9560 + cpu} {cpu} 99 openmp_worker" for cpu in range(4))
    rewrite(phone, {"data/threads": threads, "data/allowed": "0-3", "data/cpuset": "/background"})
    rewrite(
        phone, {"data/system/settings/global/low_power": 1, "data/system/dumpsys/thermalservice": "Thermal Status: 3"}
    )
    assert set(doctor_with(phone.armdyno, PACKAGE).found) == {"cpuset", "placement", "heat", "battery-saver"}


def test_files_are_judged_against_the_attached_phone(tmp_path):
    dotprod, i8mm = kernel_library("-O3", DOTPROD), kernel_library("-O3", I8MM)
    both = write_apk(tmp_path / "app.apk", {"libggml-cpu-a.so": dotprod, "libggml-cpu-b.so": i8mm})
    with virtual_phone("cortex-a76", others=["cortex-a710", "cortex-a53"]) as phone:

        def found(number, target):
            return doctor_with(phone.armdyno, target, "--device", phone.other(number).serial).found

        assert [found(1, each) for each in (dotprod, i8mm, both)] == [[], ["illegal-instructions"], []]
        assert [found(2, each) for each in (dotprod, i8mm, both)] == [["cpu-features"], [], []]
        assert [found(3, each) for each in (kernel_library("-O3"), both)] == [[], ["illegal-instructions"]]
        assert "several phones" in phone.armdyno("doctor", dotprod).err
        subjects = {check["subject"] for check in doctor_with(phone.armdyno).checks}
        assert subjects == {"local", *(phone.other(number).serial for number in (1, 2, 3))}


def cpuinfo(features, cores):
    return {
        "proc/cpuinfo": "".join(
            f"processor\t: {cpu}\nFeatures\t: fp asimd {features}\nCPU implementer\t: {maker}\nCPU part\t: {part}\n\n"
            for cpu, (maker, part) in enumerate(cores)
        )
    }


def test_an_exynos_9810_is_not_advised_the_fp16_that_its_big_cores_lack():
    exynos = cpuinfo("atomics fphp asimdhp", [("0x41", "0xd05")] * 4 + [("0x53", "0x002")] * 4)
    with virtual_phone("cortex-a53", files=exynos) as phone:
        assert doctor_with(phone.armdyno, kernel_library("-O3")).found == []
        crash = doctor_with(phone.armdyno, kernel_library("-O3", DOTPROD))["illegal-instructions"]
    assert "dotprod, fp16" in crash["evidence"] and "GGML_CPU_ARM_ARCH armv8-a " in crash["fix"]


def test_ggmls_armv9_variant_uses_all_that_a_phone_with_sve_has_and_a_linux_build_cannot_load_there():
    armv9 = ["-march=armv8.6-a+dotprod+fp16+i8mm+sve2"]  # android_armv9.0_1
    tensor_g3 = cpuinfo("fphp asimdhp asimddp i8mm bf16 sve sve2", [("0x41", "0xd4d")] * 8)
    with virtual_phone("cortex-a710", files=tensor_g3) as phone:
        result = doctor_with(phone.armdyno, kernel_library("-O3", armv9))
        assert (result.found, result.verdict("cpu-features")) == ([], "ruled-out")
        for_linux = kernel_library("-O3", armv9, link=["-Wl,-z,max-page-size=16384", empty_library("libc.so.6")])
        assert doctor_with(phone.armdyno, for_linux).found == ["missing-libraries"]


def test_an_app_that_is_not_running_is_inspected_and_a_real_process_is_found_by_name():
    with virtual_phone() as phone:
        assert "no such package" in phone.armdyno("doctor", PACKAGE, expect=2).err
        install(phone, kernel_library("-O0", DOTPROD))
        result = doctor_with(phone.armdyno, PACKAGE)
        assert (result.found[0], result.verdict("threads")) == ("optimization", "unknown")

        loop = f"exec -a {PACKAGE}:llm sh -c 'while :; do :; done' 3</sdcard/model.gguf"
        (phone.root / "storage/emulated/0/model.gguf").touch()
        phone.start(["adb", "shell", loop])
        wait_until(lambda: any(line.startswith(PACKAGE) for line in phone.processes()), "the app runs")
        result = doctor_with(phone.armdyno, PACKAGE)
        assert result["threads"]["evidence"].startswith("1 busy thread on 8 cores")
        assert result.verdict("storage") == "found"


@pytest.mark.parametrize(("rooted", "ending"), [(True, None), (False, signal.SIGINT), (True, signal.SIGKILL)])
def test_pinned_clocks_are_put_back(rooted, ending):
    tripwire = {"system/bin/setenforce": "#!/bin/sh\n: >/data/local/tmp/selinux\n"}
    with virtual_phone(files=APP_FILES | tripwire, rooted=rooted) as phone:
        install(phone, kernel_library("-O3", DOTPROD))
        mode = phone.root / "data/system/fixed-performance-mode"
        process = phone.start([ARMDYNO, "doctor", PACKAGE, "--pin-clocks", "--json"])
        wait_until((lambda: governors(phone) == {"performance"}) if rooted else mode.exists, "the clocks are pinned")
        if ending:
            process.send_signal(ending)
        else:
            assert "the performance governor was switched on and off again" in process.communicate()[0]
        wait_until(lambda: governors(phone) == {"schedutil"} and not mode.exists(), "the clocks are free")
        assert not (phone.root / "data/local/tmp/selinux").exists()


def test_an_emulated_phone_runs_our_build_and_gives_no_speed(tmp_path):
    with virtual_phone() as phone:
        gap = doctor_with(phone.armdyno, tiny_gguf(tmp_path), "--observed", 0.5).gap
    assert (gap["build"], gap["best_tok_s"], gap["factor"]) == ("arm64-dotprod", None, None)
    assert "emulated" in gap["caveat"]
