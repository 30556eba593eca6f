"""A case: one scan with its masks, and the names that it goes by."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from pathlung.cases.reference import Reference
from pathlung.errors import BadReferenceError, PathlungError
from pathlung.io.formats import ITK, NIFTI, files_read
from pathlung.io.masks import MaskFile
from pathlung.io.scan import Scan


@dataclass(frozen=True)
class Case:
    """`predictions` are by method; None asks for pathlung's own. `extra` holds a manifest's other
    cells by heading. Neither that nor the name changes a result, so they stay out of the repr."""

    name: str = field(repr=False)
    image: Path
    dataset: str = "all"
    series: str | None = None
    orientation: str | None = None
    patient: str | None = None
    observers: dict[str, MaskFile] = field(default_factory=dict)
    lesion: MaskFile | None = None
    effusion: MaskFile | None = None
    predictions: dict[str, MaskFile | None] = field(default_factory=dict)
    points: Path | None = None
    extra: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def masks(self) -> list[Path]:
        masks = [*self.observers.values(), self.lesion, self.effusion, *self.predictions.values()]
        return [mask.path for mask in masks if mask]

    @property
    def inputs(self) -> list[Path]:
        paths = [self.image, *self.masks, *filter(None, [self.points])]
        return [file for path in paths for file in files_read(path)]

    @property
    def has_reference(self) -> bool:
        return bool(self.observers or self.lesion or self.effusion)

    @property
    def patient_key(self) -> str:
        """Equal for scans that validation must keep together."""
        return self.patient or str(self.image.resolve())

    def absolute(self) -> "Case":
        """For a worker that starts in another folder."""

        def moved(mask: MaskFile) -> MaskFile:
            return replace(mask, path=mask.path.absolute())

        return replace(
            self,
            image=self.image.absolute(),
            observers={name: moved(mask) for name, mask in self.observers.items()},
            lesion=self.lesion and moved(self.lesion),
            effusion=self.effusion and moved(self.effusion),
            predictions={name: mask and moved(mask) for name, mask in self.predictions.items()},
            points=self.points and self.points.absolute(),
        )

    def references(self, scan: Scan) -> dict[str, Reference]:
        """By observer."""
        try:
            lesion = self.lesion.read(scan, "lesion") if self.lesion else None
            effusion = self.effusion.read(scan, "effusion") if self.effusion else None
            lungs = {name: mask.read(scan) for name, mask in self.observers.items()}
        except PathlungError as error:
            raise BadReferenceError(str(error)) from error
        if not lungs and self.has_reference:
            return {"observer1": Reference.of(None, lesion, effusion)}
        return {name: Reference.of(lung, lesion, effusion) for name, lung in lungs.items()}


def case_name(path: Path) -> str:
    """A file's name without its extensions, or a folder's name."""
    name = path.resolve().name if path.name in ("", "..") else path.name
    endings = (ending for ending in (*NIFTI, *ITK, ".zip", ".dcm") if name.lower().endswith(ending))
    return name if path.is_dir() else name[: len(name) - len(next(endings, ""))] or name


def file_names(names: list[str]) -> list[str]:
    """For each case a name that is safe in any folder, and unlike the others in any letter case."""

    def safe(name: str) -> str:
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]+|[. ]+$', "_", name)
        name = re.sub(r"^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", "_", name, flags=re.IGNORECASE)
        return name.encode()[:200].decode(errors="ignore") or "_"

    def key(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    taken: set[str] = set()
    found = [""] * len(names)
    # Names that need no change go first, so that they keep them.
    for index in sorted(range(len(names)), key=lambda index: safe(names[index]) != names[index]):
        name, number = safe(names[index]), 1
        while key(name) in taken:
            number += 1
            name = f"{safe(names[index])}_{number}"
        taken.add(key(name))
        found[index] = name
    return found


def distinguished(cases: list[Case]) -> list[Case]:
    """Cases named after files of one name, such as a/ct.nii and b/ct.nii, become a_ct and b_ct."""
    twins = defaultdict(list)
    for index, case in enumerate(cases):
        if case.name == case_name(case.image):
            twins[case.name.casefold()].append(index)
    cases = list(cases)
    for group in twins.values():
        folders = [cases[index].image.absolute().parent.parts for index in group]
        shared = len(
            list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
        )
        for index, parts in zip(group, folders, strict=True):
            cases[index] = replace(
                cases[index], name="_".join([*parts[shared:], cases[index].name])
            )
    return cases
