"""Commands on one scan."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import pathlung
from pathlung.cli import options
from pathlung.cli.options import PATH, note

if TYPE_CHECKING:
    from pathlung.result import Segmentation


def _announce_compiling() -> None:
    from pathlung.compute.kernels import COMPILING, on_first_compile

    on_first_compile(lambda: note(COMPILING))


def _import_nibabel_alone() -> None:
    """It imports pydicom if it can, for header extensions that we never read."""
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import nibabel  # noqa: F401
        finally:
            del sys.modules["pydicom"]


def _write_picture(result: "Segmentation", path: Path) -> None:
    from pathlung.io.atomic import write_bytes
    from pathlung.reports.pictures import png_bytes

    write_bytes(path, png_bytes(result.picture()))


@click.command()
@click.argument("ct", type=PATH)
@click.argument("mask", type=PATH)
@options.method
@options.model
@options.threads
@options.series
@click.option("--orientation", metavar="LPS", help="Where the axes x, y and z really point.")
@options.labels
@click.option("--pathology", type=PATH, metavar="FILE", help="Also write the added diseased lung.")
@click.option("--probability", type=PATH, metavar="FILE", help="Also write the model's map.")
@click.option("--stats", type=PATH, metavar="FILE.json", help="Also write volumes and densities.")
@click.option("--picture", type=PATH, metavar="FILE.png", help="Also draw the result.")
@click.option("--stages", type=PATH, metavar="DIR", help="Also write each stage, and a figure.")
def segment(
    ct: Path, mask: Path, method: str | None, model: Path | None, threads: int | None,
    series: str | None, orientation: str | None, labels: str, pathology: Path | None,
    probability: Path | None, stats: Path | None, picture: Path | None, stages: Path | None,
) -> None:  # fmt: skip
    """Segment one CT: a NIfTI, Analyze, MetaImage or NRRD file, or a DICOM folder or zip.

    MASK is on the CT's grid, in the format that its extension names; .dcm is a DICOM SEG.
    """
    from pathlung.io import atomic, formats
    from pathlung.methods import choose_model
    from pathlung.result import STAGES

    if formats.has_extension(ct, formats.NIFTI):
        _import_nibabel_alone()
    formats.check_extension(mask, formats.WRITABLE + (".dcm",) * (not formats.is_volume_file(ct)))
    images = {"pathology": pathology, "probability": probability}
    loaded = None
    if stages:
        loaded = choose_model(method, model)
        images |= {name: stages / f"{name}.nii.gz" for name in STAGES[loaded.settings.method]}
    figure = stages / "stages.png" if stages else None
    for image in filter(None, images.values()):
        formats.check_extension(image)
    if picture:
        formats.check_extension(picture, (".png",))
    outputs = filter(None, [mask, *images.values(), stats, picture, figure])
    with atomic.new_folder(stages):
        formats.check_scan_outputs(outputs, ct, *filter(None, [model]))
        _announce_compiling()
        result = pathlung.segment(
            ct, method=method, model=loaded or model, threads=threads, series=series,
            orientation=orientation,
        )  # fmt: skip
        with atomic.together():
            result.save(mask, labels=labels)
            for name, path in images.items():
                if path:
                    result.save(path, name)
            if stats:
                atomic.write_bytes(stats, json.dumps(result.stats(), indent=2).encode() + b"\n")
            if picture:
                _write_picture(result, picture)
            if figure:
                from pathlung.reports.pictures import png_bytes
                from pathlung.reports.stage_figure import stage_figure

                atomic.write_bytes(figure, png_bytes(stage_figure(result)))
    for warning in result.warnings:
        note(f"warning: {warning}")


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
    import tempfile

    from pathlung.cohort.workspace import Workspace
    from pathlung.io.formats import write_raster
    from pathlung.simulation.phantom import make_phantom

    workspace, names = Workspace(folder, "demo"), ["ct.nii.gz", "mask.nii.gz", "picture.png"]
    # A user's own ct.nii.gz may well be there already.
    with workspace.claim(names, []), tempfile.TemporaryDirectory() as scratch:
        _announce_compiling()
        phantom = make_phantom()
        result = pathlung.segment(phantom.hu, spacing=phantom.spacing_mm)
        ct, mask, picture = paths = [Path(scratch, name) for name in names]
        write_raster(ct, phantom.hu, result.scan.grid)
        result.save(mask)
        _write_picture(result, picture)
        for path in paths:
            workspace.publish(path.name, path.read_bytes())
    click.echo(f"wrote {', '.join(names)} in {folder}")
