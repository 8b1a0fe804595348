"""The model card: what a reviewer asks about one version. It folds nothing away, so that it prints whole."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.lifecycle.policy.state import Offer
from truegauge.lifecycle.retraining.choice import Choice, Contender
from truegauge.lifecycle.verdict import Verdict
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import label_of
from truegauge.models.recipe import Recipe
from truegauge.monitoring.columns.drift import Stability
from truegauge.monitoring.windows.history import Event, History
from truegauge.report.charts import monitor_charts
from truegauge.report.page import Block, Headline, Note, Picture, Section, TextTable, finding_notes, page
from truegauge.report.pages import card_scores
from truegauge.report.pages.evaluation import NO_FINDINGS, estimate_cell, settings_in_words
from truegauge.report.pages.headlines import TONES
from truegauge.report.pages.monitor import EVENT_HEADER, event_row, present_level
from truegauge.report.pages.rollouts import by_version
from truegauge.validation.intervals import Estimate
from truegauge.validation.scored_rows import ScoredRows
from truegauge.wording import counted, listed, number, percent

_MOST_NAMES = 60
_NOT_KNOWN = "How it was trained, validated and chosen is not known here."


@dataclass(frozen=True)
class ServiceRecord:
    """A version's time in production."""

    history: History  # of the windows that it served
    stability: Sequence[Stability]
    source: str  # a sentence on which rows that is measured on, or on why it is not


@dataclass(frozen=True)
class ModelCard:
    settings: Settings
    version: int
    headline: Headline
    standing: Verdict | None  # the project's, if this version serves
    schema: Schema
    offer: Offer
    metrics: Sequence[Metric]  # the deciding one first
    ranks_only: bool
    threshold: float | None
    recipe: Recipe | None  # None unless it was trained here
    choice: Choice | None
    chosen_for: int  # the version for which the recipe was chosen
    data: Dataset | None  # what it learned from, or else its reference rows
    data_note: str  # why those rows are not whole
    scored: Sequence[ScoredRows]
    service: ServiceRecord
    trial: str
    events: Sequence[Event]  # oldest first
    events_left_out: int
    safeguards: Mapping[str, object]


def card_page(card: ModelCard, now: datetime) -> str:
    ranks_only = card.ranks_only
    limits = Section("Findings and limits", _limits(card))
    has_findings = bool(card.choice and card.choice.findings)  # they say how far the scores hold
    sections = [
        *([limits] if has_findings else []),
        Section("Purpose", _purpose(card)),
        Section("Data", _data(card)),
        Section("How it was validated and chosen", _choice(card)),
        Section("Scores", card_scores.scores(card.scored, card.metrics, ranks_only=ranks_only)),
        Section(
            "Results by group", card_scores.by_group(card.scored, card.metrics[0], ranks_only=ranks_only)
        ),
        Section("Stability", _stability(card)),
        *([] if has_findings else [limits]),
        Section("The gate", _gate(card)),
        Section("Who did what", _record(card)),
    ]
    which = "" if card.offer.card.origin == "logged" else f", version {card.version}"
    title = f"Model card of {card.settings.subject}{which}"
    headline, note = _worst_first(card.headline, card.standing)
    return page(title, headline, sections, now=now, facts=_facts(card), note=note)


def _worst_first(role: Headline, standing: Verdict | None) -> tuple[Headline, Note | None]:
    if standing is None:
        return role, None
    if not standing.needs_attention:
        return role, Note("How it is doing", standing.sentence, tone="plain")
    detail = " ".join(reason.text for reason in standing.further_reasons)
    trouble = Headline(standing.sentence, standing.next_step, TONES[standing.condition], detail)
    return trouble, Note(role.lead, role.detail or role.next_step, tone="plain")


def _facts(card: ModelCard) -> dict[str, str]:
    metric, levels = card.metrics[0], card.service.history.levels
    facts = {
        f"{metric.label}, {each.title.lower()}": estimate_cell(each.estimate(metric)) for each in card.scored
    }
    if levels.windows:  # a long good past hides a fall in the figure for all of production
        facts["Present level"] = present_level(levels)
    for part in card.scored[-1:]:
        facts |= card_scores.weakest_group(part, metric)
    return facts


def _stated(card: ModelCard, key: str) -> str:
    return " ".join((getattr(card.settings.card, key) or f"Not stated. Set {key} in [card].").split())


def _purpose(card: ModelCard) -> list[Block]:
    schema = card.schema
    predicts = f"{schema.target}, a number"
    if schema.task == "binary":
        predicts = f"Whether {schema.target} is {schema.positive}"
        if card.threshold is not None:
            predicts += f", from a probability of {number(card.threshold)}"
    elif schema.classes:
        predicts = f"{schema.target}, one of {listed(schema.classes, _MOST_NAMES)}"
    rows = [["Purpose", _stated(card, "purpose")], ["Owner", _stated(card, "owner")], ["Predicts", predicts]]
    return [TextTable((), rows)]


