"""The simulations of the physics-guided GAN paper, and the grid that judges our defaults."""

from typing import Any

from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES
from napari_spi.workflows.compare.study import Grid, Study, Variant

_TV = Variant("tv", "tv")
_GIDC = Variant("gidc", "gidc")
_PUBLISHED = Variant("gan, published", "gan", {"preset": "published"})
_DEFAULT = Variant("gan", "gan")
_PLAIN = Variant("gan, no adversary", "gan", {"adversarial_weight": 0.0})
_ALL = [_TV, _GIDC, _PUBLISHED, _DEFAULT, _PLAIN]

# The paper adds noise to the picture without saying how much.
_PAPER = {"size": 64, "order": "haar", "rate": 0.1, "picture_noise": 0.05}
_CONDITIONS: dict[str, list[Any]] = {
    "rate": [0.05, 0.1, 0.2],
    "order": ["haar", "cake-cutting"],
    "snr_db": [None, 20],
}

STUDY = Study(
    "The physics-guided GAN beside tv and gidc: rates, learning rates, iterations and times.",
    [
        Grid("rates", SIX_PICTURES, _ALL, {"rate": [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]}, _PAPER),
        Grid(
            "learning-rates",
            SIX_PICTURES,
            [_PUBLISHED, _DEFAULT],
            {"learning_rate": [1e-5, 1e-4, 1e-3, 1e-2]},
            _PAPER,
        ),
        Grid(
            "iterations",
            SIX_PICTURES,
            [_GIDC, _PUBLISHED, _DEFAULT],
            {"iterations": [150, 250, 450]},
            _PAPER,
        ),
        Grid("conditions", SIX_PICTURES, [_TV, _GIDC, _DEFAULT, _PLAIN], _CONDITIONS),
        Grid("held-out", HELD_OUT, [_TV, _GIDC, _DEFAULT], _CONDITIONS),
    ],
)
