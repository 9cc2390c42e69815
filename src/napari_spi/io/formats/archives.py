"""A file or folder of any known format, packed as .zip or .gz."""

import gzip
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io import dispatch
from napari_spi.io.base import Content, Format, parsing
from napari_spi.io.settings import ReadSettings, Unclear, choose_part

ZIP_SIGNATURE, _GZIP_SIGNATURE = b"PK\x03\x04", b"\x1f\x8b\x08"
MAX_BYTES, MAX_MEMBERS = 2**32, 2**18  # once unpacked
_BLOCK = 2**20


def _claims(path: Path, head: bytes) -> bool:
    # NumPy's and Excel's files are zip archives too.
    is_zip = head.startswith(ZIP_SIGNATURE) and path.suffix.lower() == ".zip"
    return is_zip or head.startswith(_GZIP_SIGNATURE)


def _check_size(size: int, members: int = 1) -> None:
    if size > MAX_BYTES or members > MAX_MEMBERS:
        raise SpiError(
            f"Archives unpack to at most {MAX_BYTES >> 30} GiB and {MAX_MEMBERS} files; "
            "unpack it yourself."
        )
    if size > shutil.disk_usage(gettempdir()).free:
        raise SpiError(f"There is no room to unpack it in {gettempdir()}.")


def open_zip(path: Path) -> zipfile.ZipFile:
    """Return an archive of bearable size. `zipfile` holds each member to the size it states."""
    with parsing():
        archive = zipfile.ZipFile(path)
    members = archive.infolist()
    try:
        _check_size(sum(member.file_size for member in members), len(members))
        if any(member.flag_bits & 1 for member in members):
            raise SpiError("It needs a password; unpack it yourself.")
    except SpiError:
        archive.close()
        raise
    return archive


def _gunzip(path: Path, folder: Path) -> None:
    name = path.stem if path.suffix.lower() == ".gz" and path.stem.strip(".") else path.name
    with gzip.open(path) as packed, (folder / name).open("wb") as file:
        while block := packed.read(_BLOCK):
            _check_size(file.tell() + len(block))
            file.write(block)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """Yield the innermost folder that holds everything. `extract` drops any ".." or drive."""
    with TemporaryDirectory(prefix="napari-spi-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with path.open("rb") as file:
            is_zip = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
        with parsing():
            if is_zip:
                with open_zip(path) as archive:
                    wanted = (one for one in archive.namelist() if "__MACOSX" not in one)
                    archive.extractall(folder, wanted)
            else:
                _gunzip(path, folder)
        for file_path in filter(Path.is_file, folder.rglob("*")):
            with file_path.open("rb") as file:
                if _claims(file_path, file.read(len(ZIP_SIGNATURE))):
                    raise SpiError(f"It holds another archive, {file_path.name}; unpack it first.")
        while len(inside := _entries(folder)) == 1 and inside[0].is_dir():
            folder = inside[0]
        yield folder


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _read(path: Path, settings: ReadSettings) -> Content:
    """Read the only file, or all as a folder, or the member that `variable` names."""
    with _unpacked(path) as folder:
        entries, cause = _entries(folder), ""
        if len(entries) == 1 and settings.variable != entries[0].name:
            return _read_whole(entries[0], settings)
        if not settings.variable:
            try:
                return _read_whole(folder, settings)
            except SpiError as error:
                cause = str(error.__cause__ or error)
        known = [entry for entry in entries if dispatch.find_format(entry)]
        headers = [entry for entry in known if entry.suffix.lower() == ".hdr"]  # not their data too
        try:
            name = choose_part("member", [entry.name for entry in headers or known], settings)
        except Unclear as error:
            raise Unclear(f"{cause} {error}".strip(), error.choices) from None
        return _read_whole(folder / name, replace(settings, variable=None))


def _read_whole(path: Path, settings: ReadSettings) -> Content:
    """Return what no longer depends on the file, as a memory-mapped cube would."""
    if isinstance(content := dispatch.read(path, settings), Picture):
        return replace(content, data=np.array(content.data))
    return content


FORMAT = Format(_claims, _read, wraps=True)
