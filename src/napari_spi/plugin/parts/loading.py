"""Loads what a first picture needs while the user is still reading the widget."""

import threading
from contextlib import suppress
from pkgutil import resolve_name

from napari.utils.transforms import Affine

_lock = threading.Lock()  # two threads within one library may each see it half imported


def load(names: tuple[str, ...] = ()) -> None:
    """Import each "module[:name]", and what napari needs for any layer's thumbnail."""
    with _lock:
        for name in ("scipy.ndimage", *names):
            resolve_name(name)


def load_ahead(names: tuple[str, ...]) -> None:
    """Start to `load` in the background. Call it on the window's thread."""

    def quietly() -> None:
        with suppress(ImportError):  # the job that needs it will say so
            load(names)

    Affine()  # which loads pint's units, and is not safe beside another thread that adds a layer
    threading.Thread(target=quietly, name="napari-spi imports").start()
