"""How much evidence is enough: at a single look, at planned looks, or at any number of them.

Every rule works on a t statistic. `prior` is the squared effect worth finding over the effect's variance.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from truegauge.config.experiments import Design

# Looks closer than this share of the plan are too close for the grid below, and too many to store.
SMALLEST_STEP = 0.001
_GRID = np.linspace(-1.25, 1.25, 1001)


@dataclass(frozen=True)
class Fixed:
    alpha: float

    def critical(self, df: float, prior: float) -> float:
        return -float(scipy.special.stdtrit(df, self.alpha / 2))

    def p_value(self, t: float, df: float, prior: float) -> float:
        return 2 * float(scipy.special.stdtr(df, -abs(t)))


@dataclass(frozen=True)
class OpenEnded:
    """The mixture sequential probability ratio test, in the form for an estimated variance."""

    alpha: float

    def critical(self, df: float, prior: float) -> float:
        shrink = -math.expm1((2 * math.log(self.alpha) - math.log1p(prior)) / (df + 1))
        room = prior / (1 + prior) - shrink
        return math.sqrt(df * shrink / room) if room > 0 else math.inf

    def p_value(self, t: float, df: float, prior: float) -> float:
        fit = math.log1p(t * t / df) - math.log1p(t * t / df / (1 + prior))
        return math.exp(min(math.log1p(prior) / 2 - (df + 1) / 2 * fit, 0))


@dataclass(frozen=True)
class Planned:
    """One look of an O'Brien-Fleming test: `boundary` is the z that stops it at this share of the plan."""

    alpha: float
    fraction: float
    boundary: float

    @classmethod
    def without_history(cls, alpha: float, fraction: float) -> "Planned":
        """Valid however often the test was looked at before, as if it had been watched without a break."""
        return cls(alpha, fraction, _edge(alpha) / math.sqrt(min(fraction, 1)))

    def critical(self, df: float, prior: float) -> float:
        # Wallace's map between t and z, since the early boundaries lie where tail areas underflow.
        exponent = (self.boundary * (8 * df + 3) / (8 * df + 1)) ** 2 / df
        return math.sqrt(df * math.expm1(exponent)) if exponent < 20 else math.inf

    def p_value(self, t: float, df: float, prior: float) -> float:
        """Equal to alpha on the boundary. Away from it, about the alpha at which this look would stop."""
        z = math.sqrt(df * math.log1p(t * t / df)) * (8 * df + 1) / (8 * df + 3)
        beyond = (z - self.boundary) * math.sqrt(min(self.fraction, 1))
        return min(
            max(
                4 * float(scipy.special.ndtr(-_edge(self.alpha) - beyond)), 2 * float(scipy.special.ndtr(-z))
            ),
            1.0,
        )


StoppingRule = Fixed | OpenEnded | Planned


def rule_for(design: Design, sizes: Mapping[str, int], *, sequential: bool) -> StoppingRule:
    """The rule for a caller who keeps no record of earlier looks."""
    if design.planned_units is None:
        return OpenEnded(design.alpha) if sequential else Fixed(design.alpha)
    fraction = max(sum(sizes.values()), 1) / design.planned_units
    return Planned.without_history(alpha_per_comparison(design, len(sizes)), fraction)


def alpha_per_comparison(design: Design, arms: int) -> float:
    """A planned test shares alpha out equally, so that every comparison has the same boundary."""
    if design.correction == "none":
        return design.alpha
    return design.alpha / (len(set(design.metrics)) * (arms - 1))


def _edge(alpha: float) -> float:
    return -float(scipy.special.ndtri(alpha / 4))


def alpha_spent(alpha: float, fraction: float) -> float:
    return 4 * float(scipy.special.ndtr(-_edge(alpha) / math.sqrt(min(fraction, 1))))


def next_boundary(alpha: float, earlier: Sequence[tuple[float, float]], fraction: float) -> float:
    """The z that spends what is due at `fraction` of the plan, after looks (fraction, boundary).

    With no effect, z·√fraction is Brownian motion. Its paths that no look has stopped are
    followed on a grid (Armitage, McPherson and Rowe).
    """
    edge = _edge(alpha)
    last = earlier[-1][0] if earlier else 0.0
    due = alpha_spent(alpha, fraction) - (alpha_spent(alpha, last) if earlier else 0)
    if due < 1e-12:
        return edge / math.sqrt(fraction)
    grid = _GRID * edge
    width = grid[1] - grid[0]
    running, before = (np.abs(grid) < width / 2).astype(float), 0.0
    for reached, boundary in earlier:
        step = math.sqrt(reached - before)
        reach = min(math.ceil(8 * step / width), len(grid) - 1)
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * width / step) ** 2)
        running = np.convolve(running, kernel * width / step / math.sqrt(2 * math.pi))[reach:-reach]
        running *= np.clip((boundary * math.sqrt(reached) - np.abs(grid)) / width + 0.5, 0, 1)
        before = reached

    def excess(z: float) -> float:
        return (
            2
            * float(
                running @ scipy.special.ndtr((grid - z * math.sqrt(fraction)) / math.sqrt(fraction - last))
            )
            - due
        )

    return float(scipy.optimize.brentq(excess, 0, 2 * edge / math.sqrt(min(fraction, 1))))
