"""What `batch` and `evaluate` share: do each case that is missing or outdated."""

import itertools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

import pathlung
from pathlung.cases.case import Case, file_names
from pathlung.cohort.workers import explain, open_workers, run_jobs
from pathlung.cohort.workspace import Workspace, fingerprint
from pathlung.compute.kernels import COMPILING, is_compiled
from pathlung.compute.threads import use_threads
from pathlung.errors import PathlungError
from pathlung.methods import AnyModel, choose_model, shipped_model
from pathlung.result import Segmentation


@dataclass(frozen=True)
class Options:
    """What decides a result. Workers load the model themselves, from its file."""

    method: str | None = None
    model: Path | None = None
    labels: str = "lungmask"
    lola11: bool = False

    def load_model(self) -> AnyModel:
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


def _warm_up(options: Options, threads: int) -> None:
    model = options.load_model()
    if not is_compiled():
        from pathlung.simulation.phantom import make_phantom

        chest = make_phantom((5.0, 5.0, 5.0))
        # The default forest alone uses every kernel of the stages.
        for each in {each.name: each for each in (shipped_model("forest"), model)}.values():
            pathlung.segment(
                chest.hu, spacing=chest.spacing_mm, model=each, threads=threads
            ).stats()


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
        # The model's name holds a digest of its file.
        shared = pathlung.__version__, options.load_model().name, options.labels, options.lola11
        workspace = Workspace(folder, self.command)
        stems = file_names([case.name for case in cases])
        inputs = [case.inputs for case in cases]
        outputs = [
            *self.totals,
            *(p.format(stem) for stem in stems for p in self.patterns.values()),
        ]
        protected = [source, *filter(None, [options.model]), *itertools.chain(*inputs)]
        with workspace.claim(outputs, protected):
            outcomes, stamps = {}, {}
            for case, stem, files in zip(cases, stems, inputs, strict=True):
                stamps[stem] = fingerprint(files, shared, case.absolute())
                earlier = workspace.recall(stem, stamps[stem])
                outcomes[stem] = Outcome(case, stem, earlier or {}, reused=bool(earlier))
            todo = [outcome for outcome in outcomes.values() if not outcome.reused]
            work = [partial(_run, self.job, each.case.absolute(), options) for each in todo]
            if progress and todo and not scheduler and not is_compiled():
                print(COMPILING, file=sys.stderr)
            with open_workers(len(todo), jobs, scheduler) as workers:
                answers = run_jobs(workers, work, partial(_warm_up, options))
                quiet = not (progress and todo)
                for index, answer in tqdm(answers, total=len(todo), unit="scan", disable=quiet):
                    stem = todo[index].stem
                    outcomes[stem] = self._keep(workspace, todo[index], stamps[stem], answer)
            self._publish_totals(workspace, list(outcomes.values()))
        return list(outcomes.values())

    def _keep(self, workspace: Workspace, pending: Outcome, stamp: str, answer: Any) -> Outcome:
        """Store a job's answer. An earlier file that it does not replace is outdated, and goes."""
        names = {kind: pattern.format(pending.stem) for kind, pattern in self.patterns.items()}
        if isinstance(answer, BaseException):
            outcome, files = replace(pending, error=explain(answer)), {}
        else:
            outcome, files = replace(pending, result=answer[0]), answer[1]
            workspace.store(pending.stem, stamp, answer[0], {names[k]: files[k] for k in files})
        for kind in names.keys() - files.keys():
            workspace.withdraw(names[kind])
        return outcome

    def _publish_totals(self, workspace: Workspace, outcomes: list[Outcome]) -> None:
        try:
            contents = self.summarise(outcomes)
        except PathlungError:
            for name in self.totals:
                workspace.withdraw(name)
            raise
        for name, content in zip(self.totals, contents, strict=True):
            workspace.publish(name, content)
