"""Tell the user, once, why a first run is slow. Asking for that must not import numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

COMPILING = "pathlung: compiling for this machine, once; it takes some seconds"

_waiting: list[Callable[[str], None]] = []


@contextmanager
def on_first_compile(tell: Callable[[str], None]) -> Iterator[None]:
    _waiting[:] = [tell]
    try:
        yield
    finally:
        _waiting.clear()


def compiling() -> None:
    with suppress(IndexError):
        _waiting.pop()(COMPILING)
