"""Plain threads for kernels and libraries that release the GIL.

numba's own `parallel=True` kills forked children or aborts under two calling threads, depending on
its back end.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from threading import Semaphore
from typing import Any

# A stage takes milliseconds, so finer parts would cost more to hand out than they save.
MOST_CHUNKS = 24


@dataclass(frozen=True)
class _Team:
    """`count` threads may run at once, and `idle` has a permit for each that does not."""

    count: int
    idle: Semaphore
    pool: ThreadPoolExecutor


_team: ContextVar[_Team | None] = ContextVar("team", default=None)


def available_cores() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    return team.count if (team := _team.get()) else available_cores()


@contextmanager
def use_threads(count: int | None) -> Iterator[_Team]:
    """Run the enclosed stages on `count` threads. None changes nothing."""
    with ExitStack() as stack:
        if count or not (team := _team.get()):
            count = count or available_cores()
            # A thread that waits for its helpers lends its permit, so there can be more of them.
            pool = stack.enter_context(ThreadPoolExecutor(8 * count))
            team = _Team(count, Semaphore(count - 1), pool)
            stack.callback(_team.reset, _team.set(team))
        yield team


def concurrently(*tasks: Callable[[], Any]) -> list[Any]:
    """The results of independent tasks, in order, or the error of the first that fails.

    A task may call this too, and gets whichever threads are idle by then.
    """
    waiting, results = deque(enumerate(tasks)), [None] * len(tasks)
    errors: dict[int, BaseException] = {}
    helpers: list[Future[None]] = []

    # These must not refer to each other in a ring, or results would wait for the garbage collector.
    def work(before_each: Callable[[], None]) -> None:
        with suppress(IndexError):
            while not errors:
                number, task = waiting.popleft()
                before_each()
                try:
                    results[number] = task()
                except BaseException as error:
                    errors[-1 if isinstance(error, KeyboardInterrupt) else number] = error

    def assist() -> None:
        _team.set(team)
        work(lambda: None)
        team.idle.release()

    def recruit() -> None:
        while len(helpers) < len(waiting) and team.idle.acquire(blocking=False):
            helpers.append(team.pool.submit(assist))

    with use_threads(None) as team:
        try:
            work(recruit)
        finally:
            waiting.clear()
        for helper in helpers:
            if helper.cancel():
                team.idle.release()
        if running := [helper for helper in helpers if not helper.done()]:
            team.idle.release()
            wait(running)
            team.idle.acquire()
    if errors:
        raise errors[min(errors)]
    return results


def in_chunks(function: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on ranges that together cover `count` items.

    Each item's result must not depend on the ranges, so that thread counts cannot change it.
    """
    threads = thread_count()
    pieces = max(1, min(count, 1 if threads == 1 else 3 * threads, MOST_CHUNKS))
    bounds = [count * piece // pieces for piece in range(pieces + 1)]
    concurrently(*(partial(function, start, stop, *arguments) for start, stop in pairwise(bounds)))
