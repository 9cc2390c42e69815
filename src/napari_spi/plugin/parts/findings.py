"""What a measurement or a run says about itself: its doubts, noise, corrections and losses."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from napari_spi.data import Measurement, Reconstruction, noise_sentence, unbroadcast
from napari_spi.plugin.parts.controls import Fold
from napari_spi.plugin.parts.panel import Column, Panel, Paragraph, SideBySide

WARNING_STYLE = "border: 2px solid #f08c1a; background: rgba(240, 140, 26, 45); padding: 3px;"
_MOST_NOTES = 4  # the rest are folded
_MOST_VALUES = 2**18  # to look at for the typical noise
Curves = dict[str, tuple[np.ndarray, np.ndarray]]

_MOST_POINTS = 200


class Doubts(Paragraph):
    """A warning, which takes no room while there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.setStyleSheet(WARNING_STYLE)
        self.hide()

    def report(self, doubts: Sequence[str], name: str = "") -> None:
        heading = f"⚠ Warning about {name}" if name else "⚠ Warning"
        self.setText("\n".join([heading, *doubts] if doubts else []))
        self.setVisible(bool(doubts))


class Findings(Column):
    """The `doubts` and the `noise`, for a panel's footer. Place `corrections` where it scrolls."""

    def __init__(self) -> None:
        self.doubts = Doubts()
        self.noise, self.notes, self.more_notes = Paragraph(), Paragraph(), Paragraph()
        super().__init__(self.doubts, self.noise)
        self._fold = Fold("More corrections")
        self._fold.content.add(self.more_notes)
        self.corrections = Column(self.notes, self._fold)
        self.report(None)

    def report(self, content: Measurement | Reconstruction | None, name: str = "") -> None:
        self.doubts.report(() if content is None else content.doubts, name)
        notes = [] if content is None else [f"• {note}" for note in content.corrections]
        for label, lines in (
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


def loss_curves(history: Mapping[str, Sequence[float] | np.ndarray]) -> Curves:
    """Return (steps, loss) by name. A long history becomes means, which also shows its trend.

    Call it in the worker, where it spares the window the import of pyqtgraph.
    """
    curves = {}
    for name, losses in history.items():
        import_module("napari_spi.plugin.parts.plot")
        width = len(losses) // _MOST_POINTS + 1
        means = np.reshape(losses[: len(losses) // width * width], (-1, width)).mean(axis=1)
        curves[name] = (width * np.arange(1, len(means) + 1), means)
    return curves


class LossPlots(SideBySide):
    """One plot for each loss, since a shared axis would flatten all but one. `plots` is by name."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.hide()
        self._panel = panel
        self.plots: dict[str, Any] = {}

    def show_curves(self, curves: Curves) -> None:
        """Show what `loss_curves` returned; with nothing to show, take no room."""
        if curves and list(curves) != list(self.plots):
            self._build(list(curves))
        for name, (steps, losses) in curves.items():
            title, y = ("log₁₀ loss", np.log10(losses)) if losses.min() > 0 else ("loss", losses)
            self.plots[name].show_curves({name: (steps, y)})
            self.plots[name].setLabel("left", title)
        self.setVisible(bool(curves))

    def _build(self, names: list[str]) -> None:
        from napari_spi.plugin.parts.plot import Plot  # pyqtgraph is slow to import

        for plot in self.plots.values():
            plot.hide()
            plot.deleteLater()
        self.plots = {}
        for name in names:
            plot = self.plots[name] = Plot(self._panel)
            plot.setLabel("bottom", "step")
            self.layout().addWidget(plot, 1)
