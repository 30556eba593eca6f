"""Which scan an RTSTRUCT or a SEG was drawn on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pathlung.errors import PathlungError
from pathlung.io.dicom.files import on_disk
from pathlung.io.dicom.series import Series
from pathlung.io.dicom.tags import Tags

_RT_SERIES = (
    "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence",
)  # fmt: skip
# Where each kind of reference may stand, from the most exact to the least.
_REFERENCES: dict[str, tuple[Any, ...]] = {
    "SOPInstanceUID": (
        "ReferencedSOPInstanceUID",
        (*_RT_SERIES, "ContourImageSequence"),
        ("ROIContourSequence", "ContourSequence", "ContourImageSequence"),
        ("ReferencedSeriesSequence", "ReferencedInstanceSequence"),
    ),
    "SeriesInstanceUID": ("SeriesInstanceUID", _RT_SERIES, ("ReferencedSeriesSequence",)),
}


def _frames_of_reference(tags: Tags) -> set[str]:
    listed = tags.items("ReferencedFrameOfReferenceSequence") or [tags]
    frames = {item.text("FrameOfReferenceUID") for item in listed}
    own = tags.items("StructureSetROISequence")
    return ({item.text("ReferencedFrameOfReferenceUID") for item in own} | frames) - {""}


def _named(tags: Tags, among: list[Series]) -> list[Series]:
    for own, (name, *paths) in _REFERENCES.items():
        uids = {item.text(name) for path in paths for item in tags.items(*path)} - {""}
        if found := [s for s in among if any(image.tags.text(own) in uids for image in s.slices)]:
            return found
    frames = _frames_of_reference(tags)
    return [series for series in among if series.tag("FrameOfReferenceUID") in frames]


def drawn_on(among: list[Series], files: Sequence[Path]) -> list[Series]:
    """The series that the first file to name any names. A bad file fails later, as a mask."""
    for file in map(on_disk, files):
        with suppress(PathlungError), file.parsing():
            if found := _named(Tags.of(file.read()), among):
                return found
    return []


def check_belongs(tags: Tags, series: Series) -> None:
    patients = {tags.text("PatientID"), series.tag("PatientID")} - {""}
    if len(patients) > 1:
        raise PathlungError("it is of another patient than its scan (PatientID differs)")
    frames, own = _frames_of_reference(tags), series.tag("FrameOfReferenceUID")
    if frames and own and own not in frames:
        raise PathlungError("it was drawn on another scan (the frame of reference differs)")
