import json
import os
import sys

import pytest

from support.phone import virtual_phone, wait_until
from support.project import ARMDYNO, SHARED_DATA, armdyno

FEATURES = ["dotprod", "fp16", "i8mm", "bf16", "sve", "sve2", "sme", "sme2"]
BUILDS = ["arm64-plain", "arm64-dotprod", "arm64-dotprod-kleidiai", "arm64-i8mm", "arm64-i8mm-kleidiai"]
ONE_CORE = "processor : 0\nFeatures : {}\nCPU implementer : 0x41\nCPU part : 0xd05\n"
NO_ADB = {"ANDROID_HOME": "", "ANDROID_SDK_ROOT": "", "ANDROID_SERIAL": ""}

# A phone's side of adb's handshake: it asks for a key that it never accepts, or never answers.
UNWILLING_PHONE = """
import socket, struct, sys
listener = socket.create_server(("127.0.0.1", 6000))
print(flush=True)
link = listener.accept()[0]
auth = int.from_bytes(b"AUTH", "little")
for _ in range(2 if sys.argv[1] == "unauthorized" else 0):
    link.recv(4096)
    link.sendall(struct.pack("<6I", auth, 1, 0, 20, 0, auth ^ 0xFFFFFFFF) + bytes(20))
sys.stdin.read()
"""


def replay(folder, cpuinfo, max_khz=None):
    (folder / "proc").mkdir(parents=True)
    (folder / "proc/cpuinfo").write_bytes(cpuinfo)
    for cpu, khz in enumerate(max_khz or []):
        (cpufreq := folder / f"sys/devices/system/cpu/cpu{cpu}/cpufreq").mkdir(parents=True)
        (cpufreq / "cpuinfo_max_freq").write_text(f"{khz}\n")
    return armdyno("devices", "--replay", folder, "--json").json["devices"][0]


def serials(result):
    return [device["serial"] for device in result.json["devices"]]


@pytest.fixture
def path_without_adb(tmp_path):
    (folder := tmp_path / "bin").mkdir()
    for tool in ("head", "uname", "stat"):
        (folder / tool).symlink_to(f"/usr/bin/{tool}")
    return folder


@pytest.mark.parametrize("phone", sorted(SHARED_DATA.glob("phones/*")), ids=lambda path: path.name)
def test_real_devices_come_out_right(phone, tmp_path):
    right = json.loads((phone / "facts.json").read_text())
    right["fp16"] &= right["soc"] != "Exynos 9810"  # its kernel lists what only its little cores have
    device = replay(tmp_path, (phone / "cpuinfo").read_bytes(), right["max_khz"])
    assert device["features"] == [feature for feature in FEATURES if right[feature]]
    assert device["arch"] == right["arch"].removesuffix("32")
    assert device["builds"] == BUILDS[: 0 if right["arch"] == "arm32" else 1 + 2 * right["dotprod"] + 2 * right["i8mm"]]
    # This one alone numbers its faster cores first.
    slowest_first = right["clusters"][:: -1 if phone.name.startswith("moto-g5") else 1]
    assert [cluster["cpus"] for cluster in device["clusters"]] == [cluster["cpus"] for cluster in slowest_first]
    for found, known in zip(device["clusters"], slowest_first, strict=True):
        assert found["core"] and found["core"] in known["core"]


def test_the_features_of_the_newest_chips_come_out_right(tmp_path):
    if not (table := SHARED_DATA / "soc-features-only.json").exists():
        pytest.skip("no table of real chips")
    for number, soc in enumerate(json.loads(table.read_text())["socs"]):
        cpuinfo = "".join(
            "processor : {}\nFeatures : {}\nCPU implementer : {}\nCPU part : {}\n\n".format(
                cpu, soc["features"], *core.split(":")
            )
            for cpu, core in enumerate(soc["cores"])
        )
        device = replay(tmp_path / str(number), cpuinfo.encode())
        listed = [{"asimddp": "dotprod", "asimdhp": "fp16"}.get(flag, flag) for flag in soc["features"].split()]
        assert device["features"] == [feature for feature in FEATURES if feature in listed], soc["soc"]
        assert [bool(cluster["core"]) for cluster in device["clusters"]] == [True] * len(soc["cores"]), soc["soc"]


def test_a_recording_saved_on_windows_reads_the_same(tmp_path):
    text = ONE_CORE.format("asimd fphp asimdhp asimddp")
    clean = replay(tmp_path / "clean", text.encode(), [1800000])
    assert replay(tmp_path / "a [b]* é", text.replace("\n", "\r\n").encode("utf-8-sig"), ["1800000\r"]) == clean
    assert clean["builds"] == BUILDS[:3]


@pytest.mark.parametrize("content", [None, b"", b"processor : 0\n", ONE_CORE.format("asimd").encode("utf-16")])
def test_a_folder_that_is_no_recording_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "proc").mkdir()
        (tmp_path / "proc/cpuinfo").write_bytes(content)
    assert str(tmp_path / "proc/cpuinfo") in armdyno("devices", "--replay", tmp_path, expect=2).err


def test_this_machine_is_a_device():
    (device,) = armdyno("devices", "--device", "local", "--json").json["devices"]
    assert device["usable_cpus"] == sorted(os.sched_getaffinity(0))
    assert device["builds"][0].endswith("plain") and not device["emulated"] and not device["android"]
    assert device["free_memory_bytes"] > 0 and device["free_storage_bytes"] > 0


