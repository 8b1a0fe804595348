"""What a person can do about an alert, as far as it changes the rows or the state."""

from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import changed_cells
from truegauge.data.table import Table, features_or_blank
from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import ACCEPTED_PROFILE, REFUSED_SETTINGS, SAFEGUARDS, AcceptedProfile
from truegauge.lifecycle.policy.evidence import Accepted, Excluded, InputRead
from truegauge.lifecycle.steps.columns import load_inspector, sources_of_break
from truegauge.lifecycle.steps.wild_rows import WildRows
from truegauge.monitoring.columns.drift import make_profile
from truegauge.monitoring.columns.inspection import watched
from truegauge.wording import counted

_PRESENT_ROWS = 1000


def accept(cycle: Cycle) -> None:
    """Make the latest rows and the champion's present level the new normal."""
    log, production = cycle.log, cycle.production()
    state, stop = production.state, log.count()
    assert state.champion is not None
    start = max(stop - _PRESENT_ROWS, log.first_kept())
    if start == stop:
        raise InputError("No production row has come yet, so there is nothing to accept.")
    start = max([start, *(fault.start for fault in state.broken)])
    rows, served = log.served(start, stop, production)
    fit = log.fit_to_learn(start, stop, held={})
    own = log.fit_to_measure(start, stop, held={}) & np.isin(log.champions(start, stop), state.champion.line)
    if fit.any():
        profile = make_profile(rows.plain[fit], served.take(own if own.any() else fit), rows.texts[fit])
        if not own.any():  # nothing is known of its predictions, so none can count as moved
            profile = profile.but(predicted_rows=1)
        cycle.journal.remember(
            ACCEPTED_PROFILE, AcceptedProfile(version=production.champion, profile=profile)
        )
    cycle.tell(Accepted())


def accept_settings(cycle: Cycle) -> None:
    """Put the project file's safeguards in force, also where they are looser than those remembered."""
    safeguards = cycle.safeguards()
    cycle.journal.remember(SAFEGUARDS, safeguards.asked)
    if safeguards.loosened:
        cycle.journal.remember(REFUSED_SETTINGS, None)
        cycle.record("settings", f"Accepted from the project file: {safeguards.changes}.", alert=True)


def exclude(cycle: Cycle, chosen: Array, what: str) -> int:
    """Keep the chosen rows out of everything. Returns how many were not out already."""
    log, state = cycle.log, cycle.state()
    changed = chosen & ~log.excluded(0, len(chosen), "hand")
    if not changed.any():
        return 0
    log.exclude(0, changed, "hand")
    first = log.window_of(int(changed.argmax()))
    reason = f"{changed.sum():,} rows of {what} are kept out of training, gates and baselines."
    if state.champion is not None and state.champion.card.through >= first:
        reason += f" Version {state.champion.version} may have learned from them."
        if not (cycle.settings.retrain.on_alarm or cycle.settings.retrain.refresh):
            reason += " To train it without them: truegauge evaluate."
    cycle.record("exclude", reason)
    cycle.tell(Excluded(windows=log.excluded_windows(), first=first if first <= state.window else None))
    return int(changed.sum())


def readmit(cycle: Cycle, chosen: Array, what: str) -> int:
    """A person's own exclusion is undone first. It takes a second undo to let a break's rows in."""
    log, held = cycle.log, cycle.state().held
    by_hand = chosen & log.excluded(0, len(chosen), "hand")
    broken = chosen & log.excluded(0, len(chosen), "break")
    wild = chosen & log.excluded(0, len(chosen), "wild")
    if by_hand.any():
        log.readmit(by_hand, "hand")
        changed, reason = by_hand, f"{by_hand.sum():,} rows of {what} are no longer excluded by hand."
        if broken.any():
            reason += f" {broken.sum():,} rows stay out for a broken column, unless you run this once more."
    elif broken.any():
        log.readmit(broken, "break")
        changed, reason = broken, f"{broken.sum():,} rows of {what} count again, though a column was broken."
    elif wild.any():
        log.readmit(wild, "wild")
        log.exclude(0, wild, "trusted")  # or their window's next label would set them aside again
        changed, reason = wild, f"Training may now use {counted(int(wild.sum()), 'wild row')} of {what}."
    elif held and chosen[min(held.values()) :].any():
        raise InputError(
            "Those rows are kept out by a column that is still broken.", "To end that: truegauge accept"
        )
    else:
        return 0
    cycle.record("exclude", reason)
    cycle.tell(Excluded(windows=log.excluded_windows()))
    return int(changed.sum())


