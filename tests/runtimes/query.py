"""Waits for a library that works in threads of its own: query.py LIBRARY."""

import ctypes
import sys
import time


def report(library: ctypes.CDLL) -> None:
    time.sleep(1)
    library.run_query()  # waits


report(ctypes.CDLL(sys.argv[1]))
