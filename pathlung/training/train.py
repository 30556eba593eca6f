"""`pathlung train`: from a table to a model file. Each way imports only its own libraries."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from pathlung.cases.case import Case
from pathlung.cases.manifest import read_manifest
from pathlung.errors import PathlungError
from pathlung.forest.model import Settings
from pathlung.io.atomic import check_outputs, new_folder, write_bytes
from pathlung.io.tables import Table
from pathlung.training.masks import prepare_examples

Report = Callable[[str], None]


def _protect_inputs(model: Path, table: Table, cases: list[Case]) -> None:
    check_outputs([model], [table.path, *(path for case in cases for path in case.inputs)])


def make_forest(
    table: Table, model: Path, method: str, simulated: int, work: Path | None, progress: Report,
    report: Report,
) -> dict[str, float]:  # fmt: skip
    """Returns the feature importances."""
    if "observer1" not in table.columns:
        from pathlung.training.rois import read_rois, train_from_rois

        scans = read_rois(table)
        _protect_inputs(model, table, [scan.case for scan in scans])
        trained, importances = train_from_rois(scans, Settings(method), report)
    elif method == "paper":
        raise PathlungError("the paper's method trains from ROIs; draw them with `pathlung sample`")
    else:
        from pathlung.training.cascade import fit_cascade
        from pathlung.training.examples import write_examples

        cases = read_manifest(table, masks="optional")
        _protect_inputs(model, table, cases)
        with tempfile.TemporaryDirectory() as scratch:
            folder = work or Path(scratch)
            patients = prepare_examples(cases, folder, write_examples, simulated, progress)
            trained, importances = fit_cascade(list(patients.values()), report)
    trained.save(model)
    return importances


def make_unet(
    table: Table, model: Path, simulated: int, steps: int, work: Path | None, progress: Report
) -> None:
    if "observer1" not in table.columns:
        raise PathlungError(f"{table.path}: a U-Net trains from masks, in a column 'observer1'")
    cases = read_manifest(table, masks="optional")
    _protect_inputs(model, table, cases)
    try:
        from pathlung.training.unet.export import export
        from pathlung.training.unet.run import train_unet
        from pathlung.training.unet.slices import write_slices
    except ImportError as error:
        raise PathlungError(
            f"training a U-Net needs {error.name}: install pathlung's `train-unet` extra"
        ) from error
    # It takes hours, so it can be resumed without having been asked to.
    folder = work or model.with_name(f"{model.name}.pathlung-work")
    progress(f"working in {folder}; if this is cut off, the same command goes on from there")
    with new_folder(folder):
        patients = prepare_examples(cases, folder, write_slices, simulated, progress)
        files = [path for paths in patients.values() for path in paths]
        write_bytes(model, export(train_unet(files, folder, steps, progress)))
    if not work:
        shutil.rmtree(folder)
