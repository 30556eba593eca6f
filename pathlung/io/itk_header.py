"""What a MetaImage or NRRD header says beyond what SimpleITK passes on."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.grid import parse_orientation
from pathlung.notices import Notice

LARGEST_HEADER_BYTES = 2**20
MM_PER_UNIT = {
    "mm": 1, "millimeter": 1, "millimetre": 1, "cm": 10, "centimeter": 10, "centimetre": 10,
    "m": 1000, "meter": 1000, "metre": 1000, "um": 0.001, "µm": 0.001, "micron": 0.001,
    "micrometer": 0.001, "micrometre": 0.001,
}  # fmt: skip
_ANATOMICAL_SPACE = re.compile(r"(right|left)-(anterior|posterior)-superior|[rl][ap]s", re.I)


@dataclass(frozen=True)
class Header:
    """`fields` has lower-case names without spaces. `length` is in bytes."""

    path: Path
    fields: dict[str, str]
    length: int

    @classmethod
    def read(cls, path: Path) -> "Header":
        """MetaImage's ends with the line that names the voxel file, and NRRD's with an empty
        one."""
        with path.open("rb") as file:
            start = file.read(LARGEST_HEADER_BYTES)
        end = re.search(
            rb"\r?\n\r?\n" if start.startswith(b"NRRD") else rb"ElementDataFile.*\n", start
        )
        text = start[: end.end()] if end else start
        pairs = re.findall(r"^([\w ]+?) *(?::=|[:=]) *(.*?)\s*$", os.fsdecode(text), re.M)
        return cls(path, {name.lower().replace(" ", ""): value for name, value in pairs}, len(text))

    def first(self, *names: str) -> str:
        return next((self.fields[name] for name in names if name in self.fields), "")

    @property
    def voxel_file(self) -> Path:
        """The file that a detached header points to; otherwise its own."""
        named = self.path.parent / self.first("elementdatafile", "datafile")
        return named if named.is_file() else self.path

    def geometry(self, affine: np.ndarray) -> tuple[np.ndarray, tuple[Notice, ...]]:
        """The affine that SimpleITK read, in mm and with what it passed over."""
        notices, affine = [], affine.copy()
        units = re.findall(r"[^\s\"?]+", self.first("spaceunits", "units", "distanceunits").lower())
        scales = [MM_PER_UNIT.get(unit.removesuffix("s")) for unit in units[:3]]
        if None in scales:
            message = f"its unit '{units[scales.index(None)]}' is unknown, and was taken for mm"
            notices.append(Notice(message, "spacing_doubtful"))
        elif scales:
            factors = np.resize(np.array(scales, float), 3)
            affine[:3] *= (
                factors[:, None] if "spaceunits" in self.fields else np.append(factors, factors[0])
            )
        sizes = self.first("spacedirections", "spacings", "elementspacing", "elementsize")
        if not sizes or "nan" in sizes.lower():
            notices.append(
                Notice("the header gives no voxel size, so 1 mm was assumed", "spacing_doubtful")
            )
        oriented = self.first("transformmatrix", "orientation", "rotation") or (
            self.first("spacedirections") and _ANATOMICAL_SPACE.match(self.first("space"))
        )
        if not oriented:
            try:
                # MetaImage names the side that each axis comes from.
                axes = parse_orientation(self.first("anatomicalorientation"))
            except PathlungError:
                advice = "check right and left, or give --orientation"
                message = f"the header gives no orientation, so LPS was assumed; {advice}"
                return affine, (*notices, Notice(message, "orientation_unknown"))
            turned = np.stack([np.eye(3)[axis] * (1 if back else -1) for axis, back in axes], 1)
            affine[:3, :3] = turned * np.linalg.norm(affine[:3, :3], axis=0)
        return affine, tuple(notices)
