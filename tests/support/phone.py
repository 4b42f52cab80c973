"""Virtual phones for tests. tests/virtual-phone says what a phone is made of. Everything here skips the test where
the phone cannot run.

    with virtual_phone("cortex-a76", files={"sys/class/thermal/thermal_zone0/temp": "71000"}) as phone:
        phone.armdyno("devices", "--json")
        phone.shell("ls /data/local/tmp")

The phone is reached only from its own network namespace, so an HTTP client has to go through `run` or `start` too.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from phone.rig import CANNOT_RUN, serial
from support.project import ARMDYNO, ROOT, Result, run

VIRTUAL_PHONE = ROOT / "tests" / "virtual-phone"
REPORT_AND_WAIT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
RIG_VARIABLES = ("PATH", "ADB_", "ANDROID_", "PHONE_")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


class Phone:
    """A running phone. Commands run on this machine, with adb attached to it and to any phone beside it."""

    def __init__(self, rig: int, environment: Mapping[str, str], number: int = 1) -> None:
        self._rig, self._environment = rig, environment
        self._started: list[subprocess.Popen[str]] = []
        self.serial = serial(number)
        # Its files, to read or change at any time. Those in proc/ have to be rewritten in place.
        self.root = Path(f"/proc/{rig}/root{environment['PHONE_ROOT']}").with_name(str(number))

    def other(self, number: int) -> "Phone":
        """Phone 2, 3 and so on, from `others`."""
        phone = Phone(self._rig, self._environment, number)
        phone._started = self._started
        return phone

    def command(self, argv: Sequence[object], env: Mapping[str, object] | None = None) -> list[str]:
        """`argv`, made to run with the phone attached. It keeps its process id, so it can be signalled."""
        variables = {name: value for name, value in self._environment.items() if name.startswith(RIG_VARIABLES)}
        return [
            *["nsenter", f"--target={self._rig}", "--user", "--net", "--preserve-credentials", "env"],
            *[f"--unset={name}" for name in os.environ if name.startswith(RIG_VARIABLES)],
            *[f"{name}={value}" for name, value in {**variables, "PHONE_ROOT": self.root, **(env or {})}.items()],
            *map(str, argv),
        ]

    def run(self, argv: Sequence[object], *, env: Mapping[str, object] | None = None, **options: Any) -> Result:
        return run(self.command(argv, env), **options)

    def start(
        self, argv: Sequence[object], *, env: Mapping[str, object] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        """With text pipes on all three streams. It is killed, at the latest, with the phone."""
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._started.append(subprocess.Popen(self.command(argv, env), text=True, **(pipes | options)))
        return self._started[-1]

    def armdyno(self, *args: object, **options: Any) -> Result:
        return self.run([ARMDYNO, *args], **options)

    def adb(self, *args: object, **options: Any) -> Result:
        return self.run(["adb", "-s", self.serial, *args], **options)

    def shell(self, script: str, **options: Any) -> str:
        return self.adb("shell", script, **options).out

    def setting(self, key: str) -> str | None:
        """A global setting. It can be read with the cable pulled."""
        path = self.root / "data/system/settings/global" / key
        return path.read_text().strip() if path.exists() else None

    def processes(self) -> list[str]:
        """The command lines of what runs on the phone, apart from its system. It works with the cable pulled."""
        root = self.root.stat()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if os.path.samestat((process / "root").stat(), root):
                    found.append((process / "cmdline").read_text(errors="replace").replace("\0", " ").strip())
            except OSError:  # it has ended, or is another user's
                pass
        return [line for line in found if "/apex/libexec/adbd" not in line]

    def pull_cable(self) -> None:
        self.run(["adb", "disconnect", self.serial])

    def plug_in(self) -> None:
        self.run(["adb", "connect", self.serial])
        self.adb("wait-for-device")

    def end_commands(self) -> None:
        while self._started:
            with self._started.pop() as process:
                process.kill()


def write_overlay(folder: Path, files: Mapping[str, str | Path]) -> None:
    for name, content in files.items():
        path = folder / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content.resolve())
        else:
            path.write_text(content)
            path.chmod(0o755 if content.startswith("#!") else 0o644)


@contextmanager
def virtual_phone(
    cpu: str = "cortex-a76",
    *,
    files: Mapping[str, str | Path] | None = None,
    props: Mapping[str, str] | None = None,
    others: Sequence[str] = (),
    storage: str | None = None,
    rooted: bool = False,
) -> Iterator[Phone]:
    """`files` maps paths on the phone to their text (executable if it starts with #!), or to files or folders here."""
    with tempfile.TemporaryDirectory() as overlay:
        write_overlay(Path(overlay), files or {})
        argv = [str(VIRTUAL_PHONE), cpu, f"--overlay={overlay}"]
        argv += [f"--prop={name}={value}" for name, value in (props or {}).items()]
        argv += [f"--phone={other}" for other in others]
        argv += [f"--storage={storage}"] * bool(storage) + ["--rooted"] * rooted
        argv += ["--", "/usr/bin/python3", "-c", REPORT_AND_WAIT]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as rig:
            assert rig.stdout and rig.stderr
            if not (report := rig.stdout.readline()):
                complaint = rig.stderr.read().decode()
                assert rig.wait() == CANNOT_RUN, complaint
                pytest.skip(complaint)
            phone = Phone(rig.pid, json.loads(report))
            try:
                yield phone
            finally:
                phone.end_commands()
