"""Output that appears whole or not at all, and never in place of an input."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pathlung.errors import PathlungError

TEMPORARY_PREFIX = ".pathlung-partial-"

_held: ContextVar[tuple[ExitStack, list[Path]] | None] = ContextVar("held", default=None)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PathlungError(f"{path}: cannot write ({error.strerror or error})") from error


@contextmanager
def together() -> Iterator[None]:
    """Files written inside move into place only when all are complete."""
    if _held.get():
        yield
        return
    finished: list[Path] = []
    with ExitStack() as folders:
        token = _held.set((folders, finished))
        try:
            yield
        finally:
            _held.reset(token)
        for file in finished:
            target = file.parent.parent / file.name
            with _explained(target):
                os.replace(file, target)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a stand-in for `path`. It moves into place on success, after any file beside it.

    Formats that keep header and voxels apart write both beside the stand-in.
    """
    with together(), _explained(path):
        held = _held.get()
        assert held is not None
        # Not mkdtemp, whose folder is private: files must inherit what the user's folder grants.
        folder = path.parent / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}"
        held[0].callback(shutil.rmtree, folder, ignore_errors=True)
        folder.mkdir()
        yield folder / path.name
        held[1].extend(sorted(folder.iterdir(), key=lambda file: file.name == path.name))


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as temporary:
        temporary.write_bytes(content)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PathlungError(f"{path}: cannot make this folder ({error.strerror})") from error


@contextmanager
def new_folder(path: Path | None) -> Iterator[None]:
    """Make a folder for outputs, and take it away again if it was new and stays empty."""
    new = [] if path is None else [each for each in (path, *path.parents) if not each.exists()]
    if path:
        make_folder(path)
    try:
        yield
    finally:
        for folder in new:
            with suppress(OSError):
                folder.rmdir()


def _identity(path: Path) -> object:
    """Equal for two names of one file: links, and other letter case where the disk ignores it."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something needed."""
    taken = {_identity(path): "an input" for path in inputs}
    folders = set()
    for path in outputs:
        if _identity(path) in taken:
            raise PathlungError(f"{path}: it is also {taken[_identity(path)]}; choose another name")
        if path.exists() and not path.is_file():
            raise PathlungError(f"{path}: it is not a file; give a file's name")
        taken[_identity(path)] = "another output"
        if path.parent not in folders:
            folders.add(path.parent)
            with writing(path):
                pass
