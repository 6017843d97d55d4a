"""What one more edge or leader does to the transfer function, summed over frequencies."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.frequencies import Covariances, Rule
from optlti.numerics.pairs import applied

#: The accuracy of an exact score, and of a rough one.
EXACT, ROUGH = 1e-9, 1e-2


class Quadrature:
    """H = Cᵀ·diag(h)·B at each frequency, known by W = BBᵀ and M = CCᵀ along the modes.

    Their entries are at most one. If it `is_rough`, its scores have about two digits, and its
    products are in single precision. Not so if the first mode is a network's `average`: a leader
    cancels its infinite variance.
    """

    def __init__(
        self, rule: Rule, values: Array, W: Array, M: Array, is_rough: bool, average: bool
    ) -> None:
        self._rule, self._values, self._accuracy = rule, values, ROUGH if is_rough else EXACT
        self._h, self._inverse = rule.at(values)
        self._apart = int(average)
        self._type = np.dtype(np.float32 if is_rough and not average else np.float64)
        self._W, self._M = (S.astype(self._type, copy=False) for S in (W, M))

    @property
    def variance(self) -> float:
        """The variance as it is now."""
        parts = np.vstack([self._h.real, self._h.imag])
        return float(np.vdot(parts.T @ parts, self._W * self._M))

    def covariances(self) -> Covariances:
        """Return those of the modes."""
        return self._rule.covariances(self._values)

    @cached_property
    def _expansion(self) -> tuple[Array, Array]:
        """Real functions of λ, and the coefficients of each 1/p, and last of 1."""
        table = np.nan_to_num(np.vstack([self._inverse, np.ones(len(self._values))]))
        own, table = np.hsplit(table, [self._apart])
        rows = abs(table).max(axis=1, keepdims=True)
        columns = abs(table / rows).max(axis=0)
        scaled = table / rows / columns
        _, sizes, basis = np.linalg.svd(np.vstack([scaled.real, scaled.imag]), full_matrices=False)
        kept = basis[sizes > self._accuracy * sizes[0]]
        functions = block_diag(np.eye(self._apart), kept * columns)
        return functions.astype(self._type), np.c_[own, rows * (scaled @ kept.T)]

    def changes(self, E: Array, leaders: bool) -> Array:
        """Return what each row e of E adds to the variance, as an edge or as a leader.

        H gains gain·Cᵀv·vᵀB, where v = e/p. A leader also loses what passed straight through it,
        which is such a term with v = e. All the v are combinations of a few.
        """
        rule, (basis, coefficients), n = self._rule, self._expansion, E.shape[1]
        below = rule.p[1] * (E**2 @ self._inverse.T) + (not leaders)
        terms = [(rule.slope / below, coefficients[:-1])]
        if leaders and rule.N[1].any():
            terms.append((-rule.N[1] / rule.p[1], np.tile(coefficients[-1], (len(rule.slope), 1))))
        found, h, run = np.zeros(len(E)), self._h.conj(), max(1, 2**17 // self._h.size)
        for start in range(0, len(E), 16 * run):
            some = slice(start, start + 16 * run)
            v = E[some, None].astype(self._type) * basis
            Wv, Mv = ((v.reshape(-1, n) @ S).reshape(v.shape) for S in (self._W, self._M))
            noise, output = Wv @ v.mT, Mv @ v.mT
            for gain, a in terms:
                part = 2 * _inner(a, Wv, Mv, h, run)
                for other, b in terms:
                    overlap = np.vecdot(b, a @ noise) * np.vecdot(b, a @ output)
                    part += np.broadcast_to(other, below.shape)[some].conj() * overlap
                found[some] += (np.broadcast_to(gain, below.shape)[some] * part).sum(axis=1).real
        return found

    def table(self, V: Array) -> Array:
        """Return the `changes` of the edges between all rows of V, a frequency at a time."""
        rule, V, kind = self._rule, V.astype(self._type), np.result_type(self._type, np.complex64)
        found, V = np.zeros((len(V),) * 2), np.ascontiguousarray(V.T)

        def across(A: Array) -> Array:
            A = A.diagonal() - A
            return A + A.T

        parts = zip(self._h, self._inverse, rule.slope, rule.p[1], strict=True)
        for h, inverse, slope, moving in progress(list(parts), "frequencies"):
            size, height = abs(inverse).max(), abs(h).max() or 1
            Z = (inverse / size).astype(kind)[:, None] * V
            X, Y = applied(self._W, Z), applied(self._M, Z)
            gain = slope * size**2 / (1 + moving * size * across(applied(V.T, Z)))
            cross = across(X.T @ (Y * (h.conj() / height).astype(kind)[:, None]))
            noise, output = (across(Z.real.T @ S.real + Z.imag.T @ S.imag) for S in (X, Y))
            found += 2 * height * (gain * cross).real + abs(gain) ** 2 * noise * output
        return found


def _inner(a: Array, first: Array, second: Array, h: Array, run: int) -> Array:
    """Return Σ (a·first)(a·second)h over the modes, for each frequency and each of a real stack."""
    kind, found = np.result_type(first, np.complex64), []
    sizes = [abs(x).max(axis=1) + 1e-300 for x in (a, h)]
    a, h = (np.ascontiguousarray(x.T / size, kind) for x, size in zip((a, h), sizes, strict=True))
    for k in range(0, len(first), run):
        left, right = (applied(X[k : k + run].mT, a) for X in (first, second))
        left *= right
        left *= h
        found.append(left.sum(axis=1))
    return np.vstack(found) * (sizes[0] ** 2 * sizes[1])
