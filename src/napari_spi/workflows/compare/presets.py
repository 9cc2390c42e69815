"""The papers' studies, which `napari-spi compare --preset` runs."""

from typing import Any

from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES
from napari_spi.workflows.compare.study import Grid, Study, Variant

_APD, _TV = Variant("apd", "apd"), Variant("tv", "tv")
_CLASSICAL = [Variant(f"{name}, Malvar", name, {"demosaic": "malvar"}) for name in ("gd", "tv")]
_PIDL = [Variant("pidl", "pidl"), Variant("pidl, fine-tuned", "pidl", {"finetune": True})]
_GREY = {"size": 64, "rate": 0.1, "order": "cake-cutting"}
_COLOUR = {"size": 128, "order": "cake-cutting"}
_BEST_CELLS = {0.01: 4, 0.05: 2}  # by rate, for every method but the Malvar ones

# APD-Net: colour from few patterns, pattern families, noise, and step counts.
_APD_STUDY = Study(
    "The diffusion prior against total variation and pidl, in colour and in grey.",
    [
        Grid(
            "cells",
            SIX_PICTURES,
            [*_CLASSICAL, _TV],
            {"bayer": [1, 2, 4, 8], "rate": list(_BEST_CELLS)},
            _COLOUR,
        ),
        *(
            Grid(
                f"colour-{rate * 100:g}",
                SIX_PICTURES,
                [_TV, *_PIDL, _APD],
                fixed=_COLOUR | {"rate": rate, "bayer": cell},
            )
            for rate, cell in _BEST_CELLS.items()
        ),
        Grid(
            "colour-order",
            SIX_PICTURES,
            [_TV, _APD],
            {"rate": list(_BEST_CELLS)},
            _COLOUR | {"order": "colour", "bayer": 1},
        ),
        Grid(
            "orders",
            SIX_PICTURES,
            [_TV, _APD],
            {"order": ["cake-cutting", "walsh", "random"]},
            _GREY,
        ),
        Grid("random", SIX_PICTURES, [_TV, _APD], fixed={"size": 64, "family": "random"}),
        Grid("noise", SIX_PICTURES, [_TV, _APD], {"snr_db": [10, 20, 30]}, _GREY),
        Grid(
            "steps",
            SIX_PICTURES,
            [
                _APD,
                Variant("apd, 100 steps from noise", "apd", {"start": "noise", "steps": 100}),
                Variant("apd, 15 steps", "apd", {"steps": 15}),
                Variant("apd, plain", "apd", {"fast": False}),
            ],
            fixed=_GREY,
        ),
    ],
)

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

# The simulations of the physics-guided GAN paper, and the grids that judge our defaults.
_GAN_STUDY = Study(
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

PRESETS = {"apd": _APD_STUDY, "gan": _GAN_STUDY}
