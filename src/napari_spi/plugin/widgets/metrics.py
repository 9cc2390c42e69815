"""A widget for each metric against a reference or the signals, all built on `MetricWidget`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from napari_spi.analysis.significance import SIGMAS_95
from napari_spi.data import Cube, Measurement, Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv
from napari_spi.metrics import fitness
from napari_spi.metrics import reference as metrics
from napari_spi.metrics.signals import SignalFit, signal_fit
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import NO_PICTURE, LayerPicker, SettingsForm
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, Paragraph, SideBySide
from napari_spi.plugin.widgets import metrics_layers as related
from napari_spi.workflows.compare.withheld import try_withheld
from napari_spi.workflows.spectra import stack_axis

_CHOOSE = "choose a layer"
_LABELS = {"data_range": "Peak value", "fit_units": "Match brightness"}
_EDITS = ("data", "paint", "scale", "metadata")  # the last two come with a new pixel size


class Curve(NamedTuple):
    x_title: str
    x: np.ndarray
    y: np.ndarray
    error: np.ndarray | None = None  # one standard deviation
    y_title: str = ""  # instead of the widget's
    dots: bool = False


@dataclass(frozen=True)
class Report:
    """A metric's value, a few sentences on it, and any curve and pictures (by layer name)."""

    value: float
    details: str = ""
    curve: Curve | None = None
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    headline: str = ""  # instead of the widget's caption
    title: str = ""  # of the value, instead of the widget's


def band_curve(picture: Picture, values: Callable[[], np.ndarray]) -> Curve | None:
    """Return one value per band of a cube, or per frame of a grey time series."""
    if picture.data.ndim == 2 or picture.kind == "colour":
        return None
    axis = stack_axis(picture)
    return Curve(axis.title, *axis.ascending(values()))


