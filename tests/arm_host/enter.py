"""enter.py FOLDER COMMAND...: runs a command in the arm64 Debian, as an Arm host would.

The cross-built checkout is /armdyno there, and FOLDER is the working folder, /work. QEMU runs every program, through a
binfmt_misc of this command's own user namespace. There is no network, and all that the command starts ends with it.
"""

import os
import sys
from pathlib import Path

from phone import kernel
from phone.rig import AARCH64_ELF, AARCH64_MASK, TOOLS, configure_network

BUILD = Path(__file__).resolve().parents[2] / "build"


def enter(folder: Path, command: list[str]) -> None:
    root = BUILD / "arm-host/root"
    kernel.die_with_parent()
    kernel.mount("none", "/", kernel.PRIVATE | kernel.RECURSIVE)
    configure_network("link set lo up")
    deps = (BUILD / "arm-host/armdyno/build/deps").readlink()
    binds = {Path("/armdyno"): BUILD / "arm-host/armdyno", Path("/work"): folder}
    binds |= {same: same for same in (Path("/dev"), Path("/sys"), deps)}
    for inside, outside in binds.items():
        target = root / inside.relative_to("/")
        target.mkdir(parents=True, exist_ok=True)
        kernel.mount(outside, target, kernel.BIND | kernel.RECURSIVE)
    kernel.mount("proc", root / "proc")
    formats = root / "proc/sys/fs/binfmt_misc"
    kernel.mount("binfmt_misc", formats)
    (formats / "register").write_text(f"|aarch64|M||{AARCH64_ELF}|{AARCH64_MASK}|{TOOLS}/libexec/qemu-aarch64|FP")
    os.chroot(root)
    os.chdir("/work")
    os.execve("/usr/bin/env", ["env", *command], {"PATH": "/usr/bin:/bin", "HOME": "/work", "ARMDYNO_THREADS": "1"})


if __name__ == "__main__":
    kernel.become_user(0)
    kernel.unshare(kernel.NEW_NETWORK | kernel.NEW_MOUNTS | kernel.NEW_PIDS)
    if (child := os.fork()) == 0:
        enter(Path(sys.argv[1]).resolve(), sys.argv[2:])
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
