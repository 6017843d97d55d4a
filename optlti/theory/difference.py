"""Linear difference equations of any order, scalar or matrix, and the peaks of their solutions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.settling import settling_time
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics import exact
from optlti.numerics.powers import Powers
from optlti.numerics.transient import Transient
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_in_time
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.problems.entries import MatrixLike
from optlti.systems.blocks import Blocks
from optlti.systems.plain import control_name, display_name
from optlti.systems.stored import whole_block
from optlti.theory.coefficients import from_roots, from_values
from optlti.theory.solutions import cascade, iterate, worst_unit_start

MAX_STEPS = 10_000_000

#: Where floats can't be trusted, a peak is found by iteration if it takes this many products.
_SCAN = 10_000_000

#: The coefficients A₁ … Aₙ as a user gives them.
Terms: TypeAlias = Iterable[MatrixLike | Fraction]


@dataclass(frozen=True, eq=False)
class Peak:
    """The largest ‖x_k‖ of one solution.

    Attributes
    ----------
    peak : Value
        Its size, which ``float()`` gives too.
    step : int
        A k at which it is reached, counted from x₁.
    start : ndarray
        The initial values x₁ … xₙ.
    """

    peak: Value
    step: int
    start: Array = field(repr=False)

    def __float__(self) -> float:
        return float(self.peak)


class DifferenceEquation(ct.StateSpace):
    """x_{k+1} = A₁x_k + … + Aₙx_{k−n+1} + w_k, with the last n values as its state, oldest first.

    Steps count from 1: the initial values are x₁ … xₙ. Unless they are given,
    all are zero but xₙ, which is all ones.

    Attributes
    ----------
    coefficients : ndarray
        A₁ … Aₙ, of shape (order, size, size).
    order, size : int
        The number n of terms, and the length of each x.

    Methods
    -------
    trajectory, plot
        One solution.
    peak, worst_start
        The peak of one solution, and the highest of all.
    """

    def __init__(self, coefficients: Array, name: str) -> None:
        self._given, self.coefficients = coefficients, coefficients.astype(float)
        self.order, self.size, _ = coefficients.shape
        m, n = self.size, self.order * self.size
        S = np.eye(n + m, k=m)
        S[n:, n - m : n] = np.eye(m)
        self._row = np.concatenate(coefficients[::-1], axis=1)
        S[n - m : n, :n] = self._row
        parts = S[:n, :n], S[:n, n:], S[n:, :n], S[n:, n:]
        super().__init__(*parts, True, name=control_name(name), remove_useless_states=False)
        if coefficients.dtype == object:
            self._exact_matrix = exact.rationals(S)
            self._exact_matrix[n - m : n, :n] = self._row

    def __reduce__(self) -> tuple[Any, ...]:
        return DifferenceEquation, (self._given, self.name)

    def _start(self, start: Any) -> Array:
        """Return the initial values, a row each."""
        shape = self.order, self.size
        if start is None:
            return np.outer(np.eye(self.order)[-1], np.ones(self.size))
        values = checks.real_array("start", start)
        if values.size != self.nstates or (values.shape != shape and values.squeeze().ndim > 1):
            raise ValueError(
                f"start has shape {values.shape}; give {self.order} initial values of length "
                f"{self.size}, oldest first."
            )
        return values.reshape(shape)

    def _shaped(self, rows: Array) -> Array:
        return rows[:, 0] if self.size == 1 else rows

    @documented
    def trajectory(self, start: ArrayLike | None = None, steps: int | None = None) -> Array:
        """Return one solution.

        The recurrence runs in extended precision, as repeated roots magnify every rounding.

        Parameters
        ----------
        {initial_values}
        steps : int, optional
            The last k; by default, when the solution has died out.

        Returns
        -------
        ndarray
            With x_k at index k − 1, as a row if it is a vector.
        """
        if steps is None:
            if (settled := settling_time(self)) > MAX_STEPS // self.size - self.order:
                raise ValueError(f"The equation takes {settled:.3g} steps to settle; give `steps`.")
            steps = int(settled) + self.order
        steps = checks.whole("steps", steps, 1, MAX_STEPS // self.size)
        return self._shaped(iterate(self._row, self._start(start), steps))

    def _stable_block(self) -> Blocks:
        block = whole_block(self)
        if not block.stable:
            raise ValueError(
                "The equation has a root on or outside the unit circle, so its solutions need "
                "not have a peak. `trajectory(start, steps)` follows one for a given time."
            )
        return block

    def solutions(self, states: Array) -> Powers:
        """Return x_{k+1} as a sequence in k, from the initial states that are these columns."""
        block, oldest = self._stable_block(), np.eye(self.size, self.nstates)
        return cascade(self._row, states) or Powers(block.state_schur, oldest, states)

    @documented
    def peak(self, start: ArrayLike | None = None) -> Peak:
        """Return max ‖x_k‖ over all k, for one solution of a stable equation.

        Parameters
        ----------
        {initial_values}

        Returns
        -------
        Peak
        """
        rows = self._start(start)
        if not self._stable_block().trusted:
            # From here on, no ‖x_k‖ exceeds the largest initial value.
            horizon = settling_time(self, 0.5 / math.sqrt(self.order)) + self.order
            if horizon * (20 + self._row.size) <= _SCAN:
                norms = np.hypot.reduce(abs(iterate(self._row, rows, int(horizon))), axis=1)
                return Peak(Value(norms.max()), int(norms.argmax()) + 1, self._shaped(rows))
        (peak,), (ticks,) = Transient(self.solutions(rows.reshape(-1, 1))).peak()
        return Peak(Value(peak), int(ticks) + 1, self._shaped(rows))

    def worst_start(self) -> Peak:
        """Return the highest peak over all initial values with ‖xᵢ‖ ≤ 1, and those values.

        With x_k = Σ Gᵢxᵢ, no peak exceeds the largest Σ‖Gᵢ‖. A scalar equation attains that, with
        signs for its initial values. A matrix one that does not gives a lower bound, so marked.
        For initial values with Σ‖xᵢ‖² ≤ 1, use ``hump(equation, start="any")``.

        Returns
        -------
        Peak
        """
        start, ceiling = worst_unit_start(self.solutions(np.eye(self.nstates)))
        found = self.peak(start)
        kind = "exact" if math.isclose(found.peak, ceiling, rel_tol=1e-9) else "lower bound"
        return Peak(Value(found.peak, kind), found.step, found.start)

    @documented
    def plot(
        self,
        start: ArrayLike | None = None,
        steps: int | None = None,
        *,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Style],
    ) -> ct.ControlPlot:
        """Draw the `trajectory`, or its norm for a matrix equation, with the peak marked.

        Parameters
        ----------
        {initial_values}
        steps : int, optional
            The last k; by default, when the solution has died out.
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        hump_plot : The worst case over all initial values.

        Examples
        --------
        >>> plot = ol.difference_equation(roots=[0.8] * 5).plot(marker=".")
        """
        canvas = Canvas(ax, label, [display_name(self)], style)
        x = self.trajectory(start, steps)
        y = x if self.size == 1 else np.hypot.reduce(x, axis=1)
        k, top = np.arange(1, len(y) + 1), int(abs(y).argmax())
        (name,) = canvas.labels
        curve = Curve(k, y, name, dots=True, mark=(top + 1, y[top]))
        return draw_in_time(
            [curve], canvas, "step $k$", "$x_k$" if self.size == 1 else r"$\|x_k\|$"
        )


@documented
def difference_equation(
    coefficients: Terms | None = None,
    *,
    roots: Iterable[complex | Fraction] | None = None,
    name: str | None = None,
) -> DifferenceEquation:
    """Return x_{k+1} = A₁x_k + A₂x_{k−1} + … + Aₙx_{k−n+1} + w_k as a discrete-time system.

    Parameters
    ----------
    coefficients : sequence of numbers or of square matrices
        A₁ … Aₙ. Among matrices, a number stands for that multiple of the identity. A
        `fractions.Fraction` is kept exact.
    roots : sequence of numbers, optional
        In place of coefficients, the roots of sⁿ − a₁sⁿ⁻¹ − … − aₙ. They are multiplied out
        exactly, where rounded coefficients would scatter a root of order 12 by about 0.1.
    {name}

    Returns
    -------
    DifferenceEquation
        A `control.StateSpace`, with `.trajectory()`, `.peak()`, `.worst_start()` and `.plot()`.

    See Also
    --------
    theory.unavoidable_peak : A peak that its roots guarantee.

    References
    ----------
    {polyak}

    Examples
    --------
    >>> ol.difference_equation([1, 1]).trajectory([1, 1], steps=7)
    array([ 1.,  1.,  2.,  3.,  5.,  8., 13.])
    >>> worst = ol.difference_equation(roots=[0.7] * 3).worst_start()
    >>> round(worst.peak, 4), worst.step, worst.start
    (8.8825, 8, array([ 1., -1.,  1.]))
    """
    if (coefficients is None) == (roots is None):
        raise ValueError("Give either the coefficients or `roots=`, and not both.")
    terms = from_values(coefficients) if roots is None else from_roots(roots)
    return DifferenceEquation(terms, name or "difference equation")
