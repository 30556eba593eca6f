"""`pathlung manifest`: list a downloaded public data set, with its observers' masks."""

import re
from pathlib import Path

from pathlung.cases.case import Case, case_name, distinguished
from pathlung.errors import PathlungError
from pathlung.io.formats import files_read, is_volume_file, reading
from pathlung.io.tables import relative_path, table_bytes


def _volume_files(root: Path) -> list[Path]:
    files = [p for p in sorted(root.rglob("*")) if is_volume_file(p) and not p.name.startswith(".")]
    return [path for path in files if files_read(path)[0] == path]


def _scans(dataset: str, root: Path, observers: list[Path]) -> list[Case]:
    if dataset == "tb":
        from pathlung.cases.discovery import find_cases

        return find_cases(root, observers).cases
    if dataset == "lola11":
        paths = [p for p in _volume_files(root) if re.fullmatch(r"lola11-\d+", case_name(p), re.I)]
    elif dataset == "exact09":
        paths = [
            p
            for p in sorted(root.rglob("*"))
            if p.is_dir() and re.fullmatch(r"case\d+", p.name, re.I)
        ]
        paths = [path for path in paths if path.parent not in paths]
    else:
        paths = [path.parent for path in sorted(root.rglob("lung_mask")) if path.is_dir()]
    paths = [
        p for p in paths if not any(p.resolve().is_relative_to(o.resolve()) for o in observers)
    ]
    if dataset == "medgift":
        names = [
            [part for part in p.relative_to(root).parts if part != "ILD_DB_lungMasks"]
            for p in paths
        ]
        return [
            Case("_".join(parts) or case_name(path), path, patient=next(iter(parts), None))
            for parts, path in zip(names, paths, strict=True)
        ]
    return distinguished([Case(case_name(path), path) for path in paths])


def _pair(cases: list[Case], folder: Path) -> dict[str, Path]:
    """A mask belongs to the case whose whole name appears in its own path; the longest wins."""

    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", text.casefold())

    names = {tuple(words(case.name)): case.name for case in cases}
    paired: dict[str, Path] = {}
    with reading(folder):
        for path in _volume_files(folder) + sorted(folder.rglob("*.dcm")):
            own = words(str(path.relative_to(folder).with_name(case_name(path))))
            spans = (
                tuple(own[i : i + n])
                for n in range(len(own), 0, -1)
                for i in range(len(own) - n + 1)
            )
            if name := next((names[span] for span in spans if span in names), None):
                if name in paired:
                    raise PathlungError(
                        f"both {paired[name].name} and {path.name} match case {name}"
                    )
                paired[name] = path
        if not paired:
            raise PathlungError(
                f"no mask in it has the name of a case, such as {cases[0].name}.nii.gz"
            )
    return paired


def make_manifest(
    dataset: str, root: Path, table: Path, observers: list[Path]
) -> tuple[bytes, list[Path], str]:
    """The content for a manifest at `table`, the files that it lists, and a line of counts."""
    cases = _scans(dataset, root, observers)
    if not cases:
        raise PathlungError(
            f"{root}: found nothing laid out as {dataset} is; see data_manifests/README.md"
        )
    masks = (
        [{case.name: case.image / "lung_mask" for case in cases}] if dataset == "medgift" else []
    )
    masks += [_pair(cases, folder) for folder in observers]
    by_column = {f"observer{number}": paired for number, paired in enumerate(masks or [{}], 1)}
    rows = [
        {
            "case": case.name,
            "dataset": dataset,
            "image": relative_path(case.image, table),
            "patient": case.patient,
        }
        | {
            column: relative_path(paired[case.name], table)
            for column, paired in by_column.items()
            if case.name in paired
        }
        for case in cases
    ]
    columns = ["case", "dataset", "image", *by_column] + ["patient"] * (dataset == "medgift")
    counts = "".join(f"; {column} has {len(paired)}" for column, paired in by_column.items())
    listed = [path for case in cases for path in case.inputs] + [
        p for m in masks for p in m.values()
    ]
    return table_bytes(columns, rows), listed, f"{len(cases)} cases{counts}"
