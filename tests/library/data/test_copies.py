"""Which tables repeat another, where rows are also alike by chance."""

import numpy as np
import pandas as pd
import pytest

from truegauge.data.copies import EarlierTables


def overlaps(new, *earlier):
    tables = EarlierTables()
    for number, rows in enumerate(earlier):
        tables.add(number, pd.util.hash_array(rows))
    return [(each.table, each.is_copy) for each in tables.overlaps(pd.util.hash_array(new))]


def test_two_files_of_one_day_are_no_copies_after_a_file_of_many_days():
    random = np.random.default_rng(0)
    backlog = 100 * np.repeat(np.arange(1, 51), 100) + random.integers(9, size=5000)
    morning, evening = random.integers(9, size=(2, 200))
    assert overlaps(evening, backlog, morning) == []
    assert overlaps(morning, backlog, morning) == [(1, True)]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_row_with_many_copies_hides_no_overlap(is_shuffled):
    bookings = np.r_[np.arange(600), np.full(60, -1)]
    later = bookings[200:]
    if is_shuffled:
        later = np.random.default_rng(0).permutation(later)
    assert overlaps(later, bookings[:400]) == [(0, not is_shuffled)]


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_shows_an_overlap_among_rows_that_are_mostly_alike(step):
    rows = np.random.default_rng(0).integers(100, size=300)
    assert overlaps(rows[100:][::step], rows[:200][::step]) == [(0, True)]
