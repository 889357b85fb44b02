"""Jobs for libraries of data. The first argument names one. ADVISED has a setting that
oomwhy gave.
"""

import argparse
import os
import time
from typing import Any

ADVISED = os.environ.get("ADVISED")
TABLE = "/disk/.table.parquet"


def network() -> Any:
    from torch import nn

    return nn.Sequential(nn.Linear(8, 2048), nn.Tanh(), nn.Linear(2048, 1))


def train(options: argparse.Namespace) -> None:
    import torch

    model, losses = network(), []
    for _ in range(options.steps):
        loss = model(torch.ones(options.batch_size, 8)).mean()
        losses.append(loss if options.steps > 10 else loss.item())


def validate(options: argparse.Namespace) -> None:
    import torch

    model = network()
    print(len([model(torch.ones(options.batch_size, 8)) for _ in range(options.steps)]))


def gather(_: argparse.Namespace) -> None:
    import numpy
    from mpi4py import MPI

    part = numpy.ones(5 << 20)
    time.sleep(8)
    whole = numpy.empty((4, len(part))) if MPI.COMM_WORLD.rank == 0 else None
    MPI.COMM_WORLD.Gather(part, whole)  # gathers
    MPI.COMM_WORLD.Barrier()


def load(_: argparse.Namespace) -> None:
    import numpy
    from mpi4py import MPI

    grid = numpy.load("/disk/.grid.npy")
    MPI.COMM_WORLD.Barrier()
    print(grid[MPI.COMM_WORLD.rank])


def tile(mebibytes: int, pause: float = 0.02) -> bytes:
    strips = []
    for _ in range(mebibytes):
        strips.append(os.urandom(1 << 10) * (1 << 10))
        time.sleep(pause)
    return b"".join(strips)


def tile_size(mebibytes: int) -> int:
    return len(tile(mebibytes))


def parallel(_: argparse.Namespace) -> None:
    from joblib import Parallel, delayed

    print(Parallel(n_jobs=int(ADVISED or 4))(delayed(tile_size)(40) for _ in range(4)))


def query(_: argparse.Namespace) -> None:
    import duckdb

    settings = {"memory_limit": ADVISED or "2GB", "temp_directory": "/disk/spilled"}
    database = duckdb.connect(config=settings)
    time.sleep(2)
    groups = "SELECT hash(i), count(*), max(i) FROM range(12000000) numbers(i) GROUP BY 1"
    print(database.execute(f"FROM ({groups}) SELECT count(*)").fetchall())


def on_dask(workers: int, memory_limit: str, mebibytes: int, tiles: int) -> None:
    import dask
    from distributed import Client, as_completed

    dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with Client(n_workers=workers, threads_per_worker=1, memory_limit=ADVISED or memory_limit,
                dashboard_address=None, local_directory="/disk/dask") as client:
        futures = client.map(tile, [mebibytes] * tiles, pure=False)
        if any(future.status == "error" for future in as_completed(futures)):
            # Closing the client at once could keep the nanny from replacing its worker.
            client.wait_for_workers(1)
            raise SystemExit("a worker died")
        print(client.gather(client.map(len, futures)))


def spill(_: argparse.Namespace) -> None:
    on_dask(2, "3GB", 8, 70)


def large_task(_: argparse.Namespace) -> None:
    on_dask(1, "200MB", 150, 1)


def write_inputs(_: argparse.Namespace) -> None:
    import numpy
    import polars

    numpy.save("/disk/.grid.npy", numpy.ones(12 << 20))
    columns = {f"c{index}": numpy.zeros(2 << 20) for index in range(24)}
    polars.DataFrame(columns).write_parquet(TABLE)


def read_polars(_: argparse.Namespace) -> None:
    import polars

    print(polars.read_parquet(TABLE)["c0"].sum())


def read_arrow(_: argparse.Namespace) -> None:
    from pyarrow import parquet

    print(parquet.read_table(TABLE).num_rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("job")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=2)
    arguments = parser.parse_args()
    globals()[arguments.job](arguments)
