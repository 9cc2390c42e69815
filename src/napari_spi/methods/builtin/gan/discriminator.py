"""The discriminator, which judges signals rather than images."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import softplus

from napari_spi.errors import SpiError
from napari_spi.methods.networks.device import Randomness
from napari_spi.methods.networks.fitting import Adam

_MOST_FIRST_WEIGHTS = 2**27  # 2 GB with their gradients and Adam's state


class Discriminator:
    """Four fully connected layers that learn to tell `real` (batch, M) from generated signals.

    The final sigmoid is folded into the losses, where it cannot overflow.
    """

    def __init__(self, real: torch.Tensor, width: int, randomness: Randomness) -> None:
        count = real.shape[1]
        if count * width > _MOST_FIRST_WEIGHTS:
            raise SpiError(
                f"A discriminator {width} wide is too large for {count} signals; "
                f"set discriminator_width to {_MOST_FIRST_WEIGHTS // count} or less."
            )
        self._real, self._network = real, nn.Sequential()
        with randomness:
            for sizes in pairwise([count, width, width, width]):
                self._network.extend([nn.Linear(*sizes), nn.LeakyReLU(0.2)])
            self._network.append(nn.Linear(width, 1))
        self._optimiser = Adam(self._network.to(real.device).parameters())

    def learn(self, fake: torch.Tensor, rate: float) -> torch.Tensor:
        """Take one step on the cross-entropy −log D(real) − log(1 − D(fake)), and return it."""
        on_real, on_fake = self._network(torch.cat([self._real, fake.detach()])).chunk(2)
        loss = (softplus(-on_real) + softplus(on_fake)).mean()
        self._optimiser.descend(loss, rate)
        return loss

    def objection(self, fake: torch.Tensor) -> torch.Tensor:
        """Return −log D(fake), the generator's adversarial loss."""
        return softplus(-self._network(fake)).mean()
