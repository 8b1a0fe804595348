"""Refuses bad input before Prefect or MLflow is loaded, and before anything is stored."""

from typing import TYPE_CHECKING

from truegauge.errors import InputError
from truegauge_tasks import alerts
from truegauge_tasks.project import Project

if TYPE_CHECKING:
    from truegauge.data.dataset import Dataset
    from truegauge_tasks.store.database import Store


def training_rows(project: Project, *, tracked: bool = True) -> "Dataset":
    """The rows of [data], once they and the settings are known to be fit for `evaluate`."""
    from truegauge_tasks.sources.read import load_dataset

    history = load_dataset(project)
    from truegauge.selection.select import check

    check(history, project.settings)
    if tracked:
        from truegauge_tasks.models.training import changed_question
        from truegauge_tasks.store.database import Store

        if project.settings.production.prediction is not None:
            raise InputError(
                "This project monitors a model served elsewhere (production.prediction), so it registers "
                "none. Add --no-track to validate candidates all the same."
            )
        alerts.check(project.settings.alerts.urls)
        if store := Store.existing(project):
            changed_question(store, history.schema)
    return history


def check_monitor(project: Project) -> None:
    settings, production = project.settings, project.settings.production
    if production.source is None and not settings.experiments:
        raise InputError(f"There is nothing to monitor. Set `source` in [production] of {project.file.name}.")
    if (production.labels or production.labels_query) and settings.data.id is None:
        raise InputError("Labels that come apart from their rows need an id. Set `id` in [data].")
    alerts.check(settings.alerts.urls)
    from truegauge.metrics.registry import get_metric

    task = None
    if production.source is not None and production.prediction is None:
        store = store_with_models(project)
        from truegauge_tasks.production.roles import check_roles
        from truegauge_tasks.production.watch import trial_plan
        from truegauge_tasks.store import facts, models, rows

        with store.transaction() as db:
            record = models.get(db, facts.get(db, "serving") or models.versions(db)[-1])
            stored = rows.count(db)
        assert record is not None
        check_roles(settings.data, record.columns, stored)
        task = record.columns.task
        trial_plan(settings, settings.selection.metric or record.offer.card.metric)
    for name in filter(None, [settings.selection.metric, *production.metrics]):
        get_metric(name, task)


def store_with_models(project: Project) -> "Store":
    from truegauge_tasks.store import models
    from truegauge_tasks.store.database import Store

    if (store := Store.existing(project)) is not None:
        with store.transaction() as db:
            if models.versions(db):
                return store
    raise InputError("This project has no model yet. Train one with: truegauge evaluate")
