"""`napari-spi acquire`."""

import re
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from napari_spi.cli.flags import (
    DOUBTFUL,
    FILE,
    SectionedCommand,
    flag,
    given,
    output_option,
)
from napari_spi.cli.rig import on_signals, rig_flags, rig_settings, scene_file
from napari_spi.data import Measurement, Picture
from napari_spi.errors import SpiError, file_errors
from napari_spi.hardware import calibration, gamma
from napari_spi.hardware.frames import Placement
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.settings import RigSettings
from napari_spi.io import dispatch
from napari_spi.io.saving import protect_inputs
from napari_spi.options import describe
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.box import Box
from napari_spi.workflows.acquire.forecast import expected_db
from napari_spi.workflows.acquire.plan import LIMITS, Plan, outlook
from napari_spi.workflows.acquire.run_file import (
    EarlierRun,
    RunFile,
    recorded_rig,
    save_rig,
)

_BOX = re.compile(r"\s*{0}:{0}[,;]\s*{0}:{0}\s*".format(r"(\d+(?:\.\d+)?)"))


@click.command("acquire", cls=SectionedCommand)
@output_option(required=True, type=FILE, help="The run's .spi file.")
@click.option("--auto", is_flag=True, help="Find the settling time and the exposure first.")
@click.option("--measure-gamma", is_flag=True, help="Measure a projector's gamma curve first.")
@click.option("--save-rig", type=FILE, help="Write the rig settings, with what was found first.")
@click.option("--white", is_flag=True, help="Ask for a white target, and take its reference.")
@click.option("--resume", is_flag=True, help="Finish the run, or go on to a further limit.")
@click.option("--overwrite", is_flag=True, help="Replace an existing run, or --save-rig file.")
@click.option("--within", type=FILE, help="An earlier run or its picture, to measure a --box of.")
@click.option(
    "--box", metavar="ROWS,COLS", help="A part of it to measure more finely, as 8:24,32:48."
)
@click.pass_context
def command(ctx: click.Context, output: Path, resume: bool, overwrite: bool, **flags: Any) -> None:
    """Record a measurement. Ctrl+C stops early and keeps what was measured."""
    if resume and overwrite:
        raise SpiError("Give either --resume or --overwrite, but not both.")
    file, typed = RunFile(output), given(ctx, describe(Plan))
    # The same command line with --resume also recovers from a kill before the first reading.
    earlier = file.earlier() if resume and (file.exists() or "size" not in typed) else None
    if earlier is None and not overwrite:
        file.require_free()
    box, known = _box(flags["within"], flags["box"], typed)
    settings = rig_settings(ctx, (earlier and earlier.settings) or known or RigSettings())
    inputs = settings.scene, flags["rig"], flags["within"]
    protect_inputs(map(Path, filter(None, inputs)), [file.path])
    if (saved := flags["save_rig"]) and not earlier:
        if saved.suffix.lower() != ".json":
            raise SpiError(f"The name of a rig file must end in .json, unlike {saved.name!r}.")
        if saved.exists() and not overwrite:
            raise SpiError(f"{saved.name} exists already; choose another name, or add --overwrite.")
    limits = {name: typed.pop(name) for name in LIMITS if earlier and name in typed}
    plan = replace(earlier.plan, **typed).extended(**limits) if earlier else Plan(**typed)
    plan = box.plan(plan) if box else plan
    if box and given(ctx, describe(Placement)).keys() - {"dither"}:
        raise SpiError("A box has its own scale and shift; leave them out.")
    if earlier:
        if box and box != earlier.box:
            raise SpiError("A run cannot change its box; leave out --box and --within.")
        _require_unchanged(earlier, plan, settings, flags["auto"])
    plan.layout()  # a wrong plan is refused before any device is touched
    with on_signals(signal.default_int_handler), Rig(settings, scene_file(settings)) as rig:
        if earlier:
            acquisition = Acquisition.resume(rig, earlier, **limits, **plan.aims)
        else:
            if box:  # so that the exposure and the white reference are its own
                rig.adjust(box.placement(rig))
            white = _calibrate(rig, plan, flags["auto"], flags["measure_gamma"], flags["white"])
            if saved:
                with file_errors(f"write {saved.name}"):
                    save_rig(saved, replace(rig.settings, placement=settings.placement))
            acquisition = Acquisition(rig, plan, output, overwrite=overwrite, white=white, box=box)
        measurement = _run(acquisition)
    if not acquisition.complete:
        click.echo("Add --resume to finish it.")
        raise click.exceptions.Exit(130)
    if not measurement.doubts and (decibels := expected_db(acquisition)) is not None:
        click.echo(f"The expected PSNR is {decibels:.1f} dB.")
    if measurement.doubts:  # the summary has named them
        raise click.exceptions.Exit(DOUBTFUL)


