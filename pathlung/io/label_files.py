"""Write label maps, in whichever format and numbers are asked for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.formats import WRITABLE, check_extension, write_raster
from pathlung.io.raster import Raster
from pathlung.labels import ANY_FINDING, BOTH_LUNGS, FINDINGS, LOBES, LUNGS, SCHEMES, Label

DICOM = ".dcm"
MEANINGS = {"labels": LUNGS, "findings": FINDINGS, "lobes": LOBES, "pathology": (ANY_FINDING,)}
_STRUCTURE_SET = re.compile(r"rt[\W_]?s(truct|s)|^(rs|rts)(?![a-z])", re.IGNORECASE)


def is_dicom_name(path: Path) -> bool:
    return path.suffix.lower() == DICOM


def check_label_file(path: Path, name: str, *, from_dicom: bool) -> None:
    check_extension(path, WRITABLE + (DICOM,) * (from_dicom and name in MEANINGS))


def check_scheme(scheme: str) -> None:
    if scheme not in SCHEMES:
        raise PathlungError(f"labels must be one of {', '.join(SCHEMES)}, not '{scheme}'")


def _numbers(name: str, scheme: str) -> tuple[int, ...]:
    check_scheme(scheme)
    ours = tuple(label.value for label in MEANINGS.get(name, ()))
    return {"labels": SCHEMES[scheme].lungs, "lobes": SCHEMES[scheme].lobes}.get(name, ours)


def _numbered(name: str, image: np.ndarray, scheme: str) -> tuple[np.ndarray, list[Label]]:
    numbers, labels = _numbers(name, scheme), MEANINGS.get(name, ())
    if numbers != tuple(label.value for label in labels):
        image = np.array([0, *numbers], np.uint8)[image]
    if len(set(numbers)) < len(numbers):
        return image, [BOTH_LUNGS]
    return image, [replace(label, value=n) for label, n in zip(labels, numbers, strict=True)]


def write_images(
    path: Path, images: Mapping[str, Raster], scheme: str = "lungmask", *, contours: bool = False
) -> None:
    """By name, on one grid. DICOM holds them all: as `contours`, or where the file is named as a
    structure set, and otherwise as a SEG. Any other format holds the first."""
    name, first = next(iter(images.items()))
    if not contours and not (is_dicom_name(path) and name in MEANINGS):
        voxels, labels = _numbered(name, first.voxels, scheme)
        write_raster(path, replace(first, voxels=voxels), labels)
        return
    from pathlung.io.dicom.rtstruct import write_rtstruct
    from pathlung.io.dicom.seg import write_seg

    contours = contours or bool(_STRUCTURE_SET.search(path.stem))
    # Segments have names, so only whether the lungs are one or two is left to the scheme.
    joined = len(set(_numbers("labels", scheme))) == 1
    segments = []
    for name, raster in images.items():
        if name != "labels" or not joined:
            segments += [(label, raster.voxels) for label in MEANINGS[name]]
        if name == "labels" and (joined or contours):
            segments.append((BOTH_LUNGS, np.minimum(raster.voxels, 1)))
    (write_rtstruct if contours else write_seg)(path, segments, first.source)
