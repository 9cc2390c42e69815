import pytest

from napari_spi.hardware.simulated import Bench
from tests.hardware.drivers.fake_dmd import FakeAlp, light_of


@pytest.fixture
def fake_dmd(monkeypatch):
    """Put a DMD in front of a scene; its `bench` is for a fake detector to look at."""
    return lambda scene, **more: FakeAlp(Bench(scene), light_of(scene), **more).install(monkeypatch)
