"""The examples in the source's docstrings, and the docstrings of what the manual shows."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import napari_spi as spi

SOURCE = Path(spi.__file__).parent
# Found as text, so that no module loads torch or Qt only to show that it has no example.
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCE.rglob("*.py")
    if re.search(rb"^ *>>> ", path.read_bytes(), re.MULTILINE)
)
REFERENCE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
IN_THE_MANUAL = [
    # The classes under "Options" are shown by their fields' help, and need no example.
    *re.findall(r"^::: (\S+)", REFERENCE.partition("\n## Options")[0], re.MULTILINE),
    "napari_spi.Layout.light",
    "napari_spi.Measurement.from_readings",
    *(
        f"napari_spi.Patterns.{name}"
        for name in ("dct", "fourier", "haar", "hadamard", "random", "s_matrix", "scan")
    ),
    *(f"napari_spi.Patterns.{name}" for name in ("from_array", "of", "to_array")),
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_give_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "spi": spi}
    failed, attempted = doctest.testmod(import_module(module), verbose=False, extraglobs=names)
    assert attempted and not failed


@pytest.mark.parametrize("name", IN_THE_MANUAL)
def test_what_the_manual_shows_is_documented(name):
    documented = resolve_name(name)
    text = inspect.cleandoc(documented.__doc__)
    sections = set(re.findall(r"^(\w+)\n-+$", text, re.MULTILINE))
    assert "Examples" in sections and ">>> " in text
    assert "Parameters" in sections or list(inspect.signature(documented).parameters) == ["self"]
    if not inspect.isclass(documented):
        returns_nothing = inspect.signature(documented).return_annotation is None
        assert returns_nothing or "Returns" in sections


def test_the_reference_shows_every_public_name():
    missing = {name for name in spi.__all__ if f"napari_spi.{name}" not in IN_THE_MANUAL}
    assert missing == {"SpiError", "SpiWarning"}  # which take no arguments of their own
