"""Verdicts on masks, as the report saves them."""

from pathlib import Path

from pathlung.errors import PathlungError
from pathlung.io.tables import Row, read_table

FILE_NAME = "verdicts.csv"
VERDICTS = ("accept", "correct", "reject")


def read_verdicts(path: Path) -> dict[str, dict[str, str]]:
    """By case: the verdict, its note, and the mask that it was given on, where the file says."""
    table = read_table(path, keys=("verdict",))
    table.require("case")

    def parse(row: Row) -> tuple[str, dict[str, str]]:
        verdict = (row.get("verdict") or "").lower()
        if verdict and verdict.removesuffix("ed") not in VERDICTS:
            raise PathlungError(
                f"verdict is '{row.get('verdict')}', not {', '.join(VERDICTS)} or empty"
            )
        review = {
            "verdict": verdict.removesuffix("ed"),
            "note": row.get("note") or "",
            "mask_id": row.get("maskid") or "",
        }
        return row.text("case"), review

    return dict(table.parse(parse))


def merged(stored: dict[str, str], saved: dict[str, str] | None, mask_id: str) -> dict[str, str]:
    """A saved verdict that names no mask is on the one that was there when it was first read."""
    if saved is None:
        return stored
    repeated = all(saved[key] == stored.get(key) for key in ("verdict", "note"))
    return saved | {"mask_id": saved["mask_id"] or (stored["mask_id"] if repeated else mask_id)}


def standing_verdict(review: dict[str, str], mask_id: str | None) -> str:
    """A verdict is on one mask, and lapses when that is replaced. A call to correct it stays."""
    verdict = review.get("verdict", "")
    return verdict if verdict == "correct" or review.get("mask_id") == mask_id else ""
