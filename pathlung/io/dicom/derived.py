"""What a SEG and an RTSTRUCT share. They alone of our outputs carry patient tags, as they must."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import DataElement, Dataset, uid

import pathlung
from pathlung.errors import PathlungError
from pathlung.io.atomic import writing
from pathlung.io.dicom.series import Series
from pathlung.io.dicom.slices import Slice
from pathlung.io.dicom.tags import Tags

_DATE = rb"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
# Copied byte for byte, in the source's character set. The standard lets each be empty, and so
# one that does not fit its pattern is.
_INHERITED = {
    "PatientID": None, "PatientName": None, "PatientBirthDate": _DATE, "PatientSex": b"[MFO]",
    "AccessionNumber": None, "StudyID": None, "StudyDate": _DATE,
    "StudyTime": rb"\d{2,6}(\.\d+)?", "ReferringPhysicianName": None,
    "PositionReferenceIndicator": None,
}  # fmt: skip


def item(**values: Any) -> Dataset:
    """Without validation, which is slow and would quote a source's values in warnings."""
    dataset = Dataset()
    for name, value in values.items():
        tag = pydicom.tag.Tag(name)
        kind = pydicom.datadict.dictionary_VR(tag)[:2]
        # A contour has too many numbers to convert one by one.
        if joined := isinstance(value, np.ndarray):
            value = "\\".join(f"{number:.9g}" for number in value.ravel().tolist())
        dataset[tag] = DataElement(
            tag, kind, value, already_converted=joined, validation_mode=pydicom.config.IGNORE
        )
    return dataset


def image_reference(image: Slice, *, whole: bool = False, **more: Any) -> Dataset:
    """To a frame of a multi-frame file, or to the `whole` of it."""
    enhanced = "PerFrameFunctionalGroupsSequence" in image.header
    kind = image.tags.text("SOPClassUID")
    if not kind.startswith("1.2.840.10008."):
        kind = uid.EnhancedCTImageStorage if enhanced else uid.CTImageStorage
    frame = {"ReferencedFrameNumber": image.frame + 1} if enhanced and not whole else {}
    return item(
        ReferencedSOPClassUID=kind,
        ReferencedSOPInstanceUID=image.tags.text("SOPInstanceUID"),
        **frame,
        **more,
    )


def distinct_images(slices: Sequence[Slice]) -> list[Dataset]:
    return [
        image_reference(image, whole=True)
        for image in {each.file: each for each in slices}.values()
    ]


def source_series(path: Path, source: object) -> Series:
    if not isinstance(source, Series):
        raise PathlungError(f"{path}: it must refer to its source series, so the CT must be DICOM")
    return source


def save_derived(
    path: Path, series: Series, kind: uid.UID, modality: str, dataset: Dataset
) -> None:
    """Complete `dataset` with the patient, the study and ourselves, and write it."""
    source, now = Tags.of(series.slices[0].file.read(header_only=True)), datetime.now()
    values: dict[str, Any] = {
        name: raw if not pattern or re.fullmatch(pattern, raw) else b""
        for name, pattern in _INHERITED.items()
        for raw in [source.raw(name)]
    }
    values |= {name: value.decode() for name, value in values.items() if _INHERITED[name]}
    if characters := source.text("SpecificCharacterSet"):
        values["SpecificCharacterSet"] = characters.split("\\")
    dataset.update(
        item(
            **values, SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), Modality=modality,
            StudyInstanceUID=series.tag("StudyInstanceUID") or uid.generate_uid(),
            SeriesInstanceUID=uid.generate_uid(), SeriesNumber=900, InstanceNumber=1,
            SeriesDescription="Lungs (pathlung, research use only)", Manufacturer="pathlung",
            ManufacturerModelName="pathlung", SoftwareVersions=pathlung.__version__,
            DeviceSerialNumber="none", InstanceCreationDate=f"{now:%Y%m%d}",
            InstanceCreationTime=f"{now:%H%M%S}",
        )
    )  # fmt: skip
    dataset.ensure_file_meta()
    # Explicit VR cannot hold a contour of more than 64 kB.
    implicit = modality == "RTSTRUCT"
    dataset.file_meta.TransferSyntaxUID = (
        uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    )
    with writing(path) as temporary:
        pydicom.dcmwrite(temporary, dataset, enforce_file_format=True)
