"""Fits a model again when it no longer loads, as after a library upgrade. The refit is a new version."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from truegauge.errors import InputError
from truegauge.frozen import installed
from truegauge.lifecycle.policy.evidence import Refitted
from truegauge.models.model import Model
from truegauge.wording import number, sentence
from truegauge_tasks.errors import Outdated, Unavailable, Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail
from truegauge_tasks.store import facts, models
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.runs import new_run
from truegauge_tasks.versions import alias, stored
from truegauge_tasks.versions.builder import probe
from truegauge_tasks.versions.catalogue import cycle_of

# As a share of the spread of the original's answers. A forest grown anew differs by less.
_MOST_DIFFERENCE = 0.1


class Refit(NamedTuple):
    model: Model
    file: bytes
    record: ModelRecord
    origin: TrainedOrigin


def load_champion(work: Workspace) -> None:
    """Read the policy's state only afterwards, since a refit changes it."""
    if champion := cycle_of(work).state().champion:
        load(work, champion.version)


def load(work: Workspace, version: int) -> int:
    """Loads a version, or else registers and loads its refit. Returns the number of the one that loaded."""
    with work.store.transaction() as db:
        latest = max(models.numbers(db), default=0)
    try:
        stored.predictor(work, version)
    except Outdated as outdated:
        if work.project.read_only:
            remedy = "To fit it again, run this once where the project's folder can be written."
            raise Unloadable(f"{outdated} {remedy}") from None
        with work.store.lock("refit"):
            with work.store.transaction() as db:
                made_meanwhile = models.refit_of(db, version, after=latest)
            version = made_meanwhile or _replace(work, version, str(outdated))
        stored.predictor(work, version)
    return version


def fit_again(work: Workspace, version: int, problem: str) -> Refit:
    """Raises Unloadable unless the refit answers nearly as the original did. `problem` is the original's."""
    import sklearn

    from truegauge.selection.building import fit
    from truegauge_tasks.freezing import with_frozen_code
    from truegauge_tasks.versions import trained

    record = stored.record_of(work, version)
    origin = record.origin
    assert isinstance(origin, TrainedOrigin)
    recipe = origin.recipe
    restore = f"Install scikit-learn=={origin.scikit_learn}"
    if origin.scikit_learn == sklearn.__version__:
        restore = "Restore the code and libraries that it was trained with"
    remedy = f"{restore}, or train a new model with: truegauge evaluate"
    if recipe.code is None:
        with suppress(InputError):  # code that cannot be parsed fails below
            recipe = with_frozen_code(recipe, work.project.folder)

    # A refit that has failed would fail again, at the same cost, on every run.
    attempt = f"failed refit/{version}/{sklearn.__version__}/{recipe.code}"
    with work.store.transaction() as db:
        failure = facts.get(db, attempt)
    if failure:
        raise Unloadable(failure)
    rows = stored.learned_rows(work, record)
    try:
        model = fit(recipe, rows)
        saved = trained.dump(model)
        before, now = np.array(record.probe), probe(model, rows, record.probe_at)
    except Exception as error:  # a user's estimator may fail in any way
        raise Unloadable(f"{problem} Fitting it again failed ({detail(error)}). {remedy}") from None
    difference = float(np.abs(now - before).mean())
    if difference > _MOST_DIFFERENCE * before.std(axis=0).mean() + 1e-9:
        failure = (
            f"{problem} Fitted again, its answers on stored rows differ by {number(difference)} on average, "
            f"so it does not serve. {remedy}"
        )
        with work.store.transaction() as db:
            facts.put(db, attempt, failure)
        raise Unloadable(failure)

    offer = record.offer.but(
        card=record.offer.card.but(refreshes=version), description=f"a refit of version {version}"
    )
    origin = origin.but(recipe=recipe, scikit_learn=sklearn.__version__, refit_of=version)
    origin = origin.but(trusted_types=saved.types, pickled=saved.pickled)
    return Refit(model, saved.file, record.but(offer=offer, probe=now.tolist()), origin)


def _key_of_refit(work: Workspace, record: ModelRecord, origin: TrainedOrigin) -> str:
    """The same until the refit is stored, so that the next run finds what a killed one has registered."""
    with work.store.transaction() as db:
        latest = max(models.numbers(db))
    identity = (record.key, latest, origin.scikit_learn, record.probe)
    return sha256(repr(identity).encode()).hexdigest()[:32]


def _replace(work: Workspace, original: int, problem: str) -> int:
    from truegauge_tasks.versions import trained

    try:
        # MLflow gives the number, and no row may be scored without one.
        alias.check_held(work, original, stored.record_of(work, original).key)
        _, file, record, origin = fit_again(work, original, problem)
        trained.load(work, original, record, origin, file)  # or every run would make another refit
        key = _key_of_refit(work, record, origin)
        run_id = registry.run_with_key(work.tracker, key)
        if run_id is None:
            with new_run(work.tracker, f"refit: {origin.recipe.candidate}", "refit") as run:
                run.params({"refit_of": original, "scikit_learn": origin.scikit_learn})
            run_id = run.id
        record = record.but(key=key, origin=origin, run_id=run_id)
        code = installed(origin.recipe.code) if origin.recipe.code else None
        version = registry.register(work.tracker, record, file, code)
    except Unloadable:
        raise
    except Unavailable as error:
        raise Unloadable(f"{problem} Its refit cannot be registered yet. {sentence(str(error))}") from None
    reason = (
        f"{problem} It was fitted again from its recipe and rows as version {version}, which scores as the "
        "original did and takes its place."
    )
    with work.store.transaction() as db:
        models.add(db, record.but(origin=trained.with_stored_code(db, origin)), file=file, version=version)
        accepted = facts.get(db, "accepted profile")
        if accepted and accepted["version"] == original:
            facts.put(db, "accepted profile", accepted | {"version": version})
        cycle_of(work).tell(Refitted(original=original, version=version, reason=reason))
    alias.follow(work)
    return version