def _data(card: ModelCard) -> list[Block]:
    data, schema, rows = card.data, card.schema, []
    if data is not None:
        rows.append(["Training rows" if card.recipe else "Reference rows", f"{len(data):,}"])
        rows.append(["Their digest", f"{data.digest()}\nof every value, name and role"])
        if data.times is not None and data.times.dtype.kind == "M":
            first, last = np.datetime_as_string([np.nanmin(data.times), np.nanmax(data.times)], "D")
            rows.append(["Period", f"{first} to {last}"])
        if schema.task == "binary":
            rows.append(["Positive rows", percent(float(data.y.mean()), 1)])
    if card.recipe and card.offer.card.through:
        rows.append(["Production rows", f"Up to window {card.offer.card.through}"])
    roles = {"Id": schema.id_columns, "Time": schema.time, "Group": [schema.group], "Weight": [schema.weight]}
    rows += [[role, listed(names)] for role, names in roles.items() if any(names)]
    if schema.features:
        rows.append([counted(len(schema.features), "feature"), listed(schema.features, _MOST_NAMES)])
    return [*filter(None, [card.data_note]), *([TextTable((), rows)] if rows else [])]


def _choice(card: ModelCard) -> list[Block]:
    recipe, choice, description = card.recipe, card.choice, card.offer.description
    if recipe is None:
        made = (
            f"It was {description}." if description else "It is served elsewhere, and logs its predictions."
        )
        return [f"{made} {_NOT_KNOWN}"]
    made = f"It is {description or recipe.candidate}."
    if recipe.params:
        made += f" Its settings are {settings_in_words(recipe.params)}."
    if recipe.calibration:
        made += f" Its probabilities are calibrated ({recipe.calibration})."
    if card.chosen_for != card.version:
        made += f" It refits the recipe that was chosen for version {card.chosen_for}, as follows."
    if choice is None:
        report = f"The report evaluation-v{card.chosen_for}.html has the comparison."
        return [made, f"The release that chose it did not store how, or what it found. {report}"]
    how = (
        f"On {counted(choice.rows, 'row')}, {counted(len(choice.contenders), 'candidate')} had "
        f"{counted(choice.trials, 'trial')} in all, by {choice.technique}. {choice.reason}"
    )
    rows = [_contender(each, choice) for each in choice.contenders]
    winner = [at for at, each in enumerate(choice.contenders) if each.name == choice.winner]
    return [made, how, choice.summary, TextTable(["Candidate", choice.metric], rows, strong=winner)]


def _contender(each: Contender, choice: Choice) -> list[str]:
    remarks = {"winner": each.name == choice.winner, "tied": each.tied, "dropped early": each.dropped}
    remark = "; ".join(text for text, holds in remarks.items() if holds)
    return [f"{each.name}\n{remark}", estimate_cell(Estimate(*np.array(each.score, float).tolist()))]


def _stability(card: ModelCard) -> list[Block]:
    service, blocks = card.service, list[Block]()
    if service.history.windows:
        title = f"{service.history.metric.label} in the windows that it served"
        blocks.append(Picture(monitor_charts.timeline(service.history), title, "The band is sampling error."))
    blocks += [*by_version(service.history), service.source]
    if service.stability:
        blocks += card_scores.stability(service.stability, card.settings.alarm.drift)
    return blocks


def _limits(card: ModelCard) -> list[Block]:
    blocks: list[Block] = []
    if card.choice:
        if card.chosen_for != card.version:
            blocks.append(f"The findings are from the choice of its recipe, for version {card.chosen_for}.")
        blocks += finding_notes(card.choice.findings) or [NO_FINDINGS]
    elif card.recipe is None:
        blocks.append(
            "Its training rows were not checked for leaks or overfitting, as they are not known here."
        )
    return [*blocks, Note("Limits, as its owner states them", _stated(card, "limits"), tone="plain")]


def _gate(card: ModelCard) -> list[Block]:
    offer, gate, blocks = card.offer, card.offer.gate, list[Block]()
    if offer.card.origin == "logged":
        return ["It is promoted where it is served, and passes no gate here."]
    if gate is None:
        blocks.append(offer.unopposed or "No comparison with a champion is stored with it.")
    else:
        rows = [
            [f"Version {card.version}", number(gate.challenger)],
            [f"Version {gate.against}, the champion then", number(gate.champion)],
            ["Standard error of the difference", number(gate.standard_error)],
        ]
        blocks.append(f"They first met on {gate.rows:,} rows of {gate.basis}, which neither was trained on.")
        blocks.append(TextTable(["", label_of(offer.card.metric)], rows))
    objections = filter(None, [offer.blocked, offer.failed_check, gate.failed_check if gate else None])
    blocks += [Note("Held against it", text, tone="bad") for text in objections]
    if card.trial:
        blocks.append(f"Its trial: {card.trial}")
    return [*blocks, "Any later comparison, and what was decided, is in the record below."]


def _record(card: ModelCard) -> list[Block]:
    blocks: list[Block] = [
        "What was decided about this version, and all that happened while it served.",
        TextTable(EVENT_HEADER, [event_row(event) for event in card.events]),
    ]
    if card.events_left_out:
        earlier = counted(card.events_left_out, "earlier event")
        blocks.append(f"That leaves out {earlier}. `truegauge export actions` has them all.")
    if not all(event.actor for event in card.events):
        blocks.append("Events without a name are from a release that recorded none.")
    in_force = ", ".join(f"`{key} = {json.dumps(value)}`" for key, value in card.safeguards.items())
    return [*blocks, f"The safeguards in force today are {in_force}."]
