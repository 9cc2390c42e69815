"""Tables for spreadsheets."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from napari_spi.io.atomic import saving

_FORMULA_STARTS = ("=", "+", "-", "@")
_BLOCK_VALUES = 2**14


def write_csv(
    path: str | PathLike[str], header: Iterable[Any], rows: Iterable[Iterable[Any]]
) -> None:
    """Write or replace a CSV file, all or nothing.

    Numbers keep every digit; None and NaN become empty cells. Text is quoted, and gains a leading
    apostrophe where a spreadsheet would take it for a formula.
    """
    with saving(Path(path)) as partial, _started(partial, header) as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)


def write_columns(path: Path, header: Iterable[str], axis: np.ndarray, table: np.ndarray) -> None:
    """Write finite numbers, `axis` beside the rows of `table`, with every digit."""
    step = 1 + _BLOCK_VALUES // table.shape[1]
    line = ",".join(["%r"] * (1 + table.shape[1])) + "\r\n"
    with _started(path, header) as file:
        for start in range(0, len(table), step):
            block = slice(start, start + step)
            columns = axis[block].tolist(), *table[block].astype(float).T.tolist()
            file.write("".join([line % row for row in zip(*columns, strict=True)]))


@contextmanager
def _started(path: Path, header: Iterable[Any]) -> Iterator[TextIO]:
    # Without the byte order mark, Excel garbles µ and accents.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, header))
        yield file


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return None if value != value else value