class MetricWidget(Panel):
    """Scores one picture against a second layer. Subclasses add that layer and `prepare`."""

    slow_imports: ClassVar[tuple[str, ...]] = ("pyqtgraph",)
    title: ClassVar[str]
    caption: ClassVar[str]  # a format for the value
    curve_title: ClassVar[str] = ""
    pairing: ClassVar[str] = "“{}” against “{}”."  # names both layers, which their lists cut off
    accepts = staticmethod(layers.is_picture)
    missing = NO_PICTURE

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.report: Report | None = None
        self._frame: str | None = None  # the note on the frame being scored; None once outdated
        self.source = self.add(LayerPicker(self, self._offers, missing=self.missing), "Picture")
        self.other: LayerPicker
        self.add_inputs()
        self.headline = self.add(Paragraph())
        self.headline.setStyleSheet("font-size: 14pt; font-weight: bold;")
        self.details = self.add(Paragraph())
        self.plot: Any = None
        self.job = Job(self, "Measure", self.run)
        self.export_button = self.save_button("Export CSV…", "metric.csv", self.export)
        self.add(SideBySide(self.job, self.export_button), fixed=True)
        for control in (self.source, self.other, *self.findChildren(SettingsForm)):
            control.changed.connect(self.guard(self.inputs_changed))
        self.source.changed.connect(self.guard(self.suggest))
        self.listen(self.viewer.layers.events, self.suggest, when=self._may_bring_a_match)
        self.listen(self.viewer.dims.events.point, self.inputs_changed, when=self._leaves_frame)
        self.listen(self.viewer.layers.events, self.inputs_changed, when=self._edits_an_input)
        self.guard(self.suggest)()
        self.inputs_changed()

    def add_inputs(self) -> None:
        """Add the controls below the picture, among them the second layer's picker, `other`."""
        raise NotImplementedError

    def suggest(self) -> None:
        """Choose a second layer that suits the picture, and drop what suited only the last one."""

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        """Read the controls, and return the work to do in the background."""
        raise NotImplementedError

    def run(self) -> None:
        if self.viewer_open and not self.job.running:
            source = self.source.required()
            self._frame = layers.frame_note(self.viewer, source)
            self.job.start(self.prepare(layers.on_show(self.viewer, source)), done=self._show)

    def inputs_changed(self) -> None:
        """Remove a result, finished or not, that no longer belongs to the controls."""
        self._frame = self.report = None
        self.headline.clear()
        self.details.clear()
        if self.plot is not None:
            self.plot.hide()
        self.export_button.setEnabled(False)

    def export(self, path: str) -> None:
        """Write the value, followed by any curve, as CSV."""
        assert self.report
        names, curve = (self.source.layer.name, self.other.layer.name), self.report.curve
        header = ["picture", "against", self.report.title or self.title, "notes"]
        rows = [[*names, self.report.value, self.report.details]]
        if curve:
            header += [curve.x_title, curve.y_title or self._y_title(f"{self.title} of the band")]
            rows += ([*names, None, None, x, y] for x, y in zip(curve.x, curve.y, strict=True))
        if curve and curve.error is not None:
            header.append("error (1 sd)")
            rows[1:] = ([*row, error] for row, error in zip(rows[1:], curve.error, strict=True))
        write_csv(path, header, (row + [None] * (len(header) - len(row)) for row in rows))
        self.say(f"Saved {path}.")

    def show_picture(self, name: str, picture: Picture) -> Any:
        """Lay `picture` over the scored one, in the layer that held it before."""
        shown = layers.layer_data(picture, name)
        return layers.update_output(self.viewer, name, shown, self.source.layer)

    def _offers(self, layer: Any) -> bool:
        return self.accepts(layer) and related.is_scorable(layer)

    def _may_bring_a_match(self, event: Any) -> bool:
        redrawn = event.type == "data" and self.source.layer in event.sources
        return self.other.layer is None and (redrawn or event.type in ("inserted", "name"))

    def _y_title(self, default: str) -> str:
        over_time = layers.is_series(self.source.layer) and not self._frame
        return (self.curve_title or default).replace("band", "frame" if over_time else "band")

    def _leaves_frame(self, _: object) -> bool:
        frame = self._frame
        return bool(frame) and frame != layers.frame_note(self.viewer, self.source.layer)

    def _edits_an_input(self, event: Any) -> bool:
        inputs = (self.source.layer, self.other.layer)
        return event.type in _EDITS and any(one in inputs for one in event.sources)

    def _show(self, report: Report) -> None:
        if self._frame is None:
            self.say("The inputs changed meanwhile; measure again.")
            return
        for name, picture in report.pictures.items():
            self.show_picture(name, replace(picture, metadata={layers.BY_PRODUCT: self.title}))
        pair = self.pairing.format(self.source.layer.name, self.other.layer.name)
        details = " ".join(filter(None, (pair, report.details, self._frame)))
        self.report = report = replace(report, details=details)
        headline = report.headline or self.caption.format(report.value)
        self.headline.setText(report.headline if np.isnan(report.value) else headline)
        self.details.setText(details.replace(f"{pair} ", f"{pair}\n", 1))
        self.export_button.setEnabled(True)
        if (curve := report.curve) is None:
            return
        if self.plot is None:
            from napari_spi.plugin.parts.plot import COLOURS, Band, Plot  # slow to import

            self.plot = self.add_plot(Plot(self))
            self.plot.legend.hide()
            self.shading = Band(COLOURS[0])
            self.plot.addItem(self.shading)
        reach = np.nan if curve.error is None else SIGMAS_95 * curve.error
        self.shading.show_around(curve.x, curve.y, reach)
        self.plot.show_curves({self.title: (curve.x, curve.y)})
        self.plot.curves[self.title].setSymbol("o" if curve.dots else None)
        self.plot.setLabels(bottom=curve.x_title, left=curve.y_title or self._y_title(self.title))
        self.plot.enableAutoRange()
        self.plot.show()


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
        False, "First fit the picture's scale and offset to the reference, as a layer.", main=True
    )


