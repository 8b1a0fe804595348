"""`truegauge.replay`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from truegauge.config.project import Settings
from truegauge.data.build import from_arrays
from truegauge.lifecycle.replay.outcome import Replay
from truegauge.lifecycle.replay.simulation import run_replay
from truegauge.selection.api import named_candidates
from truegauge.selection.candidates import make_recipe


def replay(
    X: Any,
    y: Any,
    *,
    window: int | str,
    start: int | None = None,
    refresh: int | Literal["auto"] | None = None,
    label_delay: int = 0,
    metric: str | None = None,
    candidates: Sequence[Any] | Mapping[str, Any] | None = None,
    task: str | None = None,
    positive: object = None,
    times: Any = None,
    groups: Any = None,
    weights: Any = None,
    naive: str | None = None,
    seed: int = 0,
) -> Replay:
    """Would retraining have paid? Runs a history through the never, always, on-drop and refresh policies.

    Args:
        X: The features, as a frame or an array.
        y: The target.
        window: Rows per window; or "hour", "day", "week" or "month", with dates as `times`.
        start: Windows of history for the first model. Default: 10, or a third of a short history.
        refresh: Windows between the retrains of the refresh policy, or "auto". Default: 4.
        label_delay: How many more windows are scored before a window's labels come.
        metric: The deciding metric, by name or import path.
        candidates: Names, import paths or estimators, as in `select`. Default: linear, and boosted trees.
        task: "binary", "multiclass" or "regression". Default: told from the target.
        positive: The positive label, or a rule on a number such as ">0".
        times: Each row's time. Default: the rows are in order.
        groups: Each row's group, for selection.
        weights: Each row's weight.
        naive: The column of X that holds the forecast to beat.
        seed: The seed of all resampling and fitting.

    Example:
        >>> import truegauge as tg
        >>> from sklearn.datasets import make_regression
        >>> X, y = make_regression(600, n_features=3, noise=10, random_state=0)
        >>> replay = tg.replay(X, y, window=100, start=3, candidates=["ridge"])
        >>> replay.windows, replay.policies["always"].retrains
        (3, 3)
    """
    named = {} if candidates is None else named_candidates(candidates)
    settings = Settings.parse(
        selection={"metric": metric, "candidates": list(named) or None, "seed": seed},
        validation={"n_jobs": 1},
        production={"window": window},
        retrain={"refresh": refresh},
    )
    dataset = from_arrays(
        X,
        y,
        task=task,
        positive=positive,
        times=times,
        groups=groups,
        weights=weights,
        naive=naive,
        metric=metric,
    )
    recipes = [make_recipe(name, settings.selection, estimator) for name, estimator in named.items()]
    return run_replay(dataset, settings, start=start, label_delay=label_delay, recipes=recipes)
