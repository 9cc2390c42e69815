"""Fine-tunes the diffusion model of `apd`, into a folder that its option `model` takes."""

from pathlib import Path
from tempfile import TemporaryDirectory

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError, file_errors
from napari_spi.io.dispatch import read
from napari_spi.methods.builtin.apd import ApdTraining
from napari_spi.methods.run import reconstruct
from napari_spi.workflows.train.base import Job, Progress, Trainer, Training


def train(job: Job, settings: ApdTraining) -> Training:
    from safetensors import SafetensorError

    from napari_spi.methods.builtin.apd import finetune, hub, model
    from napari_spi.methods.networks.device import choose_device

    assert job.output is not None
    images = finetune.training_images([*job.pictures, *map(_scene, job.images())])
    found = yield from hub.locate(settings.model, Progress)
    prior = model.Model(found, choose_device(settings.device))
    for step, loss in enumerate(finetune.finetune(prior, images, settings), start=1):
        yield Progress(step / settings.steps, loss)
    with (
        file_errors(f"write {job.output}", SafetensorError),
        TemporaryDirectory(dir=job.output.parent, prefix=".") as partial,
    ):
        prior.save(Path(partial, "model"))
        return Path(partial, "model").rename(job.output)


def _scene(path: Path) -> Picture:
    content = read(path)
    if isinstance(content, Measurement) and content.patterns.rate >= 1:
        return reconstruct(content, "pinv")
    if not isinstance(content, Picture):
        raise SpiError(f"{path.name} holds neither a picture nor a fully sampled measurement.")
    return content


TRAINER = Trainer(
    "apd",
    "Fine-tune the diffusion model on one or two fully sampled scenes of a new kind of sample.",
    ApdTraining,
    train,
    option="model",
    needs=("output",),
    folder=True,
    pictures=True,
)
