"""What a user can say about how to read a file."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from napari_spi.errors import SpiError
from napari_spi.options import Settings, option

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
ROLES = ("signal", "time", "wavelength", "index", "dark", "white", "skip")


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    """How to read a file. Whatever is left unset is told from its content.

    Parameters
    ----------
    variable : the variable, data set, sheet, group or archive member that holds the readings
    column : the only signal to read, by name or by its number in the file
    separator, decimal, header_lines : how a table is written
    column_roles : a role for each of a table's first columns of numbers, with any unit

    Examples
    --------
    >>> np.savetxt("lamp.txt", [[0.4, 7], [0.5, 9]])
    >>> spi.read("lamp.txt", ReadSettings(column_roles="wavelength (µm)")).wavelengths
    array([400., 500.])
    """

    variable: str | None = option(
        None, "The variable, data set, sheet, group or archive member that holds the readings."
    )
    column: str | None = option(
        None, "Read only this column: its name, or its number in the file, from 1.", unset="all"
    )
    separator: Literal["tab", "semicolon", "bar", "comma", "space"] | None = option(
        None, "What stands between the cells of a table."
    )
    decimal: Literal["point", "comma"] | None = option(
        None, "A table's decimal mark; the other one may then mark thousands."
    )
    header_lines: int | None = option(
        None, "How many lines stand above a table's first row of readings.", low=0, high=10**6
    )
    column_roles: str | None = option(
        None,
        "What a table's columns of numbers hold, from the left, such as: index, time (ms). "
        f"The roles are {', '.join(ROLES)}; any further column is a signal.",
    )


class Unclear(SpiError):
    """A file is ambiguous until a setting is given; `choices` are those of `variable`."""

    def __init__(self, message: str, choices: Collection[str] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(choices)


def choose_part(kind: str, names: Collection[str], settings: ReadSettings) -> str:
    """Return the part that `settings` name, in any letter case, or else the only one."""
    wanted = settings.variable
    found = [name for name in names if not wanted or name.casefold() == wanted.casefold()]
    if wanted and wanted in names:
        return wanted
    if len(found) == 1:
        return found[0]
    if not names:
        raise SpiError(f"It holds no {kind} with numbers.")
    cause = f"It has no {kind} {wanted!r}" if wanted else f"It is unclear which {kind} to read"
    listed = ", ".join([*names][:8]) + ", …" * (len(names) > 8)
    raise Unclear(f"{cause}; set variable to one of {listed}.", names)


def choose_column(wanted: str, names: Mapping[int, str]) -> int:
    """Return the index of a column given by its name, whose unit may be left out, or its number."""
    for spelling in (str.casefold, lambda name: re.sub(r" ?[(\[].*", "", name.casefold())):
        found = [n for n, name in names.items() if spelling(name) == spelling(wanted.strip())]
        if len(found) == 1 and not wanted.isdecimal():
            return found[0]
    if wanted.isdecimal() and int(wanted) - 1 in names:
        return int(wanted) - 1
    listed = ", ".join(f"{n + 1} {name}".strip() for n, name in [*names.items()][:8])
    raise Unclear(f"It has no column {wanted!r} of signals; those are {listed}.")


def unclear_cause(error: BaseException | None) -> Unclear | None:
    """Return the ambiguity, if any, behind an error from `read`."""
    while error is not None and not isinstance(error, Unclear):
        error = error.__cause__
    return error
