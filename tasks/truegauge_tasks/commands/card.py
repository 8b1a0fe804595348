"""Gathers a version's model card from the store. No model is loaded, and no source is read."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import trial_of
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import State, Tracked
from truegauge.lifecycle.production import Production, with_metric
from truegauge.lifecycle.retraining.choice import Choice
from truegauge.monitoring.columns.drift import stability
from truegauge.monitoring.records import ScoreLevels
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.history import Event, History
from truegauge.report.page import Headline
from truegauge.report.pages.card import ModelCard, ServiceRecord, card_page
from truegauge.report.pages.headlines import version_headline
from truegauge.validation.scored_rows import ScoredRows
from truegauge.wording import counted
from truegauge_tasks.project import write_whole
from truegauge_tasks.publish import reports, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import blobs, decisions, handovers, models
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.versions import scores, stored
from truegauge_tasks.versions.catalogue import cycle_of

_LATEST_ROWS = 50_000
_LATEST_WINDOWS = 1000
_LATEST_EVENTS = 100  # beside the decisions on the version itself


def write_card(work: Workspace, version: int | None, file: Path | None) -> tuple[int, Path]:
    """By default the champion's, among the project's reports."""
    if not work.has_store:
        raise InputError("This project has no model yet.", "Run truegauge evaluate or truegauge adopt first.")
    if file and file.is_dir():
        raise InputError(f"--report names the folder {file}.", "Name a file, such as card.html.")
    with work.store.transaction() as db:
        card = _gather(work, db, _known_version(db, version))
    file = file or work.project.report(f"card-v{card.version}.html")
    return card.version, write_whole(file.absolute(), card_page(card, datetime.now(UTC)))


def _known_version(db: Transaction, version: int | None) -> int:
    champion, known = decisions.state(db).champion, sorted(models.numbers(db))
    if version is None and champion:
        return champion.version
    if version is not None and version in known:
        return version
    problem = "No model serves yet." if version is None else f"This project has no version {version}."
    raise InputError(
        problem, f"Name one of: {', '.join(map(str, known))}." if known else "See: truegauge status"
    )


def _gather(work: Workspace, db: Transaction, version: int) -> ModelCard:
    cycle = cycle_of(work)
    record = stored.record_of(work, version)
    state, origin = cycle.state(), record.origin
    production = _as_champion(cycle, version, record)
    is_kept = blobs.has(db, record.blobs)  # retention drops the rows of retired versions
    data = _data(work, record) if is_kept else None

    own = _entries_about(db, version)
    shown = [each for each in own[:-_LATEST_EVENTS] if each.version == version] + own[-_LATEST_EVENTS:]
    events = [reports.as_event(each) for each in shown]
    serves = state.champion is not None and state.champion.version == version
    level = levels(state, cycle.settings) if serves else ScoreLevels()
    service, since = _in_production(cycle, production, record, events, level)

    chosen_for, choice = _choice(work, version)
    trial = cycle.journal.recall(trial_of(version))
    return ModelCard(
        settings=work.settings,
        version=version,
        headline=_headline(db, version, record, state),
        standing=status.verdict_of(work) if serves else None,
        schema=record.columns,
        offer=record.offer,
        metrics=production.metrics,
        ranks_only=record.ranks_only,
        threshold=origin.recipe.threshold if isinstance(origin, TrainedOrigin) else origin.threshold,
        recipe=origin.recipe if isinstance(origin, TrainedOrigin) else None,
        choice=choice,
        chosen_for=chosen_for,
        data=data,
        data_note=_data_note(record, data, is_kept=is_kept),
        scored=[each for each in (scores.held_out(db, record), since) if each and len(each.rows)],
        service=service,
        trial=trial.summary if trial else "",
        events=events,
        events_left_out=len(own) - len(shown),
        safeguards=cycle.safeguards().in_force,
    )


def _as_champion(cycle: Cycle, version: int, record: ModelRecord) -> Production:
    """Production rows are typed and measured as they were for that version."""
    card = record.offer.card
    state = cycle.state().but(champion=Tracked(version=version, card=card))
    return Production.of(state, cycle.versions, with_metric(cycle.settings, card.metric))


def _headline(db: Transaction, version: int, record: ModelRecord, state: State) -> Headline:
    if record.origin.kind == "logged":
        return Headline("This model is served elsewhere.", "`truegauge monitor` watches what it predicts.")
    latest = decisions.latest_about(db, version, reports.VERDICTS)
    return version_headline(version, state, reports.as_event(latest) if latest else None)


def _choice(work: Workspace, version: int) -> tuple[int, Choice | None]:
    """A refresh has no selection of its own, and rests on that of the version that it refits."""
    record = stored.record_of(work, version)
    while earlier := record.offer.card.refreshes:
        version, record = earlier, stored.record_of(work, earlier)
    return version, record.origin.choice if isinstance(record.origin, TrainedOrigin) else None


def _data(work: Workspace, record: ModelRecord) -> Dataset | None:
    """The rows that it learned from, or else its reference rows."""
    if record.origin.kind != "adopted":
        return stored.learned_rows(work, record) if record.learned else None
    if not record.reference:
        return None
    return stored.history(work, record.but(history=record.reference), record.columns).dataset


def _data_note(record: ModelRecord, data: Dataset | None, *, is_kept: bool) -> str:
    if not is_kept:
        return "Its rows are no longer stored, as keep_rows in [store] drops those of retired versions."
    if record.origin.kind == "adopted" and record.offer.retrain is not None:
        return "Your training command was given the history and labelled production rows."
    if record.origin.kind != "trained":
        unknown = "The rows that it learned from are not known here."
        return unknown if data else f"{unknown} It was given no labelled reference rows."
    erased = record.profile.rows - len(data) if record.profile and data else 0
    return f"It also learned from {counted(erased, 'row')} that have since been erased." if erased > 0 else ""


def _in_production(
    cycle: Cycle, production: Production, record: ModelRecord, events: list[Event], level: ScoreLevels
) -> tuple[ServiceRecord, ScoredRows | None]:
    log, version, state = cycle.log, production.champion, production.state
    windows = [each for each in log.windows(1, state.window) if version in (each.record.served_by or [0])]
    windows = windows[-_LATEST_WINDOWS:]
    history = History(
        production.metrics[0],
        [each.record for each in windows],
        [each.baseline for each in windows],
        events,
        cycle.settings.alarm,
        excluded=set(state.excluded),
        levels=level,
        version_column=cycle.settings.production.version,
    )
    first, count = log.first_kept(), log.count()
    served = first + np.flatnonzero(log.champions(first, count) == version if first < count else [])
    if not len(served):
        return ServiceRecord(history, (), "No production row that it served is stored."), None

    stop = int(served[-1]) + 1
    start = max(int(served[0]), stop - _LATEST_ROWS)
    rows, predictions = log.served(start, stop, production)
    own = np.isin(np.arange(start, stop), served)
    fit = own & log.fit_to_measure(start, stop, state.held)
    which = (
        f"the {'latest ' if start > served[0] or first else ''}{counted(int(own.sum()), 'row')} that it "
        "served"
    )
    if left_out := int((own & ~fit).sum()):
        which += f", less {left_out:,} that are excluded, erased, late or of a broken column"

    # The first labels of an open window may not be typical of it.
    counts = fit & ~np.isnan(rows.y) & (np.arange(start, stop) < log.open_from())
    labelled = Sample(rows.X, predictions).take(counts).labelled()
    source = f"{counted(len(labelled), 'labelled row')} in closed windows, of {which}"
    remark = "They are scored together, which can differ from the mean of their windows."
    if predictions.chances is not None:
        worth = counted(round(labelled.predictions.effective_rows), "effective row")
        remark += f" Each weighs 1 / its label chance, which makes them worth {worth}."
    if state.coverage:
        remark += f" {state.coverage.sentence}"
    scored = ScoredRows("In production", source, rows.take(counts), labelled.predictions, remark)
    if record.profile is None or not fit.any():
        return ServiceRecord(
            history, (), "There are no rows to measure drift on, or none to compare with."
        ), scored
    basis = "training rows" if record.origin.kind == "trained" else "rows from before it served"
    found = stability(record.profile, rows.X[fit], predictions.take(fit))
    return ServiceRecord(history, found, f"Drift from {record.profile.rows:,} {basis} to {which}."), scored


def _entries_about(db: Transaction, version: int) -> list[Entry]:
    """Those that name it, and all from the time that it served, with the one that ended that."""
    traced = handovers.trace(db, decisions.since(db, 0))
    return [each.entry for each in traced if version in (each.entry.version, each.champion)]
