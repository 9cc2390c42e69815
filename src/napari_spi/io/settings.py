"""What a user can say about how to read a file."""

from dataclasses import dataclass

from napari_spi.options import Settings, option


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    """Whatever is left unset is told from the file."""

    variable: str | None = option(
        None, "The variable, data set, sheet, group or archive member that holds the readings."
    )
