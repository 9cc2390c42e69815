"""An oscilloscope of any family on a loopback socket, with a photodiode on a bench."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress

import numpy as np

IDENTITIES = {
    "rigol": "RIGOL TECHNOLOGIES,DS1104Z,DS1ZA1,00.04.04",
    "keysight": "KEYSIGHT TECHNOLOGIES,DSOX1204G,CN1,02.12",
    "tektronix": "TEKTRONIX,MSO2024B,C01,CF:91.1CT",
    "tektronix-tds": "TEKTRONIX,TDS 2024C,C01,CF:91.1CT",
    "siglent-xe": "Siglent Technologies,SDS1104X-E,SDS1,8.2",
    "siglent-hd": "Siglent Technologies,SDS2104X HD,SDS2,2.5",
}
STEP, CENTRE = 0.01, 0.9  # volts per 8-bit code, and at the middle of the screen
DARK_VOLTS, WHITE_VOLTS = 0.1, 1.6


class FakeScope:
    """Answers only its own family's commands; any other lands in `unknown`.

    The photodiode is on channel 1 and the sync pulses on 2. A record lasts `span` seconds, a tenth
    of them before the trigger.
    """

    def __init__(self, bench, family, points=12_000, span=0.3):
        self.bench, self.family, self.points, self.span = bench, family, points, span
        self.unknown, self.short_by, self.silent, self.gain = [], 0, False, 1.0
        self.inverted = False
        self.state, self.channel, self.first, self.count = "stopped", 1, 0, None
        self.ended = threading.Event()
        self._rng, self._record = np.random.default_rng(0), {}
        maker = family.partition("-")[0]
        self._commands = {r"\*IDN\?": IDENTITIES[family]} | getattr(self, f"_{maker}")()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"TCPIP0::127.0.0.1::{self._server.getsockname()[1]}::SOCKET"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._server.close()

    def _serve(self):
        with suppress(OSError), self._server.accept()[0] as client, client.makefile("rb") as lines:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for line in lines:
                reply = self._answer(line.decode().strip())
                if reply is not None and not self.silent:
                    client.sendall(
                        (reply if isinstance(reply, bytes) else str(reply).encode()) + b"\n"
                    )
        self.ended.set()

    def _answer(self, command):
        for pattern, action in self._commands.items():
            if found := re.fullmatch(pattern, command):
                return action(*map(int, found.groups())) if callable(action) else action
        self.unknown.append(command)
        return None

    @property
    def interval(self):
        return self.span / self.points

    def _arm(self):
        self.state, self._armed_at = "armed", time.perf_counter()

    def _force(self):
        now = time.perf_counter()
        self._keep(np.full(self.points, now))

    def _is(self, state):
        pulses = self.bench.pulses
        if self.state == "armed" and len(pulses) and pulses[0] > self._armed_at:
            self._keep(pulses[0] - 0.1 * self.span + self.interval * np.arange(self.points))
        return self.state == state

    def _keep(self, times):
        pulses = np.append(-np.inf, self.bench.pulses)
        since = times - pulses[np.searchsorted(pulses, times) - 1]
        light = self.gain * (DARK_VOLTS + WHITE_VOLTS * self.bench.sample(times))
        light = 2 * CENTRE - light if self.inverted else light
        volts = {1: light + self._rng.normal(0, STEP / 2, self.points), 2: 1.5 * (since < 4e-4)}
        self._record = {channel: (one - CENTRE) / STEP for channel, one in volts.items()}
        self.state = "stopped"

    def _set(self, name, change=0):
        return lambda value: setattr(self, name, value + change)

    def _data(self, dtype, zero=0, most=None, fine=1):
        limits = np.iinfo(dtype)
        codes = np.round(self._record[self.channel] * fine + zero).clip(limits.min, limits.max)
        codes = codes[self.first :][: self.count][: -self.short_by or None]
        assert self.state == "stopped" and len(codes) <= (most or self.points)
        return _block(codes.astype(dtype).tobytes())

    def _preamble(self, y_origin, y_reference):
        x = f"{self.interval},{-0.1 * self.span},0"
        return f"0,2,{self.points},1,{x},{STEP},{y_origin},{y_reference}"

    def _rigol(self):
        return {
            ":SING": self._arm,
            ":TFOR": self._force,
            r":TRIG:STAT\?": lambda: "WAIT" if self._is("armed") else "STOP",
            r":WAV:SOUR CHAN(\d)": self._set("channel"),
            ":WAV:MODE RAW|:WAV:FORM BYTE": None,
            r":WAV:PRE\?": lambda: self._preamble(-CENTRE / STEP, 127),
            r":WAV:STAR (\d+)": self._set("first", -1),
            r":WAV:STOP (\d+)": lambda last: setattr(self, "count", last - self.first),
            r":WAV:DATA\?": lambda: self._data("u1", 127, most=250_000),
        }

    def _keysight(self):
        return {
            ":STOP": lambda: setattr(self, "state", "stopped"),
            ":SING": self._arm,
            ":TRIG:FORC": self._force,
            r":AER\?": lambda: f"+{int(self._is('armed'))}",
            r":OPER:COND\?": lambda: "+4136" if self._is("armed") else "+4096",
            r":WAV:SOUR CHAN(\d)": self._set("channel"),
            ":WAV:(?:POIN:MODE RAW|POIN MAX|UNS 1|FORM BYTE)": None,
            r":WAV:PRE\?": lambda: self._preamble(CENTRE, 128),
            r":WAV:DATA\?": lambda: self._data("u1", 128),
        }

    def _tektronix(self):
        prefix = "WFMPRE" if self.family.endswith("tds") else "WFMO"
        values = {"YMULT": STEP, "YOFF": 20, "YZERO": CENTRE + 20 * STEP, "PT_OFF": 0}
        values |= {"XINCR": self.interval, "XZERO": -0.1 * self.span}
        return {rf"{prefix}:{name}\?": value for name, value in values.items()} | {
            "HEAD OFF|ACQ:STOPA SEQ|DAT:ENC RIB|DAT:WID 1|DAT:STAR 1": None,
            "ACQ:STATE RUN": self._arm,
            "TRIG FORC": self._force,
            r"TRIG:STATE\?": lambda: "READY" if self._is("armed") else "SAVE",
            r"ACQ:STATE\?": lambda: int(self._is("armed")),
            r"HOR:RECO\?": self.points,
            r"DAT:SOU CH(\d)": self._set("channel"),
            r"DAT:STOP (\d+)": self._set("count"),
            r"CURV\?": lambda: self._data("i1"),
        }

    def _siglent(self):
        def status():
            return "Ready" if self._is("armed") else "Stop"

        if self.family == "siglent-xe":
            return {
                "CHDR OFF|WFSU SP,1,NP,0,FP,0": None,
                "TRMD SINGLE": self._arm,
                "FRTR": self._force,
                r"SAST\?": status,
                r"C\d:VDIV\?": 25 * STEP,
                r"C\d:OFST\?": -CENTRE,
                r"SARA\?": f"{1 / self.interval:E}",
                r"SANU\? C\d": f"{self.points:E}",
                r"TRDL\?": -0.4 * self.span,
                r"C(\d):WF\? DAT2": self._siglent_record,
            }
        return {
            ":TRIG:MODE SING": self._arm,
            ":TRIG:MODE FTRIG": self._force,
            r":TRIG:STAT\?": status,
            r":WAV:SOUR C(\d)": self._set("channel"),
            ":WAV:WIDT WORD": None,
            r"\*OPC\?": 1,
            r":WAV:PRE\?": self._siglent_preamble,
            r":ACQ:POIN\?": f"{self.points:E}",
            r":WAV:MAXP\?": 5000,
            r":WAV:STAR (\d+)": self._set("first"),
            r":WAV:POIN (\d+)": self._set("count"),
            r":WAV:DATA\?": lambda: self._data("<i2", most=5000, fine=256) + b"\n",
        }

    def _siglent_record(self, channel):
        self.channel = channel
        return b"DAT2," + self._data("i1") + b"\n"

    def _siglent_preamble(self):
        probe, preamble = 10, bytearray(346)
        struct.pack_into("<fff", preamble, 156, 30 * STEP / probe, -CENTRE / probe, 30 * 256)
        struct.pack_into("<hxxfd", preamble, 172, 12, self.interval, 0.4 * self.span)
        struct.pack_into("<f", preamble, 328, probe)
        return _block(bytes(preamble))


def _block(payload):
    return b"#9%09d" % len(payload) + payload
