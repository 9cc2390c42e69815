"""deepinv and spyrit, set up to solve our measurements. Set-up is left out of their times."""

import deepinv
import numpy as np
import torch
from spyrit.core import meas, nnet, recon

import napari_spi as spi
from napari_spi.patterns.walsh import sylvester_row

DEEPINV_WEIGHTS = (0.003, 0.01, 0.02, 0.04)


def _least_norm(measurement):
    """An image with exactly these signals, from which each peer takes them in its own way."""
    data = spi.reconstruct(measurement, "pinv").data
    return torch.from_numpy(data).reshape(-1, 1, *measurement.patterns.shape)


def deepinv_tv(measurement, weight):
    """FISTA with a TV prior: 15 outer steps of 5 inner ones, far quicker than its defaults."""
    patterns = measurement.patterns
    (rows, cols), (u, v) = patterns.shape, patterns.indices.T
    physics = deepinv.physics.SinglePixelCamera(len(patterns), (1, rows, cols))
    mask = torch.zeros(1, 1, rows, cols)
    mask[..., sylvester_row(u, rows), sylvester_row(v, cols)] = 1
    physics.update_parameters(mask=mask)
    signals = physics.A(_least_norm(measurement))

    def solve():
        prior = deepinv.optim.TVPrior(n_it_max=5)
        prior.TVModel = deepinv.models.TVDenoiser(n_it_max=5, tau=0.25)
        model = deepinv.optim.FISTA(
            data_fidelity=deepinv.optim.L2(),
            prior=prior,
            lambda_reg=weight,
            stepsize=1.0,
            max_iter=15,
        )
        with torch.inference_mode():
            return model(signals, physics).numpy()

    return solve


def spyrit_pinv(measurement, unet=False):
    """PinvNet, optionally with spyrit's U-Net, which is untrained and so good only for timing."""
    patterns = measurement.patterns
    order = np.zeros(patterns.shape, np.float32)
    order[tuple(patterns.indices.T)] = np.arange(len(patterns), 0, -1)
    camera = meas.HadamSplit2d(patterns.shape[0], len(patterns), torch.from_numpy(order))
    denoiser = nnet.Unet() if unet else torch.nn.Identity()
    model = recon.PinvNet(camera, denoi=denoiser, use_fast_pinv=True, reshape_output=True).eval()
    signals = camera.measure_H(_least_norm(measurement))

    def solve():
        with torch.inference_mode():
            return model.reconstruct(signals).numpy()

    return solve
