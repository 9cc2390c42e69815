"""The widgets that score a picture by the measured signals."""

from collections.abc import Callable
from typing import Any

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture, Reconstruction
from napari_spi.metrics.signals import SignalFit, signal_fit
from napari_spi.plugin import layers
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.metrics.template import MetricWidget, Report, band_curve
from napari_spi.workflows.compare.withheld import try_withheld


class SignalsWidget(MetricWidget):
    curve_title = "error of the band (rms)"

    def add_inputs(self) -> LayerPicker:
        missing = "There is no measurement; open, import or simulate one first."
        picker = LayerPicker(self, layers.is_measurement, missing=missing)
        self.other = self.add(picker, "Measurement")
        self.source.changed.connect(self.guard(self._suggest_measurement))
        self._suggest_measurement()
        return picker

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        measurement = self.other.thing()

        def work() -> Report:
            fit = self.fit(picture, measurement)
            details = (
                f"{fit.rms:.4g} rms in the signals' unit, over {len(fit.residual)} patterns. "
                "A flat picture would score 100 %."
            )
            return Report(100 * fit.relative, details, band_curve(picture, lambda: fit.rms_by_band))

        return work

    def fit(self, picture: Any, measurement: Measurement) -> SignalFit:
        raise NotImplementedError

    def _suggest_measurement(self) -> None:
        """Choose the measurement that the picture is named after."""
        name = self.source.layer.name if self.source.layer else ""
        measurements = filter(layers.is_measurement, self.viewer.layers)
        if namesakes := [layer for layer in measurements if name.startswith(layer.name)]:
            self.other.layer = max(namesakes, key=lambda layer: len(layer.name))


class SignalFitWidget(SignalsWidget):
    title, shown_as = "Misfit (%)", "Misfit {:.3g} %"
    introduction = (
        "How far the signals that this picture would give lie from the measured ones. "
        "Much more than the noise means that it has lost or invented something."
    )

    def fit(self, picture: Picture, measurement: Measurement) -> SignalFit:
        return signal_fit(picture, measurement)


class WithheldWidget(SignalsWidget):
    title, shown_as = "Withheld error (%)", "Withheld error {:.3g} %"
    introduction = (
        "Repeats this picture's reconstruction without some of the signals, and predicts them. "
        "Lower is better, down to the noise."
    )
    missing = "There is no reconstruction; make one first."

    @staticmethod
    def accepts(layer: Any) -> bool:
        return layers.holds(layer, Reconstruction)

    def fit(self, picture: Reconstruction, measurement: Measurement) -> SignalFit:
        return try_withheld(picture, measurement, self.job.cancelled).withheld
