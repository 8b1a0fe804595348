"""`sample` chooses rows with known chances, and `score` estimates all rows from their labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

import truegauge as tg
from truegauge.comparison.difference import by_row
from truegauge.errors import InputError
from truegauge.experiments.logs.units import find_units
from truegauge.experiments.trial import split_contrast
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score, score_blocks


def population(rows, seed=0, shift=-5):
    random = np.random.default_rng(seed)
    positive = 1 / (1 + np.exp(-shift - 1.7 * random.normal(size=rows)))
    return (random.random(rows) < positive).astype(int), positive


def declined(positive, seed):
    chances = np.where(positive >= np.quantile(positive, 0.9), 0.1, 1)
    return np.random.default_rng([seed, 1]).random(len(positive)) < chances, chances


def predictions(y, positive, threshold=0.15):
    return Predictions(y, (positive >= threshold).astype(int), np.c_[1 - positive, positive], None, 2)


def test_chances_are_weights_and_certain_labels_change_nothing():
    y, positive = population(3000, shift=-2)
    seen, chances = declined(positive, 0)
    scored = tg.score(np.where(seen, y, np.nan), positive, label_chance=chances)
    weights = 1 / chances[seen]
    auc = roc_auc_score(y[seen], positive[seen], sample_weight=weights)
    assert scored["roc_auc"].value == pytest.approx(auc)
    recall = recall_score(y[seen], positive[seen] >= 0.5, sample_weight=weights)
    assert scored["recall"].value == pytest.approx(recall)
    assert (scored.to_dict()["rows"], scored.to_dict()["labels"], scored.positive) == (3000, seen.sum(), 1)
    assert (
        tg.score(y, positive, label_chance=np.ones(3000)).to_frame().equals(tg.score(y, positive).to_frame())
    )


def test_few_heavy_positives_keep_intervals_honest_and_average_precision_level():
    truth = recall_score(*(lambda y, p: (y, p >= 0.15))(*population(500_000, seed=999)))
    covered, errors = [], []
    for seed in range(200):
        y, positive = population(4000, seed)
        seen, chances = declined(positive, seed)
        scored = tg.score(np.where(seen, y, np.nan), positive, label_chance=chances, threshold=0.15)
        covered.append(scored["recall"].low <= truth <= scored["recall"].high)
        errors.append(scored["average_precision"].value - average_precision_score(y, positive))
    assert np.mean(covered) >= 0.9
    assert abs(np.mean(errors)) < 0.025


def test_windows_and_the_gate_allow_for_the_same_unseen_label():
    y, positive = population(4000)
    seen, chances = declined(positive, 0)
    rows, rival = (predictions(y, positive, at).take(seen).by_chance(chances[seen]) for at in (0.15, 0.05))
    weighted, other = (Predictions(**vars(each) | {"chances": None}) for each in (rows, rival))
    recall = get_metric("recall")
    alone = tg.score(np.where(seen, y, np.nan), positive, label_chance=chances, threshold=0.15)["recall"]
    window = score_blocks([recall], rows, [0])["recall"][0]
    assert window.variance > score(recall, weighted).variance
    assert window.variance == pytest.approx(alone.standard_error**2, rel=0.2)
    assert by_row(recall, rows, rival).error > by_row(recall, weighted, other).error
    assert by_row(recall, rows, rows).error == 0


def test_each_row_is_chosen_as_often_as_its_chance_says_over_two_rounds():
    _, positive = population(60, shift=-1)
    chosen, chances = [], []
    for seed in range(400):
        first = tg.sample(positive, rows=10, metric="f1", seed=seed)
        plan = tg.sample(positive, rows=15, metric="recall", earlier=first, seed=seed)
        assert plan["chosen"].sum() == 25 and plan["chosen"][first["chosen"]].all()
        chosen.append(plan["chosen"])
        chances.append(plan["label_chance"])
    assert np.abs(np.mean(chosen, axis=0) - np.mean(chances, axis=0)).max() < 0.1


def test_chosen_labels_beat_random_ones_by_about_the_margin_that_was_promised():
    y, positive = population(10_000)
    options = {"threshold": 0.15, "metrics": "f1"}
    plan = tg.sample(positive, rows=400, metric="f1", threshold=0.15)
    ours = tg.score(
        pd.Series(y).where(plan["chosen"]), positive, label_chance=plan["label_chance"], **options
    )
    theirs = tg.score(y[:400], positive[:400], **options)
    assert ours["f1"].standard_error < theirs["f1"].standard_error / 2
    assert ours["f1"].high - ours["f1"].low == pytest.approx(2 * plan.attrs["margin"], rel=0.25)


@pytest.mark.parametrize("metric", ["mae", "f1_macro"])
def test_numbers_and_many_classes_can_be_sampled(metric):
    random = np.random.default_rng(0)
    outputs = random.normal(size=2000) if metric == "mae" else random.dirichlet([0.3] * 3, 2000)
    y = outputs + random.normal(size=2000) if metric == "mae" else random.multinomial(1, outputs).argmax(1)
    plan = tg.sample(outputs, rows=300, metric=metric)
    found = tg.score(np.where(plan["chosen"], y, np.nan), outputs, label_chance=plan["label_chance"])[metric]
    assert found.value == pytest.approx(tg.score(y, outputs)[metric].value, abs=3 * found.standard_error)


def test_rankings_are_sampled_by_whole_groups_and_never_scored_from_parts():
    y, positive = population(2000, shift=0)
    groups, options = np.arange(2000) // 10, {"metrics": "ndcg(5)"}
    plan = tg.sample(positive, rows=500, metric="ndcg(5)", groups=groups)
    assert set(plan["chosen"].groupby(groups).sum()) == {0, 10}
    labels = np.where(plan["chosen"], y, np.nan)
    found = tg.score(labels, positive, groups=groups, label_chance=plan["label_chance"], **options)["ndcg(5)"]
    assert found.low < tg.score(y, positive, groups=groups, **options)["ndcg(5)"].value < found.high

    seen, chances = declined(positive, 0)
    parts = tg.score(np.where(seen, y, np.nan), positive, groups=groups, label_chance=chances, **options)
    assert "label whole groups" in parts["ndcg(5)"].note
    rows = Predictions(**vars(predictions(y, positive)) | {"groups": groups}).take(seen)
    assert "label whole groups" in score(get_metric("ndcg(5)"), rows.by_chance(chances[seen])).reason


def test_labels_that_do_not_fit_their_chances_are_noticed():
    y, positive = population(5000, shift=-1)
    plan = tg.sample(positive, rows=600, metric="f1")
    chosen, chances = plan["chosen"], plan["label_chance"]
    with pytest.warns(UserWarning, match="may be biased"):
        tg.score(np.where(chosen & (positive < 0.5), y, np.nan), positive, label_chance=chances)
    with pytest.raises(tg.InputError, match="allows for about 600"):
        tg.score(y, positive, label_chance=chances)
    with pytest.raises(tg.InputError, match="between 0 and 1"):
        tg.score(y, positive, label_chance=100 * chances)
    accepted = positive < 0.8
    left_out = tg.score(np.where(accepted, y, np.nan), positive, label_chance=accepted)
    assert f"leaves out {np.sum(~accepted)} rows" in left_out.summary


def test_labels_that_came_back_in_another_order_are_refused():
    y, positive = (pd.Series(each).sample(frac=1, random_state=0) for each in population(2000, shift=-1))
    plan = tg.sample(positive, rows=200, metric="f1")
    y = y.where(plan.chosen)
    assert tg.score(y, positive, label_chance=plan.label_chance).to_dict()["labels"] == 200
    with pytest.raises(InputError, match="y and predictions have the same index in another order"):
        tg.score(y.sort_index(), positive, label_chance=plan.label_chance)
    with pytest.raises(InputError, match="predictions and earlier"):
        tg.sample(positive, rows=50, metric="f1", earlier=plan.sort_index())


def test_a_split_trial_gives_no_ranking_for_thinned_groups():
    y, positive = population(2000, shift=0)
    rows, groups = np.arange(2000), np.arange(2000) // 10
    truth = np.where(rows % 2, y, np.nan)
    served = Predictions(truth, y, np.c_[1 - positive, positive], None, 2, groups)
    units = find_units(pd.Series(np.where(groups % 2, "new", "old")), pd.Series(groups), "old", None)
    found = split_contrast(get_metric("ndcg(5)"), served.by_chance(np.where(rows % 2, 0.5, 1)), units)
    assert "label whole groups" in found.reason
