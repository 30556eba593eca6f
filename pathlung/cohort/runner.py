"""What `batch` and `evaluate` share: do each case that is missing or outdated."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

import pathlung
from pathlung.cohort.manifest import Case, file_names
from pathlung.cohort.workers import explain, open_workers, run_jobs
from pathlung.cohort.workspace import Workspace, fingerprint
from pathlung.compute import COMPILING, is_compiled, use_threads
from pathlung.errors import PathlungError
from pathlung.model import Model, choose_model
from pathlung.result import Segmentation


@dataclass(frozen=True)
class Options:
    """What decides a result. Workers load the model themselves, from its file."""

    method: str | None = None
    model: Path | None = None
    labels: str = "lungmask"
    lola11: bool = False

    def load_model(self) -> Model:
        return choose_model(self.method, self.model)

    def segment(self, case: Case) -> Segmentation:
        return pathlung.segment(
            case.image, model=self.load_model(), series=case.series, orientation=case.orientation
        )


@dataclass(frozen=True)
class Outcome:
    """`result` is empty, and `error` says why, if the case failed."""

    case: Case
    stem: str
    result: dict[str, Any]
    error: str | None = None
    reused: bool = False

    @property
    def picture(self) -> str:
        return f"pictures/{self.stem}.png"


# A job returns its numbers, and the content of its files by kind. Only the calling process writes
# to the output folder, so that a worker on another machine needs no access to it.
Job = Callable[[Case, Options], tuple[dict[str, Any], dict[str, bytes]]]


def mask_bytes(result: Segmentation, labels: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder, "mask.nii.gz"), labels=labels)
        return Path(folder, "mask.nii.gz").read_bytes()


def _run(job: Job, case: Case, options: Options, threads: int) -> Any:
    with use_threads(threads):
        return job(case, options)


def _warm_up(threads: int) -> None:
    if not is_compiled():
        from pathlung.phantom import make_phantom

        chest = make_phantom((5.0, 5.0, 5.0))
        pathlung.segment(chest.hu, spacing=chest.spacing_mm, threads=threads).stats()


@dataclass(frozen=True)
class Run:
    """`patterns` names a case's files by kind, with {} for its name; `totals` the shared ones."""

    command: str
    job: Job
    patterns: dict[str, str]
    totals: tuple[str, ...]
    summarise: Callable[[list[Outcome]], tuple[bytes, ...]]

    def execute(
        self, cases: list[Case], source: Path, folder: Path, options: Options, *,
        jobs: int | None = None, scheduler: str | None = None, progress: bool = False,
    ) -> list[Outcome]:  # fmt: skip
        options = replace(options, model=options.model and options.model.absolute())
        model = options.load_model()
        workspace, stems = (
            Workspace(folder, self.command),
            file_names([case.name for case in cases]),
        )
        names = [{k: p.format(stem) for k, p in self.patterns.items()} for stem in stems]
        inputs = [case.inputs for case in cases]
        protected = [source, *filter(None, [options.model]), *(p for own in inputs for p in own)]
        # The name holds a digest of the model, so where the file lies does not matter.
        shared = (
            pathlung.__version__,
            model.name,
            options.labels,
            options.lola11,
        )
        with workspace.claim(
            [*self.totals, *(n for own in names for n in own.values())], protected
        ):
            stamps = [
                fingerprint(own, shared, c.absolute()) for own, c in zip(inputs, cases, strict=True)
            ]
            outcomes = [
                Outcome(case, stem, workspace.recall(stem, stamp) or {}, reused=True)
                for case, stem, stamp in zip(cases, stems, stamps, strict=True)
            ]
            todo = [index for index, outcome in enumerate(outcomes) if not outcome.result]
            work = [partial(_run, self.job, cases[index].absolute(), options) for index in todo]
            if progress and todo and not scheduler and not is_compiled():
                tqdm.write(COMPILING, file=sys.stderr)
            with (
                open_workers(len(todo), jobs, scheduler) as workers,
                tqdm(
                    total=len(todo), unit="scan", disable=not (progress and todo), mininterval=1
                ) as bar,
            ):
                for number, answer in run_jobs(workers, work, _warm_up):
                    i = todo[number]
                    if isinstance(answer, BaseException):
                        result, files, error = {}, {}, explain(answer)
                    else:
                        (result, files), error = answer, None
                        workspace.store(
                            stems[i], stamps[i], result, {names[i][k]: files[k] for k in files}
                        )
                    for kind in names[i].keys() - files.keys():
                        workspace.withdraw(names[i][kind])
                    outcomes[i] = Outcome(cases[i], stems[i], result, error)
                    bar.update()
            try:
                contents = self.summarise(outcomes)
            except PathlungError:
                for name in self.totals:
                    workspace.withdraw(name)
                raise
            for name, content in zip(self.totals, contents, strict=True):
                workspace.publish(name, content)
        return outcomes
