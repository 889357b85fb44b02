"""Pools of processes, and memory that is refused. Each takes a size in MiB.

    pool         each worker needs that much
    lookup       each worker reads an index of that size, which its parent built
    bad-input    a long-lived pool has one task that needs that much
    share        fills a block of shared memory
    allocate     allocates it at once
    probe        asks for far too much, and settles for that much
"""

import argparse
import mmap
import multiprocessing
import time
from multiprocessing.shared_memory import SharedMemory

MIB = 1 << 20
FORK = multiprocessing.get_context("fork")
INDEX: list[bytes] = []


def hold(mebibytes: int) -> int:
    block = b"x" * (mebibytes * MIB)
    time.sleep(8)
    return len(block)


def pool(mebibytes: int, workers: int) -> None:
    with FORK.Pool(workers) as processes:
        tasks = []
        for _ in range(8):
            tasks.append(processes.apply_async(hold, [mebibytes]))
            time.sleep(1)
        for task in tasks:
            task.get(timeout=70)


def read_index(_: int) -> int:
    # Counting a reference writes to the object, and so copies its page.
    total = sum(len(entry) for entry in INDEX)
    time.sleep(3)
    return total


def lookup(mebibytes: int, workers: int) -> None:
    INDEX.extend(number.to_bytes(464) for number in range(mebibytes * MIB // 512))
    time.sleep(3)
    with FORK.Pool(workers) as processes:
        processes.map_async(read_index, range(4), chunksize=1).get(timeout=20)


def bad_input(mebibytes: int, workers: int) -> None:
    with FORK.Pool(workers, maxtasksperchild=1) as processes:
        for size in [2, 1, 2, 1, 2, mebibytes]:
            processes.apply_async(hold, [size]).get(timeout=15)


def share(mebibytes: int, _: int) -> None:
    block = SharedMemory(create=True, size=mebibytes * MIB)
    for offset in range(0, block.size, mmap.PAGESIZE):
        block.buf[offset] = 1
    block.unlink()


def allocate(mebibytes: int, _: int) -> None:
    print(len(bytes(mebibytes * MIB)))


def probe(mebibytes: int, _: int) -> None:
    try:
        mmap.mmap(-1, 1 << 42, flags=mmap.MAP_PRIVATE)
    except OSError:
        hold(mebibytes)


if __name__ == "__main__":
    JOBS = {job.__name__.replace("_", "-"): job
            for job in [pool, lookup, bad_input, share, allocate, probe]}
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("mebibytes", type=int)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    JOBS[arguments.job](arguments.mebibytes, arguments.workers)
