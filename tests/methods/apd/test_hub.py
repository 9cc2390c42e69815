import threading
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

import napari_spi as spi
from napari_spi.methods.builtin.apd.hub import WEIGHTS, locate
from tests.tiny_model import save_tiny_model

BY_HAND = "hf download lab/model --local-dir FOLDER"


@pytest.fixture(autouse=True)
def offline_with_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_offline_with_no_copy_says_how_to_supply_a_folder():
    with pytest.raises(spi.SpiError, match=f"Offline.*{BY_HAND}"):
        list(locate("lab/model", float))


def test_a_hub_that_never_answers_is_given_up(monkeypatch):
    def stall(*args, **keywords):
        over.wait(30)
        raise ConnectionError

    over = threading.Event()
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.01)
    monkeypatch.setattr(huggingface_hub, "model_info", stall)
    with pytest.raises(spi.SpiError, match=f"TimeoutError.*{BY_HAND}"):
        list(locate("lab/model", float))
    over.set()


@pytest.mark.parametrize("model", ["", "cifar", r"D:\models\cifar", "mes modèles/cifar"])
def test_a_missing_folder_is_not_looked_for_on_the_hub(model):
    with pytest.raises(spi.SpiError, match="no model folder"):
        next(locate(model, float))


def test_the_first_download_shows_progress_and_the_second_is_skipped(tmp_path, monkeypatch):
    weights = Path(save_tiny_model(tmp_path, pipeline=True), "unet", WEIGHTS)
    remote, seen = weights.rename(tmp_path / "remote"), threading.Event()

    def download(model, name, tqdm_class):
        tqdm_class(total=10, disable=True).update(4)
        seen.wait(30)
        remote.rename(tmp_path / name)

    monkeypatch.setattr(huggingface_hub, "model_info", lambda *args, **keywords: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *args, **keywords: tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for fraction in locate("lab/model", float):
        if fraction == 0.4:
            seen.set()
    assert seen.is_set()
    assert weights.exists()
    assert list(locate("lab/model", float)) == []
