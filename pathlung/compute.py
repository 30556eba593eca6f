"""Compiled kernels and the threads that run them.

Kernels release the GIL and run on plain threads, because numba's own `parallel=True` kills
forked children or aborts under two calling threads, depending on its back end.
"""

import glob
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "pathlung: compiling for this machine, once; it takes about half a minute"

_kernels: list[Any] = []
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk where a folder is writable."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        _kernels.append(numba.njit(cache=True, **options)(function))
    except RuntimeError:
        _kernels.append(numba.njit(**options)(function))
    return cast(Function, _kernels[-1])


def is_compiled() -> bool:
    """Whether an earlier run seems to have left its kernels on disk."""
    folders = {each.stats.cache_path for each in _kernels}
    return None not in folders and any(glob.glob("*.nbi", root_dir=folder) for folder in folders)


def on_first_compile(action: Callable[[], None]) -> None:
    """Call `action` when a kernel turns out not to be on disk, if that happens."""
    pending = [action]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            with suppress(IndexError):
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


def available_cores() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    return _threads.get() or available_cores()


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed stages on `count` threads. None changes nothing."""
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def concurrently(*tasks: Callable[[], Any]) -> list[Any]:
    """The results of independent tasks, in order."""
    count = min(thread_count(), len(tasks))
    if count <= 1:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(count, initializer=_threads.set, initargs=(1,))
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def in_chunks(function: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on ranges that together cover `count` items.

    Each item's result must not depend on the ranges, so that thread counts cannot change it.
    """
    threads = thread_count()
    pieces = max(1, min(count, 1 if threads == 1 else 3 * threads))
    bounds = [count * piece // pieces for piece in range(pieces + 1)]
    concurrently(*(partial(function, start, stop, *arguments) for start, stop in pairwise(bounds)))
