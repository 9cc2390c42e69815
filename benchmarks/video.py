"""Measures what the frames of a series gain from each other:  python -m benchmarks.video"""

from dataclasses import replace

import numpy as np

import napari_spi as spi
from benchmarks import clips, unseen
from benchmarks.parts import run_parts
from benchmarks.scenes import psnr
from napari_spi.analysis.significance import SIGMAS_95
from napari_spi.workflows.importing import ImportSettings, import_capture


def scores(clip, noise):
    truth, pairs = clip.mean(axis=1), clips.record(clip, noise, order="star")
    planned = spi.reconstruct(clips.record(clip, noise))
    alone, together = (psnr(spi.reconstruct(pairs, joint=joint), truth) for joint in (False, True))
    inside = np.abs(planned.data - truth) < SIGMAS_95 * planned.uncertainty
    return alone, together - alone, psnr(planned, truth) - alone, 100 * inside.mean()


def video(tuning):
    yield "Clips", "Noise", "Frame by frame", "Together", "Planned", "Its bars cover, %"
    kinds = clips.clips(tuning)
    for noise in ("0.00001", "0.003"):
        for kind, some in kinds.items():
            alone, *gains, covered = np.transpose([scores(clip, float(noise)) for clip in some])
            cells = (f"{one.mean():+z.1f} ({one.min():+z.1f})" for one in gains)
            span = f"{covered.min():.0f}–{covered.max():.0f}"
            yield f"{kind} ({len(some)})", noise, f"{alone.mean():.1f}", *cells, span


def gesture(tuning):
    yield "Frames solved", "rms error"
    folder = unseen.folder("NAPARI_SPI_TEST_DATA") / "real" / "light_sensor"
    indices = str(folder / "gesture_indices.txt")
    settings = ImportSettings(size=32, patterns=indices, encoding="signed")
    run = import_capture(spi.read(folder / "gesture_video.mat"), settings)
    draws = np.random.default_rng(1).random((5, *run.signals.shape))
    for joint in (False, True):
        errors = []
        for held in (draws < 0.1) & ~run.patterns.all_on:
            frames = spi.reconstruct(replace(run, measured=~held), joint=joint)
            misses = spi.simulate(frames, run.patterns).signals - run.signals
            errors.extend(misses[held & (run.noise < 2 * np.median(run.noise))])
        yield "Together" if joint else "One by one", f"{np.sqrt(np.mean(np.square(errors))):.2f}"


if __name__ == "__main__":
    run_parts(__doc__, video, gesture)
