"""Rig settings as a JSON file."""

import json
from pathlib import Path

import platformdirs

from napari_spi.errors import SpiError
from napari_spi.hardware.settings import RigSettings
from napari_spi.io.atomic import atomic_path


def remembered_path() -> Path:
    """Where the widget keeps the settings that it last connected with."""
    return platformdirs.user_config_path("napari-spi", appauthor=False) / "rig.json"


def save_rig(path: Path, settings: RigSettings) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(settings.to_values(), indent=2) + "\n", "utf-8")


def load_rig(path: Path) -> RigSettings:
    try:
        return RigSettings.from_values(json.loads(path.read_bytes()))
    except (SpiError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SpiError(f"Cannot read the rig settings in {path.name}: {cause}") from error
