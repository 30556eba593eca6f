"""Commands on many scans."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlung.cli import options
from pathlung.cli.options import PATH
from pathlung.errors import PathlungError

if TYPE_CHECKING:
    from pathlung.cohort.runner import Outcome


def _finish(outcomes: list["Outcome"], folder: Path) -> None:
    failed = [f"\n  case {each.case.name}: {each.error}" for each in outcomes if each.error]
    reused = sum(each.reused for each in outcomes)
    flagged = sum(bool(each.result.get("flags")) for each in outcomes)
    click.echo(
        f"{len(outcomes) - len(failed)} of {len(outcomes)} cases done ({reused} earlier), "
        f"{flagged} flagged; see {folder / 'report.html'}"
    )
    if failed:
        raise PathlungError(f"{len(failed)} failed:{''.join(failed)}")


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.argument("folder", metavar="OUTDIR", type=PATH)
@options.jobs
@options.scheduler
@options.method
@options.model
@options.labels
def batch(
    source: Path, folder: Path, jobs: int | None, scheduler: str | None, method: str | None,
    model: Path | None, labels: str,
) -> None:  # fmt: skip
    """Segment a manifest, or a folder of volumes and DICOM studies. Run it again to resume."""
    from pathlung.cohort.batch import BATCH, cases_in
    from pathlung.cohort.runner import Options

    cases, chosen = cases_in(source, folder), Options(method, model, labels)
    _finish(
        BATCH.execute(cases, source, folder, chosen, jobs=jobs, scheduler=scheduler, progress=True),
        folder,
    )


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
def evaluate(
    table: Path, folder: Path, jobs: int | None, scheduler: str | None, method: str | None,
    model: Path | None, lola11: bool,
) -> None:  # fmt: skip
    """Score against observers.

    Columns: case, dataset, image, observer1; optionally observer2..., lesion and prediction.
    """
    from pathlung.cases.manifest import read_manifest
    from pathlung.cohort.runner import Options
    from pathlung.evaluation.evaluate import EVALUATE, summary_of
    from pathlung.evaluation.summary import table_iv
    from pathlung.io.tables import read_table

    cases, chosen = (
        read_manifest(read_table(table), masks="needed"),
        Options(method, model, lola11=lola11),
    )
    outcomes = EVALUATE.execute(
        cases, table, folder, chosen, jobs=jobs, scheduler=scheduler, progress=sys.stderr.isatty()
    )
    click.echo(table_iv(summary_of(outcomes)))
    _finish(outcomes, folder)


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
