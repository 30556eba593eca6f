"""`pathlung train`: from what is marked to a model. Each way imports only its own libraries."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pathlung.errors import PathlungError
from pathlung.io.atomic import check_outputs, new_folder, write_bytes
from pathlung.io.formats import check_extension
from pathlung.io.tables import read_table
from pathlung.methods import METHODS, TRAINING_STEPS, method_of_file
from pathlung.training.sources import read_marked
from pathlung.training.validation import Rows, conclusion

Report = Callable[[str], None]


@dataclass(frozen=True)
class Trained:
    """`scores` has a row for each scan, from a model that left its patient out."""

    scores: Rows = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)
    conclusion: list[str] = field(default_factory=list)


@contextmanager
def _long_run(model: Path, work: Path | None) -> Iterator[Path]:
    """A folder to resume from, without having been asked for one."""
    folder = work or model.with_name(f"{model.name}.pathlung-work")
    try:
        with new_folder(folder):
            yield folder
    except ImportError as error:
        raise PathlungError(
            f"training a network needs {error.name}: install pathlung's `train-unet` extra"
        ) from error
    if not work:
        shutil.rmtree(folder, ignore_errors=True)


def train_model(
    source: Path, model: Path, method: str | None, *, simulated: int, steps: int | None,
    work: Path | None, root: Path | None, outlines: Path | None, report: Report,
) -> Trained:  # fmt: skip
    method = method or method_of_file(model)
    if method not in {*METHODS, *TRAINING_STEPS}:
        raise PathlungError(
            f"there is no method '{method}'; choose from {', '.join(METHODS | TRAINING_STEPS)}"
        )
    if method in METHODS:
        check_extension(model, (Path(METHODS[method].shipped).suffix,))
    marked = read_marked(source, root)
    cases = [each.case for each in marked]
    if method in METHODS:
        check_outputs([model], [source, *(path for case in cases for path in case.inputs)])
    if method not in TRAINING_STEPS:
        from pathlung.training.paper import train_paper
        from pathlung.training.teaching import teach

        trained, importances, scores = (train_paper if method == "paper" else teach)(marked, report)
        write_bytes(model, trained.to_bytes())
        return Trained(scores, importances, conclusion(scores))
    if any(each.points for each in marked):
        raise PathlungError(f"{source}: a network trains from masks, in a column 'observer1'")
    steps = steps or TRAINING_STEPS[method]
    with _long_run(model, work) as folder:
        from pathlung.training.outlines import read_outlines
        from pathlung.training.parts import Job
        from pathlung.training.unet.examples import prepare_examples
        from pathlung.training.unet.run import export, train_unet

        report(f"working in {folder}; if this is cut off, the same command goes on from there")
        if method in METHODS:
            write_bytes(
                model,
                export(
                    train_unet(
                        prepare_examples(cases, folder, simulated, report), folder, steps, report
                    )
                ),
            )
        else:
            mendings = read_outlines(read_table(outlines, keys=("corners",))) if outlines else {}
            with new_folder(model):
                getattr(Job(cases, mendings, model, folder, steps, simulated, report), method)()
    return Trained(
        conclusion=["it was not scored: `pathlung evaluate` does that, on other patients"]
    )
