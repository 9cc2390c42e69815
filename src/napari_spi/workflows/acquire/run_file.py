"""A run on disk (a journal while it lasts, a `.spi` file afterwards), and its rig and plan."""

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import platformdirs

from napari_spi.data import Measurement, Readings, Schedule, Shown, Trace
from napari_spi.errors import SpiError, file_errors
from napari_spi.hardware.settings import RigSettings
from napari_spi.io import dispatch, saving
from napari_spi.io.atomic import atomic_path, reserved
from napari_spi.io.formats.journal import Batch, Header, Journal, journal_path
from napari_spi.workflows.acquire.box import Box
from napari_spi.workflows.acquire.naming import free_path
from napari_spi.workflows.acquire.plan import Plan

KEY = "acquisition"  # in a measurement's metadata
_LOCK_WAIT_S = 0.5  # for a save that is clearing away a killed run's lock


@dataclass(frozen=True, eq=False)
class EarlierRun:
    """What is on disk of a run, and the plan and the rig that it was made with."""

    path: Path
    stamp: list[tuple[int, int]]
    measurement: Measurement
    readings: Readings
    plan: Plan
    settings: RigSettings | None  # unless a Python function drove the rig
    shown: Shown | Schedule

    @property
    def done(self) -> int:
        """How many patterns it has shown, or frames."""
        return self.shown.runs if self.plan.frames else len(self.shown.patterns)

    @property
    def box(self) -> Box | None:
        """The part of an overview that it measures, if it is one."""
        geometry = self.measurement.geometry
        return Box(self.plan.shape, geometry) if geometry.overview else None

    def header(self, plan: Plan) -> Header:
        """Return the header for going on with `plan`. The readings keep their own bands."""
        before = self.measurement
        metadata = before.metadata | {KEY: before.metadata[KEY] | {"plan": asdict(plan)}}
        sensor = before.bands, before.wavelengths, self.readings.full_scale
        kept = *sensor, before.dark, before.white, metadata, before.geometry
        return Header(self.shown.patterns, plan.repeats, *kept, self.shown.encoding)

    def require_same_patterns(self, plan: Plan) -> None:
        """Raise unless `plan` differs from the run's own in no more than how far it goes."""
        own, (rows, cols), shown = self.plan, self.plan.shape, self.shown
        if bool(own.frames) != bool(plan.frames):
            kind = f"a time series of {self.done} frames" if own.frames else "a still picture"
            raise SpiError(f"{self.path.name} is {kind}, and can only go on as one.")
        if own.frames:
            if replace(plan, frames=own.frames, interval=own.interval) != own:
                raise SpiError(
                    f"Only the number of frames and the interval can change: each frame of "
                    f"{self.path.name} has {rows}x{cols} pixels and {own.budget * own.repeats} "
                    "exposures."
                )
            return
        if own.is_free:
            free = replace(plan, rate=None, exposures=None, seconds=None).is_free
            same = free and (plan.shape, plan.bayer) == (own.shape, own.bayer)
            how = "chosen by the planner"
        else:
            same = not plan.is_free and plan.extended(rate=own.share).layout() == own.layout()
            how = f"in the {shown.patterns.order} order, the {shown.encoding} encoding"
        if not same or plan.repeats != own.repeats:
            raise SpiError(
                f"Only the rate can change, or the exposures or the time: {self.path.name} has the "
                f"size {rows}x{cols}, {'colour' if own.bayer else 'grey'} {own.family} patterns "
                f"{how} and {own.repeats} repeat(s)."
            )


