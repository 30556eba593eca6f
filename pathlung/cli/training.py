"""Commands that make models."""

from pathlib import Path

import click

from pathlung.cli import options
from pathlung.cli.options import PATH, note
from pathlung.errors import PathlungError

SIMULATED_CHESTS = 500
UNET_STEPS = 12_000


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
    from pathlung.compute.threads import use_threads
    from pathlung.io.formats import check_extension
    from pathlung.io.tables import read_table
    from pathlung.training.train import make_forest, make_unet

    method = method or ("unet" if model.suffix.lower() == ".onnx" else "forest")
    check_extension(model, (".onnx" if method == "unet" else ".npz",))
    rows = read_table(table, root)
    with use_threads(threads):
        if method == "unet":
            make_unet(rows, model, simulated, steps, work, note)
            return
        importances = make_forest(rows, model, method, simulated, work, note, click.echo)
    click.echo("feature importances:")
    for name in sorted(importances, key=lambda name: -importances[name])[:24]:
        click.echo(f"  {importances[name]:.3f}  {name}")


@click.command()
@click.argument("manifest", metavar="MANIFEST.csv", type=PATH)
@click.argument("rois", metavar="ROIS.csv", type=PATH)
@click.option("--count", type=click.IntRange(4), default=600, help="The most ROIs from one scan.")
@click.option("--seed", type=click.IntRange(0), default=0)
@options.threads
def sample(manifest: Path, rois: Path, count: int, seed: int, threads: int | None) -> None:
    """Draw a table of ROIs from each case's first observer."""
    from pathlung.cases.manifest import read_manifest
    from pathlung.compute.threads import use_threads
    from pathlung.io.atomic import check_outputs, write_bytes
    from pathlung.io.tables import read_table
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
