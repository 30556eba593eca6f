"""Commands that make models."""

from pathlib import Path
from typing import Any

import click

import pathlung
from pathlung.cli import options
from pathlung.cli.options import PATH, note
from pathlung.compute.notice import on_first_compile
from pathlung.errors import PathlungError
from pathlung.methods import METHODS, SIMULATED_CHESTS, TRAINING_STEPS

SHOWN_FEATURES = 24


@click.command()
@click.argument("source", metavar="TABLE.csv|OUTDIR", type=PATH)
@click.argument("model", metavar="MODEL", type=PATH)
@click.option(
    "--method",
    type=click.Choice(list(METHODS | TRAINING_STEPS), case_sensitive=False),
    help="A method, or one of the networks that all methods share. Default: by MODEL's extension.",
)
@options.threads
@click.option(
    "--root", type=PATH, metavar="DIR", help="Where paths start. Default: the table's folder."
)
@click.option("--steps", type=click.IntRange(1), help="For a network: batches to train on.")
@click.option(
    "--simulated",
    type=click.IntRange(0),
    default=SIMULATED_CHESTS,
    help="For unet and prior: how many diseased chests to simulate.",
)
@click.option(
    "--work", type=PATH, metavar="DIR", help="For a network: keep its work here, to resume from."
)
@click.option(
    "--outlines",
    type=PATH,
    metavar="FILE",
    help="For prior and findings: outlines that mend the labels.",
)
def train(source: Path, model: Path, **chosen: Any) -> None:
    """Teach the model your cases: from ROIs (image,x,y,z,label), from masks (image,observer1) or
    points (image,points), or from the accepted and edited masks in a batch folder.

    MODEL ends in .npz for a forest and in .onnx for a U-Net, and is a folder for the networks.
    """
    with on_first_compile(note):
        trained = pathlung.train(source, model, **chosen, report=note)
    if importances := trained.importances:
        click.echo("feature importances:")
        for name in sorted(importances, key=lambda name: -importances[name])[:SHOWN_FEATURES]:
            click.echo(f"  {importances[name]:.3f}  {name}")
    click.echo(trained.conclusion)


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
    drawn = [case for case in cases if case.has_reference]
    if not drawn:
        raise PathlungError(f"{manifest}: no case has a mask to draw from")
    with use_threads(threads):
        content, total = sample_rois(drawn, rois, count, seed)
    write_bytes(rois, content)
    click.echo(f"{total} ROIs from the {len(drawn)} of {len(cases)} cases that have masks")
