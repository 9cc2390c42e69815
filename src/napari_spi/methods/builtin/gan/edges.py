"""A penalty that smooths along edges but not across them.

It is the structure-tensor total variation with a power below one: the sum over pixels of λ^(p/2)
for both eigenvalues λ of the locally averaged ∇x·∇xᵀ. Straight edges and even slopes have one small
eigenvalue and cost little; the blocks that Hadamard patterns leave behind have two large ones.
"""

from typing import NamedTuple

import torch
from torch.nn import functional

_TYPICAL = 0.05  # the gradient at which the penalty pulls as hard as total variation
_WINDOW = 5  # side of the binomial window, in pixels
_SHARPENING = 0.5  # makes up for the fine detail that differences over 2×2 pixels understate
_CHEQUER = 0.15  # weight of the chequerboard, which those differences miss altogether
_LUMINANCE_WEIGHT = 0.5  # brightness edges count this much, against colour edges


class _Term(NamedTuple):
    """A cost that grows as gradient^power, and as its square below the gradient `flat`."""

    power: float
    flat: float
    weight: float

    def slope(self, squared: torch.Tensor) -> torch.Tensor:
        """Return the derivative by the squared gradient."""
        relative = (squared + self.flat**2) / _TYPICAL**2
        return relative ** (self.power / 2 - 1) * (self.weight / (2 * _TYPICAL))


_ACROSS = _Term(power=0.35, flat=0.008, weight=1.0)  # the larger eigenvalue
_ALONG = _Term(power=0.8, flat=0.003, weight=1.5)  # the smaller one
_AXIAL = _Term(power=0.5, flat=0.003, weight=0.4)  # steps along rows and columns; keeps corners


def edge_penalty(images: torch.Tensor, shares: torch.Tensor | None = None) -> torch.Tensor:
    """Return one number per image of (batch, channels, rows, cols), to be differentiated.

    With `shares` (batch,), all images are smoothed along the same edges, found from them in that
    proportion. The value is that of a quadratic with the penalty's gradient, which is less work.
    """
    if images.shape[1] > 1:
        images = images - (1 - _LUMINANCE_WEIGHT) * images.mean(1, keepdim=True)
    tensors = _gradient_products(images.lerp(_blurred(images, 3), -_SHARPENING))
    with torch.no_grad():
        edges = tensors if shares is None else torch.tensordot(shares, tensors, 1)[None]
        diffusivity = _blurred(_diffusivity(_blurred(edges, _WINDOW)), _WINDOW)
        diffusivity[:, :2] += _AXIAL.slope(edges[:, :2])
    return (tensors * diffusivity).sum((1, 2, 3))


def _gradient_products(images: torch.Tensor) -> torch.Tensor:
    """Return xx, yy and xy at the corners between pixels, as (batch, 3, rows − 1, cols − 1)."""
    falling = images[..., 1:, 1:] - images[..., :-1, :-1]
    rising = images[..., :-1, 1:] - images[..., 1:, :-1]
    x, y = (falling + rising) / 2, (falling - rising) / 2
    chequer = _CHEQUER / 4 * images.diff(dim=-1).diff(dim=-2).square()
    return torch.stack([x * x + chequer, y * y + chequer, x * y], 1).sum(2)


def _diffusivity(tensors: torch.Tensor) -> torch.Tensor:
    """Return the penalty's derivative by each entry of the averaged tensors."""
    xx, yy, xy = tensors.unbind(1)
    mean, half_difference = (xx + yy) / 2, (xx - yy) / 2
    radius = torch.hypot(half_difference, xy) + 1e-12
    across, along = _ACROSS.slope(mean + radius), _ALONG.slope((mean - radius).abs())
    even, directed = (across + along) / 2, (across - along) / (2 * radius)
    skew = directed * half_difference
    return torch.stack([even + skew, even - skew, 2 * directed * xy], 1)


def _blurred(images: torch.Tensor, window: int) -> torch.Tensor:
    """Return `images` averaged over a binomial window."""
    images = functional.pad(images, (window // 2,) * 4, "replicate")
    for _ in range(window - 1):
        images = images[..., 1:, :] + images[..., :-1, :]
        images = images[..., 1:] + images[..., :-1]
    return images / 4 ** (window - 1)
