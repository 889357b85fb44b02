"""batch.py map|read FILE PASSES rereads a file, as a job with an index does."""

import mmap
import sys
import time

STEP = 4096
CHUNK = 1 << 20


def by_mapping(path: str, passes: int) -> None:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        for _ in range(passes):
            sum(pages[::STEP])
            time.sleep(0.1)


def by_reading(path: str, passes: int) -> None:
    chunk = bytearray(CHUNK)
    for _ in range(passes):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(chunk):
                pass
        time.sleep(0.1)


if __name__ == "__main__":
    {"map": by_mapping, "read": by_reading}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
