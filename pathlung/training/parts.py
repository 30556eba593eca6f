"""Train the networks that come with pathlung, each into a folder for PATHLUNG_MODELS."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pathlung.cases.case import Case
from pathlung.cases.reference import sides_and_lobes
from pathlung.cohort.workspace import fingerprint
from pathlung.compute.shipped import OVERRIDE
from pathlung.compute.threads import concurrently, thread_count
from pathlung.errors import PathlungError
from pathlung.io.atomic import write_bytes
from pathlung.io.formats import read_raster
from pathlung.io.scan import Scan
from pathlung.io.tables import column_name
from pathlung.request import Request
from pathlung.training import findings, lobes, prior
from pathlung.training.first_forest import fit_first_forest
from pathlung.training.hosts import load_host
from pathlung.training.networks.export import export_volume_net
from pathlung.training.networks.loop import torch_session
from pathlung.training.networks.stream import fit_lessons
from pathlung.training.networks.volume_net import VolumeNet
from pathlung.training.outlines import Outline
from pathlung.training.teaching import EXAMPLES
from pathlung.volume import Volume

# The large airways, in masks that number lobes as lungmask does.
AIRWAY_LABEL = 6


def _cell(case: Case, column: str) -> str:
    return next((value for name, value in case.extra.items() if column_name(name) == column), "")


@contextmanager
def _models_from(folder: Path) -> Iterator[None]:
    before = os.environ.get(OVERRIDE)
    os.environ[OVERRIDE] = str(folder)
    try:
        yield
    finally:
        os.environ.update({OVERRIDE: before}) if before is not None else os.environ.pop(OVERRIDE)


@dataclass(frozen=True)
class Job:
    """`simulated` is the count of chests for the forest that follows the prior."""

    cases: list[Case]
    outlines: dict[str, list[Outline]]
    folder: Path
    work: Path
    steps: int
    simulated: int
    report: Callable[[str], None]

    def _checkpoint(self, name: str) -> Path:
        inputs = [path for case in self.cases for path in case.inputs]
        return self.work / f"{name}_{fingerprint(inputs, self.steps)[:16]}.npz"

    def _hosts(self) -> tuple[Any, ...]:
        """The hosts, and their signatures."""
        self.report(f"labelling {len(self.cases)} scans")
        loaded = concurrently(
            *(partial(load_host, c, self.outlines.get(c.name, ())) for c in self.cases)
        )
        return tuple(zip(*loaded, strict=True))

    def _fit(self, name: str, make: Callable[[], VolumeNet], lessons: Any, batch: int) -> None:
        # One thread makes the batches.
        with torch_session(max(thread_count() - 1, 1)) as device:
            network = make().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
            fit_lessons(
                network, lessons.lesson, batch, self.steps, self._checkpoint(name), self.report
            )
        write_bytes(self.folder / f"{name}.onnx", export_volume_net(network))

    def prior(self) -> None:
        try:
            odds = [float(_cell(case, "weight").replace(",", ".") or 1) for case in self.cases]
        except ValueError as error:
            raise PathlungError("the column weight must hold numbers") from error
        hosts, signatures = self._hosts()
        with torch_session(max(thread_count() - 1, 1)) as device:
            networks = prior.make_networks().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
            prior.fit_prior(
                networks, hosts, odds, self.steps, self._checkpoint("prior"), self.report
            )
        for name, network in networks.items():
            write_bytes(self.folder / f"{name}.onnx", export_volume_net(network))
        with _models_from(self.folder):
            model, examples = fit_first_forest(
                hosts, signatures, max(self.simulated, 2), self.report
            )
        write_bytes(self.folder / "forest.npz", model.to_bytes())
        write_bytes(self.folder / EXAMPLES, examples)

    def findings(self) -> None:
        complete = [_cell(case, "complete").lower() != "no" for case in self.cases]
        self._fit(
            "findings",
            findings.make_network,
            findings.Lessons(self._hosts()[0], complete),
            findings.BATCH,
        )

    def lobes(self) -> None:
        self._fit(
            "lobes",
            lobes.make_shape_network,
            lobes.ShapeLessons([read_lobes(c.image) for c in self.cases]),
            lobes.SHAPE_BATCH,
        )

    def fissures(self) -> None:
        scans = [
            (found.scan.volume, found.labels)
            for found in (Request.of(case).run() for case in self.cases)
        ]
        self._fit(
            "fissures", lobes.make_fissure_network, lobes.FissureLessons(scans), lobes.SLAB_BATCH
        )


def read_lobes(path: Path) -> tuple[Volume, np.ndarray]:
    """A lobe mask that has no CT, on its own grid."""
    volume = Scan.unchecked(read_raster(path)).volume
    found = sides_and_lobes((volume.hu * (volume.hu != AIRWAY_LABEL)).astype(np.uint8))[1]
    if found is None:
        raise PathlungError(f"{path}: its labels are not those of lobes")
    return volume, found
