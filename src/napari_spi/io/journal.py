"""The file that a run appends its readings to, which stays readable however the run ends.

After `SIGNATURE` come blocks, each a little-endian 64-bit length, a 32-bit CRC and that many
bytes. The first holds the `Header` as JSON; every other one, the readings of whole patterns.
"""

import json
import os
import struct
import threading
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns

SIGNATURE = b"napari-spi journal 1\n"
_BLOCK = struct.Struct("<QI")
_SYNC_S = 0.4
_ROWS_PER_BLOCK = 1024  # patterns, when earlier readings are copied in


def journal_path(run: Path) -> Path:
    return run.with_name(f"{run.name}.journal")


@dataclass(frozen=True, eq=False)
class Header:
    """All of a run but its readings. Each pattern, then its complement, is read `repeats` times."""

    patterns: Patterns
    repeats: int
    bands: int
    wavelengths: np.ndarray | None
    full_scale: float | None
    dark: np.ndarray | None
    white: np.ndarray | None
    metadata: dict[str, Any]

    @property
    def dtype(self) -> np.dtype:
        """Spectra are counts, which single precision holds; a photodiode's mean is finer."""
        return np.dtype("<f8" if self.bands == 1 else "<f4")


class Journal:
    """Starts a journal with its `first` readings, (exposures, bands), all or nothing."""

    def __init__(self, path: Path, header: Header, first: np.ndarray) -> None:
        self._dtype = header.dtype
        step = 2 * header.repeats * _ROWS_PER_BLOCK
        with atomic_path(path) as partial, partial.open("wb") as file:
            text = json.dumps(asdict(header), default=np.ndarray.tolist)
            file.write(SIGNATURE + _block(text.encode()))
            for start in range(0, len(first), step):
                file.write(_block(first[start : start + step].astype(self._dtype).tobytes()))
        self._file = path.open("ab", buffering=0)
        self._closed, self._failure = threading.Event(), list[OSError]()
        # Waiting for the disk would stall the detector.
        self._syncer = threading.Thread(target=self._sync, name="journal", daemon=True)
        self._syncer.start()

    def append(self, readings: np.ndarray) -> None:
        """Hand the readings of whole patterns to the system, where a kill cannot reach them."""
        if self._failure:
            raise self._failure[0]
        left = memoryview(_block(readings.astype(self._dtype).tobytes()))
        while left:
            left = left[self._file.write(left) :]

    def close(self) -> None:
        self._closed.set()
        self._syncer.join(timeout=30)
        self._file.close()

    def _sync(self) -> None:
        closed = False
        while not (closed or self._failure):
            closed = self._closed.wait(_SYNC_S)
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                self._failure.append(error)


def read_journal(path: Path) -> Measurement:
    """Return every pattern whose readings reached the disk whole."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        blocks = _blocks(file, size) if file.read(len(SIGNATURE)) == SIGNATURE else iter(())
        try:
            header = _header(json.loads(next(blocks)))
            readings = _readings(blocks, header, size)
        except (StopIteration, ValueError, TypeError, KeyError, ArithmeticError) as error:
            raise SpiError("The run's journal is cut off or damaged.") from error
        intact = file.tell() >= size
    measurement = Measurement.from_readings(
        readings,
        header.patterns[: len(readings) // (2 * header.repeats)],
        "pairs",
        dark=header.dark,
        white=header.white,
        repeats=header.repeats,
    )
    measurement.metadata.update(header.metadata)
    if intact:
        return measurement
    note = "Left out the rest of the journal, from a damaged block on."
    return replace(measurement, corrections=(*measurement.corrections, note))


def _block(payload: bytes) -> bytes:
    return _BLOCK.pack(len(payload), zlib.crc32(payload)) + payload


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    while len(head := file.read(_BLOCK.size)) == _BLOCK.size:
        length, checksum = _BLOCK.unpack(head)
        payload = file.read(min(length, size))
        if not length or len(payload) < length or zlib.crc32(payload) != checksum:
            return
        yield payload


def _header(values: dict[str, Any]) -> Header:
    patterns = values["patterns"]
    bayer = patterns["bayer"] and Bayer(**patterns["bayer"])
    values["patterns"] = Patterns(**patterns | {"bayer": bayer})
    return Header(**values)


def _readings(blocks: Iterator[bytes], header: Header, size: int) -> Readings:
    values, count = np.empty(size // header.dtype.itemsize, header.dtype), 0
    for block in blocks:
        part = np.frombuffer(block, header.dtype)
        values[count : count + len(part)] = part
        count += len(part)
    if not count:
        raise ValueError("no readings")
    table = values[:count].reshape(-1, header.bands)
    single = header.bands == 1 and header.wavelengths is None
    return Readings(
        table[:, 0] if single else table, header.wavelengths, {"full_scale": header.full_scale}
    )
