"""Small files as instruments write them, built from the formats' descriptions."""

import io
import json
import struct

import h5py
import numpy as np

CODES = np.array([-100, -3, 0, 7, 120, 50])

TEXT_TRACES = {
    "rigol-indexed": "X,CH1,Start,Increment,\nSequence,Volt,-1e-3,1e-3,\n1,0.5,\n2,1,\n3,2,\n",
    "rigol-seconds": "X,CH1,\r\nSecond,Volt,\r\n0,0.5,\r\n1e-3,1,\r\n2e-3,2,\r\n",
    "rigol-untimed": "CH1(V),t0 = 0s, tInc = 1e-03,\n0.5,,\n1,,\n2,,\n",
    "rigol-new": "Time(s),CH1(mV)\n0,500\n1e-3,1000\n2e-3,2000\n",
    "tektronix-beside": (
        "Record Length,3,,0,0.5,\nProbe Atten,10.0,,0.001,1,\nSource,CH1,,0.002,2,\n"
    ),
    "tektronix-titled": "Run A\n\nRecord Length,3,Points,0,0.5\n,,,0.001,1\n,,,0.002,2\n",
    "tektronix-mso": (
        "Model,MSO64\nRecord Length,3\nProbe Attenuation,10\n\nTIME,CH1\n0,0.5\n1e-3,1\n2e-3,2\n"
    ),
    "keysight": "x-axis,1\nsecond,Volt\n-1E-03,\n0,+0.5\n+1E-03,+1\n+2E-03,+2\n+3E-03,\n",
    "siglent": (
        "Record Length,Analog:3\nHorizontal Units,us\nSource,CH1\nSecond,Volt\n"
        "0,0.5\n0.001,1\n0.002,2\n"
    ),
    "picoscope": "Zeit;Kanal A\n(µs);(mV)\n\n0,0;500,0\n1000,0;1000,0\n2000,0;2000,0\n",
    "lecroy": (
        "LECROYWR64Xi 1234 Waveform\nSegments 1 SegmentSize 3\nSegment TrigTime TimeSinceSegment1\n"
        "#1 01-Jan-2020 10:00:00 0\nTime Ampl\n0 0.5\n0.001 1\n0.002 2\n"
    ),
    "labview-untimed": (
        "LabVIEW Measurement\t\nX_Columns\tNo\n***End_of_Header***\n\nChannels\t1\t\nSamples\t3\t\n"
        "X0\t0,0\t\nDelta_X\t0,001\t\n***End_of_Header***\t\nX_Value\tVoltage\tComment\n"
        "\t0,5\tlamp on\n\t1,0\n\t2,0\n"
    ),
    "labview-segments": (
        "LabVIEW Measurement,\nX_Columns,One\n***End_of_Header***\n"
        "\nChannels,1,\nSamples,2,\n***End_of_Header***,\nX_Value,V,Comment\n0,0.5\n0.001,1\n"
        "\nChannels,1,\nSamples,1,\n***End_of_Header***,\nX_Value,V,Comment\n0.002,2\n"
    ),
    "labview-empty-channel": (
        "LabVIEW Measurement,\nX_Columns,One\nChannels,2,\nSamples,0,3,\n"
        "X_Value,Untitled,V,Comment\n0,,0.5\n0.001,,1\n0.002,,2\n"
    ),
    "keysight-untimed": "Points:,3\nXInc:,1e-03\nXOrg:,0\nData:\n0.5\n1\n2\n",
    "units-in-cells": "Time,A\n0 s,500mV\n1 ms,1V\n2000 us,2 V\n",
    "full-width-brackets": "时间（ms）,电压（mV）\n0,500\n1,1000\n2,2000\n",
    "units-in-two-rows": "Time,A (mV)\nms,-\n0,500\n1,1000\n2,2000\n",
    "from-pandas": ",time_ms,diode\n0,0,0.5\n1,1,1\n2,2,2\n",
    "headerless": "0.000 0.5\n0.001 1\n0.002 2\n\0\0\0",
}

