"""What the forms call each option and its choices, where the name in Python is not plain."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.methods.registry import get_method
from napari_spi.options import without_folder

SHARES = {"rate", "image_share", "weakest"}  # from 0 to 1 in Python, and in % in a form
PATHS = dict.fromkeys(("patterns", "dark", "white", "white_dark", "indices"), "file")
PATHS |= {"weights": "file", "checkpoint": "file", "scenes": "folder", "model": "folder"}

_CAPITALS = {"snr": "SNR", "db": "(dB)", "tv": "TV", "nm": "(nm)", "ms": "(ms)", "us": "(µs)"}
_CAPITALS |= {"mm": "(mm)", "s": "(s)"}
_LABELS = {name: f"{name.title()} (nm)" for name in ("red", "green", "blue", "every")} | {
    "adaptive": "Adaptive patterns",
    "bayer": "Colour mosaic",
    "bayer_phase": "Mosaic starts with",
    "binning": "Bands to average",
    "consistent": "Keep to the signals",
    "count": "How many",
    "dark": "Dark reading",
    "demosaic": "Colours from",
    "device": "Compute on",
    "family": "Patterns",
    "frame_length": "Readings a frame",
    "frame_s": "Frame time (s)",
    "fresh": "Start afresh",
    "image_share": "Your pictures (%)",
    "indices": "List of patterns",
    "input": "Generator's input",
    "isotropic": "Round edges",
    "joint": "Solve together",
    "markers": "Marker exposures",
    "minutes": "Training (min)",
    "noise": "Noise per signal",
    "nonnegative": "No negative values",
    "patterns": "Pattern file",
    "percent": "Use first (%)",
    "rank": "Spectral components",
    "rate": "Sampling rate (%)",
    "rounds": "Network rounds",
    "samples": "Samples to average",
    "seed": "Random seed",
    "size": "Size (pixels)",
    "snapshot_every": "Snapshot every (steps)",
    "views": "Mirror images to average",
    "wavelength_max": "To (nm)",
    "wavelength_min": "From (nm)",
    "weakest": "Weakest line (%)",
    "weight": "Smoothing weight",
    "weights": "Weights file",
    "white": "White reading",
    "white_dark": "Dark for the white",
}
_CHOICES: dict[str, dict[Any, str]] = {
    "bayer": {n: f"colour, {n}×{n} cells" for n in (1, 2, 4, 8)},
    "colours": {"true": "true colour", "false": "false colour"},
    "demosaic": {"malvar": "interpolation", "joint": "the solver"},
    "derivative": {0: "none", 1: "first", 2: "second"},
    "device": {"cpu": "processor", "cuda": "NVIDIA GPU", "mps": "Apple GPU"},
    "family": {"hadamard": "Hadamard", "fourier": "Fourier", "dct": "cosines (DCT)"}
    | {"haar": "Haar wavelets", "s-matrix": "S-matrix", "scan": "point scan"},
    "normalise": {"snv": "standard normal variate"},
}


def label(name: str) -> str:
    text = " ".join(_CAPITALS.get(word, word) for word in name.split("_"))
    return _LABELS.get(name, text[0].upper() + text[1:])


def choice_label(name: str, choice: Any) -> str:
    return _CHOICES.get(name, {}).get(choice, str(choice))


def method_label(name: str) -> str:
    """Return its title and its name. One that fails to load says so once it is chosen."""
    with suppress(SpiError):
        return f"{get_method(name).title.partition(' (')[0]} ({name})"
    return name


def differences(options: Mapping[str, Any], usual: Mapping[str, Any]) -> str:
    """Return an ending for a layer's name, such as " (percent 25)"; or "" if none differ."""
    changed = ((name, value) for name, value in options.items() if value != usual.get(name))
    text = ", ".join(f"{name.replace('_', ' ')} {_brief(value)}" for name, value in changed)
    return text and f" ({text})"


class Variants:
    """Names a tool's results by how their options differ from those of its first one."""

    def __init__(self) -> None:
        self._first: dict[tuple[Any, str], Mapping[str, Any]] = {}

    def name(self, source: Any, word: str, options: Mapping[str, Any]) -> str:
        return word + differences(
            options, self._first.setdefault((source.unique_id, word), options)
        )


def _brief(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        return {True: "on", False: "off", None: "unset"}[value]
    return f"{value:.12g}" if isinstance(value, float) else without_folder(value)
