"""The Linux calls that Python 3.11 lacks. Each raises OSError on failure."""

import ctypes
import errno
import os
import signal
import socket
import struct
from pathlib import Path

NEW_MOUNTS, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, action: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot {action}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    check(libc.unshare(kinds), "make a namespace")


def become_user(user: int) -> None:
    """Enters a new user namespace as `user`. Unless that is 0, exec drops every capability."""
    outer_user, outer_group = os.geteuid(), os.getegid()
    unshare(NEW_USERS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {outer_user} 1")
    Path("/proc/self/gid_map").write_text(f"{user} {outer_group} 1")


def mount(source: Path | str, target: Path | str, flags: int = 0, options: str = "") -> None:
    """`source` is a file system's type or, with BIND, a path."""
    name = os.fsencode(source)
    check(libc.mount(name, os.fsencode(target), name, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def bind_read_only(source: Path, target: Path) -> None:
    mount(source, target, BIND | RECURSIVE)
    mount_setattr, at_recursive, read_only = 442, 0x8000, struct.pack("4Q", 1, 0, 0, 0)
    size = ctypes.c_size_t(len(read_only))
    check(libc.syscall(mount_setattr, -1, os.fsencode(target), at_recursive, read_only, size), f"protect {target}")


def pivot_root(root: Path) -> None:
    os.chdir(root)
    check(libc.pivot_root(b".", b"."), "change the root")
    detach = 2
    check(libc.umount2(b".", detach), "leave the old root")
    os.chdir("/")


def die_with_parent() -> None:
    set_parent_death_signal = 1
    check(libc.prctl(set_parent_death_signal, ctypes.c_ulong(signal.SIGKILL)), "follow the parent")


def deny_vsock() -> None:
    """For this process and all that it starts. io_uring goes too, since it can also make sockets."""
    seccomp = ctypes.CDLL("libseccomp.so.2", use_errno=True)
    allow, refuse, masked_equal = 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT, 7
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
    first_argument_is_vsock = struct.pack("IIQQ", 0, masked_equal, 0xFFFFFFFF, socket.AF_VSOCK)
    for call, conditions, condition in ((b"socket", 1, first_argument_is_vsock), (b"io_uring_setup", 0, None)):
        number = seccomp.seccomp_syscall_resolve_name(call)
        check(seccomp.seccomp_rule_add_array(rules, refuse, number, conditions, condition), "build the seccomp filter")
    check(seccomp.seccomp_load(rules), "load the seccomp filter")
