"""`napari-spi report`: saved results as a report."""

from pathlib import Path
from typing import Any

import click

from napari_spi.cli.figure import chosen, showing
from napari_spi.cli.flags import PATH, output_option
from napari_spi.workflows.figures.report import save_report


@click.command("report")
@output_option(required=True, type=PATH, help="A .pdf file.")
@click.option("--title", default="", help="For the top of the first page.")
@click.option("--notes", default="", help="Your own words, under the title.")
@click.option("--source", default="", help="The capture's file, if the result does not record it.")
@showing
def command(
    output: Path, title: str, notes: str, source: str, overwrite: bool, **what: Any
) -> None:
    """Report on INPUTS: a reconstruction, and any maps that were made from it.

    \b
    napari-spi report cube.spi map.spi -o report.pdf --title "Sample 7" --pin water 9 21
    """
    shown, pins = chosen(output=output, **what)
    words = {"title": title, "notes": notes, "source": source}
    save_report(output, *shown, pins=pins, overwrite=overwrite, **words)
    click.echo(f"Wrote {output}.")
