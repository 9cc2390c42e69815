"""Makes a diffusers U-Net quicker for inference: windowed attention and Winograd convolution.

On a CPU, 3×3 convolutions then take a quarter of the multiplications.
This is Winograd's F(4×4, 3×3) (Lavin and Gray, CVPR 2016): each 4×4 tile of the output comes from
36 products per pair of channels instead of 144. It is exact up to float32 rounding.
"""

from functools import cached_property, lru_cache

import torch
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn

_SMALLEST_WINDOW = 16

_TILE, _WINDOW = 4, 6
_FEWEST_TILES = 16  # with fewer, reading the larger weights costs more than the products save
_TILES_AT_ONCE = 64  # keeps the intermediate arrays in the processor's cache
_FEWEST_CHANNELS = 32

_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_OUTPUT = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def speed_up(network: nn.Module, device: torch.device) -> None:
    """Replace layers of `network` by quicker ones. It can then no longer be trained or saved."""
    for name, layer in network.named_children():
        if isinstance(layer, Attention):
            setattr(network, name, WindowedAttention(layer))
        elif device.type == "cpu" and isinstance(layer, nn.Conv2d) and _suits_winograd(layer):
            setattr(network, name, WinogradConvolution(layer))
        else:
            speed_up(layer, device)


class WindowedAttention(nn.Module):
    """Attention within windows, so that its time grows with the pixels and not their square."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, features: Tensor, **ignored: object) -> Tensor:
        count, channels, rows, cols = features.shape
        height, width = (
            next((size for size in range(_SMALLEST_WINDOW, side) if side % size == 0), side)
            for side in (rows, cols)
        )
        down, across = rows // height, cols // width
        tiled = features.permute(0, 2, 3, 1).reshape(count, down, height, across, width, channels)
        windows = tiled.transpose(2, 3).reshape(-1, height, width, channels).contiguous()
        attended = self.attention(windows.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        tiled = attended.reshape(count, down, across, height, width, channels).transpose(2, 3)
        return tiled.reshape(count, rows, cols, channels).permute(0, 3, 1, 2)


def _suits_winograd(layer: nn.Conv2d) -> bool:
    return (
        layer.kernel_size == (3, 3)
        and layer.stride == layer.padding == layer.dilation == (1, 1)
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and min(layer.in_channels, layer.out_channels) >= _FEWEST_CHANNELS
    )


class WinogradConvolution(nn.Module):
    """Computes what `direct` does; quickest on channels-last tensors, which it also returns."""

    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        self.direct = direct

    @cached_property
    def _weights(self) -> Tensor:
        """(36, inputs, outputs)."""
        kernels = self.direct.weight.detach().permute(2, 3, 1, 0)
        return _transform(_KERNEL / 24, kernels.reshape(9, -1)).view(-1, *kernels.shape[2:])

    def forward(self, images: Tensor) -> Tensor:
        count, channels, rows, cols = images.shape
        if rows % _TILE or cols % _TILE or count * rows * cols < _FEWEST_TILES * _TILE**2:
            return self.direct(images)
        pixels = images.permute(0, 2, 3, 1).reshape(-1, channels)
        result = images.new_empty(len(pixels), self.direct.out_channels)
        for sources, padding, targets in _tiling(count, rows, cols):
            windows = pixels.index_select(0, sources).index_fill_(0, padding, 0)
            spectra = _transform(_INPUT, windows).view(_WINDOW**2, -1, channels)
            products = torch.bmm(spectra, self._weights)
            if self.direct.bias is not None:  # entry (1, 1) reaches its whole tile unchanged
                products[_WINDOW + 1] += self.direct.bias
            result.index_copy_(0, targets, _transform(_OUTPUT, products).view(len(targets), -1))
        return result.view(count, rows, cols, -1).permute(0, 3, 1, 2)


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Return matrix·tile·matrixᵀ for tiles whose two axes come first in memory."""
    side = matrix.shape[1]
    return matrix @ (matrix @ tiles.view(side, -1)).view(len(matrix), side, -1)


@lru_cache(maxsize=32)
def _tiling(count: int, rows: int, cols: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each group of tiles: the pixels to read, which of those are padding, those to write."""
    pixels = torch.arange(count * rows * cols).view(count, rows, cols)

    def groups(numbers: Tensor, side: int) -> list[Tensor]:
        tiles = numbers.unfold(1, side, _TILE).unfold(2, side, _TILE).reshape(-1, side**2)
        return [group.T.flatten() for group in tiles.split(_TILES_AT_ONCE)]

    windows = groups(nn.functional.pad(pixels, (1, 1, 1, 1), value=-1), _WINDOW)
    return [
        (sources.clamp(min=0), (sources < 0).nonzero()[:, 0], targets)
        for sources, targets in zip(windows, groups(pixels, _TILE), strict=True)
    ]
