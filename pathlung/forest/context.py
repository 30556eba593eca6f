"""Descriptors of where a point lies in the chest. Texture cannot tell solid lung from liver."""

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.forest.frame import Frame
from pathlung.forest.probes import AXES, CELL_MM, DIRECTIONS, Features, Probes, signed_distance
from pathlung.forest.tissues import Tissues
from pathlung.imaging.filters import blur, shrink
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import convex_slices, distance_to
from pathlung.volume import slice_areas


def describe_context(chest: Frame, points: np.ndarray) -> Features:
    """Named descriptors at voxel indices (n, 3) of the working grid."""
    probes, tissues = Probes.at(points, chest.spine), chest.tissues
    air = shrink(chest.aerated)
    parts = concurrently(
        lambda: _air(chest, probes, air),
        lambda: _tissues(probes, tissues),
        lambda: _rays(probes, air, tissues.fat, tissues.sharp["wall"]),
        lambda: _position(chest, points, probes),
    )
    return {"hu": chest.hu[*points.T]} | {name: part[name] for part in parts for name in part}


def _air(chest: Frame, probes: Probes, air: np.ndarray) -> Features:
    lung = air > 0.4
    left = chest.spine.leftwards(chest.hu.shape)[::2, ::2, ::2] > 0
    wrapped = convex_slices(lung & left) | convex_slices(lung & ~left)
    fields = {f"air_{mm}": blur(air, mm / CELL_MM) for mm in (5, 10, 20)}
    fields["air_distance"] = signed_distance(lung)
    features = probes.read(fields, mirror=True)
    features |= probes.read({"air_0": air, "wrap_distance": signed_distance(wrapped, 6)})
    # How deep the point lies in a dent that a rolling ball cannot enter.
    dents = {f"dent_{mm}": distance_to(fields["air_distance"] > mm, 18) for mm in (25, 60)}
    features |= probes.read(dents) | _heights(probes, lung, left)
    by_level = np.stack([(air * side).sum(axis=(1, 2)) for side in (~left, left)])
    level = np.rint(probes.points[:, 0]).astype(int)
    own, other = by_level[probes.sides, level], by_level[1 - probes.sides, level]
    features["side_air_share"] = (by_level.sum(axis=1) / by_level.sum())[probes.sides]
    features["level_air_share"] = (own + 5) / (own + other + 10)
    features["other_air_area"] = other / by_level.max()
    return features


def _heights(probes: Probes, lung: np.ndarray, left: np.ndarray) -> Features:
    """Height above the floor and roof of aerated lung, carried on under tissue that has no air."""
    solid = lung.sum(axis=0) * CELL_MM >= 20
    floor, roof = lung.argmax(axis=0), len(lung) - 1 - lung[::-1].argmax(axis=0)
    halves = (~left[len(left) // 2], left[len(left) // 2])
    maps = {}
    for name, heights, mm in (("floor", floor, 10), ("floor", floor, 35), ("roof", roof, 20)):
        # Sideways is short, so that one lung's diaphragm says little about the other's.
        sigma = (0, mm / CELL_MM, min(mm, 15) / CELL_MM)
        total, weight = blur(np.stack([heights * solid, solid]), sigma)
        usual = np.median(heights[solid]) if solid.any() else 0
        maps[f"{name}_{mm}"] = ((total + 1e-3 * usual) / (weight + 1e-3))[None]
    z = probes.points[:, 0]
    features = {f"above_{n}": z - h for n, h in probes.read(maps, mirror=True).items()}
    domes = [floor[solid & half] if (solid & half).any() else floor[solid] for half in halves]
    dome = np.array([np.percentile(part, 75) if len(part) else 0 for part in domes])
    return features | {
        "above_dome": z - dome[probes.sides],
        "above_other_dome": z - dome[1 - probes.sides],
    }


def _tissues(probes: Probes, tissues: Tissues) -> Features:
    features = probes.read(tissues.smooth, mirror=True)
    features |= probes.read(tissues.sharp | tissues.distances)
    features |= probes.read_around(tissues.sharp, AXES, (10,))
    for direction in AXES:
        features[f"soft_{direction}_10"] = features[f"soft_{direction}_10"] - features["soft"]
    return features


def _rays(probes: Probes, air: np.ndarray, fat: np.ndarray, wall: np.ndarray) -> Features:
    to_air, to_fat, to_wall = probes.rays(air > 0.4, fat > 0.3, wall > 0.1)
    features: Features = {}
    for name, steps in (("air", to_air), ("fat", to_fat), ("wall", to_wall)):
        features.update(zip((f"ray_{name}_{d}" for d in DIRECTIONS), steps, strict=True))
        features[f"ray_{name}_mean"] = steps.mean(axis=0)
    clear = to_air < np.minimum(to_fat, to_wall)
    features["rays_air_first"] = clear.sum(axis=0)
    features["rays_fat_first"] = (to_fat < np.minimum(to_air, to_wall)).sum(axis=0)
    features["rays_air_both_ways"] = (clear[::2] & clear[1::2]).sum(axis=0)
    features["rays_air_gap"] = (to_air[::2] + to_air[1::2]).min(axis=0)
    return features


def _position(chest: Frame, points: np.ndarray, probes: Probes) -> Features:
    hull, body = chest.cage.cavity[::2, ::2, ::2], chest.cage.body[::2, ::2, ::2]
    features = probes.read(
        {
            "hull_distance": signed_distance(hull),
            "skin_distance": distance_to(~body, 16),
            "rib_distance": distance_to(shrink(chest.cage.ribs) > 0, 12),
            "airway_distance": distance_to(chest.airways[::2, ::2, ::2], 16),
        }
    )
    z = points[:, 0]
    width, depth = (np.maximum(hull.any(axis=axis).sum(axis=1), 1) for axis in (1, 2))
    air_below = slice_areas(chest.aerated).cumsum()
    base, middle, apex = np.searchsorted(air_below, air_below[-1] * np.array([0.01, 0.5, 0.998]))
    usual_width, usual_depth = (np.median(a[base // 2 : apex // 2 + 1]) for a in (width, depth))
    return features | {
        "side": probes.sides,
        "outwards_mm": np.abs(probes.left) * VOXEL_MM,
        "backwards_mm": probes.back * VOXEL_MM,
        "outwards_share": np.abs(probes.left) / usual_width,
        "leftwards_share": probes.left / usual_width,
        "backwards_share": probes.back / usual_depth,
        "heart_distance": np.hypot(
            probes.left / usual_width - 0.15, probes.back / usual_depth + 0.8
        ),
        "above_base_mm": (z - base) * VOXEL_MM,
        "above_middle_mm": (z - middle) * VOXEL_MM,
        "above_apex_mm": (z - apex) * VOXEL_MM,
        "height_share": (z - base) / max(apex - base, 1),
        "cage_width_share": width[z // 2] / usual_width,
    }
