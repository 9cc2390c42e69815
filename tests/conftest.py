import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real captures and instrument files, which is not part of the repository."""
    folder = os.environ.get("NAPARI_SPI_TEST_DATA")
    if not folder:
        pytest.skip("NAPARI_SPI_TEST_DATA is not set")
    return Path(folder)
