"""The page that `evaluate` writes: the decision first, then the evidence for it."""

import math
from datetime import datetime

import numpy as np

from truegauge.metrics.registry import label_of
from truegauge.metrics.score import score
from truegauge.report.charts import evaluation_charts as charts
from truegauge.report.charts import prediction_charts
from truegauge.report.page import Block, Headline, Note, Picture, Section, TextTable, finding_notes, page
from truegauge.report.pages import rates
from truegauge.selection.candidates import BASELINE
from truegauge.selection.explain import MOST_FEATURES, Explanation, segments
from truegauge.selection.findings import CALIBRATION_BINS
from truegauge.selection.outcome import Candidate, Selection
from truegauge.validation.intervals import Estimate
from truegauge.wording import alike, inflected, number

_FEATURES_DRAWN = 15
_TRIALS_LISTED = 100
_SEGMENTS_DRAWN = 10  # columns; the rest get only their table
_DROPPED = (
    "A candidate that was dropped early lost clearly to boosted_trees on the first resamples. Its figures "
    "suppose that it would have lost by as much on the others."
)
NO_FINDINGS = "The checks for leaks, overfitting, poor calibration and too little data found nothing."


def evaluation_page(
    selection: Selection,
    explanation: Explanation,
    *,
    name: str,
    now: datetime | None = None,
    version: int | None = None,
) -> str:
    """The page of a registered `version` leaves its lead to the gate: see `page.with_verdict`."""
    findings = Section("Findings", finding_notes(selection.findings) or [NO_FINDINGS])
    leaderboard = Section("Leaderboard", _leaderboard(selection))
    sections = [
        *([findings, leaderboard] if selection.findings else [leaderboard, findings]),
        Section("Predictions", _predictions(selection)),
        Section("Learning", _learning(selection, explanation)),
        Section("Search", _search(selection)),
        Section("Features", _features(selection, explanation)),
        Section("Segments", _segments(selection)),
        Section(rates.TITLE, _rates(selection)),
    ]
    facts = _facts(selection)
    if version is None:
        return page(
            f"Evaluation of models for {name}",
            _verdict(selection, "Use {}: expect"),
            sections,
            now=now,
            facts=facts,
        )
    found = _verdict(selection, "{} is the best candidate of this run: expect")
    note = Note(found.lead, found.detail, found.next_step, found.tone)
    if found.tone == "good":  # only the gate may call a version good
        note = Note(found.lead, found.detail, tone="plain")
    registered = Headline(f"Version {version} is registered.", "Run `truegauge status` to see what serves.")
    return page(
        f"Evaluation of {name}, version {version}", registered, sections, now=now, facts=facts, note=note
    )


def _verdict(selection: Selection, praise: str) -> Headline:
    """The findings come gravest first, and the first shapes the headline."""
    winner, expected = selection.winner.name, f"{selection.metric.label} {selection.estimate}"
    promise, detail = f"{praise.format(winner)} {expected} on new rows.", selection._interval_note
    more = "Add features that bear on the target, or more rows."
    worst = next(iter(selection.findings), None)
    if worst and worst.blocks_promotion:
        return Headline(f"Do not use {winner} yet, although it wins. {worst.message}", worst.next_step, "bad")
    flattery = selection._flattery
    if flattery:
        detail = f"{flattery.message} {detail}".strip()
    if winner == BASELINE and len(selection.candidates) > 1:
        lead = f"No model beats the baseline, which ignores the features and has {expected}."
        return Headline(lead, more, "bad", detail)
    if worst is None:
        step = "Run `truegauge evaluate` without `--no-track` to register it."
        return Headline(promise, step, "good", detail)
    by_code = {finding.code: finding for finding in selection.findings}
    if naive := by_code.get("naive_not_beaten"):
        return Headline(f"{winner} wins with {expected}. {naive.message}", naive.next_step, "warning", detail)
    if "underfitting" in by_code:
        lead = f"{winner} wins with {expected}, but is not clearly better than a guess."
        return Headline(lead, more, "warning", detail)
    if flattery:
        lead = f"{winner} wins, but new rows may score worse than its {expected}."
        return Headline(lead, flattery.next_step, "warning", detail)
    count = len(selection.findings)
    step = f"Read the {inflected(count, 'finding', f'{count} findings')} below before you rely on this."
    return Headline(promise, step, "warning", f"{worst.message} {detail}".strip())


