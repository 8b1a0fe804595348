"""Refuses bad input before Prefect or MLflow is loaded, and before anything is stored."""

from typing import TYPE_CHECKING, Any

from truegauge.config.data import as_columns
from truegauge.errors import InputError
from truegauge_tasks.alerts import services
from truegauge_tasks.run.workspace import Workspace

if TYPE_CHECKING:
    from truegauge.data.schema import Schema
    from truegauge.lifecycle.cycle import Cycle
    from truegauge.lifecycle.production import Production

QUESTION = ("target", "task", "positive")  # a model answers one; models that differ in it cannot be compared
_ROLES = (*QUESTION, "id", "time")


def check_evaluate(work: Workspace, *, tracked: bool = True) -> None:
    dataset, settings = work.history.dataset, work.settings
    from truegauge.selection.select import check
    from truegauge_tasks.freezing import frozen_recipes

    check(dataset, settings, frozen_recipes(settings, dataset.schema, work.project.folder))
    if not tracked:
        return
    if settings.production.prediction is not None:
        raise InputError(
            "This project monitors a model served elsewhere (production.prediction), so it registers "
            "none. Add --no-track to validate candidates all the same."
        )
    services.check(settings.alerts.urls)
    if work.has_store:
        _check_same_question(work, dataset.schema)
        check_roles(work, roles_of(dataset.schema, (*_ROLES, "time_kind")))
        _check_comparable(work, dataset.schema)


def check_adopt(work: Workspace) -> None:
    if work.settings.production.prediction is not None:
        raise InputError("This project monitors logged predictions. To adopt a model, remove `prediction`.")
    services.check(work.settings.alerts.urls)
    if not work.has_store:
        return
    change = check_roles(work, declared_roles(work))
    if change:
        raise InputError(f"{change}. Restore it, or give the project another `name` to start afresh.")


def _check_comparable(work: Workspace, new: "Schema") -> None:
    from truegauge.metrics.registry import deciding_metric, get_metric
    from truegauge_tasks.store import models

    with work.store.transaction() as db:
        record = models.serving(db)
    metric = get_metric(deciding_metric(work.settings, new.task), new.task)
    if record is not None and not record.probabilities and metric.needs_probabilities:
        raise InputError(
            f"The champion gives no probabilities, so nothing can be compared with it by {metric.name}. "
            "Set `metric` in [selection] to one such as accuracy or f1."
        )


def check_monitor(work: Workspace) -> None:
    settings, production = work.settings, work.settings.production
    if production.source is None and not settings.experiments:
        raise InputError(
            f"There is nothing to monitor. Set `source` in [production] of {work.project.file.name}."
        )
    if (production.cursor or production.labels_cursor) and not settings.data.id:
        raise InputError("A cursor reads some rows twice, and tells them by their id. Set `id` in [data].")
    services.check(settings.alerts.urls)
    from truegauge.metrics.registry import get_metric

    task = None
    if production.source is not None and production.prediction is None:
        check_trained(work)

        watched = _cycle(work).production()
        change = check_roles(work, declared_roles(work))
        if change:
            raise InputError(f"{change}. Train a model with the new setting: truegauge evaluate")
        task = watched.schema.task
        _check_trial(work, watched)
        watched.default_label()
        watched.check_metrics()
    for name in filter(None, [settings.selection.metric, *production.metrics, *settings.alarm.floors("")]):
        get_metric(name, task)


def _check_trial(work: Workspace, watched: "Production") -> None:
    try:
        watched.trial_plan()
    except InputError as error:
        safeguards = _cycle(work).safeguards()
        if "promotion.mode" not in safeguards.loosened:
            raise
        otherwise = f"{safeguards.refusal} To do that instead: truegauge accept --settings"
        raise InputError(error.problem, f"{error.remedy} {otherwise}") from None


def present_schema(work: Workspace) -> "Schema | None":
    cycle = _cycle(work)
    return cycle.versions.present_schema(cycle.state())


def _cycle(work: Workspace) -> "Cycle":
    from truegauge_tasks.versions.catalogue import cycle_of

    return cycle_of(work)


def check_trained(work: Workspace) -> None:
    if work.has_store:
        from truegauge_tasks.store import models

        with work.store.transaction() as db:
            if models.versions(db):
                return
    raise InputError(
        "This project has no model yet. Bring your own with `truegauge adopt`, or train one with: "
        "truegauge evaluate"
    )


def roles_of(schema: "Schema", roles: tuple[str, ...] = _ROLES) -> dict[str, Any]:
    return {role: getattr(schema, role) for role in roles}


def declared_roles(work: Workspace, roles: tuple[str, ...] = _ROLES) -> dict[str, Any]:
    """Those in the project file. One that is absent may have been a flag."""
    data = work.settings.data
    declared = {role: getattr(data, role) for role in roles if getattr(data, role)}
    if "time" in declared:
        declared["time"] = data.time_columns
    return declared


def check_roles(work: Workspace, roles: dict[str, Any]) -> str | None:
    """How these differ from the project's present ones. With production rows stored, they may not."""
    from truegauge_tasks.store import rows

    with work.store.transaction() as db:
        schema, stored = present_schema(work), rows.count(db)
    change = None if schema is None else differing_role(roles, schema)
    if change and stored:
        raise InputError(
            f"{change}, but {stored:,} production rows are stored under the old setting. "
            "Restore it, or give the project another `name` to start afresh."
        )
    return change


def differing_role(roles: dict[str, Any], schema: "Schema") -> str | None:
    for role, value in roles.items():
        # A time is part of each row's key, so as a date it would make every stored row new again.
        if role == "time_kind" and (value == "number") != (schema.time_kind == "number"):
            return f"The time was read as {schema.time_kind}s, and is now read as {value}s (`date_format`)"
        if role != "time_kind" and not _unchanged(role, value, schema):
            return f"`{role}` in [data] was {_shown(getattr(schema, role))} and is now {_shown(value)}"
    return None


def _check_same_question(work: Workspace, new: "Schema") -> None:
    """A stray label or a shift in the classes' shares can change what is inferred, though nobody meant it."""
    from truegauge.data.labels import class_positions
    from truegauge.wording import listed

    old = present_schema(work)
    data = work.settings.data
    if old is None or old.task != "binary" or old.rule or data.task == "multiclass" or data.positive:
        return
    kept = new.classes and (class_positions([*old.negatives[:1], old.classes[1]], new) >= 0).all()
    if _unchanged("target", new.target, old) and kept and not _unchanged("positive", new.positive, old):
        raise InputError(
            f"The champion predicts whether {old.target!r} is {old.positive!r}, but the history now reads as "
            f"{new.task}, with the classes {listed(new.classes)}. Correct any stray label, or set `positive` "
            f"(--positive) to {old.positive!r}. To ask another question, set `task` or `positive` for it."
        )


def _unchanged(role: str, value: Any, schema: "Schema") -> bool:
    from truegauge.data.columns import name_key
    from truegauge.data.labels import class_positions

    if role in ("id", "time"):
        return [*map(name_key, as_columns(value))] == [*map(name_key, as_columns(getattr(schema, role)))]
    if role != "positive" or not value or schema.task != "binary" or schema.rule:
        return name_key(value) == name_key(getattr(schema, role))
    # It may be another spelling, such as true for yes.
    return bool((class_positions([value.strip(), value.strip().removeprefix("==")], schema) == 1).any())


def _shown(value: Any) -> str:
    if not value:
        return "not set"
    return repr(", ".join(value) if isinstance(value, tuple) else value)
