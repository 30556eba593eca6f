"""Compiled kernels. They release the GIL, and `threads` runs them side by side."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, runtime

from pathlung.compute.notice import compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# `_QuickCache` leans on numba's insides, so later releases get numba's own cache until tested.
LAST_TESTED_NUMBA = (0, 68)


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
    return cast(Function, compiled)


@kernel
def _witness() -> int:
    return 1


def is_compiled() -> bool:
    """Whether an earlier run left kernels on disk, since this release was installed."""
    folder = cast(Any, _witness).stats.cache_path
    return bool(folder) and any(Path(folder).glob("networks._fold-*.nbi"))


class _Listener(event.Listener):
    def on_start(self, happening: Any) -> None:
        # Later outputs need a kernel or two more, which is not worth a second message.
        if (
            happening.data["dispatcher"].py_func.__module__.startswith("pathlung")
            and not is_compiled()
        ):
            compiling()

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Listener())
