"""The SCPI commands of each oscilloscope family. Scales and triggers stay as the user set them."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.hardware.base import Glitch

MAX_POINTS = 2**27


@dataclass(frozen=True, eq=False)
class Waveform:
    """volts = code·`gain` + `offset`, at `start` + i·`interval` s. Codes clip at the `rails`."""

    codes: np.ndarray
    points: int  # as announced
    gain: float
    offset: float
    start: float
    interval: float
    rails: tuple[int, int]

    def __post_init__(self) -> None:
        if not 0 < len(self.codes) == self.points:
            raise Glitch(f"The oscilloscope sent {len(self.codes)} of {self.points} samples.")

    def volts(self, codes: Any) -> Any:
        return codes * self.gain + self.offset


class Dialect(ABC):
    """One family's way to take a single record."""

    single: tuple[str, ...]
    force: str

    def __init__(self, instrument: Any) -> None:
        self._instrument = instrument
        self._is_socket = instrument.resource_class == "SOCKET"
        self._unsent: list[str] = []

    @abstractmethod
    def is_armed(self) -> bool: ...

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def waveform(self, channel: int) -> Waveform: ...

    def arm(self) -> None:
        self.send(*self.single)

    def send(self, *commands: str) -> None:
        """Have `commands` go out with the next query."""
        self._unsent += commands

    def ask(self, query: str) -> str:
        self._write(query)
        # Siglent ends a block with two newlines, and the second comes as an empty reply.
        return self._instrument.read().strip() or self._instrument.read().strip()

    def block(self, query: str, datatype: str) -> np.ndarray:
        self._write(query)
        return self._instrument.read_binary_values(datatype, container=np.array)

    def chunks(self, points: int, size: int, fetch: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """Join `fetch(first, count)` over a record of `points`."""
        if not 0 < points <= MAX_POINTS:
            raise SpiError(
                f"The oscilloscope holds {points} samples; set its memory depth to between "
                f"1 and {MAX_POINTS // 10**6} million, and switch the channel on."
            )
        return np.concatenate([fetch(at, min(size, points - at)) for at in range(0, points, size)])

    def preamble(self) -> list[float]:
        """Return points, count, x increment, origin and reference, and the same three for y."""
        return [float(value) for value in self.ask(":WAV:PRE?").split(",")[2:10]]

    def _write(self, query: str) -> None:
        lines, self._unsent = [*self._unsent, query], []
        # On a raw socket, TCP would hold back each further line until the first is acknowledged.
        for message in ["\n".join(lines)] if self._is_socket else lines:
            self._instrument.write(message)


class Rigol(Dialect):
    single, force = (":SING",), ":TFOR"

    def is_armed(self) -> bool:
        return self.ask(":TRIG:STAT?") == "WAIT"

    def is_done(self) -> bool:
        return self.ask(":TRIG:STAT?") == "STOP"

    def waveform(self, channel: int) -> Waveform:
        self.send(f":WAV:SOUR CHAN{channel}", ":WAV:MODE RAW", ":WAV:FORM BYTE")
        points, _, x_step, x_origin, x_ref, y_step, y_origin, y_ref = self.preamble()

        def fetch(first: int, count: int) -> np.ndarray:
            self.send(f":WAV:STAR {first + 1}", f":WAV:STOP {first + count}")
            return self.block(":WAV:DATA?", "B")

        codes = self.chunks(int(points), 250_000, fetch)
        offset, start = -(y_origin + y_ref) * y_step, x_origin - x_ref * x_step
        return Waveform(codes, int(points), y_step, offset, start, x_step, (0, 255))


class Keysight(Dialect):
    single, force = (":SING",), ":TRIG:FORC"

    def arm(self) -> None:
        self.send(":STOP")
        self.ask(":AER?")  # reading it clears it
        super().arm()

    def is_armed(self) -> bool:
        return int(self.ask(":AER?")) == 1

    def is_done(self) -> bool:
        return not int(self.ask(":OPER:COND?")) & 8

    def waveform(self, channel: int) -> Waveform:
        self.send(f":WAV:SOUR CHAN{channel}", ":WAV:POIN:MODE RAW", ":WAV:POIN MAX")
        self.send(":WAV:UNS 1", ":WAV:FORM BYTE")
        points, _, x_step, x_origin, x_ref, y_step, y_origin, y_ref = self.preamble()
        offset, start = y_origin - y_ref * y_step, x_origin - x_ref * x_step
        codes = self.block(":WAV:DATA?", "B")
        return Waveform(codes, int(points), y_step, offset, start, x_step, (1, 255))


class Tektronix(Dialect):
    single, force = ("HEAD OFF", "ACQ:STOPA SEQ", "ACQ:STATE RUN"), "TRIG FORC"
    prefix = "WFMO"

    def is_armed(self) -> bool:
        return self.ask("TRIG:STATE?").startswith("REA")

    def is_done(self) -> bool:
        return int(self.ask("ACQ:STATE?")) == 0

    def waveform(self, channel: int) -> Waveform:
        points = int(self.ask("HOR:RECO?"))
        self.send(f"DAT:SOU CH{channel}", "DAT:ENC RIB", "DAT:WID 1")
        self.send("DAT:STAR 1", f"DAT:STOP {points}")
        gain, y_off, y_zero, interval, x_zero, point_off = (
            float(self.ask(f"{self.prefix}:{name}?"))
            for name in ("YMULT", "YOFF", "YZERO", "XINCR", "XZERO", "PT_OFF")
        )
        offset, start = y_zero - y_off * gain, x_zero - point_off * interval
        codes = self.block("CURV?", "b")
        return Waveform(codes, points, gain, offset, start, interval, (-127, 127))


class TektronixTds(Tektronix):
    prefix = "WFMPRE"


class SiglentXE(Dialect):
    single, force = ("CHDR OFF", "TRMD SINGLE"), "FRTR"

    def is_armed(self) -> bool:
        return self.ask("SAST?") == "Ready"

    def is_done(self) -> bool:
        return self.ask("SAST?") == "Stop"

    def waveform(self, channel: int) -> Waveform:
        self.send("WFSU SP,1,NP,0,FP,0")
        name = f"C{channel}"
        queries = (f"{name}:VDIV?", f"{name}:OFST?", "SARA?", f"SANU? {name}")
        volts, offset, rate, points = (float(self.ask(query)) for query in queries)
        codes = self.block(f"{name}:WF? DAT2", "b")
        start = _centred_start(points / rate, float(self.ask("TRDL?")))
        return Waveform(codes, round(points), volts / 25, -offset, start, 1 / rate, (-127, 127))


class SiglentHd(Dialect):
    single, force = (":TRIG:MODE SING",), ":TRIG:MODE FTRIG"

    def is_armed(self) -> bool:
        return self.ask(":TRIG:STAT?") == "Ready"

    def is_done(self) -> bool:
        return self.ask(":TRIG:STAT?") == "Stop"

    def block(self, query: str, datatype: str) -> np.ndarray:
        values = super().block(query, datatype)
        self.ask("*OPC?")  # takes any second newline, which would spoil the next block
        return values

    def waveform(self, channel: int) -> Waveform:
        self.send(f":WAV:SOUR C{channel}", ":WAV:STAR 0", ":WAV:WIDT WORD")
        preamble = self.block(":WAV:PRE?", "B").tobytes()

        def field(kind: str, at: int) -> Any:
            return struct.unpack_from(f"<{kind}", preamble, at)[0]

        bits = field("h", 172)
        if bits <= 8:
            self.send(":WAV:WIDT BYTE")
            preamble = self.block(":WAV:PRE?", "B").tobytes()
        dtype = np.dtype("i1" if bits <= 8 else ">i2" if field("h", 34) else "<i2")

        def fetch(first: int, count: int) -> np.ndarray:
            self.send(f":WAV:STAR {first}", f":WAV:POIN {count}")
            return self.block(":WAV:DATA?", "B").view(dtype)

        points, most = (round(float(self.ask(query))) for query in (":ACQ:POIN?", ":WAV:MAXP?"))
        probe, interval = field("f", 328), field("f", 176)
        gain, offset = field("f", 156) / field("f", 164) * probe, -field("f", 160) * probe
        start = _centred_start(points * interval, field("d", 180))
        top = 127 << (8 * dtype.itemsize - 8)
        codes = self.chunks(points, most, fetch)
        return Waveform(codes, points, gain, offset, start, interval, (-top, top))


def _centred_start(span: float, delay: float) -> float:
    """Return the time of the first sample, taking the trigger to lie left of the screen's centre.

    Siglent's models differ in the sign of the delay.
    """
    return abs(delay) - span / 2


DIALECTS: dict[str, type[Dialect]] = {
    "rigol": Rigol,
    "keysight": Keysight,
    "tektronix": Tektronix,
    "tektronix-tds": TektronixTds,
    "siglent-xe": SiglentXE,
    "siglent-hd": SiglentHd,
}


def family_of(identity: str) -> str:
    """Return the key in `DIALECTS` for an answer to *IDN?."""
    maker, _, rest = identity.upper().partition(",")
    model = rest.partition(",")[0].strip()
    if "RIGOL" in maker:
        return "rigol"
    if "KEYSIGHT" in maker or "AGILENT" in maker:
        return "keysight"
    if "TEKTRONIX" in maker:
        return "tektronix-tds" if model.startswith(("TDS", "TPS", "TBS1")) else "tektronix"
    if "SIGLENT" in maker:
        newer = "HD" in model or "PLUS" in model or model.startswith(("SDS5", "SDS6", "SDS7"))
        return "siglent-hd" if newer else "siglent-xe"
    raise SpiError(
        f"The instrument calls itself {identity!r}, which is no oscilloscope that we know; "
        f"if it is one, set family to one of {', '.join(DIALECTS)}."
    )
