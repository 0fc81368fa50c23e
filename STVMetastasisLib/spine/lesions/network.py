"""What the lesion network is shown, and what it answers.

Stored networks read the channels by position. A change needs a new model format.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from STVMetastasisLib.learning.unet import UNet
from STVMetastasisLib.progress import Progress, silent
from STVMetastasisLib.spine.lesions.column import BACK, CENTRE_ROW, LEFT, PERIOD, SIDE
from STVMetastasisLib.spine.lesions.lesion import Kind

INPUTS = 11
OUTPUTS = 1 + len(Kind)
"""The log-odds of a lesion, then those of each kind."""
UNSEEN_HU = 0.0
USUAL_MARROW_HU = 150.0
MARROW_LEVELS = 5
CORE = np.s_[CENTRE_ROW - 4 : CENTRE_ROW + 3, SIDE // 2 - 5 : SIDE // 2 + 5]
RUN_SLICES = 280
UNREAD_ODDS = -20.0


@dataclass(frozen=True, eq=False)
class References:
    """A column in HU, and what each of its voxels is compared with. NaN was not scanned."""

    own: np.ndarray
    mirror: np.ndarray
    above: np.ndarray
    below: np.ndarray
    marrow: np.ndarray
    """(slices,): the usual density in the middle of the nearest bodies."""

    @classmethod
    def of(cls, hu: np.ndarray) -> Self:
        padded = np.pad(hu, ((PERIOD, PERIOD), (0, 0), (0, 0)), constant_values=np.nan)
        return cls(hu, hu[..., ::-1], padded[2 * PERIOD :], padded[: len(hu)], _marrow_hu(hu))

    def channels(self, box: tuple[slice, ...] = np.s_[:, :, :]) -> np.ndarray:
        """Return (slices, rows, columns, INPUTS). What was not scanned has a stand-in."""
        seen = ~np.isnan(self.own[box])
        own = _or_else(self.own[box], np.float32(UNSEEN_HU))
        mirror = _or_else(self.mirror[box], own)
        above = _or_else(self.above[box], _or_else(self.below[box], mirror))
        below = _or_else(self.below[box], above)
        marrow = self.marrow[box[0], None, None]
        phase = (2 * np.pi / PERIOD * np.arange(len(self.own)))[box[0], None, None]
        images = [
            np.arcsinh((own - 100) / 200),
            *(seen * np.arcsinh((own - other) / 80) for other in (marrow, mirror, above, below)),
            np.arcsinh(marrow / USUAL_MARROW_HU - 1),
            ~seen,
            abs(LEFT[box[1:]]) / 8 - 1,
            BACK[box[1:]] / 12 - 0.5,
            np.cos(phase),
            np.sin(phase),
        ]
        stack = np.empty((INPUTS, *own.shape), np.float32)
        for channel, image in zip(stack, images, strict=True):
            channel[:] = image
        return np.moveaxis(stack, 0, -1)


def log_odds(
    network: UNet, hu: np.ndarray, wanted: slice, progress: Progress = silent
) -> np.ndarray:
    """Return (slices, rows, columns, OUTPUTS). Only the `wanted` slices are read."""
    references = References.of(hu)
    answers = np.full((*hu.shape, OUTPUTS), UNREAD_ODDS, np.float32)
    for start in range(wanted.start, wanted.stop, RUN_SLICES):
        progress(start / wanted.stop, "Looking for lesions")
        stop = min(start + RUN_SLICES, wanted.stop)
        answers[start:stop] = log_odds_of_run(network, references, start, stop)
    return answers


def log_odds_of_run(network: UNet, references: References, start: int, stop: int) -> np.ndarray:
    """For these slices alone. A column's mirror image gets the same answer."""
    stop = min(stop, len(references.own))
    images, first = with_context(network, references, start, stop)
    both = network.predict(images) + network.predict(images[:, :, ::-1])[:, :, ::-1]
    return both[start - first : stop - first] / 2


def with_context(
    network: UNet, references: References, start: int, stop: int
) -> tuple[np.ndarray, int]:
    """The channels of these slices and of all that bear on them, and the first slice's index."""
    multiple, reach = network.layout.multiple, network.layout.reach
    first = max(start - reach, 0) // multiple * multiple
    images = references.channels(np.s_[first : stop + reach, :, :])
    return np.pad(images, [(0, -len(images) % multiple), (0, 0), (0, 0), (0, 0)]), first


def _or_else(values: np.ndarray, others: np.ndarray | np.floating) -> np.ndarray:
    return np.where(np.isnan(values), others, values)


def _marrow_hu(hu: np.ndarray) -> np.ndarray:
    middles = np.arange(PERIOD, len(hu) - PERIOD, PERIOD)
    cores = hu[:, *CORE][middles[:, None] + np.arange(-2, 3)].reshape(len(middles), -1)
    seen = np.isnan(cores).mean(axis=1) < 0.5
    if not seen.any():
        return np.full(len(hu), USUAL_MARROW_HU, np.float32)
    medians = [np.median(core[~np.isnan(core)]) for core in cores[seen]]
    # As a column: SciPy's filter for one dimension reads past the end of two values.
    usual = ndimage.median_filter(np.c_[medians], (MARROW_LEVELS, 1), mode="mirror")[:, 0]
    return np.interp(np.arange(len(hu)), middles[seen], usual).astype(np.float32)
