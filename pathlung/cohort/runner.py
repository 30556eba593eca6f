"""What `batch` and `evaluate` share: do each case that is missing or outdated, and lose nothing."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pathlung
from pathlung.cases.case import Case
from pathlung.cohort.plan import Answer, Options, Outcome, Plan, Task
from pathlung.cohort.records import Records
from pathlung.cohort.workers import run_jobs
from pathlung.cohort.workspace import Workspace
from pathlung.compute.shipped import networks_digest
from pathlung.errors import PathlungError
from pathlung.methods import choose_model


@dataclass(frozen=True)
class Run:
    """`summarise` gives the files that all cases share, which `totals` names."""

    command: str
    job: Callable[[Task], Answer]
    totals: tuple[str, ...]
    summarise: Callable[[list[Outcome]], dict[str, bytes]]

    def execute(
        self, cases: list[Case], inputs: list[Path], folder: Path, options: Options, *,
        kinds: Iterable[str] = (), reviews: dict[str, dict[str, str]] | None = None,
        jobs: int | None = None, scheduler: str | None = None, progress: bool = False,
    ) -> list[Outcome]:  # fmt: skip
        """The cases' outcomes, and after them those of earlier cases that are no longer listed."""
        options = replace(options, model=options.model and options.model.absolute())
        # The model's name holds a digest of its file.
        model = choose_model(options.method, options.model).name
        made_with = (
            pathlung.__version__,
            model,
            networks_digest(),
            replace(options, model=None, method=None),
        )
        workspace = Workspace(folder, self.command)
        with workspace.locked():
            plan = Plan(Records(workspace), cases)
            names = [
                *self.totals,
                *(name for stem in plan.cases for name in plan.records.names(stem).values()),
            ]
            protected = [
                *inputs,
                *filter(None, [options.model]),
                *itertools.chain(*(c.inputs for c in cases)),
            ]
            plan.follow_renames()
            workspace.check(
                names,
                protected,
                filter(
                    None,
                    (plan.records.edited(s) and plan.records.names(s)["mask"] for s in plan.cases),
                ),
            )
            plan.take_reviews(reviews or {})
            tasks = plan.tasks(options, frozenset(kinds), made_with)
            # Before any mask is replaced, the summary must stop vouching for it.
            if tasks and any(map(workspace.marker, self.totals)):
                self._publish(workspace, plan.outcomes())
            try:
                stems, work = list(tasks), [partial(self.job, task) for task in tasks.values()]
                for index, answer in run_jobs(
                    work, jobs, scheduler, alone=len(cases) == 1, progress=progress
                ):
                    plan.keep(stems[index], answer)
            except BaseException:
                with suppress(PathlungError):
                    self._publish(workspace, plan.outcomes())
                raise
            self._publish(workspace, outcomes := plan.outcomes())
        return outcomes

    def _publish(self, workspace: Workspace, outcomes: list[Outcome]) -> None:
        """A folder in which nothing was ever done gets no summary of failed references."""
        if all(each.bad_reference and not each.record for each in outcomes):
            raise PathlungError(
                "\n  ".join(f"case {each.case.name}: {each.error}" for each in outcomes)
            )
        files = self.summarise(outcomes)
        workspace.publish(files)
        for name in set(self.totals) - set(files):
            workspace.withdraw(name)
