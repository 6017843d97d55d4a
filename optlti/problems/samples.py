"""The samples of a least-squares problem, and how their gradients scatter about the mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.numerics.poles import EPS
from optlti.spectra.matrices.eigen import dense

#: Rows are taken in runs of about this many numbers, and sparse data of up to 16 runs as dense.
_RUN = 1 << 20

#: Up to this many features, all the fourth moments cost no more than one variance.
NARROW = 16

#: From this many features on, routines that use symmetry pay for their extra calls.
_WIDE = 100

#: A product with the upper half of a symmetric matrix takes this many columns at a time.
_PANEL = 64

#: Up to this many features, a sparse Hessian is factored as a dense one.
_FACTORED = 4000

#: The Hessian in the coordinates of its modes is I only to about this.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Samples:
    """The terms f_i(x) = (x_iᵀx − y_i)²/2 + ridge·‖x‖²/2 of a mean, with its Hessian."""

    X: Entries
    y: Array
    ridge: float
    hessian: Entries

    def __len__(self) -> int:
        return len(self.y)

    def gram(self, W: Array) -> Array:
        """Return WᵀQW from the data, which hold the digits that forming XᵀX has lost."""
        total, run = self.ridge * len(self) * (W.T @ W), max(1, _RUN // len(W))
        for Z in (self.X[k : k + run] @ W for k in range(0, len(self), run)):
            total += Z.T @ Z
        return total / len(self)

    @cached_property
    def minimizer(self) -> Array:
        """The solution of the normal equations, refined by the residuals of the data."""
        solve: Callable[[Array], Array]
        x = np.zeros(self.X.shape[1])
        if isinstance(self.hessian, np.ndarray) or len(x) <= _FACTORED:
            solve = partial(linalg.cho_solve, linalg.cho_factor(dense(self.hessian)))
        else:
            solve = self._by_iteration
        for _ in range(4):
            x += solve(self.X.T @ (self.y - self.X @ x) / len(self) - self.ridge * x)
        x.flags.writeable = False
        return x

    def _by_iteration(self, b: Array) -> Array:
        """Solve by conjugate gradient, since a sparse factor of XᵀX is seldom sparse."""
        jacobi, unit = sparse.diags_array(1 / self.hessian.diagonal()), abs(b).max() or 1
        with progress(None, "minimizer") as bar:
            x, failed = cg(
                self.hessian, b / unit, rtol=1e-7, M=jacobi, callback=lambda _: bar.update()
            )
        if failed:
            raise ArithmeticError(
                "Conjugate gradient did not find the minimizer, since the columns of X are too "
                "nearly dependent. Give a larger `ridge`."
            )
        return x * unit

    @cached_property
    def residuals(self) -> Array:
        """Xx − y at the minimizer; zero if rounding alone keeps the fit from being exact."""
        x = self.minimizer
        residuals = self.X @ x - self.y
        rounding = 4 * EPS * np.linalg.norm(abs(self.X) @ abs(x))
        return residuals * (np.linalg.norm(residuals) > rounding)

    @property
    def is_fitted(self) -> bool:
        """Whether the minimizer fits every sample, so that no batch has an error there."""
        return not self.residuals.any()


class Scatter:
    """The covariance, over the samples, of Wᵀ∇f_i at the point x* + Wu. The ridge has no part."""

    def __init__(self, samples: Samples, W: Array) -> None:
        self._samples, self._W, X = samples, W, samples.X
        if isinstance(X, np.ndarray) or len(samples) * len(W) <= 16 * _RUN:
            X = X @ W
        run = max(1, _RUN // len(W))
        self._Z, self._runs = X, [slice(k, k + run) for k in range(0, len(samples), run)]
        self._gram = gram = self._mean_outer(np.ones(len(samples)))
        # It is I less the ridge's part, which only a preconditioner keeps from being diagonal.
        is_diagonal = abs(np.triu(gram, 1)).max() <= _ROUNDING
        self._scales = np.outer(gram.diagonal(), gram.diagonal()) if is_diagonal else None

    def at(self, u: Array) -> Array:
        """Return it at one point."""
        errors = self._samples.residuals + self._along(u)
        return self._mean_outer(errors**2) - np.outer(mean := self._mean(errors), mean)

    def crossed(self, u: Array) -> Array:
        """Return the part of it that is linear in u."""
        if np.iscomplexobj(u):
            return self.crossed(u.real) + 1j * self.crossed(u.imag)
        residuals, moved = self._samples.residuals, self._along(u)
        means = np.outer(self._mean(residuals), self._mean(moved))
        return self._mean_outer(2 * residuals * moved) - means - means.T

    def _along(self, u: Array) -> Array:
        """Return z_iᵀu for each sample z_i = Wᵀx_i."""
        return self._Z @ (self._W @ u if sparse.issparse(self._Z) else u)

    def _mean(self, weights: Array) -> Array:
        """Return the mean of weight·z_i."""
        mean = self._Z.T @ weights / len(weights)
        return self._W.T @ mean if sparse.issparse(self._Z) else mean

    @cached_property
    def at_minimizer(self) -> Array:
        """It at u = 0."""
        return self.at(np.zeros(len(self._W)))

    @cached_property
    def gain(self) -> float:
        """About the most by which `added` magnifies a matrix."""
        identity = np.eye(len(self._W))
        return float(np.linalg.norm(self.added(identity, True), np.inf))

    def added(self, P: Array, rough: bool = False) -> Array:
        """Return what a covariance P of u adds: the mean of (H_i − H)·P·(H_i − H).

        If `rough`, it may be found in single precision, which takes half the time.
        """
        if np.iscomplexobj(P):
            return self.added(P.real.copy(), rough) + 1j * self.added(P.imag.copy(), rough)
        if len(P) <= NARROW:
            return (self._fourth_moments @ P.ravel()).reshape(P.shape)
        if rough and len(P) >= _WIDE and not sparse.issparse(self._Z):
            unit = abs(P).max() or 1
            total = self._mean_outer(self._forms((P / unit).astype(np.float32))) * np.float64(unit)
        else:
            total = self._mean_outer(self._forms(P))
        total -= self._gram @ P @ self._gram if self._scales is None else self._scales * P
        return total

    @cached_property
    def _fourth_moments(self) -> Array:
        """The mean of (H_i − H) ⊗ (H_i − H), after which the number of samples costs nothing."""
        n, count = len(self._W), len(self._samples)
        total, run = np.zeros((n * n, n * n)), _RUN // n**2
        for Z in (self._samples.X[k : k + run] @ self._W for k in range(0, count, run)):
            centred = (Z[:, :, None] * Z[:, None] - self._gram).reshape(len(Z), -1)
            total += centred.T @ centred
        return total.reshape(n, n, n, n).swapaxes(1, 2).reshape(n * n, -1) / count

    def _parts(self, like: Array) -> Iterator[Entries]:
        """Yield the samples z_i = Wᵀx_i in runs, as precise as `like`; sparse ones are the x_i."""
        return (self._Z[run].astype(like.dtype, copy=False) for run in self._runs)

    def _forms(self, P: Array) -> Array:
        """Return z_iᵀPz_i for each sample."""
        parts = self._parts(P)
        if sparse.issparse(self._Z):
            P = self._W @ P @ self._W.T
            return np.concatenate([(Z * (Z @ P)).sum(axis=1) for Z in parts])
        if len(P) < _WIDE:
            return np.concatenate([np.vecdot(Z, Z @ P) for Z in parts])
        upper = [
            (
                k,
                k + _PANEL,
                np.vstack([2 * P[:k, k : k + _PANEL], P[k : k + _PANEL, k : k + _PANEL]]),
            )
            for k in range(0, len(P), _PANEL)
        ]
        return np.concatenate(
            [sum(np.vecdot(Z[:, a:b], Z[:, :b] @ panel) for a, b, panel in upper) for Z in parts]
        )

    def _mean_outer(self, weights: Array) -> Array:
        """Return the mean of weight·z_i·z_iᵀ."""
        Z, weights = self._Z, weights / len(weights)
        if sparse.issparse(Z):
            return self._W.T @ ((Z.T @ (sparse.diags_array(weights) @ Z)).toarray() @ self._W)
        total = np.zeros(self._W.shape, weights.dtype)
        for rows, run in zip(self._parts(weights), self._runs, strict=True):
            w = weights[run]
            if len(total) < _WIDE:
                total += (rows.T * w) @ rows
                continue
            for sign, combine in ((1, np.add), (-1, np.subtract)):
                if (own := sign * w > 0).any():
                    chosen = rows[own]
                    chosen *= np.sqrt(sign * w[own])[:, None]
                    combine(total, chosen.T @ chosen, out=total)
        return total


class Factor:
    """An F with which a `Scatter` adds F·Fᵀ·P − D ∘ P, where D is `root` times its transpose.

    FᵀP holds z_iᵀPz_i for each sample. D stands for the product with G, the Hessian less its
    ridge, on both sides. Where G is no function of the eigenvalues, D is 1 and F has the rest.
    """

    def __init__(self, scatter: Scatter, is_plain: bool) -> None:
        self._scatter, samples, W = scatter, scatter._samples, scatter._W
        self.root = 1 - samples.ridge * is_plain * np.vecdot(W.T, W.T)
        self._count, self._rest = len(samples), None
        #: A vector that has a positive product with FᵀP, for every P ⪰ 0.
        self.even = np.ones(len(samples))
        self.is_plain = is_plain or not samples.ridge
        if not self.is_plain:
            g, vectors = np.linalg.eigh(scatter._gram)
            self._rest = vectors, np.sqrt((1 - np.outer(g, g)).clip(0))
            self.even = np.r_[self.even, np.eye(len(g)).ravel()]

    def times(self, w: Array) -> Array:
        """Return Fw, a symmetric matrix."""
        total = self._scatter._mean_outer(w[: self._count] * np.sqrt(self._count))
        if self._rest is not None:
            V, sizes = self._rest
            half = V @ (sizes * w[self._count :].reshape(V.shape)) @ V.T
            total += (half + half.T) / 2
        return total

    def transposed(self, P: Array) -> Array:
        """Return FᵀP."""
        w = self._scatter._forms(P) / np.sqrt(self._count)
        if self._rest is None:
            return w
        V, sizes = self._rest
        return np.r_[w, (sizes * (V.T @ P @ V)).ravel()]
