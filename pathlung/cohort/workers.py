"""Run jobs in other processes, here or on a Dask cluster, so that a death costs one job."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, closing
from typing import Any

import psutil

from pathlung.compute.threads import available_cores
from pathlung.errors import PathlungError

# A scan of 512x512x1000 with its pictures fits in this.
WORKER_BYTES = 2.5e9
_CGROUP_LIMIT = "/sys/fs/cgroup/memory.max"


def default_workers() -> int:
    memory = psutil.virtual_memory().available
    # In a container or a SLURM job, the limit is lower than what the machine has free.
    if os.path.exists(_CGROUP_LIMIT):
        with open(_CGROUP_LIMIT) as file:
            limit = file.read().strip()
        memory = min(memory, int(limit)) if limit.isdigit() else memory
    return max(1, min(available_cores(), int(memory / WORKER_BYTES)))


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalWorkers:
    """A pool of one for each worker, because a death breaks every job in its pool."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.threads = max(1, available_cores() // count)
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def executor(self, slot: int) -> Executor:
        if slot not in self._pools:
            context = multiprocessing.get_context("spawn")
            self._pools[slot] = ProcessPoolExecutor(1, context, _start_worker)
        return self._pools[slot]

    def replace(self, slot: int) -> None:
        self._pools.pop(slot).shutdown()

    def close(self) -> None:
        for pool in self._pools.values():
            for process in list((pool._processes or {}).values()):
                process.kill()
            pool.shutdown(cancel_futures=True)


class DaskWorkers:
    """A client only: it opens no port. Dask itself reruns the jobs of a worker that dies."""

    threads = 1

    def __init__(self, address: str, most: int | None) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise PathlungError(
                "--scheduler needs Dask: install pathlung's `dask` extra"
            ) from error
        try:
            self._client = Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise PathlungError(f"cannot reach a Dask scheduler at {address} ({error})") from error
        self._most = most

    @property
    def count(self) -> int:
        """Twice what the cluster can run now, so that a growing cluster finds work waiting."""
        try:
            return self._most or 2 * max(sum(self._client.nthreads().values()), 1)
        except (OSError, RuntimeError) as error:
            raise PathlungError("lost the Dask scheduler; run again to continue") from error

    def executor(self, slot: int) -> Executor:
        return self._client.get_executor(pure=False)

    def replace(self, slot: int) -> None:
        pass

    def close(self) -> None:
        self._client.close()


Workers = LocalWorkers | DaskWorkers


def open_workers(
    jobs: int, most: int | None, scheduler: str | None
) -> AbstractContextManager[Workers]:
    if scheduler:
        return closing(DaskWorkers(scheduler, most))
    return closing(LocalWorkers(max(1, min(most or default_workers(), jobs))))


def _submit(workers: Workers, slot: int, job: Callable[[int], Any]) -> Future[Any]:
    try:
        return workers.executor(slot).submit(job, workers.threads)
    except BrokenProcessPool:  # It died since its last job.
        workers.replace(slot)
        return workers.executor(slot).submit(job, workers.threads)


def run_jobs(
    workers: Workers, jobs: Sequence[Callable[[int], Any]], warm_up: Callable[[int], Any]
) -> Iterator[tuple[int, Any]]:
    """Yield each job's index and its result, or the exception that ended it, as they finish.

    A job gets its number of threads. One worker runs `warm_up` first, so that one compiles.
    """
    if jobs:
        wait([_submit(workers, 0, warm_up)])
    waiting = deque(range(len(jobs)))
    running: dict[Future[Any], tuple[int, int]] = {}
    while waiting or running:
        busy = {slot for slot, _ in running.values()}
        for slot in range(workers.count):
            if waiting and slot not in busy:
                index = waiting.popleft()
                running[_submit(workers, slot, jobs[index])] = slot, index
        for future in wait(running, 5, FIRST_COMPLETED).done:
            index = running.pop(future)[1]
            yield (
                index,
                PathlungError("cancelled")
                if future.cancelled()
                else future.exception() or future.result(),
            )


def explain(error: BaseException) -> str:
    if isinstance(error, PathlungError):
        return str(error)
    if isinstance(error, BrokenProcessPool | MemoryError) or type(error).__name__ == "KilledWorker":
        return "its worker was killed or ran out of memory; run again, with fewer --jobs if need be"
    return f"internal error ({type(error).__name__}: {error}); please report it"