class ReferenceWidget(MetricWidget):
    function: ClassVar[Callable[..., float]]  # `metric` would hide QWidget's
    needs_range: ClassVar[bool] = False

    def add_inputs(self) -> None:
        missing = "Choose the reference: no layer is known to be this picture's ground truth."
        picker = LayerPicker(
            self, self._offers, follow=False, none=_CHOOSE, missing=missing, tooltip="The truth."
        )
        self.other = self.add(picker, "Reference")
        without = () if self.needs_range else ("data_range",)
        self.form = self.add(SettingsForm(ReferenceSettings, without=without, labels=_LABELS))
        picker.changed.connect(self.form_to_defaults)

    def form_to_defaults(self) -> None:
        """A data range and a fit of units belong to one reference."""
        self.form.set_values({name: getattr(ReferenceSettings, name) for name in self.form.fields})

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        reference = layers.on_show(self.viewer, self.other.required())
        name, settings = self.source.layer.name, self.form.settings()
        if self.other.layer is self.source.layer:
            raise SpiError("The reference is the picture itself; choose another layer.")
        if layers.is_series(self.source.layer) and layers.is_series(self.other.layer):
            metrics.matched(self.source.content(), self.other.content())
        metrics.matched(picture, reference)
        for series, cube in ((picture, reference), (reference, picture)):
            if series.times is not None and cube.kind == "cube" and cube.wavelengths is not None:
                raise SpiError("The frames of a time series cannot be scored against bands.")

        def work() -> Report:
            scored, notes, fitted = picture, fitness.reservations(picture, reference), {}
            if settings.fit_units:
                scale, offset = metrics.fit_units(picture, reference)
                scored = picture.like(np.float32(scale) * picture.data + np.float32(offset))
                notes.append(f"Fitted first: {scale:.4g} × picture {offset:+.4g}.")
                fitted = {f"{name} fitted": scored}
            elif not 0.2 < metrics.natural_range(picture) / metrics.natural_range(reference) < 5:
                notes.append("The two seem to be in different units; tick Match brightness.")
            options = {}
            if self.needs_range:
                options["data_range"] = settings.data_range or metrics.natural_range(reference)
                notes.append(f"Peak value {options['data_range']:g}.")
            report = self.score(name, scored, reference, **options)
            return replace(report, details=" ".join(notes), pictures={**fitted, **report.pictures})

        return work

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        metric = type(self).function
        curve = band_curve(picture, lambda: metrics.by_band(metric, picture, reference, **options))
        return Report(metric(picture, reference, **options), curve=curve)

    def suggest(self) -> None:
        source, chosen = self.source.layer, self.other.layer
        truth = source and related.truth_of(source, self.viewer.layers)
        self.other.refresh()
        self.other.layer = truth or (chosen if related.suits(source, chosen) else None)


class PsnrWidget(ReferenceWidget):
    title, caption = "PSNR (dB)", "PSNR {:.2f} dB"
    introduction = "Peak signal-to-noise ratio against a reference. Higher is better."
    function, needs_range = metrics.psnr, True


class SsimWidget(ReferenceWidget):
    title, caption = "SSIM", "SSIM {:.4f}"
    introduction = "Structural similarity to a reference, in 7×7 windows. 1 is identical."
    function, needs_range = metrics.ssim, True

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        """With nothing masked all bands weigh alike, so the slow curve gives the value too."""
        if all(np.isfinite(one.data).all() for one in (picture, reference)):
            by_band = partial(metrics.by_band, metrics.ssim, picture, reference, **options)
            if curve := band_curve(picture, by_band):
                return Report(float(curve.y.mean()), curve=curve)
        return super().score(name, picture, reference, **options)


class RmseWidget(ReferenceWidget):
    title, caption = "RMSE", "RMSE {:.4g}"
    introduction = "Root mean squared error against a reference, in the reference's unit."
    function = metrics.rmse


