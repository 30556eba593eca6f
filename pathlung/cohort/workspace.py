"""An output folder that knows which files are its own, and which cases are done.

A file is ours if a marker for its name and content exists. The marker is made before the file
moves into place, so no interruption can orphan a file, and a file that the user has since edited
is no longer ours to replace.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pathlung.errors import PathlungError
from pathlung.io.atomic import TEMPORARY_PREFIX, check_outputs, new_folder, write_bytes

STATE_FOLDER = ".pathlung"
FORMAT_VERSION = 1


def _files_in(path: Path) -> Iterator[Path]:
    """`path` itself, or all that it holds but output folders."""
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not Path(folder, name, STATE_FOLDER).is_dir()]
        yield from (Path(folder, name) for name in names)


def fingerprint(paths: Iterable[Path], *settings: object) -> str:
    """Changes when a file, anything in a folder, or a setting does."""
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

    @property
    def _state(self) -> Path:
        return self.folder / STATE_FOLDER

    def _digest(self, name: str, content: bytes = b"") -> str:
        return hashlib.sha256(f"{self.owner}\0{name}\0".encode() + content).hexdigest()

    def _marker(self, name: str, content: bytes) -> Path:
        return self._state / "own" / self._digest(name, content)

    def _current_marker(self, name: str) -> Path | None:
        path = self.folder / name
        if path.is_symlink() or not path.is_file():
            return None
        marker = self._marker(name, path.read_bytes())
        return marker if marker.exists() else None

    @contextmanager
    def claim(self, names: list[str], inputs: list[Path]) -> Iterator[None]:
        """Hold the folder for one run, having checked that writing `names` can lose nothing."""
        present = [name for name in names if os.path.lexists(self.folder / name)]
        check_outputs([self.folder / name for name in present], inputs)
        if foreign := [name for name in present if not self._current_marker(name)]:
            more = f" (and {len(foreign) - 1} more)" if len(foreign) > 1 else ""
            raise PathlungError(
                f"{self.folder / foreign[0]}{more}: it is not {self.owner}'s own earlier output, "
                "or has been changed since; move it away or choose another folder"
            )
        folders = {(self.folder / name).parent for name in names}
        folders |= {self._state / "own", self._state / "cases"}
        with ExitStack() as stack:
            for folder in sorted(folders):
                stack.enter_context(new_folder(folder))
            check_outputs([self._state / "probe", self.folder / names[0]], [])
            try:
                stack.enter_context(FileLock(self._state / "lock").acquire(timeout=0))
            except Timeout as error:
                raise PathlungError(f"{self.folder}: another run is writing to it") from error
            stack.callback(self._tidy, folders)
            yield

    def _tidy(self, folders: set[Path]) -> None:
        """Remove what a killed run left, and every trace of one that wrote nothing."""
        for folder in (*folders, self._state):
            for partial in folder.glob(f"{TEMPORARY_PREFIX}*"):
                shutil.rmtree(partial, ignore_errors=True)
        if not any((self._state / "own").iterdir()):
            shutil.rmtree(self._state, ignore_errors=True)

    def publish(self, name: str, content: bytes) -> str:
        """Write a file, and return the name of its marker."""
        path, old, new = self.folder / name, self._current_marker(name), self._marker(name, content)
        if os.path.lexists(path) and not old:
            raise PathlungError(f"{path}: it was changed during the run, and is left as it is")
        write_bytes(new, b"")
        write_bytes(path, content)
        if old and old != new:
            old.unlink(missing_ok=True)
        return new.name

    def withdraw(self, name: str) -> None:
        """Remove an output that no longer stands for its input."""
        if marker := self._current_marker(name):
            (self.folder / name).unlink()
            marker.unlink()

    def _record_path(self, key: str) -> Path:
        return self._state / "cases" / f"{self._digest(key)}.json"

    def store(self, key: str, stamp: str, result: dict[str, Any], files: dict[str, bytes]) -> None:
        self._record_path(key).unlink(missing_ok=True)
        markers = {name: self.publish(name, content) for name, content in files.items()}
        record = {
            "format_version": FORMAT_VERSION,
            "stamp": stamp,
            "files": markers,
            "result": result,
        }
        write_bytes(self._record_path(key), json.dumps(record).encode())

    def recall(self, key: str, stamp: str) -> dict[str, Any] | None:
        """A stored result, if it was made from the same inputs and its files are all there."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self._record_path(key).read_bytes())
            # `claim` has shown that whatever is there is ours, so it need not be read again.
            if record["stamp"] == stamp and all(
                (self.folder / name).exists() and (self._state / "own" / marker).exists()
                for name, marker in record["files"].items()
            ):
                return dict(record["result"])
        return None
