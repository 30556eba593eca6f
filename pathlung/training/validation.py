"""Whether a new model beats the shipped one, on patients that it left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pathlung.cases.case import Case

MOST_FOLDS = 3
# Smaller differences are no reason to change a model.
DICE_STEP, RECALL_STEP, ROI_STEP = 0.001, 0.01, 0.02
# With ROIs alone, the rest of a mask is checked only for staying as it was.
LEAST_AGREEMENT = 0.97

Rows = list[dict[str, Any]]


def folds_of(cases: Sequence[Case]) -> Iterator[tuple[list[int], list[int]]]:
    """The indices to train on and those to leave out. One patient makes no folds."""
    fold = np.unique([case.patient_key for case in cases], return_inverse=True)[1] % MOST_FOLDS
    for number in range(fold.max() + 1 if fold.max() else 0):
        yield np.flatnonzero(fold != number).tolist(), np.flatnonzero(fold == number).tolist()


def conclusion(rows: Rows) -> list[str]:
    """Lines of text, the last of which is the answer."""
    if not rows:
        return [
            "whether the new model beats the shipped one is not known: that needs a second "
            "patient to leave out"
        ]
    lines, gains = [f"on {len(rows)} scans, each scored by a model that left its patient out:"], []
    for name, text, step in (
        ("dice", "Dice", DICE_STEP),
        ("lesion_recall", "lesion recall", RECALL_STEP),
    ):
        if own := [row for row in rows if row.get(f"new_{name}") is not None]:
            old, new = (
                np.mean([row[f"{which}_{name}"] for row in own]) for which in ("shipped", "new")
            )
            lines.append(f"  {text}: new {new:.4f}, shipped {old:.4f} (mean of {len(own)})")
            gains.append((new - old) / step)
    if count := sum(row.get("rois") or 0 for row in rows):
        old, new = (
            sum(row.get(f"{which}_rois_right") or 0 for row in rows) for which in ("shipped", "new")
        )
        lines.append(
            f"  ROIs right, of {count}: new {new}, shipped {old}; this says nothing of Dice"
        )
        gains.append((new - old) / max(ROI_STEP * count, 1.5))
    agreement = min(row.get("agreement_dice", 1) for row in rows)
    if agreement < 1 and not any(row.get("new_dice") for row in rows):
        lines.append(f"  Dice between the new and the shipped mask: {agreement:.4f} at the least")
    if seen := sum(bool(row.get("shipped_trained_on")) for row in rows):
        lines.append(
            f"  the shipped model trained on {seen} of these scans, so both figures are too good"
        )
    if min(gains, default=0) <= -1:
        return [
            *lines,
            "the new model is worse than the shipped one"
            + " in part, and better in part" * bool(max(gains) >= 1),
        ]
    if max(gains, default=0) < 1:
        return [*lines, "the new model does not beat the shipped one on other patients"]
    # Texture alone can get ROIs right and the lung wrong, and so can a mask that changed much.
    if not any(row.get("new_dice") or row.get("agreement_dice", 0) > 0 for row in rows) or (
        agreement < LEAST_AGREEMENT and not any(row.get("new_dice") for row in rows)
    ):
        return [
            *lines,
            "the new model beats the shipped one on the ROIs; only masks can show whether "
            "it segments better",
        ]
    return [*lines, "the new model beats the shipped one"]