def _facts(selection: Selection) -> dict[str, str]:
    dataset, schema = selection.dataset, selection.dataset.schema
    kind = f"{len(schema.classes)} classes" if schema.classes else "a number"
    if schema.task == "binary":
        kind = f"{schema.positive} in {dataset.y.mean():.1%} of rows"
    facts = {
        "Target": f"{schema.target}\n{kind}",
        "Rows": f"{len(dataset):,}",
        "Features": f"{len(schema.features):,}",
        "Validation": f"{selection.plan.label}\n{selection.fits:,} fits",
    }
    if selection.model.threshold is not None:
        facts["Decision threshold"] = number(selection.model.threshold)
    if selection.model.recipe.calibration:
        facts["Calibration"] = selection.model.recipe.calibration
    if band := selection.model.recipe.band:
        low, high = band.around(selection.out_of_sample.predicted)
        facts["Prediction intervals"] = (
            f"{band.level * 100:g}%\ntypically {number(np.median(high - low))} wide"
        )
    return facts


def estimate_cell(estimate: Estimate) -> str:
    if not math.isfinite(estimate.low):
        return number(estimate.value)
    return "{}\n{} to {}".format(*alike(estimate.value, estimate.low, estimate.high))


def settings_in_words(params: dict[str, object]) -> str:
    if params.keys() == {"weights"} and isinstance(shares := params["weights"], dict):
        return " + ".join(f"{share / sum(shares.values()):.0%} {name}" for name, share in shares.items())
    return ", ".join(f"{key}={number(v) if isinstance(v, float) else v}" for key, v in params.items())


def _remarks(candidate: Candidate, winner: Candidate) -> str:
    remarks = []
    if candidate.dropped:
        remarks.append("dropped early")
    elif candidate is winner:
        remarks.append("winner")
    elif candidate.tied_with_winner:
        remarks.append("tied")
    if candidate.sole_member:
        remarks.append(f"only {candidate.sole_member}, as mixing did not help")
    elif candidate.params:
        remarks.append(settings_in_words(candidate.params))
    if candidate.failed:
        remarks.append(f"{candidate.failed:,} fits failed")
    return "; ".join(remarks)


def _leaderboard(selection: Selection) -> list[Block]:
    def row(candidate: Candidate) -> list[str]:
        name = f"{candidate.name}\n{_remarks(candidate, selection.winner)}"
        return [name, *map(estimate_cell, candidate.metrics.values())]

    candidates, names = selection.candidates, list(selection.winner.metrics)
    labels = {name: label_of(name) for name in names}
    tied = ", ".join(candidate.name for candidate in candidates if candidate.tied_with_winner)
    undefined = {
        f"{labels[name]} is undefined for {candidate.name}: {estimate.note}."
        for candidate in candidates
        for name, estimate in candidate.metrics.items()
        if math.isnan(estimate.value)
    }
    return [
        f"Every candidate was tested on the same resamples, by {selection.plan.label}. "
        f"{selection.plan.reason} The figure at the top of the page is {selection.estimate_note}.",
        Picture(
            charts.leaderboard(selection),
            f"Out-of-sample {selection.metric.label}, with 95% intervals",
            f"A paired test cannot tell the winner from {tied}." if tied else "",
        ),
        TextTable(
            ["Candidate", *labels.values()],
            [row(candidate) for candidate in candidates],
            strong=[candidates.index(selection.winner)],
        ),
        *sorted(undefined),
        *([_DROPPED] if any(candidate.dropped for candidate in candidates) else []),
    ]


def _predictions(selection: Selection) -> list[Block]:
    predictions, schema = selection.out_of_sample, selection.dataset.schema
    if not len(predictions):
        return []
    blocks: list[Block] = [
        f"{selection.winner.name} on {len(predictions):,} rows, "
        "each predicted by a model that had not seen it."
    ]
    if schema.task == "regression":
        most = prediction_charts.MOST_DOTS
        sample = f" The dots are {most:,} rows drawn at random." if len(predictions) > most else ""
        actual, residuals = prediction_charts.actual_against_predicted, prediction_charts.residuals
        return [
            *blocks,
            Picture(
                actual(predictions),
                "Actual against predicted",
                f"The dashed line is perfect.{sample}",
                half=True,
            ),
            Picture(
                residuals(predictions),
                "Residuals",
                "A bend or a fan shows where the model is off.",
                half=True,
            ),
        ]
    classes = [f"not {schema.rule}", schema.rule] if schema.rule else list(schema.classes)

    def of_classes(most: int) -> str:
        return f" The {most} commonest of {len(classes)} classes." if len(classes) > most else ""

    if predictions.probabilities is not None and np.ptp(predictions.truth):
        which = of_classes(prediction_charts.MOST_CURVES)
        guess = "Each class against the rest." if len(classes) > 2 else "The dashed line is a guess."
        curves = [
            (prediction_charts.roc, "ROC curve", guess),
            (prediction_charts.precision_recall, "Precision and recall", guess),
        ]
        blocks += [
            Picture(draw(predictions, classes), title, text + which, half=True)
            for draw, title, text in curves
        ]
        if selection.model.gives_probabilities:
            blocks.append(_calibration(selection, classes))
    counted = "Rows" if predictions.weights is None else "Weights"
    caption = (
        f"{counted}, shaded by their share of the actual class.{of_classes(prediction_charts.MOST_CLASSES)}"
    )
    return [
        *blocks,
        Picture(prediction_charts.confusion(predictions, classes), "Confusion matrix", caption, half=True),
    ]


