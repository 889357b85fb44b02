"""Jobs that run out of memory at known lines: sites.py JOB. Each such line ends in its name."""

from __future__ import annotations

import mmap
import os
import sys
import threading
import time

MIB = 1 << 20
kept: list[object] = []


def records(mebibytes: int) -> None:
    for _ in range(mebibytes * 512):
        kept.append(bytes(1) * 2000)  # records


def größe(mebibytes: int) -> None:
    kept.append(bytearray(b"x") * (mebibytes * MIB))  # buffers


def mixed() -> None:
    """Seven parts to three, beside a temporary that goes back to the kernel."""
    while True:
        bytearray(b"x") * (33 * MIB)
        records(14)
        größe(6)


def threaded() -> None:
    threading.Thread(target=mixed).start()


def in_a_thread() -> None:
    def work() -> None:
        while True:
            records(7)
            größe(3)

    threading.Thread(target=work).start()


def forked() -> None:
    """The parent has a quarter, and its worker is killed."""
    größe(32)
    if os.fork() == 0:
        records(999)
    os.wait()


def huge_pages() -> None:
    while True:
        area = mmap.mmap(-1, 14 * MIB, flags=mmap.MAP_PRIVATE)
        area.madvise(mmap.MADV_HUGEPAGE)
        area[::4096] = bytes(14 * 256)  # huge
        kept.append(area)
        records(6)


def moved() -> None:
    """The kernel moves the first 80 MiB to other pages."""
    records(80)
    with open("/proc/sys/vm/compact_memory", "w") as knob:
        knob.write("1")
    while True:
        größe(1)


def spilled() -> None:
    """Seven parts in a file in memory to three on the heap, beside files that are deleted."""
    block = b"x" * MIB
    with open("/dev/shm/spill", "wb", buffering=0) as spill:
        while True:
            with open(os.memfd_create("scratch"), "wb", buffering=0) as scratch:
                scratch.writelines([block, block])
            for _ in range(7):
                spill.write(block)  # spill
            records(3)


def idle() -> None:
    records(12)
    größe(6)
    time.sleep(1e6)


def slow_leak() -> None:
    """What it loads at first stays larger than what it leaks."""
    größe(70)
    time.sleep(60)
    while True:
        records(1)
        time.sleep(3)


def brief_peak() -> None:
    records(60)
    time.sleep(1)
    kept.clear()
    größe(10)
    time.sleep(1)


def late() -> None:
    """It takes 90 MiB, says so, and goes on once /tmp/go exists."""
    größe(90)
    print("ready", flush=True)
    while not os.path.exists("/tmp/go"):
        time.sleep(5)
    records(999)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
