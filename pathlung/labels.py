"""Every label that pathlung reads or writes: its number, names, colour and code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Label:
    """`key` names it in tables and options. `code` is SNOMED CT's, and `structure` TG-263's."""

    value: int
    key: str
    name: str
    colour: tuple[int, int, int]
    code: tuple[str, str]
    structure: str


RIGHT, LEFT = 1, 2
GROUND_GLASS, SOLID, FLUID, CAVITY = 1, 2, 3, 4

# The lungs and the findings are told apart with any kind of colour vision.
BOTH_LUNGS = Label(1, "both", "Lungs", (86, 180, 233), ("39607008", "Lung"), "Lungs")
LUNGS = (
    Label(RIGHT, "right", "Right lung", (86, 180, 233), ("3341006", "Right lung"), "Lung_R"),
    Label(LEFT, "left", "Left lung", (240, 228, 66), ("44029006", "Left lung"), "Lung_L"),
)
FINDINGS = (
    Label(
        GROUND_GLASS,
        "ground_glass",
        "Ground glass",
        (0, 200, 140),
        ("1217294009", "Ground glass lung opacity"),
        "GroundGlass",
    ),
    Label(
        SOLID,
        "solid_finding",
        "Solid finding",
        (230, 90, 20),
        ("95436008", "Lung consolidation"),
        "SolidFinding",
    ),
    Label(
        FLUID,
        "fluid",
        "Pleural fluid",
        (40, 100, 255),
        ("60046008", "Pleural effusion"),
        "PleuralFluid",
    ),
    Label(CAVITY, "cavity", "Cavity", (225, 120, 200), ("2483006", "Cavity"), "Cavity"),
)
ANY_FINDING = Label(1, "pathology", "Lesion", (230, 90, 20), ("52988006", "Lesion"), "Lesion")
LOBES = (
    Label(
        1,
        "left_upper_lobe",
        "Left upper lobe",
        (255, 190, 120),
        ("44714003", "Upper lobe of left lung"),
        "Lung_LUL",
    ),
    Label(
        2,
        "left_lower_lobe",
        "Left lower lobe",
        (170, 220, 120),
        ("41224006", "Lower lobe of left lung"),
        "Lung_LLL",
    ),
    Label(
        3,
        "right_upper_lobe",
        "Right upper lobe",
        (255, 140, 150),
        ("42400003", "Upper lobe of right lung"),
        "Lung_RUL",
    ),
    Label(
        4,
        "right_middle_lobe",
        "Right middle lobe",
        (190, 160, 255),
        ("72481006", "Middle lobe of right lung"),
        "Lung_RML",
    ),
    Label(
        5,
        "right_lower_lobe",
        "Right lower lobe",
        (120, 230, 230),
        ("266005", "Lower lobe of right lung"),
        "Lung_RLL",
    ),
)
SIDES = {label.key: label.value for label in LUNGS}
SIDE_OF_LOBE = (0, LEFT, LEFT, RIGHT, RIGHT, RIGHT)


@dataclass(frozen=True)
class Scheme:
    """The numbers that a file has for LUNGS and for LOBES."""

    lungs: tuple[int, ...]
    lobes: tuple[int, ...]


# What `--labels` offers.
SCHEMES = {
    "lungmask": Scheme((1, 2), (1, 2, 3, 4, 5)),
    "lola11": Scheme((20, 10), (10, 11, 20, 21, 22)),
    "binary": Scheme((1, 1), (1, 2, 3, 4, 5)),
}
# Lobes are also read in the numbers of TotalSegmentator's versions 2 and 1.
LOBE_NUMBERS = (*(s.lobes for s in SCHEMES.values()), (10, 11, 12, 13, 14), (13, 14, 15, 16, 17))


def findings_named(name: str) -> tuple[int, ...]:
    """The values that a user means by `name`: none, if it is no finding's."""
    key = name.lower().replace(" ", "_").replace("-", "_")
    # People say "solid" and "pleural fluid".
    return tuple(
        label.value
        for label in FINDINGS
        if key
        in (
            label.key,
            label.key.removesuffix("_finding"),
            label.name.lower().replace(" ", "_"),
            ANY_FINDING.key,
        )
    )
