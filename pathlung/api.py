"""What the commands do, for Python. Each imports late, and so pays only for what it uses.

Bad input raises `PathlungError`.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathlung.compute.threads import use_threads
from pathlung.errors import PathlungError
from pathlung.methods import SIMULATED_CHESTS, AnyModel

if TYPE_CHECKING:
    import numpy as np

    from pathlung.cohort.plan import Outcome
    from pathlung.io.memory import Form
    from pathlung.io.raster import Raster
    from pathlung.result import Segmentation

File = str | os.PathLike[str]


class Rows(list[dict[str, Any]]):
    """A list of dicts, which `pandas.DataFrame` takes as it is. What else a call gives are its
    attributes."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), **more: Any) -> None:
        super().__init__(rows)
        vars(self).update(more)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _path(file: Any) -> Any:
    return Path(file) if isinstance(file, str | os.PathLike) else file


def _listed(parts: File | Sequence[File]) -> tuple[str, ...]:
    return (str(parts),) if isinstance(parts, str | os.PathLike) else tuple(map(str, parts))


def _source(
    image: Any, spacing: Sequence[float] | None, affine: "np.ndarray | None"
) -> "tuple[Path | Raster, Form]":
    from pathlung.io.memory import Form, from_memory

    if isinstance(path := _path(image), Path) and spacing is None and affine is None:
        # A result may read it again, from another working folder.
        return path.absolute(), Form("sitk")
    raster, form = from_memory(image, spacing, affine)
    # The caller may go on to change their own. SimpleITK has handed out a copy already.
    return raster if form.kind == "sitk" else replace(raster, voxels=raster.voxels.copy()), form


def _check_count(name: str, count: int | None) -> None:
    if count is not None and count < 1:
        raise PathlungError(f"{name} must be at least 1, not {count}")


def segment(
    ct: Any, *, method: str | None = None, model: AnyModel | File | None = None,
    threads: int | None = None, series: str | int | None = None, orientation: str | None = None,
    spacing: Sequence[float] | None = None, affine: "np.ndarray | None" = None,
    points: File | None = None, without: File | Sequence[File] = (),
) -> "Segmentation":  # fmt: skip
    """Segment the lungs in `ct`: a path, a SimpleITK, nibabel or TorchIO image, a MONAI tensor, or
    an array of HU.

    An array needs `spacing` (z, y, x in mm) if indexed as SimpleITK does, or `affine` if indexed
    as nibabel does. `orientation`, such as "LPS", says where the axes x, y and z (or i, j and k)
    point, overriding any header. `points` is a file of clicks that mend the mask, and `without`
    names findings or masks to leave out of it.
    """
    from pathlung.methods import choose_model
    from pathlung.request import Request
    from pathlung.result import Segmentation

    _check_count("threads", threads)
    source, form = _source(ct, spacing, affine)
    # Loaded now, since the result must outlive the model's file.
    loaded = None if model is None else choose_model(method, _path(model))
    request = Request(
        source, None if series is None else str(series), orientation, method, loaded,
        points and Path(points).absolute(), without=_listed(without),  # type: ignore[arg-type]
    )  # fmt: skip
    return Segmentation(request, form, threads)


def measure(
    ct: Any, mask: Any, *, lobes: bool = False, threads: int | None = None,
    series: str | int | None = None, orientation: str | None = None,
    spacing: Sequence[float] | None = None, affine: "np.ndarray | None" = None,
    without: File | Sequence[File] = (),
) -> Rows:  # fmt: skip
    """The numbers of any lung `mask`, a row for each part. Its `result` has the maps and picture.

    Both are given as to `segment`. A mask that is a bare array is indexed as `ct` is.
    """
    import numpy as np

    from pathlung.io.masks import MaskFile
    from pathlung.measures.names import PARTS
    from pathlung.request import Request
    from pathlung.result import Segmentation

    _check_count("threads", threads)
    source, form = _source(ct, spacing, affine)
    given: Any
    if isinstance(mask, str | os.PathLike):
        given = MaskFile.parse(os.path.abspath(mask))
    elif isinstance(mask, np.ndarray):
        given = np.array(mask.T if form.transposed else mask)
    else:
        given = _source(mask, None, None)[0]
    request = Request(
        source,
        None if series is None else str(series),
        orientation,
        mask=given,
        without=_listed(without),
    )
    result = Segmentation(request, form, threads)
    stats = result.stats(lobes=lobes)
    shared = stats["acquisition"] | {"flags": " ".join(stats["flags"])}
    return Rows(
        ({"part": part} | stats[part] | shared for part in PARTS if part in stats), result=result
    )


