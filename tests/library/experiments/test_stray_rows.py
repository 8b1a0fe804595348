import numpy as np
import pandas as pd
import pytest

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")
LABELS = [["id", "-", "-", "EUR"], ["", "", "", "EUR"], ["[-]", "text", "[0/1]", "[EUR]"], ["-"] * 4]


@pytest.fixture
def log():
    random, user = np.random.default_rng(0), np.arange(400)
    columns = {"user": user, "arm": np.where(user % 2, "new", "old"), "bought": random.integers(2, size=400)}
    return pd.DataFrame(columns | {"revenue": random.integers(100, size=400)}).astype(str)


def stacked(log, *parts):
    frames = [part if part is log else pd.DataFrame([part], columns=log.columns) for part in parts]
    return pd.concat(frames, ignore_index=True)


def figures(log, metric, **options):
    past = tg.baseline(log, metric=metric, **options)
    test = tg.ab_test(log, arm="arm", control="old", metrics=metric, **options)
    return (past.summary, test.units, test.summary), past.notes, test.notes


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(("metric", "unit"), [("bought", None), ("sum(revenue)", "user")])
def test_units_of_measurement_are_no_user(log, labels, metric, unit):
    found, *notes = figures(stacked(log, labels, log), metric, unit=unit)
    assert found == figures(log, metric, unit=unit)[0]
    assert all("units of measurement" in note for [note] in notes)


def test_each_file_may_have_its_units_of_measurement(log):
    past = tg.baseline(stacked(log, LABELS[0], log, LABELS[0], log), metric="bought")
    assert past.units == 800 and "repeats: 1" in past.notes[0]


def test_totals_are_no_user(log):
    totals = ["Total", "", *(str(log[name].astype(int).sum()) for name in ("bought", "revenue"))]
    found, *notes = figures(stacked(log, log, totals), "revenue")
    assert found == figures(log, "revenue")[0]
    assert all("holds totals" in note for [note] in notes)


@pytest.mark.parametrize("first", [["guest", "old", "", ""], ["400", "", "-", "-"], ["", "", "", ""]])
def test_a_first_user_without_values_still_counts(log, first):
    assert tg.baseline(stacked(log, first, log), metric="sum(revenue)").units == 401


def test_a_word_in_the_first_users_row_is_still_an_error(log):
    with pytest.raises(tg.InputError, match="'lots' in row 1"):
        tg.baseline(stacked(log, ["", "old", "", "lots"], log), metric="revenue")


def test_a_blank_id_gives_no_unit_several_rows(log):
    past = tg.baseline(stacked(log, log, ["", "old", "1", "5"]), metric="revenue", unit="user")
    assert past.notes == ("Rows left out for a blank arm or unit: 1.",)
