"""Times every reader and writer at the usual size and ten times that, beside a plain library call.

    python -m benchmarks.readers [WORD...]

Words choose the cases whose names hold one of them. "Stall" is the longest that another thread,
such as napari's window, had to wait; "peak" is the most memory that the call added.
"""

import json
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import psutil
import tifffile
from nptdms import TdmsFile
from PIL import Image
from scipy.io import loadmat, savemat

import napari_spi as spi
from napari_spi.data.pictures import Picture
from napari_spi.io.formats.journal import Batch, Header, Journal
from napari_spi.io.formats.pattern_list import list_text
from tests.io import instrument_files as files

SAMPLES = 1_000_000  # of a trace
COUNT = 410  # patterns: a tenth of 64×64
BANDS = 512
SCALES = (1, 10)
TICK_S = 0.005

RNG = np.random.default_rng(0)
AXIS = np.linspace(400, 900, BANDS)
SPECTRUM = RNG.integers(1000, 60000, BANDS)
CODES = RNG.integers(-128, 128, 1000)


def samples(scale):
    return np.tile(CODES, scale * SAMPLES // len(CODES))


def patterns(scale):
    return spi.Patterns.hadamard(64)[: min(scale * COUNT, 4096)]


def measurement(scale):
    shown = patterns(scale)
    signals = spi.simulate(np.outer(np.hanning(64), np.hanning(64)), shown).signals
    light = (signals[0] + np.outer(signals, [1, -1]).ravel()) / 2
    readings = spi.Readings(np.outer(light, SPECTRUM / signals[0]).astype(np.float32), AXIS)
    return spi.Measurement.from_readings(readings, shown, "pairs")


def cube(scale):
    return spi.Cube(RNG.random((BANDS, 64, 64 * scale), np.float32), AXIS)


def picture(scale):
    return Picture(RNG.random((512, 512 * scale), np.float32))


def trace(scale):
    """A tenth as long as a scope's file, since every digit is written."""
    volts = samples(scale)[: scale * SAMPLES // 10] / 100
    return spi.Trace(volts, np.arange(len(volts)) * 1e-6)


def scope_csv(scale, between=""):
    """A Keysight export, with `between` before every thousand rows."""
    block = between + "".join(f"@{n:03}E-06,{code / 99:+.5E}\n" for n, code in enumerate(CODES))
    blocks = (block.replace("@", str(n)) for n in range(scale * SAMPLES // len(CODES)))
    return "x-axis,1\nsecond,Volt\n" + "".join(blocks)


def values_text(scale, after):
    """As many readings as a full 256×256 set has in pairs, with decimal commas."""
    return "".join(f"{code / 99:.6f}{after}" for code in CODES).replace(".", ",") * 131 * scale


def spectra_csv(scale):
    header, row = (",".join(f"{value:.2f}" for value in line) + "\n" for line in (AXIS, SPECTRUM))
    return header + row * 2 * COUNT * scale


def jcamp(scale):
    rows = "".join(f"400 {' '.join(map(str, row))}\n" for row in SPECTRUM.reshape(-1, 8))
    block = (
        f"##TITLE=a\n##XUNITS=NANOMETERS\n##FIRSTX=400\n##LASTX=900\n##XYDATA=(X++(Y..Y))\n{rows}"
    )
    return f"{block}##END=\n" * 2 * COUNT * scale


def spectra_folder(folder, scale, header="Date: 10:00:@\r\n>>>>>Begin<<<<<\r\n"):
    rows = "".join(f"{nm:.2f}\t{count:.2f}\r\n" for nm, count in zip(AXIS, SPECTRUM, strict=True))
    for number in range(2 * COUNT * scale):
        text = header.replace("@", str(number)) + rows
        (folder / f"USB4_{number}.txt").write_bytes(text.encode())


def image_folder(folder, scale):
    for number, lit in enumerate(patterns(scale).to_array() > 0):
        Image.fromarray(lit.repeat(4, 0).repeat(4, 1)).save(folder / f"{number}.png")


def spas(folder, scale):
    files.save_spas(folder, patterns(scale), measurement(scale).readings.data)


def onepix(folder, scale):
    names = [(f"Hpos({u},{v})", f"Hneg({u},{v})") for u, v in patterns(scale).indices]
    files.save_onepix(folder, "HadamardSplit", names, measurement(scale).readings.data)


def journal(path, scale):
    header = Header(patterns(scale), 1, BANDS, AXIS, None, None, None, {})
    Journal(path, header, Batch(header.patterns, measurement(scale).readings.data)).close()


def matrix(save):
    """Return what saves readings beside their pattern matrix."""

    def make(path, scale):
        rows = patterns(scale).to_array().reshape(-1, 64 * 64).astype(float)
        save(path, {"patterns": rows, "readings": rows @ RNG.random(64 * 64)})

    return make


def file_of(content):
    def make(path, scale):
        made = content(scale)
        path.write_bytes(made.encode() if isinstance(made, str) else made)

    return make


def read_hdf5(path):
    with h5py.File(path) as file:
        file.visit((names := []).append)
        return [file[name][()] for name in names if isinstance(file[name], h5py.Dataset)]


def write_hdf5(path, thing):
    with h5py.File(path, "w") as file:
        file["signals"], file["readings"] = thing.signals, thing.readings.data


def read_each(read):
    return lambda folder: [read(path) for path in folder.iterdir()]


def read_image(path):
    return np.asarray(Image.open(path))


def write_table(path, thing):
    columns = thing.data if isinstance(thing, spi.Readings) else np.c_[thing.time, thing.data.T]
    pd.DataFrame(columns).to_csv(path)


# The file's name (a folder's has no extension): what makes it, and the plain call that reads it.
READ = {
    "scope.csv": (file_of(scope_csv), partial(pd.read_csv, skiprows=1)),
    "scope with comments.csv": (
        file_of(partial(scope_csv, between="\n# next block\n")),
        partial(pd.read_csv, skiprows=1, comment="#"),
    ),
    "column.txt": (
        file_of(partial(values_text, after="\r\n")),
        partial(pd.read_csv, sep="\t", decimal=","),
    ),
    "row.txt": (file_of(partial(values_text, after="\t")), None),
    "spectra.csv": (file_of(spectra_csv), pd.read_csv),
    "spectra.jdx": (file_of(jcamp), None),
    "folder of spectra": (spectra_folder, read_each(partial(np.loadtxt, skiprows=2))),
    "folder of bare spectra": (partial(spectra_folder, header=""), read_each(np.loadtxt)),
    "folder of patterns": (image_folder, read_each(read_image)),
    "scope.isf": (file_of(lambda scale: files.isf(codes=samples(scale))), None),
    "scope.bin": (file_of(lambda scale: files.scope_bin(codes=samples(scale))), None),
    "scope.trc": (file_of(lambda scale: files.trc(codes=samples(scale))), None),
    "scope.tdms": (
        file_of(lambda scale: files.tdms(*[{"a": samples(1) / 9}] * scale, wf_increment=1e-6)),
        TdmsFile.read,
    ),
    "spectra.spc": (file_of(lambda scale: files.spc(2 * COUNT * scale, codes=SPECTRUM)), None),
    "spectra.str8": (file_of(lambda scale: files.avantes(2 * COUNT * scale, SPECTRUM)), None),
    "matrix.npz": (
        matrix(lambda path, arrays: np.savez(path, **arrays)),
        lambda path: dict(np.load(path)),
    ),
    "matrix.mat": (matrix(savemat), loadmat),
    "matrix 7.3.mat": (matrix(files.save_hdf5_mat), read_hdf5),
    "SPAS": (spas, None),
    "ONE-PIX": (onepix, None),
    "run.spi.journal": (journal, None),
    "patterns.json": (
        file_of(lambda scale: list_text(spi.Patterns.hadamard(256, scale / 10), {})),
        lambda path: json.loads(path.read_bytes()),
    ),
}
# The file's name: what it holds, and the plain calls that write and read it.
SAVE = {
    "run.spi": (measurement, write_hdf5, read_hdf5),
    "cube.tif": (cube, lambda path, thing: tifffile.imwrite(path, thing.data), tifffile.imread),
    "cube.hdr": (cube, lambda path, thing: thing.data.tofile(path), None),
    "cube.npy": (cube, lambda path, thing: np.save(path, thing.data), np.load),
    "picture.png": (
        picture,
        lambda path, thing: Image.fromarray((255 * thing.data).astype(np.uint8)).save(path),
        read_image,
    ),
    "trace.csv": (trace, write_table, pd.read_csv),
    "readings.csv": (lambda scale: measurement(scale).readings, write_table, pd.read_csv),
}


def watch(call):
    """Return the seconds of `call`, its longest stall of this thread, and its peak in bytes."""
    process, seconds = psutil.Process(), []

    def run():
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)

    worker, stall = threading.Thread(target=run), 0.0
    peak = before = process.memory_info().rss
    last = time.perf_counter()
    worker.start()
    while not seconds and worker.is_alive():
        worker.join(TICK_S)
        stall, last = max(stall, time.perf_counter() - last - TICK_S), time.perf_counter()
        peak = max(peak, process.memory_info().rss)
    return seconds[0], stall, peak - before


def report(verb, path, ours, plain):
    seconds, stall, peak = watch(ours)
    library = f"{watch(plain)[0]:.3f}" if plain else "-"
    parts = path.iterdir() if path.is_dir() else path.parent.glob(f"{path.stem}.*")
    size = sum(part.stat().st_size for part in parts)
    print(
        f"{verb:<5} {path.name:<24} {size / 1e6:7.1f} {seconds:7.3f} {library:>8} "
        f"{stall:8.3f} {peak / 1e6:8.0f}",
        flush=True,
    )


def run_case(name, scale, folder):
    path = folder / name
    if name in SAVE:
        build, write, read = SAVE[name]
        thing, other = build(scale), folder / f"plain{path.suffix}"
        report("save", path, partial(spi.save, path, thing), partial(write, other, thing))
    else:
        make, read = READ[name]
        if not path.suffix:
            path.mkdir()
        make(path, scale)
    report("read", path, partial(spi.read, path), read and partial(read, path))


def main(words):
    print(f"{'':<30}      MB  ours s  plain s  stall s  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        spi.save(Path(folder, "imports every format.spi"), patterns(1))
    for name in READ | SAVE:
        for scale in SCALES if not words or any(word in name for word in words) else ():
            with tempfile.TemporaryDirectory() as folder:
                run_case(name, scale, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
