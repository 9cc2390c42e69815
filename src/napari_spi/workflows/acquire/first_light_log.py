"""The log of a rig test: plain text to send to others, so without names and private paths."""

import getpass
import platform
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_spi.data import Picture
from napari_spi.hardware.registry import ROLES, SIMULATED
from napari_spi.hardware.settings import RigSettings
from napari_spi.installing import name_of
from napari_spi.scenes.catalogue import SCENES
from napari_spi.workflows.acquire.naming import free_path

Status = Literal["ok", "warning", "fault"]

_WIDTH = 100
_SHADES = " .:-=+*#%@"
_PORT = re.compile(r"(ASRL)?/dev/tty\w+(::INSTR)?")
# A path may hold spaces, so it runs to the text's last slash, and on to a clear end.
_PATH = re.compile(
    r"""(?:\b[A-Za-z]:[\\/]|\\\\|(?<![\w/])(?:~|\.\.?)?[\\/](?!dev/tty)(?=\S))"""
    r"""(?:.*[\\/])?.*?(?=['"](?!\w)|[:;,] |\.?$)"""
)
_HOST = re.compile(r"(?<=::)(?:\[.*?]|[^:]+)")
_NETWORK_ADDRESS = re.compile(r"TCPIP\d*::", re.IGNORECASE)


class Finding(NamedTuple):
    """What one step of a rig test found, and what to do about it."""

    step: str
    status: Status
    found: str
    advice: str

    def __str__(self) -> str:
        return f"{self.step}: {self.status}. {self.found} {self.advice}".strip()


def free_log(folder: Path) -> Path:
    """Return the first of rig-test.txt, rig-test-2.txt, … that is not in `folder` yet."""
    return free_path(folder / "rig-test.txt")


def log_text(
    settings: RigSettings,
    shape: tuple[int, int],
    findings: list[Finding],
    summary: str,
    picture: Picture | None,
) -> str:
    """Return the whole log."""
    private = dict(_private_texts(settings))
    cleaned = (one._replace(found=_without(private, one.found)) for one in findings)
    sections = {
        f"napari-spi rig test, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC": [summary],
        "Findings": list(map(str, cleaned)),
        "Picture, bright as @": [] if picture is None else _drawn(picture.data),
        "Settings": [
            f"{name}: {_without(private, str(value))}" for name, value in _listed(settings, shape)
        ],
        "Versions": [platform.platform(), f"Python {platform.python_version()}", _packages()],
    }
    wrapper = textwrap.TextWrapper(_WIDTH, "  ", "      ", break_on_hyphens=False)
    parts = ([title, *map(wrapper.fill, lines), ""] for title, lines in sections.items() if lines)
    return "\n".join(line for part in parts for line in part)


def _drawn(data: np.ndarray) -> list[str]:
    shades = np.interp(data, (data.min(), data.max()), (0, len(_SHADES) - 1)).round().astype(int)
    return ["|" + "".join(2 * _SHADES[shade] for shade in row) + "|" for row in shades]


def _listed(settings: RigSettings, shape: tuple[int, int]) -> Iterator[tuple[str, Any]]:
    for role in ROLES:
        yield role, getattr(settings, role)
        for name, value in getattr(settings, f"{role}_options").items():
            yield f"{role} {name}", value
    if settings.detector == SIMULATED:
        yield "scene", settings.scene if settings.scene in SCENES else "a picture of the user's"
    yield "size", "{}×{}".format(*shape)
    for name, value in (asdict(settings.timing) | asdict(settings.placement)).items():
        yield name, "unset" if value is None else value
    yield "gamma_curve", " ".join(f"{light:.3f}" for light in settings.gamma_curve) or "none"


def _packages() -> str:
    """Return the versions of this package, and of those that it or its device extras need."""
    needs = [line for line in metadata.requires("napari-spi") or () if "test" not in line]
    names = ["napari-spi", "napari", "pyqt5", "pyqt6", "pyside6"]
    found = []
    for name in dict.fromkeys([*names, *map(name_of, needs)]):
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name}=={metadata.version(name)}")
    return " ".join(found)


def _private_texts(settings: RigSettings) -> Iterator[tuple[str, str]]:
    """Yield what a message may quote but the log must not, and what stands in for it."""
    for name, value in (*settings.modulator_options.items(), *settings.detector_options.items()):
        if not (isinstance(value, str) and (text := value.strip(' "'))) or _PORT.fullmatch(text):
            continue
        if _NETWORK_ADDRESS.match(text) and (host := _HOST.search(text)):
            yield host[0], "<host>"
        elif name.startswith("library") or "/" in text or "\\" in text:
            yield text, "<path>"
    with suppress(OSError, KeyError, ImportError, RuntimeError):  # an account may have no name
        yield Path.home().name, "<user>"
        yield getpass.getuser(), "<user>"
    yield platform.node(), "<host>"


def _without(private: dict[str, str], text: str) -> str:
    """Return `text` on one line, without absolute paths and the `private` words."""
    text = _PATH.sub("<path>", " ".join(text.split()))
    for secret in sorted(filter(None, private), key=len, reverse=True):
        whole = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        text = re.sub(whole, private[secret], text, flags=re.IGNORECASE)
    return text
