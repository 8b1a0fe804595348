"""The preprocessing of the built-in candidates. It holds scikit-learn's classes only."""

from collections.abc import Sequence
from typing import Literal

from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Kind = Literal["linear", "tree", "unmarked"]  # the last is as the first, with no marks for blanks

# Categories with fewer rows, or beyond this many columns, share one column with unseen ones.
FEWEST_ROWS = 5
MOST_COLUMNS = 30


def preprocessor(numeric: Sequence[str], categorical: Sequence[str], kind: Kind) -> ColumnTransformer:
    """Numbers get their mean where missing, and a column that marks it. Missing is one more category.

    design.py computes the same features for many resamples at once: change the two together.
    """
    steps = [("impute", SimpleImputer(add_indicator=kind != "unmarked", keep_empty_features=True))]
    if kind != "tree":
        steps.append(("scale", StandardScaler()))
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        min_frequency=FEWEST_ROWS,
        max_categories=MOST_COLUMNS,
        sparse_output=False,
    )
    return ColumnTransformer(
        [("numeric", Pipeline(steps), list(numeric)), ("categorical", encoder, list(categorical))],
        sparse_threshold=0,
    )
