"""An algorithm in coordinates where its inequality is well scaled, whatever m and L are."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from optlti.algorithms.algorithm import Algorithm
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import BallMatrix, Exact, ExactMatrix


@dataclass(frozen=True, eq=False)
class Normalized:
    """An algorithm driven by h = ∇φ(y), where f = m‖y‖²/2 + (L − m)φ: φ is convex and 1-smooth.

    Attributes
    ----------
    matrix : ndarray
        The exact map from (state, h, noise) to (next state, query, output).
    error_input : ndarray
        The column that an error in ∇f, counted in units of L, would add to `matrix`.
    basis, axes : ndarray
        The state is `basis` times that of the algorithm, which is `axes` times the state.
    noise_unit : Exact
        The algorithm's noise is this times the noise here.
    """

    matrix: Array
    error_input: Array
    basis: Array
    axes: Array
    noise_unit: Exact
    m: Exact
    L: Exact

    @classmethod
    def of(cls, algorithm: Algorithm, m: float, L: float, gap: float) -> Self:
        """Normalize an algorithm whose mode at m decays at least as fast as (1 − gap)ᵏ."""
        n, low, high = algorithm.order, exact.rational(m), exact.rational(L)
        matrix = algorithm.matrix + np.multiply.outer(
            algorithm.matrix[:, n], algorithm.matrix[n] * low
        )
        inputs, query = matrix[:n, n:].astype(float), matrix[n, :n].astype(float)
        axes = exact.rationals(_axes(matrix[:n, :n], inputs, query, gap, L / m))
        basis = np.array(ExactMatrix(axes.tolist()).inv().tolist())
        matrix[:n] = basis @ matrix[:n]
        matrix[:, :n] = matrix[:, :n] @ axes
        error_input = matrix[:, n] * high
        matrix[:, n] *= high - low
        noise_unit = exact.rational(1 / (_norms(matrix[:, -1].astype(float)) or 1))
        matrix[:, -1] *= noise_unit
        return cls(matrix, error_input, basis, axes, noise_unit, low, high)

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.basis)

    def counted_in(self, unit: Exact) -> Self:
        """Return the same with its state divided by `unit`."""
        n, matrix, error_input = self.order, self.matrix.copy(), self.error_input.copy()
        matrix[:n, n:] /= unit
        matrix[n:, :n] *= unit
        error_input[:n] /= unit
        basis, axes = self.basis / unit, self.axes * unit
        return replace(self, matrix=matrix, error_input=error_input, basis=basis, axes=axes)


def _axes(A: Array, inputs: Array, query: Array, gap: float, kappa: float) -> Array:
    """Return the axes of the ellipsoid that the state fills when the inputs are white noise.

    They are scaled so that the query reaches √κ. For a momentum method the ellipsoid is then
    about ‖x‖²/κ + ‖x − x₋‖² ≤ 1, the shape of its Lyapunov function.
    """
    powers = _repeated_squares(A, math.ceil(math.log2(len(A) / gap)) + 1)
    # Every state is driven faintly too, in case no input reaches it. Weighing each drive by its
    # effect on the query takes out all units.
    drives = np.vstack([inputs.T, np.eye(len(A))])
    effects = _norms(_energy(query[None], powers) @ drives.T)
    for drive, effect in zip(drives, effects, strict=True):
        drive /= effect or _norms(drive) or 1
    drives[2:] *= 1e-9
    R = _energy(drives, [power.T for power in powers])
    return R.T * math.sqrt(kappa) / (_norms(R @ query) or 1)


def _norms(columns: Array) -> Array:
    return np.hypot.reduce(abs(columns), axis=0)


def _repeated_squares(A: Array, count: int) -> list[Array]:
    """Return A, A², A⁴, …, squared in many digits since a double pole would amplify rounding."""
    powers = []
    with exact.precision():
        power = BallMatrix(ExactMatrix(A.tolist()))
        for _ in range(count):
            powers.append(np.array(power.tolist(), dtype=float))
            power = (power * power).mid()
    return powers


def _energy(C: Array, powers: list[Array]) -> Array:
    """Return a triangular R with RᵀR = Σ (CAᵏ)ᵀCAᵏ."""
    for power in powers:
        C = np.linalg.qr(np.vstack([C, C @ power])).R
    return C
