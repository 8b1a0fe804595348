from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg
from truegauge.experiments.assignment import assign_arms

SPLIT = {"old": 0.7, "new": 0.2, "newer": 0.1}


def test_follows_the_documented_recipe():
    for unit in [*map(str, range(300)), "Zoë", "a:b"]:
        point = int(sha256(f"spring:{unit}".encode()).hexdigest()[:8], 16) / 2**32
        expected = "new" if point < 0.2 else "newer" if point < 0.3 else "old"
        assert tg.assign_arm(unit, salt="spring", split=SPLIT) == expected


def test_shares_hold_and_salts_are_independent():
    first, second = (assign_arms(range(20_000), salt=salt, split=SPLIT) for salt in "ab")
    counts = pd.Series(first).value_counts()[list(SPLIT)]
    assert stats.chisquare(counts, 20_000 * np.array(list(SPLIT.values()))).pvalue > 0.001
    assert stats.chi2_contingency(pd.crosstab(first, second)).pvalue > 0.001


def test_an_id_keeps_its_arm_whatever_its_type_and_the_order_of_the_split():
    ids = np.arange(200)
    expected = list(assign_arms(ids.tolist(), salt="s", split=SPLIT))
    for same in (ids, ids.astype(float), ids.astype(str), [f" {each} " for each in ids]):
        assert list(assign_arms(same, salt="s", split={"newer": 10, "new": 20, "old": 70})) == expected


def test_raising_the_challengers_share_moves_nobody_back():
    small, large = (
        assign_arms(range(1000), salt="s", split={"champion": 1 - share, "challenger": share})
        for share in (0.1, 0.5)
    )
    assert set(large[small == "challenger"]) == {"challenger"}


@pytest.mark.parametrize("unit", [None, np.nan, pd.NA, " "])
def test_a_blank_id_is_refused(unit):
    with pytest.raises(tg.InputError, match="blank"):
        tg.assign_arm(unit, salt="s", split=SPLIT)


@pytest.mark.parametrize("split", [{}, {"a": 0}, {"a": -1, "b": 2}, {"a": np.nan, "b": 1}])
def test_a_split_needs_shares(split):
    with pytest.raises(tg.InputError, match="share"):
        tg.assign_arm(1, salt="s", split=split)
