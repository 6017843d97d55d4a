"""When a run has reached its steady state, and how well it then knows the variance."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import spearmanr

from optlti.core.checks import Array
from optlti.core.value import Value

CONFIDENCE = 0.95

#: A start of the size of the steady state is forgotten after this many time constants.
FORGETTING = 6

#: Means over this many time constants are as good as independent of their neighbours.
INDEPENDENCE = 10

#: Fewer trials than this are cut into stretches, to give as many samples.
SAMPLES = 32

#: A difference between the halves of the steady state is a drift, if chance is this unlikely.
DRIFT = 1e-7


def half_width(deviation: Array | float, count: int, confidence: float = CONFIDENCE) -> Array:
    """Return Student's half-width for the mean of `count` samples with that standard deviation."""
    return stdtrit(count - 1, (1 + confidence) / 2) * deviation / math.sqrt(count)


@dataclass(frozen=True)
class TimeScale:
    """How long a method remembers: its `order`, and the time constant of its slowest mode."""

    order: int
    time: float
    #: The steps in an epoch, through which the mean square of a shuffled run goes up and down.
    period: int = 1
    #: Why the time is longer than the rate says, if it is.
    cause: str = ""

    def burn_in(self, excess: float) -> int:
        """Return the steps it takes to forget a peak of `excess` times the steady variance."""
        return math.ceil(
            self.order + self.period - 1 + self.time * (FORGETTING + math.log(max(excess, 1)) / 2)
        )

    @property
    def stretch(self) -> int:
        """The steps in a stretch whose mean is one independent sample."""
        return math.ceil(INDEPENDENCE * (self.time + self.order)) + 4 * (self.period - 1)

    def edges(self, burn_in: int, steps: int, trials: int) -> Array:
        """Cut each trial after `burn_in` into samples, until there are enough, and halve each."""
        length = steps + 1 - burn_in
        count = max(1, min(math.ceil(SAMPLES / trials), length // self.stretch))
        period = self.period if length >= 2 * count * self.period else 1
        whole = np.arange(2 * count + 1) * (length // period) // (2 * count)
        return burn_in + length % period + whole * period


def remembers(halves: Array) -> bool:
    """Return whether the trials that are high in one stretch plainly stay so in the next.

    Stretches of several time constants have a correlation well below 0.15. This is Fisher's test
    of that, on the ranks.
    """
    pairs = halves.reshape(-1, 2)
    if len(pairs) < 8 or not np.ptp(pairs, axis=0).all():
        return False
    chance = math.tanh(math.atanh(0.15) - ndtri(1e-4) / math.sqrt(len(pairs) - 3))
    return bool(spearmanr(pairs).statistic > chance)


def estimate(halves: Array, edges: Array) -> Value:
    """Return the mean, with its error, from the means over the stretches between `edges`.

    Each trial gives samples of two stretches each. Samples are independent, or nearly so if one
    trial gives several, however the steps within them are correlated.
    """
    scale = abs(halves).max() or 1.0
    halves, lengths = halves / scale, np.diff(edges).reshape(-1, 2)
    samples = (halves.reshape(len(halves), -1, 2) * lengths).sum(axis=-1) / lengths.sum(axis=-1)
    if samples.size < 2:
        raise ValueError(
            "One short trial gives no error for the variance. Give more `trials`, or more `steps`."
        )
    early, late = np.split(halves, 2, axis=1)
    change = late - early
    chance = half_width(change.std(ddof=1), change.size, 1 - DRIFT)
    error = half_width(samples.std(ddof=1), samples.size)
    if abs(change.mean()) > chance + 0.01 * abs(samples.mean()):
        raise ValueError(
            f"The run is not steady after step {edges[0]:,}: its mean goes from "
            f"{early.mean() * scale:.4g} to {late.mean() * scale:.4g}. Give more `steps`, or read "
            "the value at each step from `.mean_square`."
        )
    return Value(samples.mean() * scale, "estimate", float(error * scale))
