"""Measures the time and memory of a call, and writes a table into the manual."""

import io
import os
import re
import statistics
import time
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

EVIDENCE = Path(__file__).parents[1] / "docs" / "evidence"


def median_seconds(call, patience=0.4, clock=time.perf_counter):
    """Repeat `call` until `patience` seconds have passed, and return its median time."""
    times = []
    while sum(times) < patience:
        started = clock()
        call()
        times.append(clock() - started)
    return statistics.median(times)


def cpu_seconds(call, patience, warm):
    """Return the median processor time of `call`, or NaN if it is None."""
    if call is None:
        return np.nan
    if not warm:
        call()  # imports and caches
    return median_seconds(call, patience, time.process_time)


def run_command(*arguments):
    """Run `napari-spi` in this process, in silence."""
    from napari_spi import cli

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        cli.main([*map(str, arguments)], standalone_mode=False)


def peak_bytes(call):
    """Return the peak of what `call` allocates in NumPy, plus that in PyTorch."""
    os.environ["KINETO_LOG_LEVEL"] = "6"  # the profiler would print between the table's rows
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as tensors:
        tracemalloc.start()
        call()
        arrays = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = (event for event in tensors.profiler.kineto_results.events() if event.nbytes())
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return arrays + np.cumsum([0, *changes]).max()


def figure(value):
    """Return `value` with two significant digits, or as a whole number from 10 up."""
    return f"{value:.0f}" if value >= 9.95 else f"{value:#.2g}"


def table_row(*cells):
    return "| " + " | ".join(cells) + " |"


def table_head(*titles):
    return table_row(*titles) + "\n" + table_row(*["---"] * len(titles))


def write_table(name, lines):
    """Replace what stands between the two markers for the table `name`, on any evidence page."""
    between = re.compile(f"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.S)
    table = "\n".join(["", *lines, "", ""])
    for page in EVIDENCE.glob("*.md"):
        text, found = between.subn(lambda _: table, page.read_text(encoding="utf-8"))
        if found:
            page.write_text(text, encoding="utf-8", newline="\n")
            return
    raise SystemExit(f"No page in {EVIDENCE} has markers for the table {name!r}.")
