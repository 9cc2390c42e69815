"""Running a network: its device, its random numbers, and fitting it to one measurement.

Nothing here touches torch's global generator, which other plugins and other threads share.
Random numbers are drawn on the CPU and then moved, so that a seed means the same on any device.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

import torch
from torch.nn import init
from torch.optim.adam import adam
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

# Takes the number of an iteration, from 0, and returns the estimate and the losses after it.
Update = Callable[[int], tuple[torch.Tensor, Mapping[str, torch.Tensor]]]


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


class Adam:
    """Torch's fused Adam. Its `Optimizer` class is avoided, since it takes seconds to import."""

    def __init__(
        self, weights: Iterable[torch.Tensor], betas: tuple[float, float] = (0.9, 0.999)
    ) -> None:
        self._weights, self._betas = list(weights), betas
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        self._counts = [weight.new_zeros(()) for weight in self._weights]

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        """Take one step down `loss`, computing no gradient for any other network's weights."""
        # Unlike autograd.grad, this lays each gradient out like its weight, as fused Adam assumes.
        loss.backward(inputs=self._weights)
        gradients = [cast(torch.Tensor, weight.grad) for weight in self._weights]
        with torch.no_grad():
            adam(
                self._weights,
                gradients,
                self._means,
                self._squares,
                [],
                self._counts,
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
        for weight in self._weights:
            weight.grad = None


def ramp(step: int, steps: int, rising: int) -> float:
    """Return the share of the learning rate: up over `rising` steps, then down to 0 at the end."""
    return min((step + 1) / rising, 1 - step / steps)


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
            estimate, losses = update(iteration)
        yield Step(
            estimate.detach().cpu().numpy(),
            (iteration + 1) / iterations,
            {name: loss.item() for name, loss in losses.items()},
        )
