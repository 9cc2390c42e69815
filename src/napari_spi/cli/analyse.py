"""`napari-spi analyse`: a chain of steps on one cube, or on many."""

from collections import Counter
from pathlib import Path

import click

from napari_spi.cli import flags
from napari_spi.cli.flags import DOUBTFUL, PATH, default_text, output_option
from napari_spi.errors import SpiError
from napari_spi.options import describe
from napari_spi.workflows.analyse.batch import CubeFinder, parse_step, run_chain, side_files
from napari_spi.workflows.analyse.registry import all_steps
from napari_spi.workflows.batch.plan import plan

_OUTPUT = "A .spi, .tif, .hdr, .npy or .png file, or a folder. Nothing is ever replaced."
_STEP = "One of the steps below, with its options. Give several to run them in turn."


class _StepsCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for step in all_steps().values():
            rows = []
            for one in describe(step.settings):
                choices = f" One of {', '.join(map(str, one.choices))}." * bool(one.choices)
                rows.append((f"{one.name}={default_text(one)}", one.help + choices))
            with formatter.section(f"Step {step.name} ({step.title})"):
                formatter.write_dl(rows or [("", "It has no options.")], col_max=26)


@click.command("analyse", cls=_StepsCommand)
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@output_option(required=True, type=click.Path(), help=_OUTPUT)
@click.option(
    "-s", "--step", "steps", multiple=True, required=True, metavar='"NAME A=1 B=2"', help=_STEP
)
@flags.format_option
@click.pass_context
def command(
    ctx: click.Context,
    inputs: tuple[Path, ...],
    output: str,
    steps: tuple[str, ...],
    suffix: str | None,
) -> None:
    """Analyse INPUTS: cubes, or folders of them. A result of several parts becomes a folder.

    \b
    napari-spi analyse cube.spi -o flat.spi -s "prepare smooth=20 baseline=continuum"
    napari-spi analyse cube.hdr -o index.tif -s "map_formula (b1200 - b1300) / b1300"
    napari-spi analyse cubes -o maps -s "prepare smooth=20" -s "map_line low=1150 high=1270"
    """
    chain = [*map(parse_step, steps)]
    suffix = flags.folder_suffix(output, suffix)
    jobs = plan(inputs, Path(output), suffix, CubeFinder(excluded=side_files(chain)))
    counts: Counter[str] = Counter()
    for outcome in run_chain(jobs, chain):
        source, target, status = outcome.job.source, outcome.job.target, outcome.status
        counts.update([status, *["doubtful"] * bool(outcome.doubts)])
        if status == "failed":
            click.echo(f"Failed: {source}: {outcome.notes[0]}", err=True)
        elif status != "ignored":
            line = f"Wrote {target}." if status == "done" else f"Skipped {target}: finished."
            click.echo(" ".join([line, *outcome.notes]))
        flags.echo_doubts([f"{source}: {doubt}" for doubt in outcome.doubts])
    if counts["ignored"] == len(jobs):
        raise SpiError("The inputs hold no cube; reconstruct the measurements first.")
    if len(jobs) > 1:
        click.echo(
            f"{counts['done']} analysed, {counts['skipped']} skipped as finished, "
            f"{counts['ignored']} ignored as no cube, {counts['failed']} failed."
        )
    ctx.exit(1 if counts["failed"] else DOUBTFUL if counts["doubtful"] else 0)
