"""Curves with their error bands, as a part of a figure or as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import zip_longest
from os import PathLike
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv
from napari_spi.workflows.figures.sheet import (
    DASHES,
    NORMAL,
    PALETTE,
    SMALL,
    Key,
    Sheet,
    legend_height,
    line_height,
    printable,
    text_width,
    wrap,
)

MARKERS = "osD^vP*X<"
_TALLEST, _SHAPE = 52.0, 0.62  # of the axes: in mm, and as a share of the width
_INDENT, _RIGHT, _TOP, _TICKS = 11.0, 3.0, 1.5, 4.6  # mm
_SLANT = 30  # degrees, of the names along the x axis
_MOST_BAND_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Curve:
    """One line of a `Graph`.

    Parameters
    ----------
    name, x, y
        Its name in the legend, and its points; NaN leaves a gap.
    reach
        How far the shading reaches above and below each point.
    colour, dash, dots, joined
        "#rrggbb", or None for the next colour; the kind of line, from 0; whether the points are
        marked; and whether a line joins them.

    Examples
    --------
    >>> Curve("tile", [900, 950], [0.5, 0.6], reach=0.02).reach
    array([0.02, 0.02])
    """

    name: str
    x: np.ndarray
    y: np.ndarray
    reach: np.ndarray | None = None
    _: KW_ONLY
    colour: str | None = None
    dash: int = 0
    dots: bool = False
    joined: bool = True

    def __post_init__(self) -> None:
        x, y = np.asarray(self.x, float), np.asarray(self.y, float)
        reach = np.asarray(np.nan if self.reach is None else self.reach, float)
        if x.ndim != 1 or x.shape != y.shape or reach.shape not in ((), x.shape):
            raise SpiError(f"The curve {self.name} needs one y, and any one reach, for each x.")
        known = np.isfinite(reach).any()
        vars(self).update(x=x, y=y, reach=np.broadcast_to(reach, x.shape) if known else None)


@dataclass(frozen=True, eq=False)
class Graph:
    """Curves on one pair of axes, for `save_figure`.

    Parameters
    ----------
    curves, x_label, y_label
        A label holds its unit: "wavelength (nm)".
    log_x, log_y, x_names
        Whether an axis is logarithmic, and names to write in place of values of x.
    title, caption
        Written above it, and under it in a report.

    Examples
    --------
    >>> graph = Graph([Curve("tv", [5, 10, 25], [21, 24, 29])], "rate (%)", "PSNR (dB)")
    >>> spi.save_figure("psnr.svg", graph)
    """

    curves: Sequence[Curve]
    x_label: str = ""
    y_label: str = ""
    _: KW_ONLY
    log_x: bool = False
    log_y: bool = False
    x_names: Mapping[float, str] = field(default_factory=dict)
    title: str = ""
    caption: str = ""

    def __post_init__(self) -> None:
        if not any(np.isfinite(curve.x + curve.y).any() for curve in self.curves):
            raise SpiError("There is no curve to draw.")

    def height(self, width: float) -> float:
        legend = legend_height(self._legend(), width - _INDENT)
        return _TOP + _axes_height(width) + self._below(width) + legend

    def draw(self, sheet: Sheet, x: float, y: float, width: float) -> None:
        top, height = y + _TOP, _axes_height(width)
        axes = sheet.axes(x + _INDENT, top, width - _INDENT - _RIGHT, height)
        axes.spines[["top", "right"]].set_visible(False)
        for curve, key in zip(self.curves, self._keys(), strict=True):
            line = {"ls": key.dash or "none", "lw": 0.9, "marker": key.marker, "markersize": 3}
            axes.plot(curve.x, curve.y, color=key.colour, **line)
            if curve.reach is not None:
                band = _envelope(curve.x, curve.y - curve.reach, curve.y + curve.reach)
                axes.fill_between(*band, color=key.colour, alpha=0.25, lw=0)
        axes.margins(x=0.04 if any(curve.dots for curve in self.curves) else 0)
        for name, logarithmic in (("x", self.log_x), ("y", self.log_y)):
            if logarithmic:
                make_logarithmic(axes, name)
        if self.x_names:
            slant = {"rotation": _SLANT, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks([*self.x_names], [*map(printable, self.x_names.values())], **slant)
        elif not self.log_x and all((curve.x == curve.x.round()).all() for curve in self.curves):
            axes.locator_params("x", integer=True)  # steps and bands
        x_label, y_label = _label(axes.xaxis, self.x_label), _label(axes.yaxis, self.y_label)
        y_lines = wrap(y_label, height)
        axes.set_ylabel("\n".join(y_lines), labelpad=3)
        axes.set_xlabel("\n".join(wrap(x_label, width - _INDENT)), labelpad=2)
        left = max(_INDENT, tick_room(axes.yaxis) + len(y_lines) * line_height(NORMAL) + 1)
        axes.set_position(sheet.box(x + left, top, width - left - _RIGHT, height))
        below = top + height + self._below(width)
        sheet.legend(x + _INDENT, below, width - _INDENT, self._legend())

    def _below(self, width: float) -> float:
        longest = max((text_width(name, SMALL) for name in self.x_names.values()), default=0)
        label = len(wrap(self.x_label, width - _INDENT)) * line_height(NORMAL)
        return _TICKS + longest * np.sin(np.radians(_SLANT)) + label + 0.5

    def _keys(self) -> list[Key]:
        taken = {curve.colour for curve in self.curves}
        free = [colour for colour in PALETTE if colour not in taken] or PALETTE
        keys, count = [], 0
        for index, curve in enumerate(self.curves):
            turn, place = (0, 0) if curve.colour else divmod(count, len(free))
            count += not curve.colour
            dash = DASHES[(curve.dash + turn) % len(DASHES)] * curve.joined
            marker = MARKERS[index % len(MARKERS)] * (curve.dots or len(curve.x) == 1)
            keys.append(Key(curve.name, curve.colour or free[place], dash, marker))
        return keys

    def _legend(self) -> list[Key]:
        named = [key for key in self._keys() if key.name]
        return [] if [key.name for key in named] == [self.y_label] else named


def _label(axis: Any, label: str) -> str:
    """Move the common factor of very large or small numbers into the label."""
    formatter = axis.get_major_formatter()
    formatter.set_locs(axis.get_majorticklocs())
    axis.offsetText.set_visible(False)
    _, raised, power = formatter.get_offset().replace("−", "-").partition("1e")
    return in_units_of(label, int(power)) if raised else label


def in_units_of(label: str, power: int) -> str:
    """Return the label of an axis whose numbers have been divided by a power of ten."""
    scaled = label.replace("(a.u.)", f"({_power_of_ten(power)} a.u.)")
    return scaled if scaled != label else f"{label} / {_power_of_ten(power)}"


def tick_room(axis: Any) -> float:
    """Return the width in mm of a vertical axis's ticks and their numbers."""
    numbers = axis.get_major_formatter().format_ticks(axis.get_majorticklocs())
    return 1.8 + max((text_width(number, SMALL) for number in numbers), default=0)


