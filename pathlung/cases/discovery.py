"""Find the scans in a folder of volumes and DICOM studies, and say what was passed over."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pathlung.cases.case import Case, case_name, distinguished
from pathlung.errors import PathlungError
from pathlung.io.formats import files_read, is_label_map, is_volume_file, reading

# Marks an output folder.
STATE_FOLDER = ".pathlung"
# A smaller file of an unknown kind holds no scan.
NOTEWORTHY_BYTES = 2**19
NAMED_IN_A_NOTE = 5

# Date, patient and UID.
Study = tuple[str, str, str]
UNKNOWN: Study = ("", "", "")


@dataclass
class Found:
    """`passed` lists paths by why they are no case."""

    cases: list[Case] = field(default_factory=list)
    passed: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def notes(self) -> list[str]:
        return [
            f"passed over {', '.join(map(str, paths[:NAMED_IN_A_NOTE]))}"
            f"{f' and {len(paths) - NAMED_IN_A_NOTE} more' * (len(paths) > NAMED_IN_A_NOTE)}: {why}"
            for why, paths in self.passed.items()
        ]


def _studies_in(source: Path | list[Path], others: list[Path]) -> set[Study]:
    """Of a zip or of loose files. Damage counts as a study, so that its failure is reported."""
    from pathlung.io.dicom.files import list_files, on_disk
    from pathlung.io.dicom.slices import study_of

    counts: dict[Study, int] = defaultdict(int)
    damaged = False
    for file in (
        list_files(source) if isinstance(source, Path) else (on_disk(p, str(p)) for p in source)
    ):
        try:
            if (study := study_of(file)) is None:
                others.append(Path(file.name))
            elif study[1]:
                counts[study[0]] += study[1]
        except PathlungError:
            damaged = True
    # Some anonymisers give each slice a study of its own.
    if len(counts) > 2 and max(counts.values()) == 1:
        return {UNKNOWN}
    return set(counts) or ({UNKNOWN} if damaged else set())


def _cases_of(path: Path, studies: set[Study], shared: bool) -> list[Case]:
    """One for each study, numbered by date where there are several."""
    name = case_name(path)
    return [
        Case(
            f"{name}_{number}" if len(studies) > 1 else name,
            path,
            series=uid or None if shared else None,
        )
        for number, (_, _, uid) in enumerate(sorted(studies), 1)
    ]


class _Search:
    def __init__(self, root: Path, skipped: list[Path], pattern: str | None) -> None:
        self.root, self.pattern, self.found = root, pattern, Found()
        self.seen = {path.resolve() for path in skipped}

    def wanted(self, path: Path) -> bool:
        names = path.name, path.relative_to(self.root).as_posix()
        if self.pattern is None or any(fnmatchcase(n.lower(), self.pattern.lower()) for n in names):
            return True
        self.found.passed[f"no match for {self.pattern}"].append(path)
        return False

    def volumes(self, files: list[Path], ours: bool) -> list[Case]:
        # An Analyze pair is one scan, known by its header.
        cases, beside = (
            [],
            {
                other
                for path in files
                if path.suffix.lower() != ".img"
                for other in files_read(path)
                if other != path
            },
        )
        for path in files:
            if path in beside and ".hdr" not in path.name.lower():
                continue
            if path.suffix.lower() == ".zip" and self.wanted(path):
                try:
                    with reading(path):
                        studies = _studies_in(path, []) or {UNKNOWN}
                except PathlungError:
                    studies = {UNKNOWN}
                cases += _cases_of(path, studies, len(studies) > 1)
            elif is_volume_file(path) and self.wanted(path):
                if not is_label_map(path):
                    cases.append(Case(case_name(path), path))
                elif not ours:
                    self.found.passed["a mask, not a CT"].append(path)
        return cases

    def search(self, folder: Path, ours: bool) -> tuple[list[Case], set[Study]]:
        """The cases in a folder at any depth, and its DICOM studies. It may be one of `ours`."""
        self.seen.add(folder.resolve())
        try:
            entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError:  # Reading it fails again later, as a case with its own message.
            return [Case(case_name(folder), folder)], {UNKNOWN}
        ours = ours or (folder / STATE_FOLDER).is_dir()
        files = [path for path in entries if not path.is_dir()]
        whole = [path for path in files if is_volume_file(path) or path.suffix.lower() == ".zip"]
        parts = {other for path in whole for other in files_read(path)}
        others: list[Path] = []
        loose = [path for path in files if path.is_file() and path not in parts]
        own = _studies_in(loose, others) if loose else set()
        if not ours:
            self.found.passed["not a format that pathlung reads"] += [
                p for p in others if p.stat().st_size > NOTEWORTHY_BYTES
            ]
        cases, inner, studies = self.volumes(whole, ours), [], set(own)
        for path in (path for path in entries if path.is_dir()):
            if path.resolve() not in self.seen:
                inner.append(self.search(path, ours))
                studies |= inner[-1][1]
            elif path.is_symlink():
                self.found.passed["a link to a folder that is searched already"].append(path)
        volumes = [case for found, _ in inner for case in found if not case.image.is_dir()]
        if (
            len(studies) == 1
            and studies != {UNKNOWN}
            and folder != self.root
            and not cases + volumes
        ):
            return _cases_of(folder, studies, False), studies
        # Loose files of a study own the folders that continue it.
        continued = own - {UNKNOWN}
        cases += [
            case
            for found, held in inner
            for case in found
            if not (case.image.is_dir() and held <= continued)
        ]
        return cases + _cases_of(folder, own, len(studies) > 1), studies


def find_cases(folder: Path, skipped: list[Path], pattern: str | None = None) -> Found:
    """A DICOM case is the highest folder that holds just its study, or else the study itself."""
    search = _Search(folder, skipped, pattern)
    with reading(folder):
        cases = search.search(folder, False)[0]
        cases = [
            case for case in cases if not os.path.isdir(case.image) or search.wanted(case.image)
        ]
        passed = {why: paths for why, paths in search.found.passed.items() if paths}
        found = Found(distinguished(sorted(cases, key=lambda case: case.image)), passed)
        if not cases:
            raise PathlungError(
                "; ".join(["found no volumes or DICOM studies in it", *found.notes])
            )
    return found
