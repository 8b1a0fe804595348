"""Finds declined rows that `label_default` hides: nothing is ever reported of the very top scores.

A model that is right about its top scores has most reports there, and one that has lost its skill has
about as many as elsewhere. Only a decline leaves none, right above rows that have many.
"""

import numpy as np
from scipy.special import bdtr

from truegauge.arrays import Array, Floats

# Chances of so few reports. docs/benchmarks/labels.md says how often these find something in vain.
_BY_NEIGHBOURS_ALONE = 1e-5
_BY_NEIGHBOURS, _BY_MODEL = 0.02, 1e-4
_STEEP = 0.15  # the rate of reports above the edge, beside that below it
_BORNE_OUT = 0.4  # of the reports that the model expects of the neighbours, for it to be believed
_OVERRULED = 0.05  # of declined rows may have been let through by hand
_MOST_DECLINED = 0.7
_MOST_REPORTS = 200  # above an edge
_FEWEST_NEIGHBOURS = 30


def find_cliff(scores: Floats, reported: Array, *, are_chances: bool) -> float | None:
    """The score above which rows seem to have been declined. `reported` rows lack the default label."""
    order = np.argsort(-scores, kind="stable")
    scores, reported = scores[order], reported[order]
    reports, expected = np.r_[0, np.cumsum(reported)], np.r_[0, np.cumsum(scores)]
    edges = scores[reported][:_MOST_REPORTS]
    above = np.searchsorted(-scores, -edges)
    ends = np.minimum(above + np.maximum(3 * above, _FEWEST_NEIGHBOURS), len(scores))
    on_top, beside = reports[above], reports[ends] - reports[above]

    by_neighbours = bdtr(on_top, on_top + beside, above / ends)
    sure = by_neighbours < _BY_NEIGHBOURS_ALONE
    if are_chances:  # the model expects more of the top rows than of their neighbours
        by_model = bdtr(on_top, on_top + beside, expected[above] / np.maximum(expected[ends], 1e-12))
        borne_out = beside > _BORNE_OUT * (expected[ends] - expected[above])
        sure |= borne_out & (by_neighbours < _BY_NEIGHBOURS) & (by_model < _BY_MODEL)
    sure &= on_top <= above * np.minimum(_STEEP * beside / (ends - above), _OVERRULED)
    sure &= above <= _MOST_DECLINED * len(scores)
    if not sure.any():
        return None
    best = np.flatnonzero(sure)[by_neighbours[sure].argmin()]
    rest = slice(above[best], None)
    is_reversed = np.median(scores[rest][reported[rest]]) < np.median(scores[rest])
    return None if is_reversed else float(edges[best])


def look_declined(reported: Array) -> bool:
    """Of the rows above an edge."""
    return bool(reported.sum() <= _OVERRULED * len(reported))
