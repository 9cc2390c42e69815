"""The least-norm solution x = A⁺·y."""

from collections.abc import Iterator

from napari_spi.methods.base import Method, Options, Problem, Step


def solve(problem: Problem, options: Options) -> Iterator[Step]:
    yield Step(problem.start)


METHOD = Method(
    "pinv",
    "Pseudo-inverse",
    "The least-norm image: instant, and exact when every pattern was measured.",
    solve,
    raw=True,
)
