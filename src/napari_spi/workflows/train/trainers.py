"""The trainers, from which the `train` command and the Train widget both derive."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_spi.data import Measurement, Picture
from napari_spi.errors import SpiError, check_known, file_errors
from napari_spi.io.atomic import atomic_path
from napari_spi.io.dispatch import read
from napari_spi.methods.builtin.apd import ApdTraining
from napari_spi.methods.builtin.pidl import PidlTraining
from napari_spi.methods.networks import DeviceSettings
from napari_spi.methods.run import reconstruct
from napari_spi.options import option
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.training import image_paths


@dataclass(frozen=True)
class Job:
    """What to train on, and where the result goes."""

    scenes: tuple[Path, ...] = ()  # pictures, or folders of them; empty for generated scenes
    output: Path | None = None  # None for the trainer's place in the user's cache
    patterns: Patterns | None = None  # for a trainer that is tied to one set
    pictures: tuple[Picture, ...] = ()  # further scenes, already in memory

    def images(self) -> list[Path]:
        """Return the files among `scenes`, and the images in its folders."""
        found = (image_paths(path) if path.is_dir() else [path] for path in self.scenes)
        return [image for images in found for image in images]


@dataclass(frozen=True)
class Progress:
    """The state after one step: the part done, from 0 to 1, and the loss unless downloading."""

    fraction: float
    loss: float | None = None


Training = Generator[Progress, None, Path]


@dataclass(frozen=True)
class Trainer:
    """A registry entry. Only `train` may import torch.

    `train` yields after each step, saves at the very end so that closing it early writes nothing,
    and returns the path that it wrote.
    """

    name: str  # of the method that uses the result
    summary: str
    settings: type[Any]  # a `Settings` class, whose options become flags and form fields
    train: Callable[[Job, Any], Training]
    option: str = "weights"  # the option of the method that takes the result's path
    needs: tuple[str, ...] = ()  # the fields of `Job` that must be given
    folder: bool = False  # whether the result is a folder rather than one safetensors file
    pictures: bool = False  # whether it takes `Job.pictures`, such as layers

    def start(self, job: Job, **values: Any) -> Training:
        """Check the job and the options, and return the steps to iterate over."""
        for name in self.needs:
            if not getattr(job, name):
                raise SpiError(f"Choose the {name} before training {self.name}.")
        for path in job.scenes:
            if not path.exists():
                raise SpiError(f"There is no file or folder {path}.")
        if job.output:
            if job.output.exists():
                raise SpiError(
                    f"{job.output} exists already; choose another name, or delete it first."
                )
            # Fail now, not after the training. On Windows, tempfile would retry for hours.
            with file_errors(f"write {job.output}"):
                job.output.touch(exist_ok=False)
                job.output.unlink()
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


def patterns_of(content: object) -> Patterns:
    """Return the patterns themselves, or those of a measurement."""
    if isinstance(content, Measurement):
        return content.patterns
    if not isinstance(content, Patterns):
        raise SpiError(f"Training needs patterns or a measurement, not {type(content).__name__}.")
    return content


def _train_apd(job: Job, settings: ApdTraining) -> Training:
    from safetensors import SafetensorError

    from napari_spi.methods.builtin.apd import hub, model
    from napari_spi.methods.networks.runtime import choose_device

    assert job.output is not None
    images = model.training_images([*job.pictures, *map(_scene, job.images())])
    found = yield from hub.locate(settings.model, Progress)
    prior = model.Model(found, choose_device(settings.device))
    for step, loss in enumerate(model.finetune(prior, images, settings), start=1):
        yield Progress(step / settings.steps, loss)
    with (
        file_errors(f"write {job.output}", SafetensorError),
        atomic_path(job.output, overwrite=False) as partial,
    ):
        prior.save(partial)
    return job.output


def _scene(path: Path) -> Picture:
    content = read(path)
    if isinstance(content, Measurement) and content.patterns.rate >= 1:
        return reconstruct(content, "pinv")
    if not isinstance(content, Picture):
        raise SpiError(f"{path.name} holds neither a picture nor a fully sampled measurement.")
    return content


_APD = Trainer(
    "apd",
    "Fine-tune the diffusion model on one or two fully sampled scenes of a new kind of sample.",
    ApdTraining,
    _train_apd,
    option="model",
    needs=("output",),
    folder=True,
    pictures=True,
)


@dataclass(frozen=True, kw_only=True)
class LearnedTraining(DeviceSettings):
    steps: int = option(
        2000, "Number of steps; each takes about 0.25 s on one core.", low=1, high=10**8, main=True
    )
    image_share: float = option(
        0.5,
        "Share of the scenes that is cropped from your images; the rest is generated.",
        low=0,
        high=1,
        main=True,
    )
    fresh: bool = option(False, "Start from random weights instead of trained ones.")
    weights: str | None = option(None, "The weights to start from.", unset="built in")
    checkpoint: str | None = option(
        None, "A file that keeps the state of the run. If it exists, the run resumes.", unset="none"
    )
    learning_rate: float = option(0.0005, "The largest learning rate.", low=1e-6, high=0.1)
    batch_pixels: int | None = option(
        None, "Pixels in a step; automatic is 12,288, or 98,304 on a GPU.", low=1024, high=2**24
    )
    workers: int | None = option(
        None,
        "Processes that simulate measurements; automatic is all spare cores on a GPU.",
        low=0,
        high=256,
    )


def _train_learned(job: Job, settings: LearnedTraining) -> Training:
    from napari_spi.workflows.train import learned

    return learned.train(job, settings)


_LEARNED = Trainer(
    "learned",
    "Train the learned prior further, adapt it to your own images, or rebuild it from a seed.",
    LearnedTraining,
    _train_learned,
    needs=("output",),
)


def _train_pidl(job: Job, settings: PidlTraining) -> Training:
    from napari_spi.methods.builtin.pidl import solver

    assert job.patterns is not None
    images = job.images()
    output = job.output or solver.cache_path(job.patterns, images, settings)
    untrained = solver.Network(job.patterns, settings.seed)
    with file_errors(f"write {output}"), atomic_path(output, overwrite=not job.output) as partial:
        for fraction, loss in solver.train(untrained, images, settings, partial):
            yield Progress(fraction, loss)
    return output


_PIDL = Trainer(
    "pidl",
    "Train a network for one pattern set, on generated scenes or your own pictures.",
    PidlTraining,
    _train_pidl,
    needs=("patterns",),
)
_TRAINERS = {trainer.name: trainer for trainer in (_APD, _LEARNED, _PIDL)}


def trainer_names() -> list[str]:
    return list(_TRAINERS)


def get_trainer(name: str) -> Trainer:
    check_known("trainer", name, _TRAINERS)
    return _TRAINERS[name]
