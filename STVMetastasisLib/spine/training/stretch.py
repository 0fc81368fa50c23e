"""A few levels of a real spine, straightened, as another patient or scanner might show them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import ndimage

from STVMetastasisLib.imaging.volume import Box, Volume
from STVMetastasisLib.spine.anatomy import Status
from STVMetastasisLib.spine.lesions.column import (
    BACK,
    LEFT,
    PERIOD,
    SIDE,
    Column,
    smoothed_ct,
    straighten,
)
from STVMetastasisLib.spine.training.lesions import log_uniform
from STVMetastasisLib.spine.training.starter import without_findings
from STVMetastasisLib.spine.training.variants import MAX_SLICE_MM, TrainingScan, thickened

LEVELS = 9
BODY, UNTAUGHT = 128, 127
"""In a map of parts: added to a label within the body; and a vertebra to learn nothing of."""
SHIFT_MM, TURN_DEGREES = (0.5, 1.0, 1.2), (2.5, 1.2, 1.5)
"""How far a level's place may be off, along and about its left, back and top."""
SHARE_CUT_OFF, SHARE_NARROW, SHARE_BLURRED, SHARE_STREAKED = 0.3, 0.06, 0.3, 0.25
PAIRED_QUIRKS, LOPSIDED_QUIRKS = (0.12, 0.7), (0.03, 0.4)
GRAINS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0)
TEXTURE_SHAPE = (LEVELS * PERIOD + 16, SIDE + 24, SIDE + 24)


