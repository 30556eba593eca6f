"""Write a DICOM SEG. It alone of our outputs carries patient tags, as the standard demands."""

import re
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

import pathlung
from pathlung.errors import PathlungError
from pathlung.io.atomic import writing
from pathlung.io.dicom.series import Series

# The standard lets these be empty, and anonymisers often drop them, but highdicom needs them.
_MAY_BE_EMPTY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID",
    "StudyDate", "StudyTime", "ReferringPhysicianName",
)  # fmt: skip


def _describe(number: int, label: str) -> highdicom.seg.SegmentDescription:
    kinds = {"Right lung": ("3341006", "Right lung"), "Left lung": ("44029006", "Left lung")}
    value, meaning = kinds.get(label, (codes.SCT.Lung.value, "Lung"))
    return highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=label,
        segmented_property_category=codes.SCT.AnatomicalStructure,
        segmented_property_type=highdicom.sr.CodedConcept(value, "SCT", meaning),
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "pathlung", codes.DCM.ArtificialIntelligence, pathlung.__version__
        ),
    )


def write_seg(path: Path, labels: np.ndarray, series: object, *, binary: bool) -> None:
    """`labels` is indexed (slice, row, column), in the series' order."""
    if not isinstance(series, Series):
        raise PathlungError(
            f"{path}: a DICOM SEG refers to its source series, so the CT must be DICOM"
        )
    files = dict.fromkeys(image.file for image in series.slices)
    sources = [file.read(header_only=True) for file in files]
    for source in sources:
        for name in _MAY_BE_EMPTY:
            source.setdefault(name, "")
        if not source.get("SliceThickness") and "NumberOfFrames" not in source:
            source.SliceThickness = f"{series.grid().spacing_mm[2]:.6g}"
    if len(sources) == 1 and "NumberOfFrames" in sources[0]:
        frames = np.zeros((sources[0].NumberOfFrames, *labels.shape[1:]), np.uint8)
        frames[[image.frame for image in series.slices]] = labels
        labels = frames
    names = ["Lungs"] if binary else ["Right lung", "Left lung"]
    try:
        with pydicom.config.disable_value_validation():
            seg = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=np.minimum(labels, len(names)),
                segmentation_type="BINARY",
                segment_descriptions=[_describe(*pair) for pair in enumerate(names, 1)],
                series_instance_uid=highdicom.UID(),
                series_number=900,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="pathlung",
                manufacturer_model_name="pathlung",
                software_versions=pathlung.__version__,
                device_serial_number="none",
                series_description="Lungs (pathlung, research use only)",
            )
    except (AttributeError, ValueError) as error:
        # Their own message may quote a patient's tag.
        cause = str(error)
        for element in sources[0].group_dataset(0x0010):
            if value := str(element.value or "").strip():
                cause = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", f"<{element.keyword}>", cause)
        raise PathlungError(f"{path}: the series lacks what a DICOM SEG needs ({cause})") from None
    with writing(path) as temporary:
        seg.save_as(temporary)
