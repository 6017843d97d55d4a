"""The samples of a least-squares problem, and how their gradients scatter about the mean."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.numerics.compensated import leading_bits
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
        x, solve = np.zeros(self.X.shape[1]), self._solver()
        for _ in range(4):
            x += solve(self.X.T @ (self.y - self.X @ x) / len(self) - self.ridge * x)
        x.flags.writeable = False
        return x

    def _solver(self) -> Callable[[Array], Array]:
        if isinstance(self.hessian, np.ndarray) or self.X.shape[1] <= _FACTORED:
            return partial(linalg.cho_solve, linalg.cho_factor(dense(self.hessian)))
        return self._by_iteration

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
        if rounding < (size := np.linalg.norm(residuals)) < 1e11 * rounding:
            # Both the product and the minimizer itself are rounded by too much.
            residuals = np.concatenate(list(self._misfits(x)))
            residuals -= self.X @ self._solver()(self.X.T @ residuals / len(self) + self.ridge * x)
        return residuals * (size > rounding)

    def _misfits(self, x: Array) -> Iterator[Array]:
        """Yield Xx − y in runs, with six more digits: the leading bits multiply without error."""
        (v, powers), scale = np.frexp(x), 2.0 ** leading_bits(len(x))
        units, v1 = np.ldexp(abs(np.sign(x)), powers), np.rint(v * scale) / scale
        for k in range(0, len(self), run := max(1, _RUN // len(x))):
            Z = self.X[k : k + run] * units
            unit = np.ldexp(1 / scale, np.frexp(abs(Z).max())[1])
            Z1 = np.rint(Z / unit) * unit
            yield (Z1 @ v1 - self.y[k : k + run]) + (Z1 @ (v - v1) + (Z - Z1) @ v)

    @property
    def is_fitted(self) -> bool:
        """Whether the minimizer fits every sample, so that no batch has an error there."""
        return not self.residuals.any()


def _in_parts(real: Callable[..., Array]) -> Callable[..., Array]:
    """Let a real linear map take complex numbers, without a complex copy of the data."""

    def both(self: "Scatter", X: Array, *rest: bool) -> Array:
        if np.iscomplexobj(X):
            return real(self, X.real, *rest) + 1j * real(self, X.imag, *rest)
        return real(self, X, *rest)

    return both


class Scatter:
    """The covariance, over the samples, of Wᵀ∇f_i at the point x* + Wu. The ridge has no part.

    A covariance P of u adds F·Fᵀ·P − D ∘ P, where FᵀP holds z_iᵀPz_i for each sample z_i = Wᵀx_i.
    D is `root` times its transpose, and stands for the product on both sides with G, the Hessian
    less its ridge. Unless W `is_plain`, G is not diagonal; then D is 1, and F has the rest.
    """

    def __init__(self, samples: Samples, W: Array, is_plain: bool) -> None:
        self._samples, self._W, X = samples, W, samples.X
        if isinstance(X, np.ndarray) or len(samples) * len(W) <= 16 * _RUN:
            X = X @ W
        self.count, run = len(samples), max(1, _RUN // len(W))
        self._Z, self._runs = X, [slice(k, k + run) for k in range(0, self.count, run)]
        self.is_plain = is_plain or not samples.ridge
        self.root = 1 - samples.ridge * is_plain * np.vecdot(W.T, W.T)
        #: Whether single precision is the quicker.
        self.has_rough = len(W) >= _WIDE and not sparse.issparse(X)
        #: A vector that has a positive product with FᵀP, for every P ⪰ 0.
        self.even = np.r_[np.ones(self.count), [] if self.is_plain else np.eye(len(W)).ravel()]

    @cached_property
    def _gram(self) -> Array:
        return self._mean_outer(np.ones(self.count))

    @cached_property
    def _rest(self) -> tuple[Array, Array]:
        g, vectors = np.linalg.eigh(self._gram)
        return vectors, np.sqrt((1 - np.outer(g, g)).clip(0))

    @_in_parts
    def times(self, w: Array, rough: bool = False) -> Array:
        """Return Fw, a symmetric matrix; if `rough`, it may be found in single precision."""
        w, unit = self._rounded(w, rough)
        total = self._mean_outer(w[: self.count] * math.sqrt(self.count))
        if not self.is_plain:
            V, sizes = (part.astype(w.dtype, copy=False) for part in self._rest)
            half = V @ (sizes * w[self.count :].reshape(V.shape)) @ V.T
            total += (half + half.T) / 2
        return total * unit

    @_in_parts
    def transposed(self, P: Array, rough: bool = False) -> Array:
        """Return FᵀP."""
        P, unit = self._rounded(P, rough)
        w = self._forms(P) / math.sqrt(self.count)
        if not self.is_plain:
            V, sizes = (part.astype(P.dtype, copy=False) for part in self._rest)
            w = np.r_[w, (sizes * (V.T @ P @ V)).ravel()]
        return w * unit

    def _rounded(self, X: Array, rough: bool) -> tuple[Array, np.float64]:
        """Return X in units that single precision can hold, and that unit."""
        if not (rough and self.has_rough):
            return np.ascontiguousarray(X), np.float64(1)
        unit = np.float64(abs(X).max() or 1)
        return (X / unit).astype(np.float32), unit

    def squares(self, groups: Array) -> Array:
        """Return (z_i ∘ z_i)ᵀ·groups for each sample."""
        parts = self._parts(groups)
        return np.vstack([(Z @ self._W if sparse.issparse(Z) else Z) ** 2 @ groups for Z in parts])

    def at(self, u: Array) -> Array:
        """Return it at one point."""
        errors = self._samples.residuals + self._along(u)
        return self._mean_outer(errors**2) - np.outer(mean := self._mean(errors), mean)

    def crossed(self, u: Array) -> tuple[Array, Array]:
        """Return the w and the A for which Fw + A is the part of it that is linear in u."""
        residuals, moved = self._samples.residuals, self._along(u)
        w = np.zeros(len(self.even), u.dtype)
        w[: self.count] = 2 * residuals * moved / math.sqrt(self.count)
        means = np.outer(-self._mean(residuals), self._mean(moved))
        return w, means + means.T

    @_in_parts
    def _along(self, u: Array) -> Array:
        """Return z_iᵀu for each sample z_i = Wᵀx_i."""
        return self._Z @ (self._W @ u if sparse.issparse(self._Z) else u)

    @_in_parts
    def _mean(self, weights: Array) -> Array:
        """Return the mean of weight·z_i."""
        mean = self._Z.T @ weights / len(weights)
        return self._W.T @ mean if sparse.issparse(self._Z) else mean

    @cached_property
    def at_minimizer(self) -> Array:
        """It at u = 0."""
        return self.at(np.zeros(len(self._W)))

    def added(self, P: Array) -> Array:
        """Return what a covariance P of u adds: the mean of (H_i − H)·P·(H_i − H)."""
        if len(P) <= NARROW:
            return (self._fourth_moments @ P.ravel()).reshape(P.shape)
        G = self.root if self.is_plain else self._gram
        less = G * P * G[:, None] if self.is_plain else G @ P @ G
        return self._mean_outer(self._forms(P)) - less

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
