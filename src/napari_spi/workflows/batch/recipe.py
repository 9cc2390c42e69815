"""What a batch does to each capture."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from napari_spi.analysis.reflectance import absorbance, reflectance
from napari_spi.data import Measurement, Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.methods.registry import get_method
from napari_spi.methods.run import Run
from napari_spi.options import Settings, option, typed_path
from napari_spi.workflows.digests import code_files, digest, file_digest, named_files
from napari_spi.workflows.importing import ImportSettings, import_capture


@dataclass(frozen=True, kw_only=True)
class QuantitySettings(Settings):
    quantity: Literal["intensity", "reflectance", "absorbance"] = option(
        "intensity", "What to save; the last two need a white reference."
    )
    white_target: str | None = option(
        None,
        "A capture or picture of a white target, to divide by pixel for pixel.",
        unset="the capture's own white",
    )
    uncertainty: bool = option(False, "Save each value's standard deviation instead of the value.")


@dataclass(frozen=True)
class Recipe:
    """How to import a capture, reconstruct it, and express the result.

    Parameters
    ----------
    method, options : as in `reconstruct`
    importing, output : how raw captures were made, and which quantity to save

    Examples
    --------
    >>> Recipe("pinv").apply(spi.simulate(np.eye(4), spi.Patterns.hadamard(4))).data.shape
    (4, 4)
    """

    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    importing: ImportSettings = field(default_factory=ImportSettings)
    output: QuantitySettings = field(default_factory=QuantitySettings)

    def __post_init__(self) -> None:
        get_method(self.method).configure(**self.options)
        if self.output.white_target and self.output.quantity == "intensity":
            raise SpiError("A white target needs the quantity reflectance or absorbance.")

    @cached_property
    def white(self) -> Picture | None:
        """The white target, reconstructed like the captures."""
        if not self.output.white_target:
            return None
        content = read(typed_path(self.output.white_target))
        if isinstance(content, Picture):
            return content
        return Run(import_capture(content, self.importing), self.method, **self.options).finish()

    def apply(self, measurement: Measurement) -> Reconstruction:
        result = Run(measurement, self.method, **self.options).finish()
        if self.output.quantity != "intensity":
            divide = reflectance if self.output.quantity == "reflectance" else absorbance
            result = divide(result, self.white)
        if isinstance(self.white, Reconstruction):
            doubts = (f"White target: {doubt}" for doubt in self.white.doubts)
            result = replace(result, doubts=(*result.doubts, *doubts))
        if self.output.uncertainty:
            spread = result.uncertainty_picture()
            about = result.metadata | spread.metadata
            result = replace(result, data=spread.data, metadata=about, errors=None, extras={})
        return result

    def digest(self, source: Path) -> str:
        """Return a text that changes with these settings and with the content of `source`."""
        name = get_method(self.method).name
        return digest(name, *map(asdict, self._settings), self.side_digests, file_digest(source))

    @property
    def side_files(self) -> list[Path]:
        """The files that the settings name: weights, patterns, and dark and white references."""
        return [path for settings in self._settings for path in named_files(settings)]

    @cached_property
    def side_digests(self) -> list[str]:
        return [*map(file_digest, self.side_files + code_files(get_method(self.method)))]

    @property
    def _settings(self) -> tuple[Settings, ...]:
        return get_method(self.method).configure(**self.options), self.importing, self.output
