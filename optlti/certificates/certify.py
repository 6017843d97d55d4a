"""The figures that are guaranteed on every smooth, strongly convex function."""

import math
from functools import cached_property

from optlti.algorithms.integrator import has_integrator
from optlti.analysis.hump import hump
from optlti.analysis.rate import Rate, rate
from optlti.analysis.variance import variance
from optlti.certificates import cone
from optlti.certificates.bracket import Bracket
from optlti.certificates.coordinates import Normalized
from optlti.certificates.course import Course
from optlti.certificates.lifting import Window
from optlti.certificates.lyapunov import Lyapunov
from optlti.certificates.peak import PeakBound
from optlti.certificates.search import Inequality, Tolerance
from optlti.core import checks
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics.exact import Exact, rational
from optlti.problems.interval import IntervalProblem, interval
from optlti.systems.iterate import exact_sides
from optlti.systems.plain import display_name
from optlti.systems.system import System, own_system

#: The most that states + 2·memory may come to. The solver's time grows as its sixth power.
MAX_SIZE = 32

#: Past these, rounding in the solver hides the decrease of any Lyapunov function.
MAX_KAPPA, MIN_GAP = 1e12, 1e-11

#: The least relative gap that the search for the peak tries to close.
PEAK_TOL = 1e-5


