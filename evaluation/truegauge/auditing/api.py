"""`truegauge.audit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from truegauge.auditing.design import AuditSettings, Case, make_design
from truegauge.auditing.outcome import Audit, conclude
from truegauge.auditing.repetitions import Repetition, run_missing
from truegauge.config.selection import SelectionSettings
from truegauge.config.validation import ValidationSettings
from truegauge.data.build import from_arrays
from truegauge.selection.api import named_candidates
from truegauge.selection.candidates import make_recipe


def audit(
    X: Any,
    y: Any,
    *,
    candidates: Sequence[Any] | Mapping[str, Any] | None = None,
    metrics: Sequence[str | Callable[..., float]] | None = None,
    techniques: Sequence[str] | None = None,
    epv: float | Sequence[float] | None = None,
    rows: int | Sequence[int] | None = None,
    repetitions: int | None = None,
    task: str | None = None,
    positive: object = None,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    seed: int = 0,
    n_jobs: int = 1,
    dask: str | None = None,
) -> Audit:
    """Measure which validation technique tells the truth on this table.

    Each repetition draws a small sample. Every technique estimates from the sample alone how well its
    model will do, and the rows that were not drawn show how well it does.

    Args:
        X: A frame or an array. Text columns and missing values are welcome.
        y: Labels or numbers.
        candidates: Built-in names, import paths or estimators; or a mapping of names to estimators.
            The default includes a random forest, which takes hundreds of times longer than the rest.
        metrics: Names, import paths or functions.
        techniques: Names or labels, such as "holdout(0.7)". By default, twelve common settings.
        epv: Sample sizes for two classes, in rows of the rarer class per feature. By default 3 and 10.
        rows: Sample sizes in rows. By default 100 and 300, for a number or several classes.
        repetitions: Samples of each size. By default 200, or 10 for a model that cannot be batched.
        task: "binary", "multiclass" or "regression", if `y` leaves it open.
        positive: The label of the positive class.
        groups: Each row's group. Samples and resamples then take whole groups.
        times: Each row's time. A sample is then a stretch of rows, and the next stretch is unseen.
        weights: Each row's weight, in fits and metrics alike.
        seed: Decides the samples, the resamples and the models' own randomness.
        n_jobs: Processes for the repetitions; -1 for all cores.
        dask: The address of a Dask scheduler to run them on.

    Example:
        >>> import truegauge as tg
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> design = {"techniques": ["holdout", "bootstrap_oos(20)"], "rows": 100, "repetitions": 10}
        >>> audit = tg.audit(X, y, candidates=["naive_bayes"], **design)
        >>> audit.recommended
        'bootstrap_oos(20)'
    """
    settings = AuditSettings.parse(
        techniques=_listed(techniques),
        metrics=_listed(metrics),
        epv=_listed(epv),
        rows=_listed(rows),
        repetitions=repetitions,
    )
    selection, where = SelectionSettings.parse(seed=seed), ValidationSettings.parse(n_jobs=n_jobs, dask=dask)
    dataset = from_arrays(X, y, task=task, positive=positive, groups=groups, times=times, weights=weights)
    named = {} if candidates is None else named_candidates(candidates)
    recipes = [make_recipe(name, selection, estimator) for name, estimator in named.items()]
    design = make_design(dataset, settings, selection, recipes=recipes)
    finished: dict[Case, list[Repetition]] = {case: [] for case in design.cases}
    for case, repetition in run_missing(design.cases, {}, n_jobs=where.n_jobs, dask=where.dask):
        finished[case].append(repetition)
    return conclude(design, finished)


def _listed(value: Any) -> list[Any] | None:
    if value is None:
        return None
    return list(value) if np.ndim(value) else [value]
