"""Runs the cases of a study, and resumes from those that a folder already holds."""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read, save
from napari_spi.workflows.compare.cases import Case, list_cases
from napari_spi.workflows.compare.scoring import score_case
from napari_spi.workflows.compare.study import Grid, Scenes, Study, Variant
from napari_spi.workflows.parallel import Cluster, run_jobs


@dataclass(frozen=True, eq=False)
class Row:
    """A finished case: its scores and image (a cube's middle band), or why it failed."""

    case: Case
    scores: Mapping[str, float] = field(default_factory=dict)
    image: np.ndarray | None = None
    error: str = ""


def compare(
    scenes: Scenes,
    methods: Sequence[str | Variant],
    sweep: Mapping[str, Sequence[Any]] | None = None,
    **fixed: Any,
) -> list[Row]:
    """Score each method on each scene, for every combination in `sweep`. See `Grid`."""
    variants = [Variant.parse(entry) if isinstance(entry, str) else entry for entry in methods]
    cases = list_cases(Study("", [Grid("compare", scenes, variants, sweep or {}, fixed)]))
    return in_order(list(run_cases(cases)), cases)


def run_cases(
    cases: Sequence[Case],
    *,
    store: Path | None = None,
    reuse: bool = True,
    cluster: Cluster | None = None,
    cancel: Event | None = None,
) -> Generator[Row]:
    """Yield a row for each case as it finishes; one that fails does not end the others.

    Parameters
    ----------
    store
        A folder that keeps each finished case. With `reuse`, those in it are not run again.
    cancel
        Once set, the running case is dropped and no further row follows. Not for a cluster.
    """
    alike: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        alike[case.key].append(case)
    waiting = []
    for key, group in alike.items():
        if store and reuse and (stored := _load(store / f"{key}.spi")):
            yield from (Row(case, stored.metadata, stored.data) for case in group)
        else:
            waiting.append(group[0])
    with closing(run_jobs(partial(score_case, cancel=cancel), waiting, cluster)) as outcomes:
        for first, outcome in outcomes:
            if isinstance(outcome, Picture):
                if store:
                    save(store / f"{first.key}.spi", outcome, overwrite=True)
                yield from (Row(case, outcome.metadata, outcome.data) for case in alike[first.key])
            elif cancel and cancel.is_set():
                return
            else:
                yield from (Row(case, error=str(outcome)) for case in alike[first.key])


def in_order(rows: Sequence[Row], cases: Sequence[Case]) -> list[Row]:
    """Return the finished `rows` in the order of `cases`."""
    finished = {row.case: row for row in rows}
    return [finished[case] for case in cases if case in finished]


def _load(path: Path) -> Picture | None:
    with suppress(SpiError):  # a missing or damaged row is run again
        if path.exists() and isinstance(stored := read(path), Picture):
            return stored
    return None
