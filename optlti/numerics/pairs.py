"""Cross-Gramians K = Σ h_k(λ)·h_k(μ)ᴴ between the systems of a batch, and what mixes them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from operator import or_

import numpy as np
from numpy.polynomial.legendre import leggauss

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.krylov import largest_eigenvalues
from optlti.numerics.norms import spectral_norms
from optlti.numerics.powers import WORKSPACE, Powers
from optlti.numerics.triangular import all_substituted

#: From this many rows and columns, a norm is found by products, without forming the matrix.
WIDE = 64


def steady(powers: Powers) -> Array:
    """Return K for stable systems, with the axes (system, output, system, output).

    Each pair has a small Sylvester equation. In the half plane, the sums of poles that it divides
    by keep their relative precision.
    """
    form = powers.form.in_complex()
    c, b = (powers.left @ powers.form.inverse) @ form.basis, powers.form.basis @ powers.right
    c, b = (powers.left, powers.right) if form is powers.form else (c, form.inverse @ b)
    S, (poles, plus_one), (count, n) = form.T, form.poles.half_plane(), form.T.shape[:2]
    if not powers.continuous:
        shifted = S.copy()
        np.einsum("...ii->...i", shifted)[:] = plus_one
        inverse = np.linalg.inv(shifted)
        S, b = -2 * inverse, np.sqrt(2) * inverse @ b
    U, b = _input_normal(S, poles, b)
    S, c = -b @ b.conj().mT, c @ U
    K = np.empty((count, c.shape[1]) * 2, dtype=float if form.is_real else complex)
    run = max(1, 2**14 // count)
    for start in progress(range(0, count, run), "pairs of modes"):
        i, j = slice(start, start + run), slice(start, None)
        other, X = S[j].conj(), np.empty((n, n, len(S[i]), count - start), dtype=complex)
        for row, column in product(range(n - 1, -1, -1), repeat=2):
            total = b[i, row] @ b[j, column].conj().T
            if row < n - 1:
                total += np.einsum("ik,kij->ij", S[i, row, row + 1 :], X[row + 1 :, column])
            if column < n - 1:
                total += np.einsum(
                    "jk,kij->ij", other[:, column, column + 1 :], X[row, column + 1 :]
                )
            np.divide(total, -poles[i, row, None] - poles[j, column].conj(), out=X[row, column])
        seen = c[i] @ X.transpose(2, 0, 1, 3).reshape(len(X[0, 0]), n, -1)
        seen = np.einsum("iakj,jbk->iajb", seen.reshape(*seen.shape[:2], n, -1), c[j].conj())
        K[i, :, j] = seen = powers.rounded(seen)
        K[j, :, i] = seen.transpose(2, 3, 0, 1).conj()
    return K


def _input_normal(S: Array, poles: Array, b: Array) -> tuple[Array, Array]:
    """Return the basis U in which each triangle's Gramian is I, and U⁻¹b, by Hammarling's method.

    Above its diagonal, S is −bbᴴ in that basis. In any other, the terms of a lightly damped pair
    of poles cancel by the inverse of their damping ratio.
    """
    U, b, lengths = np.zeros(S.shape, complex), b.astype(complex), np.sqrt(-2 * poles.real)
    for k in reversed(range(S.shape[-1])):
        size = np.hypot.reduce(abs(b[:, k]), axis=1)
        U[:, k, k] = size / lengths[:, k]
        b[:, k, 0] += (is_idle := size < 1e-290)  # any direction will do
        b[:, k] *= (lengths[:, k] / (size + is_idle))[:, None]
        right = S[:, :k, k] * U[:, k, k, None] + np.vecdot(b[:, k, None], b[:, :k])
        gaps = -poles[:, None, :k] - poles[:, k, None, None].conj()
        U[:, :k, k] = all_substituted(S[:, :k, :k], gaps, right[:, None, :, None])[:, 0, :, 0]
        b[:, :k] -= U[:, :k, k, None] * b[:, k, None]
    return U, b


def between(sides: Array, X: Array) -> Array:
    """Return diag(sides)·X·diag(sides)ᴴ for a Hermitian X."""
    for turned in sides, sides.conj():
        X = (turned @ X.reshape(len(sides), -1, X.shape[1])).reshape(-1, X.shape[1]).T
    return X


def _doublings(
    powers: Powers, ticks: Array, weights: Array | None = None
) -> Iterator[tuple[int, Array]]:
    """Yield the levels of the bits of `ticks`, each with the states' cross-Gramian over so long.

    The first is by Gauss's rule, over a time in which no pole turns by over an eighth.
    """
    bits = reduce(or_, map(int, ticks))
    first = max(min((bits & -bits).bit_length() - 1, powers.first_level - 3), 0)
    nodes, shares = leggauss(powers.right.shape[1] + 4 if first else 1)
    roots, offsets = np.sqrt(shares).astype(powers.form.T.dtype), (1 + nodes) / 2 * 2**first
    columns = powers.right * roots[:, None, None, None]
    for level in range(first):
        due = _has_digit(offsets, level)
        columns[due] = powers.power(level) @ columns[due]
    columns = np.moveaxis(columns, 0, -1).reshape(columns[0, ..., 0].size, -1)
    X = outer(columns * math.sqrt(powers.tick * 2**first / 2))
    if weights is not None:
        X = X * np.kron(weights, np.ones((len(X) // len(weights),) * 2))
    for level in progress(range(first, bits.bit_length()), "pairs of modes"):
        X = X + between(powers.power(level - 1), X) if level > first else X
        yield level, X


def _is_early(powers: Powers, time: float) -> bool:
    """Return whether the outputs may be so far below the states that a Gramian would cancel."""
    return bool(powers.continuous and 0 < time * abs(powers.form.poles.values).max() < 1)


def _samples(powers: Powers, time: float) -> Array:
    """Return responses whose squares add up to the integral to an early time, by Gauss's rule."""
    nodes, shares = leggauss(powers.right.shape[1] + 8)
    h = np.hstack(list(powers.at(time * (1 + nodes) / 2)))
    return h * np.sqrt(time * shares / 2)[:, None, None]


