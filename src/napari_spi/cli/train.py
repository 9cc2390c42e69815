"""`napari-spi train`: one subcommand for each trainer."""

from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from napari_spi.cli.flags import flag, given
from napari_spi.options import describe
from napari_spi.workflows.train.trainers import (
    Job,
    Progress,
    Trainer,
    get_trainer,
    patterns_of,
    trainer_names,
)

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


def _subcommand(trainer: Trainer) -> click.Command:
    options, path = describe(trainer.settings), click.Path(path_type=Path)

    def run(
        scenes: tuple[Path, ...], output: Path | None, patterns: Path | None = None, **_: Any
    ) -> None:
        from napari_spi.io.dispatch import read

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
    parameters = [
        click.Argument(["scenes"], nargs=-1, type=path),
        click.Option(
            ["-o", "--output"],
            type=path,
            required="output" in trainer.needs,
            help=f"The new {target}.{cached}",
        ),
    ]
    if "patterns" in trainer.needs:
        text = "A file with the patterns, or a measurement that was made with them."
        parameters.append(click.Option(["--patterns"], type=path, required=True, help=text))
    return click.Command(
        trainer.name,
        callback=run,
        params=[*parameters, *map(flag, options)],
        help=f"{trainer.summary}\n\nSCENES are pictures, or folders of them.",
        short_help=trainer.summary,
    )


command = click.Group(
    "train",
    [_subcommand(get_trainer(name)) for name in trainer_names()],
    help="Train or fine-tune a prior.",
)
