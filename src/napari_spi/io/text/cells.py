"""What one cell of a table may hold."""

import csv
import math
import re
from functools import lru_cache

from napari_spi.errors import SpiError
from napari_spi.io.base import factor

NUMBER = r"[-+]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"
BAND = re.compile(rf"(?:wl|band|λ)?[ _]?({NUMBER}) ?\(?(\D{{0,2}}m)?\)?", re.IGNORECASE)
OPEN_QUOTE = "A quotation mark in it is never closed."
OVERLOAD = 9.9e37  # what SCPI instruments send for infinity
_GROUPED = r"[-+]?[1-9]\d{0,2}(?P<group>[.,'’\u00a0\u202f])\d{3}(?:(?P=group)\d{3})*"
_GROUPED += r"(?:(?!(?P=group))[.,]\d+)?"
_QUANTITY = re.compile(  # with the brackets that Python prints around it, as in np.float64(2.6)
    r"(?:(?:np\.\w+|numpy\.\w+|tensor|array)\(|\[ *|\((?![^(]*\)))*"
    rf"(?P<number>{NUMBER}|{_GROUPED}) ?(?P<unit>[°\ufffd]?[^\W\d_]{{1,8}}|%|)[\])]*"
)
# What programs write where a number should be. A row with one of these is data, never a header.
_FAILED = re.compile(
    r"[-+]?(?:nan|inf|infinity|∞|1\.#\w+)|n/?a|null|none|#n/[av]|#[a-z/\d]+[!?]|-+"
    r"|np\.\w+\(-?[a-z]+\)|\(\d*[.,]\d+\)|\d*[.,]\d+-",
    re.IGNORECASE,
)
is_grouped = re.compile(_GROUPED).fullmatch
is_number = re.compile(NUMBER).fullmatch
parts_of = _QUANTITY.fullmatch


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without padding or quotes. " " is any run of white space."""
    if '"' not in line:
        cells = line.split(None if separator == " " else separator)
    else:
        try:
            cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise SpiError(OPEN_QUOTE) from error
    return list(map(str.strip, cells))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, with or without a unit, or stands where one should be."""
    return bool(parts_of(cell) or _FAILED.fullmatch(cell))


def to_number(cell: str) -> float:
    return float(cell.replace(",", "."))


@lru_cache(256)
def common_unit(unit: str) -> tuple[str, float]:
    """Return the unit into which cells with this one are converted, and the factor."""
    for base in "VsmAW":
        if scale := factor(unit, base):
            return ("nm", round(scale * 1e9, 9)) if base == "m" else (base, scale)
    return unit, 1.0


def value_of(cell: str, unit: str, decimal: str, grouped: bool) -> float:
    """Return a cell's number in `unit`, or NaN if it has none or is written in another way."""
    if not (parts := parts_of(cell.strip())):
        return math.nan
    number, (own, scale) = parts["number"], common_unit(parts["unit"])
    if grouped and (groups := is_grouped(number)) and groups["group"] != decimal:
        number = number.replace(groups["group"], "")
    fits = own == unit and is_number(number) and ("," if decimal == "." else ".") not in number
    return to_number(number) * scale if fits else math.nan
