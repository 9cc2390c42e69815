"""The network, and its file, which names the pattern set that it was trained for."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from napari_spi.errors import SpiError, file_errors
from napari_spi.methods.networks.device import Randomness
from napari_spi.methods.networks.unet import UNet
from napari_spi.patterns.patterns import Patterns

_WIDTHS = (12, 24, 48, 64, 96)
_LARGEST_SIDE = 256
_VERSION = 1  # of the network and its training; a new one leaves older files unused


class Network(UNet):
    """Corrects the first image of a `Problem`. Untrained, it changes nothing."""

    def __init__(self, patterns: Patterns, seed: int = 0) -> None:
        if max(patterns.shape) > _LARGEST_SIDE:
            raise SpiError(
                f"The method pidl takes images of up to {_LARGEST_SIDE} pixels a side, "
                f"not {patterns.shape[0]}×{patterns.shape[1]}; use the method tv."
            )
        channels = patterns.operator.image_shape[0]
        with Randomness(seed):
            super().__init__(channels, channels, _WIDTHS, up_kernel=2)
            self.start_blank()
        self.patterns = patterns

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        centred = (images - 0.5).contiguous(memory_format=torch.channels_last)
        return images + super().forward(centred)

    def save(self, path: Path) -> None:
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        with file_errors(f"write {path}", SafetensorError):
            save_file(weights, path, {"pidl": fingerprint(self.patterns)})

    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                if (file.metadata() or {}).get("pidl") != fingerprint(self.patterns):
                    raise SpiError(
                        f"{path} is not a pidl network for these patterns; "
                        "leave weights empty to train one."
                    )
                self.load_state_dict({name: file.get_tensor(name) for name in self.state_dict()})
        except (OSError, SafetensorError) as error:
            raise SpiError(f"The network {path} cannot be read: {error}") from error


def fingerprint(patterns: Patterns) -> str:
    """Return a digest of what the patterns show, whatever their name or type of number."""
    return patterns.digest(str(_VERSION))
