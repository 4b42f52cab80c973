"""The files that make a virtual phone a particular phone."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple


class Cluster(NamedTuple):
    cores: int
    implementer: int
    part: int
    max_khz: int
    capacity: int


class Model(NamedTuple):
    soc: str
    features: str
    clusters: list[Cluster]


class Shape(NamedTuple):
    overlays: list[Path]
    props: dict[str, str]
    storage: str
    rooted: bool


ARMV8_0 = "fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid"
ARMV8_2 = f"{ARMV8_0} atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
MODELS = {
    "cortex-a53": Model(
        "MT6765", ARMV8_0, [Cluster(4, 0x41, 0xD03, 2301000, 1024), Cluster(4, 0x41, 0xD03, 1800000, 801)]
    ),
    "cortex-a76": Model(
        "SM8150",
        ARMV8_2,
        [
            Cluster(4, 0x51, 0x805, 1785600, 378),
            Cluster(3, 0x51, 0x804, 2419200, 871),
            Cluster(1, 0x51, 0x804, 2841600, 1024),
        ],
    ),
    "cortex-a710": Model(
        "SM8450",
        f"{ARMV8_2} jscvt fcma sha3 sha512 asimdfhm dit flagm i8mm bf16 bti",
        [
            Cluster(4, 0x41, 0xD46, 1785600, 260),
            Cluster(3, 0x41, 0xD47, 2496000, 820),
            Cluster(1, 0x41, 0xD48, 2995200, 1024),
        ],
    ),
}

SENSORS = """\
\tTemperature{mValue=33.5, mType=0, mName=cpu0, mStatus=0}
\tTemperature{mValue=28.0, mType=2, mName=battery, mStatus=0}
\tTemperature{mValue=29.5, mType=3, mName=skin, mStatus=0}"""
COMMON_FILES = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nshell:x:2000:2000::/:/bin/sh",
    "etc/group": "root:x:0:\nshell:x:2000:",
    "sys/devices/system/cpu/online": "0-7",
    "sys/devices/system/cpu/present": "0-7",
    "sys/devices/system/cpu/possible": "0-7",
    "sys/class/thermal/thermal_zone0/type": "cpu-0-0-usr",
    "sys/class/thermal/thermal_zone0/temp": "33500",
    "data/system/settings/global/stay_on_while_plugged_in": "0",
    "data/system/settings/global/low_power": "0",
    "data/system/dumpsys/power": "POWER MANAGER (dumpsys power)\n\nPower Manager State:\n  mWakefulness=Awake",
    "data/system/dumpsys/usb": "USB MANAGER STATE (dumpsys usb):\n{\n  current_functions_applied=true\n}",
    "data/system/dumpsys/battery": "Current Battery Service state:\n  AC powered: false\n  USB powered: true\n"
    "  status: 2\n  level: 80\n  scale: 100\n  voltage: 4100\n  temperature: 280",
    "data/system/dumpsys/thermalservice": "IsStatusOverride: false\nThermal Status: 0\n"
    f"Cached temperatures:\n{SENSORS}\nHAL Ready: true\nCurrent temperatures from HAL:\n{SENSORS}\n"
    "Current cooling devices from HAL:",
}


def cpu_files(model: Model) -> dict[str, object]:
    files: dict[str, object] = {}
    cpuinfo = ""
    first = 0
    for cluster in model.clusters:
        cpus = range(first, first + cluster.cores)
        policy = {
            "related_cpus": " ".join(map(str, cpus)),
            "cpuinfo_min_freq": 300000,
            "scaling_min_freq": 300000,
            "cpuinfo_max_freq": cluster.max_khz,
            "scaling_max_freq": cluster.max_khz,
            "scaling_cur_freq": cluster.max_khz,
            "scaling_governor": "schedutil",
            "scaling_available_governors": "powersave performance schedutil",
        }
        files |= {f"sys/devices/system/cpu/cpufreq/policy{first}/{name}": text for name, text in policy.items()}
        for cpu in cpus:
            files[f"sys/devices/system/cpu/cpu{cpu}/cpufreq"] = Path(f"../cpufreq/policy{first}")
            files[f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity"] = cluster.capacity
            files[f"sys/devices/system/cpu/cpu{cpu}/online"] = 1
            cpuinfo += (
                f"processor\t: {cpu}\nFeatures\t: {model.features}\nCPU implementer\t: {cluster.implementer:#x}\n"
                f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {cluster.part:#x}\nCPU revision\t: 0\n\n"
            )
        first += cluster.cores
    return files | {"proc/cpuinfo": f"{cpuinfo}Hardware\t: {model.soc}"}


def properties(cpu: str, number: int) -> dict[str, str]:
    return {
        "ro.product.manufacturer": "Virtual",
        "ro.product.model": f"Virtual {cpu}",
        "ro.product.cpu.abi": "arm64-v8a",
        "ro.product.cpu.abilist": "arm64-v8a,armeabi-v7a,armeabi",
        "ro.soc.model": MODELS[cpu].soc,
        "ro.build.version.release": "14",
        "ro.build.version.sdk": "34",
        "ro.serialno": f"VIRTUAL{number:04}",
        "ro.boot.qemu": "1",
    }


def programs() -> dict[str, object]:
    tools = subprocess.run(["/usr/bin/toybox"], capture_output=True, text=True, check=True).stdout.split()
    return {
        **{f"system/bin/{tool}": Path("/usr/bin/toybox") for tool in [*tools, "toybox"] if tool != "su"},
        # Android's toybox has these, and Debian's does not.
        **{f"system/bin/{tool}": Path("/usr/bin", tool) for tool in ("dd", "diff", "expr", "gzip", "tr")},
        "system/bin/sh": Path("/usr/bin/mksh"),
        "bin": Path("system/bin"),
        "lib": Path("usr/lib"),
        "lib64": Path("usr/lib64"),
        "sdcard": Path("storage/emulated/0"),
    }


def write_image(root: Path, cpu: str, number: int, shape: Shape) -> None:
    """Fills `root`. What it puts in proc/ is to be mounted over the real files."""
    props = {f"data/system/props/{name}": value for name, value in (properties(cpu, number) | shape.props).items()}
    for name, content in (programs() | COMMON_FILES | cpu_files(MODELS[cpu]) | props).items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(f"{content}\n")
    for folder in ("usr", "dev", "apex", "data/app", "storage/emulated/0"):
        (root / folder).mkdir(parents=True)
    add_files(Path(__file__).parent / "bin", root / "system/bin")
    for overlay in shape.overlays:
        add_files(overlay, root)
    for path in (root / "sys").rglob("*"):
        if path.is_file() and not shape.rooted:
            path.chmod(0o444)


def add_files(source: Path, target: Path) -> None:
    """Goes through links to folders, such as cpufreq, but replaces links to files, such as toybox's."""
    for path in source.iterdir():
        if path.is_dir():
            (target / path.name).mkdir(exist_ok=True)
            add_files(path, target / path.name)
        else:
            (target / path.name).unlink(missing_ok=True)
            shutil.copy(path, target)
