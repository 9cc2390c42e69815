import pytest

import napari_spi as spi


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as the content of a file."""

    def read(content, name="file.dat"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return spi.read(path)

    return read
