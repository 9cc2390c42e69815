"""Weights for `learned` as version 0.1 laid them out."""

import numpy as np
import torch

_ROUND = {
    "read": (32, 8, 3, 3),
    "read_colour": (32, 16, 3, 3),
    "down": (64, 32, 2, 2),
    "coarse_in": (64, 64, 3, 3),
    "coarse_out": (64, 64, 3, 3),
    "up": (128, 64, 1, 1),
    "fine": (32, 32, 3, 3),
    "write": (4, 32, 3, 3),
    "write_colour": (8, 32, 3, 3),
    "gains": (96, 32),
}
RELEASED_PIXELS = [0.6317, 0.2262, 0.6371, 0.562, 0.2459, 0.3863, 0.4818, 0.5668, 0.2318]


def released_weights():
    layers = {"context.0": (32, 14), "log_errors": (6, 14)}
    layers |= {f"rounds.{n}.{name}": shape for n in range(6) for name, shape in _ROUND.items()}
    bits, weights = np.random.PCG64(0), {}
    for layer, shape in layers.items():
        gain = (0.05 if "write" in layer else 1) / np.prod(shape[1:]) ** 0.5
        for part, size in (("weight", shape), ("bias", shape[:1])):
            values = gain * (bits.random_raw(size) / 2**63 - 1)
            weights[f"{layer}.{part}"] = torch.from_numpy(values).half()
    return weights
