"""The least-norm solution x = A⁺·y."""

from collections.abc import Iterator

from napari_spi.methods.base import Method, Problem, Step
from napari_spi.methods.demosaic import DemosaicOptions, with_demosaicing


@with_demosaicing
def solve(problem: Problem, options: DemosaicOptions) -> Iterator[Step]:
    yield Step(problem.start)


METHOD = Method(
    "pinv",
    "Pseudo-inverse",
    "The least-norm image: instant, and exact when every pattern was measured.",
    solve,
    DemosaicOptions,
    raw=True,
    batch_pixels=lambda options: 2**21,
)
