"""Cuts an oscilloscope trace into one reading per exposure."""

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.measurement.raw import Readings, Trace


def cut_trace(
    trace: Trace,
    exposures: int | None = None,
    *,
    channel: int | str | None = None,
    sync_channel: int | str | None = None,
) -> Readings:
    """Return the settled level of each exposure in `trace`."""
    signal = trace.data[_index(trace, channel or 0)]
    if sync_channel is None:
        edges = np.linspace(0, len(signal), (exposures or 1) + 1)
    else:
        sync = trace.data[_index(trace, sync_channel)]
        high = sync > (sync.min() + sync.max()) / 2
        edges = np.flatnonzero(high[1:] & ~high[:-1]) + 1.0
        if exposures and len(edges) != exposures:
            raise SpiError(f"The sync channel marks {len(edges)} exposures, not {exposures}.")
        edges = np.append(edges, min(len(signal), edges[-1] + np.median(np.diff(edges))))
    starts, stops = (np.round(edges[:-1] + x * np.diff(edges)).astype(int) for x in (0.2, 0.8))
    sums = np.concatenate([[0], np.cumsum(signal, dtype=np.float64)])
    return Readings((sums[stops] - sums[starts]) / (stops - starts))


def _index(trace: Trace, channel: int | str) -> int:
    return trace.channels.index(channel) if isinstance(channel, str) else channel
