"""How a function becomes a Prefect task."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.utilities.annotations import quote

from truegauge_tasks.errors import Unavailable, Unloadable, safe_copy

P = ParamSpec("P")
R = TypeVar("R")

_SECONDS_BEFORE_RETRIES = [0.5, 2.0]  # a longer outage is left to the next run


def task(name: str, **options: Any) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Nothing is cached or persisted, and errors lose their secrets before Prefect stores them."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except Exception as error:  # raised again, as a copy
                raise safe_copy(error) from None

        return Task(
            guarded, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options
        )

    return decorate


def service_task(name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """A task that is tried again when the store or MLflow fails. It must be safe to repeat."""
    delays = _SECONDS_BEFORE_RETRIES
    return task(name, retries=len(delays), retry_delay_seconds=delays, retry_condition_fn=_service_failed)


def whole(value: R) -> R:
    """A large argument, wrapped so that Prefect does not walk through it."""
    return cast(R, quote(value))


def _service_failed(task: Any, run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Unavailable) and not isinstance(state.data, Unloadable)
