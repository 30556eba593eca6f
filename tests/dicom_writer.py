"""DICOM series made from arrays, in the forms that scanners and archives produce."""

import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from support import ORIGIN_MM

PATIENT = "Secret^Patient"
ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(
        a, lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(
        a, codecformat="j2k", reversible=True
    ),
}


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def _short(values):
    return [round(float(value), 6) for value in values]


def make_slices(
    hu,
    spacing_mm,
    *,
    origins=None,
    directions=(1, 0, 0, 0, 1, 0),
    intercept=-1024,
    signed=False,
    **tags,
):
    """One dataset a slice. `intercept` may be a list, with one for each."""
    if origins is None:
        origins = ORIGIN_MM + np.outer(np.arange(len(hu)), (0, 0, spacing_mm[0]))
    shared = {
        "SOPClassUID": uid.CTImageStorage, "Modality": "CT", "PatientName": PATIENT,
        "PatientID": "SecretID", "StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4",
        "SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 2, "SliceThickness": 1,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], "PixelSpacing": _short(spacing_mm[1:]),
        "ImageOrientationPatient": _short(directions), "RescaleSlope": 1,
    } | tags  # fmt: skip
    slices = []
    for number, (plane, origin, offset) in enumerate(
        zip(hu, origins, np.broadcast_to(intercept, len(hu)), strict=True)
    ):
        dataset = item(**shared, InstanceNumber=number + 1, RescaleIntercept=int(offset))
        dataset.ImagePositionPatient = _short(origin)
        dataset.set_pixel_data((plane - offset).astype("i2" if signed else "u2"), "MONOCHROME2", 16)
        slices.append(dataset)
    return slices


def enhanced(slices):
    """The slices as the frames of one file, in the order given."""
    first = slices[0]
    dataset = item(**{name: first[name].value for name in (
        "Modality", "PatientName", "PatientID", "StudyInstanceUID", "SeriesInstanceUID",
        "FrameOfReferenceUID", "SeriesNumber", "ImageType",
    )})  # fmt: skip
    dataset.SOPClassUID = uid.EnhancedCTImageStorage
    dataset.set_pixel_data(np.array([each.pixel_array for each in slices]), "MONOCHROME2", 16)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=1)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=each.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=1, RescaleIntercept=each.RescaleIntercept)
            ],
        )
        for each in slices
    ]
    return dataset


def save_slices(folder, slices, syntax=uid.ExplicitVRLittleEndian, name="{}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(slices):
        if syntax == uid.RLELossless:
            dataset.compress(syntax)
        elif syntax in ENCODERS:
            frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns).view("u2")
            dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
            dataset["PixelData"].VR = "OB"
        elif syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
        dataset.file_meta.TransferSyntaxUID = syntax
        pydicom.dcmwrite(folder / name.format(number), dataset, enforce_file_format=True)
    return folder


def save_rtstruct(path, shapes, series=None, **tags):
    """`shapes` gives each structure's contours by name."""
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID="1.9",
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(shapes)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=c) for n, c in enumerate(shapes.values())
        ],
        **tags,
    )
    if series:
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
        dataset.ReferencedFrameOfReferenceSequence = [
            item(FrameOfReferenceUID="1.2.4", RTReferencedStudySequence=[study])
        ]
    dataset.ensure_file_meta()
    save_slices(path.parent, [dataset], name=path.name)
    return path
