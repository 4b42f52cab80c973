import signal
import subprocess

import pytest

from support.phone import VIRTUAL_PHONE, virtual_phone
from support.project import run

EXECUTE = 'int main() {{ __asm__ volatile(".inst {}" ::: "v0"); }}'
SDOT, SMMLA = 0x4E809400, 0x4E80A400


@pytest.fixture(scope="module")
def phone():
    with virtual_phone() as running:
        yield running


@pytest.mark.usefixtures("phone")
def test_the_commands_streams_and_exit_code_are_passed_on_alone():
    result = run([VIRTUAL_PHONE, "cortex-a53", "--", "sh", "-c", "adb shell cat; exit 7"], stdin="hi\n", expect=7)
    assert (result.out, result.err) == ("hi\n", "")


@pytest.mark.usefixtures("phone")
def test_a_signal_reaches_the_command():
    argv = [VIRTUAL_PHONE, "cortex-a53", "--", "sh", "-c", "echo; exec sleep 600"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as rig:
        rig.stdout.readline()
        rig.send_signal(signal.SIGTERM)
        assert rig.wait() == 128 + signal.SIGTERM


def test_adbd_can_make_no_vsock_and_has_no_route_out(phone):
    attempt = "/usr/bin/python3 -c 'import socket; socket.socket(socket.AF_VSOCK)' 2>&1"
    assert "Address family not supported" in phone.shell(attempt, expect=1)
    assert "Seccomp:\t2" in phone.shell("cat /proc/$(pidof adbd)/status")
    assert (
        phone.run(["ip", "route"]).out.split()[0] == "10.77.1.0/24"
        and len(phone.run(["ip", "route"]).out.splitlines()) == 1
    )


def test_the_shell_is_not_root_and_cannot_change_this_machine_or_sysfs(phone):
    assert phone.shell("id -u") == "2000\n"
    for path in ("/usr/new-file", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"):
        phone.shell(f"echo performance >{path}", expect=1)


@pytest.mark.parametrize(("cpu", "codes"), [("cortex-a53", "132 132"), ("cortex-a76", "0 132"), ("cortex-a710", "0 0")])
def test_each_cpu_runs_only_its_own_instructions(tmp_path, cpu, codes):
    for name, instruction in (("sdot", SDOT), ("smmla", SMMLA)):
        run(["aarch64-linux-gnu-gcc", "-static", "-xc", "-", "-o", tmp_path / name], stdin=EXECUTE.format(instruction))
    with virtual_phone(cpu, files={"system/bin": tmp_path}) as phone:
        assert phone.shell("ulimit -c 0; sdot; first=$?; smmla; echo $first $?").splitlines()[-1] == codes
