"""Small files that declare huge arrays."""

import io
import struct
import tracemalloc
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

import napari_spi as spi
from tests.io.instrument_files import save_hdf5_mat

SIDE = 13_000  # Just under Pillow's own limit.


def tiff(path, **options):
    tifffile.imwrite(path, np.zeros((2, 2), np.float32), metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(SIDE)


def described(path, description):
    tifffile.imwrite(path, np.zeros((2, 2), np.float32), metadata=None, description=description)


def png(path):
    Image.new("RGB", (2, 2)).save(path, "PNG")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", SIDE, SIDE)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def npy_bytes():
    header = {"descr": "<f8", "fortran_order": False, "shape": (SIDE, SIDE)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(64)


def npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("readings.npy", npy_bytes())


def hdf5(path, name="readings"):
    with h5py.File(path, "a") as file:
        file.pop(name, None)
        file.create_dataset(name, (SIDE, SIDE), "f8", chunks=True)


def nested_cell(path):
    inner, outer = np.empty((3, 7), object), np.empty((1, 1), object)
    inner[:], outer[0, 0] = 1.0, inner
    savemat(path, {"readings": outer})
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<2i", 3, 7), struct.pack("<2i", SIDE, SIDE))
    )


def envi(path):
    path.with_suffix(".img").write_bytes(bytes(8))
    path.write_text(f"ENVI\nsamples={SIDE}\nlines={SIDE}\nbands=1\ndata type=5\nbyte order=1\n")


FILES = {
    "plain.tif": tiff,
    "deflated.tif": lambda path: tiff(path, compression="zlib"),
    "tiled.tif": lambda path: tiff(path, tile=(16, 16), compression="zlib"),
    "imagej.tif": lambda path: described(
        path, "ImageJ=1.11a\nimages=900000000\nslices=900000000\n"
    ),
    "shaped.tif": lambda path: described(path, '{"shape": [900000000, 2, 2]}'),
    "a.png": png,
    "a.npy": lambda path: path.write_bytes(npy_bytes()),
    "a.npz": npz,
    "a.h5": hdf5,
    "a.spi": lambda path: (spi.save(path, spi.Readings(np.ones(3))), hdf5(path, "data")),
    "a.hdr": envi,
    "cell.mat": nested_cell,
    "v73.mat": lambda path: (save_hdf5_mat(path, {}), hdf5(path)),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", FILES)
def test_it_is_refused_before_memory_is_taken(tmp_path, name):
    FILES[name](tmp_path / name)
    expected = "declares far more" if name.endswith((".tif", ".png", ".h5", "cell.mat")) else "cut"
    tracemalloc.start()
    try:
        with pytest.raises(spi.SpiError, match=expected):
            spi.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_blank_picture_that_compresses_well_is_read(tmp_path):
    Image.new("1", (5000, 5000)).save(tmp_path / "a.png", optimize=True)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((5000, 5000), np.uint8), compression="zlib")
    for name in ("a.png", "a.tif"):
        assert spi.read(tmp_path / name).data.shape == (5000, 5000)
