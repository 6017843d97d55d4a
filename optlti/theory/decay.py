"""The bound ‖Aᵏ‖ ≤ C·rᵏ from a quadratic Lyapunov function, and the trade-off of C against r."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.hump import hump
from optlti.analysis.rate import slowest, slowest_pole
from optlti.analysis.route import route
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.numerics.poles import EPS
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_curves
from optlti.plots.envelope import draw_envelope
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.systems.plain import LTI, Model, as_lti, display_name, exact_system
from optlti.systems.system import System
from optlti.theory.lyapunov import Optimizer, TooClose
from optlti.theory.proofs import best

#: The trade-off curve starts at this share of the way from the system's rate to 1.
_NEAREST = 0.02

#: Its points, and how many they are if each takes a long search: past this order, or for each mode.
_POINTS, _FEWER, _SMALL = 24, 8, 12


class Envelope:
    """The bound ‖Aᵏ‖₂ ≤ constant·rateᵏ for every k ≥ 0, with the function V(ψ) = ψᵀPψ behind it.

    Attributes
    ----------
    constant, rate : float
        The C and the r of the bound.
    P : ndarray
        The matrix of V in the coordinates of A: AᵀPA ⪯ r²P and I ⪯ P ⪯ C²I.
    hump_bound : float
        The best such bound on the hump max ‖Aᵏ‖, which is C at r = 1.
    """

    engine = "modal"

    def __init__(self, system: Model, rate: float) -> None:
        self._source, self.rate, self.name = system, rate, display_name(system)
        self._parts = route(system, "modal", "state", whole=True)
        if not self._parts.order:
            raise ValueError("A static gain has no states, and so no transient.")
        # A is that of the mean, so a minibatch counts only if it makes the system diverge.
        self._slowest = (slowest_pole if self._parts.stable else slowest)(system).value
        self._growth = self._checked(rate)
        self._weights: dict[bytes, Array] = {}
        self.constant, self._proof = best(
            system, self._parts, Optimizer(self._growth, self._weights)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._source, System):
            return Envelope, (self._source, self.rate)
        ((block,), _), name = self._parts.sample(1), self._source.name
        return _of_matrix, (block.matrices[0], block.order, self._source.dt, name, self.rate)

    def __repr__(self) -> str:
        norm, k = ("‖exp(tA)‖", "t") if self._parts.continuous else ("‖A^k‖", "k")
        return f"<envelope {norm} ≤ {_up(self.constant, 7)} · {_up(self.rate, 15)}^{k}>"

    def _checked(self, rate: float) -> float:
        """Return log(rate), where a rate within rounding of the system's is taken to be that."""
        growth = math.log(rate)
        if growth < self._slowest - 2 * EPS * max(1, abs(growth)) or growth == 0 <= self._slowest:
            raise ValueError(
                f"rate={rate:.15g} is not above the system's own rate, "
                f"{math.exp(min(self._slowest, 709)):.15g}; give a larger one."
            )
        return max(growth, self._slowest)

    def bound(self, k: ArrayLike) -> float | Array:
        """Return constant·rateᵏ.

        Parameters
        ----------
        k : float or array_like
            The steps, or times.

        Returns
        -------
        float or ndarray
            Of the shape of `k`.
        """
        return self.constant * np.exp(self._growth * checks.real_array("k", k))

    @cached_property
    def P(self) -> Array:
        """The matrix of V in the coordinates of A: AᵀPA ⪯ r²P and I ⪯ P ⪯ C²I."""
        return self._proof.matrix()

    def mode(self, lam: float) -> Array:
        """Return P for one mode of an optlti system.

        Parameters
        ----------
        lam : float
            The mode's λ.

        Returns
        -------
        ndarray
            In the coordinates of ``system.mode(lam)``.
        """
        if not isinstance(self._source, System):
            raise TypeError("A plain system has no modes; its Lyapunov matrix is `.P`.")
        return envelope(self._source.mode(lam), self.rate).P

    def tradeoff(self, rates: ArrayLike | None = None) -> tuple[Array, Array]:
        """Return the constant C against the rate r.

        Parameters
        ----------
        rates : array_like, optional
            By default up to 1 from just above the system's own rate, or from as near to that as
            a C can be had. Those start from each other's P, so a C may differ from that of
            `envelope` by a few percent.

        Returns
        -------
        rates, constants : ndarray
        """
        if rates is None:
            growths, constants = self._tradeoff
            return np.exp(growths), constants.copy()
        rates = checks.real_array("rates", rates).ravel()
        chosen = [self._checked(checks.positive("rate", r)) for r in rates]
        return rates, np.array([self._constant(growth) for growth in progress(chosen, "rates")])

    @cached_property
    def _tradeoff(self) -> tuple[Array, Array]:
        self._checked(1.0)
        small = 2 if isinstance(self._source, System) else _SMALL
        shares = np.geomspace(1, _NEAREST, _POINTS if self._parts.order <= small else _FEWER)
        growths, constants = self._curve(shares)
        if 2 * len(constants) <= len(shares):  # the C of a long chain is soon lost in rounding
            return self._curve(np.geomspace(1, shares[len(constants)], len(shares)))
        return growths, constants

    def _curve(self, shares: Array) -> tuple[Array, Array]:
        """Return ascending log r and C, at as many of the falling shares as have a C."""
        growths = self._slowest * (1 - shares)
        if not self._parts.continuous:
            growths = np.log1p(math.expm1(self._slowest) * (1 - shares))
        nearby = dict(self._weights) if self.rate == 1 else {}
        constants = [self.constant if self.rate == 1 else self._constant(0.0, nearby)]
        with suppress(TooClose):
            for growth in progress(growths[1:].tolist(), "rates"):
                constants.append(self._constant(growth, nearby))
        return growths[: len(constants)][::-1], np.array(constants[::-1])

    def _constant(self, growth: float, nearby: dict[bytes, Array] | None = None) -> float:
        return best(self._source, self._parts, Optimizer(growth, nearby))[0]

    @cached_property
    def hump_bound(self) -> float:
        """The best such bound on the hump max ‖Aᵏ‖, which is C at r = 1."""
        return self.constant if self.rate == 1 else float(self.tradeoff([1.0])[1][0])

    def best_bound(self, k: ArrayLike) -> float | Array:
        """Return the least C(r)·rᵏ over this rate and those of the trade-off curve.

        Parameters
        ----------
        k : float or array_like
            The steps, or times.

        Returns
        -------
        float or ndarray
            Of the shape of `k`.
        """
        growths, constants = self._tradeoff
        exponents = np.multiply.outer(checks.real_array("k", k), growths)
        return np.minimum((constants * np.exp(exponents)).min(axis=-1), self.bound(k))

    @documented
    def plot(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the true curve ‖Aᵏ‖, this bound, and the best bound over all rates.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            Its `lines` are those three, in that order.

        See Also
        --------
        hump_plot : The true curve alone.

        Examples
        --------
        >>> bound = ol.envelope(ol.heavy_ball(ol.interval(1, 100)), rate=0.9)
        >>> plot = bound.plot(color="black")
        """
        canvas = Canvas(ax, label, [self.name], style)
        peak, continuous = hump(self._source), self._parts.continuous
        trace = peak._trace()
        times, norms, mark = trace.times, trace.values[0], (peak.step, float(peak))
        (name,) = canvas.labels
        truth = Curve(times, norms, name, dots=not continuous, mark=mark, spans=trace.spans)
        legend = f"C = {_up(self.constant, 4)}, r = {_up(self.rate, 7)}"
        bounds = [Curve(times, np.asarray(self.bound(times)), legend)]
        if self._slowest < 0:
            bounds.append(Curve(times, np.asarray(self.best_bound(times)), "best over all r"))
        return draw_envelope(truth, bounds, canvas, continuous)

    @documented
    def plot_tradeoff(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the constant C against the rate r, with this envelope marked.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        envelope : The bound at another rate.

        Examples
        --------
        >>> bound = ol.envelope(ol.heavy_ball(ol.interval(1, 100)), rate=0.9)
        >>> plot = bound.plot_tradeoff()
        """
        canvas = Canvas(ax, label, [self.name], style)
        (name,) = canvas.labels
        curve = Curve(*self.tradeoff(), name, mark=(self.rate, self.constant))
        return draw_curves([curve], canvas, "rate $r$", "constant $C$", log="y")


def _up(number: float, digits: int) -> str:
    """Print a number rounded up, so that the envelope holds with it as printed."""
    return Value(number, "upper bound").text(f".{digits}g").removeprefix("≤ ")


def _of_matrix(matrix: Array, order: int, dt: float, name: str, rate: float) -> Envelope:
    """Rebuild the envelope of a plain system, which does not pickle."""
    return Envelope(exact_system(matrix, order, dt, name=name), rate)


@documented
def envelope(system: LTI | ArrayLike, rate: float = 1.0, *, dt: float | None = None) -> Envelope:
    """Return C with ‖Aᵏ‖₂ ≤ C·rᵏ for all k, or ‖e^{tA}‖₂ ≤ C·rᵗ, and the proof.

    If AᵀPA − r²P = −W with W ⪰ 0, then C = √cond(P) will do. The weight W is chosen to make C
    small: the least possible for modes of order one or two, and by optimization above that.
    A plain system, or one whose matrix is not normal, may have up to 400 coupled states.

    Parameters
    ----------
    {system_or_matrix}
    rate : float
        The r, above the system's own rate. The default of 1 gives the best bound on the hump.
    {dt}

    Returns
    -------
    Envelope
        With `.constant`, `.P` (or `.mode(lam)` for one eigenvalue), `.bound(k)`, `.hump_bound`,
        `.tradeoff()`, `.best_bound(k)`, `.plot()` and `.plot_tradeoff()`.

    See Also
    --------
    hump : The true peak.

    Examples
    --------
    >>> hb = ol.heavy_ball(ol.interval(1, 100))
    >>> ol.envelope(hb, rate=0.9)
    <envelope ‖A^k‖ ≤ 10.68784 · 0.9^k>
    >>> print(f"{ol.hump(hb):.4f} {ol.envelope(hb).constant:.4f}")
    3.7761 5.0500
    """
    return Envelope(as_lti(system, dt), checks.positive("rate", rate))
