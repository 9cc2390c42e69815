"""Running a network: its device, its random numbers, and fitting it to one measurement.

Nothing here touches torch's global generator, which other plugins and other threads share.
Random numbers are drawn on the CPU and then moved, so that a seed means the same on any device.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import torch
from torch.nn import init
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch.overrides import TorchFunctionMode

from napari_spi.errors import SpiError
from napari_spi.methods.base import Problem, Step

_GPUS: dict[str, Callable[[], bool]] = {
    "cuda": torch.cuda.is_available,
    "mps": torch.backends.mps.is_available,
}
_INITIALISERS = (init.uniform_, init.normal_, init.kaiming_uniform_)

# While diffusers loads a model, it disables torch's initialisers for every thread, so a layer
# built at that moment would hold whatever was in memory. Loading and building take turns.
BUILDING = threading.RLock()

SMALLEST_SIDE, LARGEST_SIDE = 16, 256

# Takes one step, and returns the estimate and the losses.
Update = Callable[[], tuple[torch.Tensor, Mapping[str, torch.Tensor]]]


def choose_device(name: str = "auto") -> torch.device:
    """Return the device called `name`; "auto" is a CUDA or Apple GPU if present, else the CPU."""
    if name == "auto":
        name = next((gpu for gpu, present in _GPUS.items() if present()), "cpu")
    elif name in _GPUS and not _GPUS[name]():
        raise SpiError(f"PyTorch finds no {name} device here; set device to auto or cpu.")
    return torch.device(name)


class Randomness(TorchFunctionMode):
    """A run's own random numbers.

    Layers built inside `with randomness:` draw their first weights from it, in this thread only.
    Build them on the CPU, then move them.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def __enter__(self) -> Self:
        BUILDING.acquire()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        BUILDING.release()

    def normal(self, shape: Sequence[int], device: torch.device) -> torch.Tensor:
        """Return standard normal values."""
        return torch.randn(tuple(shape), generator=self.generator).to(device)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _INITIALISERS:
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **(kwargs or {}))


def descend(optimiser: Optimizer, loss: torch.Tensor, schedule: LRScheduler | None = None) -> None:
    """Take one step down `loss`, computing no gradient for any other network's weights."""
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
    optimiser.zero_grad()
    if schedule:
        schedule.step()


def warm_up_and_decay(optimiser: Optimizer, steps: int, warm_up: int) -> LRScheduler:
    """Raise the learning rate over `warm_up` steps, then lower it to 0 at the last of `steps`."""
    return LambdaLR(optimiser, lambda step: min((step + 1) / warm_up, 1 - step / steps))


def check_size(problem: Problem) -> None:
    """Refuse images that are too small for a U-Net, or too large to fit one to in minutes."""
    rows, cols = problem.patterns.shape
    if min(rows, cols) < SMALLEST_SIDE or max(rows, cols) > LARGEST_SIDE:
        raise SpiError(
            f"Untrained networks take images of {SMALLEST_SIDE} to {LARGEST_SIDE} pixels a side, "
            f"not {rows}×{cols}; use the method tv."
        )


def standardised(values: torch.Tensor) -> torch.Tensor:
    """Return each item of a batch with mean 0 and variance 1; a constant one becomes 0."""
    axes = tuple(range(1, values.ndim))
    centred = values - values.mean(axes, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(axes, keepdim=True) + 1e-12)


def fit(update: Update, iterations: int) -> Iterator[Step]:
    """Yield a step after each of `iterations` calls of `update`."""
    for iteration in range(iterations):
        with torch.enable_grad():  # never across a yield, where it would reach the caller
            estimate, losses = update()
        values = {name: loss.item() for name, loss in losses.items()}
        yield Step(estimate.detach().cpu().numpy(), (iteration + 1) / iterations, values)
