"""PIDL (Wang et al., Photonics Research 10, 104, 2022): a U-Net trained for one pattern set."""

from dataclasses import dataclass

from napari_spi.methods.base import Method, Options
from napari_spi.methods.networks import DeviceSettings
from napari_spi.options import option


@dataclass(frozen=True, kw_only=True)
class PidlTraining(DeviceSettings):
    minutes: float = option(
        10.0,
        "Training budget: a fixed amount of work that takes about this many minutes on two cores.",
        low=0.001,
        high=10**4,
        main=True,
    )


@dataclass(frozen=True, kw_only=True)
class PidlOptions(PidlTraining, Options):
    finetune: bool = option(False, "Then fit the network to this measurement.", main=True)
    iterations: int = option(300, "The most steps of fine-tuning.", low=1, high=10**6)
    learning_rate: float = option(1e-3, "Adam's rate for fine-tuning.", low=1e-7, high=1)
    scenes: str | None = option(None, "A folder of pictures to train on.", unset="generated")
    weights: str | None = option(
        None, "A network file that was trained for these patterns.", unset="cached"
    )


METHOD = Method(
    "pidl",
    "Physics-informed network",
    "Trains once for each pattern set, which takes about ten minutes; instant from then on.",
    f"{__name__}.solver:solve",
    PidlOptions,
    batch_pixels=lambda options: 1 if options.finetune else 2**16,
)
