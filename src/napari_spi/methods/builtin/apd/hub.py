"""Finds a model in a folder, in Hugging Face's cache, or on its Hub, and checks that it suits.

Only JSON and safetensors files are read.
"""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from huggingface_hub.utils import tqdm

from napari_spi.errors import SpiError
from napari_spi.options import typed_path

WEIGHTS = "diffusion_pytorch_model.safetensors"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_POLL_SECONDS = 0.2

T = TypeVar("T")


@dataclass(frozen=True)
class ModelFiles:
    """A model's name, the folder of its U-Net, and its scheduler's configuration."""

    name: str
    unet: Path
    scheduler: Path

    @classmethod
    def of(cls, folder: Path, name: str) -> Self:
        """Return where the files are, flat or as a pipeline, if they describe a suitable model."""
        unet, scheduler = (
            folder / part if (folder / part).is_dir() else folder for part in ("unet", "scheduler")
        )
        files = cls(name, unet, scheduler / "scheduler_config.json")
        network, schedule = files._read(unet / "config.json"), files._read(files.scheduler)
        if (
            network.get("_class_name") != "UNet2DModel"
            or network.get("in_channels", 3) not in (1, 3)
            or network.get("num_class_embeds")
            or network.get("class_embed_type")
            or any((folder / part).is_dir() for part in ("vae", "vqvae"))
        ):
            raise SpiError(
                f"The model {name} is not an unconditional UNet2DModel of grey or RGB pixels; "
                "latent, text and class-conditioned models cannot be used."
            )
        if not (schedule.get("beta_schedule") or schedule.get("trained_betas")):
            raise SpiError(f"The model {name} has no DDPM noise schedule (beta_schedule).")
        return files

    @property
    def weights(self) -> Path:
        return self.unet / WEIGHTS

    def with_weights(self) -> Self:
        """Return these files, or raise if the weights are not among them."""
        if not self.weights.is_file():
            raise SpiError(
                f"The model {self.name} has no {WEIGHTS}; weights in other formats can run code, "
                "so they are never read."
            )
        return self

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise SpiError(f"The model {self.name} has no readable {path.name}.") from error


def locate(model: str, report: Callable[[float], T]) -> Generator[T, None, ModelFiles]:
    """Return the files of a folder or a Hub name. While fetching, yield `report(part done)`."""
    folder = typed_path(model)
    if model and folder.is_dir():
        return ModelFiles.of(folder, model).with_weights()
    if not _HUB_NAME.fullmatch(model):
        raise SpiError(
            f'There is no model folder "{model}"; give a folder, or a Hub name as owner/model.'
        )
    # A cached model never waits for the network.
    with suppress(LocalEntryNotFoundError, SpiError, ValueError):
        cached = hub.snapshot_download(model, allow_patterns="*.json", local_files_only=True)
        return ModelFiles.of(Path(cached), model).with_weights()
    return (yield from _download(model, report)).with_weights()


def _download(model: str, report: Callable[[float], T]) -> Generator[T, None, ModelFiles]:
    """Fill the cache on another thread, so that the caller can show progress and be cancelled."""
    # A firewall may never answer, and the Hub's client would wait or retry for minutes.
    deadline, fraction = time.monotonic() + constants.HF_HUB_ETAG_TIMEOUT, 0.0
    ended: list[ModelFiles | Exception] = []

    class Bar(tqdm):
        received = 0.0  # counted here, since a bar with no terminal counts nothing

        def update(self, n: float | None = 1) -> Any:
            nonlocal fraction
            self.received += n or 0
            fraction = min(1, self.received / self.total) if self.total else 0
            return super().update(n)

    def fetch() -> None:
        nonlocal deadline
        try:
            hub.model_info(model, revision="main", timeout=constants.HF_HUB_ETAG_TIMEOUT)
            deadline = math.inf
            folder = Path(hub.snapshot_download(model, allow_patterns="*.json"))
            files = ModelFiles.of(folder, model)  # before gigabytes of an unsuitable model arrive
            with suppress(RemoteEntryNotFoundError):  # `with_weights` explains that
                name = files.weights.relative_to(folder).as_posix()
                hub.hf_hub_download(model, name, tqdm_class=Bar)
            ended.append(files)
        except Exception as error:  # the Hub's client passes on whatever its HTTP library raises
            ended.append(error)

    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    thread.join(_POLL_SECONDS)
    while thread.is_alive() and time.monotonic() < deadline:
        yield report(fraction)
        thread.join(_POLL_SECONDS)
    outcome = ended[0] if ended else TimeoutError()
    if isinstance(outcome, ModelFiles):
        return outcome
    if isinstance(outcome, SpiError):
        raise outcome
    raise SpiError(
        f"The model {model} is not on this computer, and could not be downloaded "
        f"({type(outcome).__name__}). Check its name and the network, or run `hf download "
        f"{model} --local-dir FOLDER` on another computer, copy FOLDER here, and give it as "
        "the option model."
    ) from outcome
