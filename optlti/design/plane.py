"""Any figure over the plane of step size and momentum."""

import inspect
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.optimize import brentq

from optlti.analysis.by_modes import ByModes
from optlti.analysis.rate import moments_of, slowest_pole
from optlti.analysis.variance import VARIANCE
from optlti.core import checks
from optlti.core.checks import Array, RoundingError
from optlti.core.docstrings import documented
from optlti.core.progress import progress, sweep
from optlti.design.family import Factory, unwrapped
from optlti.design.figures import QUANTITIES
from optlti.design.mixed.maps import Peaks, surveyor
from optlti.design.mixed.shared import Shared
from optlti.design.mixed.survey import Survey
from optlti.design.probes import is_isotropic
from optlti.plots.canvas import Canvas
from optlti.plots.design import draw_map
from optlti.plots.style import Colours, Outline
from optlti.plots.toolbox import Where
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem
from optlti.spectra.base import Spectrum
from optlti.systems import learning, methods
from optlti.systems.plain import LTI, Model, display_name
from optlti.systems.system import System

Member = Callable[..., Model]
Growth = Callable[[Model], float]

MAX_POINTS = 4_000_000

#: The error that the search for a rate under a minibatch may leave, as a share of its logarithm.
_RATES = 3e-8

#: The two parameters that are mapped, and what their axes are called.
_GREEK = {"alpha": r"step size $\alpha$", "beta": r"momentum $\beta$"}
_LEARNING = {"lr": "learning rate", "momentum": "momentum"}


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """A figure on a grid of α and β.

    Attributes
    ----------
    alpha, beta : ndarray
        For `sgd` and `quasi_hyperbolic`, the learning rate and the momentum.
    values, rates : ndarray
        Of shape (len(beta), len(alpha)). A value is infinite where the rate is 1 or more,
        unless it is the rate itself, and where it exceeds the largest float. It is NaN where
        rounding decides it. Where the modes mix, a variance has nine digits, and on a chain or a
        tree at least six. Under a minibatch on more than 16 features it has six, and 1 − ρ and
        the `edge` have seven.
    edge : ndarray
        For each β, the α at which the method first turns unstable, to ten digits; NaN if the grid
        does not cross it.
    estimated : bool
        Whether the values are variances summed by a quadrature rule for the spectrum, or the H∞
        norms, humps or settling times of over 32 states whose modes mix. Those are lower bounds:
        most have four digits, and a few that ring are some per cent low. With the analysis itself
        as the `quantity`, such as `hump`, each point takes a full one.
    """

    alpha: Array
    beta: Array
    values: Array
    estimated: bool
    quantity: str
    name: str
    #: The (α, β) of the method's own tuning, if it has one.
    tuned: tuple[float, float] | None
    edge: Array
    #: What the two axes are called.
    axis_labels: tuple[str, str]
    #: A number with the sign of each member's log rate, and how to find their rates.
    _growths: Array = field(repr=False)
    _rates: Callable[[], Array] = field(repr=False)
    engine = "modal"

    @cached_property
    def rates(self) -> Array:
        """The rates. Under a minibatch they take longer than the rest, and are found when read."""
        return self._rates()

    @documented
    def plot(
        self,
        *,
        cmap: Colours = None,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Outline],
    ) -> ct.ControlPlot:
        """Draw filled contours inside the stability boundary, which takes the line keywords.

        Parameters
        ----------
        {cmap} {ax}
        label : str, optional
            The colour bar's text.
        {outline}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` holds the filled contours.

        See Also
        --------
        parameter_map : Computes the map.
        tune : Finds its best point.

        Examples
        --------
        >>> found = ol.parameter_map(ol.heavy_ball, ol.torus(8), "rate")
        >>> plot = found.plot(cmap="magma", title="ring of 8")
        """
        text = f"{self.quantity} of {self.name}" + " (estimate)" * self.estimated
        canvas = Canvas(ax, label, [text], style, Outline, cmap=cmap)
        rates = self._straightened()
        return draw_map(
            self.alpha, self.beta, self.values, rates, self.tuned, self.axis_labels, canvas
        )

    def _straightened(self) -> Array:
        """Return stand-ins for the rates, linear beside the `edge` so that a contour meets it."""
        rates = np.exp(self._growths.clip(max=700))
        if not (known := np.isfinite(self.edge)).any():
            return rates
        edge = np.interp(self.beta, self.beta[known], self.edge[known])[:, None]
        excess, unstable = (self.alpha - edge) / np.ptp(self.alpha), rates >= 1
        beside = maximum_filter(excess >= 0, 3) != minimum_filter(excess >= 0, 3)
        return np.where(beside & ((excess >= 0) == unstable), 1 + excess, rates)


