"""An output folder that knows which files are its own.

A file is ours if a marker for its name and content exists. The marker is made before the file
moves into place, so no interruption can orphan a file, and a file that the user has since edited
is no longer ours to replace.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from pathlung.cases.discovery import STATE_FOLDER
from pathlung.errors import PathlungError
from pathlung.io.atomic import (
    TEMPORARY_PREFIX,
    check_outputs,
    make_folder,
    new_folder,
    together,
    write_bytes,
)

_WRITTEN = (".nii.gz", ".png", ".js", ".csv", ".html")


def _files_in(path: Path) -> Iterator[Path]:
    """`path` itself, or all that it holds but what pathlung writes into output folders."""
    if path.is_file():
        yield path
    outputs: list[str] = []
    for folder, folders, names in os.walk(path):
        outputs += [folder] * (STATE_FOLDER in folders)
        folders[:] = [name for name in folders if not name.startswith(".")]
        ours = any(Path(folder).is_relative_to(output) for output in outputs)
        yield from (Path(folder, name) for name in names if not (ours and name.endswith(_WRITTEN)))


def fingerprint(paths: Iterable[Path], *settings: object) -> str:
    """Changes when a file, anything in a folder, or a setting does, and not when one is renamed."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in paths:
        for file in sorted(_files_in(path)):
            with suppress(OSError):
                status, name = file.stat(), str(file.relative_to(path))
                digest.update(repr((name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Workspace:
    """Files are named relative to `folder`. One command (`owner`) never replaces another's."""

    folder: Path
    owner: str
    # By name, size and time, so that a run reads each file once.
    _markers: dict[tuple[object, ...], str] = field(default_factory=dict)

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER

    def digest(self, name: str, content: bytes = b"") -> str:
        return hashlib.sha256(
            f"{self.owner}\0{name}\0".encode(errors="surrogateescape") + content
        ).hexdigest()

    def marker(self, name: str) -> str | None:
        """None if the file is missing, or not ours."""
        path = self.folder / name
        if path.is_symlink() or not path.is_file():
            return None
        status = path.stat()
        key = name, status.st_ino, status.st_size, status.st_mtime_ns
        marker = self._markers[key] = self._markers.get(key) or self.digest(name, path.read_bytes())
        return marker if (self.state / "own" / marker).exists() else None

    def is_foreign(self, name: str) -> bool:
        return os.path.lexists(self.folder / name) and not self.marker(name)

    def check(self, names: list[str], inputs: list[Path], edited: Iterable[str] = ()) -> None:
        """That writing `names` can lose nothing. Those that are `edited` will not be written."""
        present = [name for name in names if os.path.lexists(self.folder / name)]
        check_outputs([self.folder / name for name in present], inputs)
        if foreign := sorted({name for name in present if not self.marker(name)} - set(edited)):
            more = f" (and {len(foreign) - 1} more)" if len(foreign) > 1 else ""
            raise PathlungError(
                f"{self.folder / foreign[0]}{more}: it is not {self.owner}'s own earlier output, "
                "or has been changed since; move it away or choose another folder"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for one run."""
        with ExitStack() as stack:
            for name in ("own", "cases"):
                stack.enter_context(new_folder(self.state / name))
            check_outputs([self.state / "probe", self.folder / f"{TEMPORARY_PREFIX}probe"], [])
            try:
                stack.enter_context(FileLock(self.state / "lock").acquire(timeout=0))
            except Timeout as error:
                raise PathlungError(f"{self.folder}: another run is writing to it") from error
            stack.callback(self._tidy)
            yield

    def _tidy(self) -> None:
        """Remove what a killed run left, and every trace of one that wrote nothing."""
        for depth in ("", "*/", f"{STATE_FOLDER}/*/"):
            for partial in self.folder.glob(f"{depth}{TEMPORARY_PREFIX}*"):
                shutil.rmtree(partial, ignore_errors=True)
        if not any((self.state / "own").iterdir()):
            shutil.rmtree(self.state, ignore_errors=True)

    def publish(self, files: dict[str, bytes], last: tuple[Path, bytes] | None = None) -> None:
        """Write all of the files and then `last`, or else none of them."""
        if changed := [name for name in files if self.is_foreign(name)]:
            raise PathlungError(
                f"{self.folder / changed[0]}: it was changed during the run, and is left as it is"
            )
        old, new = (
            {self.marker(name) for name in files},
            {self.digest(*file) for file in files.items()},
        )
        for marker in new:
            write_bytes(self.state / "own" / marker, b"")
        with together():
            for name, content in files.items():
                make_folder((self.folder / name).parent)
                write_bytes(self.folder / name, content)
            if last:
                write_bytes(*last)
        for marker in filter(None, old - new):
            (self.state / "own" / marker).unlink(missing_ok=True)

    def withdraw(self, name: str) -> None:
        """Remove a file, if it is ours."""
        if marker := self.marker(name):
            (self.folder / name).unlink()
            (self.state / "own" / marker).unlink()