def _tally(outcomes: list["Outcome"]) -> dict[str, Any]:
    from pathlung.cohort.plan import ABSENT

    listed = [each for each in outcomes if each.error != ABSENT]
    return {
        "errors": [(each.case.name, each.error) for each in listed if each.error],
        "listed": len(listed),
        "reused": sum(each.reused and not each.error for each in listed),
        "absent": [each.case.name for each in outcomes if each.error == ABSENT],
    }


def batch(
    source: File, folder: File, *, method: str | None = None, model: File | None = None,
    labels: str = "lungmask", findings: bool = False, lobes: bool = False,
    without: str | Sequence[str] = (), pattern: str | None = None, verdicts: File | None = None,
    jobs: int | None = None, scheduler: str | None = None, progress: bool = False,
    note: Callable[[str], None] | None = None,
) -> Rows:  # fmt: skip
    """Segment a folder or a manifest into `folder`, and return the rows of its summary.csv.

    A case that fails raises nothing: see its `status`. `notes` lists the files that were passed
    over, which `note` is also told before the work starts.
    """
    from pathlung.cohort import verdicts as reviews
    from pathlung.cohort.batch import BATCH, cases_in, summary_rows
    from pathlung.cohort.plan import Options
    from pathlung.io.tables import with_numbers

    _check_count("jobs", jobs)
    source, folder = Path(source), Path(folder)
    options = Options(method, _path(model), labels, without=_listed(without))
    saved = Path(verdicts or folder / reviews.FILE_NAME)
    given = reviews.read_verdicts(saved) if verdicts or saved.exists() else {}
    cases, notes = cases_in(source, folder, pattern)
    if unknown := sorted(given.keys() - {case.name for case in cases}):
        notes.append(
            f"{saved} has verdicts on {len(unknown)} cases that are not in the input, such "
            f"as {unknown[0]}"
        )
    for line in notes if note else ():
        note(line)  # type: ignore[misc]
    kinds = ["findings"] * findings + ["lobes"] * lobes
    outcomes = BATCH.execute(
        cases,
        [source],
        folder,
        options,
        kinds=kinds,
        reviews=given,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    theirs = {heading for case in cases for heading in case.extra}
    return Rows(with_numbers(summary_rows(outcomes), theirs), notes=notes, **_tally(outcomes))


def evaluate(
    manifest: File, folder: File, *, method: str | None = None, model: File | None = None,
    lola11: bool = False, jobs: int | None = None, scheduler: str | None = None,
    progress: bool = False,
) -> Rows:  # fmt: skip
    """Score a manifest into `folder`, and return the rows of its cases.csv.

    Its `summary`, `agreement` and `comparisons` are the other tables, and `errors` what failed.
    """
    from pathlung.cases.manifest import read_manifest
    from pathlung.cohort.plan import Options
    from pathlung.evaluation.evaluate import EVALUATE, Tables
    from pathlung.io.tables import read_table

    _check_count("jobs", jobs)
    cases, options = (
        read_manifest(read_table(Path(manifest)), masks="needed"),
        Options(method, _path(model), lola11=lola11),
    )
    outcomes = EVALUATE.execute(
        cases,
        [Path(manifest)],
        Path(folder),
        options,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    tables, tally = Tables.of(outcomes), _tally(outcomes)
    tally["errors"] = list(
        dict.fromkeys(
            [
                *tally["errors"],
                *((row["case"], row["error"]) for row in tables.cases if row["error"]),
            ]
        )
    )
    return Rows(
        tables.cases,
        summary=tables.summary,
        agreement=tables.agreement,
        comparisons=tables.comparisons,
        **tally,
    )


def train(
    source: File, model: File, *, method: str | None = None, threads: int | None = None,
    simulated: int = SIMULATED_CHESTS, steps: int | None = None, work: File | None = None,
    root: File | None = None, outlines: File | None = None,
    report: Callable[[str], None] = lambda line: None,
) -> Rows:  # fmt: skip
    """Train from a table or a checked batch folder, and write `model`.

    Returns a row for each scan, scored by a model that left its patient out and by the shipped
    one. Its `conclusion` says which is better, and `importances` what the forest read.
    """
    from pathlung.training.train import train_model

    _check_count("threads", threads)
    _check_count("steps", steps)
    with use_threads(threads):
        trained = train_model(
            Path(source), Path(model), method, simulated=simulated, steps=steps, work=_path(work),
            root=_path(root), outlines=_path(outlines), report=report,
        )  # fmt: skip
    return Rows(
        trained.scores, conclusion="\n".join(trained.conclusion), importances=trained.importances
    )
