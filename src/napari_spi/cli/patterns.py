"""`napari-spi patterns`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from napari_spi.cli.flags import PATH, SectionedCommand, flag, given, output_option
from napari_spi.hardware.frames import Placement
from napari_spi.options import describe, find_option
from napari_spi.workflows.acquire.export import ExportSettings, export_patterns
from napari_spi.workflows.acquire.plan import ModulatorPatterns, Plan

_EXPOSURES = replace(
    find_option("exposures", describe(Plan)), help="The most images to write, instead of a rate."
)
_SECTIONS = {
    "Patterns": (*describe(ModulatorPatterns), _EXPOSURES),
    "Images": describe(ExportSettings),
    "Placement": describe(Placement),
}


@click.command("patterns", cls=SectionedCommand)
@output_option(required=True, type=PATH, help="A new or empty folder.")
@click.pass_context
def command(ctx: click.Context, output: Path, **_: Any) -> None:
    """Write patterns as numbered images at a modulator's resolution, with their list."""
    plan = Plan(**given(ctx, _SECTIONS["Patterns"]))
    settings = ExportSettings(**given(ctx, describe(ExportSettings)))
    placement = Placement(**given(ctx, describe(Placement)))
    layout = settings.layout(plan)
    steps = export_patterns(output, layout, settings, placement)
    with tqdm(total=layout.exposures, unit="image", leave=False, disable=None) as bar:
        try:
            while next(steps):
                bar.update()
        except StopIteration as end:
            summary = end.value
    click.echo(summary)


command.params += (flag(one, name) for name, options in _SECTIONS.items() for one in options)
