"""What a trainer is. The `train` command and the Train widget both derive from these entries."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError, check_known, file_errors
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.training.folder import image_paths


@dataclass(frozen=True)
class Job:
    """What to train on, and where the result goes.

    Attributes
    ----------
    scenes
        The user's pictures: files, or folders of them. Empty stands for generated scenes.
    output
        Where to write. None stands for the trainer's place in the user's cache.
    patterns
        The pattern set, for a trainer that is tied to one.
    pictures
        Further scenes, already in memory, for a trainer that takes them.
    """

    scenes: tuple[Path, ...] = ()
    output: Path | None = None
    patterns: Patterns | None = None
    pictures: tuple[Picture, ...] = ()

    def images(self) -> list[Path]:
        """Return the files among `scenes`, and the images in its folders."""
        return [
            image
            for path in self.scenes
            for image in (image_paths(path) if path.is_dir() else [path])
        ]


@dataclass(frozen=True)
class Progress:
    """The state after one step: the part done, from 0 to 1, and the loss unless downloading."""

    fraction: float
    loss: float | None = None


Training = Generator[Progress, None, Path]


@dataclass(frozen=True)
class Trainer:
    """A registry entry. The module that defines one must import torch only inside `train`.

    Attributes
    ----------
    name, summary
        The method that uses the result, and a sentence on what is trained.
    settings
        Its `Settings` class, whose options become flags and form fields.
    train
        A generator function (job, settings). It yields after each step, saves at the very end so
        that closing it early writes nothing, and returns the path that it wrote.
    option
        The option of the method that takes that path.
    needs
        The fields of `Job` that must be given.
    folder
        Whether the result is a folder rather than one safetensors file.
    pictures
        Whether it takes `Job.pictures`, such as layers.
    """

    name: str
    summary: str
    settings: type[Any]
    train: Callable[[Job, Any], Training]
    option: str = "weights"
    needs: tuple[str, ...] = ()
    folder: bool = False
    pictures: bool = False

    def start(self, job: Job, **values: Any) -> Training:
        """Check the job and the options, and return the steps to iterate over."""
        for name in self.needs:
            if not getattr(job, name):
                raise SpiError(f"Choose the {name} before training {self.name}.")
        for path in job.scenes:
            if not path.exists():
                raise SpiError(f"There is no file or folder {path}.")
        if job.output:
            _check_output(job.output)
        return self.train(job, self.settings.from_values(values))

    def run(
        self, job: Job, watch: Callable[[Progress], object] = lambda progress: None, **values: Any
    ) -> Path:
        """Train to the end, showing each step to `watch`, and return the path of the result."""
        steps = self.start(job, **values)
        while True:
            try:
                watch(next(steps))
            except StopIteration as end:
                return end.value


def _check_output(output: Path) -> None:
    """Refuse now what could otherwise fail, or destroy a model, only after the training."""
    if output.exists():
        raise SpiError(f"{output} exists already; choose another name, or delete it first.")
    # On Windows, tempfile would retry for hours in a folder that it may not write to.
    with file_errors(f"write {output}"):
        output.touch(exist_ok=False)
        output.unlink()


def patterns_of(content: object) -> Patterns:
    """Return the patterns themselves, or those of a measurement."""
    if isinstance(content, Measurement):
        return content.patterns
    if not isinstance(content, Patterns):
        raise SpiError(f"Training needs patterns or a measurement, not {type(content).__name__}.")
    return content


def trainer_names() -> list[str]:
    """Return the name of every trainer, without importing any."""
    modules = iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.name != "base"]


def get_trainer(name: str) -> Trainer:
    check_known("trainer", name, trainer_names())
    return import_module(f"{__package__}.{name}").TRAINER
