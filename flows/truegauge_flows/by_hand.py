"""A person moves the champion."""

from contextlib import suppress

from truegauge.errors import InputError
from truegauge.retraining.state import Evidence, PromotedByHand, RolledBackByHand
from truegauge_flows.checks import store_with_models
from truegauge_tasks import outbox
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.models import files
from truegauge_tasks.project import Project
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.decisions import Entry


def promote(project: Project, version: int) -> tuple[int, list[Entry]]:
    """The champion afterwards, and what was recorded."""
    store = store_with_models(project)
    with store.transaction() as db:
        known = models.versions(db)
    if version not in known:
        raise InputError(f"Version {version} cannot serve. Choose from: {', '.join(map(str, known))}.")
    from truegauge_tasks.models.training import changed_question

    record = files.load(store, version)[1]
    changed_question(store, record.columns)
    return _move(store, PromotedByHand(version=version, card=record.offer.card), (version, record.key))


def roll_back(project: Project) -> tuple[int, list[Entry]]:
    store = store_with_models(project)
    with store.transaction() as db:
        previous = decisions.state(db).previous
    target = None if previous is None else (previous.version, files.load(store, previous.version)[1].key)
    return _move(store, RolledBackByHand(), target)


def _move(store: Store, evidence: Evidence, target: tuple[int, str] | None) -> tuple[int, list[Entry]]:
    """`target` is the version and key of the model that is to serve."""
    from truegauge_tasks.models.champion import check_held, settle
    from truegauge_tasks.production.publishing import publish
    from truegauge_tasks.tracking.client import Tracker

    tracker = Tracker(store.project)
    if target is not None:
        check_held(tracker, *target)  # nothing is recorded that MLflow cannot carry out
    with suppress(Unavailable):  # an earlier move to a version that was deleted must not block this one
        settle(store, tracker)
    with store.transaction() as db:
        last_action = decisions.latest_id(db)
        decisions.submit(db, store.project.settings, evidence)
    settle(store, tracker, insist=True)
    outbox.deliver(store)
    publish(store, tracker)
    with store.transaction() as db:
        return facts.get(db, "serving"), decisions.since(db, last_action)
