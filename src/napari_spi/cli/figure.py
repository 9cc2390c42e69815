"""`napari-spi figure`: saved results as a figure for a paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from napari_spi.analysis.steps import legend_of
from napari_spi.cli.flags import PATH, output_option
from napari_spi.data import Picture
from napari_spi.data.lengths import parse_length, with_scale
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.io.saving import protect_inputs
from napari_spi.workflows.figures.compose import Shown, loss_graphs, save_figure
from napari_spi.workflows.figures.pictures import Montage, View

_LENGTH: dict[str, Any] = {"metavar": "LENGTH"}
_SHARED = (
    click.argument("inputs", nargs=-1, required=True, type=PATH),
    click.option("--overwrite", is_flag=True, help="Replace the output if it exists."),
    click.option("--pixel-size", help="The side of a pixel, such as 50um.", **_LENGTH),
    click.option("--picture-width", help="Or the whole width, such as 12mm.", **_LENGTH),
    click.option("--wavelength", type=float, metavar="NM", help="The band.  [default: middle]"),
    click.option("--band", type=int, help="Or its number, from 0."),
    click.option("--frame", type=int, help="The frame, from 0.  [default: middle]"),
    click.option("--limits", type=(float, float), metavar="LOW HIGH", help="Black and white."),
    click.option("--colormap", default="gray", metavar="NAME", help="Such as gray or viridis."),
    click.option(
        "--pin", type=(str, int, int), multiple=True, metavar="NAME ROW COLUMN",
        help="Mark a pixel and plot its spectrum. Give it once for each.",
    ),
    click.option("--montage", type=int, metavar="COUNT", help="Show so many bands or frames."),
    click.option("--losses", is_flag=True, help="Add the method's loss curves."),
)  # fmt: skip


def showing(function: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that `chosen` takes."""
    for decorate in reversed(_SHARED):
        function = decorate(function)
    return function


def chosen(
    inputs: tuple[Path, ...],
    output: Path,
    *,
    pixel_size: str | None,
    picture_width: str | None,
    pin: tuple[tuple[str, int, int], ...],
    montage: int | None,
    losses: bool,
    **view: Any,
) -> tuple[list[Shown], dict[str, tuple[int, int]]]:
    """Return what to show, and the pins."""
    protect_inputs(inputs, [output])
    if len(pins := {name: (row, column) for name, row, column in pin}) < len(pin):
        raise SpiError("Two pins have the same name; give each its own.")
    shown: list[Shown] = []
    for path in inputs:
        if not isinstance(picture := read(path), Picture):
            raise SpiError(f"{path.name} holds no picture; run napari-spi reconstruct on it first.")
        if pixel_size or picture_width:
            picture = with_scale(picture, pixel=pixel_size, width=picture_width)
        if legend_of(picture):
            shown.append(picture)
            continue
        if montage is None or pins:
            shown.append(View(picture, **view))
        if montage is not None:
            shown.append(Montage(picture, count=montage, **view))
        shown += loss_graphs(picture) if losses else []
    return shown, pins


@click.command("figure")
@output_option(required=True, type=PATH, help="A .pdf, .svg or .png file.")
@click.option("--width", help="On paper.  [default: 85mm, or 175mm for several parts]", **_LENGTH)
@showing
def command(output: Path, width: str | None, overwrite: bool, **what: Any) -> None:
    """Draw INPUTS, which are pictures, cubes or maps of materials, as one figure.

    \b
    napari-spi figure picture.spi -o picture.pdf --picture-width 12mm
    napari-spi figure cube.spi map.spi -o cube.svg --wavelength 1450 --pin water 9 21
    napari-spi figure cube.spi -o bands.png --montage 10 --width 175mm
    """
    shown, pins = chosen(output=output, **what)
    width_mm = None if width is None else parse_length(width)
    save_figure(output, *shown, pins=pins, width_mm=width_mm, overwrite=overwrite)
    click.echo(f"Wrote {output}.")
