"""Lesions for testing, made in a way that shares no code or shapes with the training's.

Training draws soft-edged ellipsoids on the straightened, smoothed spine. These are hard-edged
clusters of balls, put into the scan's own voxels before the spine is found.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from STVMetastasisLib.imaging.resampling import covering_box
from STVMetastasisLib.imaging.volume import Volume
from STVMetastasisLib.spine.anatomy import Spine, Vertebra
from STVMetastasisLib.spine.body_block import near

SOFT_TISSUE_HU, DENSER_HU = 45, 300
BALLS = 5
LEAST_BONE_SHARE = 0.4
"""Of the cluster. Less would be a graze, not a lesion of the stated size."""
SCANNER_BLUR_MM = 0.5
TRIES = 30


@dataclass(frozen=True)
class Order:
    """`change` is "lytic", "blastic", "mixed", or HU to add to a body."""

    part: str
    change: str | int
    diameter_mm: float
    """Of a sphere of the cluster's volume."""


def plant(
    ct: Volume, spine: Spine, vertebra: Vertebra, order: Order, random: np.random.Generator
) -> Volume | None:
    """Change `ct` in place and return the outline; None if the part is too small for it."""
    whole = near(spine.labels, vertebra)
    body, pedicles = (near(mask, vertebra).array for mask in (spine.bodies, spine.pedicles))
    part = {"body": body, "pedicle": pedicles, "arch": whole.array & ~body & ~pedicles}[order.part]
    host = whole.with_array(whole.array if isinstance(order.change, str) else body)
    if order.part == "body":  # Centred 3 mm or more inside it.
        part = ndimage.distance_transform_edt(part, ct.spacing[::-1]) >= 3 + min(ct.spacing) / 2
    places = np.argwhere(part)
    for _ in range(TRIES if len(places) else 0):
        centre = whole.to_world(random.choice(places))
        reach = Volume(np.zeros((1, 1, 1)), (1.7 * order.diameter_mm,) * 3, tuple(centre))
        bone = host.cropped(covering_box(host, reach))
        shares, halves = _cluster(bone, centre, order.diameter_mm, random)
        bone_ml = (shares * bone.array).sum() * ct.voxel_ml
        if bone_ml >= LEAST_BONE_SHARE * np.pi / 6000 * order.diameter_mm**3:
            hu = ct.array[covering_box(ct, bone)]
            hu += np.rint(_change(hu, bone, shares, halves, order, random)).astype(hu.dtype)
            return bone.with_array(shares * bone.array >= 0.5)
    return None


def sclerotic(ct: Volume, spine: Spine, least_hu: int) -> Volume:
    """No part of any vertebra stays less dense than this."""
    lacking = (least_hu - ct.array).clip(0) * (spine.labels.array > 0)
    gain = ndimage.gaussian_filter(lacking, SCANNER_BLUR_MM / np.array(ct.spacing[::-1]))
    return ct.with_array(ct.array + gain)


def _cluster(
    grid: Volume, centre: np.ndarray, diameter_mm: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The share of each voxel in the cluster, and in about half of it, in a few chunks."""
    counts = np.ceil(np.array(grid.spacing[::-1]) / 1.2).astype(int)
    fine = (np.moveaxis(np.indices(counts * grid.array.shape), 0, -1) + 0.5) / counts - 0.5
    points = grid.to_world(fine) - centre
    middles = random.normal(0, diameter_mm / 7, (BALLS, 3))
    sizes = random.uniform(0.6, 1, BALLS)
    costs = np.linalg.norm(points[..., None, :] - (middles - middles.mean(axis=0)), axis=-1) / sizes
    cost = costs.min(axis=-1)
    wanted = np.pi / 6000 * diameter_mm**3 / grid.voxel_ml * counts.prod()
    inside = cost <= np.quantile(cost, min(wanted / cost.size, 1))
    chunks = np.sin(points @ random.normal(0, 4 / diameter_mm, (3, 3)) + (0, 2, 4)).sum(axis=-1)
    half = inside & (chunks > np.median(chunks[inside]))
    split = np.column_stack([grid.array.shape, counts]).ravel()
    return inside.reshape(split).mean(axis=(1, 3, 5)), half.reshape(split).mean(axis=(1, 3, 5))


def _change(
    hu: np.ndarray,
    bone: Volume,
    shares: np.ndarray,
    halves: np.ndarray,
    order: Order,
    random: np.random.Generator,
) -> np.ndarray:
    def blurred(image: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(image, SCANNER_BLUR_MM / np.array(bone.spacing[::-1]))

    if not isinstance(order.change, str):
        return order.change * blurred(shares * bone.array)
    lysed = {"lytic": shares, "blastic": 0 * shares, "mixed": halves}[order.change]
    with_cortex = bone.array | ndimage.binary_dilation(bone.array) & (hu > SOFT_TISSUE_HU)
    detail = (hu - ndimage.uniform_filter(hu.astype(float), (1, 3, 3)))[hu < np.median(hu)]
    tumour = SOFT_TISSUE_HU + random.normal(0, 1.5 * np.median(abs(detail)), hu.shape)
    denser = DENSER_HU * blurred((shares - lysed) * bone.array)
    return blurred(lysed * with_cortex) * (tumour - hu) + denser
