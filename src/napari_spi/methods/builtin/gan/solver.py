"""Alternating updates of the discriminator and the generator."""

from collections.abc import Iterator

import torch

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.gan import GanOptions
from napari_spi.methods.builtin.gan.discriminator import Discriminator
from napari_spi.methods.builtin.gan.generator import Generator, RefiningGenerator
from napari_spi.methods.networks.device import Randomness, choose_device
from napari_spi.methods.networks.fitting import check_size, fit


def solve(problem: Problem, options: GanOptions) -> Iterator[Step]:
    check_size(problem)
    device = choose_device(options.device)
    kind = RefiningGenerator if options.refine else Generator
    generator = kind(problem, options, Randomness(options.seed), device)
    # With randomness of its own, the discriminator leaves the generator's start and jitter alone.
    discriminator = (
        Discriminator(generator.real, options.discriminator_width, Randomness(options.seed + 1))
        if options.adversarial_weight
        else None
    )

    def update(iteration: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        estimate, fake, loss = generator.generate()
        judged = {}
        if discriminator:
            judged["discriminator"] = discriminator.learn(fake, options.learning_rate)
            loss = loss + options.adversarial_weight * discriminator.objection(fake)
        generator.optimiser.descend(loss, options.learning_rate)
        return estimate, {"generator": loss, **judged}

    yield from fit(update, options.iterations)
