"""`napari-spi train`: one subcommand for each trainer."""

from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from napari_spi.cli.flags import PATH, flag, given
from napari_spi.io.dispatch import read
from napari_spi.options import describe
from napari_spi.workflows.train import trainers
from napari_spi.workflows.train.trainers import Job, Progress, Trainer, patterns_of

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


def _subcommand(trainer: Trainer) -> click.Command:
    options = describe(trainer.settings)

    def run(
        scenes: tuple[Path, ...], output: Path | None, patterns: Path | None = None, **_: Any
    ) -> None:
        job = Job(scenes, output, patterns_of(read(patterns)) if patterns else None)
        with tqdm(total=1, bar_format=_BAR, leave=False) as bar:

            def show(progress: Progress) -> None:
                status = "downloading" if progress.loss is None else f"loss {progress.loss:.3g}"
                bar.set_postfix_str(status, refresh=False)
                bar.update(progress.fraction - bar.n)

            result = trainer.run(job, show, **given(click.get_current_context(), options))
        click.echo(f"Wrote {result}")
        click.echo(f'Use it with: --method {trainer.name} --{trainer.option} "{result}"')

    target = "folder" if trainer.folder else "safetensors file"
    cached = "" if "output" in trainer.needs else " Without one, the result goes to the cache."
    about = f"The new {target}.{cached}"
    parameters = [
        click.Argument(["scenes"], nargs=-1, type=PATH),
        click.Option(["-o", "--output"], type=PATH, required=not cached, help=about),
    ]
    if "patterns" in trainer.needs:
        text = "A file with the patterns, or a measurement that was made with them."
        parameters.append(click.Option(["--patterns"], type=PATH, required=True, help=text))
    parameters += map(flag, options)
    text = f"{trainer.summary}\n\nSCENES are pictures, or folders of them."
    return click.Command(trainer.name, None, run, parameters, text, short_help=trainer.summary)


_TRAINERS = map(trainers.get_trainer, trainers.trainer_names())
command = click.Group("train", [*map(_subcommand, _TRAINERS)], help="Train or fine-tune a prior.")
