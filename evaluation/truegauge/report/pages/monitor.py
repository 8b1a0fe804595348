"""The monitoring page: how the model is doing, what was done about it, and where the trouble is."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from truegauge.arrays import Z_95
from truegauge.lifecycle.figures import served_by
from truegauge.lifecycle.policy.actions import KINDS
from truegauge.lifecycle.verdict import Verdict
from truegauge.metrics.registry import bounds_of, label_of
from truegauge.monitoring.records import Reading, ScoreLevels, Window
from truegauge.monitoring.windows.history import Event, History
from truegauge.monitoring.windows.rates import MOST_GROUPS, pooled_rates
from truegauge.monitoring.windows.segments import EARLIER, RECENT, SegmentChange, segment_changes
from truegauge.report.charts import monitor_charts as charts
from truegauge.report.charts.layers import direction
from truegauge.report.page import Block, Link, Note, Picture, Section, TextTable, page, when
from truegauge.report.pages import monitor_today as today
from truegauge.report.pages import rates
from truegauge.report.pages.headlines import TONES, in_the_headline, production_headline
from truegauge.report.pages.rollouts import by_version
from truegauge.wording import byline, enumerated, number, percent, span

EVENT_HEADER = ("Event (UTC)", "Reason, as given then")
_EVENTS_UNFOLDED = 6
_MOST_ROWS = 50


def monitor_page(
    history: History, verdict: Verdict, *, name: str, now: datetime | None = None, links: Sequence[Link] = ()
) -> str:
    further = [
        (TONES[each.condition], each.text) for each in verdict.reasons if each not in in_the_headline(verdict)
    ]
    alarms = [Note("Alarm", text, tone=tone) for tone, text in further if tone == "bad"]
    warnings = [Note("Warning", text) for tone, text in further if tone != "bad"]
    why = "Why it fell" if history.metric.better == "higher" else "Why it got worse"
    cause = Section(why, today.cause(history.cause, standing=history.fallen))
    on_top = history.fallen or history.untested  # later, it would pass for today's trouble
    sections = [
        *([cause] if on_top else []),
        Section("Alarms", alarms),
        Section("Warnings", warnings),
        Section("Rows, labels and alerts", [Note(title, text) for title, text in history.notes]),
        Section("Over time", _over_time(history)),
        Section("Before the labels come", today.open_windows(history)),
        *([] if on_top else [cause]),
        Section("Model versions", by_version(history)),
        Section("What happened, and why", _events(history)),
        Section("Business metrics", _business(history.windows)),
        Section("Segments", _segments(history)),
        Section(rates.TITLE, _rates(history)),
        Section("Drift", _drift(history, verdict)),
        Section("Other metrics", _other_metrics(history)),
        Section("Windows", _windows(history)),
    ]
    facts = _facts(history)
    return page(
        f"{name}: monitoring", production_headline(verdict), sections, now=now, facts=facts, links=links
    )


def present_level(levels: ScoreLevels) -> str:
    if not levels.windows:
        return "not known yet\nthis model has no labelled window"
    basis = f"mean of the last {levels.windows} windows" if levels.windows > 1 else "from one window"
    return f"{number(levels.present)}\n{basis}"


def _levels(history: History) -> dict[str, str]:
    levels, newest, facts = history.levels, history.outlook.newest, {}
    if levels.at_promotion is not None or levels.present is not None:
        facts["Present level"] = present_level(levels)
        facts["At promotion"] = "warming up" if levels.at_promotion is None else number(levels.at_promotion)
        if levels.at_gate:
            facts["At promotion"] += "\nthe gate's figure"
    if newest and newest.estimate:
        estimate = f"≈ {number(newest.estimate.value)}\n{newest.estimate.band}; not measured"
        of = f", version {newest.model_version}" if any(newest.served_by) else ""
        facts[f"Estimate for window {newest.number}{of}"] = estimate
    return facts


def _facts(history: History) -> dict[str, str]:
    facts = {} if history.serving is None else {"Serving": f"version {history.serving}"}
    labelled = {}
    if history.rows:
        labelled = {"Labelled": f"{percent(history.labelled / history.rows)}\nof {history.rows:,} rows"}
    if not history.windows:
        return facts | _levels(history) | labelled
    latest, baseline = history.windows[-1], history.levels.baseline
    reading = latest.metrics.get(history.metric.name, Reading())
    dated = f", up to {when(latest.last_time)}" if latest.last_time else ""
    whose = f", by {served_by(latest)}" if history.untested else ""
    reach = ""
    if reading.variance and reading.value is not None:
        ends = reading.value + Z_95 * np.sqrt(reading.variance) * np.array([-1, 1])
        reach = f"{span(*np.clip(ends, *history.metric.bounds))} in "
    where = f"window {latest.number}{whose}{dated}"
    facts[f"Latest {history.metric.label}"] = f"{number(reading.value)}\n{reach}{where}"
    facts |= _levels(history)
    if baseline is not None and number(baseline) != number(history.levels.at_promotion):
        facts["Baseline"] = number(baseline)
    facts |= labelled
    newest = [*history.windows, *history.outlook.windows][-1]
    if newest.last_time is not None:
        facts["Latest row"] = f"{when(newest.last_time)} UTC".replace(" ", "\n", 1)
    return facts


def _over_time(history: History) -> list[Block]:
    if not history.windows and not history.outlook.windows:
        return []
    caption = f"{direction(history.metric).capitalize()}. "
    caption += "The blue band is sampling error alone. The alarm also allows for swings between windows."
    if any(window.estimate for window in history.outlook.windows):
        caption += " Hollow orange points are estimates for windows that lack labels."
    if history.dated_by_arrival:
        caption += " The rows carry no dates, so these are the times when they arrived, in UTC."
    if len(history.windows) > charts.MOST_POINTS:
        caption += " Where windows share a point, the band covers them all and coverage is the lowest."
    return [Picture(charts.timeline(history), f"{history.metric.label} by window", caption)]


def event_row(event: Event) -> list[str]:
    moment = [when(event.at), f"after window {event.window}" if event.window else ""]
    what = f"{KINDS[event.kind].title.capitalize()}\n{', '.join(filter(None, moment))}"
    return [what, f"{event.reason}\n{byline(event.actor, event.note)}".strip()]


def _events(history: History) -> list[Block]:
    rows = [event_row(event) for event in history.events[-_MOST_ROWS:][::-1]]
    latest, earlier = rows[:_EVENTS_UNFOLDED], rows[_EVENTS_UNFOLDED:]
    blocks: list[Block] = [TextTable(EVENT_HEADER, latest)] if latest else []
    if earlier:
        blocks.append(TextTable(EVENT_HEADER, earlier, folded="Earlier events"))
    if len(history.events) > len(rows):
        blocks.append(f"These are the latest {len(rows)} of {len(history.events):,} events.")
    return blocks


def _business(windows: Sequence[Window]) -> list[Block]:
    return [
        Picture(
            charts.trend(windows, [w.business.get(name) for w in windows]), name, "Mean per row.", half=True
        )
        for name in (windows[-1].business if windows else ())
    ]


def _other_metrics(history: History) -> list[Block]:
    windows = history.windows
    names = [name for name in windows[-1].metrics if name != history.metric.name] if windows else []
    pictures = [
        Picture(
            charts.trend(windows, [window.metrics.get(name) for window in windows], bounds_of(name)),
            label_of(name),
            half=True,
        )
        for name in names
    ]
    floors = history.settings.floors(history.metric.name)
    floored = [f"{label_of(name)} ({number(floors[name])})" for name in names if name in floors]
    alarms = (
        f"Only a floor raises an alarm here: {enumerated(floored)}." if floored else "These raise no alarm."
    )
    return [alarms, *pictures] if pictures else []


def _rates(history: History) -> list[Block]:
    """Of the latest windows, as far back as the same model served them."""
    counted = [each for each in history.windows if each.tallies and each.number not in history.excluded]
    latest = [each for each in counted[-RECENT:] if each.model_version == counted[-1].model_version]
    if not latest:
        return []
    which = f"From window {latest[0].number} on, for the {MOST_GROUPS} largest groups of each at most. "
    which += "The selection rate also counts rows without a label."
    return [which, *map(rates.rates_table, pooled_rates(latest)), rates.HOW_TO_READ]


def _segments(history: History) -> list[Block]:
    sound = [window for window in history.windows if window.number not in history.excluded]
    healthy, latest = sound[:-RECENT], sound[-RECENT:]
    alarmed = [event.window for event in history.events if event.kind == "alarm" and event.window]
    if history.fallen and alarmed:  # the trouble began some windows before the alarm
        healthy = [window for window in healthy if window.number <= alarmed[-1] - RECENT] or healthy
    healthy = healthy[-EARLIER:]
    changes = segment_changes(history.metric, healthy, latest)[:_MOST_ROWS]
    if not changes:
        return []
    against = f", against windows {healthy[0].number} to {healthy[-1].number}" if healthy else ""
    return [
        f"Mean {history.metric.label} from window {latest[0].number} on{against}. "
        "What worsened most comes first, in bold where that is beyond sampling error.",
        TextTable(
            ["Segment", "Labelled rows", "Earlier", "Latest", "Change"],
            [_segment_row(each) for each in changes],
            strong=[at for at, each in enumerate(changes) if each.loss > each.noise],
            tone="warning",
        ),
    ]


def _segment_row(change: SegmentChange) -> list[str]:
    reach = f"\n± {number(Z_95 * np.sqrt(change.variance))}" if np.isfinite(change.variance) else ""
    scores = [number(change.before), number(change.after) + reach, number(change.after - change.before)]
    return [" = ".join(change.key), f"{change.labelled:,}", *scores]


def _drift(history: History, verdict: Verdict) -> list[Block]:
    # Drift needs no labels. A window that has just begun would show too little of it.
    windows = [*history.windows, *(window for window in history.outlook.windows if window.complete)]
    latest = windows[-1].drift if windows else None
    if latest is None:
        return []
    threshold = history.settings.drift
    effects = [*latest.features, *([latest.prediction] if latest.prediction else [])]
    ranked = charts.ranked_drift(sorted(effects, key=lambda effect: -effect.size), threshold)
    blocks: list[Block] = [
        "Drift alone never retrains." if verdict.texts("drift") else "There is no warning of drift.",
        Picture(
            ranked,
            f"In window {windows[-1].number}",
            "The share of rows that moved, beyond what chance gives.",
            half=True,
        ),
        Picture(charts.drift_over_time(windows, threshold), "Over time", half=True),
    ]
    if latest.unseen_share:
        blocks.append(
            f"{percent(latest.unseen_share)} of the latest rows hold a category that training never saw."
        )
    return blocks


def _windows(history: History) -> list[Block]:
    rows = []
    for window in history.windows[-_MOST_ROWS:][::-1]:
        reading = window.metrics.get(history.metric.name, Reading())
        rows.append(
            [
                str(window.number) + ("\nexcluded" if window.number in history.excluded else ""),
                f"{when(window.first_time)}\n{when(window.last_time)}".strip(),
                window.model_version or "",
                f"{window.rows:,}" + (f"\nand {window.late:,} too late to count" if window.late else ""),
                percent(window.coverage) + (f"\n{window.evidence}" if window.is_partial else ""),
                f"{number(reading.value)}\n{reading.reason or ''}".strip(),
            ]
        )
    times = "Arrived from and to (UTC)" if history.dated_by_arrival else "From and to (UTC)"
    header = ["Window", times, "Model", "Rows", "Labelled", history.metric.label]
    return [TextTable(header, rows, folded=f"The latest {len(rows)}")] if rows else []
