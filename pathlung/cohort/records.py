"""What an output folder remembers of each case."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pathlung.cohort.workspace import Workspace
from pathlung.errors import PathlungError, check_format, naming
from pathlung.io.tables import read_table

# Format 1 had `stamp`, `files` and `result` alone.
FORMAT_VERSION = 2
# Where each kind of file goes, with {} for the case.
PATTERNS = {
    "batch": {
        "mask": "{}.nii.gz", "picture": "pictures/{}.png", "view": "views/{}.js",
        "findings": "findings/{}.nii.gz", "lobes": "lobes/{}.nii.gz",
    },
    "evaluate": {"mask": "masks/{}.nii.gz", "picture": "pictures/{}.png"},
}  # fmt: skip
# What ITK-SNAP and 3D Slicer call a mask that was opened from the folder and saved.
EDITED_PATTERNS = ("{}.seg.nrrd", "{}.nii.seg.nrrd", "{}.nii.gz.seg.nrrd", "{}.nrrd", "{}.nii.gz")


@dataclass(frozen=True)
class Record:
    """`stamp` says what the result was made from, and `files` holds the markers of its files.

    `image` (a path) and `source` (its fingerprint) tell the scan again under another name.
    """

    stem: str
    stamp: str
    files: dict[str, str]
    result: dict[str, Any]
    name: str = ""
    image: str = ""
    series: str | None = None
    orientation: str | None = None
    patient: str | None = None
    source: str = ""
    review: dict[str, str] = field(default_factory=dict)


class Records:
    """By the name that a case has in file names."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.by_stem = workspace, dict[str, Record]()
        self.patterns = PATTERNS[workspace.owner]
        for path in sorted(workspace.state.glob("cases/*.json")):
            with (
                naming(workspace.folder),
                suppress(OSError, ValueError, KeyError, TypeError, StopIteration),
            ):
                stored = json.loads(path.read_bytes())
                check_format("folder", stored.pop("format_version"), FORMAT_VERSION)
                if "stem" not in stored:
                    stored["stem"] = next(
                        Path(name).stem for name in stored["files"] if name.endswith(".png")
                    )
                if path == self._path(stored["stem"]):
                    self.by_stem[stored["stem"]] = Record(**stored)
        if any(not record.name for record in self.by_stem.values()):
            self._complete_from_summary()

    def _complete_from_summary(self) -> None:
        """Format 1 kept names and paths only there."""
        rows = {}
        with suppress(PathlungError):
            rows = {
                row.get("mask"): row
                for row in read_table(self.workspace.folder / "summary.csv").rows
            }
        for stem, record in self.by_stem.items():
            row = rows.get(self.names(stem)["mask"])
            known = (
                {"name": row.text("case"), "image": os.path.abspath(row.text("image"))}
                if row
                else {"name": stem}
            )
            self.by_stem[stem] = record if record.name else replace(record, **known)  # type: ignore[arg-type]

    def _path(self, stem: str) -> Path:
        return self.workspace.state / "cases" / f"{self.workspace.digest(stem)}.json"

    def names(self, stem: str) -> dict[str, str]:
        return {kind: pattern.format(stem) for kind, pattern in self.patterns.items()}

    def kinds(self, stem: str) -> set[str]:
        files = self.by_stem[stem].files if stem in self.by_stem else {}
        return {kind for kind, name in self.names(stem).items() if name in files}

    def edited(self, stem: str) -> str | None:
        """The user's own version of a mask that was made here: the newest, if there are several."""
        if stem not in self.by_stem or self.workspace.owner != "batch":
            return None
        names = (pattern.format(stem) for pattern in EDITED_PATTERNS)
        found = [
            name
            for name in names
            if (self.workspace.folder / name).is_file() and self.workspace.is_foreign(name)
        ]
        return max(
            found, key=lambda name: (self.workspace.folder / name).stat().st_mtime_ns, default=None
        )

    def is_whole(self, record: Record) -> bool:
        edited = self.edited(record.stem) and self.names(record.stem)["mask"]
        return all(
            name == edited or self.workspace.marker(name) == marker
            for name, marker in record.files.items()
        )

    def store(self, record: Record, files: dict[str, bytes]) -> Record:
        """With `files`, by kind, in place of those of these kinds."""
        named = {self.names(record.stem)[kind]: content for kind, content in files.items()}
        record = replace(
            record,
            files=record.files
            | {name: self.workspace.digest(name, content) for name, content in named.items()},
        )
        stored = json.dumps({"format_version": FORMAT_VERSION} | asdict(record)).encode()
        self.workspace.publish(named, (self._path(record.stem), stored))
        self.by_stem[record.stem] = record
        return record

    def forget(self, stem: str) -> None:
        for name in self.names(stem).values():
            self.workspace.withdraw(name)
        self._path(stem).unlink(missing_ok=True)
        del self.by_stem[stem]

    def rename(self, old: str, new: str, name: str) -> None:
        """Move a case's files, the user's edits among them. Nothing goes before its copy is
        there."""
        folder = self.workspace.folder
        theirs = [
            p
            for p in EDITED_PATTERNS
            if self.workspace.owner == "batch" and self.workspace.is_foreign(p.format(old))
        ]
        self.workspace.check([*self.names(new).values(), *(p.format(new) for p in theirs)], [])
        ours = {
            kind: (folder / file).read_bytes()
            for kind, file in self.names(old).items()
            if self.workspace.marker(file)
        }
        # A file that went missing must still count as missing.
        stamp = self.by_stem[old].stamp if self.is_whole(self.by_stem[old]) else ""
        self.store(replace(self.by_stem[old], stem=new, name=name, stamp=stamp, files={}), ours)
        for pattern in theirs:
            (folder / pattern.format(old)).rename(folder / pattern.format(new))
        self.forget(old)