def broken_sources(cycle: Cycle) -> list[str]:
    """The files or queries that hold rows of a break which have not been corrected."""
    log, count, target = cycle.log, cycle.log.count(), cycle.production().schema.target
    spans = [
        (each.start, each.stop)
        for each in log.exclusions(log.first_kept(), count)
        if each.ground == "break" and each.feature != target
    ]
    spans = [span for span in spans if not log.fit_to_learn(*span, held={}).all()]
    spans += [(fault.start, count) for fault in cycle.state().broken if not fault.of_labels]
    return list(dict.fromkeys(name for span in spans for name in sources_of_break(log, *span)))


def replace_rows(cycle: Cycle, source: str, table: Table, line_of: pd.Series) -> None:
    """Put a source's corrected rows in place of the stored ones. What was predicted for them stays.

    `line_of` gives the place in `table` of each stored row, by its position.
    """
    log, schema = cycle.log, cycle.production().schema.features_only()
    inspector, changed = load_inspector(cycle), set[int]()
    for start, stop in log.batches():
        pairs = line_of.loc[start : stop - 1]
        if pairs.empty:
            continue
        [(_, batch)] = log.tables(start, stop)
        at, new = pairs.index.to_numpy() - start, table.take(pairs.to_numpy())
        before, after = features_or_blank(batch.take(at), schema), features_or_blank(new, schema)
        for feature, differs in changed_cells(before, after).items():
            if not differs.any():
                continue
            # Rows in between whose cell happens to be the same, as a zero is in any unit, go along.
            corrected = slice(differs.argmax(), len(at) - differs[::-1].argmax())
            if inspector.still_broken(watched(after, schema)[feature][corrected]):
                raise InputError(
                    f"Column {feature!r} has changed, but is unlike what it usually holds, so nothing was "
                    "replaced.",
                    "Check the correction.",
                )
            span = np.zeros(len(batch), bool)
            span[at[corrected]] = True
            log.exclude(start, span, "reread", feature)
            changed.update((at[differs] + start).tolist())
        log.replace_batch(start, _merged(batch, at, new))
    reason = (
        f"{len(line_of):,} rows were read again from {source}, and {len(changed):,} of them have "
        "other features now. What was predicted at the time stays on the record."
    )
    cycle.record("reread", reason)
    first = log.window_of(min(changed)) if changed else None
    if changed:
        WildRows(cycle, cycle.production()).look_again(min(changed), max(changed) + 1)
    others = tuple(problem for problem in cycle.state().problems if problem.key != f"rows/{source}")
    cycle.tell(Excluded(windows=log.excluded_windows(), first=first), InputRead(problems=others))


def _merged(batch: Table, at: Array, new: Table) -> Table:
    if len(at) == len(batch):
        return replace(new, times=batch.times)
    old_mark, new_mark = batch.notation.decimal, new.notation.decimal
    if old_mark and new_mark and old_mark != new_mark:
        raise InputError(
            "The file has another decimal mark than before, and lacks some of its old rows.",
            "Restore either.",
        )
    spelled = {column: name for name, column in match_columns(new.cells.columns, batch.cells.columns).items()}
    corrected = new.cells.rename(columns=spelled).set_axis(at)
    return replace(batch, cells=pd.concat([batch.cells.drop(index=at), corrected]).sort_index())
