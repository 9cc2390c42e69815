"""The unrolled network, and its weights on disk."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from napari_spi.errors import SpiError
from napari_spi.methods.builtin.learned.evidence import FACTS, Evidence
from napari_spi.methods.networks.device import Randomness

BUILT_IN = Path(__file__).with_name("weights.safetensors")

_ROUNDS = 6
_FINE, _COARSE, _CONTEXT = 32, 64, 32  # channels at half and at quarter size; features of the facts
# Brightness and two colour differences, as red, green and blue. Grey images are brightness alone.
_FROM_OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [0.5, -1, 0.5]]).T
_TO_OPPONENT = _FROM_OPPONENT.inverse()
_TYPICAL_ERROR = 0.03
_MISFIT_GAIN, _CHANGE_GAIN = 8, 0.25  # bring inputs and outputs to about unit size


class Prior(nn.Module):
    """Improves total-variation images. Each round changes them, then steps back onto the signals.

    Under noise σ that step goes 1 / (1 + (σ / error)²) of the way, where `error` is predicted for
    each round. So without noise the result fits the signals exactly, whatever the weights.
    """

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        with Randomness(seed):
            self.context = nn.Sequential(nn.Linear(FACTS, _CONTEXT), nn.SiLU())
            self.rounds = nn.ModuleList(_Round() for _ in range(_ROUNDS))
            self.log_errors = nn.Linear(FACTS, _ROUNDS)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, evidence: Evidence) -> Tensor:
        context, image = self.context(evidence.facts), evidence.rough
        errors = _TYPICAL_ERROR * self.log_errors(evidence.facts).exp().T
        reach = 1 / (1 + (evidence.noise / errors) ** 2)
        misfit, memory = evidence.misfit(image), (0.0, 0.0)
        # Scattered patterns hide the true range: a bead can be many times brighter than 1.
        low, high = (
            extreme(image, (1, 2, 3), keepdim=True) for extreme in (torch.amin, torch.amax)
        )
        centre, span = (low + high) / 2, (high - low).clamp(min=1)
        for layers, share in zip(self.rounds, reach, strict=True):
            change, memory = layers((image - centre) / span, misfit / span, context, memory)
            image = image + span * change
            misfit = evidence.misfit(image)
            image = image + share.view(-1, 1, 1, 1) * misfit
        return image


class _Round(nn.Module):
    """Residual blocks at half and quarter size, whose features carry over to the next round."""

    def __init__(self) -> None:
        super().__init__()
        self.read, self.read_colour = _conv(8, _FINE, gain=2), _conv(16, _FINE)
        self.down = nn.Conv2d(_FINE, _COARSE, 2, stride=2)
        self.coarse_in, self.coarse_out = _conv(_COARSE, _COARSE, 2), _conv(_COARSE, _COARSE, 0.5)
        self.up = _conv(_COARSE, 4 * _FINE, gain=0.5, kernel=1)
        self.fine = _conv(_FINE, _FINE, gain=0.5)
        self.write, self.write_colour = _conv(_FINE, 4, gain=0.02), _conv(_FINE, 8, gain=0.02)
        self.gains = nn.Linear(_CONTEXT, _FINE + _COARSE)

    def forward(
        self, image: Tensor, misfit: Tensor, context: Tensor, memory: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        (fine, coarse), (channels, rows, cols) = memory, image.shape[1:]
        fine_gain, coarse_gain = (1 + self.gains(context))[..., None, None].split(
            [_FINE, _COARSE], 1
        )
        image, misfit = 2 * image, _MISFIT_GAIN * misfit
        if channels == 3:
            image, misfit = (_mixed(part, _TO_OPPONENT) for part in (image, misfit))
            fine = fine + self.read_colour(_folded(2 * image[:, 1:], misfit[:, 1:]))
        fine = fine + self.read(_folded(image[:, :1], misfit[:, :1]))
        coarse = coarse + self.down(fine)
        coarse = coarse + self.coarse_out((self.coarse_in(coarse) * coarse_gain).relu_())
        fine = fine + functional.pixel_shuffle(self.up(coarse), 2)
        fine = fine + self.fine((fine * fine_gain).relu_())
        change = functional.pixel_shuffle(self.write(fine), 2)
        if channels == 3:
            colour = functional.pixel_shuffle(self.write_colour(fine), 2)
            change = _mixed(torch.cat([change, colour], 1), _FROM_OPPONENT)
        return _CHANGE_GAIN * change[..., :rows, :cols], (fine, coarse)


def load_prior(path: Path) -> Prior:
    """Return the network with the weights in `path`, which may also be a training checkpoint."""
    prior = Prior()
    try:
        tensors = load_file(path)
        prior.load_state_dict({name: tensors[name] for name in prior.state_dict()})
    except (OSError, SafetensorError) as error:
        raise SpiError(f"The weights {path} cannot be read: {error}") from error
    except (KeyError, RuntimeError) as error:
        raise SpiError(f"The file {path} does not hold weights for the learned method.") from error
    if not all(weight.isfinite().all() for weight in prior.parameters()):
        raise SpiError(f"The weights in {path} are damaged: some are not finite.")
    return prior


def _conv(inputs: int, outputs: int, gain: float = 1, kernel: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    for parameter in layer.parameters():
        parameter.data *= gain
    return layer


def _mixed(images: Tensor, matrix: Tensor) -> Tensor:
    return (matrix.to(images.device) @ images.flatten(2)).view(images.shape)


def _folded(*parts: Tensor) -> Tensor:
    """Stack images, extend their sides to multiples of 4, and fold 2×2 pixels into channels."""
    images = torch.cat(parts, 1)
    rows, cols = (-side % 4 for side in images.shape[-2:])
    if rows or cols:
        images = functional.pad(images, (0, cols, 0, rows), "replicate")
    return functional.pixel_unshuffle(images, 2).contiguous(memory_format=torch.channels_last)
