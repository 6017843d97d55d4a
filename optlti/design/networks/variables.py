"""The edge weights as the unknowns of an optimization, and the set that they range over."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.design.networks.setting import Setting
from optlti.design.networks.steps import times
from optlti.problems.topology import Topology
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.choose import choose
from optlti.systems.system import System

#: Up to this many nodes, dense products with the incidence matrix are the quicker.
_DENSE = 120

#: The columns of a product over pairs of edges that are formed at a time.
_RUN = 48


class Variables:
    """The w of Λ = E·diag(w)·Eᵀ + diag(gains), at least zero unless `signed`, with a sum `total`.

    The edges from one node to leaders that are held at zero act as one, so they share an unknown.
    An edge between two such leaders does nothing. It can give up its share of a total; if it could
    go below zero that would have no end, so then it keeps its weight.
    """

    def __init__(self, setting: Setting, signed: bool = True, total: float | None = None) -> None:
        self.setting, self.signed, graph, n = setting, signed, setting.topology, setting.size
        first, second, self._given = graph.edges
        place = np.full(len(graph.nodes), n)
        place[graph.free] = np.arange(n)
        ends = np.sort([place[first], place[second]], axis=0)
        self._acts = (ends[0] < n) | (total is not None and not signed)
        keys, self._owner = np.unique(
            (ends[0] * (n + 1) + ends[1])[self._acts], return_inverse=True
        )
        if not (ends[0] < n).any():
            raise ValueError(
                f"`{setting.caller}` needs edges, and no node of this network that has a state has "
                "any. Add some with `best_edges`."
            )
        self.count, (self._first, self._second) = len(keys), np.divmod(keys, n + 1)
        self.today = np.bincount(self._owner, self._given[self._acts])
        self.gains, idle = graph.anchors[graph.free], self._given[~self._acts].sum()
        self.total = None if total is None else total - idle
        if self.total is not None and self.total <= 0:
            raise ValueError(
                f"total is {total:g}, and the edges between leaders already take {idle:g} of it; "
                "give more."
            )
        #: The row that takes the sum, if that is fixed.
        self.summed = None if total is None else np.ones(self.count)
        entries = np.repeat([1.0, -1.0], self.count)
        places = np.tile(np.arange(self.count), 2), np.r_[self._first, self._second]
        rows = sparse.csr_array((entries, places), shape=(self.count, n + 1))[:, :n]
        #: Eᵀ, with a row for each unknown.
        self.rows: Entries = rows.toarray() if n <= _DENSE else rows

    def laplacian(self, w: Array, with_gains: bool = True) -> Entries:
        """Return Λ."""
        rows, gains = self.rows, self.gains * with_gains
        if isinstance(rows, np.ndarray):
            return times(rows.T * w, rows) + np.diag(gains)
        return sparse.csr_array(rows.T @ sparse.diags_array(w) @ rows + sparse.diags_array(gains))

    def spectrum(self, w: Array) -> Spectrum | None:
        """Return the eigenvalues of Λ, or None unless they are all positive."""
        try:
            return choose(self.laplacian(w), self.setting.leaderless)
        except ValueError:
            return None

    def system(self, w: Array) -> System | None:
        """Return the system with these weights, or None unless its eigenvalues are all positive."""
        try:
            return self.setting.on(self.topology(w))
        except ValueError:
            return None

    def forms(self, M: Array) -> Array:
        """Return the diagonal of EᵀME."""
        acts, linked = self._first < len(M), self._second < len(M)
        i, j = self._first * acts, self._second * linked
        return acts * M[i, i] + linked * (M[j, j] - M[i, j] - M[j, i])

    def products(self, X: Array, Y: Array) -> Array:
        """Return the diagonal of EᵀXYᵀE."""
        X, Y = np.ascontiguousarray(X), np.ascontiguousarray(Y)
        return np.concatenate(
            [np.vecdot(times(some, X), times(some, Y)) for _, some, _ in self._runs]
        )

    def add_product(self, H: Array, X: Array, Y: Array) -> None:
        """Add to H the real part of (EᵀXE) ∘ (EᵀYE), at least on its lower triangle."""
        for start, some, rest in self._runs:
            product = times(rest, times(some, X).T)
            product *= times(rest, times(some, Y).T)
            H[start:, start : start + _RUN] += product.real

    @cached_property
    def _runs(self) -> list[tuple[int, Entries, Entries]]:
        """A few rows of Eᵀ at a time, with all those from there on."""
        rows = self.rows
        return [(k, rows[k : k + _RUN], rows[k:]) for k in range(0, self.count, _RUN)]

    def even(self) -> Array:
        """Return weights that give no node a degree above 1, or those scaled to the `total`."""
        n = self.setting.size
        degrees = np.bincount(np.r_[self._first, self._second], minlength=n + 1)
        degrees[n] = 1
        return self.scaled(1 / np.maximum(degrees[self._first], degrees[self._second]))

    def scaled(self, w: Array) -> Array:
        """Return the multiple of w that has the `total`."""
        return w if self.total is None else w * (self.total / w.sum())

    @property
    def largest(self) -> float:
        """A bound on the eigenvalues, from the trace."""
        return math.inf if self.total is None else 2 * float(self.total + self.gains.sum())

    def least(self, slopes: Array, L: float) -> float:
        """Return a lower bound on slopesᵀw over all allowed w with 0 ⪯ Λ ⪯ L."""
        if self.total is not None and not self.signed:
            return self.total * slopes.min()
        n, L = self.setting.size, min(L, self.largest)
        # A weight is an entry of Λ, or if its edge ends at a leader, the sum of a row less a gain.
        sizes = np.where(self._second < n, L / 2, math.sqrt(n) * L + self.gains.max())
        if self.total is not None:
            return self.total * slopes.mean() - float(abs(slopes - slopes.mean()) @ sizes)
        return -float((abs(slopes) if self.signed else np.maximum(-slopes, 0)) @ sizes)

    def by_edge(self, values: Array) -> Array:
        """Return for each edge of the graph the value of its unknown, or zero."""
        found = np.zeros(len(self._given))
        found[self._acts] = values[self._owner]
        return found

    def weights(self, w: Array) -> Array:
        """Return the weight of each edge of the graph."""
        sizes = abs(self._given)
        shares = self.by_edge(w / np.bincount(self._owner, sizes[self._acts])) * sizes
        return np.where(self._acts, shares, self._given)

    def topology(self, w: Array) -> Topology:
        """Return the graph with these weights."""
        graph = self.setting.topology
        once = sparse.csr_array((self.weights(w), graph.edges[:2]), shape=graph.weights.shape)
        return replace(graph, weights=sparse.csr_array(once + once.T))
