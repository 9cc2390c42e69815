"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of the gradients' covariance on each axis."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH_EVERY = 20  # steps between updates of the eigenvectors
_DECAY = 0.01


class Soap:
    """Weights of one shape are stacked, so that a step takes few calls however deep the network."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._stacks: dict[str, list[Tensor]] = defaultdict(list)
        for weight in weights.values():
            self._stacks["x".join(map(str, weight.shape))].append(weight)
        self.state = {"taken": torch.tensor(0)}
        for key, members in self._stacks.items():
            zeros = torch.zeros_like(_stacked(members))
            self.state |= {f"{key}.mean": zeros, f"{key}.square": zeros.clone()}
            for axis, size in _axes(zeros):
                identity = torch.eye(size, device=zeros.device).repeat(len(members), 1, 1)
                self.state |= {f"{key}.basis{axis}": identity, f"{key}.cov{axis}": 0 * identity}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move the weights down their gradients, and clear those."""
        state = self.state
        taken = int(state["taken"].add_(1))
        size = rate * (1 - _MEMORY**taken) ** 0.5 / (1 - _MOMENTUM**taken)
        for key, members in self._stacks.items():
            gradient = _stacked(
                [torch.zeros_like(w) if w.grad is None else w.grad for w in members]
            )
            mean, square = state[f"{key}.mean"], state[f"{key}.square"]
            bases = {axis: state[f"{key}.basis{axis}"] for axis, _ in _axes(gradient)}
            rotated = _rotated(gradient, bases)
            mean.lerp_(rotated, 1 - _MOMENTUM)
            square.mul_(_MEMORY).addcmul_(rotated, rotated, value=1 - _MEMORY)
            updates = _rotated((square + 1e-24).rsqrt_().mul_(mean), bases, back=True)
            for weight, update in zip(members, updates, strict=True):
                stored = _as_stored(weight).mul_(1 - rate * _DECAY)
                stored.sub_(update.view(stored.shape), alpha=size)
                weight.grad = None
            for axis in bases if taken % 2 else ():  # every other gradient is enough
                rows = gradient.movedim(axis, 1).flatten(2)
                state[f"{key}.cov{axis}"].baddbmm_(rows, rows.mT, beta=_MEMORY)
                if taken % _REFRESH_EVERY == 1:
                    self._refresh(key, axis)

    def _refresh(self, key: str, axis: int) -> None:
        """Take one step of subspace iteration, and carry Adam's averages into the new basis."""
        covariance, old = (self.state[f"{key}.{part}{axis}"] for part in ("cov", "basis"))
        images = covariance @ old
        strengths = (old * images).sum(1, keepdim=True)
        images = images / (strengths.amax(2, keepdim=True) + 1e-30) + 1e-6 * old
        new = torch.linalg.qr(images.take_along_dim(strengths.argsort(descending=True), 2)).Q
        turn = old.mT @ new
        for part, matrix in (("mean", turn), ("square", turn.square())):
            values = self.state[f"{key}.{part}"]
            values.copy_(_rotated(values, {axis: matrix}))
        old.copy_(new)


def _as_stored(weight: Tensor) -> Tensor:
    """Return a view with the inputs last, as they lie in memory."""
    return weight.detach().movedim(1, -1) if weight.ndim > 1 else weight.detach()[:, None]


def _stacked(tensors: list[Tensor]) -> Tensor:
    """Return (count, outputs, taps, inputs)."""
    stack = torch.stack([*map(_as_stored, tensors)])
    return stack.reshape(*stack.shape[:2], -1, stack.shape[-1])


def _axes(stack: Tensor) -> list[tuple[int, int]]:
    """Return the axes to precondition, with their sizes; a bias has none."""
    return [(axis, n) for axis, n in enumerate(stack.shape) if axis and min(n, stack.shape[3]) > 1]


def _rotated(stack: Tensor, bases: Mapping[int, Tensor], back: bool = False) -> Tensor:
    shape = stack.shape
    for axis, basis in bases.items():
        matrix = basis if back else basis.mT
        if axis == 2:
            stack = matrix[:, None] @ stack
        else:
            stack = matrix @ stack.flatten(2) if axis == 1 else stack.flatten(1, 2) @ matrix.mT
        stack = stack.view(shape)
    return stack
