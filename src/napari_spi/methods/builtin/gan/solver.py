"""The generator, the discriminator of signals, and their alternating updates."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate, softplus
from torch.optim import Adam

from napari_spi.errors import SpiError
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.dgi import ghost_image
from napari_spi.methods.builtin.gan import METHOD, GanOptions
from napari_spi.methods.builtin.gan.edges import edge_penalty
from napari_spi.methods.networks import runtime, tv_image
from napari_spi.methods.networks.unet import UNet
from napari_spi.methods.variation import typical_signal

_NOISE_LENGTH = 16  # of input noise, in pixels; the skips would carry finer noise into the result

# For refining, in the units of images that span about 0–1.
_RESIDUAL_SCALE = 0.1  # what a network output of 1 adds to the tv image
_JITTER = 0.15  # noise on the standardised input, new at each iteration
_PRIOR_STD = 0.05  # assumed error of a generated image, which sets how far it is projected
_LEAST_DATA_WEIGHT = 0.1  # keeps the generator near the signals where projection alone would do
_PENALTY = 3.2  # weight of the edge penalty when `smoothing` is 1
_PROXIMAL_WEIGHT = 0.02  # of the squared distance from the tv image; it stops textures drifting
_SHARED_PENALTY = 0.3  # a factor for spectral components, which lean on each other
_MEMORY = 4  # the average spans about the last 1 / _MEMORY of the iterations
_DIVERGED_RMS = 0.5  # an estimate this far from the tv image, in rms, has diverged

_MOST_FIRST_WEIGHTS = 2**27  # 2 GB with their gradients and Adam's state


def solve(problem: Problem, options: GanOptions) -> Iterator[Step]:
    runtime.check_size(problem)
    kind = RefiningGenerator if options.refine else Generator
    generator = kind(problem, options, runtime.choose_device(options.device))
    discriminator = Discriminator(generator.real, options) if options.adversarial_weight else None

    def update() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        estimate, fake, loss = generator.generate()
        losses = {}
        if discriminator:
            losses["discriminator"] = discriminator.learn(fake)
            loss = loss + options.adversarial_weight * discriminator.adversarial_loss(fake)
        runtime.descend(generator.optimiser, loss)
        return estimate, {"generator": loss, **losses}

    yield from runtime.fit(update, options.iterations)


class Generator:
    """One U-Net for all images of a problem, whose output is the estimate, as published.

    `real` holds the measured signals, standardised like the generated ones.
    """

    betas = (0.9, 0.999)

    def __init__(self, problem: Problem, options: GanOptions, device: torch.device) -> None:
        self._problem, self._randomness = problem, runtime.Randomness(options.seed)
        self._tensor = partial(torch.tensor, dtype=torch.float32, device=device)
        self._signals = self._tensor(problem.signals)
        level = problem.patterns.mean_level(problem.signals)
        self._uniform = self._tensor(np.outer(level, problem.patterns.sums))
        spread = (self._signals - self._uniform).square().mean(1, keepdim=True).sqrt()
        self._unit = spread.clamp(min=1e-3 * problem.operator.gain**0.5)
        self.real = self._standardised(self._signals)

        self._input = self._first_input(options.input)
        planes = len(problem.start) * problem.operator.image_shape[0]
        widths = [options.width * 2**level for level in range(options.depth + 1)]
        with self._randomness:
            self._network = UNet(planes, planes, widths, kernel=options.kernel, convolutions=1)
            self._network.start_blank()  # so that none of the input's noise is there to unlearn
        weights = self._network.to(device).parameters()
        self.optimiser = Adam(weights, options.learning_rate, self.betas, fused=True)

    def generate(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the estimate, the standardised signals A·G(z), and the loss without −log D."""
        # Scenes reach beyond the 0–1 of their least-norm image, so the sigmoid does too.
        images = 1.5 * torch.sigmoid(self._run(self._input)) - 0.25
        fake = self._standardised(self._problem.operator.forward(images))
        return images, fake, (fake - self.real).square().sum(1).mean()

    @cached_property
    def _tv(self) -> torch.Tensor:
        return self._tensor(tv_image(self._problem))

    def _first_input(self, source: str) -> torch.Tensor:
        """Return z: a standardised rough image, or smooth noise."""
        problem = self._problem
        if source != "noise":
            rough = self._tv if source == "tv" else self._tensor(ghost_image(problem))
            return runtime.standardised(rough)
        knots = [max(4, side // _NOISE_LENGTH) for side in problem.patterns.shape]
        coarse = self._randomness.normal([*problem.start.shape[:2], *knots], self.real.device)
        return interpolate(coarse, problem.patterns.shape, mode="bilinear")

    def _run(self, images: torch.Tensor) -> torch.Tensor:
        """Apply the network, with the images of the batch as its channels."""
        return self._network(images.flatten(0, 1)[None]).contiguous().view(images.shape)

    def _standardised(self, signals: torch.Tensor) -> torch.Tensor:
        """Return signals without the scene's mean level, in units of the measured ones' rms."""
        return (signals - self._uniform) / self._unit


class RefiningGenerator(Generator):
    """Adds detail to the tv image. The estimate is the average of its projected outputs."""

    betas = (0.8, 0.99)

    def __init__(self, problem: Problem, options: GanOptions, device: torch.device) -> None:
        super().__init__(problem, options, device)
        self._average, self._count = self._tv, 0
        noise, scale = self._tensor(problem.noise), self._tensor(problem.scale)
        self._ridge = (noise / _PRIOR_STD) ** 2
        self._smoothing = torch.full_like(noise, _PENALTY * _PRIOR_STD**2 * options.smoothing)
        shares = scale / scale.sum()
        # Turns each image's squared error into that of standardised signals, the published unit.
        self._weights = shares * problem.operator.gain / self._unit[0] ** 2
        self._shares = None
        if problem.zero is None and len(scale) > 1:
            # Spectral components share their edges; the fainter its own, the more each is smoothed.
            typical = self._tensor(typical_signal(problem.patterns, problem.signals))
            contrast = (typical**2 - noise**2).maximum(0.1 * typical**2) + 1e-8
            self._smoothing *= _SHARED_PENALTY * (shares @ contrast) / contrast
            self._shares = shares

    def generate(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        operator = self._problem.operator
        jitter = _JITTER * self._randomness.normal(self._input.shape, self._input.device)
        images = self._tv + _RESIDUAL_SCALE * self._run(self._input + jitter)
        signals = operator.forward(images)
        correction = operator.pinv(self._signals - signals, self._ridge[:, None])
        images = images + correction
        # Times the ridge, this is the projected image's ‖A·x − y‖² over the noise's variance.
        misfit = correction.square().sum((1, 2, 3)) * (self._ridge + _LEAST_DATA_WEIGHT)
        penalty = self._smoothing * edge_penalty(images, self._shares)
        distance = _PROXIMAL_WEIGHT * (images - self._tv).square().sum((1, 2, 3))
        loss = self._weights @ (misfit + penalty + distance)
        self._average = self._average.lerp(images.detach(), _MEMORY / (_MEMORY + self._count))
        self._count += 1
        if (self._average - self._tv).square().mean() > _DIVERGED_RMS**2:
            raise METHOD.diverged()
        return self._average, self._standardised(signals), loss


class Discriminator:
    """Four fully connected layers that learn to tell `real` (batch, M) from generated signals.

    The final sigmoid is folded into the losses, where it cannot overflow.
    """

    def __init__(self, real: torch.Tensor, options: GanOptions) -> None:
        count, width = real.shape[1], options.discriminator_width
        if count * width > _MOST_FIRST_WEIGHTS:
            raise SpiError(
                f"A discriminator {width} wide is too large for {count} signals; "
                f"set discriminator_width to {_MOST_FIRST_WEIGHTS // count} or less."
            )
        self._real, self._network = real, nn.Sequential()
        with runtime.Randomness(options.seed + 1):  # leaves the generator's random numbers alone
            for sizes in pairwise([count, width, width, width]):
                self._network.extend([nn.Linear(*sizes), nn.LeakyReLU(0.2)])
            self._network.append(nn.Linear(width, 1))
        weights = self._network.to(real.device).parameters()
        self._optimiser = Adam(weights, options.learning_rate, fused=True)

    def learn(self, fake: torch.Tensor) -> torch.Tensor:
        """Take one step on the cross-entropy −log D(real) − log(1 − D(fake)), and return it."""
        on_real, on_fake = self._network(torch.cat([self._real, fake.detach()])).chunk(2)
        loss = (softplus(-on_real) + softplus(on_fake)).mean()
        runtime.descend(self._optimiser, loss)
        return loss

    def adversarial_loss(self, fake: torch.Tensor) -> torch.Tensor:
        """Return −log D(fake), the generator's adversarial loss."""
        return softplus(-self._network(fake)).mean()
