"""Finds a model in a folder or on the Hugging Face Hub. Only JSON and safetensors are read."""

import json
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils import tqdm, validate_repo_id

from napari_spi.errors import SpiError

WEIGHTS = "diffusion_pytorch_model.safetensors"
_POLL_SECONDS = 0.2

T = TypeVar("T")


@dataclass(frozen=True)
class ModelFiles:
    """The folder of a U-Net's configuration and weights, and its scheduler's configuration."""

    unet: Path
    scheduler: Path

    @property
    def weights(self) -> Path:
        return self.unet / WEIGHTS


def locate(model: str, report: Callable[[float], T]) -> Generator[T, None, ModelFiles]:
    """Return the files of a folder or a Hub name. While fetching, yield `report(part done)`."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _with_weights(_described(folder, model), model)
    try:
        validate_repo_id(model)
    except HFValidationError:
        raise SpiError(f"There is no model folder {model}.") from None
    with suppress(LocalEntryNotFoundError, SpiError):  # a cached model never waits for the network
        return _with_weights(_described(_configurations(model, offline=True), model), model)
    download = _Download(model)
    download.start()
    while not wait([download.outcome], _POLL_SECONDS).done:
        yield report(download.fraction)
    return _with_weights(download.outcome.result(), model)


class _Download(threading.Thread):
    """Runs beside its caller, which can thus show progress and be cancelled."""

    def __init__(self, model: str) -> None:
        super().__init__(daemon=True)
        self._model = model
        self.fraction = 0.0
        self.outcome: Future[ModelFiles] = Future()

    def run(self) -> None:
        try:
            self.outcome.set_result(self._fetch())
        except SpiError as error:
            self.outcome.set_exception(error)
        except Exception as error:  # the Hub's client passes on whatever its HTTP library raises
            refusal = SpiError(
                f"The model {self._model} is neither a folder nor cached, and it could not be "
                f"downloaded ({type(error).__name__}). Check its name, or run `hf download "
                f"{self._model} --local-dir FOLDER` on a computer with a network, copy FOLDER "
                "here, and give it as the option model."
            )
            refusal.__cause__ = error
            self.outcome.set_exception(refusal)

    def _fetch(self) -> ModelFiles:
        download = self

        class Bar(tqdm):
            received = 0.0  # counted here, since a bar with no terminal counts nothing

            def update(self, n: float | None = 1) -> Any:
                self.received += n or 0
                download.fraction = min(1, self.received / self.total) if self.total else 0
                return super().update(n)

        folder = _configurations(self._model, offline=False)
        files = _described(folder, self._model)  # before gigabytes of an unsuitable model arrive
        name = files.weights.relative_to(folder).as_posix()
        try:
            huggingface_hub.hf_hub_download(self._model, name, tqdm_class=Bar)
        except EntryNotFoundError as error:
            if isinstance(error, LocalEntryNotFoundError):
                raise
        return files


def _configurations(model: str, offline: bool) -> Path:
    return Path(
        huggingface_hub.snapshot_download(model, allow_patterns="*.json", local_files_only=offline)
    )


def _described(folder: Path, model: str) -> ModelFiles:
    """Return where the files are, flat or as a pipeline, if they describe a suitable model."""
    unet, scheduler = (
        folder / part if (folder / part).is_dir() else folder for part in ("unet", "scheduler")
    )
    files = ModelFiles(unet, scheduler / "scheduler_config.json")
    network, schedule = (_read(path, model) for path in (unet / "config.json", files.scheduler))
    if (
        network.get("_class_name") != "UNet2DModel"
        or network.get("in_channels", 3) not in (1, 3)
        or network.get("num_class_embeds")
        or network.get("class_embed_type")
        or any((folder / part).is_dir() for part in ("vae", "vqvae"))
    ):
        raise SpiError(
            f"The model {model} is not an unconditional UNet2DModel of grey or RGB pixels; "
            "latent, text and class-conditioned models cannot be used."
        )
    if not (schedule.get("beta_schedule") or schedule.get("trained_betas")):
        raise SpiError(f"The model {model} has no DDPM noise schedule (beta_schedule).")
    return files


def _with_weights(files: ModelFiles, model: str) -> ModelFiles:
    if not files.weights.is_file():
        raise SpiError(
            f"The model {model} has no {WEIGHTS}; weights in other formats can run code, "
            "so they are never read."
        )
    return files


def _read(path: Path, model: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise SpiError(f"The model {model} has no readable {path.name}.") from error