@dataclass(frozen=True, eq=False)
class Source:
    """A scan made ready for cutting stretches from."""

    column: Column
    cts: list[Volume]
    """Smoothed, at each thickness and offset of slices that the scan can imitate."""
    parts: Volume
    bone: Volume

    @classmethod
    def of(cls, scan: TrainingScan) -> Self:
        ct, spine = scan.ct, scan.spine
        count = int(MAX_SLICE_MM // ct.spacing[2])
        offsets = range(count) if count > 1 else ()
        thick = [thickened(ct.cropped(np.s_[offset:, :, :]), count) for offset in offsets]
        cts = [smoothed_ct(each, spine) for each in thick]
        cts += [smoothed_ct(ct, spine)] * (len(cts) + 1)
        parts = np.where(
            spine.bodies.array, spine.bodies.array + np.uint8(BODY), spine.labels.array
        )
        taught = [
            each.label
            for each in without_findings(scan).spine.vertebrae
            if each.status != Status.METAL
        ]
        parts[(parts > 0) & ~np.isin(parts % BODY, taught)] = UNTAUGHT
        parts = np.ascontiguousarray(parts)
        bone = ct.with_array(np.minimum(parts, 1))
        return cls(straighten(cts[-1], spine), cts, ct.with_array(parts), bone)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Its arrays are changed in place as disease is put in."""

    hu: np.ndarray
    parts: np.ndarray
    bone: np.ndarray
    """The share of each voxel that is vertebra."""
    voxel_mm: np.ndarray
    blur: np.ndarray
    """Of the scanner and the sampling, in voxels."""

    def around(self, centre: np.ndarray, reach_mm: float) -> tuple[Box, list[np.ndarray]]:
        """A box round a voxel, and the offsets in mm along each of its sides."""
        reach = reach_mm / self.voxel_mm + 2 * self.blur
        starts = np.maximum(centre - reach, 0).astype(int)
        stops = np.minimum(centre + reach + 2, self.hu.shape).astype(int)
        k, j, i = map(slice, starts, stops)
        sides = zip(np.ogrid[k, j, i], centre, self.voxel_mm, strict=True)
        return (k, j, i), [((along - at) * step).astype(np.float32) for along, at, step in sides]

    def blurred(self, image: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(image, self.blur, output=np.float32, truncate=2.5)


def draw_stretch(source: Source, random: np.random.Generator) -> Stretch:
    whole = source.column
    first = int(np.clip(random.integers(-3, len(whole.centres) - 5), 0, None))
    first = max(min(first, len(whole.centres) - LEVELS), 0)
    column = Column(whole.centres[first:][:LEVELS], whole.turns[first:][:LEVELS])
    errors = random.normal(0, log_uniform(random, 0.15, 1.0), (2, len(column.centres), 3))
    errors += random.normal(0, 0.6, (2, 1, 3))
    column = column.moved(errors[0] * SHIFT_MM, np.radians(errors[1] * TURN_DEGREES))
    places = _warped_places(random) + _quirks(len(column.origins), random)
    ct = source.cts[random.integers(len(source.cts))]
    voxel_mm = np.array([column.slice_mm.mean(), *[column.pixel_mm.mean()] * 2])
    blur_mm = np.array([max(1.2, 0.45 * ct.spacing[2]), *[max(0.85, 0.5 * ct.spacing[0])] * 2])
    hu = _other_density(column.sample(ct, places), random)
    _cut_off(hu, random)
    parts = np.fmax(column.sample(source.parts, places, nearest=True), 0).astype(np.uint8)
    parts[np.isnan(hu)] = 0
    bone = np.fmax(column.sample(source.bone, places), 0)
    return Stretch(hu, parts, bone, voxel_mm, blur_mm / voxel_mm)


def rescanned(stretch: Stretch, random: np.random.Generator) -> Stretch:
    """Blur and noise come last, so that they are the same within a lesion as outside it."""
    hu = stretch.hu
    if random.random() < SHARE_BLURRED:
        amount = random.uniform(-0.12, 0.22)  # Below 0 it sharpens.
        for axis in ((1, 2), (1, 2), (2,), (0,))[random.integers(4)]:
            hu = hu + np.float32(amount) * (np.roll(hu, 1, axis) + np.roll(hu, -1, axis) - 2 * hu)
    if random.random() < SHARE_STREAKED:
        hu = hu + _streaks(len(hu), random)
    noise_hu = np.float32(random.exponential(6))
    return replace(stretch, hu=hu + noise_hu * texture(hu.shape, (0.5, 0.7), random))


def _streaks(slices: int, random: np.random.Generator) -> np.ndarray:
    """The shoulders cast them from side to side, and dense contrast in a vein at any angle."""
    band = np.exp(-(((np.arange(slices) - random.uniform(0, slices)) / PERIOD) ** 2))
    angle = random.uniform(0, np.pi) * random.integers(2)
    across = BACK * np.cos(angle) + LEFT * np.sin(angle)
    profiles = texture((slices, TEXTURE_SHAPE[1], 1), (0.7, 2), random)[..., 0]
    streaks = profiles[:, np.rint(across - across.min()).astype(int)]
    return np.float32(random.uniform(10, 40) * band[:, None, None]) * streaks


def texture(
    shape: tuple[int, ...], grains: tuple[float, float], random: np.random.Generator
) -> np.ndarray:
    """Smooth noise of unit spread, with a grain between these sizes in voxels."""
    fitting = [grain for grain in GRAINS if grains[0] <= grain <= grains[1]]
    noise = _noise(fitting[random.integers(len(fitting))])
    corner = random.integers(np.subtract(TEXTURE_SHAPE, shape) + 1)
    part = noise[tuple(map(slice, corner, corner + shape))]
    return part if random.random() < 0.5 else -part


@cache
def _noise(grain: float) -> np.ndarray:
    white = np.random.default_rng(GRAINS.index(grain)).standard_normal(TEXTURE_SHAPE, np.float32)
    noise = ndimage.gaussian_filter(white, grain, mode="wrap")
    return noise / noise.std()


def _warped_places(random: np.random.Generator) -> np.ndarray:
    """Another build of vertebra: mostly the same on both sides, and a little lopsided."""

    def waves(across: np.ndarray, size: float) -> np.ndarray:
        along, sideways, phases = random.normal(0, ((0.12,), (0.12,), (9,)), (3, 3))
        angles = BACK[..., None] * along + across[..., None] * sideways + phases
        return np.sin(angles) @ random.normal(0, size, 3)

    size = log_uniform(random, 0.87, 1.15)
    left = LEFT * (size * log_uniform(random, 0.92, 1.08) + waves(abs(LEFT), 0.04))
    back = BACK * size + waves(abs(LEFT), 0.5)
    up = waves(abs(LEFT), 0.4) + np.maximum(BACK - 6, 0) * random.normal(0, 0.08)
    places = np.stack([each + waves(LEFT, 0.15) for each in (left, back, up)], axis=-1)
    return places[:, :: random.choice([-1, 1])].copy()


def _quirks(slices: int, random: np.random.Generator) -> np.ndarray:
    """Shifts in pixels by which each level and each side differs, the arch most of all.

    Without them the network learns its few dozen spines by heart, and marks whatever is new.
    """
    shape, shifts = (slices, SIDE, SIDE), np.empty((slices, SIDE, SIDE, 3), np.float32)
    paired, lopsided = log_uniform(random, *PAIRED_QUIRKS), log_uniform(random, *LOPSIDED_QUIRKS)
    outwards = np.float32(np.hypot(LEFT, BACK) / 16).clip(0.5, 1.6)
    for axis, mirrored in enumerate((-1, 1, 1)):
        field = paired * texture(shape, (3, 5), random)
        field = (field + mirrored * field[..., ::-1]) / 1.4
        shifts[..., axis] = outwards * (field + lopsided * texture(shape, (3, 5), random))
    return shifts


def _other_density(hu: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Tube voltage and bone mass scale marrow and cortex, each by its own gain."""
    marrow, cortex = log_uniform(random, 0.6, 1.55), log_uniform(random, 0.72, 1.35)
    gained = (marrow - 1) * (hu.clip(50, 250) - 50) + (cortex - 1) * np.maximum(hu - 250, 0)
    hu = hu + gained + np.float32(random.normal(0, 8))
    # Compact bone is thicker here and thinner there.
    paired = texture(hu.shape, (2, 5), random) * random.uniform(0, 0.1)
    uneven = (
        paired + paired[..., ::-1] + texture(hu.shape, (1.4, 3), random) * random.uniform(0, 0.08)
    )
    return hu + uneven * np.maximum(hu - 180, 0)


def _cut_off(hu: np.ndarray, random: np.random.Generator) -> None:
    """End the scan, at a slant, or narrow it to a slab."""
    for sign in (-1, 1):
        if random.random() < SHARE_CUT_OFF / 2:
            slant = BACK * random.normal(0, 0.45) + LEFT * random.normal(0, 0.08)
            edge = len(hu) / 2 + sign * random.uniform(0.3, 3) * PERIOD + slant
            hu[sign * (np.arange(len(hu))[:, None, None] - edge) > 0] = np.nan
    if random.random() < SHARE_NARROW:
        hu[:, abs(LEFT + random.normal(0, 2)) > random.uniform(14, 22)] = np.nan
    if random.random() < SHARE_NARROW:
        hu[:, random.integers(34, SIDE) :] = np.nan
