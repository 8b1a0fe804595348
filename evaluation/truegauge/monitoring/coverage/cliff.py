"""Finds declined rows that `label_default` hides: nothing is ever reported of the very top scores.

A model that is right about its top scores has most reports there, and one that has lost its skill has
about as many as elsewhere. Only a decline leaves none, right above rows that have many.
"""

import numpy as np
from scipy.special import bdtr, pdtr

from truegauge.arrays import Array, Floats
from truegauge.comparison.chance import rank_skill

# Chances of so few reports. docs/benchmarks/labels.md says how often these find something in vain.
_BY_NEIGHBOURS_ALONE, _BY_MODEL_ALONE = 1e-5, 1e-12
_BY_NEIGHBOURS, _BY_MODEL = 0.02, 1e-5
_SURE = 2  # standard errors
_STEEP = 0.15  # the rate of reports above the edge, beside that below it
_BORNE_OUT = 2  # the model is believed if the other rows' reports are within this factor of its forecast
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
    if are_chances:  # where reports are rare, few are left beside the top, and the model must bear witness
        below, due_below = reports[-1] - on_top, expected[-1] - expected[above]
        borne_out = (below < _BORNE_OUT * due_below) & (due_below < _BORNE_OUT * below)
        by_model = pdtr(on_top, expected[above])
        both = (by_model < _BY_MODEL) & (by_neighbours < _BY_NEIGHBOURS)
        sure |= borne_out & (both | (by_model < _BY_MODEL_ALONE))
    sure &= on_top <= above * np.minimum(_STEEP * beside / (ends - above), _OVERRULED)
    sure &= above <= _MOST_DECLINED * len(scores)
    if not sure.any():
        return None
    best = np.flatnonzero(sure)[by_neighbours[sure].argmin()]
    rest = rank_skill(scores[above[best] :], reported[above[best] :].astype(int), binary=True)
    is_reversed = rest.value < -_SURE * rest.error
    return None if is_reversed else float(edges[best])


def look_declined(reported: Array) -> bool:
    """Of the rows above an edge."""
    return bool(reported.sum() <= _OVERRULED * len(reported))
