"""A 3D convolution on all cores, in slabs of slices that stay in the processor's cache.

As matrix products, it would spend most of its time copying each voxel once for every tap.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from STVMetastasisLib.jit import compiled, thread_count
from STVMetastasisLib.lanes import LANES, load, spread, store

SLAB_VOXELS = 8192
VOXELS_TOGETHER = 6
"""Their sums fill the registers of AVX2."""


def convolve(images: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """From (K, J, I, inputs), with `weights` (outputs, taps + 1) as `UNet` holds them.

    Cubes of `width` 3 overlap, and see zeros beyond the image. Those of 1 and 2 tile it.
    """
    stride, margin = (1, 1) if width == 3 else (width, 0)
    k, j, i = (side // stride for side in images.shape[:3])
    sums = np.empty((k, j, i, len(weights)), np.float32)
    threads = thread_count()
    slabs_each = math.ceil(k * j * i / (SLAB_VOXELS * threads))
    thickness = math.ceil(k / (slabs_each * threads))
    shape = (*(stride * side + 2 * margin for side in (thickness, j, i)), images.shape[3])
    taps = _places((width, width, width, shape[3]), shape)
    corners = stride * _places((thickness, j, i, 1), shape)
    groups = np.pad(weights.astype(np.float32), [(0, -len(weights) % LANES), (0, 0)])
    groups = (
        groups.reshape(-1, LANES, len(taps) + 1).swapaxes(1, 2).reshape(-1, groups[:LANES].size)
    )

    def fill(first: int) -> None:
        top = first * stride - margin
        source = images[max(top, 0) : top + shape[0]]
        slab = np.zeros(shape, np.float32)
        inside = slab[max(-top, 0) :, margin:, margin:]
        inside[: len(source), : source.shape[1], : source.shape[2]] = source
        target = sums[first : first + thickness].reshape(-1, len(weights))
        found = _weighted_sums(slab.ravel(), corners[: len(target)], taps, groups)
        target[:] = found[: len(target), : len(weights)]

    with ThreadPoolExecutor(threads, "convolution") as pool:
        list(pool.map(fill, range(0, k, thickness)))
    return sums


def _places(box: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """The flat indices, in an array of `shape`, of the box in its first corner."""
    return np.ravel_multi_index(np.indices(box, sparse=True), shape).ravel().astype(np.uintp)


@compiled()
def _weighted_sums(
    slab: np.ndarray, corners: np.ndarray, taps: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """A row for each corner, and some spare. A group holds the weights of LANES outputs."""
    outputs, last = LANES * len(groups), len(corners) - 1
    sums = np.empty((len(corners) + VOXELS_TOGETHER) * outputs, np.float32)
    for group in range(len(groups)):
        weights = groups[group]
        for n in range(0, len(corners), VOXELS_TOGETHER):
            at_a, at_b = corners[n], corners[min(n + 1, last)]
            at_c, at_d = corners[min(n + 2, last)], corners[min(n + 3, last)]
            at_e, at_f = corners[min(n + 4, last)], corners[min(n + 5, last)]
            a = b = c = d = e = f = load(weights, len(taps) * LANES)
            for index in range(len(taps)):
                tap, weight = taps[index], load(weights, index * LANES)
                a = a + weight * spread(slab[at_a + tap])
                b = b + weight * spread(slab[at_b + tap])
                c = c + weight * spread(slab[at_c + tap])
                d = d + weight * spread(slab[at_d + tap])
                e = e + weight * spread(slab[at_e + tap])
                f = f + weight * spread(slab[at_f + tap])
            for row, total in enumerate((a, b, c, d, e, f)):
                store(sums, (n + row) * outputs + group * LANES, total)
    return sums.reshape(-1, outputs)
