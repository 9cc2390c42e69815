"""GIDC's network and loss, with the settings that its authors released."""

from collections.abc import Iterator

import torch
from torch import nn
from torch.optim import Adam
from torch.optim.lr_scheduler import ExponentialLR

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.dgi import ghost_image
from napari_spi.methods.builtin.gidc import GidcOptions
from napari_spi.methods.networks import runtime
from napari_spi.methods.networks.unet import UNet

_WIDTHS = (16, 32, 64, 128, 256)
_FIRST_WEIGHTS = 0.01  # their standard deviation
_BETAS = (0.5, 0.9)
_DECAY = 0.9 ** (1 / 100)  # of the learning rate, per iteration


def solve(problem: Problem, options: GidcOptions) -> Iterator[Step]:
    runtime.check_size(problem)
    device = runtime.choose_device(options.device)
    with runtime.Randomness(options.seed):
        network = _network(problem.operator.image_shape[0])
    optimiser = Adam(network.to(device).parameters(), options.learning_rate, _BETAS, fused=True)
    schedule = ExponentialLR(optimiser, _DECAY)
    rough = runtime.standardised(torch.tensor(ghost_image(problem), device=device))
    measured = runtime.standardised(torch.tensor(problem.signals, device=device))

    def update() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        image = network(rough)
        image = image / image.max()
        misfit = (runtime.standardised(problem.operator.forward(image)) - measured).square().mean()
        scaled = runtime.standardised(image)
        variation = scaled.diff(dim=-1).abs().sum() + scaled.diff(dim=-2).abs().sum()
        loss = misfit + options.tv_weight * variation
        runtime.descend(optimiser, loss, schedule)
        return image, {"generator": loss}

    yield from runtime.fit(update, options.iterations)


def _network(channels: int) -> nn.Sequential:
    width = _WIDTHS[0]
    unet = UNet(width, channels, _WIDTHS, kernel=5, strided=True)
    unet.head = nn.Conv2d(width, channels, 5, padding=2)
    stem = nn.Conv2d(channels, width, 5, padding=2), nn.BatchNorm2d(width), nn.LeakyReLU(0.2)
    network = nn.Sequential(*stem, unet, nn.BatchNorm2d(channels), nn.Sigmoid())
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=_FIRST_WEIGHTS)
            layer.bias = None
    return network
