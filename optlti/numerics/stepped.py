"""The Frobenius norms of CAᵏB at every step, for a sparse A with many inputs and outputs.

A step is one sparse product, far quicker than one with a Schur form. As the response loses rank,
its inputs are turned, and the faint ones give way to a few random combinations of them.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.snapshots import PROBES
from optlti.numerics.sparse_gain import product_with, typical_row
from optlti.numerics.turned import Turned

#: The most steps. Rounding moves a response that has a double pole by ε times their square.
_MOST = 5000

#: The share of a squared norm that is left to the probes, and the share that they may grow to.
_FAINT, _MISSED = 1e-14, 1e-11


class Stepped:
    """Stands in for `Powers`. Times that are too far apart for steps go to the `later` one."""

    def __init__(self, A: Array, B: Array, C: Array, later: Turned) -> None:
        self._later, self._B = later, np.ascontiguousarray(B)
        self._A, self._seen = sparse.csr_array(A), product_with(C)
        work = self._A.nnz + min(np.count_nonzero(C - typical_row(C)), C.size / 25)
        #: How many steps take as long as one time of `later`.
        self._worth = 0.06 * A.size / work
        self._restart(thins=True)

    def _restart(self, thins: bool) -> None:
        self._states, self._kept, self._thins = self._B, self._B.shape[1], thins
        self._squares: list[float] = []

    def _up_to(self, times: Array) -> Array:
        """Return ‖CAᵏB‖² at as many steps as are worth taking for these times."""
        times = np.sort(times[(len(self._squares) <= times) & (times <= _MOST)])
        worthwhile = times - len(self._squares) < self._worth * np.arange(1, len(times) + 1)
        last = int(times[worthwhile].max(initial=-1))
        with progress(None, "steps") as shown:
            while len(self._squares) <= last and self._worth:
                self._step()
                shown.update(1)
        return np.array(self._squares)

    def _step(self) -> None:
        k, X = len(self._squares), self._states
        h = self._seen(X)
        squares = np.einsum("ij,ij->j", h, h)
        if squares[self._kept :].sum() > _MISSED * (total := squares.sum()):
            self._restart(thins=False)
            return
        if not 1e-280 < total < 1e300 and h.any():  # `later` needs no squares
            self._worth = 0.0
            return
        self._squares.append(total)
        self._states = self._A @ (
            self._thinned() if self._thins and k >= 16 and not k & k - 1 else X
        )

    def _thinned(self) -> Array:
        X, probes = np.hsplit(self._states, [self._kept])
        if not 1e-100 < abs(X).max() < 1e100:
            return self._states
        values, vectors = np.linalg.eigh(X.T @ X)
        if (faint := (values < _FAINT * values.mean()).sum()) < len(values) / 8 + PROBES:
            return self._states
        mixed = np.random.default_rng(len(self._squares)).normal(0, PROBES**-0.5, (faint, PROBES))
        X = X @ np.hstack([vectors[:, faint:], vectors[:, :faint] @ mixed])
        X[:, -PROBES:] += probes if probes.size else 0
        self._kept -= faint
        return X

    def at(self, times: Array) -> Iterator[Array]:
        """Yield a matrix of the right norm for each time, with the axes of `Turned.at`."""
        norms = np.sqrt(self._up_to(times))
        later = self._later.at(times[times >= len(norms)])
        for time in times:
            yield norms[int(time)].reshape(1, 1, 1, 1).copy() if time < len(norms) else next(later)

    def energies(self, times: Array) -> Array:
        """Return Σ ‖h_j‖² over j < k for each k of `times`, as a batch of one."""
        sums = np.cumsum(np.r_[0, self._up_to(times - 1)])
        found, is_later = sums[times.clip(max=len(sums) - 1).astype(int)], times >= len(sums)
        if is_later.any():
            found[is_later] = self._later.energies(times[is_later])[0]
        return found[None]
