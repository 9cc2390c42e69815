"""Finds steady sines in a series whose scatter varies along the way."""

import numpy as np
from numpy.polynomial import legendre

from napari_spi.calibration import trends

_FEWEST_CYCLES = 3  # fewer are a drift


class Sines:
    """Fits `values` as a cubic `drift` and a `ripple` of sines, trusting quiet stretches most."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self._place = values, np.linspace(-1, 1, len(values))
        self._cubics = legendre.legvander(self._place, 3)
        self._rates = np.zeros(0)  # in radians per unit of place
        self.drift, self.ripple = np.full(len(values), np.median(values)), np.zeros(len(values))
        for _ in range(2):
            self._improve()

    def add_clearest(self) -> bool:
        """Fit one more sine, if the rest holds a clear one."""
        from scipy.fft import next_fast_len, rfft

        count = len(self._values)
        rest, weights = self._rest()
        length = next_fast_len(3 * count, real=True)
        heights = np.abs(rfft((rest * weights / weights.max()).astype(np.float32), length))
        peak = 3 * _FEWEST_CYCLES + int(heights[3 * _FEWEST_CYCLES :].argmax())
        usual = np.median(heights[max(0, peak - 150) : peak + 150])
        clear = np.sqrt(np.log2(count) + 14)  # noise gets there in one of 2**14 runs
        if heights[peak] <= clear * usual or trends.scatter(rest) < 1e-6 * self.drift[0]:
            return False
        self._rates = np.append(self._rates, np.pi * (count - 1) * peak / length)
        for _ in range(4):
            self._improve()
        return True

    def _rest(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what the fit leaves, and a weight for each: one over the variance around it."""
        from scipy.ndimage import uniform_filter1d

        rest = self._values - self.drift - self.ripple
        size = np.abs(rest)
        spread = np.maximum(uniform_filter1d(size, 31), 0.3 * np.median(size))
        return rest, 1 / (spread**2 + rest**2 / 8 + (1e-7 * self._values.max()) ** 2)

    def _improve(self) -> None:
        waves = np.exp(1j * np.outer(self._place, self._rates))
        # A sine may grow or fade along the run; the same terms show how far off its rate is.
        sines = np.hstack([waves, waves * self._place[:, None]]).view(np.float64)
        basis = np.hstack([self._cubics, sines]) if len(self._rates) else self._cubics
        weighted = basis.T * self._rest()[1]
        terms = np.linalg.lstsq(weighted @ basis, weighted @ self._values, rcond=1e-12)[0]
        self.drift, self.ripple = self._cubics @ terms[:4], sines @ terms[4:]
        size, change = terms[4:].view(complex).reshape(2, -1)
        self._rates = self._rates - np.clip((change / size).imag, -1, 1)
