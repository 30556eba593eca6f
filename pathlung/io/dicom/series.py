"""Sort slices into stacks that never mix series or phases, and give each its grid."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.dicom.slices import PHASE_TAGS, Slice
from pathlung.io.grid import Grid, check_size
from pathlung.notices import Notice

# Positions are printed with few digits, so this much is rounding.
JITTER_MM = 0.05
SAME_DIRECTION = 2e-3


@dataclass(frozen=True)
class Series:
    """Slices by ascending position. `name` is what `--series` takes."""

    name: str
    slices: list[Slice]

    def tag(self, name: str) -> str:
        return self.slices[0].tags.text(name)

    @property
    def problem(self) -> str | None:
        """Why it cannot be segmented."""
        if self.tag("Modality") != "CT":
            return f"its modality is {self.tag('Modality') or 'not given'}, not CT"
        if "LOCALIZER" in self.tag("ImageType"):
            return "it is a scout"
        if self.slices[0].origin is None:
            return "its images have no position or pixel size"
        return None

    def grid(self) -> Grid:
        first, count = self.slices[0], len(self.slices)
        shape = (*first.size, count)
        check_size(shape)
        origins = _origins(self.slices)
        step = (
            (origins[-1] - origins[0]) / (count - 1)
            if count > 1
            else _normal(first) * (abs(first.tags.hint("SliceThickness")) or 1)
        )
        # Rounding in the positions is no tilt.
        upright = _normal(first) * (step @ _normal(first))
        step = upright if np.linalg.norm(step - upright) * count < 4 * JITTER_MM else step
        affine = np.eye(4)
        affine[:3, :2] = first.directions.T * first.spacing_mm
        affine[:3, 2], affine[:3, 3] = step, origins[0]
        errors = origins - origins[0] - np.outer(np.arange(count), step)
        if np.abs(errors @ first.directions.T).max() > 2 * first.spacing_mm.max():
            raise PathlungError("its slices shift sideways against each other, and form no volume")
        even = np.abs(errors @ _normal(first)).max() <= JITTER_MM + 0.02 * np.linalg.norm(step)
        return Grid(shape, affine, None if even else origins)


def geometry_notices(grid: Grid) -> list[Notice]:
    notices = []
    if grid.slice_origins_mm is not None:
        steps = np.diff(grid.slice_positions_mm())
        message = (
            f"slice steps run from {steps.min():.2f} to {steps.max():.2f} mm, so slices may be "
            "missing; volumes use the true positions, and a mask file the mean step"
        )
        notices.append(Notice(message, "uneven_slices"))
    if grid.tilt_degrees > 0.1:
        notices.append(Notice(f"the gantry is tilted by {grid.tilt_degrees:.1f} degrees"))
    return notices


def _normal(image: Slice) -> np.ndarray:
    """Positions ascend along this, as they do in SimpleITK."""
    normal = np.cross(*image.directions)
    return normal / (np.linalg.norm(normal) or 1)


def _origins(slices: list[Slice]) -> np.ndarray:
    return np.array([image.origin for image in slices], float)


def _positions(slices: list[Slice]) -> np.ndarray:
    return _origins(slices) @ _normal(slices[0])


def _grouped(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> list[list[Slice]]:
    groups = defaultdict(list)
    for image in slices:
        groups[key(image)].append(image)
    return list(groups.values())


def _by_geometry(slices: list[Slice]) -> list[list[Slice]]:
    groups: list[tuple[np.ndarray, list[Slice]]] = []
    for image in slices:
        key = np.array([*image.directions.ravel(), *image.spacing_mm, *image.size], float)
        group = next((g for k, g in groups if np.abs(k - key).max() < SAME_DIRECTION), None)
        if group is None:
            groups.append((key, [image]))
        else:
            group.append(image)
    return [group for _, group in groups]


def _overlap(parts: list[list[Slice]]) -> bool:
    """Whether parts cover the same stretch, unlike the blocks of a step-and-shoot scan."""
    spans = sorted((p.min(), p.max()) for p in map(_positions, parts) if len(p) > 2)
    return any(
        min(a[1], b[1]) - b[0] > 0.4 * min(a[1] - a[0], b[1] - b[0])
        for a, b in itertools.pairwise(spans)
    )


def _order(image: Slice) -> tuple[int, int]:
    return image.number, image.frame


def _sweeps(slices: list[Slice]) -> list[list[Slice]]:
    """In the order of acquisition, cut wherever the table turns back."""
    steps = np.diff(_positions(slices))
    turns = np.flatnonzero(steps * np.sign(np.median(steps)) < -JITTER_MM) + 1
    parts = [slices[a:b] for a, b in itertools.pairwise([0, *turns, len(slices)])]
    return parts if min(map(len, parts)) >= 5 else [slices]


def _phases(slices: list[Slice]) -> list[list[Slice]]:
    """Stacks with one slice at each position."""
    if len(slices) < 2 or slices[0].origin is None:
        return [slices]
    slices = sorted(slices, key=_order)
    splits = (_grouped(slices, lambda s, tag=tag: s.tags.raw(tag)) for tag in PHASE_TAGS)  # type: ignore[misc]
    for parts in itertools.chain(splits, [_sweeps(slices)]):
        if _overlap(parts):
            return [stack for part in parts for stack in _phases(part)]
    positions = _positions(slices)
    ascending = np.argsort(positions, kind="stable")
    cuts = np.flatnonzero(np.diff(positions[ascending]) > JITTER_MM) + 1
    places = [[slices[i] for i in sorted(place)] for place in np.split(ascending, cuts)]
    ties = sum(len(place) > 1 and _order(place[0]) == _order(place[1]) for place in places)
    if ties > max(2, 0.2 * len(places)):
        raise PathlungError(
            "a series holds different images at the same positions, and no tag tells them apart; "
            "put one phase in a folder of its own"
        )
    return [[p[n] for p in places if n < len(p)] for n in range(max(map(len, places)))]


def _by_series(slices: list[Slice]) -> list[list[Slice]]:
    """By series UID. Some anonymisers give every slice its own, and a study UID too."""
    studies = Counter(image.tags.raw("StudyInstanceUID") for image in slices)

    def kin(image: Slice) -> Hashable:
        study = image.tags.raw("StudyInstanceUID")
        names = "PatientID", "Modality", "StudyDate", "SeriesDescription", "ImageType"
        return (
            *map(image.tags.raw, names),
            study * (studies[study] > 1),
            Path(image.file.name).parent,
        )

    groups = _grouped(
        slices, lambda s: (s.tags.raw("StudyInstanceUID"), s.tags.raw("SeriesInstanceUID"))
    )
    found = [group for group in groups if len(group) > 1]
    for lone in _grouped((group[0] for group in groups if len(group) == 1), kin):
        numbered = _grouped(lone, lambda image: image.tags.raw("SeriesNumber"))
        found += [lone] if len(numbered) == len(lone) > 2 else numbered
    return found


def sort_into_series(slices: list[Slice]) -> list[Series]:
    def identity(image: Slice) -> Hashable:
        uids = map(image.tags.raw, ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"))
        return *uids, _order(image), image.origin is not None and tuple(image.origin)

    distinct = [copies[0] for copies in _grouped(slices, identity)]
    found = [
        Series(str(int(stack[0].tags.hint("SeriesNumber"))), stack)
        for same_uid in _by_series(distinct)
        for same_geometry in _by_geometry(same_uid)
        for stack in _phases(same_geometry)
    ]
    found.sort(key=lambda series: (series.name.zfill(12), _order(series.slices[0])))
    totals, seen = Counter(series.name for series in found), Counter[str]()
    for index, series in enumerate(found):
        seen[series.name] += 1
        if totals[series.name] > 1:
            found[index] = replace(series, name=f"{series.name}.{seen[series.name]}")
    return found
