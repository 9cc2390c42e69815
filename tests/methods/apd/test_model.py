import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from diffusers import UNet2DModel

import napari_spi as spi
from napari_spi.methods.builtin.apd.hub import WEIGHTS, ModelFiles
from napari_spi.methods.builtin.apd.model import Model
from napari_spi.methods.builtin.apd.speed import WindowedAttention, WinogradConvolution
from napari_spi.methods.networks.runtime import Randomness
from tests.tiny_model import save_tiny_model


def reconstruct(model):
    measurement = spi.Measurement(spi.Patterns.hadamard(16, 0.25), range(64), judged=True)
    return spi.reconstruct(measurement, "apd", model=str(model), steps=1)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
def test_a_perfect_network_gives_the_clean_image_on_its_own_schedule(prediction, tmp_path):
    schedule = {"beta_schedule": "squaredcos_cap_v2", "num_train_timesteps": 50}
    save_tiny_model(tmp_path, prediction_type=prediction, **schedule)
    model = Model(ModelFiles.of(tmp_path, "tiny"), torch.device("cpu"))
    clean, noise = normal(2, 1, 3, 8, 8)
    times = torch.tensor([model.time(0.3)])
    velocity = model.scheduler.get_velocity(2 * clean - 1, noise, times)
    answer = {"epsilon": noise, "v_prediction": velocity, "sample": 2 * clean - 1}[prediction]

    def network(state, times):
        torch.testing.assert_close(state, model.scheduler.add_noise(2 * clean - 1, noise, times))
        return SimpleNamespace(sample=answer)

    model.unet = network
    assert (len(model.levels), float(model.levels[times])) == (50, pytest.approx(0.3, rel=0.05))
    torch.testing.assert_close(model.denoise(clean + model.levels[times] * noise, times), clean)


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 12, 40), (1, 18, 30), (1, 4, 4)])
def test_winograd_is_the_same_convolution(shape):
    direct = torch.nn.Conv2d(32, 40, 3, padding=1).requires_grad_(False)
    images = normal(shape[0], 32, *shape[1:])
    quick = WinogradConvolution(direct)(images)
    torch.testing.assert_close(quick, direct(images), atol=1e-4, rtol=0)


def test_attention_sees_each_window_alone():
    features = normal(2, 3, 32, 48)
    attended = WindowedAttention(torch.nn.InstanceNorm2d(3))(features)
    window = (..., slice(16, 32), slice(32, 48))
    torch.testing.assert_close(attended[window], torch.nn.InstanceNorm2d(3)(features[window]))


def edit(name, **values):
    def change(folder):
        path = folder / name
        path.write_text(json.dumps(json.loads(path.read_text()) | values))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model folder"),
        (lambda folder: (folder / WEIGHTS).rename(folder / "model.bin"), "can run code"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut short"), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text("{"), "no readable config.json"),
        (lambda folder: (folder / "vqvae").mkdir(), "latent"),
        (edit("config.json", num_class_embeds=10), "unconditional"),
        (edit("config.json", layers_per_block=2), "cannot be loaded|do not match"),
        (edit("scheduler_config.json", beta_schedule=None), "no DDPM noise schedule"),
    ],
)
def test_an_unsuitable_model_is_refused(damage, message, tmp_path):
    damage(Path(save_tiny_model(tmp_path / "model")))
    with pytest.raises(spi.SpiError, match=message):
        reconstruct(tmp_path / "model")


def test_a_folder_may_have_spaces_accents_and_quotes(tmp_path):
    plain, odd = (save_tiny_model(tmp_path / name) for name in ("model", "modèle à moi"))
    assert (reconstruct(f'"{odd}"').data == reconstruct(plain).data).all()


def test_a_network_built_while_a_model_loads_still_gets_its_weights(tmp_path, monkeypatch):
    def weights():
        with Randomness(0):
            return torch.nn.Linear(8, 8).weight

    def build_meanwhile(*args, **keywords):
        meanwhile.append(pool.submit(weights))
        wait(meanwhile, 0.2)
        return build(*args, **keywords)

    files, meanwhile = ModelFiles.of(Path(save_tiny_model(tmp_path)), "tiny"), []
    build = UNet2DModel.from_config
    monkeypatch.setattr(UNet2DModel, "from_config", build_meanwhile)
    with ThreadPoolExecutor(1) as pool:
        Model(files, torch.device("cpu"))
    built = meanwhile[0].result()
    assert torch.equal(built, weights())
