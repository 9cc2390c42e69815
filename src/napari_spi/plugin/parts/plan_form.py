"""The form for a run's plan, with one row for how far it goes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from qtpy.QtWidgets import QLabel

from napari_spi.errors import SpiError
from napari_spi.plugin.parts.controls import choice_box
from napari_spi.plugin.parts.panel import SideBySide, labelled
from napari_spi.plugin.parts.pattern_form import PatternForm
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.choice import usual_rate

_UNITS = {"exposures": "exposures", "seconds": "seconds", "rate": "as a rate"}
_MAIN = ("size", "columns", "bayer", "target_db", "frames", "interval")
_LABELS = {
    "bayer": "Colour (Bayer)",
    "target_db": "or at PSNR (dB)",
    "frames": "Video frames",
    "interval": "One every (s)",
}
_FIRST_SECONDS = 60
_HELP = (
    "With exposures or seconds, the run picks its own patterns. A rate is a share of the whole "
    "set in a fixed order: 0.1 is 10 %."
)


class PlanForm(PatternForm[Plan]):
    """Of the exposures, the seconds and the rate, only the one that `unit` names is in force."""

    def __init__(self) -> None:
        self.unit = choice_box(_HELP)
        for name, text in _UNITS.items():
            self.unit.addItem(text, name)
        super().__init__(Plan, main=_MAIN, labels=_LABELS, fold="Patterns and repeats")
        self.fields["seconds"].value = str(_FIRST_SECONDS)
        self.fields["seconds"].native.setPlaceholderText("")
        limit = SideBySide(*(self.fields[name] for name in _UNITS), self.unit, stretch=(3, 3, 3, 5))
        limit.setToolTip(_HELP)
        self.rows.insertWidget(_MAIN.index("target_db"), row := labelled("Stop after", limit))
        self._limit_label = row.findChild(QLabel)
        for name in _UNITS:
            self.show_row(name, False)
        self.unit.currentIndexChanged.connect(self._edited)
        self.changed.connect(self._show_limit)
        self._show_limit()

    @property
    def _is_series(self) -> bool:
        return bool(str(self.fields["frames"].value).strip())

    def values(self) -> dict[str, Any]:
        chosen = self.unit.currentData()
        hidden = "target_db" if self._is_series else "interval"
        values = self._values(without=_UNITS.keys() - {chosen} | {hidden})
        if chosen == "seconds" and values[chosen] is None:
            raise SpiError("Give the seconds to stop after, on the Run tab.")
        if chosen == "rate" and values[chosen] is None:
            values[chosen] = usual_rate(values["family"])
        return values

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Fill in some rows. A limit among them comes into force, and the others keep theirs."""
        limits = {name: values[name] for name in _UNITS if values.get(name) is not None}
        if not limits and "exposures" in values:
            limits = {"exposures": None}
        super().set_values({key: values[key] for key in values if key not in _UNITS})
        super().set_values(limits)
        for name in limits:
            self.unit.setCurrentIndex(self.unit.findData(name))
        if any(values.get(name) for name in ("order", "encoding", "indices")) or (
            values.get("family", "hadamard") != "hadamard" or values.get("repeats", 1) > 1
        ):
            self.fold.toggle.setChecked(True)
        self.changed.emit()

    def _show_limit(self) -> None:
        for name in _UNITS:
            self.fields[name].native.setVisible(name == self.unit.currentData())
        self.show_row("interval", self._is_series)
        self.show_row("target_db", not self._is_series)
        self._limit_label.setText("Each frame" if self._is_series else "Stop after")
        with suppress(SpiError):  # the duration line names it
            usual = replace(self.settings(), exposures=None)
            self.fields["exposures"].native.setPlaceholderText(str(usual.budget * usual.repeats))
