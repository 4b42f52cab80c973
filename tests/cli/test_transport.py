"""The ADB transport and the lease, on the virtual phone. The checks in C++ are tests/unit/test_device_transport.cpp."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.phone import virtual_phone, wait_until
from support.project import BUILD

UNIT = BUILD / "tests" / "unit-device"
STAY_ON = "stay_on_while_plugged_in"

pytestmark = pytest.mark.skipif(not UNIT.exists(), reason="unit-device is not built")


@pytest.fixture
def phone():
    with virtual_phone(storage="16m") as running:
        yield running


def scenario(name):
    return [UNIT, "--gtest_also_run_disabled_tests", f"--gtest_filter=Scenario.DISABLED_{name}", "--gtest_brief=1"]


def wait_for_lease(run):
    assert "holding\n" in iter(run.stdout.readline, ""), run.stderr.read()
    return run


def hold_lease(phone):
    run = wait_for_lease(phone.start(scenario("HoldALease")))
    assert (phone.setting(STAY_ON), phone.setting("borrowed")) == ("15", "yes")
    return run


def as_it_was(phone):
    return (phone.setting(STAY_ON), phone.setting("borrowed")) == ("0", None)


def test_the_transport_behaves_on_a_phone_as_it_does_here(phone):
    report = phone.run([UNIT, "--gtest_filter=AnyDevice.*:PhoneOnly.*"]).out
    assert "[       OK ] PhoneOnly." in report and "SKIPPED" not in report


@pytest.mark.parametrize("ending", ["finished", "SIGKILL", "cable"])
def test_however_a_run_ends_the_phone_is_left_as_it_was(phone, ending):
    run = hold_lease(phone)
    {"finished": run.stdin.close, "SIGKILL": run.kill, "cable": phone.pull_cable}[ending]()
    wait_until(lambda: not phone.processes(), "our processes have gone")
    assert as_it_was(phone)
    phone.plug_in()
    hold_lease(phone)


def test_a_hung_program_on_this_machine_ends_when_its_run_is_killed():
    with subprocess.Popen(scenario("HoldALease"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        hung = Path("/proc", wait_for_lease(run).stdout.readline().strip(), "exe")
        assert hung.exists()
        run.kill()
    wait_until(lambda: not hung.exists(), "the program has gone")


def test_changes_that_outlive_the_lease_are_put_back_on_the_next_connection(phone):
    run = hold_lease(phone)
    # As a restart would: everything that adbd started dies at once, with no chance to undo.
    phone.shell(
        'set -- $(pidof sh sleep | tr " " "\\n" | grep -vxe 1 -e $$); kill -STOP "$@"; kill -9 "$@"', expect=None
    )
    run.kill()
    assert not as_it_was(phone)
    phone.armdyno("devices")
    assert as_it_was(phone)


def test_a_setting_that_was_unset_is_unset_again(phone):
    phone.shell(f"settings delete global {STAY_ON}")
    hold_lease(phone).communicate("")
    assert phone.setting(STAY_ON) is None


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({}, ""),
        ({"system/bin/settings": "#!/bin/sh\necho SecurityException >&2; exit 255"}, 'Turn on "Stay awake"'),
        ({"system/bin/svc": "#!/bin/sh\nexit 0"}, 'Turn on "Stay awake"'),
        ({"data/system/dumpsys/battery": "  USB powered: false\n"}, "is not charging"),
        ({"data/system/dumpsys/usb": "current_functions=[\n ADB\n MTP\n]\n"}, "No data transfer"),
        ({"data/system/dumpsys/usb": "current_functions=ADB\ncurrent_functions_applied=true\nscreen=MTP\n"}, ""),
    ],
    ids=["healthy", "refuses", "ignores", "on battery", "file transfer", "charging only"],
)
def test_a_lease_says_what_the_phones_settings_may_do_to_the_run(files, warning):
    with virtual_phone(files=files) as phone:
        _, said = wait_for_lease(phone.start(scenario("HoldALease"))).communicate("")
        assert warning in said and said.count("Note: ") == bool(warning)
        assert phone.setting(STAY_ON) == "0"


def test_a_second_run_waits_for_the_first(phone):
    first = hold_lease(phone)
    first.send_signal(signal.SIGSTOP)  # a run that is busy, and silent, keeps its lease
    second = phone.start(scenario("HoldALease"))
    assert "which another armdyno run is using" in second.stderr.readline()
    first.kill()
    wait_for_lease(second).communicate("")
    assert as_it_was(phone)


def test_a_copy_that_arrives_damaged_is_not_kept(tmp_path):
    (tmp_path / "model.gguf").write_bytes(os.urandom(1000))
    damage = "#!/bin/sh\n(cat; echo noise) | toybox sha256sum"
    with virtual_phone(files={"system/bin/sha256sum": damage}) as phone:
        result = phone.run(scenario("Stage"), env={"FILE": tmp_path / "model.gguf"}, expect=1)
        assert "the copy differs from the original" in result.out
        assert phone.shell("find /data/local/tmp -type f") == ""


def test_a_slow_copy_shows_its_progress(tmp_path):
    (tmp_path / "model.gguf").write_bytes(os.urandom(1000))
    with virtual_phone(
        files={"system/bin/sha256sum": "#!/bin/sh\nsum=$(toybox sha256sum); sleep 3; echo $sum"}
    ) as phone:
        progress = phone.run(scenario("Stage"), env={"FILE": tmp_path / "model.gguf"}).err
    assert f"Checking model.gguf on {phone.serial}: 100%" in progress


def test_a_disk_that_fills_during_the_copy_is_named(tmp_path):
    (tmp_path / "model.gguf").write_bytes(os.urandom(4 << 20))
    with virtual_phone(storage="1m", files={"system/bin/stat": "#!/bin/sh\necho 4096 99999 99999"}) as phone:
        result = phone.run(scenario("Stage"), env={"FILE": tmp_path / "model.gguf"}, expect=1)
        assert "has no room for model.gguf" in result.out
        assert phone.shell("find /data/local/tmp -type f") == ""
