"""Trains `pidl` for one pattern set, ahead of its first reconstruction."""

from napari_spi.methods.builtin.pidl import PidlTraining
from napari_spi.workflows.train.base import Job, Progress, Trainer, Training


def train(job: Job, settings: PidlTraining) -> Training:
    from napari_spi.methods.builtin.pidl import network, training

    assert job.patterns is not None
    images = job.images()
    output = job.output or training.cache_path(job.patterns, images, settings)
    untrained = network.Network(job.patterns, settings.seed)
    for fraction, loss in training.train(untrained, images, settings, output):
        yield Progress(fraction, loss)
    return output


TRAINER = Trainer(
    "pidl",
    "Train a network for one pattern set, on generated scenes or your own pictures.",
    PidlTraining,
    train,
    needs=("patterns",),
)
