"""The diffusion study, with its training and its times: `python -m benchmarks.apd FOLDER`.

It resumes from what FOLDER holds. Grids can be named after it, among them `finetuning`.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from skimage import data

import napari_spi as spi
from napari_spi.data.pictures import Picture
from napari_spi.workflows.compare.engine import in_order, run_cases
from napari_spi.workflows.compare.figures import open_store, write_report
from napari_spi.workflows.compare.presets import PRESETS
from napari_spi.workflows.compare.study import Grid, Variant, list_cases
from napari_spi.workflows.compare.tables import group_by, mean_score
from napari_spi.workflows.train.trainers import Job, get_trainer

PAGE = data.page() / 255  # the left half is for training, the right half for testing


def finetuning_grid(model):
    crops = {
        f"page {top},{left}": Picture(PAGE[top : top + 64, left : left + 64])
        for top in (0, 63, 127)
        for left in (200, 280)
    }
    tuned = Variant("apd, fine-tuned", "apd", {"model": str(model)})
    variants = [Variant("tv", "tv"), Variant("apd", "apd"), tuned]
    fixed = {"order": "circular", "rate": 0.25, "data_range": 1}
    return Grid("finetuning", crops, variants, fixed=fixed)


def timed(what, work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"{what}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")


def prepare(cases, model):
    """Train and load first, so that the rows time reconstruction alone."""
    if any(case.grid == "finetuning" for case in cases) and not model.exists():
        job = Job(output=model, pictures=(Picture(PAGE[:, :192]),))
        timed("Fine-tuning apd", lambda: get_trainer("apd").run(job))
    for settings in dict.fromkeys(case.settings for case in cases if case.method == "pidl"):
        dark = spi.Measurement(patterns := settings.patterns(), [0] * len(patterns))
        timed(f"Training pidl for {patterns}", lambda dark=dark: spi.reconstruct(dark, "pidl"))
    warm_up = spi.simulate(PAGE[:64, :64], spi.Patterns.hadamard(64, 0.1))
    timed("Loading apd", lambda: spi.reconstruct(warm_up, "apd", steps=1))


def show(rows):
    groups = group_by(rows, lambda row: (row.case.grid, str(row.case.values), row.case.label))
    for (grid, values, label), members in groups.items():
        psnr, ssim, wall, cpu = (
            mean_score(members, name) or 0 for name in ("psnr", "ssim", "seconds", "cpu_seconds")
        )
        print(f"{grid:13}{values:29}{label:27}{psnr:6.2f} dB {ssim:6.3f}", end="")
        print(f"{wall:7.2f} s {cpu:7.2f} s of CPU", *{row.error for row in members})


def main(folder, *grids):
    folder = Path(folder)
    store, model = open_store(folder), folder / "text-model"
    study = replace(PRESETS["apd"], grids=[*PRESETS["apd"].grids, finetuning_grid(model)])
    cases = list_cases(study.only(grids=grids))
    prepare(cases, model)
    rows = in_order(list(run_cases(cases, store=store)), cases)
    write_report(folder, rows)
    show(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
