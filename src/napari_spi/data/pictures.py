"""Finished images and cubes."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from napari_spi.data.raw import checked_wavelengths
from napari_spi.errors import SpiError

Kind = Literal["grey", "colour", "cube"]


def kind_of(data: np.ndarray, wavelengths: np.ndarray | None = None) -> Kind:
    """Tell grey (rows, cols) from colour (rows, cols, 3) and a cube (bands, rows, cols)."""
    if data.ndim not in (2, 3) or data.size == 0:
        raise SpiError(
            "A picture must have the shape (rows, cols), (rows, cols, 3) or "
            f"(bands, rows, cols), not {data.shape}."
        )
    if data.ndim == 2:
        return "grey"
    return "colour" if data.shape[-1] == 3 and wavelengths is None else "cube"


@dataclass(frozen=True, eq=False)
class Picture:
    """`data`, with NaN where masked; a wavelength in nm per band if known; JSON `metadata`."""

    data: np.ndarray
    wavelengths: np.ndarray | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", np.asanyarray(self.data))
        bands = len(self.data) if self.kind == "cube" else 1
        object.__setattr__(self, "wavelengths", checked_wavelengths(self.wavelengths, bands))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.kind} {self.data.shape}>"

    @property
    def kind(self) -> Kind:
        return kind_of(self.data, self.wavelengths)

    @property
    def planes(self) -> np.ndarray:
        """A view of `data` as (bands or colours, rows, cols), whatever its kind."""
        if self.kind == "colour":
            return np.moveaxis(self.data, -1, 0)
        return self.data if self.kind == "cube" else self.data[None]

    @property
    def provenance(self) -> dict[str, Any]:
        """Where the picture came from, as JSON values."""
        return dict(self.metadata)


@dataclass(frozen=True, eq=False, repr=False)
class Cube(Picture):
    """A finished cube: `data` (bands, rows, cols) and `wavelengths` in nm or None."""

    @property
    def kind(self) -> Kind:
        if self.data.ndim != 3 or self.data.size == 0:
            raise SpiError(
                f"A cube must have the shape (bands, rows, cols), not {self.data.shape}."
            )
        return "cube"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reconstruction(Picture):
    """A reconstructed picture, float32 in the scene's own units, and how it was made.

    Attributes
    ----------
    options
        Every option used; `reconstruct(measurement, method, **options)` repeats the result.
    history
        Each loss that the method reported, by step.
    extras
        Further arrays, such as "uncertainty" and "snapshots".
    white
        The measurement's white reference for these bands, if it had one.
    offset_known
        False if no pattern fixed the mean level, which is then arbitrary.
    """

    method: str
    options: dict[str, Any] = field(default_factory=dict)
    history: dict[str, np.ndarray] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    seconds: float = 0.0
    white: np.ndarray | None = None
    offset_known: bool = True

    @property
    def provenance(self) -> dict[str, Any]:
        made = {"method": self.method, "options": self.options, "seconds": self.seconds}
        return self.metadata | made | {"offset_known": self.offset_known}
