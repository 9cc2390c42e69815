"""`napari-spi reconstruct`: one capture, or a whole campaign."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from napari_spi.cli import flags
from napari_spi.cli.flags import DOUBTFUL, PATH, flag, given, output_option
from napari_spi.errors import SpiError
from napari_spi.methods.registry import DEFAULT_METHOD, options_of
from napari_spi.options import describe, parse_assignments
from napari_spi.workflows.batch.plan import Finder, plan
from napari_spi.workflows.batch.recipe import QuantitySettings, Recipe
from napari_spi.workflows.batch.run import Outcome, run_batch
from napari_spi.workflows.importing import ImportSettings
from napari_spi.workflows.parallel import Cluster

_MORE = "More about raw captures"
_OUTPUT = "A .spi, .tif, .hdr, .npy or .png file, for a time series also .mp4 or .gif; or a folder."
_METHOD = "One of the methods listed at the end."
_CLUSTER, _IMPORT, _QUANTITY = map(describe, (Cluster, ImportSettings, QuantitySettings))


@click.command("reconstruct", cls=flags.MethodFlagsCommand)
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@output_option(required=True, type=click.Path(), help=_OUTPUT)
@click.option(
    "-m", "--method", default=DEFAULT_METHOD, show_default=True, metavar="NAME", help=_METHOD
)
@click.option(
    "--set", "typed", multiple=True, metavar="NAME=VALUE", help="An option of the method."
)
@flags.format_option
@click.option("--overwrite", is_flag=True, help="Replace outputs instead of skipping them.")
@click.option(
    "--file-per-exposure",
    is_flag=True,
    help="Take a folder of numbered traces or columns as one capture, not as many.",
)
@click.pass_context
def command(
    ctx: click.Context, inputs: tuple[Path, ...], output: str, overwrite: bool, **values: Any
) -> None:
    """Reconstruct INPUTS: measurements, raw captures, or folders of them.

    \b
    napari-spi reconstruct run.spi -o run.tif
    napari-spi reconstruct scope.csv -o a.png --size 64 --order zigzag --encoding pairs
    napari-spi reconstruct campaign -o results --method tv --workers 4
    """
    method = values["method"]
    options = flags.given_options(ctx, method)
    options |= parse_assignments(values["typed"], options_of(method))
    importing = ImportSettings(**given(ctx, _IMPORT))
    recipe = Recipe(method, options, importing, QuantitySettings(**given(ctx, _QUANTITY)))
    cluster = Cluster(**given(ctx, _CLUSTER))
    finder = Finder(values["file_per_exposure"], recipe.side_files, importing)
    jobs = plan(inputs, Path(output), flags.folder_suffix(output, values["suffix"]), finder)
    with closing(run_batch(jobs, recipe, overwrite=overwrite, cluster=cluster)) as outcomes:
        alone = len(jobs) == 1 and not jobs[0].optional
        status = _report_one(next(outcomes)) if alone else _report_many(outcomes, len(jobs), output)
    ctx.exit(status)


command.params += (flag(one, "Raw captures" if one.main else _MORE) for one in _IMPORT)
command.params += (flag(one, "Reflectance, absorbance and error bars") for one in _QUANTITY)
command.params += (flag(one, "Several cores or computers") for one in _CLUSTER)


def _report_one(outcome: Outcome) -> int:
    """Say what was done, and return the exit status."""
    if outcome.status == "failed":
        raise SpiError(outcome.notes[0])
    for note in outcome.notes:
        click.echo(note)
    target = outcome.job.target
    click.echo(f"Wrote {target}." if outcome.status == "done" else f"Skipped {target}: finished.")
    return flags.echo_doubts(outcome.doubts)


def _report_many(outcomes: Iterator[Outcome], total: int, output: str) -> int:
    """Show progress, then a summary; return the exit status."""
    from tqdm import tqdm  # a single capture starts sooner without it

    counts: Counter[str] = Counter()
    failures, doubts = [], []
    for outcome in tqdm(outcomes, total=total, unit="file", disable=None):
        counts[outcome.status] += 1
        lines = [f"{outcome.job.source}: {note}" for note in outcome.notes]
        doubts += [f"Doubt: {outcome.job.source}: {doubt}" for doubt in outcome.doubts]
        counts["doubtful"] += bool(outcome.doubts)
        if outcome.status == "failed":
            failures += [f"Failed: {line}" for line in lines]
        elif lines:
            tqdm.write("\n".join(lines), file=sys.stdout)
    if counts["ignored"] == total:
        raise SpiError("The inputs hold only finished pictures or patterns, and no capture.")
    for line in doubts + failures:
        click.echo(line, err=True)
    doubtful = f" {counts['doubtful']} may be wrong." if doubts else ""
    ignored = f", {counts['ignored']} ignored as no capture" if counts["ignored"] else ""
    click.echo(
        f"{counts['done']} reconstructed into {output}, {counts['skipped']} skipped as finished"
        f"{ignored}, {counts['failed']} failed.{doubtful}"
    )
    return 1 if failures else DOUBTFUL if doubts else 0
