"""Training the lesion network. Only this needs PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from STVMetastasisLib.learning.unet import Layout, UNet
from STVMetastasisLib.learning.unet_torch import TorchUNet, fit_unet
from STVMetastasisLib.progress import Progress, part, silent
from STVMetastasisLib.spine.lesions.column import PERIOD, SIDE
from STVMetastasisLib.spine.lesions.network import INPUTS, OUTPUTS, References
from STVMetastasisLib.spine.levels import parse_levels
from STVMetastasisLib.spine.model import SpineModel
from STVMetastasisLib.spine.training.degeneration import degenerate
from STVMetastasisLib.spine.training.disease import Truth, add_disease, add_even_sclerosis
from STVMetastasisLib.spine.training.starter import fit_centre_starter
from STVMetastasisLib.spine.training.stretch import BODY, UNTAUGHT, Source, draw_stretch, rescanned
from STVMetastasisLib.spine.training.variants import TrainingScan

CUTOFF = 0.9
"""docs/model-card.md gives what it marks, beside other cutoffs."""
SHARE_OF_ENSEMBLE = 0.04
LAYOUT = Layout(INPUTS, OUTPUTS, (16, 48, 96), PERIOD)
STEPS, RATE, BATCH = 36_000, 0.55, 3
FURTHER_STEPS, FURTHER_RATE = 4_500, 0.15
SHARE_OF_DECAY = 0.7
SHARE_SCLEROTIC = 0.05
"""Of stretches in further training: those in which every vertebra is dense throughout."""
CROP = np.array([44, 32, 44])
"""Three levels high and centred on the midline, so that it holds each place's counterparts."""
CROPS_A_STRETCH, SHUFFLED_CROPS = 7, 120
ARCH_CHANCE = 2.5
"""That a crop is centred on a voxel of the arch, against one of the body, which is easier."""
FIRST_LOG_ODDS = -4.0
USUAL_VOXELS, LESION_WEIGHTS = 450, (0.335, 4.5)
"""Voxels of a lesion of this size weigh 1. A smaller one's weigh more, so that it counts too."""
VOXEL_WEIGHT, KIND_WEIGHT, MISS_WEIGHT, FALSE_MARK_WEIGHT = 25.0, 0.25, 0.15, 0.2


@dataclass(frozen=True, eq=False)
class Example:
    images: np.ndarray
    shares: np.ndarray
    numbers: np.ndarray
    kinds: np.ndarray
    weights: np.ndarray
    """0 where nothing is taught."""
    healthy: np.ndarray
    """Well clear of any lesion."""


def fit_network_starter(
    scans: Mapping[str, TrainingScan], progress: Progress, start: UNet | None = None
) -> SpineModel:
    """The lesion network, with the paper's ensemble. `start` stands in for the first training."""
    ensemble = fit_centre_starter(scans, part(progress, 0, SHARE_OF_ENSEMBLE))
    progress, spines = part(progress, SHARE_OF_ENSEMBLE, 1), list(scans.values())
    if start is None:
        share = STEPS / (STEPS + FURTHER_STEPS)
        start = train_network(spines, STEPS, part(progress, 0, share))
        progress = part(progress, share, 1)
    return replace(
        ensemble,
        lesion_network=train_network(spines, FURTHER_STEPS, progress, start),
        cutoff=CUTOFF,
        training={
            "vertebrae": {name: len(scan.spine.vertebrae) for name, scan in scans.items()},
            "levels": parse_levels("all"),
            "steps": STEPS + FURTHER_STEPS,
        },
    )


def train_network(
    scans: Sequence[TrainingScan],
    steps: int,
    progress: Progress = silent,
    start: UNet | None = None,
) -> UNet:
    """Every step sees new disease and degeneration, simulated in real spines."""
    examples = examples_from([Source.of(scan) for scan in scans], SHARE_SCLEROTIC if start else 0)
    network = TorchUNet.of(start) if start else _untaught()

    def next_loss() -> torch.Tensor:
        return loss(network, list(islice(examples, BATCH)))

    rate = FURTHER_RATE if start else RATE
    return fit_unet(network, next_loss, steps, progress, SHARE_OF_DECAY, rate)


def _untaught() -> TorchUNet:
    network = TorchUNet(LAYOUT)
    network.biases["last"].data[0] = FIRST_LOG_ODDS
    return network


