"""Starts virtual phones and a command inside namespaces that end with that command.

adbd gives a shell to anyone who connects. It runs only here: in a network namespace that has no way out, and under
a seccomp filter that denies vsock, which a network namespace does not confine.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from phone import kernel
from phone.image import Shape, write_image

TOOLS = (Path(__file__).resolve().parents[2] / "build/deps/virtual-phone").resolve()
CANNOT_RUN, FAILED = 77, 125
PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
AARCH64_ELF = r"\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"
AARCH64_MASK = r"\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff"


def serial(number: int) -> str:
    return f"10.77.{number}.2:5555"


def give_up(error: Exception) -> int:
    print(f"The virtual phone cannot run here: {error}", file=sys.stderr)
    return CANNOT_RUN


def fork(body: Callable[[], int]) -> int:
    if (child := os.fork()) != 0:
        return child
    try:
        os._exit(body())
    except Exception as error:
        print(f"The virtual phone failed to start: {error}", file=sys.stderr)
        os._exit(FAILED)


def execute(argv: list[str], environment: dict[str, str]) -> NoReturn:
    signal.pthread_sigmask(signal.SIG_SETMASK, set())
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        os._exit(127)


def supervise(child: int) -> int:
    """Passes signals on, reaps orphans, and returns the child's exit code as a shell would."""
    from_terminal = 128
    while True:
        arrived = signal.sigwaitinfo(PASSED_ON | {signal.SIGCHLD})
        if arrived.si_signo in PASSED_ON and not os.isatty(0):
            os.killpg(child, arrived.si_signo)
        elif arrived.si_signo in PASSED_ON and arrived.si_code != from_terminal:
            os.kill(child, arrived.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != 0:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def leave_process_group() -> None:
    """So that a signal to the group arrives once, passed on. On a terminal the command has to stay in front."""
    if not os.isatty(0):
        os.setpgid(0, 0)


def configure_network(*commands: str) -> None:
    subprocess.run(["/usr/bin/ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def boot(root: Path, cpu: str, shape: Shape) -> NoReturn:
    """As the phone's first process."""
    kernel.mount(root, root, kernel.BIND | kernel.RECURSIVE)
    kernel.bind_read_only(Path("/usr"), root / "usr")
    kernel.bind_read_only(TOOLS, root / "apex")
    kernel.mount("/dev", root / "dev", kernel.BIND | kernel.RECURSIVE)
    covers = {path.name: os.open(path, os.O_PATH) for path in (root / "proc").iterdir() if path.is_file()}
    kernel.mount("proc", root / "proc")
    for name, descriptor in covers.items():
        kernel.mount(root / f"proc/self/fd/{descriptor}", root / "proc" / name, kernel.BIND)
    kernel.deny_vsock()
    kernel.pivot_root(root)
    kernel.become_user(0 if shape.rooted else 2000)
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    environment = {"PATH": "/system/bin", "ADBD_PORT": "5555", "QEMU_CPU": cpu, "LD_LIBRARY_PATH": "/apex/lib"}
    execute(["/system/bin/sh", "-c", "/apex/libexec/adbd & wait"], environment)


def start_phone(number: int, cpu: str, shape: Shape) -> None:
    root = TOOLS / "run" / str(number)
    (root / "data/local/tmp").mkdir(parents=True)
    kernel.mount("tmpfs", root / "data/local/tmp", options=f"size={shape.storage}")
    write_image(root, cpu, number, shape)

    def isolate() -> int:
        os.setsid()
        os.closerange(3, 256)
        kernel.unshare(kernel.NEW_NETWORK | kernel.NEW_MOUNTS)
        configure_network(
            f"link add usb0 type veth peer name phone{number} netns 1",
            f"address add 10.77.{number}.2/24 dev usb0",
            "link set usb0 up",
            "link set lo up",
        )
        kernel.unshare(kernel.NEW_PIDS)
        fork(partial(boot, root, cpu, shape))
        return 0

    if os.waitpid(fork(isolate), 0)[1] != 0:
        raise OSError("its network could not be made")
    configure_network(f"address add 10.77.{number}.1/24 dev phone{number}", f"link set phone{number} up")


def plug_in(number: int, environment: dict[str, str]) -> None:
    # The server that this starts keeps its key and its log away from the user's.
    private = environment | {"HOME": str(TOOLS / "home"), "TMPDIR": str(TOOLS / "run")}
    adb = partial(subprocess.run, env=private, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    deadline = time.monotonic() + 60
    while "connected to" not in (reply := adb(["adb", "connect", serial(number)])).stdout:
        if time.monotonic() > deadline:
            raise OSError(f"adb did not connect: {reply.stdout + reply.stderr}")
        time.sleep(0.05)


def command_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ADB_", "ANDROID_"))}
    return inherited | {
        "PATH": f"{TOOLS / 'bin'}:{os.environ.get('PATH', os.defpath)}",
        "ANDROID_ADB_SERVER_PORT": "5137",
        "ADB_MDNS": "0",
        "ADB_USB": "0",
        "ADB_EMU": "0",
        "PHONE_SERIAL": serial(1),
        "PHONE_ROOT": str(TOOLS / "run/1"),
    }


def init(cpus: list[str], shape: Shape, command: list[str]) -> int:
    """The namespace's first process. When it ends, the kernel kills the phones and the adb server."""
    kernel.die_with_parent()
    leave_process_group()
    formats = Path("/proc/sys/fs/binfmt_misc")
    try:
        kernel.mount("none", "/", kernel.PRIVATE | kernel.RECURSIVE)
        kernel.mount("proc", "/proc")
        kernel.mount("binfmt_misc", formats)
    except OSError as error:
        return give_up(error)
    kernel.mount("tmpfs", TOOLS / "run")
    (formats / "register").write_text(f"|aarch64|M||{AARCH64_ELF}|{AARCH64_MASK}|{TOOLS}/libexec/qemu-aarch64|FP")
    configure_network("link set lo up")
    environment = command_environment()
    for number, cpu in enumerate(cpus, 1):
        start_phone(number, cpu, shape)
    for number in range(1, len(cpus) + 1):
        plug_in(number, environment)

    def start_command() -> NoReturn:
        leave_process_group()
        execute(command, environment)

    return supervise(fork(start_command))


def run_with_phones(cpus: list[str], shape: Shape, command: list[str]) -> int:
    try:
        if not TOOLS.exists():
            raise OSError("its programs are missing. Run `scripts/setup test`.")
        if os.uname().machine != "x86_64":
            raise OSError("it needs an x86-64 machine.")
        kernel.become_user(0)
        kernel.unshare(kernel.NEW_NETWORK | kernel.NEW_MOUNTS | kernel.NEW_PIDS)
    except OSError as error:
        return give_up(error)
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON | {signal.SIGCHLD})
    return supervise(fork(partial(init, cpus, shape, command)))
