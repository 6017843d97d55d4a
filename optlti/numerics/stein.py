"""The equations X − ζ·Tᵢ·X·Tⱼᵀ = W, for every two triangles of a batch.

The X of all the pairs make up one symmetric matrix, which may be complex. Its upper half is held
as a list of strips that each fit in a cache, with the axes (state, state, system, system).
"""

import math
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.triangular import Triangular

#: The most pairs of systems in a strip.
_STRIP = 1 << 13

Strips = Iterable[Array]


def exponential(log: complex) -> tuple[complex, complex]:
    """Return e^log and 1 − e^log, as floats if the angle is 0 or π."""
    value, gap = np.exp(log), -np.expm1(log)
    return (value, gap) if log.imag % math.pi else (value.real, gap.real)


def strips(count: int) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and the columns of strips that cover the upper half of a matrix."""
    start = 0
    while start < count:
        stop = start + max(1, _STRIP // (count - start))
        yield slice(start, stop), slice(start, None)
        start = stop


class Stein:
    """The pairs of a batch of discrete systems, in the coordinates of their `form`."""

    def __init__(self, form: Triangular) -> None:
        self.form = form = form.in_complex() if form.poles.values.imag.any() else form
        self._T, count = np.moveaxis(form.T, 0, -1).copy(), len(form.T)
        self._strips = list(strips(count))
        #: Each pole is sign·(1 − less), from which 1 − pole·pole keeps its relative precision.
        self._signs = np.where(form.poles.values.real < 0, -1.0, 1.0).T.copy()
        less = -np.expm1(form.poles.logs).T
        self._less = np.ascontiguousarray(less if np.iscomplexobj(form.T) else less.real)

    def outer(self, rows: Array, weights: Array | None = None) -> Iterator[Array]:
        """Yield the strips of weights[i, j]·rows[i]·rows[j]ᵀ."""
        rows = rows.T.copy()
        for i, j in self._strips:
            right = rows[:, None, j] if weights is None else rows[:, None, j] * weights[i, j]
            yield rows[:, None, i, None] * right

    def solved(self, log: complex, *sides: Strips) -> Iterator[list[Array]]:
        """Yield for each strip the X of each of these W, where ζ = e^log."""
        (zeta, gap), T, order = exponential(log), self._T, len(self._T)
        # 1 − ζ·pole·pole is affine in the second pole's `less`, for each of its signs.
        signed, less = zeta * self._signs[..., None], self._less[..., None]
        slope, signed_less = signed * (1 - less), self._signs * self._less
        same, opposite = (
            np.where(signed == sign * zeta, gap, 1 + zeta) + sign * signed * less
            for sign in (1, -1)
        )
        for (i, j), *given in zip(self._strips, *sides, strict=True):
            over = slope[:, None, i] * signed_less[:, None, j]
            for b, signs in enumerate(self._signs[:, j]):
                is_same = signs.min() > 0
                over[:, b] += (
                    same[:, i] if is_same else np.where(signs > 0, same[:, i], opposite[:, i])
                )
            np.reciprocal(over, out=over)
            left, found = zeta * T[:, :, i, None], [W.astype(over.dtype) for W in given]
            for X, b in product(found, range(order - 1, -1, -1)):
                turned = list[Array]()  # the end of a column of X·Tⱼᵀ
                for a in range(order - 1, -1, -1):
                    if b < order - 1:
                        turned.insert(0, _sum(T[b, b + 1 :, None, j], X[a, b + 1 :]))
                    if turned:
                        X[a, b] += _sum(left[a, -len(turned) :], turned)
                    X[a, b] *= over[a, b]
                    if a and b < order - 1:
                        turned[0] += T[b, b, j] * X[a, b]
                    elif a:
                        turned.insert(0, T[b, b, j] * X[a, b])
            yield found

    def add(self, strips: Strips, weights: Array, others: Strips) -> None:
        """Add to each X its weights[i, j] times the other one, which is used up."""
        for (i, j), X, other in zip(self._strips, strips, others, strict=True):
            X += np.multiply(other, weights[i, j], out=other)

    def seen(self, rows: Array, strips: Strips) -> Array:
        """Return the matrix of rows[i]·X·rows[j]ᵀ."""
        rows, found = rows.T.copy(), np.empty(0)
        for (i, j), X in zip(self._strips, strips, strict=True):
            part = _sum(rows[:, None, j], _sum(rows[:, None, i, None], X))
            found = found if found.size else np.empty((rows.shape[1],) * 2, part.dtype)
            found[i, j], found[j, i] = part, part.T
        return found

    def sizes(self, rows: Array, strips: Strips) -> Array:
        """Return the diagonal of what is `seen`, if nothing in it were to cancel."""
        own = np.concatenate([abs(X.diagonal(0, 2, 3)) for X in strips], axis=-1)
        return np.einsum("ia,abi,ib->i", abs(rows), own, abs(rows))

    def largest(self, scale: Array, strips: Strips) -> float:
        """Return the largest entry of scale[i]·X·scale[j]."""
        each = zip(self._strips, strips, strict=True)
        return np.max(
            [(abs(X).max(axis=(0, 1)) * scale[i, None] * scale[j]).max() for (i, j), X in each]
        )


def _sum(first: Array, second: Array | list[Array]) -> Array:
    """Return the sum of the products along the first axis."""
    if len(first) > 4 and isinstance(second, np.ndarray):
        return np.einsum("k...,k...->...", first, second)
    total = first[0] * second[0]
    for k in range(1, len(first)):
        total += first[k] * second[k]
    return total
