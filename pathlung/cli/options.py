"""Options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)
METHODS = click.Choice(["forest", "paper", "unet"], case_sensitive=False)

method = click.option(
    "--method",
    type=METHODS,
    help="forest (the default) sees anatomy in 3D; paper is the published method, on texture "
    "alone; unet is a network that takes each slice on its own.",
)
model = click.option("--model", type=PATH, metavar="FILE", help="A model from `pathlung train`.")
threads = click.option("--threads", type=click.IntRange(1), help="Default: every core.")
series = click.option("--series", help="A DICOM series, by its name in `pathlung info` or its UID.")
labels = click.option(
    "--labels",
    type=click.Choice(["lungmask", "lola11", "binary"], case_sensitive=False),
    default="lungmask",
    help="Right and left lung as 1 and 2, as 20 and 10, or both as 1.",
)
jobs = click.option(
    "--jobs", type=click.IntRange(1), help="Scans at once. Default: by cores and memory."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")


def note(message: str) -> None:
    click.echo(message, err=True)
