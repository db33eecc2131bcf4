"""A figure with its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

_Z = 1.96  # for 95%


@dataclass(frozen=True)
class Score:
    value: float
    interval: tuple[float, float] | None = None  # over the choice of examples, not over seeds
    count: int = 0


def mean_score(values: Sequence[float]) -> Score:
    """Wilson's interval for right-or-wrong values, which stays honest at 0 and 1; else the normal one."""
    count, mean = len(values), fmean(values)
    if set(values) <= {0, 1}:
        pull = _Z**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        radius = _Z * math.sqrt((mean * (1 - mean) + pull / 4) / count) / (1 + pull)
        return Score(mean, (max(0.0, centre - radius), min(1.0, centre + radius)), count)
    if count == 1:
        return Score(mean, None, count)
    radius = _Z * stdev(values) / math.sqrt(count)
    low, high = (0.0, 1.0) if min(values) >= 0 and max(values) <= 1 else (-math.inf, math.inf)  # shares stay shares
    return Score(mean, (max(low, mean - radius), min(high, mean + radius)), count)
