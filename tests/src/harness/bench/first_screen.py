"""Starts `oomwhy top` in a terminal of 80 by 24.

Prints the workloads on its first screen, the seconds until then, and its peak RSS in MiB once it
has run for a while.
"""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

RUN_SECONDS = 20


def main() -> None:
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    started = time.monotonic()
    top = subprocess.Popen(["oomwhy", "top"], stdin=slave, stdout=slave, stderr=slave)
    drawn = b""
    # The keys are on the last line.
    while b"quit" not in drawn:
        assert select.select([master], [], [], RUN_SECONDS)[0], drawn
        drawn += os.read(master, 65536)
    seconds = time.monotonic() - started

    while time.monotonic() < started + RUN_SECONDS:
        if select.select([master], [], [], 1)[0]:
            os.read(master, 65536)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{top.pid}/status").read_text())
    top.terminate()
    top.wait()
    workloads = re.search(rb"(\d+) workloads", re.sub(rb"\x1b\[[?\d;]*\w", b"", drawn))
    assert peak and workloads, drawn
    print(int(workloads[1]), seconds, int(peak[1]) / 1024)


if __name__ == "__main__":
    main()
