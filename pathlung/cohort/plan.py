"""Which cases of a run are to be done, and what has become of each."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pathlung.cases.case import Case, file_names
from pathlung.cohort.records import Record, Records
from pathlung.cohort.verdicts import merged
from pathlung.cohort.workers import explain
from pathlung.cohort.workspace import fingerprint
from pathlung.errors import BadReferenceError, PathlungError
from pathlung.io.label_files import check_scheme
from pathlung.labels import findings_named

PENDING = "the run ended before this case was done; run it again"
ABSENT = "its scan is no longer among the input"


@dataclass(frozen=True)
class Options:
    """What decides a result. Workers load the model themselves, from its file."""

    method: str | None = None
    model: Path | None = None
    labels: str = "lungmask"
    lola11: bool = False
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_scheme(self.labels)
        if unknown := [name for name in self.without if not findings_named(name)]:
            raise PathlungError(
                f"'{unknown[0]}' is no finding; a structure can be left out only of one scan"
            )


@dataclass(frozen=True)
class Task:
    """`kinds` are the files that are wanted. `edited` is the user's own mask."""

    case: Case
    options: Options
    kinds: frozenset[str]
    edited: Path | None


# A job returns its numbers, and the content of its files by kind. Only the calling process writes
# to the output folder, so that a worker on another machine needs no more than to read.
Answer = tuple[dict[str, Any], dict[str, bytes]]


@dataclass(frozen=True)
class Outcome:
    """With an `error`, any `record` is that of an earlier run. `files` are its names by kind."""

    case: Case
    record: Record | None
    files: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    reused: bool = False
    bad_reference: bool = False

    @property
    def status(self) -> str:
        return "ok" if not self.error else "outdated" if self.record else "failed"


class Plan:
    """The cases of one run, by the names that they have in files."""

    def __init__(self, records: Records, cases: list[Case]) -> None:
        self.records = records
        self.cases = dict(zip(file_names([case.name for case in cases]), cases, strict=True))
        self._sources = {
            stem: fingerprint([case.image], case.series) for stem, case in self.cases.items()
        }
        self._stamps: dict[str, str] = {}
        self._errors: dict[str, BaseException] = {}
        self._redone: set[str] = set()

    def _is_of(self, record: Record, stem: str) -> bool:
        """Whether the record is of that case's scan, wherever that lies now."""
        case = self.cases[stem]
        same_place = (record.image, record.series) == (os.path.abspath(case.image), case.series)
        return same_place or (
            record.source == self._sources[stem]
            and not os.path.lexists(record.image)
            and case.image.exists()
        )

    def follow_renames(self) -> None:
        known = self.records.by_stem
        new = [stem for stem in self.cases if stem not in known]
        by_place = {os.path.abspath(self.cases[stem].image): stem for stem in new}
        by_source = {self._sources[stem]: stem for stem in new}
        for old in [stem for stem in known if stem not in self.cases]:
            record = known[old]
            fitting = filter(None, (by_source.get(record.source), by_place.get(record.image)))
            if stem := next(
                (s for s in fitting if s not in known and self._is_of(record, s)), None
            ):
                self.records.rename(old, stem, self.cases[stem].name)
            elif not self.records.edited(old) and not self.records.workspace.marker(
                self.records.names(old)["mask"]
            ):
                self.records.forget(old)

    def take_reviews(self, reviews: dict[str, dict[str, str]]) -> None:
        for record in list(self.records.by_stem.values()):
            review = merged(
                record.review, reviews.get(record.name), record.result.get("mask_id", "")
            )
            if review != record.review:
                self.records.store(replace(record, review=review), {})

    def tasks(self, options: Options, kinds: frozenset[str], made_with: object) -> dict[str, Task]:
        tasks, folder = {}, self.records.workspace.folder
        for stem, case in self.cases.items():
            record, name = self.records.by_stem.get(stem), self.records.edited(stem)
            edited = (folder / name).absolute() if name else None
            # Where the scan lies does not matter, so a renamed one is not done again.
            stamp = fingerprint(
                [*case.inputs, *filter(None, [edited])],
                made_with,
                replace(case.absolute(), image=Path()),
            )
            self._stamps[stem], held = stamp, self.records.kinds(stem)
            if record and record.stamp == stamp and kinds <= held and self.records.is_whole(record):
                continue
            self._errors[stem] = PathlungError(PENDING)
            if (
                edited
                and record
                and record.source
                and not self._is_of(record, stem)
                and os.path.lexists(record.image)
            ):
                self._errors[stem] = PathlungError(
                    f"{edited}: it was edited for another scan than this case now has; move it away"
                )
            else:
                # What was asked for once is kept up to date.
                tasks[stem] = Task(case.absolute(), options, kinds | held, edited)
        self._redone = set(self._errors)
        return tasks

    def keep(self, stem: str, answer: Answer | BaseException) -> None:
        if isinstance(answer, BaseException):
            self._errors[stem] = answer
            return
        case, old, (result, files) = self.cases[stem], self.records.by_stem.get(stem), answer
        record = Record(
            stem,
            self._stamps[stem],
            {},
            result,
            case.name,
            os.path.abspath(case.image),
            case.series,
            case.orientation,
            case.patient,
            self._sources[stem],
            old.review if old else {},
        )
        try:
            self.records.store(record, files)
        except PathlungError as error:
            self._errors[stem] = error
            return
        del self._errors[stem]
        for kind, name in self.records.names(stem).items():
            # Beside an edited copy, ours stays for comparison.
            if kind not in files and not (kind == "mask" and self.records.edited(stem)):
                self.records.workspace.withdraw(name)

    def _outcome(self, stem: str, case: Case, error: BaseException | None) -> Outcome:
        record, names = self.records.by_stem.get(stem), self.records.names(stem)
        files = {kind: names[kind] for kind in self.records.kinds(stem)}
        if edited := self.records.edited(stem):
            files["mask"] = edited
        if (
            record
            and "mask" in files
            and not (self.records.workspace.folder / files["mask"]).exists()
        ):
            record, files = None, {}
        text = explain(error) if error else None
        return Outcome(
            case,
            record,
            files,
            text,
            stem not in self._redone,
            isinstance(error, BadReferenceError),
        )

    def outcomes(self) -> list[Outcome]:
        absent = [record for stem, record in self.records.by_stem.items() if stem not in self.cases]
        return [
            *(
                self._outcome(stem, case, self._errors.get(stem))
                for stem, case in self.cases.items()
            ),
            *(
                self._outcome(r.stem, Case(r.name, Path(r.image)), PathlungError(ABSENT))
                for r in absent
            ),
        ]
