"""`napari-spi test-rig`."""

from pathlib import Path
from typing import Any

import click

from napari_spi.cli.flags import (
    DOUBTFUL,
    FILE,
    SectionedCommand,
    flag,
    given,
    output_option,
)
from napari_spi.cli.rig import on_signals, rig_flags, rig_settings, scene_file
from napari_spi.hardware.settings import RigSettings
from napari_spi.io.saving import protect_inputs
from napari_spi.options import describe
from napari_spi.workflows.acquire.first_light import RigTest
from napari_spi.workflows.acquire.first_light_log import free_log
from napari_spi.workflows.acquire.plan import Plan

_SIZE = [one for one in describe(Plan) if one.name in ("size", "columns")]


@click.command("test-rig", cls=SectionedCommand)
@output_option(
    type=FILE,
    help="The log; by default rig-test.txt, or the next free name.",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing log.")
@click.pass_context
def command(ctx: click.Context, output: Path | None, overwrite: bool, **flags: Any) -> None:
    """Go through the first-light checklist, and save a log to send to us.

    Put a sample in place first. The exit status is 3 if a step needs attention.
    """
    settings, log = rig_settings(ctx, RigSettings()), output or free_log(Path())
    protect_inputs(map(Path, filter(None, (settings.scene, flags["rig"]))), [log])
    test = RigTest(settings, Plan(**given(ctx, _SIZE)).shape, scene_file(settings))
    with on_signals(lambda *_: test.stop.set()):
        for finding in test.run(log, overwrite=overwrite):
            click.echo(finding)
    click.echo(f"{test.summary()} Wrote {log}.")
    ctx.exit(130 if test.stop.is_set() else 0 if test.passed else DOUBTFUL)


command.params += (flag(one) for one in _SIZE)
command.params += rig_flags()
