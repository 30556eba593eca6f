"""The real scans, as data_manifests/ lists them, and models that have not seen the test split."""

import argparse
import csv
import os
from pathlib import Path

import pathlung
from pathlung.cases.manifest import read_manifest
from pathlung.compute.shipped import OVERRIDE
from pathlung.io.tables import read_table, table_bytes

MANIFESTS = Path(__file__).parent.parent / "data_manifests"
# Fewer than for the shipped networks, which go on with all scans.
SPLIT_STEPS = {"prior": 12_000, "findings": 8000}


def read_rows(name):
    with (MANIFESTS / name).open(newline="") as file:
        return list(csv.DictReader(file))


def read_cases(name, data):
    return read_manifest(read_table(MANIFESTS / name, data), masks="optional")


def unseen_cases(data):
    """By name: the test split, and the scans that no model trains on."""
    test = [case for case in read_cases("training.csv", data) if case.extra["split"] == "test"]
    return {case.name: case for case in test + read_cases("held_out.csv", data)}


def parse_options(description, parts):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    return options


def train_on(rows, root, folder, method, **options):
    table = folder.with_name(f"{folder.name}_{method}.csv")
    table.write_bytes(table_bytes(list(rows[0]), rows))
    pathlung.train(table, folder, method=method, root=root, report=print, **options)


def use_split_models(data, work):
    """From here on, pathlung runs on models of the train split. Those that are missing are
    trained."""
    folder = work / "models"
    for method, table, file in (
        ("prior", "training.csv", "forest.npz"),
        ("findings", "findings.csv", "findings.onnx"),
    ):
        if not (folder / file).exists():
            rows = [row for row in read_rows(table) if row["split"] == "train"]
            train_on(
                rows,
                data,
                folder,
                method,
                steps=SPLIT_STEPS[method],
                outlines=MANIFESTS / "outlines.csv",
            )
    os.environ[OVERRIDE] = str(folder.absolute())