def until(powers: Powers, time: float) -> Array:
    """Return K summed over k < `time`, or integrated up to it."""
    if _is_early(powers, time):
        h = _samples(powers, time).swapaxes(1, 2)
        return outer(h.reshape(len(h) * h.shape[1], -1)).reshape(h.shape[:2] * 2)
    ticks, rows = powers.ticks(np.array([time], dtype=float)), powers.left
    K = np.zeros((len(rows) * rows.shape[1],) * 2)
    for level, X in _doublings(powers, ticks):
        if int(ticks[0]) >> level & 1:
            K, rows = K + powers.rounded(between(rows, X)), rows @ powers.power(level)
    return K.reshape(rows.shape[:2] * 2)


@dataclass(frozen=True, eq=False)
class Mixing:
    """The map from the responses h of the modes to leftᴴ·diag(h)·right; each has a row a mode."""

    left: Array
    right: Array

    @cached_property
    def gram(self) -> Array:
        """The G for which the squared Frobenius norm is Σ G[i, j]·h[i]·conj(h[j])."""
        return outer(self.right) * outer(self.left).conj()

    def squares(self, h: Array) -> Array:
        """Return the squared norm at each time, for h with the axes (mode, time, output, input)."""
        flat = h.reshape(len(h), -1)
        if self.left.shape[1] * self.right.shape[1] <= len(h):  # the Gram matrix would cancel
            entries = (self.left.conj()[..., None] * self.right[:, None]).reshape(len(h), -1)
            found = (abs(entries.T @ flat) ** 2).sum(axis=0)
        else:
            found = np.maximum((flat * applied(self.gram, flat.conj())).real.sum(axis=0), 0)
        return found.reshape(h.shape[1], -1).sum(axis=1)

    def energies(self, powers: Powers, times: Array) -> Array:
        """Return the squared norm summed over k < each of `times`, or integrated up to it."""
        if not powers.continuous and times.max() < 50 * len(times):
            steps = np.arange(times.max() + 1)
            squares = np.concatenate([[0], *map(self.squares, powers.at(steps))])
            return squares.cumsum()[times.astype(int)]
        if _is_early(powers, times.max()):
            each = progress(times.tolist(), "times")
            return np.array([self.squares(_samples(powers, time)).sum() for time in each])
        # Each binary digit takes a product, and the gaps of a grid have fewer than its times.
        ticks, places = np.unique(powers.ticks(times), return_inverse=True)
        starts, found = np.r_[0, ticks[:-1]], np.zeros(len(ticks))
        rows = powers.left[:, None] * np.ones((len(ticks), 1, 1), powers.form.T.dtype)
        for level in range(int(starts[-1]).bit_length()):
            if (due := _has_digit(starts, level)).any():
                rows[:, due] = rows[:, due] @ powers.power(level)[:, None]
        for level, X in _doublings(powers, gaps := ticks - starts, self.gram):
            if (due := _has_digit(gaps, level)).any():
                stacked = rows[:, due].transpose(1, 2, 0, 3).reshape(-1, len(X))
                gained = np.vecdot(stacked, stacked @ X).real.reshape(due.sum(), -1).sum(axis=1)
                found[due] += np.maximum(gained, 0)
                rows[:, due] = rows[:, due] @ powers.power(level)[:, None]
        return found.cumsum()[places]


