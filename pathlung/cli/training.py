"""Commands that make models."""

from pathlib import Path

import click

from pathlung.cli import options
from pathlung.cli.options import PATH, note
from pathlung.errors import PathlungError

SIMULATED_CHESTS = 500


@click.command()
@click.argument("table", metavar="TABLE.csv", type=PATH)
@click.argument("model", metavar="MODEL.npz", type=PATH)
@options.method
@options.threads
@click.option(
    "--simulated",
    type=click.IntRange(0),
    default=SIMULATED_CHESTS,
    help="From masks: how many diseased chests to simulate, at most 40 a scan.",
)
@click.option(
    "--work", type=PATH, metavar="DIR", help="From masks: keep examples here, to resume from."
)
@click.option(
    "--root", type=PATH, metavar="DIR", help="Where paths start. Default: the table's folder."
)
def train(
    table: Path,
    model: Path,
    method: str | None,
    threads: int | None,
    simulated: int,
    work: Path | None,
    root: Path | None,
) -> None:
    """Train from ROIs (image,x,y,z,label), or from masks (case,image,observer1)."""
    import tempfile

    from pathlung.cohort.manifest import read_manifest
    from pathlung.compute import use_threads
    from pathlung.io.atomic import check_outputs
    from pathlung.io.formats import check_extension
    from pathlung.io.tables import read_table
    from pathlung.model import Settings
    from pathlung.training import cascade, masks, rois

    check_extension(model, (".npz",))
    rows = read_table(table, root)
    with use_threads(threads), tempfile.TemporaryDirectory() as scratch:
        if "observer1" not in rows.columns:
            scans = rois.read_rois(rows)
            check_outputs([model], [table, *(path for scan in scans for path in scan.case.inputs)])
            trained, importances = rois.train_from_rois(
                scans, Settings(method or "forest"), click.echo
            )
        elif method == "paper":
            raise PathlungError(
                "the paper's method trains from ROIs; draw them with `pathlung sample`"
            )
        else:
            cases = read_manifest(rows, masks="optional")
            check_outputs([model], [table, *(path for case in cases for path in case.inputs)])
            patients = masks.prepare_examples(
                cases, work or Path(scratch), cascade.SETTINGS, simulated, note
            )
            trained, importances = cascade.fit_cascade(list(patients.values()), click.echo)
    trained.save(model)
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
    from pathlung.cohort.manifest import read_manifest
    from pathlung.compute import use_threads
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
