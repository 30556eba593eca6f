"""Commands on many scans."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pathlung
from pathlung.cli import options
from pathlung.cli.options import PATH
from pathlung.compute.notice import on_first_compile
from pathlung.errors import PathlungError

if TYPE_CHECKING:
    from pathlung.api import Rows


def _finish(rows: "Rows", folder: Path) -> None:
    failed = len({name for name, _ in rows.errors})
    flagged = len({row["case"] for row in rows if row["flags"] and not row["error"]})
    if rows.absent:
        options.note(
            f"the masks of {len(rows.absent)} earlier cases that are no longer listed stay, "
            f"such as {rows.absent[0]}"
        )
    click.echo(
        f"{rows.listed - failed} of {rows.listed} cases done ({rows.reused} earlier), "
        f"{flagged} flagged; see {folder / 'report.html'}"
    )
    if failed:
        raise PathlungError(
            f"{failed} failed:"
            + "".join(f"\n  case {name}: {error}" for name, error in rows.errors)
        )


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.argument("folder", metavar="OUTDIR", type=PATH)
@click.option("--findings", is_flag=True, help="Also write the maps of findings.")
@click.option("--lobes", is_flag=True, help="Also write the lobes, and give their numbers.")
@click.option(
    "--pattern", metavar="GLOB", help="In a folder, only what is named like this is a scan."
)
@click.option("--verdicts", type=PATH, metavar="FILE", help="Default: verdicts.csv in OUTDIR.")
@options.jobs
@options.scheduler
@options.method
@options.model
@options.labels
@options.without
def batch(source: Path, folder: Path, **chosen: Any) -> None:
    """Segment a manifest, or a folder of volumes and DICOM studies. Run it again to resume."""
    with on_first_compile(options.note):
        _finish(pathlung.batch(source, folder, **chosen, progress=True, note=options.note), folder)


@click.command()
@click.argument("table", metavar="MANIFEST.csv", type=PATH)
@click.argument("folder", metavar="OUTDIR", type=PATH)
@options.jobs
@options.scheduler
@options.method
@options.model
@click.option(
    "--lola11", is_flag=True, help="Add LOLA11-style overlap, as for a data set so named."
)
def evaluate(table: Path, folder: Path, **chosen: Any) -> None:
    """Score against observers, and compare methods.

    Columns: case, dataset, image, observer1; optionally observer2..., lesion, effusion, and
    prediction or several prediction_NAME.
    """
    from pathlung.evaluation.summary import table_iv

    with on_first_compile(options.note):
        rows = pathlung.evaluate(table, folder, **chosen, progress=sys.stderr.isatty())
    click.echo(table_iv(rows.summary, rows.comparisons))
    if seen := sorted({row["case"] for row in rows if row["trained_on"]}):
        options.note(
            f"warning: the model trained on {', '.join(seen)}, so its scores there are too good"
        )
    _finish(rows, folder)


@click.command()
@click.argument(
    "dataset", type=click.Choice(["tb", "lola11", "exact09", "medgift"], case_sensitive=False)
)
@click.argument("root", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("table", metavar="OUT.csv", type=PATH)
@click.option(
    "--observer",
    "observers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    help="A folder of masks named after the cases. Repeat it for each observer.",
)
def manifest(dataset: str, root: Path, table: Path, observers: tuple[Path, ...]) -> None:
    """List a downloaded public data set as a manifest."""
    from pathlung.cases.datasets import make_manifest
    from pathlung.io.atomic import check_outputs, write_bytes

    content, listed, counts = make_manifest(dataset, root, table, list(observers))
    check_outputs([table], listed)
    write_bytes(table, content)
    click.echo(counts)
