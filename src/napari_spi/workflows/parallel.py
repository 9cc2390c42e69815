"""Runs many jobs one after another, or on dask.distributed."""

import logging
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from napari_spi.errors import SpiError
from napari_spi.options import Settings, option

Job = TypeVar("Job")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
# Ctrl+C reaches the workers too, and each would print a traceback. The command closes them.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@dataclass(frozen=True, kw_only=True)
class Cluster(Settings):
    """Where jobs run; by default, in this process.

    Parameters
    ----------
    workers, scheduler : a number of local processes, or a dask scheduler's address

    Examples
    --------
    >>> list(run_jobs(abs, [-2], Cluster()))
    [(-2, 2)]
    """

    workers: int | None = option(
        None, "Run on this many local processes, of one core each.", low=1, high=256, unset="none"
    )
    scheduler: str | None = option(
        None, "Run on the dask scheduler at this address, tcp://HOST:PORT.", unset="none"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers and self.scheduler:
            raise SpiError("Give either a number of workers or a scheduler, but not both.")


def run_jobs(
    work: Callable[[Job], Result], jobs: Iterable[Job], cluster: Cluster | None = None
) -> Generator[tuple[Job, Result | SpiError]]:
    """Yield each job with its result, or with why it failed, as they finish.

    Only the results of running jobs are held, so memory does not grow with their number.
    """
    attempt, jobs = partial(_attempt, work), list(jobs)
    if not (jobs and cluster and (cluster.workers or cluster.scheduler)):
        yield from ((job, attempt(job)) for job in jobs)
        return
    with _connect(cluster) as client:
        executor, waiting = client.get_executor(pure=False), iter(jobs)
        running: dict[Future, Job] = {}

        def top_up() -> None:
            # A cluster without workers gets one job, which makes an adaptive one grow.
            places = max(1, sum(client.nthreads().values()))
            for job in islice(waiting, max(0, places - len(running))):
                running[executor.submit(attempt, job)] = job

        top_up()
        while running:
            done = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            finished = [(running.pop(future), _outcome(future)) for future in done]
            top_up()
            yield from finished


def _attempt(work: Callable[[Job], Result], job: Job) -> Result | SpiError:
    try:
        return work(job)
    except SpiError as error:
        return SpiError(str(error))  # without the traceback, which keeps arrays alive
    except Exception as error:  # a method of another package can fail in any way
        return SpiError(f"{type(error).__name__}: {error}{_place(error)}")


def _place(error: Exception) -> str:
    """Return the line at which the failure left our code, for the author of a method."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not (module := frame.f_globals.get("__name__", "")).startswith("napari_spi."):
            return f" (in {module}, line {line})"
    return ""


def _outcome(future: Future) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return SpiError("Every worker that tried it died, perhaps for lack of memory.")
    except Exception as error:
        return SpiError(f"The cluster could not run it ({type(error).__name__}: {error}).")


@contextmanager
def _connect(cluster: Cluster) -> Iterator[Any]:
    """Yield a dask client; losing the scheduler raises a `SpiError`."""
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    place = local_cluster(cluster.workers) if cluster.workers else nullcontext(cluster.scheduler)
    try:
        with (
            silence_logging_cmgr(logging.CRITICAL),  # or a lost scheduler logs tracebacks too
            place as where,
            Client(where, timeout=_CONNECT_SECONDS, set_as_default=False) as client,
        ):
            yield client
    except (OSError, ValueError, RuntimeError) as error:
        raise SpiError(f"The dask scheduler cannot be reached, or was lost: {error}") from error


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """Yield a cluster of processes that only this computer can reach, with no dashboard."""
    import dask
    from distributed import LocalCluster

    no_pages: dict[str, Any] = {
        f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")
    }
    with (
        dask.config.set(no_pages),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_CTRL_C],
        ) as local,
    ):
        yield local
