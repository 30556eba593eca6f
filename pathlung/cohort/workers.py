"""Run jobs in other processes, here or on a Dask cluster, so that a death costs one job."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from typing import Any

from pathlung.compute.notice import compiling
from pathlung.compute.threads import available_cores, use_threads
from pathlung.errors import PathlungError


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    import psutil

    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch(process: psutil.Process) -> None:
        while process.is_running() and os.getppid() == first_parent:
            time.sleep(0.2)
        os._exit(1)

    first_parent = os.getppid()
    threading.Thread(target=watch, args=[psutil.Process(parent)], daemon=True).start()


class LocalWorkers:
    """A pool of one for each worker, because a death breaks every job in its pool.

    loky's workers, unlike those of multiprocessing, do not run the caller's script again.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.threads = max(1, available_cores() // count)
        self._pools: dict[int, Any] = {}

    def executor(self, slot: int) -> Executor:
        from loky import ProcessPoolExecutor

        if slot not in self._pools:
            self._pools[slot] = ProcessPoolExecutor(
                1,
                initializer=_start_worker,
                initargs=(os.getpid(),),
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
        return self._pools[slot]

    def replace(self, slot: int) -> None:
        self._pools.pop(slot).shutdown()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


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


def _call(job: Callable[[], Any], threads: int) -> Any:
    with use_threads(threads):
        return job()


def _submit(workers: Workers, slot: int, job: Callable[[], Any]) -> Future[Any]:
    try:
        return workers.executor(slot).submit(_call, job, workers.threads)
    except BrokenExecutor:  # It died since its last job.
        workers.replace(slot)
        return workers.executor(slot).submit(_call, job, workers.threads)


def _spread(
    workers: Workers, jobs: Sequence[Callable[[], Any]], first_alone: bool
) -> Iterator[tuple[int, Any]]:
    waiting = deque(range(len(jobs)))
    running: dict[Future[Any], tuple[int, int]] = {}
    while waiting or running:
        busy = {slot for slot, _ in running.values()}
        for slot in range(1 if first_alone else workers.count):
            if waiting and slot not in busy:
                index = waiting.popleft()
                running[_submit(workers, slot, jobs[index])] = slot, index
        for future in wait(running, 5, FIRST_COMPLETED).done:
            answer = (
                PathlungError("cancelled")
                if future.cancelled()
                else future.exception() or future.result()
            )
            first_alone = False
            yield running.pop(future)[1], answer


def run_jobs(
    jobs: Sequence[Callable[[], Any]], most: int | None, scheduler: str | None, *, alone: bool,
    progress: bool,
) -> Iterator[tuple[int, Any]]:  # fmt: skip
    """Yield each job's index and its result, or the exception that ended it, as they finish.

    A job that is `alone` has no others to take down with it, and runs in this process.
    """
    if not jobs:
        return
    if alone and not scheduler:
        try:
            answer = jobs[0]()
        except Exception as error:
            answer = error
        yield 0, answer
        return
    from tqdm import tqdm

    from pathlung.cohort.limits import default_workers
    from pathlung.compute.kernels import is_compiled

    # One worker compiles, and the others then find its kernels.
    if first := not scheduler and not is_compiled():
        compiling()
    workers = (
        DaskWorkers(scheduler, most)
        if scheduler
        else LocalWorkers(min(most or default_workers(), len(jobs)))
    )
    with closing(workers):
        yield from tqdm(
            _spread(workers, jobs, first), total=len(jobs), unit="scan", disable=not progress
        )


def explain(error: BaseException) -> str:
    if isinstance(error, PathlungError):
        return str(error)
    if isinstance(error, BrokenExecutor | MemoryError) or type(error).__name__ == "KilledWorker":
        return "its worker was killed or ran out of memory; run again, with fewer --jobs if need be"
    return f"internal error ({type(error).__name__}: {error}); please report it"
