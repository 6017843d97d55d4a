"""What is random in a run: Gaussian noise, or the samples in each batch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.problems.samples import Samples
from optlti.systems.minibatch import Batch

#: The noises of one step, and the gradient that takes the place of ∇f, if one does.
Draws = tuple[Callable[[], list[Array | None]], Callable[[Array], Array] | None]

#: The trials that run together draw about this many numbers at once.
_DRAWN = 1 << 22


@dataclass(frozen=True, eq=False)
class Gaussian:
    """So many `signals` σ·Bw on n coordinates, where B may be a number."""

    n: int
    signals: int
    sigma: float
    B: Entries | float = 1.0

    #: The steps after which the statistics of a steady run repeat.
    period = 1

    @property
    def cost(self) -> int:
        """The numbers that one trial draws in a step."""
        return self.signals * (self.n if isinstance(self.B, float) else self.B.shape[1])

    @property
    def width(self) -> int:
        """The most trials to run together."""
        return max(1, _DRAWN // self.cost)

    @property
    def size(self) -> float:
        """The root-mean-square norm of a signal."""
        B = self.B
        return self.sigma * math.sqrt(self.n * B * B if isinstance(B, float) else (B * B).sum())

    def draws(self, random: Generator, trials: int) -> Draws:
        """Return the draws for these trials."""
        B = self.B

        def one() -> Array | None:
            if not self.sigma:
                return None
            w = random.standard_normal((self.cost // self.signals, trials))
            w, scale = (w, self.sigma * B) if isinstance(B, float) else (B @ w, self.sigma)
            return w if scale == 1 else np.multiply(w, scale, out=w)

        return lambda: [one() for _ in range(self.signals)], None


@dataclass(frozen=True, eq=False)
class Minibatches:
    """Batches of samples, drawn afresh at each step or, with `shuffle`, an epoch at a time."""

    samples: Samples
    batch: Batch
    shuffle: bool

    sigma = 1.0

    @property
    def period(self) -> int:
        """The steps after which the statistics of a steady run repeat."""
        return -(-len(self.samples) // self.batch.size) if self.shuffle else 1

    @property
    def cost(self) -> int:
        """The numbers that one trial draws in a step."""
        return self.batch.size * -(-self.samples.X.size // len(self.samples))

    @property
    def width(self) -> int:
        """The most trials to run together."""
        return max(1, _DRAWN // max(self.cost, len(self.samples) * self._permutes, 1))

    @property
    def _permutes(self) -> bool:
        return self.shuffle or (self.batch.distinct and 4 * self.batch.size > len(self.samples))

    def draws(self, random: Generator, trials: int) -> Draws:
        """Return the draws for these trials."""
        batches = self._batches(random, trials)
        return lambda: [None], lambda offset: self._gradient(next(batches), offset)

    def _batches(self, random: Generator, trials: int) -> Iterator[Array]:
        """Yield the samples of each step, with a row for each trial."""
        count, size = len(self.samples), self.batch.size
        while self._permutes:
            order = random.permuted(np.tile(np.arange(count), (trials, 1)), axis=1)
            for first in range(0, count if self.shuffle else 1, size):
                yield order[:, first : first + size]
        while True:
            chosen = random.integers(count, size=(trials, size))
            # Drawing the repeats again favours no sample, and leaves at most a quarter of them.
            while self.batch.distinct:
                chosen.sort(axis=1)
                if not (repeats := chosen[:, 1:] == chosen[:, :-1]).any():
                    break
                chosen[:, 1:][repeats] = random.integers(count, size=repeats.sum())
            yield chosen

    def _gradient(self, chosen: Array, offset: Array) -> Array:
        """Return the mean of ∇f_i(x* + offset) over each trial's samples."""
        samples, (trials, size) = self.samples, chosen.shape
        if isinstance(samples.X, np.ndarray):
            rows = samples.X[chosen]
            errors = rows @ offset.T[..., None] + samples.residuals[chosen, None]
            total = (errors.mT @ rows)[:, 0]
        else:  # one block-diagonal matrix for all the trials
            rows = samples.X[chosen.ravel()]
            trial = np.repeat(np.arange(trials), np.diff(rows.indptr[::size]))
            entries = rows.data, rows.indices + trial * len(offset), rows.indptr
            rows = sparse.csr_array(entries, shape=(chosen.size, offset.size))
            errors = rows @ offset.T.ravel() + samples.residuals[chosen.ravel()]
            total = (errors @ rows).reshape(trials, -1)
        return total.T / size + samples.ridge * (offset + samples.minimizer[:, None])


Randomness = Gaussian | Minibatches
