"""Jobs in pandas.

    frames.py join ROWS      waits for work, and then joins two tables on a key that repeats
    frames.py leak MIB       keeps MIB a second for ever, under temporaries ten times as large
    frames.py window MIB     does the same work for a minute, and keeps only the latest results
    frames.py report ROWS    groups, sorts and joins a table, without a pause
"""

import sys
import time

import numpy as np
import pandas as pd

ROWS_PER_MIB = (1 << 20) // 8


def join(rows: int) -> None:
    orders = pd.DataFrame({"shop": np.arange(rows) % 4, "price": np.ones(rows)})
    visits = pd.DataFrame({"shop": np.arange(rows) % 4, "length": np.ones(rows)})
    time.sleep(12)
    print(len(orders.merge(visits, on="shop")))


def summarise(mebibytes: int) -> pd.DataFrame:
    readings = np.ones(10 * mebibytes * ROWS_PER_MIB)
    time.sleep(1)
    return pd.DataFrame({"reading": readings[::10].copy()})


def leak(mebibytes: int) -> None:
    results = []
    while True:
        results.append(summarise(mebibytes))
        time.sleep(1.3)


def window(mebibytes: int) -> None:
    results: list[pd.DataFrame] = []
    for _ in range(26):
        results = results[-3:] + [summarise(mebibytes)]
        time.sleep(1.3)


def report(rows: int) -> None:
    random = np.random.default_rng(1)
    orders = pd.DataFrame({"shop": random.integers(0, 5000, rows), "price": random.random(rows)})
    means = orders.groupby("shop").mean().add_prefix("mean_")
    joined = orders.merge(means, on="shop").sort_values("price")
    print(len(joined[joined["price"] > joined["mean_price"]]["shop"].astype(str).unique()))


if __name__ == "__main__":
    jobs = {"join": join, "leak": leak, "window": window, "report": report}
    jobs[sys.argv[1]](int(sys.argv[2]))
