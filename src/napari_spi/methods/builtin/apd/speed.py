"""Makes a diffusers U-Net quicker for inference."""

import torch
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn

from napari_spi.methods.builtin.apd.winograd import WinogradConvolution, suits_winograd

_SMALLEST_WINDOW = 16


def speed_up(network: nn.Module, device: torch.device) -> None:
    """Replace layers of `network` by quicker ones. It can then no longer be trained or saved."""
    for name, layer in network.named_children():
        if isinstance(layer, Attention):
            setattr(network, name, WindowedAttention(layer))
        elif device.type == "cpu" and isinstance(layer, nn.Conv2d) and suits_winograd(layer):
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
        height, width = _window(rows), _window(cols)
        down, across = rows // height, cols // width
        tiled = features.permute(0, 2, 3, 1).reshape(count, down, height, across, width, channels)
        windows = tiled.transpose(2, 3).reshape(-1, height, width, channels).contiguous()
        attended = self.attention(windows.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        tiled = attended.reshape(count, down, across, height, width, channels).transpose(2, 3)
        return tiled.reshape(count, rows, cols, channels).permute(0, 3, 1, 2)


def _window(side: int) -> int:
    return next((size for size in range(_SMALLEST_WINDOW, side) if side % size == 0), side)