def _box(
    within: Path | None, text: str | None, typed: dict[str, Any]
) -> tuple[Box | None, RigSettings | None]:
    """Return the box, and the rig that the overview was recorded with, as far as it says."""
    if within is None and text is None:
        return None, None
    if within is None or text is None:
        raise SpiError("Give --box and --within together.")
    if not (found := _BOX.fullmatch(text)):
        raise SpiError(f"Write the box as its rows and columns, such as 8:24,32:48, not {text!r}.")
    if not isinstance(overview := dispatch.read(within), Measurement | Picture):
        raise SpiError(f"{within.name} holds neither a run nor its picture.")
    top, bottom, left, right = map(float, found.groups())
    box = Box.within(overview, (top, left, bottom, right), Plan(**typed))
    return box, recorded_rig(overview.metadata)


command.params += (flag(one, "Patterns") for one in describe(Plan))
command.params += rig_flags()


def _require_unchanged(earlier: EarlierRun, plan: Plan, settings: RigSettings, auto: bool) -> None:
    earlier.require_same_patterns(plan)
    then = earlier.settings or settings
    if settings.placement != then.placement and not earlier.box:  # a rig file has the overview's
        raise SpiError(
            "A run cannot change its scale, shift or dithering; leave them out to resume it."
        )
    # The detector may have rounded the exposure that was asked for.
    if not auto and abs(settings.timing.exposure_ms / then.timing.exposure_ms - 1) > 0.05:
        raise SpiError(
            f"The run keeps its exposure of {then.timing.exposure_ms:g} ms; leave it out."
        )


def _calibrate(
    rig: Rig, plan: Plan, auto: bool, grey: bool, white: bool
) -> calibration.Reference | None:
    reference = None
    if white:
        click.confirm("Is the white target in place?", default=True, abort=True)
    if auto:
        if rig.detector.exposure_limits_ms:
            click.echo(f"Exposure: {calibration.find_exposure(rig, plan.shape):g} ms")
        click.echo(f"Settling time: {calibration.find_settling(rig, plan.patterns()):g} ms")
    if grey:
        click.echo(f"Gamma: about {gamma.exponent(calibration.measure_gamma(rig, plan.shape)):.2f}")
    if white:
        reference = calibration.take_white(rig, plan.shape, colour=bool(plan.bayer))
        click.confirm("Is the sample in place?", default=True, abort=True)
    return reference


def _run(run: Acquisition) -> Measurement:
    rig, (rows, cols), told = run.rig, run.plan.shape, ""
    click.echo(
        f"Measuring {rows}×{cols} pixels with the {rig.modulator.title} and the "
        f"{rig.detector.title}. {outlook(run.plan, rig.settings)}"
        + f" {run.done} {run.unit}s are done already."
        * bool(run.done)
    )
    bar = tqdm(initial=run.done, total=run.total, unit=run.unit, leave=False, disable=None)

    def report() -> None:
        nonlocal told
        if run.planner.choice != told:
            bar.write(told := run.planner.choice)
        bar.total = run.total  # which follows the pace, if a time ends the run
        bar.update(run.done - bar.n)

    with bar, on_signals(lambda *_: rig.stop.set()):
        measurement = run.run(report)
    click.echo(run.summary().replace(f" {told}", "") if told else run.summary())
    return measurement
