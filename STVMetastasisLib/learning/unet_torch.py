"""The twin of `unet.UNet` whose weights can learn. It needs PyTorch."""

from collections.abc import Callable
from typing import Self

import torch
from torch import nn
from torch.nn import functional
from torch.optim import Adam, Muon, lr_scheduler

from STVMetastasisLib.learning.unet import Layout, UNet
from STVMetastasisLib.progress import Progress, silent

MATRIX_RATE, BIAS_RATE = 0.012, 0.004
WEIGHT_DECAY = 0.03
WARM_UP_STEPS = 30


class TorchUNet(nn.Module):
    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__()
        self.layout = layout
        self.matrices, self.biases = nn.ParameterDict(), nn.ParameterDict()
        random = torch.Generator().manual_seed(seed)
        for name, layer in layout.layers.items():
            shape = (layer.outputs, layer.taps)
            self.matrices[name] = torch.randn(shape, generator=random) / layer.taps**0.5
            self.biases[name] = torch.zeros(layer.outputs)

    @classmethod
    def of(cls, network: UNet) -> Self:
        twin = cls(network.layout)
        for name, weights in network.weights.items():
            twin.matrices[name] = torch.tensor(weights[:, :-1])
            twin.biases[name] = torch.tensor(weights[:, -1])
        return twin

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """From (N, K, J, I, inputs) to (N, K, J, I, outputs)."""
        # Where the processor lacks bfloat16, emulating it would be slower than float32.
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            outputs = self.layout.run(images.permute(0, 4, 1, 2, 3), self._convolved, self)
        return outputs.permute(0, 2, 3, 4, 1).float()

    @staticmethod
    def rectified(images: torch.Tensor) -> torch.Tensor:
        return images.relu_()

    @staticmethod
    def plus_doubled(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return fine + functional.interpolate(coarse, scale_factor=2)

    @staticmethod
    def with_counterparts(images: torch.Tensor, period: int) -> torch.Tensor:
        images = images.movedim(1, -1)  # As they lie in memory, or every later layer is slower.
        padded = functional.pad(images, (0, 0, 0, 0, 0, 0, period, period))
        others = [images.flip(3), padded[:, 2 * period :], padded[:, : images.shape[1]]]
        return torch.cat([images, *others], dim=-1).movedim(-1, 1)

    def _convolved(self, name: str, images: torch.Tensor) -> torch.Tensor:
        layer = self.layout.layers[name]
        kernels = self.matrices[name].view(layer.outputs, *[layer.width] * 3, layer.inputs)
        stride, margin = (2, 0) if layer.width == 2 else (1, layer.width // 2)
        kernels = kernels.permute(0, 4, 1, 2, 3)
        return functional.conv3d(images, kernels, self.biases[name], stride, margin)

    @torch.no_grad()
    def as_arrays(self) -> UNet:
        """Rounded as a model file rounds them, so that saving changes no prediction."""
        weights = {
            name: torch.column_stack([matrix, self.biases[name]]).half().float().numpy()
            for name, matrix in self.matrices.items()
        }
        return UNet(self.layout, weights)


def fit_unet(
    network: TorchUNet,
    next_loss: Callable[[], torch.Tensor],
    steps: int,
    progress: Progress = silent,
    decay: float = 1.0,
    rate: float = 1.0,
) -> UNet:
    """Descend on the loss of a new batch at each step.

    It learns at `rate` times the usual pace, which falls evenly to nothing over the last share
    `decay` of the steps.
    """
    optimisers = [
        Muon(network.matrices.values(), MATRIX_RATE, weight_decay=WEIGHT_DECAY, momentum=0.9),
        Adam(network.biases.values(), BIAS_RATE),
    ]

    def share_of_rate(step: int) -> float:
        return rate * min(1, (step + 1) / WARM_UP_STEPS) * min(1, (1 - step / steps) / decay)

    schedules = [lr_scheduler.LambdaLR(each, share_of_rate) for each in optimisers]
    for step in range(steps):
        progress(step / steps, "Training the network")
        network.zero_grad()
        next_loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
    return network.as_arrays()
