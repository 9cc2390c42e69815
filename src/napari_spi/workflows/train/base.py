"""What a trainer is. The `train` command and the Train widget both derive from these entries."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.options import Settings
from napari_spi.patterns.patterns import Patterns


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
    """

    scenes: tuple[Path, ...] = ()
    output: Path | None = None
    patterns: Patterns | None = None


@dataclass(frozen=True)
class Progress:
    """The state after one step: the part done, from 0 to 1, and the loss."""

    fraction: float
    loss: float


Training = Generator[Progress, None, Path]


@dataclass(frozen=True)
class Trainer:
    """A registry entry. The module that defines one must import torch only inside `train`.

    Attributes
    ----------
    name, summary
        The method that uses the result, and a sentence on what is trained.
    settings
        Its options, which become flags and form fields.
    train
        A generator function (job, settings). It yields after each step, saves at the very end so
        that closing it early writes nothing, and returns the path that it wrote.
    option
        The option of the method that takes that path.
    needs
        The fields of `Job` that must be given.
    folder
        Whether the result is a folder rather than one safetensors file.
    """

    name: str
    summary: str
    settings: type[Settings]
    train: Callable[[Job, Any], Training]
    option: str = "weights"
    needs: tuple[str, ...] = ()
    folder: bool = False

    def start(self, job: Job, **values: Any) -> Training:
        """Check the job and the options, and return the steps to iterate over."""
        for name in self.needs:
            if not getattr(job, name):
                raise SpiError(f"Choose the {name} before training {self.name}.")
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


def trainer_names() -> list[str]:
    """Return the name of every trainer, without importing any."""
    modules = iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.name != "base"]


def get_trainer(name: str) -> Trainer:
    if name not in trainer_names():
        raise SpiError(f"There is no trainer {name!r}; choose one of {', '.join(trainer_names())}.")
    return import_module(f"{__package__}.{name}").TRAINER