def write_graphs(path: str | PathLike[str], graphs: Sequence[Graph]) -> None:
    """Write the numbers of `graphs` as CSV. Each column of x serves those after it."""
    columns: list[tuple[str, list[Any]]] = []
    latest = None
    for graph in graphs:
        for curve in graph.curves:
            x = graph.x_label or "x", [graph.x_names.get(one, one) for one in curve.x.tolist()]
            if x != latest:
                columns.append(latest := x)
            name = ": ".join(dict.fromkeys(filter(None, (curve.name, graph.y_label)))) or "y"
            columns.append((name, curve.y.tolist()))
            if curve.reach is not None:
                columns.append((f"{name}, band from", (curve.y - curve.reach).tolist()))
                columns.append((f"{name}, band to", (curve.y + curve.reach).tolist()))
    write_csv(path, [name for name, _ in columns], zip_longest(*(cells for _, cells in columns)))


def _axes_height(width: float) -> float:
    return min(_TALLEST, _SHAPE * width)


def _envelope(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Matplotlib thins out a line's points, but keeps all of a filled shape's."""
    if len(x) <= 2 * _MOST_BAND_POINTS:
        return x, low, high
    starts = np.r_[0 : len(x) - 1 : len(x) // _MOST_BAND_POINTS, len(x) - 1]
    return x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def make_logarithmic(axes: Any, name: str) -> None:
    """Matplotlib's own labels are written in mathtext."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set(major_formatter=lambda value, _: _short(value), minor_formatter=NullFormatter())
    low, high = axis.get_view_interval()
    if high < 30 * low:  # too short for two powers of ten
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 5 * low else MaxNLocator(5))


def _short(value: float) -> str:
    digits, _, power = f"{value:g}".partition("e")
    return f"{digits}×{_power_of_ten(int(power))}".removeprefix("1×") if power else digits


def _power_of_ten(power: int) -> str:
    return "10" + str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
