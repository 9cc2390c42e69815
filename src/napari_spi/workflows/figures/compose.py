"""From pictures, results and pins to the parts of a figure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from napari_spi.analysis.library import marked_pixels
from napari_spi.analysis.significance import SIGMAS_95
from napari_spi.analysis.steps import Result, legend_of
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.workflows.figures.graphs import Curve, Graph
from napari_spi.workflows.figures.layout import Part, write_figure
from napari_spi.workflows.figures.maps import MaterialMap
from napari_spi.workflows.figures.pictures import Montage, Pin, View
from napari_spi.workflows.figures.plates import quantity_label
from napari_spi.workflows.figures.sheet import PALETTE, series_colour
from napari_spi.workflows.spectra import band_axis, region_spectrum

Shown = Picture | Result | View | MaterialMap | Graph | np.ndarray
Pins = Mapping[str, Any] | Sequence[Pin]


def save_figure(
    path: str | PathLike[str],
    *shown: Shown,
    pins: Pins = (),
    width_mm: float | None = None,
    overwrite: bool = False,
) -> None:
    """Save a figure for a paper, on white, with a lettered part for each thing shown.

    Parameters
    ----------
    path
        A .pdf, .svg or .png file.
    *shown
        Pictures, cubes, results of analysis, and any `View`, `Montage` or `Graph`.
    pins
        By name, a pixel (row, col) or booleans (rows, cols). They are marked on the pictures, and
        each cube gains a graph of their spectra with 95 % bands.
    width_mm
        By default 85, one column, for a lone part and 175 for several.
    overwrite
        Whether to replace a file that exists.

    Examples
    --------
    >>> cube = spi.with_scale(spi.Cube(np.ones((2, 8, 8)), [900, 950]), width="12 mm")
    >>> spi.save_figure("tile.pdf", cube, pins={"tile": (2, 3)})
    """
    write_figure(path, parts_of(shown, pins), width_mm, overwrite=overwrite)


def parts_of(shown: Iterable[Shown], pins: Pins = ()) -> list[Part]:
    """Return the pictures, maps and graphs, and after them the spectra at the pins."""
    parts = [part for one in shown for part in _parts(one, curves=not pins)]
    maps = [part for part in parts if isinstance(part, MaterialMap)]
    colours = {n: c for one in maps for n, c in zip(one.names, one.colours, strict=True)}
    pinned = [index for index, part in enumerate(parts) if type(part) is View and pins]
    if pins and not pinned:
        raise SpiError("There is no picture or cube for the pins to lie on.")
    for index in pinned:
        view: Any = parts[index]
        parts[index] = view = replace(view, pins=_styled(pins, view.picture.image_shape, colours))
        if graph := spectra_graph(view):
            parts.append(graph)
    return parts


def _parts(one: Shown, curves: bool) -> list[Any]:
    if isinstance(one, Result):
        pictures = one.pictures
        maps = [MaterialMap(picture) for picture in pictures.values() if legend_of(picture)]
        views = [View(picture) for picture in pictures.values() if not maps]
        return [*maps, *views, *(_result_graph(one, maps) if curves else ())]
    one = Picture(one) if isinstance(one, np.ndarray) else one
    if isinstance(one, Picture):
        return [MaterialMap(one) if legend_of(one) else View(one)]
    if not isinstance(one, View | Montage | MaterialMap | Graph):
        kind = type(one).__name__
        raise SpiError(f"A figure shows pictures, not a {kind}; reconstruct a measurement first.")
    return [one]


def _result_graph(result: Result, maps: Sequence[MaterialMap]) -> list[Graph]:
    colours = dict(zip(maps[0].names, maps[0].colours, strict=True)) if maps else {}
    curves = []
    for name, values in result.curves.items():
        axis = band_axis(result.wavelengths, len(values))
        curves.append(Curve(name, *axis.ascending(values), colour=colours.get(name)))
    label = quantity_label(result.quantity)
    return [Graph(curves, axis.title, label, caption="The spectra found.")] if curves else []


def _styled(pins: Pins, shape: tuple[int, int], colours: Mapping[str, str]) -> list[Pin]:
    """A pin that is named after a material takes its colour, which no other pin then has."""
    if isinstance(pins, Mapping):
        pins = [Pin(str(name), marked_pixels(name, at, shape), "") for name, at in pins.items()]
    taken, styled = set(colours.values()), list[Pin]()
    free = [colour for colour in PALETTE if colour not in taken] or [series_colour(len(colours))]
    for pin in pins:
        own = pin.colour if pin.colour not in taken else ""
        used = [one.colour for one in styled]
        colour = colours.get(pin.name) or own or min(free, key=used.count)
        styled.append(pin._replace(colour=colour, dash=used.count(colour)))
    return styled


def spectra_graph(view: View) -> Graph | None:
    """Return the spectra at a view's pins or, of a grey time series, their courses in time."""
    cube = view.picture
    if cube.kind == "cube" and cube.times is not None:
        cube = cube.frame(view.frame or 0)
    elif cube.kind != ("cube" if cube.times is None else "grey"):
        return None
    curves, shaded = [], ""
    for pin in view.pins:
        spectrum = region_spectrum(cube, pin.mask, pin.name)
        axis, reach = spectrum.axis, spectrum.spread
        if spectrum.error is not None:
            reach, shaded = SIGMAS_95 * spectrum.error, " Shading is the 95 % interval."
        elif reach is not None:
            shaded = " Shading is one standard deviation among a region's pixels."
        reach = None if reach is None else axis.ascending(reach)[1]
        x, y = axis.ascending(spectrum.values)
        curves.append(Curve(pin.name, x, y, reach, colour=pin.colour, dash=pin.dash))
    if not any(np.isfinite(curve.y).any() for curve in curves):
        return None
    what = "Spectra" if cube.times is None else "Values over time"
    caption = f"{what} at the marked places; a region gives its mean.{shaded}"
    return Graph(curves, axis.title, quantity_label(cube.quantity), caption=caption)


def loss_graphs(result: Picture) -> list[Graph]:
    """Return a graph of each loss that a method reported, for `save_figure`.

    Parameters
    ----------
    result : a reconstruction by a method that takes steps

    Returns
    -------
    list of Graph, logarithmic where the loss is positive

    Examples
    --------
    >>> result = spi.reconstruct(spi.simulate(np.eye(8), spi.Patterns.hadamard(8, rate=0.5)), "gd")
    >>> spi.save_figure("loss.pdf", *loss_graphs(result))
    """
    graphs = []
    for name, losses in getattr(result, "history", {}).items():
        curve = Curve("", np.arange(1, len(losses) + 1), losses)
        about = {"title": name, "caption": "The loss at each step of the method."}
        graphs.append(Graph([curve], "step", "loss", log_y=bool(losses.min() > 0), **about))
    if not graphs:
        raise SpiError("This picture has no record of losses; methods such as gd and gan keep one.")
    return graphs
