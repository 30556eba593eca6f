"""What the user should know about a result, and what each flag asks of them."""

from collections.abc import Iterable
from dataclasses import dataclass

# For each flag: what it means, and what to do.
FLAGS = {
    "uncertain": (
        "Some dense tissue may or may not be lung.",
        "Look at the doubtful tissue, and correct it with points.",
    ),
    "much_dense_lung": (
        "Much of the lung field is solid or fluid, where outlines are least sure.",
        "Check the border against the heart, the liver and the chest wall.",
    ),
    "airless_side": (
        "One side has almost no air: its lung is solid, removed or outside the scan.",
        "Check that side. If the lung was removed, take it out of the mask.",
    ),
    "cut_off": ("Part of the lungs is outside the scan.", "Treat volumes and shares as partial."),
    "implausible_volume": (
        "The lungs' size or balance is unusual for an adult.",
        "Check the mask and the voxel size.",
    ),
    "upside_down": (
        "The header has the chest upside down, so the patient was turned.",
        "Check right and left, or give the orientation.",
    ),
    "back_to_front": (
        "The header has the chest back to front, so the patient was turned.",
        "Check right and left, or give the orientation.",
    ),
    "orientation_unknown": (
        "The header gives no orientation, or two that disagree.",
        "Check right and left, or give the orientation.",
    ),
    "spacing_doubtful": (
        "The voxel size is missing, a default, or given twice over differently.",
        "Check it against the original scan before using volumes.",
    ),
    "uneven_slices": (
        "The steps between slices differ, as when one is missing.",
        "Take volumes from pathlung's numbers, not from the mask file.",
    ),
    "several_studies": (
        "The input holds more than one study, and one was picked.",
        "Name the series that you mean.",
    ),
    "hu_guessed": (
        "The values were not Hounsfield units, and their offset was guessed from air.",
        "Check it before using densities.",
    ),
    "noisy": (
        "Noise inflates the share below -950 HU.",
        "Use the corrected share, and compare only like scans.",
    ),
    "sides_swapped": (
        "The given mask has right and left the other way round from the anatomy.",
        "The numbers follow the anatomy. Check the mask's labels.",
    ),
    "lobes_uncertain": (
        "Little of the fissures was seen, so lobes rest mostly on the lung's shape.",
        "Check the borders, or use the thirds of each lung.",
    ),
    "not_segmented": (
        "There is no mask to score, which counts as Dice 0.",
        "See the case's error.",
    ),
}


@dataclass(frozen=True)
class Notice:
    """With a `flag`, the result may be wrong and deserves a look. Without, it only informs."""

    message: str
    flag: str | None = None

    def __post_init__(self) -> None:
        if self.flag is not None and self.flag not in FLAGS:
            raise ValueError(f"FLAGS does not explain '{self.flag}'")

    def __str__(self) -> str:
        return f"{self.flag}: {self.message}" if self.flag else self.message


def flags_of(notices: Iterable[Notice]) -> list[str]:
    return sorted({notice.flag for notice in notices if notice.flag})
