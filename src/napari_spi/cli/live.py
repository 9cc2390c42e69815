"""`napari-spi live`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from napari_spi.cli.flags import (
    PATH,
    SectionedCommand,
    echo_doubts,
    flag,
    given,
    output_option,
)
from napari_spi.cli.rig import on_signals, rig_flags, rig_settings, scene_file
from napari_spi.errors import SpiError
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.settings import RigSettings
from napari_spi.options import describe
from napari_spi.workflows.acquire.live import LiveSettings, LiveView
from napari_spi.workflows.acquire.run_file import RunFile

_LINE_S = 0.25  # between two lines, at least


@click.command("live", cls=SectionedCommand)
@output_option(type=PATH, help="Save the last frame, under a free .spi name.")
@click.option("--frames", type=click.IntRange(1), help="Stop after so many frames.")
@click.pass_context
def command(ctx: click.Context, output: Path | None, frames: int | None, **_: Any) -> None:
    """Print the sharpness and the rate of a looping picture, to focus by. Ctrl+C stops."""
    live = LiveSettings(**given(ctx, describe(LiveSettings)))
    path = output and RunFile(output).path  # a wrong name is refused before the user focuses
    settings, frame, due = rig_settings(ctx, RigSettings()), None, 0.0
    with (
        Rig(settings, scene_file(settings)) as rig,
        on_signals(lambda *_: rig.stop.set()),
        closing(LiveView(rig, live, (live.size, live.size)).frames()) as pictures,
    ):
        for count, frame in enumerate(pictures, 1):
            if count == frames or time.monotonic() >= due:
                click.echo(" ".join([str(frame), *frame.picture.doubts]))
                due = time.monotonic() + _LINE_S
            if count == frames:
                break
    if frame is None:
        raise SpiError("Stopped before the first frame.")
    doubts = frame.picture.doubts
    if path:
        path, measurement = frame.save(path)
        doubts = measurement.doubts
        click.echo(f"Wrote {path}.")
    ctx.exit(echo_doubts(doubts))


command.params += (flag(one) for one in describe(LiveSettings))
command.params += rig_flags()
