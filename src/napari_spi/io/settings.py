"""What a user can say about how to read a file."""

from collections.abc import Collection
from dataclasses import dataclass

from napari_spi.errors import SpiError
from napari_spi.options import Settings, option


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    """Whatever is left unset is told from the file."""

    variable: str | None = option(
        None, "The variable, data set, sheet, group or archive member that holds the readings."
    )


class Unclear(SpiError):
    """A file has several parts, and the setting `variable` must name one of these `choices`."""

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
