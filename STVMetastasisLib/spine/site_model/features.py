"""What the lesion network has made of each voxel of the vertebrae, before it gives its answer.

Stored corrections read the features by position. A change needs a new model format.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from STVMetastasisLib.learning.mlp import Mlp
from STVMetastasisLib.learning.unet import UNet
from STVMetastasisLib.spine.lesions.network import OUTPUTS, UNREAD_ODDS, References, with_context
from STVMetastasisLib.spine.lesions.straight import StraightSpine

SAMPLED_VOXELS = 5000

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Features:
    answers: np.ndarray
    """The network's own, on the column."""
    voxels: np.ndarray
    """The flat indices, rising, of the voxels that were scanned and belong to a vertebra."""
    layers: tuple[Pair, ...]
    """For each layer, its values (cells, channels), and the cell in which each voxel lies.

    The values are the mean over the column and its mirror image. A coarse cell holds many voxels.
    """

    @classmethod
    def of(cls, network: UNet, straight: StraightSpine) -> Self:
        hu, wanted = straight.hu, straight.slices
        images, first = with_context(network, References.of(hu), wanted.start, wanted.stop)
        voxels = np.flatnonzero((straight.labels > 0) & ~np.isnan(hu))
        k, j, i = np.unravel_index(voxels, hu.shape)
        cells = cache(partial(_cells, np.array([k - first, j, i]), images.shape[:3]))
        sides = (_read(network, images, cells, side) for side in (np.s_[:], np.s_[::-1]))
        (plain, own), (mirrored, others) = sides
        answers = np.full((*hu.shape, OUTPUTS), UNREAD_ODDS, np.float32)
        answers[wanted] = (plain + mirrored)[wanted.start - first : wanted.stop - first] / 2
        pairs = zip(own, others, strict=True)
        return cls(answers, voxels, tuple(((a + b) / 2, at) for (a, at), (b, _) in pairs))

    @property
    def odds(self) -> np.ndarray:
        """The network's log-odds of a lesion, one a voxel."""
        return self.answers.reshape(-1, OUTPUTS)[self.voxels, 0]

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        """Return (chosen, features), for these places in `voxels`."""
        return np.hstack([values[cells[chosen]] for values, cells in self.layers])

    def oddness(self) -> np.ndarray:
        """How unlike the scan's usual ones each voxel's features are."""
        total = np.zeros(len(self.voxels), np.float32)
        for values, cells in self.layers:
            sample = values[cells[:: max(1, len(cells) // SAMPLED_VOXELS)]]
            scaled = (values - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-3)
            total += np.einsum("nc,nc->n", scaled, scaled)[cells]
        return total

    def log_odds(self, head: Mlp) -> np.ndarray:
        """As `head.log_odds` of every voxel's row, with each cell multiplied only once."""
        first, *rest = head.layers
        sums, done = np.tile(first[-1], (len(self.voxels), 1)), 0
        for values, cells in self.layers:
            sums += (values @ first[done : done + values.shape[1]]).take(cells, axis=0)
            done += values.shape[1]
        return Mlp(tuple(rest)).log_odds(np.maximum(sums, 0, out=sums)) if rest else sums[:, 0]


def feature_count(network: UNet) -> int:
    return sum(layer.inputs for layer in network.layout.handovers.values())


def _read(
    network: UNet, images: np.ndarray, cells: Callable[[int], Pair], side: slice
) -> tuple[np.ndarray, list[Pair]]:
    """The answers, and what each level hands on.

    The network sees the images turned by `side`, and the results are turned back.
    """
    entered = []

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        if name in network.layout.handovers:
            used, of_voxels = cells(len(images) // len(inputs))
            entered.append((inputs[:, :, side][used], of_voxels))
        return network.convolved(name, inputs)

    return network.layout.run(images[:, :, side], layer, network)[:, :, side], entered


def _cells(places: np.ndarray, shape: tuple[int, ...], stride: int) -> Pair:
    """The mask of the cells that hold `places` (3, voxels), and each voxel's among those."""
    used, at = np.zeros(np.floor_divide(shape, stride), bool), tuple(places // stride)
    used[at] = True
    return used, np.cumsum(used).reshape(used.shape)[at] - 1
