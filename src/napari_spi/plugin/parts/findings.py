"""What a measurement or result says about itself: its doubts, its noise and its corrections."""

import numpy as np

from napari_spi.data.measurement import Measurement, unbroadcast
from napari_spi.data.pictures import Reconstruction
from napari_spi.data.records import noise_sentence
from napari_spi.plugin.parts.controls import Fold
from napari_spi.plugin.parts.panel import Column, paragraph

WARNING_STYLE = "border: 2px solid #f08c1a; background: rgba(240, 140, 26, 45); padding: 3px;"
_MOST_NOTES = 4  # the rest are folded
_MOST_VALUES = 2**18  # to look at for the typical noise


class Findings(Column):
    """The `doubts` and the `noise`, for a panel's footer. Place `corrections` where it scrolls."""

    def __init__(self) -> None:
        self.doubts, self.noise, self.notes, self.more_notes = map(paragraph, [""] * 4)
        super().__init__(self.doubts, self.noise)
        self.doubts.setStyleSheet(WARNING_STYLE)
        self._fold = Fold("More corrections")
        self._fold.content.add(self.more_notes)
        self.corrections = Column(self.notes, self._fold)
        self.report(None)

    def report(self, content: Measurement | Reconstruction | None, name: str = "") -> None:
        doubts = () if content is None else content.doubts
        notes = [] if content is None else [f"• {note}" for note in content.corrections]
        heading = f"⚠ Warning about {name}" if name else "⚠ Warning"
        for label, lines in (
            (self.doubts, [heading, *doubts] if doubts else []),
            (self.noise, [] if content is None else [_noise(content)]),
            (self.notes, notes[:_MOST_NOTES]),
            (self.more_notes, notes[_MOST_NOTES:]),
        ):
            label.setText("\n".join(lines))
            label.setVisible(bool(lines))
        self._fold.setVisible(len(notes) > _MOST_NOTES)


def _noise(content: Measurement | Reconstruction) -> str:
    if (noise := content.noise) is None:
        return "Nothing in the readings measures the noise."
    if isinstance(content, Measurement):  # a median, since untrusted signals have a large one
        table = unbroadcast(content.noise).swapaxes(0, int(content.times is not None))
        noise = np.sqrt(np.mean(np.median(table[:: 1 + table.size // _MOST_VALUES], axis=0) ** 2))
    return noise_sentence(noise, content.noise_source)
