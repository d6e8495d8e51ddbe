"""95% confidence intervals, by Student's t."""
from math import exp, inf, log, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

# The 97.5th percentile of t, by degrees of freedom. A number between two takes the wider one.
T_QUANTILES = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306,
               9: 2.262, 10: 2.228, 12: 2.179, 15: 2.131, 20: 2.086, 30: 2.042, 60: 2.0}


class Interval(NamedTuple):
    low: float
    middle: float
    high: float


def of_mean(values: list[float]) -> Interval:
    """One value says nothing of the noise, so its interval has no ends."""
    middle, freedom = fmean(values), len(values) - 1
    if not freedom:
        return Interval(-inf, middle, inf)
    quantile = T_QUANTILES[max(known for known in T_QUANTILES if known <= freedom)]
    reach = quantile * stdev(values) / sqrt(len(values))
    return Interval(middle - reach, middle, middle + reach)


def of_ratio(pairs: list[tuple[float, float]]) -> Interval:
    """The geometric mean of the ratios. Whatever slows both runs of a pair cancels out."""
    logarithms = of_mean([log(own / other) for own, other in pairs])
    return Interval(*(exp(end) if end < 700 else inf for end in logarithms))


def of_difference(pairs: list[tuple[float, float]]) -> Interval:
    return of_mean([own - other for own, other in pairs])


def worst(intervals: list[Interval]) -> Interval:
    """A figure is below a bound against the best of several only if it is so against each."""
    return Interval(*(max(ends) for ends in zip(*intervals)))
