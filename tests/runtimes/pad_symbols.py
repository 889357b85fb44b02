"""pad_symbols.py PROGRAM COPY writes a copy with two million symbols ahead of its own."""

import struct
import sys
from pathlib import Path

SYMBOLS = 2_000_000
SECTION_HEADER_BYTES = 64
SYMBOL_TABLE = 2
GLOBAL_FUNCTION = 0x12


def padded(program: bytes) -> bytearray:
    (first_header,) = struct.unpack_from("<Q", program, 40)
    headers = range(first_header, len(program), SECTION_HEADER_BYTES)
    header = next(at for at in headers if program[at + 4] == SYMBOL_TABLE)
    start, size = struct.unpack_from("<QQ", program, header + 24)
    elsewhere = struct.pack("<IBBHQQ", 1, GLOBAL_FUNCTION, 0, 1, 1 << 40, 16)
    table = elsewhere * (SYMBOLS - size // len(elsewhere)) + program[start:start + size]
    copy = bytearray(program + table)
    struct.pack_into("<QQ", copy, header + 24, len(program), len(table))
    return copy


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(padded(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).chmod(0o755)