class Certificate:
    """What is proved of a method on all m-strongly convex, L-smooth f; see `certify`.

    Attributes
    ----------
    rate : Rate or None
        A ρ with ‖x_k − x*‖ ≤ C·ρᵏ, in the absence of noise. Its `.gap` is 1 − ρ.
    variance : Value or None
        A bound on the long-run mean of ‖z_k − x*‖²/n under unit noise, or of (f − f*)/n if the
        system's output is "objective".
    tolerated_error : Value or None
        The largest `relative_error` with which the method is still proved to converge.
    relative_error : float
        The error that the rate, the variance and the `hump` allow for.
    quadratic_rate, quadratic_variance : Value
        The worst cases over quadratics with exact gradients, below which no guarantee can lie.
    rate_lyapunov, variance_lyapunov : Lyapunov or None
        The proofs: V⁺ ≤ ρ²V, and E V⁺ ≤ V − ‖z‖² + n·P[-1, -1].
    """

    def __init__(self, system: System, memory: int | None, tol: float, error: float) -> None:
        problem = system.problem
        is_ready = isinstance(problem, IntervalProblem)  # and may remember some figures
        self.system = system if is_ready else system.on(interval(problem.m, problem.L))
        self._memory, self._tol, self.relative_error = memory, tol, error
        self._peaks: dict[str, PeakBound | None] = {}
        gap, kappa = self.quadratic_rate.gap, problem.kappa
        if gap > 0 and (gap < MIN_GAP or kappa > MAX_KAPPA):
            raise ValueError(
                f"With κ = {kappa:.3g} and 1 − ρ = {gap:.3g} on quadratics, rounding would hide "
                f"any certificate; the limits are {MAX_KAPPA:g} and {MIN_GAP:g}. Regularize the "
                "problem, or take a faster method."
            )

    @property
    def quadratic_rate(self) -> Rate:
        return rate(self.system)

    @property
    def quadratic_variance(self) -> Value:
        return variance(self.system)

    @property
    def rate(self) -> Rate | None:
        return self._rate[0]

    @property
    def rate_lyapunov(self) -> Lyapunov | None:
        return self._rate[1]

    @property
    def variance(self) -> Value | None:
        return self._variance[0]

    @property
    def variance_lyapunov(self) -> Lyapunov | None:
        return self._variance[1]

    @cached_property
    def tolerated_error(self) -> Value | None:
        if self._method is None:
            return None
        _check_inequality(self.system, self._memory or 1, error=1.0)
        proof = Tolerance(Window.of(self._method, self._memory or 1, 1.0)).highest(1.0, self._tol)
        return None if proof is None else Value(proof.level, "lower bound")

    def hump(self, start: str = "rest") -> PeakBound | None:
        """Return a bound on ‖x_k − x*‖ from a unit start, for every f and every step.

        Parameters
        ----------
        start : {"rest", "any"}
            "rest" bounds ‖x_k − x*‖/‖x₀ − x*‖ from x₀ = x₁, and "any" bounds the distance from
            any first iterates whose squared distances sum to 1. There is no noise.

        Returns
        -------
        PeakBound or None
            A float with `.attained`, the largest peak that some f is known to reach, its `.step`,
            `.curve()` and `.plot()`. None if no certificate is found.

        Examples
        --------
        >>> peak = ol.certify(ol.nesterov(ol.interval(1, 100), tuning="standard")).hump()
        >>> print(f"{peak:.4f} {peak.attained:.4f} {peak.step} {peak.quadratic:.4f}")
        3.1381 3.1381 11 1.0000
        """
        if checks.option("start", start, ("rest", "any")) not in self._peaks:
            self._peaks[start] = self._peak(start)
        return self._peaks[start]

    def _peak(self, start: str) -> PeakBound | None:
        bracket = peak_search(self, start, max(self._tol, PEAK_TOL))
        if bracket is None:
            return None
        return PeakBound.of(bracket, hump(self.system, start=start), start)

    @cached_property
    def _method(self) -> Normalized | None:
        """The normalized algorithm, unless some quadratic already makes it fail."""
        gap, problem = self.quadratic_rate.gap, self.system.problem
        return Normalized.of(self.system.algorithm, problem.m, problem.L, gap) if gap > 0 else None

    @cached_property
    def _noiseless(self) -> Inequality:
        assert self._method is not None
        return Inequality(Window.of(self._method, self._memory or 1, self.relative_error))

    @cached_property
    def _rate(self) -> tuple[Rate | None, Lyapunov | None]:
        if self._method is None:
            return None, None
        proof = self._noiseless.highest(self.quadratic_rate.gap, self._tol)
        if proof is None:
            return None, None
        gap = proof.level
        bound = Rate(_rounded_up(1 - rational(gap)), "upper bound")
        bound.gap, bound.growth = gap, math.log1p(-gap) if gap < 1 else -math.inf
        return bound, Lyapunov.of(self._method, self._noiseless.window, proof.x)

    @cached_property
    def _variance(self) -> tuple[Value | None, Lyapunov | None]:
        method, objective = self._method, self.system.method.output == "objective"
        if method is None:
            return None, None
        memory = self._memory or max(1, min(12, 23 - method.order) // _signals(self.relative_error))
        window = Window.of(method, memory, self.relative_error, noisy=True, objective=objective)
        # The bound is sought as a multiple of the quadratic worst case.
        typical = rational(self.quadratic_variance or 1)
        unit = typical * method.noise_unit**2
        square, value = (method.m / 2, method.L - method.m) if objective else (Exact(1), Exact(0))
        x = Inequality(window).quietest(square / unit, value / unit, self._tol)
        if x is None:
            return None, None
        bound = _rounded_up(rational(float(window.fresh(x))) * typical)
        return Value(bound, "upper bound"), Lyapunov.of(method, window, x, unit)

    def __repr__(self) -> str:
        problem = self.system.problem
        lines = [f"{display_name(self.system)}, on all f with m={problem.m:.6g}, L={problem.L:.6g}"]
        if self.relative_error:
            lines[0] += f", with gradient errors up to {self.relative_error:.6g}·‖∇f‖"
        beside = "worst quadratic" + ", no error" * bool(self.relative_error)
        digits = max(7, 4 - math.floor(math.log10(abs(self.quadratic_rate.gap) or 1)))
        for name, bound, quadratic, spec in (
            ("rate", self.rate, self.quadratic_rate, f".{digits}g"),
            ("variance/n", self.variance, self.quadratic_variance, ".6g"),
        ):
            proved = "no certificate" if bound is None else bound.text(spec)
            lines.append(f"  {name:<11}{proved:<16} ({beside}: {quadratic.text(spec)})")
        if self._method is None:
            lines.append("The method fails to converge on some quadratic of this class.")
        elif self.rate is None or self.variance is None:
            lines.append("That no certificate was found is not a proof of divergence.")
        return "\n".join(lines)


def peak_search(proved: Certificate, start: str, tol: float) -> Bracket | None:
    """Return the search behind `Certificate.hump`, unless the method has no certificate."""
    (row,), starts = exact_sides(proved.system.method)
    if proved._method is None or not proved._noiseless.feasible:
        return None
    course = Course.of(proved._method, proved.relative_error, row, starts[start])
    return Bracket(course, proved._memory or 1, tol)


def _rounded_up(value: Exact) -> float:
    return math.nextafter(float(value), math.inf)


def _signals(error: float) -> int:
    """Return how many signals each step of memory adds: a gradient, a noise and any error."""
    return 3 if error else 2


def _check_inequality(system: System, memory: int, error: float) -> None:
    """Refuse an inequality that is too large, or whose errors would not vanish at rest."""
    order, signals = system.algorithm.order, _signals(error)
    if order + signals * memory > MAX_SIZE:
        raise ValueError(
            f"With {order} states a mode and a memory of {memory}, states + "
            f"{signals}·memory is past the limit of {MAX_SIZE}, beyond which the solver takes many "
            "minutes. Shorten the delay, the filter or the memory."
        )
    if error and not has_integrator(system.algorithm):
        raise ValueError(
            "This method comes to rest where ∇f is not zero, as with weight decay, so a relative "
            "error in ∇f does not die away. Make the decay part of f: leave it out of the method, "
            "and add it to m and L."
        )


@documented
def certify(
    system: System, *, relative_error: float = 0.0, memory: int | None = None, tol: float = 1e-6
) -> Certificate:
    """Return a guaranteed rate, variance and peak over all m-strongly convex, L-smooth f.

    A semidefinite program, after Van Scoy and Lessard, seeks a function V ≥ 0 of the state and of
    ℓ gradients with V⁺ ≤ ρ²V, or with E V⁺ ≤ V − ‖z − x*‖² + nJ under noise. Whatever it finds
    is checked in exact arithmetic. The solver is Clarabel, from the extra ``optlti[certify]``.

    Parameters
    ----------
    system : System
        Any discrete method with up to 30 states. Only m and L of its problem count.
    relative_error : float
        The bounds hold if each gradient is off by any vector of length up to this times ‖∇f‖.
        The error may depend on the whole past, but not on noise that is yet to enter.
    memory : int, optional
        The ℓ; more is slower, and may be tighter. By default it is 1 for the rate, and 6 for the
        variance, or 4 with an error, or less past 11 states. The peak takes more as it needs.
    tol : float
        The relative accuracy to which each figure is optimized; for the peak, 1e-5 at the finest.
        They are bounds whatever it is.

    Returns
    -------
    Certificate
        Its `.rate`, `.variance`, `.hump()` and `.tolerated_error` are each worked out when first
        asked for, and are None if no certificate is found. `.quadratic_rate` and
        `.quadratic_variance` bound the first two from below, and `.rate_lyapunov` and
        `.variance_lyapunov` are their proofs.

    See Also
    --------
    tune : With ``certified=True``, the parameters with the best guarantee.

    References
    ----------
    {van_scoy_lessard}

    Examples
    --------
    >>> proved = ol.certify(ol.nesterov(ol.interval(1, 100), tuning="standard"))
    >>> print(f"{proved.rate:.5f} {proved.quadratic_rate:.5f} {proved.variance:.1f}")
    0.92793 0.90000 329.9
    >>> descent = ol.gradient_descent(ol.interval(1, 4))
    >>> rough = ol.certify(descent, relative_error=0.2)
    >>> print(f"{rough.rate:.4f} {rough.tolerated_error:.4f}")
    0.9200 0.2500
    >>> ol.certify(ol.heavy_ball(ol.interval(1, 100)))
    heavy ball, on all f with m=1, L=100
      rate       no certificate   (worst quadratic: 0.8181818)
      variance/n no certificate   (worst quadratic: 46.2107)
    That no certificate was found is not a proof of divergence.
    """
    algorithm = own_system(system, "certify").algorithm
    problem = system.problem
    uncovered = {
        "an agent": system.method.is_agent,
        "a matrix that is the Hessian of no f": not problem.has_objective,
        "a preconditioner": problem.preconditioner is not None,
        "a minibatch": system.signals.batch is not None,
        "noise or an output that differs between coordinates": not system.wiring.is_plain,
    }
    if what := next((name for name, holds in uncovered.items() if holds), None):
        raise ValueError(
            f"`certify` does not cover {what}: its inequality treats every coordinate of a convex "
            "f alike. Certify the bare method on `interval(m, L)`."
        )
    if algorithm.continuous:
        raise ValueError(
            "A flow takes no steps, and the inequality compares the gradients of consecutive "
            "steps. Certify a discrete method, such as `gradient_descent` or `nesterov`."
        )
    memory = None if memory is None else checks.whole("memory", memory, least=1)
    if not 0 <= (error := checks.real("relative_error", relative_error)) < 1:
        raise ValueError(
            f"relative_error is {error:g}; give a share of ‖∇f‖ from 0 to below 1, since an error "
            "as long as the gradient can cancel it."
        )
    _check_inequality(system, memory or 1, error)
    if not 1e-9 <= checks.real("tol", tol) <= 0.1:
        raise ValueError(f"tol is {tol:g}; give a relative tolerance from 1e-9 to 0.1.")
    cone.solver()
    return Certificate(system, memory, float(tol), error)
