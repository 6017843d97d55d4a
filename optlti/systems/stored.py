"""A plain LTI model as blocks, whose entries have been rounded on their way here.

Floats serve while a cheap bound says so. Past that they are corrected by residuals in higher
precision; and only where that fails too is A taken apart, and its parts solved exactly.
"""

import math
from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array
from optlti.numerics import grading, lyapunov
from optlti.numerics.compensated import pair
from optlti.numerics.poles import EPS, TRUSTED, Poles
from optlti.numerics.sparse_gain import SparseSystem
from optlti.numerics.structure import triangular_order
from optlti.numerics.triangular import Triangular, balanced
from optlti.systems.blocks import Blocks
from optlti.systems.lone import Lone
from optlti.systems.plain import Model, stored_matrix

#: The most strongly connected states whose poles are found from the exact polynomial, and the
#: most for which that is the quicker way.
MAX_EXACT_ORDER, _QUICK_ORDER = 128, 12

#: Past this order `control.gram`, which works column by column, takes as long as the Schur form.
_GRAM_ORDER = 500

#: Up to this sensitivity, corrections converge within two steps, and stability is certain.
CORRECTABLE = 1e-4


class Stored(Lone):
    """A batch of one."""

    def _like(self, matrices: Array, units: Array | None) -> "Stored":
        other = Stored(matrices, self.order, self.continuous, self.weights)
        other.units = units
        return other

    def dual(self) -> "Stored":
        return self._like(self.matrices.mT, None if self.units is None else 1 / self.units)

    @cached_property
    def _parts(self) -> list[tuple[Array, "Stored"]]:
        """The diagonal blocks of A with their states, if it is a permuted block triangle.

        A part is driven only by those after it, and equal parts are one object.
        """
        A, distinct = self.matrices[0, : self.order, : self.order], dict[object, Stored]()
        links = A != 0
        if links.all():
            return []
        count, owner = connected_components(links, connection="strong")
        if count == 1:
            return []
        order = triangular_order(count, np.unique(owner[np.argwhere(links)], axis=0))
        sets = [np.flatnonzero(owner == part) for part in order]
        parts = []
        for states in sets:
            part = stored_block(S := A[np.ix_(states, states)], len(S), self.continuous)
            if self.units is not None:
                part.units = self.units[states]
            key = key_of(S), None if part.units is None else key_of(part.units)
            parts.append((states, distinct.setdefault(key, part)))
        return parts

    def irreducible(self) -> list[Blocks]:
        counts = Counter(part for _, part in self._parts)
        return [
            Stored(part.matrices, part.order, self.continuous, count * self.weights)
            for part, count in counts.items()
        ] or [self]

    @property
    def _can_be_exact(self) -> bool:
        return self.order <= MAX_EXACT_ORDER

    @cached_property
    def delicate(self) -> Array:
        return super().delicate & self._can_be_exact

    @cached_property
    def _corrected(self) -> Triangular | None:
        """The Schur form with its error, if floats fall short and it is the next thing to try."""
        if self.order <= _QUICK_ORDER or not TRUSTED < self.sensitivity[0] < CORRECTABLE:
            return None
        return self.floats.with_error(pair(self.matrices[0, : self.order, : self.order]))

    @cached_property
    def _balanced(self) -> Array:
        return balanced(self.A[0], self.units)

    @cached_property
    def stable(self) -> Array:
        if not self.order or self.placed.sensitivity[0] < CORRECTABLE:
            return self.placed.floats.poles.growth < 0 if self.order else super().stable
        if self._parts:
            return np.all([part.stable for _, part in self._parts], axis=0)
        # Floats give the poles of a neighbour. Rounding reaches that, unless it has to fill zeros.
        if not (self._can_be_exact or self.A.all() or self.poles.growth < 0):
            mean = Poles.of(np.trace(self.A[0])[None, None] / self.order, self.continuous)
            return (self.sharp_poles(slowest_only=True) if mean.growth < 0 else mean).growth < 0
        return super().stable

    @cached_property
    def poles(self) -> Poles:
        if self.sensitivity[0] <= TRUSTED:
            return super().poles
        if self.placed is not self:
            return self.placed.poles
        if self._corrected and (poles := self._corrected.corrected_poles()):
            return poles
        if self._parts:
            return Poles.join([part.poles for _, part in self._parts])[None]
        return self._on_boundary(super().poles)

    def scattered(self, slowest_only: bool = False) -> Array:
        """Past 32 states, a mere double pole, which floats split by 1e-8, is let through."""
        if self.order <= MAX_EXACT_ORDER // 4:
            return super().scattered()
        A, values = self._balanced, self.floats.poles.values[0]
        noise = EPS * abs(A).max() * np.random.default_rng(0).normal(size=A.shape)
        moved = np.linalg.eigvals(A + noise)
        speed = np.real if self.continuous else np.abs
        shift = abs(speed(moved).max() - speed(values).max())
        if not slowest_only:
            shift = abs(moved[:, None] - values).min(axis=1).max()
        return np.array([shift > 1e-6 * abs(A).max()])

    def sharp_poles(self, slowest_only: bool = False) -> Poles:
        if self._parts:
            found = {part: part.sharp_poles(slowest_only) for _, part in self._parts}
            return Poles.join([found[part] for _, part in self._parts])[None]
        if not self.scattered(slowest_only):
            return self.poles
        if self._can_be_exact:
            return self._on_boundary(self.exact_poles(0)[None])
        if not self._evened.scattered(slowest_only):
            return self._evened.poles
        raise ValueError(
            f"Rounding decides the poles of this non-normal block of {self.order} states, and "
            f"exact arithmetic stops at {MAX_EXACT_ORDER}. Reduce the model, or give it in "
            "coordinates that show its structure."
        )

    def _on_boundary(self, poles: Poles) -> Poles:
        """Put a pole that is within the rounding of the entries on the stability boundary."""
        if self.order <= 1 and (self.continuous or not self.A.imag.any()):
            return poles  # it is an entry, or the real part of one
        size = abs(self._balanced).max() if self.continuous else 1
        near = abs(poles.logs.real) <= (4 if self._can_be_exact else 64) * EPS * size
        if self.continuous and self._can_be_exact:
            # The slow pole of a stiff system may hang on its small entries alone.
            near[near] = [abs(pole.real) <= self._uncertainty(pole) for pole in poles.values[near]]
        logs = np.where(near, 1j * poles.logs.imag, poles.logs)
        return Poles(poles.values, logs, self.continuous)

    def _uncertainty(self, pole: complex) -> float:
        """Return how far a few roundings of each entry of A can move a pole, to first order."""
        left, _, right = np.linalg.svd(self._balanced - pole * np.eye(self.order))
        y, x = left[:, -1], right[-1]
        return 4 * EPS * (abs(y) @ abs(self._balanced) @ abs(x)) / max(abs(y @ x), 1e-150)

    @cached_property
    def schur(self) -> Triangular:
        if self.sensitivity[0] <= TRUSTED:
            return self.floats
        # The powers of a chain of equal parts lose digits that a correction does not win back.
        whole = self.sensitivity[0] < 1e-6 or not self._parts
        if whole and self._corrected and self._corrected.sensitivity(entrywise=True) <= TRUSTED:
            return self._corrected
        if self._parts:
            return self._joined([part.schur for _, part in self._parts])
        if self._can_be_exact:
            return super().schur
        if self._corrected and self._corrected.sensitivity(entrywise=True) <= 1e-6:
            return self._corrected
        if self.stable:
            raise ValueError(
                f"This block of {self.order} states is so near instability that rounding decides "
                f"its response, and exact arithmetic stops at {MAX_EXACT_ORDER} states. "
                "Reduce the model; or if it is the realization of an optlti system, analyse that."
            )
        return self.floats

    def _joined(self, forms: list[Triangular]) -> Triangular:
        """Return the Schur form of the whole from those of its diagonal blocks."""
        if any(np.iscomplexobj(form.T) for form in forms):
            forms = [form.in_complex() for form in forms]
        parts = ((f.T, f.basis, f.inverse, 0 * f.T if f.error is None else f.error) for f in forms)
        diagonal, basis, inverse, error = (
            scipy.linalg.block_diag(*(one[0] for one in each)) for each in zip(*parts, strict=True)
        )
        place = np.argsort(np.concatenate([states for states, _ in self._parts]))
        basis, inverse = basis[place], inverse[:, place]
        owner = np.repeat(np.arange(len(forms)), [form.T.shape[-1] for form in forms])
        T = np.where(owner[:, None] < owner, inverse @ self.A[0] @ basis, diagonal)
        poles = Poles.join([form.poles for form in forms])[None]
        errors = error[None] if error.any() else None
        return Triangular(T[None], basis[None], inverse[None], poles, self.is_real, errors)

    # Other units for the states

    def in_units(self, units: Array) -> "Stored":
        """Return the same block, whose Schur form is taken in these units."""
        return self._like(self.matrices, units)

    @cached_property
    def _evened(self) -> "Stored":
        """The same block in the units that suit its poles, where nothing else would place them."""
        is_open = not (self._can_be_exact or self._parts)
        return self.in_units(grading.evened(self.A[0])) if is_open else self

    @cached_property
    def placed(self) -> "Stored":
        if not self.order or self.sensitivity[0] < CORRECTABLE or self.units is not None:
            return self
        return self._evened if self._evened.sensitivity[0] < CORRECTABLE else self

    def graded(self, left: Array, right: Array) -> "Stored":
        if not (self.order > 2 and self.stable):
            return self
        if (key := (key_of(left), key_of(right))) not in self._gradings:
            gain = 0 if self.is_lost else 100
            is_due = self.is_lost or grading.is_faint(self.floats, left, right)
            self._gradings[key] = self.in_graded_units(left, right, gain) if is_due else None
        return self._gradings[key] or self

    @cached_property
    def _gradings(self) -> "dict[object, Stored | None]":
        return {}

    @cached_property
    def is_lost(self) -> bool:
        if self._can_be_exact or self.sensitivity[0] <= TRUSTED:
            return False
        with suppress(ValueError):
            return not self.schur
        return True

    def in_graded_units(self, left: Array, right: Array, gain: float = 100) -> "Stored | None":
        """Return a stable block in the units that suit two sides, if it then has a Schur form."""
        if (units := grading.grading(self.A[0], left, right, self.continuous, gain)) is None:
            return None
        other = self.in_units(units)
        is_good = other.sensitivity[0] < CORRECTABLE and other.stable and not other.is_lost
        return other if is_good else None

    # Responses

    @cached_property
    def _sparse(self) -> SparseSystem | None:
        """Sparse factors bear a resolvent that is large down a chain, but not light damping."""
        (A,), units = self.A, self.floats.units
        is_sparse = self.is_real and np.count_nonzero(A) < min(A.size / 16, 8 * len(A))
        if not (is_sparse and self.sensitivity[0] <= TRUSTED * self.excess):
            return None
        A, B, C = sparse.csr_array(A * (units.T / units)), self.B[0] / units, self.C[0] * units.T
        return SparseSystem.of(A, self.schur.poles, B, C, self.D[0], is_schur=False)

    @property
    def _decay(self) -> float:
        poles = self.floats.poles if self.sensitivity[0] < CORRECTABLE else self.poles
        return min(-float(poles.growth[0]), math.inf if self.continuous else 1)

    @property
    def is_as_stored(self) -> bool:
        return bool(self.trusted[0]) and self.floats.is_unitary

    @property
    def excess(self) -> float:
        if self.order <= 2:
            return 1.0
        size = abs(self.floats.T).max() + (not self.continuous)
        return float(np.clip(self.sensitivity[0] / EPS * self._decay / size, 1, 1e50))

    @property
    def amplitudes(self) -> tuple[float, float]:
        if self.order <= 2 or not self.stable:
            return 0.0, 0.0
        size, decay = self._size, self._decay
        if self.units is not None:  # a state may be reached at one frequency and seen at another
            size *= self.excess**2
        is_confirmed = vars(self).get("_steady") is not None  # by its residual
        return 0.0 if is_confirmed else size / math.sqrt(decay), size / decay

    def reordered(self) -> "Stored":
        states = np.random.default_rng(0).permutation(self.order)
        rows, columns = (np.r_[states, self.order : size] for size in self.matrices.shape[1:])
        units = None if self.units is None else self.units[states]
        return self._like(self.matrices[:, rows][..., columns], units)

    def _refined(self, first: Array | None = None) -> Array | None:
        S, n = self.matrices[0], self.order
        if not (self.sensitivity[0] < CORRECTABLE and self.B.any() and self.C.any()):
            return None
        with np.errstate(all="ignore"):
            sides = pair(S[:n, :n]), pair(S[:n, n:]), pair(S[n:, :n])
            return lyapunov.refined(*sides, self.floats, self.sensitivity[0], first)

    _steady = cached_property(_refined)

    def covariance(self, time: float = math.inf) -> Array:
        steady = self._steady if math.isinf(time) else None
        return super().covariance(time) if steady is None else steady[None]

    @property
    def trusted(self) -> Array:
        return super().trusted & (self.units is None)

    def confirms(self, gramian: Array, variance: float) -> bool:
        seen = self.C[0] @ self.floats.basis[0]
        first = gramian * (variance / np.vdot(seen, seen @ gramian))
        self._steady = steady = self._refined(first)
        return steady is not None and abs(variance / np.trace(steady) - 1) < self.tolerance / 10

    def _suits(self, conditioned: Blocks, feedthrough: bool) -> Array:
        quick = feedthrough or self.order <= _GRAM_ORDER
        return quick & (self.sensitivity < 100 * self.tolerance)  # each norm is checked afterward


def stored_block(matrix: Array, order: int, continuous: bool, count: float = 1) -> Stored:
    """Return one [[A, B], [C, D]], which occurs `count` times, as a batch."""
    return Stored(matrix[None], order, continuous, np.array([float(count)]))


def whole_block(system: Model) -> Blocks:
    """Return a python-control model as one block."""
    return stored_block(*stored_matrix(system), system.isctime(strict=True))


def key_of(matrix: Array) -> object:
    """Return what equal matrices, and no others, have in common."""
    return matrix.shape, tuple(matrix.flat) if matrix.dtype == object else matrix.tobytes()
