"""Which complex λ keep a long loop stable, from the crossings of its characteristic loci."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from optlti.analysis.loci import Loci
from optlti.core.checks import Array
from optlti.numerics.frequency import FAR, candidates
from optlti.numerics.poles import Poles

#: A chord is halved until it is this short beside its distance from λ = 0, at most so often.
_CHORD, _HALVINGS = 0.06, 50

#: The loci are followed between these multiples of the reference, at about so many frequencies.
_NEAR, _FAR, _MOST = 1e-10, 1e6, 20_000


class Winding:
    """The loci as chords. To the right of each, one more pole is unstable than to its left."""

    def __init__(self, loci: Loci) -> None:
        self._loci, self._reference = loci, loci.reference
        poles = loci.poles(np.array([loci.reference, 0]))
        self._unstable = int((loci.overshoot(poles[0]) >= 0).sum())
        with np.errstate(all="ignore"):
            poles = Poles.of(poles.ravel(), loci.continuous).half_plane()[0]
        poles = np.r_[poles[(abs(poles) > FAR**-4) & (abs(poles) < FAR**4)], 1]
        rows = self._refined(np.unique(candidates(poles[None])))
        # The loci of −ν are the conjugates, which closes the curves at both ends.
        rows = np.vstack([rows[::-1].conj(), rows, rows[-1:].conj()])
        starts, stops = rows[:-1].ravel(), self._matched(rows[:-1], rows[1:]).ravel()
        kept = (starts != stops) & (
            np.maximum(abs(starts), abs(stops)) < _FAR * abs(loci.reference)
        )
        self._starts, self._stops = starts[kept], stops[kept]
        beside = self._starts + (0.5 + 1e-6j) * (self._stops - self._starts)
        self._is_edge = self._count(beside) <= 0
        #: Points just to the left of the chords that have no unstable pole there.
        self.edge = beside[self._is_edge]

    def _matched(self, starts: Array, stops: Array) -> Array:
        """Order each row of `stops` so that every locus goes on from its place in `starts`."""
        if starts.shape[1] == 1:
            return stops
        a, b = starts[:, :, None], stops[:, None]
        sizes = [np.hypot(abs(x), abs(self._reference)) for x in (a, b)]
        order = [linear_sum_assignment(x)[1] for x in abs(a - b) / sizes[0] / sizes[1]]
        return np.take_along_axis(stops, np.array(order), axis=1)

    def _refined(self, nu: Array) -> Array:
        """Return the loci in a row for each of these ascending ν, and for more between them."""
        rows, unit, places = self._loci(nu), abs(self._reference), np.arange(len(nu) - 1)
        for _ in range(_HALVINGS):
            a = rows[places]
            b = self._matched(a, rows[places + 1])
            size = np.minimum(abs(a), abs(b))
            is_long = (abs(a - b) > _CHORD * size + _NEAR * unit) & (size < _FAR * unit)
            places = places[is_long.any(axis=1)]
            if not len(places) or len(nu) > _MOST:
                break
            middles = np.sqrt(nu[places] * nu[places + 1])
            nu = np.insert(nu, places + 1, middles)
            rows = np.insert(rows, places + 1, self._loci(middles), axis=0)
            places = np.add.outer(places + np.arange(len(places)), [0, 1]).ravel()
        return rows

    def _count(self, values: Array) -> Array:
        """Return the unstable poles at each λ, by the chords on the way from the reference."""
        a, b, ends = (x - self._reference for x in (self._starts, self._stops, values))
        # A chord meets the rays in a range of directions, which is split if it passes ±π.
        ways, first, last = self._stops - self._starts, np.angle(a), np.angle(b)
        turns = np.sign((a.conj() * ways).imag).astype(int)
        order = np.angle(ends).argsort()
        low, high = np.angle(ends[order]).searchsorted(np.sort([first, last], axis=0))
        found = np.full(len(values), self._unstable)
        for k in np.flatnonzero((wraps := abs(first - last) > np.pi) | (low < high)).tolist():
            rays = np.r_[order[: low[k]], order[high[k] :]] if wraps[k] else order[low[k] : high[k]]
            sides = ((values[rays] - self._starts[k]).conj() * ways[k]).imag
            found[rays] += turns[k] * (sides * turns[k] > 0)
        return found

    def __call__(self, values: Array) -> Array:
        """Return the distance of each λ from the edge, as a negative number if it is stable."""
        signs = np.where(self._count(values) > 0, 1.0, -1.0)
        if not len(self.edge):
            return signs
        tree = KDTree(np.c_[self.edge.real, self.edge.imag])
        near = tree.query(np.c_[values.real, values.imag], range(1, min(len(self.edge), 6) + 1))[1]
        a, b = (x[self._is_edge][near] - values[:, None] for x in (self._starts, self._stops))
        return signs * abs(a + (a / (a - b)).real.clip(0, 1) * (b - a)).min(axis=1)
