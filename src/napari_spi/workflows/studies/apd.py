"""The study of APD-Net: colour from few patterns, pattern families, noise, and step counts."""

from napari_spi.scenes.photographs import SIX_PICTURES
from napari_spi.workflows.compare.study import Grid, Study, Variant

_APD, _TV = Variant("apd", "apd"), Variant("tv", "tv")
_CLASSICAL = [Variant(f"{name}, Malvar", name, {"demosaic": "malvar"}) for name in ("gd", "tv")]
_PIDL = [Variant("pidl", "pidl"), Variant("pidl, fine-tuned", "pidl", {"finetune": True})]
_GREY = {"size": 64, "rate": 0.1, "order": "cake-cutting"}
_COLOUR = {"size": 128, "order": "cake-cutting"}
_BEST_CELLS = {0.01: 4, 0.05: 2}  # by rate, for every method but the Malvar ones

STUDY = Study(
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
