"""The binary waveform files of Keysight, LeCroy, Rigol, Tektronix and National Instruments."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.base import DAMAGED, Format, number, optional_library, parsing, shared_axis, take
from napari_spi.io.settings import ReadSettings, choose_part
from napari_spi.io.text.columns import as_readings

_ISF_CURVE = re.compile(rb":CURVE? #([1-9])", re.IGNORECASE)
_ISF_PREAMBLE = 4096
_ISF_TYPES = {"RI": "i", "RP": "u", "FP": "f"}

_TRC_MARK = b"WAVEDESC"
_TRC_SOURCE = 344

_DS1000Z = b"\x01\xff\xff\xff"
_WFM_SIGNATURES = (b"\xa5\xa5\xa4\x01", b"\xa1\xa5\0\0", b"\xa5\xa5\0\0", b"\xa5\xa58\0", _DS1000Z)

_BIN_SIGNATURES = (b"AG01", b"AG03", b"AG10", b"RG01", b"RG03")
_VOLTS, _PEAK_MAXIMA, _PEAK_MINIMA = 1, 2, 3  # buffer types
_LABEL, _SEGMENT_TIME = slice(112, 128), 128  # in a waveform header
_SHORTEST_HEADER = 128

_TDMS_LEAD_IN = 28
_TDMS_BIG_ENDIAN = 1 << 6


def _read_isf(path: Path, settings: ReadSettings) -> Trace:
    """Tektronix ISF: a preamble of settings, then one block of samples."""
    content = path.read_bytes()
    if not (curve := _ISF_CURVE.search(content, 0, _ISF_PREAMBLE)):
        raise SpiError("It holds no binary curve, so it is cut off or was saved as ASCII.")
    preamble = content[: curve.start()].decode("latin-1").upper()

    def setting(key: str, default: str = "") -> str:
        """Keys are spelled out, or cut short to `key`."""
        values = re.findall(rf'[;:]{key}\w* "?([^;",]*)', preamble)
        return values[-1].strip() if values else default

    if setting("PT_F") == "ENV":
        raise SpiError("It holds a peak-detect envelope, not samples; record in sample mode.")
    with parsing():
        start = curve.end() + int(curve[1])
        size, width = int(content[curve.end() : start]), int(setting("BYT_N"))
        order = "<" if setting("BYT_O") == "LSB" else ">"
        codes = take(content, f"{order}{_ISF_TYPES[setting('BN_F')]}{width}", start, size // width)
        if size % width:
            raise SpiError(DAMAGED)
        volts = (codes - float(setting("YOF"))) * float(setting("YMU")) + float(setting("YZE"))
        steps = np.arange(len(codes)) - float(setting("PT_O", "0"))
        time = float(setting("XZE")) + steps * float(setting("XIN"))
    return Trace(volts, time, (setting("WFI") or "CH1",))


ISF = Format(lambda path, head: bool(re.match(rb"\s*:WFM", head, re.IGNORECASE)), _read_isf)


def _read_trc(path: Path, settings: ReadSettings) -> Trace:
    """LeCroy .trc, templates LECROY_2_2 and 2_3, which agree in all that is read here."""
    content = path.read_bytes()
    content = content[content.index(_TRC_MARK) :]
    order = "<" if number(content, "<i2", 34) else ">"
    if not content.startswith((b"LECROY_2_2", b"LECROY_2_3"), 16):
        raise SpiError("Only the templates LECROY_2_2 and 2_3 are known; export it as CSV instead.")
    descriptor, text, _, triggers, interleaved = take(content, f"{order}u4", 36, 5).tolist()
    count, segments = (number(content, f"{order}i4", offset) for offset in (116, 144))
    gain, offset = take(content, f"{order}f4", 156, 2).tolist()
    step, first = number(content, f"{order}f4", 176), number(content, f"{order}f8", 180)
    sample_type = f"{order}i2" if number(content, f"{order}i2", 32) else "i1"
    codes = take(content, sample_type, descriptor + text + triggers + interleaved, count)
    source = number(content, f"{order}i2", _TRC_SOURCE)
    name = (f"C{source + 1}",) if 0 <= source < 8 else ()
    if segments <= 1:
        return Trace(codes * gain - offset, first + np.arange(count) * step, name)
    if count % segments or triggers != 16 * segments:
        raise SpiError(DAMAGED)
    # Each segment has its trigger's time since the first, and its own start after that trigger.
    starts = take(content, f"{order}f8", descriptor + text, 2 * segments).reshape(-1, 2).sum(axis=1)
    time = starts[:, None] + np.arange(count // segments) * step
    return Trace(codes * gain - offset, time.ravel(), name, {"segments": segments})


TRC = Format(lambda path, head: _TRC_MARK in head[:64], _read_trc)


def _claims_wfm(path: Path, head: bytes) -> bool:
    is_dho = head.startswith(b"\2\0\0\0") and path.suffix.lower() == ".wfm"
    return is_dho or head.startswith(_WFM_SIGNATURES)


def _read_wfm(path: Path, settings: ReadSettings) -> Trace:
    """Rigol .wfm, through the optional RigolWFM library."""
    with path.open("rb") as file:
        if file.read(4) == _DS1000Z:
            raise SpiError("The volts in a DS1000Z .wfm cannot be trusted; export it as CSV.")
    wfm = optional_library("RigolWFM.wfm", "rigol")
    with parsing():
        record = wfm.Wfm.from_file(str(path), wfm.detect_model(str(path)))
        channels = [channel for channel in record.channels if channel.enabled_and_selected]
        if not channels:
            raise SpiError("It holds no analogue channel.")
        # The library stretches some families' times by one sample.
        times = [c.times[0] + np.arange(len(c.volts)) * c.seconds_per_point for c in channels]
        time = shared_axis(times, "channels")
        names = tuple(f"CH{channel.channel_number}" for channel in channels)
        return Trace(np.stack([channel.volts for channel in channels]), time, names)


WFM = Format(_claims_wfm, _read_wfm)


def _read_bin(path: Path, settings: ReadSettings) -> Trace:
    """The .bin files of Keysight and Rigol oscilloscopes."""
    content = path.read_bytes()
    wide = content[2:4] == b"03"  # Sizes have 64 bits.
    offset = 16 if wide else 12
    segments: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    for index in range(number(content, "<u4", offset - 4)):
        length, _, buffers, points = take(content, "<i4", offset, 4).tolist()
        if length < _SHORTEST_HEADER:
            raise SpiError(DAMAGED)
        header = take(content, "u1", offset, length).tobytes()
        offset += length
        for _ in range(buffers):
            kind, volts, offset = _bin_buffer(content, offset, points, wide)
            if kind == _VOLTS:
                name = header[_LABEL].split(b"\0")[0].decode("latin-1").strip() or str(index + 1)
                time = _bin_time(header, points, rigol=content.startswith(b"RG"))
                segments[f"CH{name}" if name.isdigit() else name].append((time, volts))
    if not segments:
        raise SpiError("It holds no analogue channel.")
    joined = [np.hstack(parts) for parts in segments.values()]
    time = shared_axis([channel[0] for channel in joined], "channels")
    count = max(map(len, segments.values()))
    metadata = {"segments": count} if count > 1 else {}
    return Trace(np.stack([channel[1] for channel in joined]), time, tuple(segments), metadata)


def _bin_buffer(
    content: bytes, offset: int, points: int, wide: bool
) -> tuple[int, np.ndarray, int]:
    """Return a buffer's type, its volts if it holds any, and where it ends."""
    length = number(content, "<i4", offset)
    kind, width = take(content, "<i2", offset + 4, 2).tolist()
    size = number(content, "<u8" if wide else "<u4", offset + 8)
    if kind in (_PEAK_MAXIMA, _PEAK_MINIMA):
        raise SpiError("It holds a peak-detect envelope, not samples; record in normal mode.")
    if length < 12 or size != points * width or (kind == _VOLTS and width != 4):
        raise SpiError("Its headers contradict its contents; export it as CSV instead.")
    stored = take(content, "u1", offset + length, size)
    return kind, stored.view("<f4") if kind == _VOLTS else stored, offset + length + size


