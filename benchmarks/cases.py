"""The real scans, as data_manifests/ lists them."""

from pathlib import Path

from pathlung.cases.manifest import read_manifest
from pathlung.io.tables import read_table

MANIFESTS = Path(__file__).parent.parent / "data_manifests"


def read_cases(name, data):
    return read_manifest(read_table(MANIFESTS / name, data), masks="optional")


def unseen_by_unet(data):
    """The scans with a lung mask whose patients the shipped U-Net did not train on."""
    seen = {case.patient_key for case in read_cases("unet.csv", data)}
    cases = read_cases("training.csv", data) + read_cases("held_out.csv", data)
    return [case for case in cases if case.observers and case.patient_key not in seen]