_JCAMP = "##TITLE=a\n##DATATYPE=UV/VIS SPECTRUM\n##XUNITS=NANOMETERS\n{}\n##END=\n"
_EVEN = "##FIRSTX=400.5\n##LASTX=402.5\n##NPOINTS=3\n##YFACTOR=0.25\n##XYDATA=(X++(Y..Y))\n"
TEXT_SPECTRA = {
    "ocean": "User: someone\n>>>>>Anfang<<<<<\n400,5\t12,25\n401,5\t13\n402,5\t13\n>>>>>Ende\n",
    "ocean-series": (
        ">>>>>Begin Spectral Data<<<<<\n\t\t400.5\t401.5\t402.5\n"
        "2020-01-01 10:00:00.123\t1577872800123\t12.25\t13\t13\n"
    ),
    "avantes": (
        "Integration time [ms]: 2,0\nWave ;Dark ;Reference;Sample ;Scope corrected\n"
        "[nm] ;[cts];[cts];[cts];\n400,5;1;90;12,25;11\n401,5;1;90;13;12\n402,5;1;90;13;12\n"
    ),
    "avantes-commas": (
        "Filename-->,a.raw8\nInt.time[ms]-->,2\nWavelength [nm]\n400.5,12.25\n401.5,13\n402.5,13\n"
    ),
    "thorlabs": (
        "#Thorlabs FTS\n#Date;20200101\n#XAxisUnit;nm_air\n[Data]\n"
        "4.005e+02;12.25\n4.015e+02;13\n4.025e+02;13\n[EndOfFile]\n"
    ),
    "micrometres": "Wavelength (µm),Counts\n0.4005,12.25\n0.4015,13\n0.4025,13\n",
    "jcamp-pairs": _JCAMP.format("##XYPOINTS=(XY..XY)\n400.5,12.25 401.5,13;402.5,13 $$ 1,2"),
    "jcamp-commas": _JCAMP.format("##XYPOINTS=(XY..XY)\n400,5, 12,25\n401,5, 13\n402,5, 13,0"),
    "jcamp-plain": _JCAMP.format(_EVEN + "400.5 49+52\n402.5 52"),
    "jcamp-squeezed": _JCAMP.format(_EVEN + "400D9E2T"),
    "jcamp-differences": _JCAMP.format(_EVEN + "400D9L\n401E2%\n402E2"),
}


def isf(point_format="Y", codes=CODES):
    preamble = (
        f':WFMPRE:BYT_NR 2;BN_FMT RI;BYT_OR LSB;WFID "Ch2, 10X probe";PT_FMT {point_format};'
        f"XINCR 1.0E-3;PT_OFF 2;XZERO 0.0;YMULT 0.5;YZERO 1.0;YOFF 4;:CURVE #9{2 * len(codes):09}"
    )
    return preamble.encode() + codes.astype("<i2").tobytes() + b"\n"


def scope_bin(signature=b"AG10", labels=("1",), points=None, codes=CODES):
    size = "Q" if signature.endswith(b"03") else "I"
    content = signature + struct.pack(f"<{size}I", 0, len(labels))
    for index, label in enumerate(labels):
        header = bytearray(140)
        struct.pack_into("<4i", header, 0, 140, 1, 1, points or len(codes))
        struct.pack_into("<2d", header, 32, 1e-3, 2e-3 if signature[:2] == b"RG" else -2e-3)
        struct.pack_into("<16sd", header, 112, label.encode(), labels[:index].count(label))
        buffer = struct.pack(f"<ihh{size}", 8 + struct.calcsize(size), 1, 4, 4 * len(codes))
        content += header + buffer + (codes / 2 - 1).astype("<f4").tobytes()
    return content


