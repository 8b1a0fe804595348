"""`truegauge.select`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.config.selection import SearchSettings
from truegauge.data.build import from_arrays
from truegauge.data.frames import as_series
from truegauge.data.labels import read_target
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.estimators.fitting import final_step
from truegauge.selection.candidates import make_recipe
from truegauge.selection.outcome import Selection
from truegauge.selection.select import never, run_selection


def select(
    X: Any,
    y: Any,
    *,
    candidates: Sequence[Any] | Mapping[str, Any] | None = None,
    metric: str | None = None,
    technique: str = "auto",
    task: str | None = None,
    positive: object = None,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    naive: str | None = None,
    search: str | None = None,
    spaces: Mapping[str, Mapping[str, Any]] | None = None,
    trials: int | None = None,
    racing: bool = True,
    out_of_time: Callable[[], bool] = never,
    choose: str = "best",
    estimate: str = "auto",
    threshold: str | float | Mapping[str, float] | None = None,
    calibration: str | None = None,
    minimum_score: float | None = None,
    interval: float | None = None,
    seed: int = 0,
    n_jobs: int = 1,
) -> Selection:
    """Compare models on the same resamples, choose one, and say how it will do on new rows.

    Args:
        X: A pandas or polars frame, or an array. Dates, texts and missing values are welcome.
        y: Labels or numbers.
        candidates: Built-in names, import paths, estimators or training functions; or a mapping by name.
            By default: simple models, three strong ones, and their blend.
        metric: The metric that decides.
        technique: A validation technique, such as "kfold" or "repeated_kfold(5x4)".
        task: "binary", "multiclass" or "regression", if `y` leaves it open.
        positive: The label of the positive class.
        groups: Each row's group. A group stays on one side of every split.
        times: Each row's time. Models are then tested on later rows than they were fitted on.
        weights: Each row's weight, in fits and metrics alike.
        naive: The column of X that holds the forecast to beat. It competes too.
        search: "grid", "random" or "smart". By default there is none.
        spaces: By candidate and parameter, a list of values or {"low": ..., "high": ..., "log": ...}.
        trials: The most settings to try, beyond the defaults.
        racing: Whether to drop hopeless settings after a few resamples.
        out_of_time: Ends the search once it returns True.
        choose: "best", or "simplest" within one standard error of the best.
        estimate: How to avoid selection bias: "auto", "bbc", "test" or "nested".
        threshold: "f1", a probability, or a goal such as {"least_recall": 0.9} or {"top": 0.02}.
        calibration: "sigmoid" or "isotonic".
        minimum_score: The worst score that may serve.
        interval: For a number, the share of new rows that `predict_interval` should hold, such as 0.9.
        seed: Decides the resamples, the search and the models' own randomness.
        n_jobs: Cores for the fits; -1 for all.

    Example:
        >>> import truegauge as tg
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> selection = tg.select(X, y, candidates=["baseline", "naive_bayes"], technique="kfold")
        >>> selection.winner.name
        'naive_bayes'
    """
    settings = Settings.parse(
        validation={"technique": technique, "n_jobs": n_jobs},
        search=SearchSettings.parse(method=search, spaces=spaces, trials=trials, racing=racing),
        selection={
            "metric": metric,
            "seed": seed,
            "choose": choose,
            "estimate": estimate,
            "threshold": threshold,
            "calibration": calibration,
            "minimum_score": minimum_score,
            "interval": interval,
        },
    )
    dataset = from_arrays(
        X,
        y,
        task=task,
        positive=positive,
        groups=groups,
        times=times,
        weights=weights,
        naive=naive,
        metric=metric,
    )
    named = {} if candidates is None else named_candidates(candidates)
    recipes = [make_recipe(name, settings.selection, estimator) for name, estimator in named.items()]
    selection = run_selection(dataset, settings, recipes=recipes, out_of_time=out_of_time)
    return replace(selection, labels=_labels(y, dataset.schema))


def _labels(y: Any, schema: Schema) -> Array | None:
    """The caller's own label for each class, unless a class stands for several."""
    labels = as_series(y, "y").dropna().drop_duplicates()
    if len(labels) != len(schema.classes):
        return None
    return np.asarray(labels.to_numpy()[read_target(labels, schema).argsort()])


def named_candidates(candidates: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Each name with its estimator, or with None where the name says it all."""
    if isinstance(candidates, str) or not isinstance(candidates, Sequence | Mapping) or not candidates:
        raise InputError(f"candidates is {candidates!r}.", "Give a list of one or more names or estimators.")
    if isinstance(candidates, Mapping):
        return dict(candidates)
    named: dict[str, Any] = {}
    for each in candidates:
        if isinstance(each, str):
            named[each] = None
            continue
        name = getattr(each, "__name__", type(final_step(each)).__name__)
        copies = sum(other.partition(" ")[0] == name for other in named)
        named[f"{name} {copies + 1}" if copies else name] = each
    return named