def _has_digit(ticks: Array, level: int) -> Array:
    return ticks // 2.0**level % 2 == 1


def outer(rows: Array) -> Array:
    """Return rows·rowsᴴ."""
    return rows @ (rows.conj() if np.iscomplexobj(rows) else rows).T


def gains(left: Array | None, h: Array, right: Array, level: float | None = None) -> Array:
    """Return ‖leftᴴ·diag(h)·right‖ at each frequency, where None stands for an isometry.

    The axes of h are (mode, frequency, output, input). The `level` is that of `crests.Gains`.
    """
    if left is None and h[0, 0].size == 1:  # the phases are an isometry too
        h = abs(h)
    if left is not None and left.shape[1] * h.shape[2] < min(WIDE, right.shape[1] * h.shape[3]):
        return gains(right, h.conj().mT, left, level)  # it is quicker to weigh the narrow side
    rows, found = len(h) if left is None else left.shape[1], np.full(h.shape[1], np.nan)
    if min(rows * h.shape[2], right.shape[1] * h.shape[3]) >= WIDE and np.isfinite(h).all():
        for run in _runs(np.arange(len(found)), 16 * h[:, 0].size):
            found[run] = _by_products(left, h[:, run], right, level)
    for run in _runs(np.flatnonzero(np.isnan(found)), right.size * h[0, 0].size):
        X = h[:, run, :, None, :] * right[:, None, None, :, None]
        if left is not None:
            X = applied(left.conj().T, X)
        X = X.swapaxes(0, 1)
        found[run] = spectral_norms(X.reshape(len(X), X.shape[1] * X.shape[2], -1))
    return found


def _runs(places: Array, each: int) -> Iterator[Array]:
    size = max(1, WORKSPACE // each)
    return (
        places[start : start + size] for start in progress(range(0, len(places), size), "norms")
    )


def applied(matrix: Array, X: Array) -> Array:
    """Multiply along the first axis of X.

    A real matrix takes a complex X as its real and imaginary parts, and in its precision.
    """
    flat, shape = np.ascontiguousarray(X).reshape(len(X), -1), (*matrix.shape[:-1], *X.shape[1:])
    if np.iscomplexobj(X) and not np.iscomplexobj(matrix):
        real = X.real.dtype
        return (matrix.astype(real, copy=False) @ flat.view(real)).view(X.dtype).reshape(shape)
    return (matrix @ flat).reshape(shape)


def _by_products(left: Array | None, h: Array, right: Array, level: float | None) -> Array:
    """Return `gains`, or NaN where they do not converge. Each product serves all frequencies."""
    sizes, units = abs(h).max(axis=(0, 2, 3), initial=1e-300), []
    h, sides = np.ascontiguousarray(np.moveaxis(h / sizes[:, None, None], 1, -1)), []
    for side in [right] if left is None else [right, left]:
        units.append(abs(side).max(initial=1e-300))
        sides.append((side / units[-1], side.conj().T / units[-1]))
    sizes *= math.prod(units)
    if level is not None:  # it becomes the unit, unless that is too far off for squares
        h *= (ratios := np.clip(sizes / max(level, 1e-300), 1e-50, 1e50))
        sizes /= ratios

    def squared(which: Array, x: Array) -> Array:
        own = h.take(which, -1)
        y = applied(sides[0][0], x.reshape(-1, h.shape[2], len(which)))
        y = np.einsum("spmf,smf->spf", own, y)
        for side, adjoint in sides[1:]:
            y = applied(side, applied(adjoint, y))
        return applied(sides[0][1], np.einsum("spmf,spf->smf", own.conj(), y)).reshape(x.shape)

    size, ceiling = right.shape[1] * h.shape[2], None if level is None else 1.0
    return sizes * np.sqrt(largest_eigenvalues(squared, len(sizes), size, ceiling=ceiling))