@documented
def parameter_map(
    method: Callable[..., LTI],
    problem: Problem | MatrixLike,
    quantity: str | Callable[[System], float] = "variance",
    *,
    alpha: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    transform: Callable[[System], LTI] | None = None,
    batch_size: int | None = None,
    distinct: bool = False,
    executor: Executor | None = None,
    **options: Any,
) -> ParameterMap:
    """Return a figure of ``method(problem, alpha=α, beta=β)`` on a grid, with its rate.

    Parameters
    ----------
    method : callable
        `heavy_ball`, `nesterov`, `sgd`, `quasi_hyperbolic`, or any function that takes `alpha`
        and `beta` and returns a system or a plain LTI model.
    {problem}
    quantity : {"variance", "rate", "hinf", "hump", "settling"} or callable
        A callable is given each stable system. It may return None, as `certify` does for no bound.
    alpha, beta : array_like, optional
        The ascending grid; by default 48 values each, with α past instability, and β in [0, 1)
        or, on a complex spectrum, in (−1, 1).
        For `sgd` and `quasi_hyperbolic` it may be given as ``lr=`` and ``momentum=``.
    {variations}
    {executor}
    **options
        Passed on to `method`, such as ``noise="gradient"``.

    Returns
    -------
    ParameterMap

    See Also
    --------
    tune : The best parameters, without a grid.

    Examples
    --------
    >>> ol.parameter_map(ol.heavy_ball, ol.interval(1, 9), "rate", alpha=[0.25], beta=[0.25]).values
    array([[0.5]])
    """
    problem, (method, options) = as_problem(problem), unwrapped(method, options)
    name = getattr(quantity, "__name__", "value").strip("<>")
    if not callable(quantity):
        name = checks.option("quantity", quantity, QUANTITIES)
    is_learning = method in (learning.sgd, learning.quasi_hyperbolic)
    axes = _LEARNING if is_learning else _GREEK
    keys = tuple(axes)
    if is_learning:
        alpha = options.pop("lr", None) if alpha is None else alpha
        beta = options.pop("momentum", None) if beta is None else beta
    build = Factory(method, problem, options, transform, batch_size, distinct)
    try:
        inspect.signature(method).bind(problem, **dict.fromkeys(keys), **options)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The method must take (problem, alpha=, beta=) and the options ({error}). Give "
            "`heavy_ball`, `nesterov`, `sgd`, or a function of your own with those arguments."
        ) from None
    member, growth = partial(_member, build, keys), partial(_growth, build.shared)
    least = 0.005 if options.get("nesterov") else 0  # PyTorch's needs some momentum
    least = least if is_learning or problem.spectrum.is_positive else -0.95
    beta = _axis(keys[1], np.linspace(least, 0.995, 48) if beta is None else beta)
    is_usual = not (transform or batch_size or is_learning) and problem.spectrum.is_positive
    if alpha is None:
        reach = (2.1 if method is methods.nesterov else 4.2) / problem.L
        alpha = np.linspace(0.005, 1, 48) * (
            reach if is_usual else _reach(member, growth, reach, beta)
        )
    alpha = _axis(keys[0], alpha)
    checks.whole("The number of grid points", len(alpha) * len(beta), most=MAX_POINTS)

    first = member(alpha[0], beta[-1])
    measure, estimated = quantity if callable(quantity) else QUANTITIES[quantity], False
    is_plain = isinstance(first, System) and first.problem is problem and is_isotropic(first)
    if quantity == "variance" and is_plain and not first.form.passes_white_noise:
        sums = problem.spectrum.surrogate(first.algorithm.order)
        if sums is not problem.spectrum:
            measure, estimated = (
                partial(_by_rule, sums),
                sums.sum(lambda at: at.values).kind != "exact",
            )
    elif quantity == "variance":
        measure = build.shared.variance
    true = partial(build.shared.growth, share=_RATES)
    each, seen = (true, None) if quantity == "rate" else (growth, measure)
    survey = surveyor(first, quantity)
    row = partial(_row, member, growth, each, None if survey else seen, alpha)
    rows = sweep(row, beta.tolist(), executor, "map")
    values, growths, edge = map(np.array, zip(*rows, strict=True))
    if survey and (stable := growths < 0).any():
        points = np.stack([*np.meshgrid(alpha, beta), growths], axis=2)[stable]
        order = survey.order(points[:, 2])
        parts = np.array_split(points[order], math.ceil(len(order) / survey.count))
        found = sweep(partial(_surveyed, member, survey, measure), parts, executor, name)
        values[stable], estimated = np.concatenate(found)[np.argsort(order)], True
    rates: Callable[[], Array] = partial(_exp, growths)
    if quantity == "rate":
        values = rates()
    elif moments_of(first):
        rates = partial(_rates, true, member, alpha, beta)
    is_named = is_usual and method in (methods.heavy_ball, methods.nesterov)
    own = build() if is_named else None
    return ParameterMap(
        alpha, beta, values, estimated, name, display_name(first), own and (own.alpha, own.beta),
        edge, (axes[keys[0]], axes[keys[1]]), growths, rates,
    )  # fmt: skip


