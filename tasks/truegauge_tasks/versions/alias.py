"""Keeps the policy's champion and MLflow's alias the same, whichever of them moved."""

from contextlib import suppress
from shlex import quote

from truegauge.lifecycle.policy.evidence import AliasMoved
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.store import decisions, models
from truegauge_tasks.tracking import registry
from truegauge_tasks.versions.catalogue import cycle_of


def sync(work: Workspace, *, force: bool = False) -> str | None:
    """Carry out promotions that wait, or follow an alias that someone moved.

    Returns a sentence if the alias names a version that this project cannot serve. Only with `force`,
    which a person's command sets, is the alias taken from a version that this project did not register.
    """
    store, tracker = work.store, work.tracker
    with store.lock("alias"):
        alias = registry.champion(tracker)  # asked first, since it shows whether MLflow is there
        if work.settings.production.prediction is not None:
            return None
        with store.transaction() as db:
            serving, moves = decisions.state(db).serving, decisions.undone(db, *decisions.MOVES_ALIAS)
            champion = models.get(db, serving) if serving else None
            named = models.get(db, alias.version) if alias else None
            servable = models.versions(db)
        foreign = alias is not None and (named is None or named.key != alias.key)
        if alias and foreign and not force:
            return _foreign(work, alias.version, serving)

        if serving and champion and (moves or alias is None or force):
            check_held(work, serving, champion.key)
            registry.set_champion(tracker, serving)
            with store.transaction() as db:
                decisions.update(db, moves, done=True)
                if alias and foreign:
                    taken = f"The alias champion was taken by hand from MLflow's version {alias.version}."
                    decisions.record(db, "alias", f"{taken} Move it in MLflow to give it back.", serving)
        elif alias and named and not foreign and alias.version != serving:
            if alias.version not in servable:
                return (
                    f"MLflow's alias champion names version {alias.version}, whose file this project no "
                    f"longer keeps. Move it back with: truegauge promote {serving}"
                )
            with store.transaction() as db:
                cycle_of(work).tell(AliasMoved(version=alias.version, card=named.offer.card))
    return None


def follow(work: Workspace) -> None:
    """For commands that go on with the last known champion if MLflow is away or nothing can be written."""
    if not work.project.read_only:
        with suppress(Unavailable):
            sync(work)


def check_held(work: Workspace, version: int, key: str) -> None:
    if registry.key_of(work.tracker, version) != key:
        raise Unavailable(
            f"MLflow at {without_secrets(work.tracker.uri)} does not hold this project's version {version}. "
            "Point MLFLOW_TRACKING_URI at the one that does, promote another version, or give the "
            "project another name to start afresh."
        )


def _foreign(work: Workspace, version: int, serving: int | None) -> str:
    name = work.settings.name
    take_back = f", or take it back with: truegauge promote {serving}" if serving else "."
    return (
        f"MLflow's alias champion of {name!r} names version {version}, which this project did not register, "
        f"so it is left alone. To serve it: truegauge adopt {quote(f'models:/{name}/{version}')}. Otherwise "
        f"give this project another `name`, or delete the alias in MLflow{take_back}"
    )
