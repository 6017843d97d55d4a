"""A mode's variance as simple fractions in λ, and the dense resolvents that stand for them."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lu_factor, lu_solve
from scipy.sparse.linalg import SuperLU, splu

from optlti.core.checks import Array, Entries
from optlti.design.networks.steps import inverted, times
from optlti.numerics.poles import EPS
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.matrices.fractions import expand
from optlti.spectra.modes import Modes
from optlti.spectra.rational import RationalFunction

#: With up to this many rows, or more than this share of nonzero entries, a matrix is held dense.
_SMALL, _FULL = 300, 0.02

#: So is a definite one whose sparse factors, with ten entries a row for overhead, fill this share.
_FILLED = 0.05


class PartialFractions(NamedTuple):
    """The function constant + Σ Re(c/(λ − pole)), over the items (pole, c) of `terms`."""

    constant: float
    terms: dict[complex, complex]


def partial_fractions(f: RationalFunction, low: float, high: float) -> PartialFractions | None:
    """Return fractions that match f to about ten digits from `low` to `high`, if any are found."""
    if not f.numerator:
        return PartialFractions(0.0, {})
    if (fit := expand(f, low, high, 1000, False)) is None:
        return None
    terms = {}
    for pole, c in fit.terms.items():
        place = low - pole.distance if pole.sign > 0 else high + pole.distance
        terms[place] = pole.sign * (c if place.imag else c.real)
    constant, slope, bend = fit.powers
    smallest = abs(f(Modes.of(low * (high / low) ** (np.arange(9) / 8), low, high))).min()
    if abs(slope) + abs(bend) > 1e-10 * smallest:
        # Cauchy's integral round a wide circle turns the polynomial into fractions too.
        for z in 600 * np.exp([0.25j * np.pi, 0.75j * np.pi]):
            terms[z * high] = -(slope + bend * z) * z * z * high / 2
    return PartialFractions(constant, terms)


def rounding(kappa: float) -> float:
    """Return the relative error of a sum of resolvents, with a margin."""
    return 5e-10 + 16 * EPS * kappa


class Resolvent:
    """R = (Λ − pole)⁻¹ as a dense array, which is zero on the average of a network's `spectrum`.

    Nothing that is nearly singular is factored. A double pole comes as the imaginary part of one
    that is barely off the axis, and that would be lost.
    """

    def __init__(self, laplacian: Entries, spectrum: Spectrum, pole: complex) -> None:
        n = self._n = laplacian.shape[0]
        self._leaderless, self._pole = spectrum.size < n, pole
        self._lu: SuperLU | None = None
        self._grounding: tuple[Array, Array] | None = None
        self._root: Array | None = None
        #: The sign that makes Λ − pole positive definite, if any does.
        self._sign = (
            0
            if np.iscomplexobj(pole)
            else int(pole.real < spectrum.m) - int(pole.real > spectrum.L)
        )
        if not (isinstance(laplacian, np.ndarray) or n <= _SMALL or laplacian.nnz > _FULL * n * n):
            self._lu = self._factor(
                laplacian, self._leaderless and abs(pole) < spectrum.m / (4 * n)
            )
            if self._lu.nnz + 10 * n < _FILLED * n * n or not self._sign:
                return
        # The average's eigenvalue is moved to the size of the others, and taken out afterwards.
        self._lu, self._average = None, (spectrum.L + abs(pole)) * (self._sign or 1)
        self._matrix = dense(laplacian) + self._leaderless * (pole + self._average) / n
        self._matrix[range(n), range(n)] -= pole
        if self._sign:
            with suppress(np.linalg.LinAlgError):  # the pole is an eigenvalue, but for rounding
                self._root = cholesky(self._sign * self._matrix.T, lower=True, check_finite=False)

    def _factor(self, laplacian: sparse.csr_array, ground: bool) -> SuperLU:
        """Near a network's zero, tie one node down; a correction of rank two undoes that."""
        n, gain, pole = self._n, laplacian.diagonal().max(), self._pole
        tied = np.arange(n) == laplacian.diagonal().argmax()
        matrix = sparse.csc_array(laplacian + sparse.diags_array(ground * gain * tied - pole))
        lu, self._average = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01), abs(pole)
        if ground:
            U = np.c_[tied, np.ones(n)]
            images = lu.solve(U.astype(matrix.dtype))
            K = U.T @ images - np.diag([1 / gain, 0])
            self._grounding = images, np.linalg.solve(K, images.T)
            self._average = n / abs(gain * np.linalg.det(K))
        return lu

    @cached_property
    def R(self) -> Array:
        """The resolvent itself."""
        if self._lu is not None:
            return self.times(sparse.eye_array(self._n, format="csr"))
        if self._root is None:
            R = lu_solve(lu_factor(self._matrix, check_finite=False), np.eye(self._n))
        else:
            R = self._sign * inverted(self._root)
        R -= self._leaderless / (self._n * self._average)
        return R

    @property
    def log_determinant(self) -> float:
        """The logarithm of |det(Λ − pole)|, without the average."""
        extra = np.log(abs(self._average)) if self._leaderless else 0
        if self._root is not None:
            return 2 * np.log(self._root.diagonal()).sum() - extra
        if self._lu is None:
            return np.linalg.slogdet(self._matrix)[1] - extra
        return np.log(abs(self._lu.U.diagonal())).sum() - extra

    def times(self, X: Entries) -> Array:
        """Return XᵀR."""
        if self._lu is None:
            return times(X.T, self.R)
        rows = X.T if isinstance(X, np.ndarray) else sparse.csr_array(X.T)
        found = np.empty(rows.shape, dtype=np.result_type(self._pole, float))
        for start in range(0, len(found), 32):
            given = self._centred(dense(rows[start : start + 32]).astype(found.dtype))
            solved = self._lu.solve(given.T).T
            if self._grounding is not None:
                solved -= given @ self._grounding[0] @ self._grounding[1]
            found[start : start + 32] = self._centred(solved)
        return found

    def _centred(self, rows: Array) -> Array:
        return rows - rows.mean(axis=1, keepdims=True) if self._leaderless else rows

    def weighted(self, S: Entries | None) -> tuple[complex, Array]:
        """Return trace(SᵀRS) and RSSᵀR, where None stands for the identity."""
        if S is None:
            return self.R.trace(), self.times(self.R if self._lu is None else self.R.T)
        half = times(S.T, self.R)
        is_quick = self._lu is None or len(half) <= _SMALL
        squared = times(half.T, half) if is_quick else self.times(S @ half)
        return (S.T * half).sum(), squared
