"""One U-Net, configurable into those of the published methods."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


class UNet(nn.Module):
    """Maps (batch, inputs, rows, cols) to (batch, outputs, rows, cols), for any rows and cols.

    `widths` are the channels at each level, from `encoder[0]` at full size down; each level halves
    the sides, by 2×2 max pooling or, if `strided`, by a convolution. It has so many `convolutions`
    of the odd side `kernel` on the way down, and again on the way up. The transposed convolutions
    that go up have the side `up_kernel`, by default `kernel`. The last layer, `head`, is linear.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        *,
        kernel: int = 3,
        convolutions: int = 2,
        strided: bool = False,
        up_kernel: int | None = None,
    ) -> None:
        super().__init__()
        up_kernel = up_kernel or kernel
        self._multiple = 2 ** (len(widths) - 1)

        def activated(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
            norm = nn.BatchNorm2d(layer.out_channels)
            return nn.Sequential(layer, norm, nn.LeakyReLU(0.2, inplace=True))

        def convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
            return activated(nn.Conv2d(before, after, kernel, stride, kernel // 2))

        def block(before: int, after: int) -> nn.Sequential:
            sizes = [before, *[after] * convolutions]
            return nn.Sequential(*(convolution(*pair) for pair in pairwise(sizes)))

        def down(width: int) -> nn.Module:
            return convolution(width, width, stride=2) if strided else nn.MaxPool2d(2)

        def up(before: int, after: int) -> nn.Sequential:
            padding, extra = (up_kernel - 1) // 2, up_kernel % 2
            return activated(nn.ConvTranspose2d(before, after, up_kernel, 2, padding, extra))

        levels = list(pairwise(widths))
        self.encoder = nn.ModuleList([block(inputs, widths[0])])
        self.encoder += (nn.Sequential(down(fine), block(fine, coarse)) for fine, coarse in levels)
        self.ups = nn.ModuleList(up(coarse, fine) for fine, coarse in reversed(levels))
        self.decoder = nn.ModuleList(block(2 * fine, fine) for fine, _ in reversed(levels))
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def start_blank(self) -> None:
        """Zero the head, so that the first output is 0, and take the quickest memory layout."""
        for weight in self.head.parameters():
            nn.init.zeros_(weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        rows, cols = images.shape[-2:]
        # The sides must halve evenly, and never down to a single pixel.
        down, right = (max(-n % self._multiple, 2 * self._multiple - n) for n in (rows, cols))
        if down or right:
            images = functional.pad(images, (0, right, 0, down), "replicate")
        features, skips = images, []
        for level in self.encoder:
            skips.append(features := level(features))
        skips.pop()
        for up, level in zip(self.ups, self.decoder, strict=True):
            features = level(torch.cat([up(features), skips.pop()], dim=1))
        return self.head(features)[..., :rows, :cols]
