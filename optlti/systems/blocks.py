"""A batch of small state-space systems, and how far floats can be trusted on it."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.linalg import LinearOperator

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact, frequency, grading, input_normal, time_scales
from optlti.numerics.crests import Function
from optlti.numerics.gains import SchurTransfer, Transfer, both_ways, one_by_one, side_by_side
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import EPS, TRUSTED, Poles, from_roots
from optlti.numerics.powers import Powers
from optlti.numerics.rational_krylov import Span
from optlti.numerics.triangular import Triangular, form_round, lapack_form, scaling, tamed
from optlti.spectra.modes import Modes

#: The most states of a model that is realized anew, in long numbers.
MOST_CROWDED = 48


class Blocks:
    """Systems [[A, B], [C, D]] of one shape, real or complex, along the first axis of `matrices`.

    Each occurs as often as its weight says. The entries are floats, or exact rationals.
    """

    #: The relative error that a toolbox routine may make.
    tolerance = TRUSTED

    #: The eigenvalue that each block stands for, by which results are labelled.
    modes: Modes | None = None

    #: For a lone block that is similar to a batch of small ones: those, and the change of basis.
    similar: tuple[Triangular, Mixing] | None = None

    #: For a lone block whose powers are those of a small form in a basis of matrices: the two.
    spanned: tuple[Triangular, Span] | None = None

    #: For a lone block of a sparse network: quick products with the basis of its `state_schur`,
    #: and with the inverse of that.
    bases: tuple[LinearOperator, LinearOperator] | None = None

    #: The units of the states in which Schur forms are taken, if those are not the balanced ones.
    units: Array | None = None

    def __init__(
        self, matrices: Array, order: int, continuous: bool, weights: Array | None = None
    ) -> None:
        self.matrices, self.order, self.continuous = matrices, order, continuous
        self.weights = np.ones(len(matrices)) if weights is None else weights
        S, n = matrices.astype(float) if matrices.dtype == object else matrices, order
        self.A, self.B, self.C, self.D = S[:, :n, :n], S[:, :n, n:], S[:, n:, :n], S[:, n:, n:]
        self.is_real = not np.iscomplexobj(S)

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self.matrices[index], self.order, self.continuous, self.weights[index])

    def dual(self) -> "Blocks":
        """Return the blocks whose transfer functions are the transposes of these."""
        return type(self)(self.matrices.mT, self.order, self.continuous, self.weights)

    def irreducible(self) -> list["Blocks"]:
        """Return blocks that have the same poles, and no state that some other does not drive."""
        return [self]

    # Poles and Schur forms

    def exact_A(self, index: int) -> Array:
        """Return one A in rationals, or in complex floats or balls."""
        A = self.matrices[index, : self.order, : self.order]
        return exact.rationals(A) if self.is_real else A

    def exact_poles(self, index: int) -> Poles:
        """Return the roots of one block's exact characteristic polynomial."""
        return from_roots(exact.eigenvalues(self.exact_A(index)), self.continuous)

    @cached_property
    def scales(self) -> Array:
        """A row for each block, with the units of its Schur form.

        Those that balance A place its small poles best, but may make the response cancel.
        """
        if self.units is not None:
            return self.units[None]
        scales = np.array([scaling(A) for A in self.A])
        if not self.continuous and self.B.size and self.C.size:
            for A, B, C, scale in zip(self.A, self.B, self.C, scales, strict=True):
                if (mild := tamed(A, scale)) is not scale:
                    own, other = (abs(B.T / x).max() * abs(C * x).max() for x in (scale, mild))
                    scale[:] = mild if 100 * other < own else scale
        return scales

    @cached_property
    def floats(self) -> Triangular:
        """The Schur forms as floating point gives them."""
        return lapack_form(self.A, self.continuous, self.scales)

    @cached_property
    def sensitivity(self) -> Array:
        """How far rounding moves the responses of each block, relatively."""
        return self.floats.sensitivity() if self.order else np.zeros(len(self))

    @cached_property
    def delicate(self) -> Array:
        """Marks the blocks whose poles have to come from exact arithmetic."""
        return self.sensitivity > TRUSTED

    @cached_property
    def poles(self) -> Poles:
        """The poles, well enough for every response; see `sharp_poles`."""
        if not self.order:
            return Poles.of(np.empty((len(self), 0)), self.continuous)
        return self._with_exact(self.floats.poles, self.delicate)

    def _with_exact(self, poles: Poles, chosen: Array) -> Poles:
        values, logs = poles.values.copy(), poles.logs.copy()
        for index in progress(np.flatnonzero(chosen).tolist(), "exact poles"):
            better = self.exact_poles(index)
            values[index], logs[index] = better.values, better.logs
        return Poles(values, logs, self.continuous)

    def scattered(self, slowest_only: bool = False) -> Array:
        """Mark the blocks in which floats place some pole, or the slowest, worse than 1e-12."""
        vectors = np.linalg.eig(self.floats.T)[1]
        return np.linalg.svd(vectors, compute_uv=False)[:, -1] < 1e12 * EPS

    def sharp_poles(self, slowest_only: bool = False) -> Poles:
        """Return poles that rounding has not scattered, as it does a repeated one.

        With `slowest_only`, that need only hold for the slowest pole of the whole batch.
        """
        return self._with_exact(self.poles, self.scattered(slowest_only) & ~self.delicate)

    @property
    def stable(self) -> Array:
        """Marks the blocks whose poles are all strictly inside the stability boundary."""
        return self.poles.growth < 0

    @cached_property
    def schur(self) -> Triangular:
        """The Schur forms round `poles`, in real arithmetic unless some block is delicate."""
        if not self.delicate.any():
            return self.floats
        floats = self.floats.in_complex()
        forms = [
            self._form_round(i, floats.poles[i]) if self.delicate[i] else floats[i : i + 1]
            for i in progress(range(len(self)), "Schur forms")
        ]
        return Triangular.join(forms)

    def _form_round(self, index: int, floats: Poles) -> Triangular:
        return form_round(self.poles[index], self.exact_A(index), floats, self.scales[index])

    @cached_property
    def creeping(self) -> Array:
        """Marks the blocks that are sampled so fast that A is nearly the identity."""
        return (abs(self.A - np.eye(self.order)).max(axis=(1, 2)) < 1e-2) & (not self.continuous)

    @cached_property
    def state_schur(self) -> Triangular:
        """The Schur forms for a norm of the state, in its own coordinates."""
        forms = self._mildly_graded()
        if self.order > time_scales.MAX_ORDER or not (swamped := time_scales.swamped(forms)):
            return forms
        each = [forms.in_complex()[i : i + 1] for i in range(len(self))]
        for i in progress(swamped, "Schur forms"):
            each[i] = time_scales.apart(self.exact_A(i), self.exact_poles(i), each[i].units[:, 0])
        return Triangular.join(each)

    def may_be_swamped(self, depth: float) -> bool:
        """Return whether `state_schur` may fail to follow the norms of the powers down to there."""
        return False

    def _mildly_graded(self) -> Triangular:
        """Return the Schur forms in units that span no more than the powers of A do.

        Balancing grades a delay line that a small step closes, or that fast poles weigh. Undoing
        that would magnify the rounding by the whole grade, which the powers of A never reach.
        """
        if self.continuous or self.units is not None:
            return self.schur
        units = grading.for_powers(self.A, self._as_graded.grades)
        if not units:
            return self.schur
        each = (self[np.array([i])] for i in progress(range(len(self)), "Schur forms"))
        forms = [(x.in_units(units[i]) if i in units else x).schur for i, x in enumerate(each)]
        return forms[0] if len(forms) == 1 else Triangular.join([f.in_complex() for f in forms])

    @property
    def _as_graded(self) -> Triangular:
        return self.floats

    def in_units(self, units: Array) -> Self:
        """Return the same block, whose Schur form is taken in these units."""
        other = self[np.arange(len(self))]
        other.units = units
        return other

    # Responses

    @property
    def folded(self) -> "Blocks":
        """Blocks whose responses have the same Frobenius norms, and perhaps fewer outputs."""
        return self

    @property
    def is_as_stored(self) -> bool:
        """Whether products with A itself are as good as those with its Schur form."""
        return False

    @property
    def excess(self) -> float:
        """How many times the resolvent exceeds that of a normal A, if a Schur form is rounded."""
        return 1.0

    @property
    def amplitudes(self) -> tuple[float, float]:
        """Roughly the H2 and the H∞ norm if nothing cancelled; 0 if no Schur form is rounded."""
        return 0.0, 0.0

    @property
    def may_cancel(self) -> bool:
        """Whether there is so much rounding that any `cancellation` matters."""
        return bool(self.sensitivity.max() > TRUSTED / 10)

    @cached_property
    def cancellation(self) -> float:
        """How many times their coordinates magnify the rounding of the responses, if it matters."""
        if not self.may_cancel:
            return 1.0
        return input_normal.cancellation(self.floats.in_complex(), self.B, self.C)

    @property
    def is_crowded(self) -> bool:
        """Whether so much cancels that they are worth realizing anew, and they are small enough."""
        return 2 < self.order <= MOST_CROWDED and self.cancellation > input_normal.CANCELS

    @property
    def is_lost(self) -> bool:
        """Whether rounding decides the Schur form in the present units."""
        return False

    @property
    def placed(self) -> "Blocks":
        """The same systems, in the units that tell best whether they are stable."""
        return self

    @property
    def floor(self) -> float:
        """How far CAᵏB may be off before it has grown, if the units only suit its peak."""
        return 0.0 if self.units is None else 8 * EPS * math.sqrt(self.order) * self._size

    @cached_property
    def _size(self) -> float:
        sides = self.C @ self.floats.basis, self.floats.inverse @ self.B
        return math.prod(float(abs(side).max(initial=0)) for side in sides)

    def graded(self, left: Array, right: Array) -> "Blocks":
        """Return the same systems, with Schur forms that keep the digits of left·Aᵏ·right."""
        return self

    def reordered(self) -> "Blocks":
        """Return the same systems, such that any rounding of their Schur forms falls otherwise."""
        return self

    def responses(self) -> Powers:
        """Return the sequences CAᵏB."""
        return Powers(self.schur, self.C, self.B)

    def covariance(self, time: float = math.inf, each: bool = False) -> Array:
        """Return Σ CAᵏB·(CAᵏB)ᴴ over k < `time`, or its integral.

        Its trace is sound, and with `each` so is every entry of its diagonal.
        """
        powers = self.responses()
        found = powers.covariance(time)
        if each and powers.watch:
            powers.watch.confirm_each(powers, time, found[0])
        return found

    @cached_property
    def gain(self) -> Function:
        """The largest singular value of each stable block against the frequency ν."""
        gain = one_by_one(self._transfer)
        if len(self) > self.order and self.schur.error is None:
            gain = side_by_side(self.schur.in_complex(), self.B, self.C, self.D)
        return gain if self.is_real else both_ways(gain)

    def survey(self, grid: Array) -> Array:
        """Return the gain of each block on its row of ν, or a bound where it is far from a peak."""
        return self.gain(np.arange(len(self)), grid)

    def _transfer(self, index: int) -> Transfer:
        parts = self.B[index], self.C[index], self.D[index]
        return SchurTransfer(self.schur.in_complex()[index : index + 1], *parts)

    def frequency_response(self, nu: Array) -> Array:
        """Return the transfer function of stable blocks; the axes are (block, ν, output, input)."""
        return frequency.response(self.schur.in_complex(), self.B, self.C, self.D, nu)

    def crossings(self, index: int, level: float) -> Array:
        """Return every ν at which one stable block may have the gain `level`, above its ‖D‖."""
        nu = self._crossings(slice(index, index + 1), np.array([level]))
        return np.unique(nu[nu >= 0])

    def _crossings(self, which: Array | slice, levels: Array) -> Array:
        parts = self.schur[which], self.B[which], self.C[which], self.D[which]
        return frequency.crossings(*parts, levels)

    def may_cross(self, which: Array, levels: Array) -> Array:
        """Return these blocks, but for any that are quickly shown to have no `crossings`."""
        return which

    # What the toolbox can be trusted with; see `handover`

    @property
    def trusted(self) -> Array:
        """Marks the blocks that a toolbox routine, given them as they are, gets to `tolerance`."""
        return (self.sensitivity <= self.tolerance) & self.is_real & (self.order > 0)

    def images(self, feedthrough: bool) -> "tuple[Blocks, Array, Array] | None":
        """Return the blocks, gains and speeds of a `Conditioned`, if they can be had exactly."""
        return None

    def confirms(self, gramian: Array, variance: float) -> bool:
        """Return whether the Gramian of a trusted, conditioned block gave the right variance."""
        return True

    def suits(self, conditioned: "Blocks", feedthrough: bool) -> Array:
        """Mark the blocks on whose conditioned form a toolbox norm can be trusted."""
        return conditioned.sensitivity <= self.tolerance