def examples_from(sources: Sequence[Source], share_sclerotic: float = 0) -> Iterator[Example]:
    return _shuffled(_examples(sources, share_sclerotic))


def _examples(sources: Sequence[Source], share_sclerotic: float) -> Iterator[Example]:
    random = np.random.default_rng(0)
    levels = np.array([len(source.column.centres) - 3 for source in sources])
    while True:
        stretch = draw_stretch(
            sources[random.choice(len(sources), p=levels / levels.sum())], random
        )
        degenerate(stretch, random)
        is_sclerotic = share_sclerotic and random.random() < share_sclerotic
        truth = (add_even_sclerosis if is_sclerotic else add_disease)(stretch, random)
        yield from _crops(
            References.of(rescanned(stretch, random).hu), stretch.parts, truth, random
        )


def _crops(
    references: References, parts: np.ndarray, truth: Truth, random: np.random.Generator
) -> Iterator[Example]:
    """Crops round bone. The first and last levels serve only as references."""
    inner = np.s_[PERIOD : len(parts) - PERIOD]
    bone = np.flatnonzero(parts[inner])
    if not len(bone):
        return
    chances = np.where(parts[inner].ravel()[bone] > BODY, 1, ARCH_CHANCE)
    sizes = np.bincount(truth.numbers[truth.numbers > 0], minlength=len(truth.kinds))
    weights = np.sqrt(USUAL_VOXELS / np.maximum(sizes, 1), dtype=np.float32).clip(*LESION_WEIGHTS)
    weights[0] = 1
    kinds = np.array(truth.kinds, np.uint8)
    for index in random.choice(bone, CROPS_A_STRETCH, p=chances / chances.sum()):
        centre = np.unravel_index(index, parts[inner].shape) + random.integers(-4, 5, 3)
        first = np.clip(centre - CROP // 2, 0, parts[inner].shape - CROP)
        first[0], first[2] = first[0] + PERIOD, (SIDE - CROP[2]) // 2
        box = tuple(map(slice, first, first + CROP))
        numbers, shares = truth.numbers[box], truth.shares[box]
        taught = (parts[box] != UNTAUGHT) & ~np.isnan(references.own[box])
        healthy = taught & ~_grown(shares > 0.1)
        images = references.channels(box)
        yield Example(images, shares, numbers, kinds[numbers], weights[numbers] * taught, healthy)


def _grown(mask: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(mask, 3) if mask.any() else mask


def _shuffled(examples: Iterator[Example]) -> Iterator[Example]:
    random, waiting = np.random.default_rng(1), list(islice(examples, SHUFFLED_CROPS))
    for example in examples:
        index = random.integers(len(waiting))
        yield waiting[index]
        waiting[index] = example


def loss(network: TorchUNet, examples: Sequence[Example]) -> torch.Tensor:
    """Outlines, kinds, each lesion's best voxel, and each crop's worst false mark."""
    images, shares, numbers, kinds, weights, healthy = (
        torch.from_numpy(np.array([getattr(example, name) for example in examples]))
        for name in Example.__annotations__
    )
    outputs = network(images).flatten(1, 3)
    shares, numbers, kinds, weights, healthy = (
        each.flatten(1) for each in (shares, numbers, kinds, weights, healthy)
    )
    odds = outputs[..., 0].contiguous()
    outlines = functional.binary_cross_entropy_with_logits(
        odds, (3 * shares - 1).clamp(0, 1), weights
    )
    crop, voxel = numbers.nonzero(as_tuple=True)
    inside, weights = outputs[crop, voxel], weights[crop, voxel]
    by_kind = functional.cross_entropy(inside[:, 1:], kinds[crop, voxel].long(), reduction="none")
    _, lesion, sizes = (256 * crop + numbers[crop, voxel]).unique(
        return_inverse=True, return_counts=True
    )
    peaks = torch.full(sizes.shape, -30.0).scatter_reduce(0, lesion, inside[:, 0], "amax")
    misses = functional.softplus(-peaks) * (sizes >= 10)  # A crop may hold a mere corner.
    false_marks = functional.softplus(odds.masked_fill(~healthy, -30).amax(dim=1))
    return (
        VOXEL_WEIGHT * outlines
        + KIND_WEIGHT * (by_kind * weights).sum() / (weights.sum() + 1)
        + (MISS_WEIGHT * misses.sum() + FALSE_MARK_WEIGHT * false_marks.sum()) / len(examples)
    )
