"""The widgets that score a picture against a reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from napari_spi.data.pictures import Cube, Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.metrics import reference as metrics
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.metrics.template import MetricWidget, Report, band_curve


@dataclass(frozen=True, kw_only=True)
class ReferenceSettings(Settings):
    data_range: float | None = option(
        None,
        "The peak value in the reference's unit, such as 1 or 255. The result states the one used.",
        low=1e-30,
        main=True,
        unset="from the reference",
    )
    fit_units: bool = option(
        False,
        "First fit the picture's scale and offset to the reference, as a new layer.",
        main=True,
    )


class ReferenceWidget(MetricWidget):
    metric: ClassVar[Callable[..., float]]
    needs_range: ClassVar[bool] = False

    def add_inputs(self) -> LayerPicker:
        picker = LayerPicker(self, self._offers, follow=False, tooltip="The ground truth.")
        self.other = self.add(picker, "Reference")
        without = () if self.needs_range else ("data_range",)
        self.form = self.add(SettingsForm(ReferenceSettings, without=without))
        self.form.changed.connect(self.guard(self.inputs_changed))
        self.source.changed.connect(self.guard(self._suggest_reference))
        self._suggest_reference()
        return picker

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        reference, settings = self.other.thing(), self.form.settings()
        name = self.source.layer.name
        if self.other.layer is self.source.layer:
            raise SpiError("The reference is the picture itself; choose another layer.")
        metrics.matched(picture, reference)

        def work() -> Report:
            scored, notes, fitted = picture, [], {}
            if settings.fit_units:
                scale, offset = metrics.fit_units(picture, reference)
                scored = _like(picture, np.float32(scale) * picture.data + np.float32(offset))
                notes.append(f"Fitted first: {scale:.4g} × picture {offset:+.4g}.")
                fitted = {f"{name} fitted": scored}
            elif not 0.2 < metrics.natural_range(picture) / metrics.natural_range(reference) < 5:
                notes.append("The two seem to be in different units; consider Fit units.")
            peak = {"data_range": settings.data_range or metrics.natural_range(reference)}
            if self.needs_range:
                notes.insert(0, f"Data range {peak['data_range']:g}.")
            options = peak if self.needs_range else {}
            report = self.score(name, scored, reference, **options)
            return replace(report, details=" ".join(notes), pictures={**fitted, **report.pictures})

        return work

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        metric = type(self).metric
        curve = band_curve(picture, lambda: metrics.by_band(metric, picture, reference, **options))
        return Report(metric(picture, reference, **options), curve=curve)

    def _suggest_reference(self) -> None:
        """Unless the reference suits the picture, choose one that does: a ground truth if any."""
        source = self.source.layer
        suitable = [
            layer
            for layer in reversed(self.viewer.layers)
            if source and layer is not source and self._offers(layer)
            if layer.data.shape == source.data.shape
        ]
        truths = [layer for layer in suitable if not layers.holds(layer, Reconstruction)]
        if suitable and self.other.layer not in (truths or suitable):
            self.other.refresh()
            self.other.layer = (truths or suitable)[0]


class PsnrWidget(ReferenceWidget):
    title, shown_as = "PSNR (dB)", "PSNR {:.2f} dB"
    introduction = "Peak signal-to-noise ratio against a reference. Higher is better."
    metric, needs_range = metrics.psnr, True


class SsimWidget(ReferenceWidget):
    title, shown_as = "SSIM", "SSIM {:.4f}"
    introduction = "Structural similarity to a reference, in 7×7 windows. 1 is identical."
    metric, needs_range = metrics.ssim, True

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        """With nothing masked all bands weigh alike, so the slow curve gives the value too."""
        if all(np.isfinite(one.data).all() for one in (picture, reference)):
            by_band = partial(metrics.by_band, metrics.ssim, picture, reference, **options)
            if curve := band_curve(picture, by_band):
                return Report(float(curve.y.mean()), curve=curve)
        return super().score(name, picture, reference, **options)


class RmseWidget(ReferenceWidget):
    title, shown_as = "RMSE", "RMSE {:.4g}"
    introduction = "Root mean squared error against a reference, in the reference's unit."
    metric = metrics.rmse


class SpectralAngleWidget(ReferenceWidget):
    title, shown_as = "Spectral angle (°)", "Mean angle {:.3g}°"
    curve_title = "RMSE of the band"
    introduction = (
        "The angle between each pixel's spectrum or colour and the reference's, whatever their "
        "brightness. The curve shows at which wavelengths they differ."
    )

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        angles = metrics.spectral_angle_map(picture, reference)
        return Report(
            metrics.mean_angle(angles),
            curve=band_curve(picture, lambda: metrics.by_band(metrics.rmse, picture, reference)),
            pictures={f"{name} angle": Picture(angles.astype(np.float32))},
        )


class DifferenceWidget(ReferenceWidget):
    title, shown_as = "RMSE", "RMSE {:.4g}"
    introduction = "Adds picture − reference as a layer: red is too bright, and blue too dark."
    metric = metrics.rmse

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        # Signed values cannot be shown as RGB, so colours become three bands.
        planes = _like(picture, metrics.difference(picture, reference)).planes
        shown = Picture(planes[0]) if picture.kind == "grey" else Cube(planes, picture.wavelengths)
        return replace(super().score(name, picture, reference), pictures={f"{name} error": shown})

    def show_picture(self, name: str, picture: Picture) -> Any:
        layer = super().show_picture(name, picture)
        if name.endswith(" error"):
            reach = max(map(abs, layer.contrast_limits))
            layer.colormap = "bwr"
            layer.contrast_limits_range = layer.contrast_limits = (-reach, reach)
        return layer


def _like(picture: Picture, data: np.ndarray) -> Picture:
    return (Cube if picture.kind == "cube" else Picture)(data, picture.wavelengths)
