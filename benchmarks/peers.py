"""deepinv and spyrit, set up to solve our measurements by their quickest routes.

Each function does its set-up, and returns a function that solves: only that one is timed.
"""

import deepinv
import numpy as np
import torch
from deepinv.physics import DecomposablePhysics
from spyrit.core import inverse, meas, nnet

import napari_spi as spi
from benchmarks.tuning import tune
from napari_spi.patterns.orders import sylvester_row

# The quickest of the settings that we tried, and far quicker than deepinv's defaults.
DENOISER = {"n_it_max": 2, "tau": 0.5}
# A cube goes quicker in parts that fit the processor's cache.
PIXELS_AT_ONCE, U_NET_PIXELS_AT_ONCE = 2**19, 2**16


def deepinv_pinv(measurement):
    """`A_dagger`. Dense patterns have theirs stored as a matrix."""
    patterns, images = measurement.patterns, _least_norm(measurement)
    if patterns.family == "dense":
        physics = deepinv.physics.CompressedSensing(1, images.shape[1:])
        physics._A = _matrix(patterns)
        physics._A_dagger = torch.linalg.pinv(physics._A)
    else:
        physics = _grey_physics(patterns)
    return _solver(physics.A_dagger, physics.A(images), patterns, _demosaicing(patterns))


def spyrit_pinv(measurement, unet=False):
    """`PseudoInverse`, and optionally the untrained `Unet`. None for what spyrit cannot do."""
    patterns, images = measurement.patterns, _least_norm(measurement)
    if patterns.family == "dense":
        camera = meas.Linear(_matrix(patterns), patterns.shape)
        pinv, signals = inverse.PseudoInverse(camera, store_H_pinv=True), camera.measure(images)
    elif patterns.family == "hadamard":
        order = torch.zeros(patterns.shape)
        order[*torch.tensor(patterns.indices.T)] = torch.arange(len(patterns), 0.0, -1)
        try:
            camera = meas.HadamSplit2d(patterns.shape[0], len(patterns), order)
        except RuntimeError:  # it reserves a matrix of pixels² values, 275 GB at 512×512
            return None
        pinv, signals = inverse.PseudoInverse(camera), camera.measure_H(images)
    else:
        return None
    if unet:
        return _solver(pinv, signals, patterns, nnet.Unet().eval(), U_NET_PIXELS_AT_ONCE)
    return _solver(pinv, signals, patterns, _demosaicing(patterns))


def deepinv_tv(measurement, weight, steps, watch=None):
    """FISTA with a TV prior, from the pseudo-inverse. `watch` sees the images of each step."""
    patterns, images = measurement.patterns, _least_norm(measurement)
    physics = grey = _grey_physics(patterns)
    demosaic = _demosaicing(patterns)
    if patterns.bayer:
        mask = _mosaic(patterns)
        physics = DecomposablePhysics(
            V_adjoint=lambda x: grey.V_adjoint((x * mask).sum(1, keepdim=True)),
            V=lambda y: grey.V(y) * mask,
            mask=grey.mask,
        )
    prior = deepinv.optim.TVPrior()
    prior.explicit_prior = False  # or each step would also work out the cost
    prior.TVModel = deepinv.models.TVDenoiser(**DENOISER)
    if watch:
        prior.TVModel.register_forward_hook(lambda _, __, x: watch(_arranged(x, patterns)))
    model = deepinv.optim.FISTA(
        deepinv.optim.L2(),
        prior,
        lambda_reg=float(weight),
        max_iter=steps,
        custom_init=lambda y, _: {"est": (demosaic(grey.A_dagger(y)),) * 2},
    )

    def fista(signals):
        images = model(signals, physics)
        prior.TVModel.x2 = prior.TVModel.u2 = None  # or the next call would start from them
        return images

    return _solver(fista, grey.A(images), patterns)


def tuned_deepinv_tv(measurement, truth):
    """Return `deepinv_tv` at its best. A cube is tuned on 16 of its bands."""
    sample = measurement
    if measurement.bands > 1:
        bands = np.s_[:: measurement.bands // 16]
        sample = spi.Measurement(measurement.patterns, measurement.signals[:, bands])
        truth = truth[bands]
    return deepinv_tv(measurement, *tune(lambda *how: deepinv_tv(sample, *how)(), truth))


def _solver(solve, signals, patterns, finish=lambda images: images, pixels=PIXELS_AT_ONCE):
    parts = signals.split(max(1, pixels // patterns.pixels))

    @torch.inference_mode()
    def run():
        images = [finish(solve(part)) for part in parts]
        return _arranged(torch.cat(images) if len(images) > 1 else images[0], patterns)

    return run


def _arranged(images, patterns):
    return (images[0].permute(1, 2, 0) if patterns.bayer else images).numpy()


def _least_norm(measurement):
    """Grey images with exactly these signals, from which each peer takes them in its own way."""
    patterns = measurement.patterns
    images = patterns.operator.pinv(measurement.signals.reshape(len(patterns), -1).T)
    return torch.tensor(images.sum(axis=1, keepdims=True), dtype=torch.float32)


def _grey_physics(patterns):
    """deepinv's model of the patterns, with orthonormal rows, so that FISTA's step is 1."""
    rows, cols = shape = patterns.shape
    if patterns.family == "hadamard":
        u, v = patterns.indices.T
        physics = deepinv.physics.SinglePixelCamera(len(patterns), (1, rows, cols))
        physics.mask.zero_()[..., sylvester_row(u, rows), sylvester_row(v, cols)] = 1
        return physics
    if patterns.family == "fourier":  # real transforms, twice as quick as its complex `MRI`

        def spectrum(images):
            return torch.view_as_real(torch.fft.rfft2(images, norm="ortho"))

        seen = spectrum(torch.tensor(patterns.operator.pinv(np.ones(len(patterns)))))
        return DecomposablePhysics(
            V_adjoint=spectrum,
            V=lambda y: torch.fft.irfft2(torch.view_as_complex(y), shape, norm="ortho"),
            mask=(seen.abs() > 1e-6 * seen.abs().max()).float(),
        )
    basis = torch.linalg.qr(_matrix(patterns).T).Q.T.contiguous()
    return DecomposablePhysics(
        V_adjoint=lambda x: x.flatten(2) @ basis.T, V=lambda y: (y @ basis).unflatten(2, shape)
    )


def _matrix(patterns):
    return torch.tensor(patterns.to_array(), dtype=torch.float32).flatten(1)


def _mosaic(patterns):
    return torch.tensor(patterns.bayer.mask(patterns.shape), dtype=torch.float32)


def _demosaicing(patterns):
    """Bilinear interpolation of a colour mosaic, which neither peer has. Grey stays as it is."""
    if not patterns.bayer:
        return lambda images: images
    mask, red = _mosaic(patterns), torch.tensor([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]]) / 4
    green = torch.tensor([[0.0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    kernels = torch.stack([red, green, red])[:, None]
    return lambda mosaic: torch.conv2d(
        torch.nn.functional.pad(mosaic * mask, (1, 1, 1, 1), "reflect"), kernels, groups=3
    )
