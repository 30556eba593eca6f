"""Commands that make models."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlung.cli import options
from pathlung.cli.options import PATH, note
from pathlung.errors import PathlungError

if TYPE_CHECKING:
    from pathlung.cohort.manifest import Case
    from pathlung.io.tables import Table

SIMULATED_CHESTS = 500
UNET_STEPS = 12_000


def _cases(rows: "Table", table: Path, model: Path) -> list["Case"]:
    from pathlung.cohort.manifest import read_manifest
    from pathlung.io.atomic import check_outputs

    cases = read_manifest(rows, masks="optional")
    check_outputs([model], [table, *(path for case in cases for path in case.inputs)])
    return cases


def _train_unet(
    cases: list["Case"], model: Path, simulated: int, steps: int, work: Path | None
) -> None:
    import shutil

    from pathlung.io.atomic import new_folder, write_bytes
    from pathlung.training.masks import prepare_examples
    from pathlung.training.unet.slices import write_slices

    try:
        from pathlung.training.unet.export import export
        from pathlung.training.unet.run import train_unet
    except ImportError as error:
        raise PathlungError(
            f"training a U-Net needs {error.name}: install pathlung's `train-unet` extra"
        ) from error
    # It takes hours, so it can be resumed without having been asked to.
    folder = work or model.with_name(f"{model.name}.pathlung-work")
    note(f"working in {folder}; if this is cut off, the same command goes on from there")
    with new_folder(folder):
        patients = prepare_examples(cases, folder, write_slices, simulated, note)
        files = [path for paths in patients.values() for path in paths]
        write_bytes(model, export(train_unet(files, folder, steps, note)))
    if not work:
        shutil.rmtree(folder)


def _train_forest(
    rows: "Table", table: Path, model: Path, method: str, simulated: int, work: Path | None
) -> None:
    import tempfile

    from pathlung.io.atomic import check_outputs
    from pathlung.model import Settings
    from pathlung.training import rois

    if "observer1" not in rows.columns:
        scans = rois.read_rois(rows)
        check_outputs([model], [table, *(path for scan in scans for path in scan.case.inputs)])
        trained, importances = rois.train_from_rois(scans, Settings(method), click.echo)
    elif method == "paper":
        raise PathlungError("the paper's method trains from ROIs; draw them with `pathlung sample`")
    else:
        from pathlung.training.cascade import fit_cascade
        from pathlung.training.examples import write_examples
        from pathlung.training.masks import prepare_examples

        cases = _cases(rows, table, model)
        with tempfile.TemporaryDirectory() as scratch:
            folder = work or Path(scratch)
            patients = prepare_examples(cases, folder, write_examples, simulated, note)
            trained, importances = fit_cascade(list(patients.values()), click.echo)
    trained.save(model)
    click.echo("feature importances:")
    for name in sorted(importances, key=lambda name: -importances[name])[:24]:
        click.echo(f"  {importances[name]:.3f}  {name}")


@click.command()
@click.argument("table", metavar="TABLE.csv", type=PATH)
@click.argument("model", metavar="MODEL", type=PATH)
@options.method
@options.threads
@click.option(
    "--simulated",
    type=click.IntRange(0),
    default=SIMULATED_CHESTS,
    help="From masks: how many diseased chests to simulate, at most 40 a scan.",
)
@click.option(
    "--steps", type=click.IntRange(1), default=UNET_STEPS, help="For unet: batches to train on."
)
@click.option(
    "--work", type=PATH, metavar="DIR", help="From masks: keep examples here, to resume from."
)
@click.option(
    "--root", type=PATH, metavar="DIR", help="Where paths start. Default: the table's folder."
)
def train(
    table: Path, model: Path, method: str | None, threads: int | None, simulated: int, steps: int,
    work: Path | None, root: Path | None,
) -> None:  # fmt: skip
    """Train from ROIs (image,x,y,z,label), or from masks (case,image,observer1).

    MODEL ends in .npz for a forest, and in .onnx for a U-Net.
    """
    from pathlung.io.formats import check_extension
    from pathlung.io.tables import read_table
    from pathlung.threads import use_threads

    method = method or ("unet" if model.suffix.lower() == ".onnx" else "forest")
    check_extension(model, (".onnx" if method == "unet" else ".npz",))
    rows = read_table(table, root)
    with use_threads(threads):
        if method != "unet":
            _train_forest(rows, table, model, method, simulated, work)
        elif "observer1" in rows.columns:
            _train_unet(_cases(rows, table, model), model, simulated, steps, work)
        else:
            raise PathlungError(f"{table}: a U-Net trains from masks, in a column 'observer1'")


@click.command()
@click.argument("manifest", metavar="MANIFEST.csv", type=PATH)
@click.argument("rois", metavar="ROIS.csv", type=PATH)
@click.option("--count", type=click.IntRange(4), default=600, help="The most ROIs from one scan.")
@click.option("--seed", type=click.IntRange(0), default=0)
@options.threads
def sample(manifest: Path, rois: Path, count: int, seed: int, threads: int | None) -> None:
    """Draw a table of ROIs from each case's first observer."""
    from pathlung.cohort.manifest import read_manifest
    from pathlung.io.atomic import check_outputs, write_bytes
    from pathlung.io.tables import read_table
    from pathlung.threads import use_threads
    from pathlung.training.sampling import sample_rois

    cases = read_manifest(read_table(manifest), masks="optional")
    check_outputs([rois], [manifest, *(path for case in cases for path in case.inputs)])
    drawn = [case for case in cases if case.observers or case.lesion]
    if not drawn:
        raise PathlungError(f"{manifest}: no case has a mask to draw from")
    with use_threads(threads):
        content, total = sample_rois(drawn, rois, count, seed)
    write_bytes(rois, content)
    click.echo(f"{total} ROIs from the {len(drawn)} of {len(cases)} cases that have masks")
