"""`napari-spi library`: makes the libraries and classifiers that `napari-spi analyse` applies."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from napari_spi.analysis.classifier import train_classifier
from napari_spi.analysis.library import Library, take_reference
from napari_spi.analysis.spectra import as_cube
from napari_spi.cli.flags import PATH
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io import libraries
from napari_spi.io.dispatch import read


@click.group("library")
def command() -> None:
    """Keep named spectra in a library, or train a classifier.

    \b
    napari-spi library add plastics.json cube.spi PE --pixel 46 8
    napari-spi analyse cubes -o maps -s "identify plastics.json"
    napari-spi library train sorter.json cube.spi painted.tif PE PS card
    napari-spi analyse cubes -o maps -s "classify sorter.json"
    """


@command.command()
@click.argument("library", type=PATH)
@click.argument("cube", type=PATH)
@click.argument("name")
@click.option("--pixel", type=(int, int), metavar="ROW COL", help="A pin, from 0 at the top left.")
@click.option("--box", type=(click.IntRange(0),) * 4, metavar="TOP LEFT ROWS COLS", help="A box.")
@click.option("--mask", type=PATH, help="An image that is not 0 in the region.")
def add(library: Path, cube: Path, name: str, pixel: Any, box: Any, mask: Path | None) -> None:
    """Add a pin or a region of CUBE to LIBRARY, a .json file, under NAME."""
    if sum(map(bool, (pixel, box, mask))) != 1:
        raise SpiError("Give one of --pixel, --box and --mask.")
    source, where = as_cube(read(cube)), _image(mask).data if mask else pixel  # type: ignore[arg-type]
    if box:
        where = np.zeros(source.image_shape, bool)
        where[box[0] :, box[1] :][: box[2], : box[3]] = True
    _list(libraries.add_to_library(library, take_reference(source, name, where)))


@command.command()
@click.argument("library", type=PATH)
@click.argument("others", nargs=-1, required=True, type=PATH)
def merge(library: Path, others: tuple[Path, ...]) -> None:
    """Add the spectra of OTHERS, in any format, to LIBRARY."""
    spectra = [one for path in others for one in libraries.read_library(path)]
    _list(libraries.add_to_library(library, spectra))


@command.command()
@click.argument("library", type=PATH)
@click.argument("name")
def remove(library: Path, name: str) -> None:
    """Take the latest spectrum of this NAME out of LIBRARY."""
    _list(libraries.remove_from_library(library, name))


@command.command()
@click.argument("library", type=PATH)
def show(library: Path) -> None:
    """List the spectra of LIBRARY, as they are understood."""
    _list(libraries.read_library(library))


@command.command()
@click.argument("classifier", type=PATH)
@click.argument("cube", type=PATH)
@click.argument("labels", type=PATH)
@click.argument("names", nargs=-1)
def train(classifier: Path, cube: Path, labels: Path, names: tuple[str, ...]) -> None:
    """Write a new CLASSIFIER from an image of LABELS on CUBE, and the NAMES of 1, 2, …."""
    trained = train_classifier(read(cube), _image(labels), names)  # type: ignore[arg-type]
    libraries.save_classifier(classifier, trained)
    click.echo(f"Wrote {classifier}, which knows {', '.join(trained.names)}.")


def _image(path: Path) -> Picture:
    content = read(path)
    return (
        content if isinstance(content, Picture) else Picture(getattr(content, "data", np.ones(0)))
    )


def _list(library: Library) -> None:
    for one in library:
        click.echo(f"{one.name}: {one.grid}, {one.quantity or 'quantity not stated'}")
