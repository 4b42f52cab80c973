"""Times `armdyno doctor` on APKs, beside the check done by hand: unzip, disassemble and count `sdot`."""

import argparse
import random
import tempfile
import zipfile
from pathlib import Path

from harness import medians_in_turn, outcome, print_table, time_command
from support.ggml_builds import DOTPROD, kernel_library, write_apk
from support.project import ARMDYNO, BUILDS

TARGET_S = 2.0
LARGE_BYTES = 200_000_000
# This is given the right library, and still learns nothing about the optimization level.
BY_HAND = 'cd "$(mktemp -d -p "$2")" && unzip -q "$1" "lib/*" && llvm-objdump-22 -d lib/*/libggml-cpu.so | grep -c sdot'


def write_apks(folder: Path) -> dict[str, Path]:
    """Each has an unoptimized ggml, which doctor has to find."""
    names = ["small", "200 MB, mostly a model", "200 MB, all native code"]
    small, assets, code = (
        write_apk(folder / f"{index}.apk", {"libggml-cpu.so": kernel_library("-O0", DOTPROD)}) for index in range(3)
    )
    program = (BUILDS / "arm64-i8mm-kleidiai" / "llama-server").read_bytes()
    with zipfile.ZipFile(assets, "a") as archive:
        archive.writestr("lib/arm64-v8a/libengine.so", program, zipfile.ZIP_DEFLATED, 1)
        for index in range(5000):
            archive.writestr(f"res/{index}.xml", bytes(1000))
        archive.writestr("assets/model.gguf", random.Random(1).randbytes(LARGE_BYTES - assets.stat().st_size))
    with zipfile.ZipFile(code, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        while code.stat().st_size < LARGE_BYTES:
            archive.writestr(f"lib/arm64-v8a/lib{len(archive.filelist)}.so", program)
    return dict(zip(names, (small, assets, code), strict=True))


def measure(name: str, apk: Path, rounds: int) -> list[object]:
    def ours() -> float:
        return time_command([ARMDYNO, "doctor", apk, "--fail-on", "error"], expect=1).wall_s

    def by_hand() -> float:
        with tempfile.TemporaryDirectory() as scratch:
            return time_command(["sh", "-c", BY_HAND, "sh", apk, scratch]).wall_s

    ours_s, peer_s = medians_in_turn([ours, by_hand], rounds)
    ratio = f"{peer_s / ours_s:.1f}x"
    return [name, f"{ours_s:.2f}", f"{peer_s:.2f}", ratio, f"under {TARGET_S:.0f} s: {outcome(ours_s < TARGET_S)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, apk, rounds) for name, apk in write_apks(Path(folder)).items()]
    print_table("doctor on an APK", ["APK", "armdyno, s", "unzip and llvm-objdump, s", "Speed-up", "Target"], rows)


if __name__ == "__main__":
    main()
