"""The frequencies at which a large, sparse system has a given gain, by ruling out all the others.

They are the points z of the stability boundary at which a sparse pencil F(z) is singular. Round any
z₀, the eigenvalues of F(z₀)⁻¹F′ are the reciprocals of the distances to such points. So a vector
that its powers stretch slowly shows a whole disc to be free of them.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.frequency import differences
from optlti.numerics.krylov import UNSEEN, start_vector
from optlti.numerics.poles import EPS
from optlti.numerics.sparse_gain import SparseSystem
from optlti.numerics.sparse_lu import Factoring

#: A factorization costs about as much as this many solves; and the most solves with one.
_FACTORING, _MOST_SOLVES = 20, 400

#: The most discs of one search. A chain takes a few hundred.
_MOST_DISCS = 20_000

#: Below this share of its scale, a gain leaves the pencil so far from normal that discs are tiny.
_FAINT = 1e-40


def is_too_faint(system: SparseSystem, level: float) -> bool:
    """Return whether the outputs are so far from the inputs that discs do not suit this level."""
    speed = float(abs(system.poles.values).max()) if system.poles.continuous else 1.0
    return level * speed < _FAINT * float(abs(system.B).max()) * float(abs(system.C).max())


class Pencil:
    """The equations of a stable system and of its adjoint, in a loop with the gain 1/level²."""

    def __init__(self, system: SparseSystem, level: float) -> None:
        B, C, D = map(sparse.csr_array, (system.B, system.C, system.D / level))
        links = system.links
        drive, view = (float(abs(side).max()) for side in (B, C))
        size = math.sqrt(drive) * math.sqrt(view) / math.sqrt(level)
        B, C = B * (size / drive), C * (size / view)
        self._constant = -sparse.block_array(
            [
                [links, None, B, None],
                [None, links.conj().T, None, C.conj().T],
                [None, B.conj().T, -sparse.eye_array(B.shape[1]), D.conj().T],
                [C, None, D, -sparse.eye_array(C.shape[0])],
            ],
            format="csr",
        )
        self._system, self._continuous = system, system.poles.continuous
        self._poles = system.poles.half_plane()
        part, place = np.divmod(np.arange(self._constant.shape[0]), links.shape[0])
        own, self._adjoint = ((part == k) & (place >= system.sums) for k in (0, 1))
        # The adjoint has −s for s. Or it has 1/z for z, and its rows are affine once times z.
        if self._continuous:
            self._slope = sparse.diags_array(1.0 * own - self._adjoint, format="csr")
            # Past this, the gain is too near its value at infinity to reach any level.
            self._last = 1e12 * (
                abs(system.diagonal.values).max() + norm(links) + norm(B) * norm(C)
            )
        else:
            rest = self._at(np.r_[np.zeros(system.sums), -system.diagonal.values[0]])
            rows = sparse.diags_array(1.0 * own) + sparse.diags_array(1.0 * self._adjoint) @ rest
            self._slope, self._last = sparse.csr_array(rows), math.pi
        self._start, self._factoring = start_vector(len(own))[:, 0], Factoring(len(own))

    def is_sparse(self, most: float) -> bool:
        """Return whether the factors have fewer entries than the `most`."""
        return self._constant.nnz < most and self._fill < most

    @cached_property
    def _fill(self) -> int:
        return self._factoring(self._at(self._system.gaps(np.array([1 / math.e]))[0])).lu.nnz

    def crossings(self) -> Iterator[float]:
        """Yield, in ascending order, every ν at which the gain may equal the level."""
        stack = [(0.0, self._last)]
        with progress(None, "frequencies") as shown, np.errstate(all="ignore"):
            for _ in range(_MOST_DISCS):
                if not stack:
                    return
                low, high = stack.pop()
                middle, half = (low + high) / 2, (high - low) / 2
                nu = middle if self._continuous else math.tan(middle / 2)
                gaps = self._system.gaps(np.array([nu]))[0]
                # By Riesz's lemma, no crest is 1e-10 above the gain that near.
                away = differences(self._poles, np.array([[nu]]), self._continuous)
                if half <= max(1e-5 / (1 / abs(away)).sum(), 4 * EPS * high):
                    yield nu
                elif (radius := self._radius(middle, gaps, half)) < half:
                    stack += [(middle + radius, high), (low, middle - radius)]
                shown.update(1)
        raise ArithmeticError(
            f"The gain is still near its peak after {_MOST_DISCS:,} bands of frequency were ruled "
            "out, so rounding decides that peak. Use fewer nodes, or more damping."
        )

    def _at(self, gaps: Array) -> sparse.csr_array:
        diagonal = np.r_[gaps, gaps.conj(), np.zeros(sum(self._system.D.shape))]
        return self._constant + sparse.diags_array(diagonal, format="csr")

    def _radius(self, omega: float, gaps: Array, wanted: float) -> float:
        """Return the radius of a free disc. It grows with each solve, but ever more slowly."""
        try:
            factors = self._factoring(self._at(gaps))
        except RuntimeError:  # it is singular here
            return 0.0
        turn = 1 if self._continuous else np.where(self._adjoint, np.exp(-1j * omega), 1)
        x, stretch, radius = self._start, float(UNSEEN), 0.0
        for k in range(1, _MOST_SOLVES):
            x = factors.solve(turn * (self._slope @ x))
            if not 0 < (size := np.linalg.norm(x)) < math.inf:
                break
            x, stretch, before = x / size, stretch + math.log(size), radius
            radius = max(radius, math.exp(-stretch / k))
            if radius >= wanted or radius * (k - 1 + _FACTORING) < before * (k + _FACTORING):
                break
        return radius
