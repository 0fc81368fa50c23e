"""Simulated benign changes, which the lesion network must learn to pass over.

A few dozen scans hold too few of them, and in new scans they cause most false marks.
"""

import numpy as np
from scipy import ndimage, special

from STVMetastasisLib.spine.lesions.column import BACK, LEFT, PERIOD
from STVMetastasisLib.spine.training.lesions import log_uniform
from STVMetastasisLib.spine.training.stretch import BODY, Stretch, texture

MARROW_SPREAD_HU = 8.0
SHARE_BEHIND = 0.5
"""Of changes at the rim of a disc: those that may lie behind, at the canal."""


def degenerate(stretch: Stretch, random: np.random.Generator) -> None:
    """Age the stretch, a little or a lot."""
    bodies = stretch.parts > BODY
    uneven = texture(bodies.shape, (2, 5), random) * np.float32(random.normal(0, MARROW_SPREAD_HU))
    stretch.hu[:] += stretch.bone * uneven
    arches = (stretch.parts > 0) & ~bodies & (abs(abs(LEFT) - 8) < 4) & (BACK > 12)
    ends = _at_height(_faces(bodies, axis=0), PERIOD / 2, 3)
    joints = _at_height(arches, PERIOD / 2, 2)
    rib_joints = _at_height(_faces(bodies, axis=2) & (BACK > 1), PERIOD / 3, 2)
    age = random.exponential(0.6)
    for change, places, mean_count in (
        (endplate_sclerosis, ends, 2.0),
        (_spur, ends, 1.5),
        (_rim_sclerosis, ends, 1.5),
        (_schmorl_node, ends, 1.0),
        (_disc_gas_or_calcium, ends, 0.7),
        (_facet_sclerosis, joints, 1.0),
        (_joint_sclerosis, rib_joints, 1.5),
        (_bone_island, np.flatnonzero(bodies), 1.0),
        (_bone_island, np.flatnonzero(stretch.parts), 0.3),
    ):
        for _ in range(random.poisson(age * mean_count) if len(places) else 0):
            change(stretch, np.array(np.unravel_index(random.choice(places), bodies.shape)), random)


def _faces(bodies: np.ndarray, axis: int) -> np.ndarray:
    return bodies & ~(np.roll(bodies, 1, axis) & np.roll(bodies, -1, axis))


