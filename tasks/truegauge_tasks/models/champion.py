"""Keeps the policy's champion and MLflow's alias the same, whichever of them moved."""

from contextlib import suppress

from truegauge.errors import InputError
from truegauge.retraining.state import ELSEWHERE, AliasMoved, Offered
from truegauge_tasks.errors import Unavailable, without_secrets
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.store.database import Store
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.client import Tracker


def register_drafts(store: Store, tracker: Tracker) -> list[int]:
    """Register each trained model once, and offer it to the policy. Hold the training lock."""
    with store.transaction() as db:
        drafts = [(record, models.content(db, record.key, "file")) for record in models.drafts(db)]
    versions = []
    for record, file in drafts:
        assert file is not None
        versions.append(version := registry.register(tracker, record, file))
        with store.transaction() as db:
            models.update(db, record, version=version)
            decisions.submit(db, store.project.settings, Offered(version=version, offer=record.offer))
    return versions


def settle(store: Store, tracker: Tracker, *, insist: bool = False) -> str | None:
    """Carry out promotions that wait, or follow an alias that someone moved, unless we `insist`.

    Returns a sentence if the alias names a model that this project cannot serve.
    """
    with store.lock("alias"):
        with store.transaction() as db:
            champion, moves = decisions.state(db).champion, decisions.undone(db, *decisions.MOVES_ALIAS)
            ours = models.get(db, champion.version) if champion else None
        alias = registry.champion(tracker)  # asked first, since it shows whether MLflow is there
        if champion and champion.version == ELSEWHERE:
            return None
        if champion and ours and (moves or alias is None or insist):
            check_held(tracker, champion.version, ours.key)
            registry.set_champion(tracker, champion.version)
            with store.transaction() as db:
                decisions.update(db, moves, done=True)
                facts.put(db, "serving", champion.version)
        elif alias is not None and (ours is None or alias.key != ours.key):
            with store.transaction() as db:
                named = models.get(db, alias.version) if alias.version in models.versions(db) else None
                if named is None or named.key != alias.key:
                    return (
                        f"MLflow's alias champion names version {alias.version}, which this project's store "
                        "does not hold. Move it back with: truegauge promote VERSION"
                    )
                moved = AliasMoved(version=alias.version, card=named.offer.card)
                decisions.submit(db, store.project.settings, moved)
                facts.put(db, "serving", alias.version)
    return None


def check_held(tracker: Tracker, version: int, key: str) -> None:
    if registry.key_of(tracker, version) != key:
        raise Unavailable(
            f"MLflow at {without_secrets(tracker.uri)} does not hold this project's version {version}. "
            "Point MLFLOW_TRACKING_URI at the one that does, promote another version, or give the "
            "project another name to start afresh."
        )


def serving(store: Store, tracker: Tracker) -> int | None:
    """The version under the alias, or the last one known while MLflow is away."""
    with suppress(Unavailable):
        settle(store, tracker)
    with store.transaction() as db:
        version: int | None = facts.get(db, "serving")
    return version


def no_champion(store: Store) -> InputError:
    with store.transaction() as db:
        version = models.versions(db)[-1]
    return InputError(
        f"No model serves: version {version} was held back, and truegauge status says why. "
        f"To serve it anyway: truegauge promote {version}"
    )