def trc(prefix=b"", order="<", segments=1, template=b"LECROY_2_3", codes=CODES):
    triggers = [(n, -2e-3) for n in range(segments)] if segments > 1 else []
    header = bytearray(346)
    struct.pack_into("16s16s", header, 0, b"WAVEDESC", template)
    struct.pack_into(f"{order}2h5i", header, 32, 1, order == "<", 346, 0, 0, 16 * len(triggers), 0)
    for offset, form, *values in (
        (116, "i", len(codes)),
        (144, "i", segments),
        (156, "2f", 0.5, 1),
        (176, "fd", 1e-3, -2e-3),
    ):
        struct.pack_into(order + form, header, offset, *values)
    table = np.array(triggers, f"{order}f8").tobytes()
    return prefix + header + table + codes.astype(f"{order}i2").tobytes()


def spc(count=1, listed=False, codes=CODES):
    """Spectra from 400 to 450 nm: the codes, then twice the codes, in turn."""
    header = bytearray(512)
    flags = 0x04 * (count > 1) + 0x80 * listed
    struct.pack_into("<BBBbIddIB", header, 0, flags, 0x4B, 0, 32, len(codes), 400, 450, count, 3)
    axis = np.linspace(400, 450, len(codes), dtype="<f4").tobytes() * listed
    exponents = [32 + n % 2 for n in range(count)] if count > 1 else [0]
    rows = (struct.pack("<xb30x", n) + codes.astype("<i4").tobytes() for n in exponents)
    return bytes(header) + axis + b"".join(rows)


def avantes(frames=0, codes=CODES):
    """The codes from 400 to 450 nm with a dark level of 1: a .raw8, or a series of `frames`."""
    from avaread import AvaTypes

    pixels = len(codes)
    block = AvaTypes.STRInfoBlock() if frames else AvaTypes.AVSInfoBlock()
    block.Measurement.StopPixel = pixels - 1
    axis, ones = np.linspace(400, 450, pixels), np.ones(pixels)
    if not frames:
        preamble = AvaTypes.AVSPreamble(b"AVS", b"84", 1)
        return bytes(preamble) + bytes(block) + np.array([axis, codes, ones, ones], "<f4").tobytes()
    header = bytes(AvaTypes.STRPreamble(b"STR", b"82", frames)) + bytes(block)
    calibration = struct.pack("<hbhb", pixels, 0, pixels, 0)
    calibration += np.array([ones, axis, ones, ones]).tobytes()
    frame = bytes(4) + codes.astype("<f8").tobytes()
    return header.ljust(10_000, b"\0") + calibration + frame * frames


def tdms(*segments, **properties):
    """Each segment maps the names of channels to their values."""
    from nptdms import ChannelObject, TdmsWriter

    file = io.BytesIO()
    with TdmsWriter(file) as writer:
        for segment in segments:
            writer.write_segment([ChannelObject("g", k, v, properties) for k, v in segment.items()])
    return file.getvalue()


def save_spas(folder, patterns, spectra, /, **changes):
    """`spectra` are (2 · patterns, bands), at 500.5, 501.5, … nm."""
    rows, cols = patterns.shape
    shown = (2 * (patterns.indices @ [cols, 1])[:, None] + [0, 1]).ravel()
    settings = {
        "class_description": "Acquisition parameters",
        "pattern_dimension_x": cols,
        "pattern_dimension_y": rows,
        "patterns": str(shown.tolist()),
        "wavelengths": str(list(500.5 + np.arange(spectra.shape[1]))),
        "mask_index": "[]",
    }
    (folder / "cat_metadata.json").write_text(json.dumps([settings | changes]))
    np.savez(folder / "cat_spectraldata.npz", spectral_data=spectra)


def save_onepix(folder, method, names, spectra):
    np.save(folder / "spectra_1.npy", spectra)
    np.save(folder / "wavelengths_1.npy", 500 + np.arange(spectra.shape[1]))
    np.save(folder / "patterns_order_1.npy", np.ravel(names))
    (folder / "raw_acquisition_parameters_1.txt").write_text(f"Imaging method: {method}\n")


def save_hdf5_mat(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file[name] = np.atleast_2d(array).T
    with path.open("rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file")
