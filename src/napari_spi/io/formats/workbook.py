"""Excel workbooks. A sheet is read as the text table that it would be saved as."""

from itertools import islice
from pathlib import Path
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.io.base import Content, Format, parsing
from napari_spi.io.formats.archives import ZIP_SIGNATURE, open_zip
from napari_spi.io.formats.table import read_text
from napari_spi.io.settings import ReadSettings, choose_part
from napari_spi.io.text.cells import parts_of

MAX_CELLS = 2**26
_MOST_ROWS = 2**20  # Excel's own limit
_ONE_CELL = str.maketrans('\t\r\n"−．', "   '-.")
_ROWS_TO_JUDGE_BY = 200


def _claims(path: Path, head: bytes) -> bool:
    return head.startswith(ZIP_SIGNATURE) and path.suffix.lower() in (".xlsx", ".xlsm")


def _read(path: Path, settings: ReadSettings) -> Content:
    from openpyxl import load_workbook

    open_zip(path).close()  # refuses one that unpacks to too much
    with parsing(), path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        filled = [sheet.title for sheet in book.worksheets if _has_numbers(sheet)]
        lines, cells = list[str](), 0
        for row in book[choose_part("sheet", filled, settings)].values:
            if (cells := cells + len(row)) > MAX_CELLS or len(lines) == _MOST_ROWS:
                raise SpiError(f"Sheets go up to {MAX_CELLS} cells; save it as CSV.")
            lines.append("\t".join(map(_text, row)) + "\n")
    return read_text("".join(lines), settings)[1]


def _has_numbers(sheet: Any) -> bool:
    sheet.reset_dimensions()  # The stated ones may be wrong.
    rows = islice(sheet.values, _ROWS_TO_JUDGE_BY)
    return any(parts_of(_text(cell)) for row in rows for cell in row)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).translate(_ONE_CELL)


FORMAT = Format(_claims, _read)
