"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pathlung.labels import FINDINGS, SCHEMES
from pathlung.methods import DEFAULT, METHODS

PATH = click.Path(path_type=Path, readable=False)

method = click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    help="; ".join(
        f"{name}{' (the default)' * (name == DEFAULT)}: {m.summary}" for name, m in METHODS.items()
    )
    + ".",
)
model = click.option("--model", type=PATH, metavar="FILE", help="A model from `pathlung train`.")
threads = click.option("--threads", type=click.IntRange(1), help="Default: every core.")
series = click.option("--series", help="A DICOM series, by its name in `pathlung info` or its UID.")
orientation = click.option(
    "--orientation", metavar="LPS", help="Where the axes x, y and z really point."
)
labels = click.option(
    "--labels",
    type=click.Choice(list(SCHEMES), case_sensitive=False),
    default=next(iter(SCHEMES)),
    help="Right and left lung as "
    + "; ".join(f"{s.lungs[0]} and {s.lungs[1]} ({name})" for name, s in SCHEMES.items())
    + ".",
)
without = click.option(
    "--without",
    multiple=True,
    metavar="WHAT",
    help=(
        f"Leave out of the mask a finding ({', '.join(each.key for each in FINDINGS)}), or a "
        "structure (FILE, or FILE#Name). Repeat it for several."
    ),
)
jobs = click.option(
    "--jobs", type=click.IntRange(1), help="Scans at once. Default: by cores and memory."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")

_OUTPUTS = {
    "findings": (
        "FILE",
        "Also write " + ", ".join(f"{each.value} {each.name.lower()}" for each in FINDINGS) + ".",
    ),
    "pathology": ("FILE", "Also write where there is any finding."),
    "lobes": ("FILE", "Also write the lobes, and give their numbers."),
    "probability": ("FILE", "Also write the model's map."),
    "rtstruct": ("FILE", "Also write an RT Structure Set."),
    "stats": ("FILE.json", "Also write volumes, findings and densities."),
    "picture": ("FILE.png", "Also draw the result."),
    "stages": ("DIR", "Also write each stage, and a figure."),
}


def outputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """The fields of `pathlung.outputs.Outputs`."""
    for name, (metavar, text) in reversed(_OUTPUTS.items()):
        command = click.option(f"--{name}", type=PATH, metavar=metavar, help=text)(command)
    return labels(command)


def note(message: str) -> None:
    click.echo(message, err=True)