def _bin_time(header: bytes, points: int, rigol: bool) -> np.ndarray:
    step, origin = take(header, "<f8", 32, 2)
    if rigol:
        origin = -origin
    elif len(header) >= _SEGMENT_TIME + 8:
        origin += number(header, "<f8", _SEGMENT_TIME)
    return origin + np.arange(points) * step


BIN = Format(lambda path, head: head.startswith(_BIN_SIGNATURES), _read_bin)


def _read_tdms(path: Path, settings: ReadSettings) -> Trace | Readings:
    """National Instruments TDMS, through the optional npTDMS library."""
    nptdms = optional_library("nptdms", "tdms")
    _check_tdms_whole(path)
    # Given a name, the library would trust an index file beside it, which may be stale.
    with parsing(), path.open("rb") as raw, nptdms.TdmsFile.open(raw) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        channels = [each for each in channels if len(each) and each.dtype.kind in "biuf"]
        if not channels:
            raise SpiError("It holds no channel of numbers.")
        channels = _tdms_part(channels, settings)
        check_memory(8 * sum(map(len, channels)))
        data = np.stack([channel[:] for channel in channels])
        times = [
            tags.get("wf_start_offset", 0) + np.arange(data.shape[1]) * float(tags["wf_increment"])
            for tags in (channel.properties for channel in channels)
            if "wf_increment" in tags
        ]
    names = [channel.name for channel in channels]
    if len(set(names)) < len(names):
        names = [f"{channel.group_name}/{channel.name}" for channel in channels]
    if not times:
        return as_readings(data.T, names)
    return Trace(data, shared_axis(times, "channels"), tuple(names))


def _tdms_part(channels: list[Any], settings: ReadSettings) -> list[Any]:
    """Return a group or channel by name. Else all, or the only waveforms among other values."""
    parts = defaultdict(list)
    for channel in channels:
        parts[channel.group_name].append(channel)
        parts[f"{channel.group_name}/{channel.name}"].append(channel)

    def alike(some: list[Any]) -> bool:
        return len({(len(one), one.properties.get("wf_increment")) for one in some}) == 1

    timed = [channel for channel in channels if "wf_increment" in channel.properties]
    if not settings.variable:
        longest = max(map(len, channels))
        if alike(channels) or (alike(timed) and len(timed[0]) == longest):
            return [channel for channel in channels if len(channel) == longest]
    names = [name for name, part in parts.items() if alike(part)]
    return parts[choose_part("group or channel", names, settings)]


def _check_tdms_whole(path: Path) -> None:
    """Refuse a file whose last segment is unfinished, of which the library would read a part."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while end < size:
            file.seek(end)
            lead_in = file.read(_TDMS_LEAD_IN)
            order = ">" if number(lead_in, "<u4", 4) & _TDMS_BIG_ENDIAN else "<"
            end += _TDMS_LEAD_IN + number(lead_in, f"{order}u8", 12)
    if end > size:
        raise SpiError(DAMAGED)


TDMS = Format(lambda path, head: head.startswith(b"TDSm"), _read_tdms)
