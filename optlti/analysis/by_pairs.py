"""The route for any noise and output, on a problem that has a good basis of eigenvectors.

With K(λ, μ) = Σ h_k(λ)·h_k(μ)ᴴ, the covariance is CV·(K ∘ V⁻¹BBᵀV⁻ᴴ)·VᴴCᵀ. A side that is a
function of the problem's matrix only weighs each mode, and then K's diagonal is enough.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from optlti.analysis.by_modes import ByModes
from optlti.analysis.by_realization import ByRealization
from optlti.analysis.reduction import Quantity, Route, View, engine_of
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.figures import Figures
from optlti.core.value import Value
from optlti.numerics import frequency, grading, pairs
from optlti.numerics.crests import alone, survey, zoom
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import EPS
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.sparse_gain import SparseSystem
from optlti.problems.side import Side
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.modes import Modes
from optlti.spectra.search import Maximum
from optlti.systems.blocks import Blocks
from optlti.systems.sparse_realization import sparse_transfer
from optlti.systems.system import System
from optlti.systems.whole import MAX_STATES, graded_whole

#: Up to this many states a peak gain is proved, by a Hamiltonian matrix of twice the size.
PROVED_STATES = 1000

#: A figure is exact while rounding, in what cancels between the modes, is below this share of it.
_ACCURATE = 1e-9


class ByPairs(ByModes):
    """The transfer function of an optlti system, between its own inputs and outputs."""

    def __init__(self, system: System, view: View, engine: str) -> None:
        self._noise, self._output = sides = system.wiring.normal
        super().__init__(system, view, engine, sides)
        #: The sides that mix the modes.
        self._general = [side for side in sides if side.power is None]
        self.only_rounds = len(self._general) > 1

    def unless_faint(self) -> Route:
        """Return this route, or the realization if that keeps what cancels between the modes."""
        if len(self._general) < 2:
            return self
        if "graded" not in (known := self._system.results):  # one block serves every engine
            known["graded"] = self._graded()
        if (block := known["graded"]) is None:
            return self
        return ByRealization(self._system, "transfer", self._engine, block=block)

    def _graded(self) -> Blocks | None:
        states = self.order * self.spectrum.size
        if self._system.problem.is_network or not (2 < states <= MAX_STATES and self.stable):
            return None
        modes = self._every_mode
        h = modes.frequency_response(grading.frequencies(modes.poles.half_plane()[0]))
        right, left = (grading.mixed(side.coordinates[1]) for side in self._general)
        size = abs(h).max() * np.linalg.norm(left) * np.linalg.norm(right)
        if not 0 < abs(np.tensordot(left.conj() * right, h, 1)).max() < grading.FAINT * size:
            return None
        return graded_whole(self._weighed_by().form, self._system.wiring)

    def _weighed_by(self, *sides: Side) -> ByModes:
        return ByModes(self._system, "transfer", self._engine, sides)

    @cached_property
    def _whole(self) -> ByRealization:
        return ByRealization(self._system, "transfer", self._engine, self._sparse or self._gains)

    @cached_property
    def _sparse(self) -> SparseSystem | None:
        if len(self._general) < 2 or not self.stable:
            return None
        return sparse_transfer(self.form, self._system.wiring, self._every_mode)

    @cached_property
    def _share(self) -> float | None:
        """The weight that the one general side gives every mode, if that is the same."""
        if len(self._general) != 1 or (selection := self._general[0].selection) is None:
            return None
        return self._general[0].problem.share(*selection)

    @cached_property
    def _every_mode(self) -> Blocks:
        return self.form.blocks((self._general or [self._noise])[0].coordinates[0])

    def _check_size(self, width: int) -> None:
        entries = 4 * (self.spectrum.size * width) ** 2
        remedy = "`simulate` estimates the variance on up to millions of nodes."
        if self._system.problem.is_normal:
            remedy = f"Shape only the noise, or only the output. {remedy}"
        checks.fits("The sums over pairs of modes", entries, remedy)

    @property
    def _mixing(self) -> Mixing:
        return self._system.wiring.mixing

    def _cross(self, quantity: Quantity) -> Array:
        """Return K for modes that no side has weighed."""
        assert quantity.cross is not None
        self._check_size(self.form.loop.outputs)
        bare = self._weighed_by().form
        shared = bare is self.form and len(self._general) > 0
        return quantity.cross(
            self._every_mode if shared else bare.blocks(self._noise.coordinates[0])
        )

    def terms(self) -> tuple[Modes, bool, Array]:
        if len(self._general) > 1:
            return self._whole.terms()
        if not self._general or self._share is not None:
            modes, whole, ones = super().terms()
            return modes, whole, ones if self._share is None else ones * self._share
        (every, along), modes = self._general[0].coordinates, self.spectrum.modes()
        listed, wanted = (np.c_[x.values.real, x.values.imag] for x in (modes, every))
        owner = KDTree(listed).query(wanted)[1]
        return (
            modes,
            True,
            np.bincount(owner, (abs(along) ** 2).sum(axis=1), len(modes)) / modes.weights,
        )

    def sum(self, quantity: Quantity) -> Value:
        if not self._general or self._share is not None:
            J, share = super().sum(quantity), 1.0 if self._share is None else self._share
            return Value(J * share, J.kind, J.error * share, J.eigenvalue, J.engine)
        if len(self._general) == 1:
            parts = self.seen(quantity, self._general[0], True)
            return Value(math.fsum(parts), engine=parts.engine)
        if quantity.cross is None:
            return self._whole.sum(quantity)
        K = np.einsum("iaja->ij", self._cross(quantity))
        total = float((K * self._mixing.gram).sum().real)
        if error := self._error(K, self._mixing, total):
            return Value(max(total, 0), "estimate", error, engine="modal")
        # `_whole` would try a sparse factorization, which a sum over pairs has no use for.
        toolbox = ByRealization(self._system, "transfer", self._engine).toolbox
        if toolbox and math.isclose(same := self._whole.sum(quantity), total, rel_tol=1e-12):
            return same
        return Value(total, engine="modal")

    def _error(self, K: Array, mixing: Mixing, total: float) -> float:
        """Return how far rounding may have moved a sum over pairs, or 0 if that does not matter."""
        terms = abs(K * mixing.gram)
        size = np.linalg.norm(mixing.left) * np.linalg.norm(mixing.right)
        # An eigenvector is good to ε in every entry, however small that is.
        blur = 4 * EPS * size * math.sqrt(abs(K.diagonal()).mean())
        error = (2 * math.sqrt(abs(total)) + blur) * blur * terms.any()
        # It also turns toward a neighbour's, however little the two modes are correlated.
        own = np.sqrt(terms.diagonal())
        error += EPS * (terms + np.outer(own, own) * self._detuning()).sum()
        return 8 * error if error > _ACCURATE * total else 0.0

    def _each(self, values: Array, K: Array, mixing: Mixing) -> Figures:
        """Return sums that each take one column of `mixing.left`, with the error of the worst."""
        worst = Mixing(abs(mixing.left).max(axis=1, keepdims=True), mixing.right)
        return Figures.of(values, "modal", self._error(K, worst, abs(values).max()))

    def _detuning(self) -> Array | float:
        """Return how far each pair magnifies the rounding of its eigenvalues, if they ring."""
        poles = self._every_mode.poles.half_plane()[0]
        sharpness = abs(poles.imag / poles.real)
        if sharpness.max() < 1e4:
            return 0.0
        sharpest = np.take_along_axis(poles, sharpness.argmax(axis=1)[:, None], axis=1)
        damping, frequency = sharpest.real, abs(sharpest.imag)
        found = frequency / np.hypot(damping + damping.T, frequency - frequency.T)
        if (similar := self._system.problem.similarity) is not None:  # its eigenvalues are coarser
            right, left = dense(similar.basis).T, dense(similar.inverse)
            found *= 4 * (np.linalg.norm(right, axis=1) * np.linalg.norm(left, axis=1)).max()
        return found * (sharpest != sharpest.T)

    def sum_curves(self, quantity: Quantity) -> tuple[Array, Array | None, str]:
        if not self._general or self._share is not None:
            (curve, error, engine), share = super().sum_curves(quantity), self._share
            share = 1.0 if share is None else share
            return curve * share, None if error is None else error * share, engine
        if len(self._general) == 1:
            modes, along = self._general[0].coordinates
            modes = replace(modes, weights=(abs(along) ** 2).sum(axis=1))
            return self._through(modes[modes.weights > 0], quantity.size).sum_curves(quantity)
        if quantity.mixed is None or self._engine == "control":
            return self._whole.sum_curves(quantity)
        self._check_size(self.order)
        curve = quantity.mixed(self._every_mode, self._mixing)
        return np.where(np.isnan(curve), np.inf, curve), None, "modal"

    def matrix(self, quantity: Quantity, diagonal: bool) -> Figures:
        if self._noise.power is not None and self.form.loop.outputs == 1:
            return self._weighed_by(self._noise).seen(quantity, self._output, diagonal)
        if self._noise.power is not None and diagonal:
            each = map(quantity.of_output, range(self.form.loop.outputs))
            parts = [self._weighed_by(self._noise).seen(one, self._output, True) for one in each]
            engine = engine_of([part.engine == "control" for part in parts])
            return Figures.of(np.column_stack(parts).ravel(), engine)
        if quantity.cross is None or self._engine == "control":
            return self._whole.matrix(quantity, diagonal)
        K, (left, right) = self._cross(quantity), (self._mixing.left, self._mixing.right)
        half = np.tensordot(left.conj(), K * pairs.outer(right)[:, None, :, None], (0, 0))
        sizes = abs(K).max(axis=(1, 3))
        if diagonal:
            found = np.einsum("kaja,jk->ka", half, left).real.ravel().clip(0)
            return self._each(found, sizes, self._mixing)
        checks.fits("The covariance", self._system.noutputs**2, "Ask for its diagonal.")
        Y = np.tensordot(half, left, (2, 0)).real.swapaxes(2, 3).reshape(self._system.noutputs, -1)
        return self._each((Y + Y.T) / 2, sizes, self._mixing)

    def sources(self, quantity: Quantity) -> Figures:
        if self._output.power is not None:
            return self._weighed_by(self._output).seen(quantity, self._noise, True)
        if self._engine == "control":
            return self._whole.sources(quantity)
        K = np.einsum("iaja->ij", self._cross(quantity))
        left, right = self._mixing.left, self._mixing.right
        shares = (right * (K * pairs.outer(left).conj() @ right.conj())).real.sum(axis=0)
        return self._each(shares.clip(0), K, Mixing(right, left))

    def entries(self, of: Callable[[Array], Quantity], pairs: Array) -> tuple[Array, float, str]:
        return self._weighed_by().entries(of, pairs)

    def maximum(self, quantity: Quantity) -> Maximum:
        """Return the peak gain, which is the one maximum that the transfer function has."""
        if not self._general:
            return super().maximum(quantity)
        if not self._gains(np.array([1 / math.e, math.pi]), 0.0).any():  # no mode joins the sides
            return Maximum(0.0, 0.0)
        if self._whole.order <= PROVED_STATES:
            found = self._whole.maximum(quantity)
        else:
            poles = self._every_mode.poles.half_plane()[0].ravel()
            grid = frequency.dense_grid(poles, 60, 5)
            grid = np.r_[grid[0] / frequency.FAR, grid][None]
            (peak,), nu = zoom(alone(self._gains), grid, values=survey(self._gains, grid))
            nu = frequency.with_true_ends(nu, grid)
            found = Maximum(peak, frequency.radians(nu, self.continuous).item(), kind="lower bound")
        there = min(found.detail if self.continuous else math.tan(found.detail / 2), 1e150)
        largest = abs(self._every_mode.frequency_response(np.array([there]))).max()
        blur = 4 * EPS * largest * math.prod(abs(x).sum(axis=1).max() for x in self._compressed)
        if len(self._general) > 1 and 0 < _ACCURATE * found.value < blur:
            return replace(found, kind="estimate", within=8 * blur * math.sqrt(self.spectrum.size))
        return found

    @property
    def is_wide(self) -> bool:
        return min((x.shape[1] for x in self._compressed), default=0) >= pairs.WIDE

    def gains(self, batches: list[Blocks], whole: bool, nu: Array) -> Array:
        return self._gains(nu) if self._general else super().gains(batches, whole, nu)

    @cached_property
    def _compressed(self) -> list[Array]:
        """The coordinates of each general side, with no more columns than there are modes."""
        found = (side.coordinates[1] for side in self._general)
        return [
            np.asarray(np.linalg.qr(x.T, mode="r")).T if x.shape[1] > len(x) else x for x in found
        ]

    def _gains(self, nu: Array, level: float | None = None) -> Array:
        if self._sparse:
            return self._sparse.gains(nu, level)
        blocks, sides, found = self._every_mode, self._compressed, []
        for run in np.array_split(nu, min(len(nu), 1 + len(nu) * blocks.B.size // WORKSPACE)):
            h = blocks.frequency_response(run)
            if len(sides) == 2:
                found.append(pairs.gains(sides[1], h, sides[0], level))
            else:  # the norm is that of the adjoint, in which the output is the noise
                h = h if self._noise.power is None else h.conj().mT
                found.append(pairs.gains(None, h, sides[0], level))
        return np.concatenate(found)
