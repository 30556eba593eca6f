"""One scan with its lung mask, and all that follows from them. Nothing is worked out until
asked."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import pathlung
from pathlung import pipeline
from pathlung.cases.points import Points
from pathlung.compute.shipped import networks_digest
from pathlung.errors import PathlungError
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import nearest
from pathlung.imaging.morphology import dilate
from pathlung.imaging.painting import paint_inside
from pathlung.io.masks import MaskFile
from pathlung.io.scan import Scan
from pathlung.labels import RIGHT, findings_named
from pathlung.methods import AnyModel
from pathlung.notices import Notice, flags_of
from pathlung.outline.doubt import find_doubt
from pathlung.outline.flags import check_result
from pathlung.stages.chest import Chest, Decision
from pathlung.stages.connectedness import strength_map

if TYPE_CHECKING:
    from PIL.Image import Image

    from pathlung.cases.reference import Reference
    from pathlung.lobes.parting import Lobes


def find_chest(scan: Scan) -> tuple[Scan, Chest]:
    """The scan turned the way that its anatomy really lies, and its chest."""
    hu, edges, posture = pipeline.locate_chest(scan.volume, trust_header=scan.oriented_by_user)
    scan = replace(scan.flipped(posture.flips), notices=scan.notices + posture.notices)
    return scan, pipeline.survey_chest(hu, edges, posture)


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """Arrays are in the orientation of `scan.volume`. `model` is None for a mask that was given.

    Where something was left out of the mask, `whole` is the analysis before that.
    """

    scan: Scan
    stages: pipeline.Stages
    model: AnyModel | None
    whole: "Analysis | None" = None
    _numbers: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_model(
        cls, scan: Scan, chest: Chest, model: AnyModel, points: Points | None = None
    ) -> "Analysis":
        """From what `find_chest` returns."""
        decided, keep = pipeline.decide(scan.volume, chest, model), None
        if points is not None:
            voxels = scan.points_from_source(points.indices)
            decided, keep = (
                pipeline.mend(scan.volume, *decided, voxels, points.lung),
                voxels[points.lung],
            )
        return cls(scan, pipeline.outline(scan.volume, *decided, keep), model)

    @classmethod
    def of_mask(cls, scan: Scan, chest: Chest, mask: "Reference") -> "Analysis":
        """Sides are the mask's own, if it has them."""
        volume, notices = scan.volume, []
        if mask.drawn is not None or not mask.lung.any():
            raise PathlungError(
                "the mask is empty"
                if mask.drawn is None
                else "the mask has slices that were not drawn, so it gives no volumes"
            )
        lung = np.ascontiguousarray(mask.lung).view(np.uint8)
        labels = paint_inside(
            np.uint8(RIGHT) + chest.prior.left, chest.edges_mm, lung, volume.edges_mm
        )
        if mask.sides is not None:
            if np.count_nonzero(mask.sides != labels) < np.count_nonzero(lung) / 2:
                labels = np.array(mask.sides, order="C")
            else:
                notices.append(
                    Notice(
                        "the mask's right and left contradict the anatomy, which was followed",
                        "sides_swapped",
                    )
                )
        share = resample(lung, volume.edges_mm, chest.edges_mm)
        decision = Decision(chest.aerated & (share > 0.5), share, share, {})
        doubt = find_doubt(chest, decision)
        notices += check_result(volume, chest, decision, doubt)
        return cls(scan, pipeline.Stages(chest, decision, doubt, labels, notices), None)

    def without(self, parts: Sequence[str | Path]) -> "Analysis":
        """Less findings, by name, and structures, as `path` or `path#Name+Name`."""
        if not parts:
            return self
        labels = self.labels.copy()
        for part in map(str, parts):
            if values := findings_named(part):
                labels[np.isin(self.findings, values)] = 0
            else:
                labels[MaskFile.parse(part).read(self.scan, "lesion").labels > 0] = 0
        return Analysis(self.scan, replace(self.stages, labels=labels), self.model, self)

    @property
    def labels(self) -> np.ndarray:
        return self.stages.labels

    @cached_property
    def findings(self) -> np.ndarray:
        from pathlung.findings.detect import find_findings

        if self.whole:
            return self.whole.findings * (self.labels > 0)
        return find_findings(self.scan.volume, self.labels, self.stages.chest)

    @cached_property
    def lobes(self) -> "Lobes":
        from pathlung.lobes.parting import find_lobes

        if self.whole:
            return replace(self.whole.lobes, labels=self.whole.lobes.labels * (self.labels > 0))
        return find_lobes(self.scan.volume, self.labels, self.findings, self.stages.chest.roll)

    def notices(self, *, numbers: bool = False, lobes: bool = False) -> list[Notice]:
        """Of the scan and the mask, and of the numbers and the lobes if they are wanted too."""
        found = [*self.scan.notices, *self.stages.notices]
        if numbers:
            from pathlung.measures.noise import noise_notices

            found += noise_notices(
                self._measured()["both"], self._measured()["acquisition"]["noise_hu"]
            )
        return found + (self.lobes.notices if lobes else [])

    def _measured(self, lobes: bool = False) -> dict[str, Any]:
        from pathlung.measures.density import measure_lobes, measure_lungs
        from pathlung.measures.names import ACQUISITION
        from pathlung.measures.noise import averaging_reach, measure_noise

        volume, known = self.scan.volume, self._numbers
        if "lungs" not in known:
            noise = measure_noise(volume, self.labels)
            step = round(float(self.scan.grid.spacing_mm[2]), 4)
            acquisition = (
                dict.fromkeys(ACQUISITION)
                | self.scan.acquisition
                | {"slice_step_mm": step, "noise_hu": noise}
            )
            known["reach"] = averaging_reach(noise)
            known["lungs"] = measure_lungs(volume, self.labels, self.findings, known["reach"]) | {
                "acquisition": acquisition
            }
        if lobes and "lobes" not in known:
            known["lobes"] = measure_lobes(
                volume, self.lobes.labels, self.findings, known["reach"]
            ) | {"fissures_seen": self.lobes.seen}
        return known["lungs"] | (known["lobes"] if lobes else {})

    def stats(self, *, lobes: bool = False) -> dict[str, Any]:
        from pathlung.measures.names import THRESHOLDS_HU

        notices = self.notices(numbers=True, lobes=lobes)
        return self._measured(lobes) | {
            "thresholds": THRESHOLDS_HU,
            "doubt_ml": round(self.stages.doubt.total_ml, 1),
            "flags": flags_of(notices),
            "warnings": list(map(str, notices)),
            "version": pathlung.__version__,
            "model": self.model and self.model.name,
            "networks": networks_digest(),
            "settings": self.model and asdict(self.model.settings),
        }

    def picture(self, *, lobes: bool = False) -> "Image":
        from pathlung.reports.pictures import focus_point, lung_layers, three_planes

        layers = lung_layers(self.labels, self.findings, self.lobes.labels if lobes else None)
        return three_planes(
            self.scan.volume, layers, self.labels, focus_point(self.labels, self.findings)
        )

    def image(self, name: str) -> np.ndarray:
        """A result or a stage, on the scan's own voxels."""
        chest, decision, volume = self.stages.chest, self.stages.decision, self.scan.volume

        def aerated() -> np.ndarray:
            return self.labels * (pipeline.aerated_labels(volume, chest) > 0)

        def seeds() -> np.ndarray:
            marks = np.zeros(chest.hu.shape, bool)
            marks[*chest.seeds.T] = True
            return dilate(marks, 2)

        own: dict[str, Callable[[], np.ndarray]] = {
            "labels": lambda: self.labels,
            "findings": lambda: self.findings,
            "pathology": lambda: np.minimum(self.findings, 1),
            "lobes": lambda: self.lobes.labels,
            "ct": lambda: volume.hu,
            "aerated": aerated,
            "added": lambda: (aerated() < self.labels).view(np.uint8),
        }
        coarse: dict[str, Callable[[], np.ndarray]] = {
            "probability": lambda: np.maximum(decision.probability, decision.aerated),
            "doubt": lambda: self.stages.doubt.tissue,
            "prior": lambda: chest.prior.lung,
            "seeds": seeds,
            "connectedness": lambda: chest.aerated,
            "strength": lambda: strength_map(
                chest.hu, chest.seeds, pipeline.reachable(chest.prior)
            ),
            "airways": lambda: chest.prior.airways,
            "hull": lambda: chest.cage.hull,
            "search_space": lambda: chest.cage.search_space,
        }
        if name in own:
            return own[name]()
        if name not in coarse and name not in decision.images:
            raise PathlungError(
                f"there is no image '{name}'; choose from "
                f"{', '.join([*own, *coarse, *decision.images])}"
            )
        image = coarse[name]() if name in coarse else decision.images[name]
        return nearest(
            image.view(np.uint8) if image.dtype == bool else image, chest.edges_mm, volume.edges_mm
        )
