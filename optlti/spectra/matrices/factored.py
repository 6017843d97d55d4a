"""The spectrum of a sparse matrix, summed exactly through factorizations of Q − sI."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.numerics.exact import Exact
from optlti.spectra.base import Kernel, weighted_sum
from optlti.spectra.matrices import eigen, ends, fractions, sampling, slicing
from optlti.spectra.matrices.fitting import Pole
from optlti.spectra.matrices.matrix import MAX_DENSE, Matrix
from optlti.spectra.matrices.ordering import Ordering
from optlti.spectra.matrices.resolvent import Resolvent, ShiftedMatrix
from optlti.spectra.modes import Modes
from optlti.spectra.rational import RationalFunction

#: Nearer to an end than this fraction of L, rounding in that end's own term would show.
_NEAR = 1e-4


class Factored(Matrix):
    """A sparse matrix whose factors fit in memory. None is kept, only the traces they gave."""

    _Q: sparse.csr_array
    _rule_bias = slicing.ACCURACY

    def __init__(self, Q: sparse.csr_array, is_network: bool, ordering: Ordering) -> None:
        super().__init__(Q, is_network)
        self._matrix = ShiftedMatrix(Q, ordering, is_network)
        try:
            inverse = Resolvent(self._matrix, 1, 0.0)
        except np.linalg.LinAlgError:
            eigen.refuse(Q, is_network)
        if inverse.eigenvalues_passed:
            eigen.refuse(Q, is_network)
        bottom = ends.smallest(self._matrix, inverse)
        if bottom.value <= bottom.resolution:
            eigen.refuse(Q, is_network, bottom.value)
        # Nearly every method has a pole at zero, so its trace is taken while the factor is here.
        zero = Pole(1, bottom.value)
        self._traces = {zero: inverse.trace() + _correction(inverse, bottom, zero)}
        del inverse
        self._ends = {1: bottom, -1: ends.largest(self._matrix)}
        self._set_ends(bottom.value, self._ends[-1].value)

    # Sums and diagonals of rational kernels

    def sum(self, kernel: Kernel) -> Value:
        moments = [self.size, self._matrix.diagonal.sum() / self.L, self._squares.sum()]
        if (total := self._combine(kernel, moments, self._trace)) is not None:
            return Value(float(total))
        if self.listable or (isinstance(kernel, RationalFunction) and self.n <= MAX_DENSE):
            return super().sum(kernel)
        sums = np.array([weighted_sum(kernel, rule) for rule in self._rules])
        return sampling.estimate(sums, self._rule_bias * abs(sums.mean()))

    def diagonal(self, kernel: Kernel, B: eigen.Entries | None = None) -> Array | None:
        if B is None:
            moments = [self.size / self.n, self._matrix.diagonal / self.L, self._squares]
            return self._combine(kernel, moments, self._diagonal)
        if self.listable and B.shape[1] > self.n / 8:  # the eigenvectors are the cheaper
            return None

        def forms(image: Callable[[Array], Array]) -> Array:
            width, found = max(1, 2**21 // self.n), []
            for start in range(0, B.shape[1], width):
                x = self.project(eigen.dense(B[:, start : start + width]))
                found.append((x * image(x)).sum(axis=0))
            return np.concatenate(found)

        def term(pole: Pole) -> Array:
            resolvent, correction = self._resolvent(pole)
            return forms(resolvent) + correction * (self._ends[pole.sign].vector @ B) ** 2

        Q = self._Q / self.L
        powers = [forms(lambda x: x), forms(lambda x: Q @ x), forms(lambda x: Q @ (Q @ x))]
        return self._combine(kernel, powers, term)

    @property
    def _squares(self) -> Array:
        """The diagonal of (Q/L)²."""
        return np.add.reduceat((self._Q.data / self.L) ** 2, self._Q.indptr[:-1])

    def _combine(
        self,
        kernel: Kernel,
        moments: Sequence[float | Array],
        term: Callable[[Pole], complex | Array],
    ) -> Array | None:
        """Add up the kernel's simple fractions, or return None if it has no stable ones."""
        if not isinstance(kernel, RationalFunction):
            return None
        found = fractions.expand(kernel, self.m, self.L, self.size, self.is_network)
        if found is None:
            return None
        total = sum(weight * moment for weight, moment in zip(found.powers, moments, strict=True))
        try:
            for pole, coefficient in progress(found.terms.items(), "Summing over poles"):
                total = total + (coefficient * term(pole)).real
        except np.linalg.LinAlgError:
            return None
        return np.asarray(total)

    def _resolvent(self, pole: Pole, frontal: bool = False) -> tuple[Resolvent, complex]:
        """Return the inverse that `pole` stands for, and the correction to its end's term."""
        end, distance = self._ends[pole.sign], pole.distance
        if abs(distance) < end.resolution:
            distance += end.resolution
        shift = end.value - pole.sign * distance
        inside = distance.real <= 0 or (self.is_network and pole.sign > 0 and shift.real > 0)
        frontal = frontal or inside or bool(shift.imag)
        remainder = distance - pole.sign * (end.value - shift)
        resolvent = Resolvent(self._matrix, pole.sign, shift, frontal, remainder)
        if inside:
            resolvent.verify()
        near = distance.real > 0 and abs(distance) < _NEAR * self.L
        return resolvent, _correction(resolvent, end, pole) if near else 0

    def _trace(self, pole: Pole) -> complex:
        if pole not in self._traces:
            resolvent, correction = self._resolvent(pole)
            self._traces[pole] = resolvent.trace() + correction
        return self._traces[pole]

    def _diagonal(self, pole: Pole) -> Array:
        resolvent, correction = self._resolvent(pole, frontal=True)
        return resolvent.diagonal() + correction * self._ends[pole.sign].vector ** 2

    # The rest of the spectrum

    @cached_property
    def _rules(self) -> Sequence[Modes]:
        if self.listable:
            return [self.modes()]
        if self.L - self.m <= eigen.RESOLUTION * self.L:
            return [Modes.of([self.m, self.L], self.m, self.L, np.array([1.0, self.size - 1]))]
        known = sampling.Deflation(
            self, Modes.ends(self.m, self.L), np.array([e.vector for e in self._ends.values()]).T
        )
        rules = slicing.rules(known, lambda pole: self._resolvent(pole)[0])
        poles = slicing.ladder(self.m, self.L, ratio=8 if self._matrix.is_light else 40)
        traces = {pole: self._trace(pole).real for pole in progress(poles, "Calibrating")}
        return [known.complete(slicing.calibrate(rule, known.modes, traces)) for rule in rules]

    def has_eigenvalue_in(self, start: Exact, stop: Exact) -> bool:
        if self.listable:
            return super().has_eigenvalue_in(start, stop)
        return self._count_below(float(start), -1) < self._count_below(float(stop), 1)

    def _count_below(self, value: float, outward: int) -> int:
        """Count eigenvalues by Sylvester's law of inertia, stepping clear of a singular pivot."""
        for nudge in (1e-14, 1e-11, 1e-8, 1e-5):
            try:
                resolvent = Resolvent(self._matrix, 1, value * (1 + outward * nudge), frontal=True)
                resolvent.verify()
            except np.linalg.LinAlgError:
                continue
            return resolvent.eigenvalues_passed
        return int(self.modes().weights[self.modes().values < value].sum())


def _correction(resolvent: Resolvent, end: ends.End, pole: Pole) -> complex:
    """Return what moves an end's term from where rounding left it to exactly m or L."""
    return 1 / pole.distance - end.vector @ resolvent(end.vector)
