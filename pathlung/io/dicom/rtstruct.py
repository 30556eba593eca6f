"""Write an RT Structure Set on the source series."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import contourpy
import numpy as np
from pydicom import Dataset, uid

from pathlung.io.dicom.derived import (
    distinct_images,
    image_reference,
    item,
    save_derived,
    source_series,
)
from pathlung.io.dicom.seg import Segment
from pathlung.io.dicom.slices import Slice
from pathlung.labels import ANY_FINDING, FINDINGS

# Just inside the pixels' edges, so that readers which round corners to pixels agree with those
# which test pixels against the outline.
LEVEL = 0.55
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def _loops(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Closed outlines (n, 2: column, row). One inside another is a hole."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return
    box = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    for line in contourpy.contour_generator(z=box, line_type="Separate").lines(LEVEL):
        loop = np.asarray(line)[:-1]
        ahead, behind = np.roll(loop, -1, 0) - loop, loop - np.roll(loop, 1, 0)
        turns = np.abs(ahead[:, 0] * behind[:, 1] - ahead[:, 1] * behind[:, 0]) > 1e-6
        yield loop[turns] + (columns[0] - 1, rows[0] - 1)


def _contours(mask: np.ndarray, image: Slice) -> Iterator[Dataset]:
    for loop in _loops(mask):
        points = image.origin + (loop * image.spacing_mm) @ image.directions
        yield item(
            ContourImageSequence=[image_reference(image)],
            ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points),
            ContourData=points.round(3),
        )  # fmt: skip


def write_rtstruct(path: Path, segments: Sequence[Segment], source: object) -> None:
    """Label maps are in the series' order. Empty structures are left out."""
    series = source_series(path, source)
    frame = series.tag("FrameOfReferenceUID") or uid.generate_uid()
    names, shapes, kinds = list[Dataset](), [], []
    for label, image in segments:
        planes = zip(image, series.slices, strict=True)
        if not (
            contours := [c for plane, at in planes for c in _contours(plane == label.value, at)]
        ):
            continue
        number, kind = len(names) + 1, "" if label in (*FINDINGS, ANY_FINDING) else "ORGAN"
        names.append(
            item(
                ROINumber=number,
                ROIName=label.structure,
                ReferencedFrameOfReferenceUID=frame,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        shapes.append(
            item(
                ReferencedROINumber=number,
                ROIDisplayColor=list(label.colour),
                ContourSequence=contours,
            )
        )
        kinds.append(
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=kind,
                ROIInterpreter="",
            )
        )
    images = item(
        SeriesInstanceUID=series.tag("SeriesInstanceUID"),
        ContourImageSequence=distinct_images(series.slices),
    )
    study = item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=series.tag("StudyInstanceUID"),
        RTReferencedSeriesSequence=[images],
    )
    now = datetime.now()
    dataset = item(
        StructureSetLabel="pathlung",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        OperatorsName="",
        ApprovalStatus="UNAPPROVED",
        FrameOfReferenceUID=frame,
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=names,
        ROIContourSequence=shapes,
        RTROIObservationsSequence=kinds,
    )
    save_derived(path, series, uid.RTStructureSetStorage, "RTSTRUCT", dataset)
