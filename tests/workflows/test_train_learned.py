from itertools import islice

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file, save_file

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.methods.builtin.learned.network import BUILT_IN
from napari_spi.workflows.train import learned
from napari_spi.workflows.train.trainers import Job, get_trainer

TRAINER = get_trainer("learned")


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(learned, "_GROUPS", 1)
    monkeypatch.setattr(learned, "CHECKPOINT_EVERY", 2)


def same(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[n], second[n]) for n in first)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    options = {"steps": 5, "fresh": True, "seed": 3, "device": "cpu", "learning_rate": 0.02}
    unbroken = TRAINER.run(Job(output=tmp_path / "unbroken"), **options)
    other = TRAINER.run(Job(output=tmp_path / "other"), **options | {"seed": 4})

    job, options["checkpoint"] = Job(output=tmp_path / "resumed"), tmp_path / "state"
    steps = TRAINER.start(job, **options)
    list(islice(steps, 3))
    steps.close()
    assert not job.output.exists()
    seen = []
    assert same(TRAINER.run(job, seen.append, **options), unbroken)
    assert [progress.fraction for progress in seen] == [0.6, 0.8, 1.0]
    assert not same(other, unbroken)


def test_the_command_adapts_the_weights_to_a_folder(tmp_path, monkeypatch):
    """A network that has seen only a fine grating recovers it better than before."""
    monkeypatch.setattr(learned, "_WARM_UP_STEPS", 1)
    grating = (np.indices((64, 64)).sum(axis=0) // 6 % 2 * 255).astype(np.uint8)
    (tmp_path / "my scenes").mkdir()
    Image.fromarray(grating).save(tmp_path / "my scenes" / "grating.png")
    output = tmp_path / "adapted.safetensors"
    flags = ["-o", str(output), "--steps", "25", "--image-share", "1", "--learning-rate", "0.001"]
    outcome = CliRunner().invoke(main, ["train", "learned", str(tmp_path / "my scenes"), *flags])
    assert outcome.exit_code == 0, outcome.output
    measurement = spi.simulate(grating, spi.Patterns.hadamard(64, 0.25))
    before, after = (
        np.std(spi.reconstruct(measurement, "learned", weights=weights).data - grating)
        for weights in (None, output)
    )
    assert after < 0.9 * before


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    job = Job(output=tmp_path / "out")
    (tmp_path / "notes").write_text("my notes")
    (tmp_path / "weights").write_bytes(BUILT_IN.read_bytes())
    causes = {
        "notes": "cannot be read",
        "weights": "not a checkpoint",
        "notes/state": "Cannot write",
        "out": "different files",
    }
    for name, cause in causes.items():
        with pytest.raises(spi.SpiError, match=cause):
            TRAINER.run(job, steps=2, checkpoint=tmp_path / name)
    assert (tmp_path / "notes").read_text() == "my notes"
    assert same(tmp_path / "weights", BUILT_IN)


def test_a_checkpoint_of_version_0_1_resumes(tmp_path):
    weights = {name: weight.float() for name, weight in load_file(BUILT_IN).items()}
    means = {f"mean.{name}": torch.full_like(w, 1e-3) for name, w in weights.items()}
    squares = {f"square.{n}": torch.full_like(w, 1e-6) for n, w in weights.items() if w.ndim < 4}
    save_file(weights | means | squares | {"step": torch.tensor(250)}, tmp_path / "state")
    job, seen = Job(output=tmp_path / "out"), []
    TRAINER.run(job, seen.append, steps=252, fresh=True, checkpoint=tmp_path / "state")
    assert [round(252 * progress.fraction) for progress in seen] == [251, 252]
    assert load_file(tmp_path / "state")["step"] == 252
    changes = [(w - weights[name]).abs().max() for name, w in load_file(job.output).items()]
    assert 0 < max(changes) < 1e-3
