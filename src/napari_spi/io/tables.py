"""Tables for spreadsheets."""

import csv
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(
    path: str | PathLike[str], header: Iterable[Any], rows: Iterable[Iterable[Any]]
) -> None:
    """Write or replace a CSV file, all or nothing.

    Numbers keep every digit; None and NaN become empty cells. Text is quoted, and gains a leading
    apostrophe where a spreadsheet would take it for a formula.
    """
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Without the byte order mark, Excel garbles µ and accents.
        with (
            atomic_path(path) as partial,
            partial.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_cell, header))
            writer.writerows(map(_cell, row) for row in rows)
    except OSError as error:
        raise SpiError(f"Cannot save {path.name}: {error.strerror}.") from error


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return None if value != value else value
