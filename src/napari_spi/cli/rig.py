"""The flags that describe a rig, for each command that drives one."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from napari_spi.cli.flags import FILE, Flag, flag, given
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.hardware.frames import Placement
from napari_spi.hardware.registry import ROLES, SIMULATED, device_class, devices
from napari_spi.hardware.settings import RigSettings, Timing
from napari_spi.io import dispatch
from napari_spi.options import describe, parse_assignments
from napari_spi.scenes.catalogue import SCENES
from napari_spi.workflows.acquire.run_file import load_rig

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


def rig_flags() -> Iterator[click.Parameter]:
    """Yield the flags that `rig_settings` reads."""
    yield click.Option(
        ["--rig"], type=FILE, help="Rig settings saved by the widget; flags override them."
    )
    yield click.Option(
        ["--simulate"], is_flag=True, help="Use the simulated modulator and detector."
    )
    yield click.Option(
        ["--scene"], help=f"What the simulated rig sees: a file, or {', '.join(SCENES)}."
    )
    for role in ROLES:
        names, about = click.Choice([*devices(role)]), f"An option of the {role}; may be repeated."
        yield Flag([f"--{role}"], "Devices", type=names, help=f"The {role}.")
        yield Flag([f"--{role}-option"], "Devices", multiple=True, metavar="NAME=VALUE", help=about)
    for group in (Timing, Placement):
        yield from (flag(one, group.__name__) for one in describe(group))


def rig_settings(ctx: click.Context, settings: RigSettings) -> RigSettings:
    flags = ctx.params
    settings = load_rig(flags["rig"]) if flags["rig"] else settings
    changes: dict[str, Any] = {
        "timing": replace(settings.timing, **given(ctx, describe(Timing))),
        "placement": replace(settings.placement, **given(ctx, describe(Placement))),
        "scene": flags["scene"] or settings.scene,
    }
    for role in ROLES:
        if flags["simulate"] and flags[role] not in (None, SIMULATED):
            raise SpiError(f"Give either --simulate or --{role}, but not both.")
        name = SIMULATED if flags["simulate"] else flags[role] or getattr(settings, role)
        kept = getattr(settings, f"{role}_options") if name == getattr(settings, role) else {}
        options = describe(device_class(role, name).Options)
        typed = parse_assignments(flags[f"{role}_option"], options)
        changes |= {role: name, f"{role}_options": kept | typed}
    if changes["modulator"] != settings.modulator:
        changes["gamma_curve"] = []
    return replace(settings, **changes)


def scene_file(settings: RigSettings) -> Picture | None:
    if settings.detector != SIMULATED or settings.scene in SCENES:
        return None
    if not Path(settings.scene).exists():
        raise SpiError(f"The scene {settings.scene!r} is no file, nor one of {', '.join(SCENES)}.")
    if not isinstance(scene := dispatch.read(settings.scene), Picture):
        raise SpiError(f"The scene {settings.scene} is not an image or a cube.")
    return scene


@contextmanager
def on_signals(handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Handle Ctrl+C, a closed terminal and a polite kill, so that the rig is left in order."""
    numbers = [getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so.
    numbers = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
