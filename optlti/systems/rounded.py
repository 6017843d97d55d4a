"""The poles and the Schur form of a block whose entries have been rounded on their way here.

Floats serve while a cheap bound says so. Past that they are corrected by residuals in higher
precision; and only where that fails too is A taken apart, and its parts solved exactly.
"""

from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array, RoundingError
from optlti.numerics import grading, time_scales
from optlti.numerics.by_nodes import Nodes
from optlti.numerics.compensated import pair
from optlti.numerics.poles import EPS, TRUSTED, Poles
from optlti.numerics.structure import triangular_order
from optlti.numerics.triangular import Triangular, balanced, tamed
from optlti.systems.blocks import Blocks
from optlti.systems.lone import Lone

#: The most strongly connected states whose poles are found from the exact polynomial, and the
#: most for which that is the quicker way.
MAX_EXACT_ORDER, _QUICK_ORDER = 128, 12

#: Up to this sensitivity, corrections converge within two steps, and stability is certain.
CORRECTABLE = 1e-4


class Rounded(Lone):
    """A batch of one."""

    #: The matrix and the loop of which A is made, if that gives a quicker Schur form.
    nodes: Nodes | None = None

    def _like(self, matrices: Array, units: Array | None) -> Self:
        other = type(self)(matrices, self.order, self.continuous, self.weights)
        other.units = units
        return other

    def dual(self) -> Self:
        other = self._like(self.matrices.mT, None if self.units is None else 1 / self.units)
        other.floats = self.floats.transposed()
        return other

    @cached_property
    def floats(self) -> Triangular:
        found = self.nodes and self.nodes.form(self.A[0], self.continuous, self.scales[0])
        return found or super().floats

    @cached_property
    def _parts(self) -> list[tuple[Array, Self]]:
        """The diagonal blocks of A with their states, if it is a permuted block triangle.

        A part is driven only by those after it, and equal parts are one object.
        """
        A, distinct = self.matrices[0, : self.order, : self.order], dict[object, Self]()
        links = A != 0
        if links.all():
            return []
        count, owner = connected_components(links, connection="strong")
        if count == 1:
            return []
        order = triangular_order(count, owner[np.argwhere(links)])
        sets = [np.flatnonzero(owner == part) for part in order]
        parts = []
        for states in sets:
            part = type(self)((S := A[np.ix_(states, states)])[None], len(S), self.continuous)
            if self.units is not None:
                part.units = self.units[states]
            elif self.B.size and not self.continuous:  # its links are its sides
                part.scales = tamed(part.A[0], part.scales[0])[None]
            key = key_of(S), None if part.units is None else key_of(part.units)
            parts.append((states, distinct.setdefault(key, part)))
        return parts

    def irreducible(self) -> list[Blocks]:
        counts = Counter(part for _, part in self._parts)
        return [
            type(self)(part.matrices, part.order, self.continuous, count * self.weights)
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
        raise RoundingError(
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
            raise RoundingError(
                f"This block of {self.order} states is so near instability, or so far from normal, "
                "that rounding decides its response, and exact arithmetic stops at "
                f"{MAX_EXACT_ORDER} states. Reduce the model, or damp it more. If you realized it "
                "from an optlti system, analyse that."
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

    def in_units(self, units: Array) -> Self:
        other = self._like(self.matrices, units)
        other.nodes = self.nodes
        return other

    def may_be_swamped(self, depth: float) -> bool:
        is_large = self.order > time_scales.MAX_ORDER
        return is_large and bool(time_scales.swamped(self.state_schur, depth, 1e-6))

    @property
    def _as_graded(self) -> Triangular:
        """Parts are balanced on their own."""
        return self.schur if self.sensitivity[0] > TRUSTED and self._parts else self.floats

    @cached_property
    def _evened(self) -> Self:
        """The same block in the units that suit its poles, where nothing else would place them."""
        is_open = not (self._can_be_exact or self._parts)
        return self.in_units(grading.evened(self.A[0])) if is_open else self

    @cached_property
    def placed(self) -> Self:
        if not self.order or self.sensitivity[0] < CORRECTABLE or self.units is not None:
            return self
        return self._evened if self._evened.sensitivity[0] < CORRECTABLE else self

    @cached_property
    def is_lost(self) -> bool:
        if self._can_be_exact or self.sensitivity[0] <= TRUSTED:
            return False
        with suppress(RoundingError):
            return not self.schur
        return True


def key_of(matrix: Array) -> object:
    """Return what equal matrices, and no others, have in common."""
    return matrix.shape, tuple(matrix.flat) if matrix.dtype == object else matrix.tobytes()