class SpectralAngleWidget(ReferenceWidget):
    title, caption = "Spectral angle (°)", "Mean angle {:.3g}°"
    curve_title = "RMSE of the band"
    introduction = (
        "The angle between each pixel's spectrum or colour and the reference's, whatever their "
        "brightness. The curve shows at which wavelengths they differ."
    )

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        if picture.times is not None:
            raise SpiError("A spectral angle needs bands or colours; this is a grey time series.")
        angles = metrics.spectral_angle_map(picture, reference).astype(np.float32)
        curve = band_curve(picture, lambda: metrics.by_band(metrics.rmse, picture, reference))
        pictures = {f"{name} angle": Picture(angles, geometry=picture.geometry)}
        return Report(metrics.mean_angle(angles), "", curve, pictures)


class DifferenceWidget(RmseWidget):
    introduction = "Adds picture − reference as a layer: red is too bright, and blue too dark."

    def score(self, name: str, picture: Picture, reference: Picture, **options: float) -> Report:
        error = picture.like(metrics.difference(picture, reference))
        if picture.kind == "colour":  # signed values cannot be shown as RGB
            error = Cube(error.planes, geometry=picture.geometry)
        return replace(super().score(name, picture, reference), pictures={f"{name} error": error})

    def show_picture(self, name: str, picture: Picture) -> Any:
        layer = super().show_picture(name, picture)
        if name.endswith(" error"):
            limit = max(map(abs, layer.contrast_limits))
            layer.colormap = "bwr"
            layer.contrast_limits_range = layer.contrast_limits = (-limit, limit)
        return layer


class SignalFitWidget(MetricWidget):
    title, caption = "Misfit (%)", "Misfit {:.3g} %"
    introduction = (
        "How far the signals that this picture would give lie from the measured ones. "
        "Much more than the noise means that it has lost or invented something."
    )
    curve_title, withheld = "error of the band (rms)", False

    def add_inputs(self) -> None:
        missing = "Choose the measurement: none is known to be this picture's own."
        self.other = LayerPicker(
            self, layers.is_measurement, follow=False, none=_CHOOSE, missing=missing
        )
        self.add(self.other, "Measurement")

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        measurement, frames = self.other.content(), len(self.source.content().channels)
        if frames != measurement.frames:
            raise SpiError(f"The picture has {frames} frame(s), the signals {measurement.frames}.")
        frame = layers.frame_on_show(self.viewer, self.source.layer)
        if frame is not None and measurement.times is not None:
            measurement = measurement.frame(frame)

        def work() -> Report:
            fit = self.fit(picture, measurement)
            details = f"{fit.rms:.4g} rms in the signals' unit, over {len(fit.residual)} patterns."
            details += f" A flat picture would score 100 %. {fit.against_noise(self.withheld)}"
            if not fitness.is_made_from(picture, measurement):
                details = f"The picture hardly follows these signals; are they its own? {details}"
            return Report(100 * fit.relative, details, band_curve(picture, lambda: fit.rms_by_band))

        return work

    def fit(self, picture: Any, measurement: Measurement) -> SignalFit:
        return signal_fit(picture, measurement)

    def suggest(self) -> None:
        self.other.refresh()
        self.other.layer = related.measurement_of(self.source.layer, self.viewer.layers)


class WithheldWidget(SignalFitWidget):
    title, caption = "Withheld error (%)", "Withheld error {:.3g} %"
    introduction = (
        "Repeats this picture's reconstruction without some of the signals, and predicts them. "
        "Lower is better, down to the noise."
    )
    missing, withheld = "There is no reconstruction; make one first.", True

    @staticmethod
    def accepts(layer: Any) -> bool:
        return layers.holds(layer, Reconstruction)

    def fit(self, picture: Reconstruction, measurement: Measurement) -> SignalFit:
        return try_withheld(picture, measurement, self.job.cancelled).withheld