@pytest.mark.parametrize(("cpu", "builds"), [("cortex-a53", 1), ("cortex-a76", 3), ("cortex-a710", 5)])
def test_a_phone_is_listed_before_this_machine(cpu, builds):
    with virtual_phone(cpu) as phone:
        device, here = phone.armdyno("devices", "--json").json["devices"]
        assert (device["serial"], here["serial"]) == (phone.serial, "local")
        assert device["builds"] == BUILDS[:builds] and device["emulated"] and device["android"]
        assert set(device["usable_cpus"]) <= os.sched_getaffinity(0)
        assert phone.shell("ls -A /data/local/tmp") == ""


def test_a_recording_replays_the_same_and_holds_no_serial_number(tmp_path):
    cpuinfo = ONE_CORE.format("asimd") + "Serial : SECRET2\n"
    with virtual_phone(props={"ro.serialno": "SECRET1"}, files={"proc/cpuinfo": cpuinfo}) as phone:
        (live,) = phone.armdyno("devices", "--record", tmp_path / "new", "--json").json["devices"]
        assert "not an empty folder" in phone.armdyno("devices", "--record", tmp_path, expect=2).err
    assert armdyno("devices", "--replay", tmp_path / "new", "--json").json["devices"] == [live | {"serial": "replay"}]
    saved = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "SECRET" not in saved and phone.serial not in saved


def test_with_several_phones_the_user_chooses(tmp_path):
    with virtual_phone(others=["cortex-a53"]) as phone:
        both = [phone.serial, phone.other(2).serial]
        refusal = phone.armdyno("devices", "--record", tmp_path, expect=2).err
        assert all(serial in refusal for serial in both) and "--device SERIAL" in refusal
        assert serials(phone.armdyno("devices", "--device", "all", "--json")) == both
        assert (
            serials(phone.armdyno("devices", "--record", tmp_path, "--json", env={"ANDROID_SERIAL": both[1]}))
            == both[1:]
        )
        assert f"can now be: {both[0]}, {both[1]}, local" in phone.armdyno("devices", "--device", "typo", expect=3).err


def test_one_phone_under_two_serials_is_listed_once():
    with virtual_phone(others=["cortex-a76"], props={"ro.serialno": "SAME"}) as phone:
        assert serials(phone.armdyno("devices", "--json")) == [phone.serial, "local"]


def test_phones_are_reached_through_a_remote_adb_server():
    with virtual_phone() as phone:
        own_port, remote = {"ANDROID_ADB_SERVER_PORT": 5200}, {"ADB_SERVER_SOCKET": "tcp:10.77.1.1:5200"}
        assert "Start the server on 10.77.1.1" in phone.armdyno("devices", "--device", "all", env=remote, expect=3).err
        phone.pull_cable()
        phone.start(["adb", "-a", "server", "nodaemon"], env=own_port)
        wait_until(lambda: phone.run(["adb", "connect", phone.serial], env=remote, expect=None).code == 0, "it listens")
        assert serials(phone.armdyno("devices", "--device", "all", "--json", env=remote)) == [phone.serial]
        assert "no phone is attached" in phone.armdyno("devices", "--device", "all", expect=3).err


def test_opening_a_phone_takes_two_calls_of_adb(tmp_path):
    with virtual_phone() as phone:
        path = phone.run(["printenv", "PATH"]).out.strip()
        (tmp_path / "adb").write_text(f'#!/bin/sh\necho >>"$0.calls"\nPATH="{path}" exec adb "$@"\n')
        (tmp_path / "adb").chmod(0o755)
        phone.run([ARMDYNO, "devices"], env={"PATH": f"{tmp_path}:{path}"})
    assert (tmp_path / "adb.calls").read_text() == "\n\n"


@pytest.mark.parametrize(("state", "remedy"), [("unauthorized", "Allow USB debugging"), ("offline", "adb connect")])
def test_a_phone_that_cannot_be_used_gets_its_remedy_and_is_not_passed_over(tmp_path, state, remedy):
    with virtual_phone() as phone:
        phone.start([sys.executable, "-c", UNWILLING_PHONE, state]).stdout.readline()
        phone.start(["adb", "connect", "127.0.0.1:6000"])
        wait_until(lambda: state in phone.run(["adb", "devices"]).out, f"adb calls it {state}")
        listing = phone.armdyno("devices", "--json")
        assert serials(listing) == [phone.serial, "local"] and remedy in listing.json["problems"][0]["remedy"]
        phone.pull_cable()
        refusal = phone.armdyno("devices", "--record", tmp_path, expect=3).err
        assert f"127.0.0.1:6000 is {state}" in refusal and remedy in refusal


def test_a_usb_port_without_permissions_gets_its_remedy(path_without_adb):
    listing = "List of devices attached\nR5C  no permissions (user not in plugdev?); see [x] usb:1-1 transport_id:1"
    (path_without_adb / "adb").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (path_without_adb / "adb").chmod(0o755)
    assert "plugdev" in armdyno("devices", "--device", "R5C", env={"PATH": path_without_adb}, expect=3).err


def test_without_adb_this_machine_is_still_shown(path_without_adb):
    env = NO_ADB | {"PATH": path_without_adb}
    listing = armdyno("devices", env=env).out
    assert "local: " in listing and "apt install adb" in listing
    assert "apt install adb" in armdyno("devices", "--record", path_without_adb.with_name("new"), env=env).err
    assert "apt install adb" in armdyno("devices", "--device", "R5C", env=env, expect=3).err


def test_32_bit_android_on_a_64_bit_chip_runs_no_build():
    with virtual_phone(props={"ro.product.cpu.abilist": "armeabi-v7a,armeabi"}) as phone:
        listing = phone.armdyno("devices", "--json").json
    assert listing["devices"][0]["builds"] == []
    assert "32-bit Android" in listing["problems"][0]["cause"] and "arm64-v8a" in listing["problems"][0]["remedy"]
