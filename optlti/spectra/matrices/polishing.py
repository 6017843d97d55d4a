"""The eigenvalues of a narrow graph, such as a ring of unlike nodes, as roots of its determinant.

Their eigenvectors span many decades, so an orthogonal reduction scatters them. Elimination within
a band rounds each entry relative to itself, however small, and keeps what the entries determine.
"""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import zgbtrf
from scipy.sparse.csgraph import reverse_cuthill_mckee

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.krylov import probe
from optlti.numerics.poles import EPS
from optlti.numerics.spill import other_units

#: A root has converged once its step is this share of it. It is accepted if it is known to this
#: share of the largest entry.
_CONVERGED, _ACCEPTED = 1e-13, 1e-11

#: The fewest sweeps that are worth a try, and the most.
_FEWEST, _MOST = 5, 1000


class _Determinant:
    """det(zI − M) for an M that is a band. A `floor` stands in for the entries that underflow."""

    def __init__(self, M: sparse.csr_array, floor: float = 0.0) -> None:
        links, n = M.tocoo(), M.shape[0]
        self._width = w = int(abs(links.row - links.col).max())
        self._band = np.full((3 * w + 1, n), floor, complex, order="F")
        self._band[2 * w + links.row - links.col, links.col] = -links.data
        #: About how many entries are updated for one point.
        self.cost = n * (w * w + 100)

    def logs(self, points: Array) -> Array:
        """Return its complex logarithm at each point."""
        return np.array([self._log(z) for z in points.tolist()])

    def _log(self, z: complex) -> complex:
        band, w = self._band.copy(order="F"), self._width
        band[2 * w] += z
        factors, rows, is_singular = zgbtrf(band, w, w, overwrite_ab=True)
        pivots = np.where(rows == np.arange(len(rows)), factors[2 * w], -factors[2 * w])
        sizes = abs(pivots)
        return -np.inf if is_singular else np.log(sizes).sum() + np.log((pivots / sizes).prod())


def polished(M: sparse.csr_array, known: Array, rough: Array, budget: float) -> Array | None:
    """Return the other eigenvalues than the `known`, by the iteration of Ehrlich and Aberth.

    The result is None if that would update more entries than the `budget`, or if rounding decides.
    """
    order, unit = reverse_cuthill_mckee(abs(M) + abs(M.T), symmetric_mode=True), abs(M).max()
    M, known = M[order][:, order] / unit, known / unit
    with np.errstate(all="ignore"):
        z = _iterated(_Determinant(M), known, rough / unit, budget)
        return unit * _paired(z) if z is not None and _are_roots(M, known, z) else None


def _iterated(determinant: _Determinant, known: Array, rough: Array, budget: float) -> Array | None:
    """Take secant steps on the determinant, divided by the factors of all the other roots."""
    if (left := budget / (2 * determinant.cost)) < _FEWEST * len(rough):
        return None
    # Points that are real, equal or conjugate would stay so.
    z = rough + 1e-6 * (abs(rough) + EPS) * np.exp(1j * (1 + probe(len(rough))))
    moving, last = np.arange(len(z)), np.full(len(z), np.inf)
    with progress(None, "eigenvalues", len(z)) as shown:
        for _ in range(_MOST):
            if not len(moving):
                return z
            if (left := left - len(moving)) < 0:
                break
            here, gaps = z[moving], z[moving, None] - np.r_[z, known]
            gaps[np.arange(len(moving)), moving] = np.inf
            there = here + np.maximum(1e-4 * abs(gaps).min(axis=1), 8 * EPS * abs(here))
            ratios = np.exp(determinant.logs(here) - determinant.logs(there))
            ratios *= (1 + (there - here)[:, None] / gaps).prod(axis=1)
            steps = (there - here) * ratios / (1 - ratios)
            if not np.isfinite(sizes := abs(steps)).all():
                break
            z[moving] -= steps
            stalls = (sizes < _ACCEPTED / 10) & (sizes >= last)
            goes_on = (sizes > _CONVERGED * abs(here)) & ~stalls
            moving, last = moving[goes_on], sizes[goes_on]
            shown.update(int((~goes_on).sum()))
    return None


def _are_roots(M: sparse.csr_array, known: Array, z: Array) -> bool:
    """Check the corrections of Weierstrass in units that round otherwise, and that none is lost."""
    units = sparse.diags_array(other_units(M.shape[0]))
    twin = sparse.csr_array(units @ M @ units.power(-1))
    gaps = abs(z[:, None] - np.r_[z, known])
    np.fill_diagonal(gaps, 1)
    twin.setdiag(M.diagonal())
    corrections = _Determinant(twin, 1e-290).logs(z).real - np.log(gaps).sum(axis=1)
    return bool(
        corrections.max(initial=-np.inf) < np.log(_ACCEPTED)
        and abs(z.sum() + known.sum() - M.trace()) < 1e3 * _ACCEPTED
        and _sides(z).sum() == 0
    )


def _sides(z: Array) -> Array:
    return np.sign(z.imag) * (abs(z.imag) > 10 * (_CONVERGED * abs(z) + EPS))


def _paired(z: Array) -> Array:
    sides = _sides(z)
    return np.r_[z.real[sides == 0], z[sides > 0], z[sides > 0].conj()]
