from itertools import islice

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file, save_file

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.methods.builtin.learned.weights import BUILT_IN
from napari_spi.workflows.train import learned
from napari_spi.workflows.train.soap import Soap
from napari_spi.workflows.train.trainers import Job, get_trainer
from tests.released_weights import released_weights

TRAINER = get_trainer("learned")


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(learned, "_CPU_PIXELS", 4096)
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


def test_other_processes_simulate_the_same_measurements(tmp_path):
    alone, helped = (
        TRAINER.run(Job(output=tmp_path / str(workers)), steps=2, workers=workers, device="cpu")
        for workers in (0, 1)
    )
    first, trained, other = map(load_file, (BUILT_IN, alone, helped))
    assert sum((trained[n] != other[n]).sum() for n in first) < 0.1 * sum(
        (trained[n] != first[n]).sum() for n in first
    )


def test_soap_solves_an_ill_conditioned_problem_that_stalls_adam():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((12, 12)))[0]
    mixing = torch.tensor(rotation * np.geomspace(1, 0.1, 12), dtype=torch.float32)
    errors = []
    for soap in (True, False):
        weight = torch.tensor(
            np.random.default_rng(1).standard_normal((12, 12), np.float32)
        ).requires_grad_()
        optimiser = Soap({"weight": weight}) if soap else torch.optim.Adam([weight], 0.015)
        for step in range(400):
            (weight @ mixing).square().sum().backward()
            optimiser.step(0.03 * (1 - step / 400)) if soap else optimiser.step()
            weight.grad = None
        errors.append(weight.detach().norm())
    assert errors[0] < errors[1] / 5


def test_the_command_adapts_the_weights_to_a_folder(tmp_path, monkeypatch):
    """A network that has seen only a fine grating recovers it better than before."""
    monkeypatch.setattr(learned, "_WARM_UP_STEPS", 1)
    grating = (np.indices((64, 64)).sum(axis=0) // 6 % 2 * 255).astype(np.uint8)
    (tmp_path / "my scenes").mkdir()
    Image.fromarray(grating).save(tmp_path / "my scenes" / "grating.png")
    output = tmp_path / "adapted.safetensors"
    flags = ["-o", str(output), "--steps", "60", "--image-share", "1", "--learning-rate", "0.001"]
    outcome = CliRunner().invoke(main, ["train", "learned", str(tmp_path / "my scenes"), *flags])
    assert outcome.exit_code == 0, outcome.output
    measurement = spi.simulate(grating, spi.Patterns.hadamard(64, 0.25))
    before, after = (
        np.std(spi.reconstruct(measurement, "learned", weights=weights).data - grating)
        for weights in (None, output)
    )
    assert after < 0.8 * before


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
    weights = {name: weight.float() for name, weight in released_weights().items()}
    means = {f"mean.{name}": torch.full_like(w, 1e-3) for name, w in weights.items()}
    squares = {f"square.{n}": torch.full_like(w, 1e-6) for n, w in weights.items() if w.ndim < 4}
    save_file(weights | means | squares | {"step": torch.tensor(250)}, tmp_path / "state")
    job, seen = Job(output=tmp_path / "out"), []
    TRAINER.run(job, seen.append, steps=252, fresh=True, checkpoint=tmp_path / "state")
    assert [round(252 * progress.fraction) for progress in seen] == [251, 252]
    assert load_file(tmp_path / "state")["step"] == 252
    changes = [(load_file(job.output)[name] - w).abs().max() for name, w in weights.items()]
    assert 0 < max(changes) < 1e-3
