#!/usr/bin/python3 -I
"""A hook for oomwhy that has a JVM dump its heap before it is killed.

    oomwhy trace --near-limit 80 --on-event '/usr/local/bin/heap-dump.py /var/tmp' \\
        --on-event-notify near_limit,forecast,heap_limit

It becomes the JVM's user before it touches anything of the workload's. Then it speaks HotSpot's
attach protocol as jcmd would, so it needs no JDK, and also reaches a JVM in a container.
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

ATTACH_WAIT_SECONDS = 10
WARNINGS = ("near_limit", "forecast", "heap_limit")


def status_of(pid: int) -> dict[str, list[str]]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").split("\n")
    return {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}


def become_owner(pid: int) -> None:
    status = status_of(pid)
    uid, gid = int(status["Uid"][0]), int(status["Gid"][0])
    if uid == 0:
        sys.exit(f"pid {pid} runs as root, and this hook would too: no heap dump")
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)


def can_attach(pid: int) -> bool:
    """SIGQUIT would end any other program, and a JVM that was started with -Xrs."""
    caught = int(status_of(pid)["SigCgt"][0], 16)
    is_hotspot = b"/libjvm.so" in Path(f"/proc/{pid}/maps").read_bytes()
    return is_hotspot and bool(caught >> (signal.SIGQUIT - 1) & 1)


def attach(pid: int) -> socket.socket:
    own_pid = status_of(pid)["NSpid"][-1]
    address = Path(f"/proc/{pid}/root/tmp/.java_pid{own_pid}")
    if not address.exists():
        request = address.with_name(f".attach_pid{own_pid}")
        request.touch()
        os.kill(pid, signal.SIGQUIT)
        deadline = time.monotonic() + ATTACH_WAIT_SECONDS
        while not address.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        request.unlink()
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(address))
    return connection


def main(folder: str) -> None:
    event = json.load(sys.stdin)
    consumers = event.get("victims", []) + event.get("top_consumers", [])
    jvms = [process["pid"] for process in consumers if process.get("comm") == "java"]
    if event.get("kind") not in WARNINGS or not jvms:
        return
    pid = jvms[0]
    become_owner(pid)
    if not can_attach(pid):
        sys.exit(f"pid {pid} is no JVM that can be attached to: no heap dump")
    # The JVM replaces no file, so a crash loop leaves one dump and does not fill the disk.
    path = f"{folder}/heap-{os.getuid()}.hprof"
    with attach(pid) as connection:
        connection.sendall(f"1\0dumpheap\0{path}\0-all\0\0".encode())
        answer = connection.makefile("rb").read(1000)
    print(f"heap dump of pid {pid}: {answer!r}")
    if b"Heap dump file created" not in answer:
        sys.exit(1)


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else "/var/tmp")
    except OSError as error:
        sys.exit(f"no heap dump: {error}")
