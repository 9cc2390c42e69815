"""Presets of `napari-spi compare`: one torch-free module each, which defines a `STUDY`."""

from importlib import import_module
from pkgutil import iter_modules

from napari_spi.errors import SpiError
from napari_spi.workflows.compare.study import Study


def study_names() -> list[str]:
    return [module.name for module in iter_modules(__path__)]


def get_study(name: str) -> Study:
    if name not in study_names():
        raise SpiError(f"There is no preset {name!r}; choose one of {', '.join(study_names())}.")
    return import_module(f"{__name__}.{name}").STUDY
