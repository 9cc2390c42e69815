"""Writes patterns as images, for a rig with software of its own."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from napari_spi.data import Encoding, exposures_per_pattern
from napari_spi.errors import SpiError, file_errors
from napari_spi.hardware.frames import Area, Placement, pair_frames, pixels_option
from napari_spi.io.atomic import atomic_path
from napari_spi.io.formats.pattern_list import NAME, list_text
from napari_spi.options import Settings, option
from napari_spi.patterns.patterns import Patterns

MAX_IMAGES = 2**19


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    width: int = pixels_option(1024, "Width of the modulator, in its pixels.")
    height: int = pixels_option(768, "Height of the modulator, in its pixels.")
    format: Literal["png", "bmp"] = option("png", "File format of the images.", main=True)
    bits: Literal[1, 8] = option(1, "Bits per pixel of grey images; colour has 24.", main=True)
    complements: bool = option(
        True, "Follow each pattern by its complement, which cancels stray light.", main=True
    )

    @property
    def encoding(self) -> Encoding:
        return "pairs" if self.complements else "single"


def export_patterns(
    folder: Path, patterns: Patterns, settings: ExportSettings, placement: Placement
) -> Generator[float, None, int]:
    """Write numbered images and their list, all or nothing. Yield the progress; return the count.

    `folder` must be new or empty.
    """
    area = placement.area(patterns.shape, (settings.height, settings.width))
    each = exposures_per_pattern(settings.encoding)
    count = each * len(patterns)
    if count > MAX_IMAGES:
        raise SpiError(f"At most {MAX_IMAGES} images are exported, not {count}; lower the rate.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpiError(f"{folder} exists and is not an empty folder; choose another.")
    about = {
        "encoding": settings.encoding,
        "images": count,
        "modulator": area.canvas,
        "area": {"top": area.top, "left": area.left, "scale": area.scale},
    }
    folder = folder.resolve()
    with file_errors(f"write the patterns to {folder}"), atomic_path(folder) as partial:
        partial.mkdir()
        for index in range(len(patterns)):
            for offset, frame in enumerate(pair_frames(patterns[index : index + 1])[:each]):
                name = f"{each * index + offset:0{len(str(count))}}.{settings.format}"
                _save_image(partial / name, frame, area, settings.bits)
            yield (index + 1) / len(patterns)
        (partial / NAME).write_text(list_text(patterns, about), "utf-8")
    return count


def _save_image(path: Path, frame: np.ndarray, area: Area, bits: int) -> None:
    from PIL import Image  # slow to import

    if frame.ndim == 2 and bits == 1:
        Image.frombytes("1", area.canvas[::-1], area.pack(frame[None]).tobytes()).save(path)
    else:
        Image.fromarray(area.render(frame)).save(path)
