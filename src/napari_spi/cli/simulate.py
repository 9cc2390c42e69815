"""`napari-spi simulate`."""

from pathlib import Path
from typing import Any

import click

from napari_spi.cli.flags import flag
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read, save
from napari_spi.measurement.pictures import Picture
from napari_spi.options import describe
from napari_spi.scenes.catalogue import SCENES, make_scene
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "simulate",
    params=[flag(option) for option in describe(SimulateSettings)],
    help=f"Simulate a measurement of SCENE: an image or cube file, or one of {', '.join(SCENES)}.",
)
@click.argument("scene")
@click.option("-o", "--output", required=True, type=_FILE, help="The .spi file to write.")
@click.option("--truth", type=_FILE, help="Also write the scene as it was measured to this file.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def command(scene: str, output: Path, truth: Path | None, overwrite: bool, **values: Any) -> None:
    settings = SimulateSettings(**values)
    picture = (
        make_scene(scene, settings.size, bool(settings.bayer)) if scene in SCENES else read(scene)
    )
    if not isinstance(picture, Picture):
        raise SpiError(f"{scene} holds {type(picture).__name__}, not an image or a cube.")
    if truth and truth.resolve() == output.resolve():
        raise SpiError("The measurement and the truth need different files.")
    measured, measurement = simulate_scene(picture, settings)
    save(output, measurement, overwrite=overwrite)
    click.echo(f"Wrote {len(measurement)} signals to {output}.")
    if truth:
        save(truth, measured, overwrite=overwrite)