def _member(build: Factory, keys: tuple[str, ...], alpha: float, beta: float) -> Model:
    return build(**{keys[0]: alpha, keys[1]: beta})


def _growth(shared: Shared, system: Model) -> float:
    """Return the logarithm of the rate, or under a minibatch a quicker number of the same sign."""
    if (moments := shared.moments(system)) and moments.share:
        return -moments.headroom
    return max(slowest_pole(system).value, -1e300)


def _exp(growths: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(growths)


def _rates(growth: Growth, member: Member, alphas: Array, betas: Array) -> Array:
    rows = progress(betas.tolist(), "rates")
    return _exp(np.array([[growth(member(a, b)) for a in alphas.tolist()] for b in rows]))


def _reach(member: Member, growth: Growth, guess: float, betas: Array) -> float:
    """Return a step just past the largest that is stable, at any of a few momenta.

    Negative ones come with a complex spectrum, whose stable region is a narrow wedge.
    """
    eighths = np.arange(8) if betas[0] < 0 else np.array([0, 4, 6])
    ends = betas[eighths * len(betas) // 8].tolist()
    steps = (guess * 1.25 ** np.arange(10, -60, -1)).tolist()
    stable = (step for step in steps if any(growth(member(step, beta)) < 0 for beta in ends))
    return 1.3 * next(stable, guess)


def _axis(name: str, values: Any) -> Array:
    axis = np.atleast_1d(checks.real_array(name, values))
    if axis.ndim != 1 or not len(axis) or (np.diff(axis) <= 0).any():
        raise ValueError(f"{name} must be a flat list of ascending values.")
    return axis


def _by_rule(sums: Spectrum, system: System) -> float:
    return abs(sums.sum(ByModes(system, "transfer", "modal").kernel(VARIANCE)))


def _value(measure: Callable[..., float | None], system: Model) -> float:
    try:
        return math.inf if (value := measure(system)) is None else float(value)
    except OverflowError:
        return math.inf
    except RoundingError:
        return math.nan


def _surveyed(
    member: Member, survey: Survey | Peaks, measure: Callable[..., float], points: Array
) -> Array:
    """Return the figure at each row (α, β, growth), by an analysis where the survey has none."""
    found = survey([member(alpha, beta) for alpha, beta, _ in points.tolist()], points[:, 2])
    for index in np.flatnonzero(np.isnan(found)):
        found[index] = _value(measure, member(*points[index, :2].tolist()))
    return np.where(found == -math.inf, math.nan, found)


def _row(
    member: Member,
    sign: Growth,
    growth: Growth,
    measure: Callable[..., float] | None,
    alphas: Array,
    beta: float,
) -> tuple[list[float], list[float], float]:
    """Return any values and each `growth` at one momentum, and where its `sign` turns."""
    values, growths, edge = [], [], math.nan
    for alpha in alphas.tolist():
        growths.append(growth(system := member(alpha, beta)))
        values.append(_value(measure, system) if measure and growths[-1] < 0 else math.inf)
    for index, (before, after) in enumerate(pairwise(growths)):
        if before < 0 <= after:
            ends = alphas[index : index + 2]
            edge = brentq(
                lambda alpha: sign(member(alpha, beta)),
                *ends,
                xtol=1e-300,
                rtol=1e-11,
                disp=False,
            )
            break
    return values, growths, edge