class RunFile:
    """A run's files. `earlier` reads them for `Acquisition.resume`.

    Parameters
    ----------
    path : the run's .spi file or its journal, neither of which need exist

    Examples
    --------
    >>> RunFile("run.spi.journal").path.name
    'run.spi'
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        path = Path(path)
        self.path = path.with_suffix("") if path.suffix == ".journal" else path
        if self.path.suffix.lower() != ".spi":
            raise SpiError(f"The name of a run must end in .spi, unlike {path.name!r}.")
        self._journal_path = journal_path(self.path)
        self._traces = self.path.with_name(f"{self.path.name}.traces")
        self._journal: Journal | None = None

    def exists(self) -> bool:
        return self.path.exists() or self._journal_path.exists()

    def in_the_way(self) -> Path | None:
        """Return anything that a new run under this name would replace."""
        return next(filter(Path.exists, (self.path, self._journal_path, self._traces)), None)

    def require_free(self) -> None:
        if found := self.in_the_way():
            raise SpiError(
                f"{found.name} exists already; resume it, choose another name, "
                "or ask to overwrite it."
            )

    def stamp(self) -> list[tuple[int, int]]:
        """Return something that changes whenever the run's files do."""
        found = (path.stat() for path in (self.path, self._journal_path) if path.exists())
        return [(status.st_size, status.st_mtime_ns) for status in found]

    def earlier(self) -> EarlierRun:
        """Return the run so far, or say why there is none to continue."""
        both = self.path.exists() and self._journal_path.exists()
        runs = [self._read(path) for path in (self.path, self._journal_path)[: 1 + both]]
        if len({str(run.measurement.metadata[KEY].get("id")) for run in runs}) > 1:
            raise SpiError(
                f"{self.path.name} and its journal hold different runs; rename one of them."
            )
        return max(runs, key=lambda run: run.done)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep any other process from recording under this name."""
        with ExitStack() as stack:
            with self._writing():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(reserved(self._traces, _LOCK_WAIT_S))  # which no save takes
                except TimeoutError:
                    busy = f"Another run is recording to {self.path.name} right now."
                    raise SpiError(busy) from None
            yield

    def remove(self) -> None:
        with self._writing():
            self.path.unlink(missing_ok=True)
            self._journal_path.unlink(missing_ok=True)
        shutil.rmtree(self._traces, ignore_errors=True)

    def append(self, header: Header, batch: Batch) -> None:
        """Save a batch. The first call must hold all earlier ones, since it replaces them."""
        with self._writing():
            if self._journal:
                self._journal.append(batch)
            else:
                self._journal = Journal(self._journal_path, header, batch)

    def take_over(self, header: Header, earlier: Batch) -> None:
        """Move all of an earlier run into a new journal."""
        self.append(header, earlier)
        with self._writing():
            self.path.unlink(missing_ok=True)

    def keep_traces(self, traces: list[Trace], first_pattern: int) -> None:
        for number, trace in enumerate(traces):
            name = f"{first_pattern:07}-{number}.spi"
            saving.save(self._traces / name, trace, overwrite=True)

    def finish(self) -> Measurement | None:
        """Turn the journal, if one was begun, into the `.spi` file, and return what it holds."""
        if self._journal is None:
            return None
        self._journal.close()
        self._journal = None
        measurement = dispatch.read(self._journal_path)
        assert isinstance(measurement, Measurement)
        try:
            saving.save(self.path, measurement)
        except SpiError as error:
            safe = f"The readings are safe in {self._journal_path.name}."
            raise SpiError(f"{error} {safe}") from error
        with suppress(OSError):  # Windows refuses while another program reads it
            self._journal_path.unlink()
        return measurement

    def _read(self, path: Path) -> EarlierRun:
        stamp, found = self.stamp(), dispatch.read(path)
        record = found.metadata.get(KEY) if isinstance(found, Measurement) else None
        if not (isinstance(found, Measurement) and found.readings and isinstance(record, dict)):
            raise SpiError(f"{path.name} was not recorded by Acquire, so it cannot continue.")
        plan = Plan.from_values(record.get("plan", {}))
        settings, shown = recorded_rig(found.metadata), found.layout
        unchanged = shown is not None and not any(found.geometry.orientation)
        if shown and plan.is_free:
            unchanged &= shown.patterns.shape == plan.shape
        elif shown:
            unchanged = shown.patterns == plan.patterns()[: len(found)]
        if not (shown and unchanged):
            raise SpiError(f"The patterns of {path.name} were changed, so it cannot continue.")
        return EarlierRun(self.path, stamp, found, found.readings, plan, settings, shown)

    def _writing(self) -> AbstractContextManager[None]:
        return file_errors(f"write {self.path.name}")


def recorded_rig(metadata: dict[str, Any]) -> RigSettings | None:
    """Return the settings of the rig that a run was recorded with, if its metadata has them."""
    record = metadata.get(KEY)
    rig = record.get("rig") if isinstance(record, dict) else None
    return None if rig is None else RigSettings.from_values(rig).without_libraries()


def free_name(path: Path) -> Path:
    """Return the first `free_path` that holds no run, nor any part of one."""
    return free_path(path, lambda one: RunFile(one).in_the_way())


def remembered_path() -> Path:
    """Where the widget keeps the settings that it last connected with."""
    return platformdirs.user_config_path("napari-spi", appauthor=False) / "rig.json"


def save_rig(path: Path, settings: RigSettings) -> None:
    _save(path, settings.to_values())


def load_rig(path: Path) -> RigSettings:
    with file_errors(f"read the rig settings in {path.name}", SpiError, ValueError):
        return RigSettings.from_values(json.loads(path.read_bytes()))


def remember_run(path: Path, plan: Plan) -> None:
    _save(remembered_path().with_name("run.json"), {"file": str(path), "plan": asdict(plan)})


def remembered_run() -> tuple[Path, Plan]:
    """Return the file and the plan of the run that was begun last, or else those for a first."""
    try:
        values = json.loads(remembered_path().with_name("run.json").read_bytes())
        return Path(values["file"]), Plan.from_values(values["plan"])
    except (SpiError, OSError, ValueError, KeyError, TypeError):
        return platformdirs.user_documents_path() / "napari-spi" / "run.spi", Plan()


def _save(path: Path, values: dict[str, Any]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(values, indent=2) + "\n", "utf-8")
