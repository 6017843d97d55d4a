"""The largest singular value of a transfer function, by solves at many frequencies side by side."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.numerics.crests import Function
from optlti.numerics.frequency import differences, response
from optlti.numerics.krylov import largest_eigenvalues, start_vector
from optlti.numerics.norms import spectral_norms
from optlti.numerics.poles import EPS, Poles
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.triangular import Triangular, substituted

#: solve(which, x, adjoint) multiplies x[:, k], which may be several columns, by the resolvent at
#: the frequency in the place which[k], or by the adjoint of that.
Solve = Callable[[Array, Array, bool], Array]

#: From this many inputs and outputs, products with vectors beat forming a dense response.
_WIDE = 150


class Transfer(ABC):
    """C·(zI − A)⁻¹·B + D for one system."""

    B: Entries
    C: Entries
    D: Entries
    poles: Poles

    @property
    def sums(self) -> int:
        """How many unknowns come before the states, and do not depend on z."""
        return self.B.shape[0] - self.poles.values.size

    @abstractmethod
    def solver(self, nu: Array) -> Solve:
        """Return the resolvents at these frequencies."""

    @abstractmethod
    def cost(self, solves: int) -> float:
        """Return roughly the nanoseconds that so many columns take at one frequency."""

    @property
    @abstractmethod
    def _most_steps(self) -> int:
        """How long Lanczos's recurrence is tried before the response is formed."""

    def _held(self, columns: int) -> int:
        """Return how many numbers one frequency holds."""
        return self.B.shape[0] * columns

    def runs(self, count: int, columns: int) -> list[Array]:
        """Split the places of so many frequencies into as many as can be solved for at once."""
        parts = min(count, count * self._held(columns) // WORKSPACE + 1)
        return np.array_split(np.arange(count), parts) if count else []

    def gains(self, nu: Array, level: float | None = None) -> Array:
        """Return the gain at each ν.

        With a `level`, a bound that is well within it may stand for a gain, and inf for one above.
        """
        found = np.full(len(nu), np.nan)
        for run in progress(self.runs(len(nu), 4), "gains") if self._most_steps else []:
            with np.errstate(all="ignore"):
                found[run] = self._by_products(nu[run], level)
        lost = np.flatnonzero(np.isnan(found))
        for run in self.runs(len(lost), min(self.D.shape)):
            found[lost[run]] = self._formed(nu[lost[run]])
        return found

    def _formed(self, nu: Array) -> Array:
        """Solve from the side that has fewer signals."""
        B, C, D = self.B, self.C, self.D
        if adjoint := D.shape[0] < D.shape[1]:
            C, B, D = self._adjoints
        B, D = (x if isinstance(x, np.ndarray) else x.toarray() for x in (B, D))
        x = self.solver(nu)(np.arange(len(nu)), B[:, None].repeat(len(nu), 1), adjoint)
        seen = C @ x.reshape(len(x), -1)
        return spectral_norms(seen.reshape(len(D), len(nu), -1).swapaxes(0, 1) + D)

    @cached_property
    def _adjoints(self) -> list[Entries]:
        return [side.conj().T for side in (self.B, self.C, self.D)]

    def _by_products(self, nu: Array, level: float | None) -> Array:
        """Return NaN where the recurrence does not converge."""
        B, C, D, (Bh, Ch, Dh), solve = self.B, self.C, self.D, self._adjoints, self.solver(nu)

        def squared(which: Array, w: Array) -> Array:
            z = C @ solve(which, B @ w, False) + D @ w
            return Bh @ solve(which, Ch @ z, True) + Dh @ z

        # Far above the poles, the terms of a strictly proper output cancel.
        w = np.tile(start_vector(B.shape[1]), len(nu))
        x = solve(np.arange(len(nu)), B @ w, False)
        terms, total = (np.linalg.norm(z, axis=0) for z in (abs(C) @ abs(x), C @ x + D @ w))
        ceiling, rounding = None if level is None else level * level, 4 * EPS * terms / total
        squares = largest_eigenvalues(
            squared,
            len(nu),
            len(w),
            self._most_steps,
            ceiling=ceiling,
            share=0.2,
            rounding=rounding,
        )
        return np.sqrt(np.where(squares > 1e-140, squares, np.nan))


class SchurTransfer(Transfer):
    """A system in the coordinates of a true triangle, which is a batch of one."""

    def __init__(self, form: Triangular, B: Array, C: Array, D: Array) -> None:
        self._form, self.poles = form, form.poles
        self.B, self.C, self.D = form.inverse[0] @ B, C @ form.basis[0], D
        if self._most_steps and not D.any():
            self.B, self.C = _unturned(self.B.T).T, _unturned(self.C)
            self.D = sparse.csr_array((self.C.shape[0], self.B.shape[1]))

    @property
    def _most_steps(self) -> int:
        return min(self.D.shape) // 4 if min(self.D.shape) >= _WIDE else 0

    def cost(self, solves: int) -> float:
        states = self.B.shape[0]
        return solves * states * (20 + 0.06 * (states + sum(self.D.shape)))

    @cached_property
    def _flipped(self) -> Triangular:
        return self._form.transposed()

    def solver(self, nu: Array) -> Solve:
        gaps = differences(self.poles.half_plane(), nu[None], self.poles.continuous)[0].T

        def solve(which: Array, x: Array, adjoint: bool) -> Array:
            flat, own = x.reshape(len(x), -1), gaps[:, which].repeat(x[0, 0].size, 1)
            if adjoint:
                found = _solved(self._flipped, own[::-1], flat[::-1].conj())[::-1].conj()
            else:
                found = _solved(self._form, own, flat)
            return found.reshape(x.shape)

        return solve


def _unturned(C: Entries) -> Entries:
    """Return a multiple of the identity for that of an isometry, which no gain tells from it."""
    probes = np.random.default_rng(0).standard_normal((C.shape[1], 4))
    length, images = linalg.norm(probes.ravel()), C @ probes
    if 0 < (size := linalg.norm(images.ravel(), check_finite=False) / length) < np.inf:
        back = (images.conj().T / size @ C / size).T
        if np.linalg.norm(back - probes) < 5e-14 * length:
            return sparse.eye_array(C.shape[1], format="csr") * size
    return C


def _solved(form: Triangular, gaps: Array, x: Array) -> Array:
    x = step = substituted(form.T[0], gaps, x)
    for error in [] if form.error is None else [form.error[0]] * 2:
        x = x + (step := substituted(form.T[0], gaps, error @ step))
    return x


def one_by_one(transfer: Callable[[int], Transfer]) -> Function:
    """Return the gain of each system of a batch against ν."""
    transfer = cache(transfer)

    def gain(which: Array, nu: Array) -> Array:
        gains = np.zeros(nu.shape)
        for k in set(which.tolist()):
            gains[which == k] = transfer(k).gains(nu[which == k].ravel()).reshape(-1, nu.shape[1])
        return gains

    return gain


def side_by_side(form: Triangular, B: Array, C: Array, D: Array) -> Function:
    """Return the same for many small systems, whose true triangles have no `error`."""

    def gain(which: Array, nu: Array) -> Array:
        gains, held = np.zeros(nu.shape), nu.size * (B[0].size + D[0].size)
        for run in np.array_split(np.arange(len(nu)), min(len(nu), 1 + 8 * held // WORKSPACE)):
            k = which[run]
            gains[run] = spectral_norms(response(form[k], B[k], C[k], D[k], nu[run]))
        return gains

    return gain


def both_ways(gain: Function) -> Function:
    """Return the gain of complex systems, which is the larger of those at ν and at −ν."""
    return lambda which, nu: np.maximum(gain(which, nu), gain(which, -nu))