def _at_height(voxels: np.ndarray, height: float, reach: int) -> np.ndarray:
    """The flat indices of those that lie this many slices above the middle of a body."""
    places = np.flatnonzero(voxels)
    return places[abs(places // voxels[0].size % PERIOD - height) <= reach]


def endplate_sclerosis(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """It fades inwards from the disc, and lies on both sides of it."""
    box, (up, back, left) = stretch.around(place, 20)
    patch = np.exp(-((np.hypot(back, left) / log_uniform(random, 7, 16)) ** 2.5))
    towards_disc = up if place[0] % PERIOD < PERIOD / 2 else -up
    depth, gap = log_uniform(random, 1.8, 5), random.uniform(2, 5)
    own = np.exp(np.minimum(towards_disc, 0) / depth)
    facing = random.uniform(0.5, 1.2) * np.exp(-np.maximum(towards_disc - gap, 0) / depth)
    fading = np.where(towards_disc < gap / 2, own, facing)
    uneven = 1 + random.uniform(0, 0.35) * texture(fading.shape, (0.7, 2), random)
    change = log_uniform(random, 80, 400) * patch * fading * uneven
    stretch.hu[box] += stretch.blurred(change * stretch.bone[box])


def _spur(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """Dense bone that grows out from the rim of a disc, and may bridge it."""
    box, offsets = stretch.around(_on_rim(stretch, place, random.uniform(0, 1.5), random), 15)
    radii = random.uniform((3, 2.5, 2.5), (11, 6.5, 7))
    distance = np.sqrt(
        sum((each / radius) ** 2 for each, radius in zip(offsets, radii, strict=True))
    )
    distance += 0.15 * texture(distance.shape, (1, 2), random)
    within = stretch.bone[box] * random.uniform(0.2, 0.9)
    share = stretch.blurred(special.expit(6 * (1 - distance)) * (1 - within))
    stretch.hu[box] += share * np.maximum(random.uniform(300, 1000) - stretch.hu[box], 0)


def _rim_sclerosis(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """The facing corners of two bodies turn dense, as at the root of a spur."""
    box, (up, back, left) = stretch.around(_on_rim(stretch, place, -1, random), 15)
    height, width = random.uniform((4, 4), (9, 9))
    distance = np.sqrt((up / height) ** 2 + (back**2 + left**2) / width**2)
    distance += 0.15 * texture(distance.shape, (0.7, 2), random)
    share = special.expit(random.uniform(3, 7) * (1 - distance)) * stretch.bone[box]
    stretch.hu[box] += stretch.blurred(share) * log_uniform(random, 120, 550)


def _on_rim(
    stretch: Stretch, place: np.ndarray, pixels_out: float, random: np.random.Generator
) -> np.ndarray:
    """From a place on an endplate, outwards to its rim, and towards the middle of the disc."""
    k, j, i = place
    body = np.argwhere(stretch.parts[k] > BODY)
    outwards = np.array([BACK[j, i], LEFT[j, i]])
    if random.random() > SHARE_BEHIND:
        outwards[0] = -abs(outwards[0])
    outwards /= np.hypot(*outwards)
    disc = k + random.uniform(0.5, 1) * (PERIOD / 2 - k % PERIOD)
    return np.array([disc, *body[(body @ outwards).argmax()] + outwards * pixels_out])


def _schmorl_node(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """A pit of disc near the middle of an endplate, lined with dense bone."""
    if abs(LEFT[*place[1:]]) > 5 or abs(BACK[*place[1:]] - 1) > 5:
        return
    box, (up, back, left) = stretch.around(place, 13)
    distance = np.sqrt((up * random.uniform(0.9, 1.5)) ** 2 + back**2 + left**2)
    beyond = distance + 0.6 * texture(distance.shape, (1, 2), random) - log_uniform(random, 2.5, 6)
    pit = special.expit(-2 * beyond)
    lining = (1 - pit) * np.exp(-((np.maximum(beyond, 0) / log_uniform(random, 1.2, 2.8)) ** 2))
    bone = stretch.bone[box]
    stretch.hu[box] += stretch.blurred(pit * bone) * (random.uniform(60, 110) - stretch.hu[box])
    stretch.hu[box] += stretch.blurred(lining * bone) * log_uniform(random, 100, 320)


def _disc_gas_or_calcium(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    disc = np.add(place, (PERIOD / 2 - place[0] % PERIOD, 0, 0))
    box, (up, back, left) = stretch.around(disc, 12)
    radii = random.uniform(2, 9, 2)
    sheet = np.exp(-((up / 1.5) ** 2) - (back / radii[0]) ** 2 - (left / radii[1]) ** 2)
    stretch.hu[box] += stretch.blurred(sheet * (1 - stretch.bone[box])) * random.uniform(-1100, 900)


def _facet_sclerosis(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """Only where two vertebrae meet."""
    if len(np.unique(stretch.parts[stretch.around(place, 14)[0]] % BODY)) >= 3:
        _joint_sclerosis(stretch, place, random)


def _joint_sclerosis(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """Both bones of the joint thicken and grow denser."""
    box, (up, back, left) = stretch.around(place, 14)
    hu, near = stretch.hu[box], np.exp(-(up**2 + back**2 + left**2) / random.uniform(5, 9) ** 2)
    grown = ndimage.maximum_filter(np.nan_to_num(hu), (1, 3, 3))
    hu += near * (random.uniform(0, 0.5) * (grown - hu) + random.uniform(0, 0.2) * hu.clip(0))


def _bone_island(stretch: Stretch, place: np.ndarray, random: np.random.Generator) -> None:
    """Under 7 mm across."""
    box, (up, back, left) = stretch.around(place + random.uniform(-0.5, 0.5, 3), 5)
    island = special.expit(3 * (random.uniform(1, 3.3) - np.sqrt(up**2 + back**2 + left**2)))
    stretch.hu[box] += stretch.blurred(island * stretch.bone[box]) * random.uniform(300, 900)
