"""Pick the lungs, lesions or effusions among named structures, TG-263's and clinics' own."""

import re

from pathlung.errors import PathlungError
from pathlung.labels import LEFT, LOBES, RIGHT, SIDE_OF_LOBE

_LUNG = {
    "lung", "lungs", "lunge", "lungen", "long", "longen", "pulmo", "pulmon", "pulmones", "poumon",
    "poumons", "polmone", "polmoni", "pulmao",
}  # fmt: skip
_SIDES = dict.fromkeys(
    ("r", "rt", "right", "re", "rechts", "rechte", "d", "droit", "dx", "der", "derecho"), RIGHT
)
_SIDES |= dict.fromkeys(
    ("l", "lt", "left", "li", "links", "linke", "g", "gauche", "sx", "sin", "izq", "izquierdo"),
    LEFT,
)
_FILLERS = {
    "both",
    "total",
    "tot",
    "whole",
    "bilateral",
    "bilat",
    "combined",
    "all",
    "and",
    "of",
    "the",
    "gesamt",
    "oar",
    "lobe",
}
_LEVELS = {"upper": "u", "superior": "u", "middle": "m", "lower": "l", "inferior": "l"}
_LOBES = {label.structure[-3:].lower(): label.value for label in LOBES}
_LESION = {
    "tumor",
    "tumour",
    "lesion",
    "lesions",
    "neoplasm",
    "nodule",
    "nodules",
    "mass",
    "consolidation",
    "glass",
    "ggo",
    "finding",
    "infection",
}
# Structures such as "Lungs-GTV" and "GTV+5" are made for planning.
_PLANNING = re.compile(r"[cip]tv|prv|opt|avoid|minus|sub(?![a-z])|ring|margin|exp|\+|\dmm", re.I)


def _words(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|~", name)]
    # "LLUNG" and "rtlung"
    return [part for word in words for part in re.split(r"(?<=.)(?=lung)", word)]


def lung_part(name: str) -> tuple[int, int] | None:
    """Side and lobe, each 0 if the name does not say. None unless every word of it means lung."""
    words = set(_words(name))
    sides = {_SIDES[word] for word in words & _SIDES.keys()}
    side = min(sides) if len(sides) == 1 else 0
    lobes = words & _LOBES.keys()
    if side and "lobe" in words:
        lobes |= {" rl"[side] + _LEVELS[word] + "l" for word in words & _LEVELS.keys()}
    known = _LUNG | _FILLERS | _SIDES.keys() | _LOBES.keys() | (_LEVELS.keys() if lobes else set())
    if (
        words - known
        or not (words & _LUNG or lobes)
        or len(lobes) > 1
        or re.search(r"\+ *\d", name)
    ):
        return None
    lobe = _LOBES.get(lobes.pop(), 0) if lobes else 0
    return SIDE_OF_LOBE[lobe] or side, lobe


def _is_lesion(name: str) -> bool:
    words = _words(name)
    # After another word, GTV is what was taken out of it.
    gross = bool(re.match(r"[\W\d_]*i?gtv", name, re.I))
    named = bool(_LESION & set(words)) and "gtv" not in name.lower()
    taken_out = bool(re.search(r"(lungs?|body|liver)\W*[lr]?\W*-", name, re.I)) and not gross
    return (gross or named) and not taken_out and not _PLANNING.search(name)


def _lungs(names: dict[int, str], empty: list[str]) -> list[int]:
    parts = {number: part for number, name in names.items() if (part := lung_part(name))}
    sides = {n: side for n, (side, lobe) in parts.items() if side and not lobe}
    lobes = {n: lobe for n, (_, lobe) in parts.items() if lobe}
    whole = [number for number, part in parts.items() if part == (0, 0)]
    if len(set(lobes.values())) == len(LOBES):
        return [*sides, *lobes]
    if len(set(sides.values())) == 2:
        return list(sides)
    if not whole and (blank := [name for name in empty if lung_part(name)]):
        raise PathlungError(f"its structure {blank[0]} has no contours, so it is no reference")
    return whole


def choose_structures(
    names: dict[int, str], empty: list[str], wanted: str | None, kind: str
) -> dict[int, str]:
    """Of `names`, those that are `wanted`, or else of the `kind`: lung, lesion or effusion."""
    if wanted is not None:
        plain = {number: name.strip().lower() for number, name in names.items()}
        asked = {name.strip().lower() for name in wanted.split("+")}
        asked = {wanted.lower()} if wanted.lower() in plain.values() else asked
        if blank := [name for name in empty if name.strip().lower() in asked]:
            raise PathlungError(f"its structure {blank[0]} has no contours")
        chosen = [n for n in names if plain[n] in asked and asked <= set(plain.values())]
    elif kind == "lung":
        chosen = _lungs(names, empty)
    elif kind == "lesion":
        chosen = [number for number, name in names.items() if _is_lesion(name)]
    else:
        chosen = [
            n
            for n, name in names.items()
            if re.search(r"effusion|pleural.?fluid", name, re.I) and "card" not in name.lower()
        ]
    if not chosen:
        raise PathlungError(
            f"found no {wanted or ('whole pair of lungs' if kind == 'lung' else kind)} among its "
            f"structures ({', '.join(names.values())}); name them after the path, as in "
            "file.dcm#Name+Name"
        )
    return {number: names[number] for number in chosen}