def _calibration(selection: Selection, classes: list[str]) -> Picture:
    predictions = selection.out_of_sample
    is_poor = any(finding.code == "poor_calibration" for finding in selection.findings)
    bins = CALIBRATION_BINS if is_poor else None  # so that the point that the finding names is drawn
    caption = "On the dashed line, probabilities mean what they say."
    return Picture(
        prediction_charts.calibration(predictions, classes, bins), "Calibration", caption, half=True
    )


def _learning(selection: Selection, explanation: Explanation) -> list[Block]:
    return [
        Picture(
            charts.learning_curve(explanation.learning_curve, selection),
            f"Learning curve of {selection.winner.name}",
            "If the held-out score is still improving, more rows would help.",
            half=True,
        ),
        Picture(
            charts.training_against_validation(selection),
            "Training against validation",
            "A gap that is wide beside the gain over a guess means that a model has learned noise.",
            half=True,
        ),
    ]


def _search(selection: Selection) -> list[Block]:
    trials, metric = selection.trials, selection.metric
    if len(trials) <= len(selection.candidates):
        return []
    best = sorted(trials, key=lambda trial: (math.isnan(trial.value), metric.distance(trial.value)))
    dropped = sum(trial.dropped for trial in trials)
    rows = [
        [
            trial.candidate,
            settings_in_words(trial.params) or "defaults",
            number(trial.value),
            f"{trial.resamples:,}{', then dropped' if trial.dropped else ''}",
        ]
        for trial in best[:_TRIALS_LISTED]
    ]
    rings = f" Rings are the {dropped:,} that racing dropped early." if dropped else ""
    return [
        Picture(
            charts.search_history(selection),
            "Search history",
            f"{len(trials):,} trials. Lines follow each candidate's best so far.{rings}",
        ),
        TextTable(
            ["Candidate", "Settings", metric.label, "Resamples"], rows, folded=f"The best {len(rows)} trials"
        ),
    ]


def _features(selection: Selection, explanation: Explanation) -> list[Block]:
    features, total = explanation.importance, len(selection.dataset.schema.features)
    if not features:
        return [f"Importance is undefined: too few held-out rows to compute {selection.metric.label}."]
    caption = (
        "Each feature was shuffled in turn on held-out rows; grey ones may not matter at all. "
        "Features that repeat each other share their importance, and none of this shows a cause."
    )
    if total > MOST_FEATURES:
        caption += (
            f" Of {total:,} features, the {MOST_FEATURES} that move most with the predictions were tried."
        )
    largest = dict(list(features.items())[:_FEATURES_DRAWN])
    rows = [[feature, estimate_cell(estimate)] for feature, estimate in features.items()]
    return [
        Picture(charts.importance(largest, selection.metric), "Permutation importance", caption),
        TextTable(["Feature", "Importance"], rows, folded="As a table"),
    ]


def _segments(selection: Selection) -> list[Block]:
    metric = selection.metric
    overall = score(metric, selection.out_of_sample).value
    caption = "Out-of-sample scores with 95% intervals. The dashed line is all rows together."
    if metric.needs == "ranking" and not metric.by_group:
        caption += " It can beat every segment, as it also earns credit for telling the segments apart."
    blocks: list[Block] = []
    for index, column in enumerate(selection.dataset.schema.segments):
        found = segments(selection, column)
        drawn = index < _SEGMENTS_DRAWN
        if drawn:
            blocks.append(Picture(charts.by_segment(found, overall, metric), f"By {column}", caption))
        rows = [[each.value, f"{each.rows:,}", str(each.estimate)] for each in found]
        blocks.append(TextTable([column, "Rows", metric.label], rows, folded="As a table" if drawn else None))
    return blocks


def _rates(selection: Selection) -> list[Block]:
    tables = [rates.rates_table(each) for each in selection._rates]
    whose = f"{selection.winner.name}'s out-of-sample predictions of {selection.dataset.schema.positive!r}."
    return [f"From {whose}", *tables, rates.HOW_TO_READ] if tables else []
