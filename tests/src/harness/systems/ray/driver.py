"""A Ray job that takes orders, one JSON array a line, and writes each answer to a file."""

import fcntl
import json
import os
import time
import traceback
from pathlib import Path
from typing import Any, Callable

import ray

MIB = 1 << 20


def filled(mebibytes: int) -> bytes:
    return b"x" * (mebibytes * MIB)


def used_share() -> float:
    """Of the container's limit, without page cache."""
    cgroup = Path("/sys/fs/cgroup")
    lines = (cgroup / "memory.stat").read_text().splitlines()
    stat = {key: int(value) for key, value in map(str.split, lines)}
    usage = int((cgroup / "memory.current").read_text())
    cache = stat["active_file"] + stat["inactive_file"] + stat["slab_reclaimable"]
    return (usage - cache) / int((cgroup / "memory.max").read_text())


class ConsumerActor:
    def __init__(self) -> None:
        self.held: list[bytes] = []

    def identity(self) -> dict[str, Any]:
        context = ray.get_runtime_context()
        return {
            "actor_id": context.get_actor_id(),
            "job_id": context.get_job_id(),
            "worker_id": context.get_worker_id(),
            "node_id": context.get_node_id(),
            "pid": os.getpid(),
        }

    def grow(self, share: float, pause: float, stays: bool) -> None:
        """With `stays` it keeps the container at that share for ever."""
        while (has_room := used_share() < share) or stays:
            if has_room:
                self.held.append(filled(8))
            time.sleep(pause)


def load(mebibytes: int, together: int) -> None:
    """Waits for `together` tasks to have started, and then takes its memory in turn."""
    Path(f"/mnt/started/{os.getpid()}").touch()
    while len(os.listdir("/mnt/started")) < together:
        time.sleep(0.2)
    with open("/mnt/turn", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        held = filled(mebibytes)
    time.sleep(4 * together + 4)
    del held


def sleep() -> None:
    Path("/mnt/started/sleeper").touch()
    time.sleep(3600)


def outcome(references: Any) -> str:
    """The name of the first error, or `done`. Its traceback is left in /mnt/error."""
    try:
        ray.get(references)
    except ray.exceptions.RayError as error:
        Path("/mnt/error").write_text(traceback.format_exc())
        return type(error).__name__
    return "done"


def forget_started() -> None:
    os.makedirs("/mnt/started", exist_ok=True)
    for name in os.listdir("/mnt/started"):
        os.remove(f"/mnt/started/{name}")


class Driver:
    def __init__(self) -> None:
        self.actor: Any = None

    def job_id(self) -> Any:
        return ray.get_runtime_context().get_job_id()

    def make_actor(self, name: str) -> Any:
        self.actor = ray.remote(ConsumerActor).options(name=name).remote()
        identity = ray.get(self.actor.identity.remote())
        assert identity["actor_id"] == self.actor._actor_id.hex()
        return identity

    def grow(self, share: float, pause: float, stays: bool = False) -> str:
        return outcome(self.actor.grow.remote(share, pause, stays))

    def kill_actor(self) -> None:
        ray.kill(self.actor)

    def load(self, mebibytes: int, together: int, annotation: dict[str, int]) -> str:
        forget_started()
        task = ray.remote(max_retries=0, **annotation)(load)
        references = [task.remote(mebibytes, together) for _ in range(4)]
        ray.wait(references, num_returns=len(references))
        return outcome(references)

    def cancel_by_force(self) -> str:
        forget_started()
        reference = ray.remote(max_retries=0)(sleep).remote()
        while not os.listdir("/mnt/started"):
            time.sleep(0.2)
        ray.cancel(reference, force=True)
        return outcome(reference)

    def end_job(self) -> None:
        ray.shutdown()


def main() -> None:
    ray.init(address="127.0.0.1:6379", _temp_dir="/mnt/moved", log_to_driver=False)
    driver = Driver()
    # Open for writing too, so that it never ends.
    with os.fdopen(os.open("/mnt/orders", os.O_RDWR)) as orders:
        for line in orders:
            name, *arguments = json.loads(line)
            order: Callable[..., Any] = getattr(driver, name)
            Path("/mnt/answers").write_text(json.dumps(order(*arguments)))
            if not ray.is_initialized():
                return


if __name__ == "__main__":
    main()
