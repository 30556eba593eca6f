"""Compiled kernels. They release the GIL, and `threads` runs them side by side."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, runtime

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "pathlung: compiling for this machine, once; it takes up to half a minute"
# `_QuickCache` leans on numba's insides, so later releases get numba's own cache until tested.
LAST_TESTED_NUMBA = (0, 68)

_kernels: list[Any] = []


class _QuickCache(caching.FunctionCache):
    """numba readies its whole compiler, and imports scipy.linalg, before it looks on disk. That
    takes as long as segmenting does, and finished code needs only the memory runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        runtime.rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk where a folder is writable."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        if numba.version_info.short <= LAST_TESTED_NUMBA:
            compiled._cache = _QuickCache(function)
        else:
            compiled.enable_caching()
    _kernels.append(compiled)
    return cast(Function, compiled)


def _is_stored(compiled: Any) -> bool:
    folder, source = compiled.stats.cache_path, Path(compiled.py_func.__code__.co_filename)
    indices = Path(folder).glob(f"{source.stem}.{compiled.__name__}-*.nbi") if folder else ()
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indices)


def is_compiled() -> bool:
    """Whether an earlier run of this release left every imported kernel on disk."""
    return all(map(_is_stored, _kernels))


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
