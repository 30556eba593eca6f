"""Commands on one scan."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlung.cli import options
from pathlung.cli.options import PATH, note
from pathlung.compute.notice import on_first_compile
from pathlung.compute.threads import use_threads
from pathlung.methods import DEFAULT, METHODS, choose_model

if TYPE_CHECKING:
    from pathlung.analysis import Analysis
    from pathlung.request import Request

SHOWN_NUMBERS = ("volume_ml", "pathology_ml", "pathology_share", "fluid_ml", "mean_hu")


def _run(
    request: "Request", threads: int | None, files: dict[str, Any], *, numbers: bool = False
) -> "Analysis":
    from pathlung.outputs import Outputs

    if files["stages"]:
        method = (
            DEFAULT if request.mask else choose_model(request.method, request.model).settings.method
        )
        files["stage_names"] = tuple(
            n for n in METHODS[method].stages if not (request.mask and n == "supervoxels")
        )
    outputs = Outputs(**files)
    with (
        outputs.checked(request.path, *request.other_inputs),
        use_threads(threads),
        on_first_compile(note),
    ):
        outputs.write(analysis := request.run())
        for notice in analysis.notices(
            numbers=numbers or bool(outputs.stats), lobes=bool(outputs.lobes)
        ):
            note(f"warning: {notice}")
    return analysis


@click.command()
@click.argument("ct", type=PATH)
@click.argument("mask", type=PATH)
@options.method
@options.model
@click.option("--points", type=PATH, metavar="FILE", help="Clicks that say lung or not lung.")
@options.without
@options.threads
@options.series
@options.orientation
@options.outputs
def segment(
    ct: Path, method: str | None, model: Path | None, points: Path | None, without: tuple[str, ...],
    threads: int | None, series: str | None, orientation: str | None, **files: Any,
) -> None:  # fmt: skip
    """Segment one CT: a NIfTI, Analyze, MetaImage or NRRD file, or a DICOM folder or zip.

    MASK is on the CT's grid, in the format that its extension names; .dcm is a DICOM SEG.
    """
    from pathlung.request import Request

    _run(Request(ct, series, orientation, method, model, points, without=without), threads, files)


@click.command()
@click.argument("ct", type=PATH)
@click.argument("given", metavar="MASK")
@click.option("--mask", type=PATH, metavar="FILE", help="Also write the mask, with its sides.")
@options.without
@options.threads
@options.series
@options.orientation
@options.outputs
def measure(
    ct: Path, given: str, without: tuple[str, ...], threads: int | None, series: str | None,
    orientation: str | None, **files: Any,
) -> None:  # fmt: skip
    """Give the numbers, findings and lobes for any lung mask, and print the main numbers."""
    from pathlung.io.masks import MaskFile
    from pathlung.io.tables import aligned
    from pathlung.measures.names import PARTS
    from pathlung.request import Request

    request = Request(ct, series, orientation, mask=MaskFile.parse(given), without=without)
    stats = _run(request, threads, files, numbers=True).stats(lobes=bool(files["lobes"]))
    cells = {part: [stats[part][name] for name in SHOWN_NUMBERS] for part in PARTS if part in stats}
    lines = [
        [part, *("-" if v is None else f"{v:.{1 if abs(v) >= 1 else 3}f}" for v in own)]
        for part, own in cells.items()
    ]
    click.echo(aligned([["part", *SHOWN_NUMBERS], *lines]))


@click.command()
@click.argument("path", type=PATH)
@options.series
def info(path: Path, series: str | None) -> None:
    """List the series in PATH, which one would be used and why, and its grid."""
    from pathlung.io.describe import describe_path

    for line in describe_path(path, series):
        click.echo(line)


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
def demo(folder: Path) -> None:
    """Make a synthetic diseased chest, segment it, and draw the result."""
    from pathlung.cohort.workspace import Workspace
    from pathlung.io.memory import from_memory
    from pathlung.outputs import nifti_bytes
    from pathlung.reports.pictures import png_bytes
    from pathlung.request import Request
    from pathlung.simulation.phantom import make_phantom

    workspace, names = Workspace(folder, "demo"), ["ct.nii.gz", "mask.nii.gz", "picture.png"]
    with workspace.locked(), on_first_compile(note):
        # A user's own ct.nii.gz may well be there already.
        workspace.check(names, [])
        phantom = make_phantom()
        analysis = Request(from_memory(phantom.hu, phantom.spacing_mm)[0]).run()
        files = (
            *(nifti_bytes(analysis, name, "lungmask") for name in ("ct", "labels")),
            png_bytes(analysis.picture()),
        )
        workspace.publish(dict(zip(names, files, strict=True)))
    click.echo(f"wrote {', '.join(names)} in {folder}")
