"""Score one case: each method against each observer, and the observers against each other."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from pathlung.cases.reference import Reference
from pathlung.cohort.plan import Answer, Task
from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError, naming
from pathlung.evaluation.metrics import score
from pathlung.io.formats import read_raster
from pathlung.io.scan import Scan
from pathlung.methods import DEFAULT, shipped_model
from pathlung.notices import flags_of
from pathlung.outputs import nifti_bytes
from pathlung.reports import pictures
from pathlung.request import Request


def _picture(scan: Scan, result: Reference, observer: str, reference: Reference, title: str) -> Any:
    # What nobody drew is no error.
    shown = (
        result.lung if reference.drawn is None else result.lung & (reference.drawn | reference.lung)
    )
    layers = [
        pictures.Layer(observer, reference.lung, pictures.REFERENCE_COLOUR),
        pictures.Layer(
            "result" if reference.drawn is None else "result, where drawn",
            shown,
            pictures.RESULT_COLOUR,
        ),
    ]
    few = (slice(None, None, 2),) * 3
    focus = pictures.focus_point(
        shown[few] | reference.lung[few], shown[few] != reference.lung[few]
    )
    return pictures.three_planes(
        scan.volume, layers, reference.lung, tuple(2 * n for n in focus), title
    )


def evaluate_case(task: Task) -> Answer:
    """A method that gives no mask is scored as an empty one."""
    case, options, files = task.case, task.options, {}
    request = Request.of(case, method=options.method, model=options.model)
    analysis, errors = None, {}
    if own := [method for method, mask in case.predictions.items() if mask is None]:
        try:
            analysis = request.run()
            files["mask"] = nifti_bytes(analysis, "labels", options.labels)
        except PathlungError as error:
            errors = dict.fromkeys(own, str(error))
    if analysis:
        scan = analysis.scan
    else:
        raster = read_raster(case.image, case.series, request.structures)
        with naming(case.image):
            scan = Scan.unchecked(raster, case.orientation)

    def predicted(method: str) -> Reference | None:
        if (mask := case.predictions[method]) is None:
            return Reference(analysis.labels > 0, sides=analysis.labels) if analysis else None
        try:
            # A prediction cannot excuse itself with "not drawn".
            return replace(Reference.of(mask.read(scan)), drawn=None)
        except PathlungError as error:
            errors[method] = str(error)
            return None

    references, *results = concurrently(
        lambda: case.references(scan), *(lambda m=m: predicted(m) for m in case.predictions)
    )  # type: ignore[misc]
    lola11, methods, drawings = options.lola11 or case.dataset.lower() == "lola11", {}, []
    for number, (method, result) in enumerate(zip(case.predictions, results, strict=True), 1):
        ours, findings = analysis if method in own else None, None
        result = result or Reference(np.zeros(scan.volume.hu.shape, bool))
        if lobes := ours and any(each.lobes is not None for each in references.values()):
            result = replace(result, lobes=ours.lobes.labels)
        if ours and (case.lesion or case.effusion):
            findings = ours.findings
        scores = {
            name: score(scan.volume, result, each, findings, lola11=lola11)
            for name, each in references.items()
        }
        worst = min(scores, key=lambda name: scores[name]["dice"] or 0)
        drawings.append(
            _picture(scan, result, worst, references[worst], str(number) * (len(results) > 1))
        )
        # The prior is part of every method.
        learnt = (
            ours and ours.model and {*ours.model.trained_on, *shipped_model(DEFAULT).trained_on}
        )
        flags = flags_of(ours.notices(lobes=bool(lobes))) if ours else []
        methods[method] = {
            "scores": scores,
            "flags": " ".join(["not_segmented"] if method in errors else flags),
            "error": errors.get(method),
            "trained_on": scan.volume.signature() in learnt if learnt else None,
        }
    agreement = {
        f"{a} vs {b}": score(
            scan.volume, references[b], replace(references[a], lesion=None, effusion=None)
        )
        for a, b in itertools.combinations(references, 2)
    }
    files["picture"] = pictures.png_bytes(pictures.stacked(drawings))
    structures = {name: each.structures for name, each in references.items()}
    return {"methods": methods, "agreement": agreement, "structures": structures}, files
