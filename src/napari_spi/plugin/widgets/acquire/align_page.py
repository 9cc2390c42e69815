"""The Align tab: test patterns, placement, timing and references."""

from typing import TYPE_CHECKING

from magicgui.widgets import ComboBox

from napari_spi.hardware import calibration
from napari_spi.hardware.calibration import Reference
from napari_spi.hardware.frames import TEST_PATTERNS, Placement
from napari_spi.hardware.settings import Timing
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.panel import sentence, side_by_side
from napari_spi.plugin.widgets.acquire.page import Page

if TYPE_CHECKING:
    from napari_spi.plugin.widgets.acquire.widget import AcquireWidget


class AlignPage(Page):
    """Holds the `dark` and `white` references for the next run, once they are taken."""

    def __init__(self, widget: "AcquireWidget") -> None:
        super().__init__()
        self._widget, button = widget, widget.button
        self.dark: Reference | None = None
        self.white: Reference | None = None
        tooltip = "Shown while the rig is idle, where the patterns will be."
        self.pattern = self.add(ComboBox(choices=TEST_PATTERNS, tooltip=tooltip), "Test pattern")
        self.placement = self.add(SettingsForm(Placement))
        self.timing = self.add(SettingsForm(Timing))
        self.exposure_button = button(
            "Find exposure", self._find_exposure, "Fill 80 % of the range with the all-on pattern."
        )
        self.settling_button = button(
            "Find settling", self._find_settling, "Find how long a new frame takes to arrive."
        )
        self.dark_button = button("Take dark", self._take_dark, "Read black frames.")
        self.white_button = button(
            "Take white", self._take_white, "Put a white target in place of the sample first."
        )
        self.forget_button = button("Forget", self.forget_references, "Drop both references.")
        self.add(side_by_side(self.exposure_button, self.settling_button))
        self.add(side_by_side(self.dark_button, self.white_button, self.forget_button))
        self.references = self.add(sentence(""))
        self._list_references()

    def forget_references(self) -> None:
        self.dark = self.white = None
        self._list_references()

    def _find_exposure(self) -> None:
        shape = self._widget.plan().shape
        self._widget.with_rig(
            lambda rig: calibration.find_exposure(rig, shape),
            lambda found: self._widget.say(f"Set the exposure to {found:g} ms."),
        )

    def _find_settling(self) -> None:
        plan = self._widget.plan()
        self._widget.with_rig(
            lambda rig: calibration.find_settling(rig, plan.patterns()),
            lambda found: self._widget.say(f"Set the settling time to {found:g} ms."),
        )

    def _take_dark(self) -> None:
        shape = self._widget.plan().shape
        self._widget.with_rig(
            lambda rig: calibration.take_dark(rig, shape), lambda taken: self._keep("dark", taken)
        )

    def _take_white(self) -> None:
        plan = self._widget.plan()
        self._widget.with_rig(
            lambda rig: calibration.take_white(rig, plan.shape, colour=bool(plan.bayer)),
            lambda taken: self._keep("white", taken),
        )

    def _keep(self, name: str, reference: Reference) -> None:
        setattr(self, name, reference)
        self._widget.say(f"Took the {name} reference, for the runs that you start from now on.")
        self._list_references()

    def _list_references(self) -> None:
        both = {"dark": self.dark, "white": self.white}
        taken = [f"{name} at {one.exposure_ms:g} ms" for name, one in both.items() if one]
        self.references.setText(f"References: {', '.join(taken) or 'none'}.")
