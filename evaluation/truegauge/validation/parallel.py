"""Where real fits run: in this process, in a pool of processes, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config

from truegauge.errors import InputError
from truegauge.frozen import with_code
from truegauge.wording import sentence

T = TypeVar("T")
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_START, _SECONDS_TO_REUSE = 5.0, 0.5
_seconds_so_far = 0.0


def worth_a_pool(seconds: float) -> bool:
    """Starting processes is slow, but joblib keeps them. So small jobs add up until a start has paid."""
    global _seconds_so_far
    if seconds < _SECONDS_TO_REUSE:
        return False
    _seconds_so_far += seconds
    return _seconds_so_far > _SECONDS_TO_START


def run_calls(
    calls: Iterable[Callable[[], T]], *, n_jobs: int = 1, dask: str | None = None
) -> Generator[T, None, None]:
    """The results in order, as they come.

    A call carries its data, as a functools.partial does. Passed as arguments, joblib would scatter
    the data over a cluster, and a worker that died would take its copy along. In a pool, joblib
    divides the cores among the processes' BLAS and OpenMP threads.
    """
    if n_jobs == 1 and not dask:
        yield from (call() for call in calls)
        return
    with ExitStack() as stack:
        if dask:
            stack.enter_context(parallel_config(backend="dask", client=connect(dask, stack)))
        yield from Parallel(n_jobs=-1 if dask else n_jobs, return_as="generator")(
            delayed(with_code(call))() for call in calls
        )


def connect(address: str, stack: ExitStack) -> Any:
    """A Dask client, which the stack closes."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A Dask cluster needs the extra: pip install 'truegauge[dask]'.") from None
    try:
        client = stack.enter_context(Client(address, timeout=_SECONDS_TO_CONNECT))
        client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
    except (TypeError, RuntimeError) as error:  # as at a tls:// address without certificates
        raise InputError(
            f"Dask cannot connect to {address.rpartition('@')[2]!r}: {sentence(str(error))}",
            "Check Dask's own settings, or remove the dask setting.",
        ) from None
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler with workers answers at {address.rpartition('@')[2]!r}.",
            "Start one, or remove the dask setting.",
        ) from None
    stack.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "Sending large graph")
    return client
