"""A 3D U-Net held as plain arrays, which predicts without PyTorch. `unet_torch` trains it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from STVMetastasisLib.errors import InputError
from STVMetastasisLib.learning.convolution import convolve
from STVMetastasisLib.learning.model_file import ModelFile

MAX_WEIGHT = 100
MAX_LEVELS, MAX_CHANNELS, MAX_PERIOD = 6, 512, 64


@dataclass(frozen=True)
class Layer:
    """A convolution over cubes of `width` voxels: 1, 3, or 2, which halves the image."""

    inputs: int
    outputs: int
    width: int

    @property
    def taps(self) -> int:
        return self.width**3 * self.inputs


@dataclass(frozen=True)
class Layout:
    inputs: int
    outputs: int
    channels: tuple[int, ...]
    """At each level, from the finest. Each level has half the voxels of the last along a side."""
    period: int = 0
    """If not 0, the image mirrors itself from side to side, and repeats after so many slices.

    The second level then compares what it has found in each place with the counterparts there.
    """

    @property
    def multiple(self) -> int:
        """Each side of an image must be a multiple of this."""
        return 2 ** (len(self.channels) - 1)

    @property
    def reach(self) -> int:
        """No slice further away than this bears on an answer."""
        coarser = sum(2 * 2**level for level in range(1, len(self.channels)))
        return self.multiple + coarser + (self.period + 2 if self.period else 0)

    @property
    def layers(self) -> dict[str, Layer]:
        """The finest level holds most voxels, so it has just one convolution of width 3."""
        finest = self.channels[0]
        layers = {"first": Layer(self.inputs, finest, 3)}
        for level, own in enumerate(self.channels[1:], start=1):
            finer = self.channels[level - 1]
            layers[f"halve{level}"] = Layer(finer, own, 2)
            layers[f"down{level}"] = Layer(own, own, 3)
            layers[f"up{level}"] = Layer(own, own, 3)
            layers[f"narrow{level}"] = Layer(own, finer, 1)
        if self.period:
            second = self.channels[1]
            layers |= {"compare": Layer(4 * second, second, 1), "weigh": Layer(second, second, 3)}
        return layers | {"merge": Layer(finest, finest, 1), "last": Layer(finest, self.outputs, 1)}

    @property
    def handovers(self) -> dict[str, Layer]:
        """The layers through which a level hands on all that it has found."""
        return {
            name: layer
            for name, layer in self.layers.items()
            if layer.width == 1 and name != "compare"
        }

    def run(self, images: Any, layer: Callable[[str, Any], Any], steps: Any) -> Any:
        """The wiring, for arrays and tensors alike. `steps` is a `UNet` or its twin."""
        levels = [steps.rectified(layer("first", images))]
        for level in range(1, len(self.channels)):
            halved = steps.rectified(layer(f"halve{level}", levels[-1]))
            levels.append(halved + steps.rectified(layer(f"down{level}", halved)))
            if level == 1 and self.period:
                compared = layer("compare", steps.with_counterparts(levels[1], self.period // 2))
                levels[1] = levels[1] + steps.rectified(layer("weigh", steps.rectified(compared)))
        merged = levels.pop()
        for level in range(len(levels), 0, -1):
            merged = merged + steps.rectified(layer(f"up{level}", merged))
            merged = steps.plus_doubled(levels.pop(), layer(f"narrow{level}", merged))
        return layer("last", steps.rectified(layer("merge", merged)))


@dataclass(frozen=True, eq=False)
class UNet:
    layout: Layout
    weights: Mapping[str, np.ndarray]
    """For each layer (outputs, taps + 1), float32. Taps run by k, j, i, input; the bias is last."""

    @classmethod
    def from_file(cls, stored: ModelFile, prefix: str, inputs: int, outputs: int) -> Self:
        channels = stored.array(f"{prefix}.channels", None).astype(int).tolist()
        compares = f"{prefix}.period" in stored.arrays
        period = int(stored.array(f"{prefix}.period", 1)[0]) if compares else 0
        if not (
            compares < len(channels) <= MAX_LEVELS
            and all(0 < n <= MAX_CHANNELS for n in channels)
            and 0 <= period <= MAX_PERIOD
        ):
            raise InputError("its network has an absurd size")
        layout = Layout(inputs, outputs, tuple(channels), period)
        weights = {
            name: stored.array(f"{prefix}.{name}", layer.outputs, layer.taps + 1)
            for name, layer in layout.layers.items()
        }
        if any(abs(each).max() > MAX_WEIGHT for each in weights.values()):
            raise InputError("its network has absurd weights")
        return cls(layout, {name: each.astype(np.float32) for name, each in weights.items()})

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Weights are stored in half precision."""
        halves = {
            f"{prefix}.{name}": each.astype(np.float16) for name, each in self.weights.items()
        }
        sizes = {f"{prefix}.channels": np.array(self.layout.channels, np.int32)}
        if self.layout.period:
            sizes[f"{prefix}.period"] = np.array([self.layout.period], np.int32)
        return sizes | halves

    def predict(self, images: np.ndarray) -> np.ndarray:
        """From (K, J, I, inputs) to (K, J, I, outputs). Sides are multiples of the layout's."""
        return self.layout.run(images.astype(np.float32, copy=False), self.convolved, self)

    @staticmethod
    def rectified(images: np.ndarray) -> np.ndarray:
        return np.maximum(images, 0, out=images)

    @staticmethod
    def plus_doubled(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        """Overwrites `fine`."""
        rows = coarse.repeat(2, axis=2)
        for k, j in np.ndindex(2, 2):
            fine[k::2, j::2] += rows
        return fine

    @staticmethod
    def with_counterparts(images: np.ndarray, period: int) -> np.ndarray:
        """Each voxel's channels, then its mirror image's, and those a period on and back."""
        padded = np.pad(images, [(period, period), (0, 0), (0, 0), (0, 0)])
        others = [images[:, :, ::-1], padded[2 * period :], padded[: len(images)]]
        return np.concatenate([images, *others], axis=-1)

    def convolved(self, name: str, images: np.ndarray) -> np.ndarray:
        return convolve(images, self.weights[name], self.layout.layers[name].width)
