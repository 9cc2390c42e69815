"""Every method by name: the built-in ones, and those of other packages."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from napari_spi.errors import SpiError, check_known
from napari_spi.methods import builtin
from napari_spi.methods.base import Method
from napari_spi.options import Option, describe

DEFAULT_METHOD = "learned"
ENTRY_POINT_GROUP = "napari_spi.methods"
_BUILT_IN = [module.name for module in iter_modules(builtin.__path__)]


def method_names() -> list[str]:
    """Return the name of every method, without importing any."""
    return [*_BUILT_IN, *sorted(_other_methods().keys() - _BUILT_IN)]


def get_method(name: str | None = None) -> Method:
    """Return the method called `name`, or the default one."""
    name = name or DEFAULT_METHOD
    if name in _BUILT_IN:
        return import_module(f"{builtin.__name__}.{name}").METHOD
    others = _other_methods()
    check_known("method", name, dict.fromkeys([*_BUILT_IN, *sorted(others)]))
    try:
        method = others[name].load()
    except Exception as error:  # another package's import can fail in any way
        raise SpiError(f"The method {name!r} failed to load: {error}") from error
    if not isinstance(method, Method):
        raise SpiError(f"The entry point {others[name].value} of {name!r} is not a Method.")
    return method


def options_of(method: str) -> tuple[Option, ...]:
    return describe(get_method(method).options)


def _other_methods() -> dict[str, Any]:
    from importlib.metadata import entry_points  # slow to load, and no built-in method needs it

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
