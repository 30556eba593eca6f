"""Write a binary DICOM SEG, with a frame for each slice that a segment is on."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag

import pathlung
from pathlung.errors import PathlungError
from pathlung.io.dicom.derived import (
    distinct_images,
    image_reference,
    item,
    save_derived,
    source_series,
)
from pathlung.io.dicom.series import Series
from pathlung.labels import ANY_FINDING, FINDINGS, Label

# A label, and the label map (slice, row, column) in which its value stands.
Segment = tuple[Label, np.ndarray]


def _code(value: str, meaning: str, scheme: str = "SCT") -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _lab(colour: tuple[int, int, int]) -> list[int]:
    """sRGB as DICOM's CIELab."""
    linear = ((np.array(colour) / 255 + 0.055) / 1.055) ** 2.4
    xyz = np.cbrt(
        np.array([[0.434, 0.376, 0.19], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]) @ linear
    )
    lab = (
        1.16 * xyz[1] - 0.16,
        (500 * (xyz[0] - xyz[1]) + 128) / 255,
        (200 * (xyz[1] - xyz[2]) + 128) / 255,
    )
    return [round(65535 * min(max(part, 0), 1)) for part in lab]


def _describe(number: int, label: Label) -> Dataset:
    ill = label in (*FINDINGS, ANY_FINDING)
    category = (
        ("49755003", "Morphologically Abnormal Structure")
        if ill
        else ("91723000", "Anatomical Structure")
    )
    return item(
        SegmentNumber=number, SegmentLabel=label.name, SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=f"pathlung {pathlung.__version__}",
        SegmentedPropertyCategoryCodeSequence=_code(*category),
        SegmentedPropertyTypeCodeSequence=_code(*label.code),
        RecommendedDisplayCIELabValue=_lab(label.colour),
    )  # fmt: skip


def _shared_groups(series: Series) -> Dataset:
    grid, first = series.grid(), series.slices[0]
    # The source's own SpacingBetweenSlices is often that of a series that it was thinned from.
    step = grid.spacing_mm[2:]
    measures = item(PixelSpacing=first.spacing_mm[::-1], SliceThickness=step)
    if grid.slice_origins_mm is None:
        measures.update(item(SpacingBetweenSlices=step))
    orientation = item(ImageOrientationPatient=first.directions)
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _slice_groups(series: Series, index: int) -> dict[str, list[Dataset]]:
    purpose = _code("121322", "Source image for image processing operation", "DCM")
    image = series.slices[index]
    source = image_reference(
        image, SpatialLocationsPreserved="YES", PurposeOfReferenceCodeSequence=purpose
    )
    derivation = item(
        SourceImageSequence=[source], DerivationCodeSequence=_code("113076", "Segmentation", "DCM")
    )
    return {
        "DerivationImageSequence": [derivation],
        "PlanePositionSequence": [item(ImagePositionPatient=image.origin)],
    }


def _packed(planes: list[np.ndarray]) -> bytes:
    """Frames follow each other bit by bit. Eight of them always end on a byte."""
    content = b"".join(
        np.packbits(planes[first : first + 8], bitorder="little").tobytes()
        for first in range(0, len(planes), 8)
    )
    return content + b"\0" * (len(content) % 2)


def write_seg(path: Path, segments: Sequence[Segment], source: object) -> None:
    """Label maps are in the series' order. Empty segments are left out."""
    series = source_series(path, source)
    descriptions, frames, planes = list[Dataset](), [], []
    by_slice: dict[int, dict[str, list[Dataset]]] = {}
    for label, image in segments:
        masks = ((index, plane == label.value) for index, plane in enumerate(image))
        if not (used := [(index, mask) for index, mask in masks if mask.any()]):
            continue
        descriptions.append(_describe(number := len(descriptions) + 1, label))
        for index, mask in used:
            by_slice[index] = by_slice.get(index) or _slice_groups(series, index)
            planes.append(mask)
            frames.append(
                item(
                    **by_slice[index],
                    FrameContentSequence=[item(DimensionIndexValues=[number, index + 1])],
                    SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                )
            )
    if not frames:
        raise PathlungError(f"{path}: the mask is empty, which a DICOM SEG cannot be")
    organisation, now = uid.generate_uid(), datetime.now()
    dimensions = [
        item(
            DimensionOrganizationUID=organisation,
            DimensionIndexPointer=Tag(index),
            FunctionalGroupPointer=Tag(group),
        )
        for index, group in (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
    ]
    referenced = item(
        SeriesInstanceUID=series.tag("SeriesInstanceUID"),
        ReferencedInstanceSequence=distinct_images(series.slices),
    )
    overlap = len({id(image) for _, image in segments}) > 1
    dataset = item(
        ImageType=["DERIVED", "PRIMARY"], SegmentationType="BINARY", ContentLabel="LUNGS",
        ContentDescription="", ContentCreatorName="", ContentDate=f"{now:%Y%m%d}",
        ContentTime=f"{now:%H%M%S}", SegmentsOverlap="YES" if overlap else "NO",
        FrameOfReferenceUID=series.tag("FrameOfReferenceUID") or uid.generate_uid(),
        ReferencedSeriesSequence=[referenced], SegmentSequence=descriptions,
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=dimensions, SharedFunctionalGroupsSequence=[_shared_groups(series)],
        PerFrameFunctionalGroupsSequence=frames, NumberOfFrames=len(frames),
        Rows=planes[0].shape[0], Columns=planes[0].shape[1], SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2", PixelRepresentation=0, BitsAllocated=1,
        BitsStored=1, HighBit=0, LossyImageCompression="00", PixelData=_packed(planes),
    )  # fmt: skip
    save_derived(path, series, uid.SegmentationStorage, "SEG", dataset)
