"""A penalty that smooths along edges but not across them.

It is the structure-tensor total variation with a power below one: the sum over pixels of λ^(p/2)
for both eigenvalues λ of the locally averaged ∇x·∇xᵀ. Straight edges and even slopes have one small
eigenvalue and cost little; the blocks that Hadamard patterns leave behind have two large ones.
"""

import torch
from torch.nn import functional

_TYPICAL = 0.05  # the gradient at which the penalty pulls as hard as total variation
# For the larger and the smaller eigenvalue: p, the gradient below which it is quadratic, a weight.
_ACROSS, _ALONG = (0.35, 0.008, 1.0), (0.8, 0.003, 1.5)
_UPRIGHT = (0.5, 0.003, 0.4)  # likewise for single steps along rows and columns; it keeps corners
_WINDOW = 5  # side of the binomial window, in pixels
_SHARPENING = 0.5  # makes up for the fine detail that differences over 2×2 pixels understate
_CHEQUER = 0.15  # weight of the chequerboard, which those differences miss altogether
_BRIGHTNESS = 0.5  # brightness edges count this much, against colour edges


def edge_penalty(images: torch.Tensor, shares: torch.Tensor | None = None) -> torch.Tensor:
    """Return one number per image of (batch, channels, rows, cols), to be differentiated.

    With `shares` (batch,), all images are smoothed along the same edges, found from them in that
    proportion. The value is that of a quadratic with the penalty's gradient, which is less work.
    """
    if images.shape[1] > 1:
        images = images - (1 - _BRIGHTNESS) * images.mean(1, keepdim=True)
    tensors = _gradient_products(images.lerp(_blurred(images, 3), -_SHARPENING))
    with torch.no_grad():
        edges = tensors if shares is None else torch.tensordot(shares, tensors, 1)[None]
        stiffness = _blurred(_stiffness(_blurred(edges, _WINDOW)), _WINDOW)
        stiffness[:, :2] += _slope(edges[:, :2], *_UPRIGHT)
    return (tensors * stiffness).sum((1, 2, 3))


def _gradient_products(images: torch.Tensor) -> torch.Tensor:
    """Return xx, yy and xy at the corners between pixels, as (batch, 3, rows − 1, cols − 1)."""
    falling = images[..., 1:, 1:] - images[..., :-1, :-1]
    rising = images[..., :-1, 1:] - images[..., 1:, :-1]
    x, y = (falling + rising) / 2, (falling - rising) / 2
    chequer = _CHEQUER / 4 * images.diff(dim=-1).diff(dim=-2).square()
    return torch.stack([x * x + chequer, y * y + chequer, x * y], 1).sum(2)


def _stiffness(tensors: torch.Tensor) -> torch.Tensor:
    """Return the penalty's derivative by each entry of the averaged tensors."""
    xx, yy, xy = tensors.unbind(1)
    mean, half_difference = (xx + yy) / 2, (xx - yy) / 2
    radius = torch.hypot(half_difference, xy) + 1e-12
    across, along = _slope(mean + radius, *_ACROSS), _slope((mean - radius).abs(), *_ALONG)
    even, directed = (across + along) / 2, (across - along) / (2 * radius)
    skew = directed * half_difference
    return torch.stack([even + skew, even - skew, 2 * directed * xy], 1)


def _slope(value: torch.Tensor, power: float, flat: float, weight: float) -> torch.Tensor:
    return ((value + flat**2) / _TYPICAL**2) ** (power / 2 - 1) * (weight / (2 * _TYPICAL))


def _blurred(images: torch.Tensor, window: int) -> torch.Tensor:
    """Return `images` averaged over a binomial window."""
    images = functional.pad(images, (window // 2,) * 4, "replicate")
    for _ in range(window - 1):
        images = images[..., 1:, :] + images[..., :-1, :]
        images = images[..., 1:] + images[..., :-1]
    return images / 4 ** (window - 1)
