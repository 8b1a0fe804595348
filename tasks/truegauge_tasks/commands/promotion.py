"""A person moves the champion."""

from contextlib import suppress

from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import Evidence, PromotedByHand, RolledBackByHand
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import models
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.versions import checks, refits, stored
from truegauge_tasks.versions.catalogue import cycle_of


def promote(work: Workspace, version: int) -> tuple[int | None, list[Entry]]:
    """The champion afterwards, and what was recorded."""
    checks.check_trained(work)
    with work.store.transaction() as db:
        known = models.versions(db)
    if version not in known:
        raise InputError(f"Version {version} cannot serve. Choose from: {', '.join(map(str, known))}.")
    record = stored.record_of(work, version)
    checks.check_roles(work, checks.roles_of(record.columns, checks.QUESTION))
    return _move(
        work, PromotedByHand(version=version, card=record.offer.card, gate=record.offer.gate), version
    )


def roll_back(work: Workspace) -> tuple[int | None, list[Entry]]:
    checks.check_trained(work)
    previous = cycle_of(work).state().previous
    return _move(work, RolledBackByHand(), previous.version if previous else None)


def _move(work: Workspace, evidence: Evidence, version: int | None) -> tuple[int | None, list[Entry]]:
    from truegauge_tasks.publish import notify, status
    from truegauge_tasks.versions import alias

    with suppress(Unavailable):  # an earlier move to a version that was deleted must not block this one
        alias.sync(work)
    start = status.bookmark(work)
    if version is not None:  # nothing is recorded that cannot be carried out
        version = refits.load(work, version)
        alias.check_held(work, version, stored.record_of(work, version).key)
        if isinstance(evidence, PromotedByHand):
            evidence = evidence.but(version=version)
    cycle_of(work).tell(evidence)
    alias.sync(work, force=True)
    notify.settle(work)
    return status.serving(work), status.actions_since(work, start)
