"""Drives `oomwhy top` in a pseudo-terminal of 80 by 24, as a person would.

drive  presses keys, and checks each screen and that the terminal is given back
leak   is the workload that it looks at
"""

import codecs
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time

COLUMNS, LINES = 80, 24
PATIENCE_SECONDS = 60
TOKEN = re.compile(r"\x1b\[([?\d;]*)([a-zA-Z])|([^\x1b])")


class Terminal:
    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", LINES, COLUMNS, 0, 0))
        self.settings = termios.tcgetattr(self.slave)
        self.decoder = codecs.getincrementaldecoder("utf-8")()
        self.unread = ""
        self.cells: dict[tuple[int, int], str] = {}
        self.line, self.column = 1, 1
        self.modes = {"?1049": False, "?25": True}
        self.top = subprocess.Popen(
            ["oomwhy", "top"], stdin=self.slave, stdout=self.slave, stderr=self.slave
        )

    def read(self) -> None:
        while select.select([self.master], [], [], 0.2)[0]:
            self.unread += self.decoder.decode(os.read(self.master, 65536))
            while token := TOKEN.match(self.unread):
                self.unread = self.unread[token.end():]
                self.take(*token.groups(""))

    def take(self, numbers: str, command: str, character: str) -> None:
        if command == "H":
            self.line, self.column = map(int, numbers.split(";"))
        elif command == "J":
            self.cells.clear()
        elif command in ("h", "l"):
            self.modes[numbers] = command == "h"
        elif character:
            self.cells[self.line, self.column] = character
            self.column += 1

    def screen(self) -> str:
        assert all(line <= LINES and column <= COLUMNS for line, column in self.cells)
        lines = (
            "".join(self.cells.get((line, column), " ") for column in range(1, COLUMNS + 1))
            for line in range(1, LINES + 1)
        )
        return "\n".join(line.rstrip() for line in lines)

    def expect(self, keys: str, pattern: str) -> None:
        os.write(self.master, keys.encode())
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern, self.screen()):
            assert time.monotonic() < deadline, f"no {pattern} in\n{self.screen()}"
            self.read()

    def assert_restored(self) -> None:
        self.read()
        assert termios.tcgetattr(self.slave) == self.settings
        assert self.modes == {"?1049": False, "?25": True}, self.modes


def drive() -> None:
    terminal = Terminal()
    terminal.expect("", r"KILLS\nleak.service .* \+\S+/s +\d+ \w+ .*\nfull.service .*\nroomy")
    assert termios.tcgetattr(terminal.slave) != terminal.settings
    print(terminal.screen().replace("\n\n", ""))
    terminal.expect("\r", r"MiB heap[\s\S]*python3 terminal.py leak")
    terminal.expect("", r"CODE that first touched .*\n +\d+%  leak \(terminal.py:\d+\)")
    print(terminal.screen().replace("\n\n", ""))
    terminal.expect("?", "Sort by the next column")
    terminal.expect(" ", "COMMAND")
    terminal.expect("\x1b", "Enter details")
    terminal.expect("ss", r"KILLS\nroomy.service")
    terminal.expect("/FULL\r", r"KILLS\nfull.service .*\n\n[\s\S]*1 with")

    os.write(terminal.master, b"\x1a")
    os.waitid(os.P_PID, terminal.top.pid, os.WSTOPPED)
    terminal.assert_restored()
    terminal.cells.clear()
    terminal.top.send_signal(signal.SIGCONT)
    terminal.expect("", "full.service")
    os.write(terminal.master, b"q")
    assert terminal.top.wait(PATIENCE_SECONDS) == 0
    terminal.assert_restored()

    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        terminal = Terminal()
        terminal.expect("", "full.service")
        terminal.top.send_signal(ending)
        terminal.top.wait(PATIENCE_SECONDS)
        terminal.assert_restored()


def leak() -> None:
    kept = []
    while True:
        kept.append(b"x" * (256 << 10))
        time.sleep(0.25)


if __name__ == "__main__":
    {"drive": drive, "leak": leak}[sys.argv[1]]()
