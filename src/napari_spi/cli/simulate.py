"""`napari-spi simulate`."""

from pathlib import Path
from typing import Any

import click

from napari_spi.cli.flags import FILE, echo_doubts, flag, output_option
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io.atomic import is_taken
from napari_spi.io.dispatch import read
from napari_spi.io.saving import protect_inputs, save
from napari_spi.options import describe
from napari_spi.workflows.compare.scenes import built_in, built_in_names, names_a_file
from napari_spi.workflows.digests import named_files
from napari_spi.workflows.simulate import SimulateSettings, amount, simulate_scene


@click.command(
    "simulate",
    params=[flag(option) for option in describe(SimulateSettings)],
    help="Simulate a measurement of SCENE: an image or cube file, or a built-in scene.\n\n"
    f"The built-in scenes are {', '.join(built_in_names())}.",
)
@click.argument("scene")
@output_option(required=True, type=FILE, help="The .spi file to write.")
@click.option("--truth", type=FILE, help="Also write the scene as it was measured to this file.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def command(scene: str, output: Path, truth: Path | None, overwrite: bool, **values: Any) -> None:
    settings = SimulateSettings(**values)
    colour = bool(settings.bayer)
    picture = read(scene) if names_a_file(scene) else built_in(scene, settings.shape, colour)
    if not isinstance(picture, Picture):
        raise SpiError(f"{scene} holds no image or cube.")
    if truth and truth.resolve() == output.resolve():
        raise SpiError("The measurement and the truth need different files.")
    protect_inputs([Path(scene), *named_files(settings)], filter(None, (output, truth)))
    for path in (output, truth):  # both, before either is written
        if path and is_taken(path) and not overwrite:
            raise SpiError(f"{path} exists already; choose another name, or give --overwrite.")
    measured, measurement = simulate_scene(picture, settings)
    save(output, measurement, overwrite=overwrite)
    for note in (*measurement.corrections, f"Wrote {amount(measurement, 'signals')} to {output}."):
        click.echo(note)
    if truth:
        save(truth, measured, overwrite=overwrite)
        click.echo(f"Wrote the scene to {truth}.")
    raise click.exceptions.Exit(echo_doubts(measurement.doubts))
