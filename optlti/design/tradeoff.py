"""The Pareto front of noise against speed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import sweep
from optlti.design.certified import CertifiedSearch
from optlti.design.classical import CLASSICAL
from optlti.design.family import Factory
from optlti.design.figures import Goal, Measure, gap_of, with_gap
from optlti.design.probes import is_isotropic
from optlti.design.search import Search
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve
from optlti.plots.design import draw_fronts
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem
from optlti.systems import methods as classical
from optlti.systems.plain import LTI, Model, as_list, display_name
from optlti.systems.system import System

Ranges: TypeAlias = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Front:
    """The quietest members of one family, from the fastest to the slowest.

    Attributes
    ----------
    name : str
        The family's name.
    systems : list of System
        The members; plain models, if the family's function returns those.
    rates, time_constants, variances : ndarray
        The ρ, the 1/(1 − ρ) and the J of each; the certified ones, with ``certified=True``. In
        continuous time, the time constant is that of the slowest pole.
    """

    name: str
    systems: list[Model]
    _measures: Mapping[str, Measure] = field(repr=False)

    @property
    def rates(self) -> Array:
        """The rate ρ of each."""
        return np.array([self._measures["rate"](system) for system in self.systems])

    @property
    def time_constants(self) -> Array:
        """T = 1/(1 − ρ) of each, or in continuous time −1/log ρ."""
        return np.array([1 / gap_of(system, self._measures) for system in self.systems])

    @property
    def variances(self) -> Array:
        """The variance J of each."""
        return np.array([self._measures["variance"](system) for system in self.systems])


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """The fronts of several families on one problem.

    Attributes
    ----------
    fronts : list of Front
        Each has `.systems`, `.rates`, `.time_constants` and `.variances`.
    named : Front
        The classical tunings that are stable under the same noise, to set beside them. There are
        none where the eigenvalues are not all positive, or the families are of another kind.
    bounded : bool
        Whether `lower_bound` applies: all the methods are built-in two-step ones, read at the
        iterate, under the same noise in every direction of a symmetric problem, and not certified.
    """

    fronts: list[Front]
    named: Front
    bounded: bool

    def lower_bound(self, T: ArrayLike) -> Array:
        """Return the least variance that a two-step method with time constant T can have.

        The bounds are T ≥ (√κ + 1)/2; J ≥ κ²/(64T) and
        J ≥ T/(2(1 + ρ)²) for iterate noise; J ≥ 1/(4m²T) for gradient noise. These are for the
        noisiest mode; under iterate noise each further mode adds at least 1.

        Parameters
        ----------
        T : float or array_like
            The time constants 1/(1 − ρ).

        Returns
        -------
        ndarray
            Of the shape of `T`; infinite where no such method is that fast.

        References
        ----------
        Mohammadi, Razaviyayn and Jovanović, *Tradeoffs between convergence rate and noise
        amplification for momentum-based accelerated optimization algorithms*.
        """
        if not self.bounded:
            raise ValueError(
                "The bounds hold for the built-in two-step methods and their iterate, on a "
                "symmetric problem with no preconditioner, minibatch, or shaped noise or output, "
                "and without certified=True."
            )
        T, system = checks.real_array("T", T), self.named.systems[0]
        kappa, m = system.problem.kappa, system.problem.m
        if system.noise == "gradient":
            least = 1 / (4 * m**2 * T)
        else:
            least = np.maximum(kappa**2 / (64 * T), T / (2 * (2 - 1 / T) ** 2))
            least += system.problem.spectrum.size - 1
        return np.where((math.sqrt(kappa) + 1) / 2 * (1 - 1e-12) <= T, least, np.inf)

    @documented
    def plot(
        self, *, ax: Where = None, label: str | Sequence[str] | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the variance against the time constant, with the named tunings.

        Parameters
        ----------
        {ax} {label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[i, 0]`` holds front i.

        See Also
        --------
        tradeoff : Computes the fronts.

        Examples
        --------
        >>> plot = ol.tradeoff(ol.heavy_ball, ol.torus(8), points=4).plot(color="black")
        """
        canvas = Canvas(ax, label, [front.name for front in self.fronts], style)
        curves = [
            Curve(front.time_constants, front.variances, f"best {name}")
            for front, name in zip(self.fronts, canvas.labels, strict=True)
        ]
        named, bound = self.named, None
        points = zip(
            named.time_constants, named.variances, map(display_name, named.systems), strict=True
        )
        if self.bounded:
            spanned = np.concatenate([named.time_constants, *(curve.x for curve in curves)])
            T = np.geomspace(spanned.min(), spanned.max(), 100)
            bound = Curve(T, self.lower_bound(T), "lower bound")
        in_steps = all(front.systems[0].dt for front in self.fronts)
        return draw_fronts(curves, list(points), bound, in_steps, canvas)


@documented
def tradeoff(
    methods: Callable[..., LTI] | Iterable[Callable[..., LTI] | tuple[Callable[..., LTI], Ranges]],
    problem: Problem | MatrixLike,
    *,
    bounds: Ranges | None = None,
    points: int = 16,
    transform: Callable[[System], LTI] | None = None,
    batch_size: int | None = None,
    distinct: bool = False,
    certified: bool = False,
    executor: Executor | None = None,
    **options: Any,
) -> Tradeoff:
    """Return, for each family, the least variance at each rate: min J subject to ρ ≤ r.

    A front runs from the family's fastest member to its quietest, or, where slower is always
    quieter, to twice the time constant of tuned gradient descent or of the slowest family. In
    continuous time that end is 100 times the time constant of the slowest family.

    Parameters
    ----------
    methods : callable or list of them
        Built-in methods such as `heavy_ball`; or, with bounds, any function
        ``method(problem, **parameters)`` that returns a system. A method with bounds of its own
        is a pair ``(method, bounds)``.
    {problem}
    bounds : dict, optional
        The range (low, high) of each parameter, for every method that is not in such a pair.
    points : int
        How many rates to tune for.
    {variations}
    certified : bool
        Judge each member by `certify`, so that the result is safe on every m-strongly convex,
        L-smooth function. The fronts are then of its rate and its variance for each coordinate.
    {executor}
    **options
        Passed on to each method, such as ``noise="gradient"``.

    Returns
    -------
    Tradeoff
        With `.fronts` and `.plot()`.

    See Also
    --------
    tune : One point of a front, under any limits.

    Examples
    --------
    >>> (front,) = ol.tradeoff(ol.heavy_ball, ol.torus(16, dim=2), points=3).fronts
    >>> front.variances.round(1)
    array([707.4, ...])
    """
    problem, points = as_problem(problem), checks.whole("points", points, 2, 10_000)
    is_pair = isinstance(methods, tuple) and any(isinstance(x, Mapping) for x in methods)
    listed: list[Any] = [methods] if callable(methods) or is_pair else as_list(methods)
    families = [method if isinstance(method, tuple) else (method, bounds) for method in listed]
    if not families:
        raise ValueError("methods is empty; give at least one, such as `heavy_ball`.")
    factories = [
        Factory(one, problem, options, transform, batch_size, distinct) for one, _ in families
    ]
    kind = CertifiedSearch if certified else Search
    searches = [
        kind(factory, ranges) for factory, (_, ranges) in zip(factories, families, strict=True)
    ]
    fastest, measures = list(map(_fastest, searches)), searches[0].measures
    slowest = min(_slowest_gap(one, measures, problem.kappa) for one in fastest)
    fronts = [
        _front(*pair, slowest, points, executor) for pair in zip(searches, fastest, strict=True)
    ]
    members = [front.systems[0] for front in fronts]
    named = [one for one in _named(factories[0], members) if measures["rate"](one) < 1]
    bounded = bool(named) and transform is None and not certified
    bounded = bounded and all(
        factory.method in CLASSICAL
        and not factory.options.get("delta")
        and is_isotropic(one)
        and one.method.output in ("iterate", "previous")
        for factory, one in zip(factories, members, strict=True)
    )
    return Tradeoff(fronts, Front("named tunings", named, measures), bounded)


def _fastest(search: Search) -> Model:
    if (found := search.best(Goal("rate", {}))) is None:
        raise ValueError("No stable tuning was found within the bounds; include smaller steps.")
    return search.within_reach(found, "rate")


def _slowest_gap(fastest: Model, measures: Mapping[str, Measure], kappa: float) -> float:
    gap = gap_of(fastest, measures)
    return max(min(1 / (kappa + 1), gap / 2), 1e-15) if fastest.dt else gap / 100


def _front(
    search: Search, fastest: Model, slowest: float, points: int, executor: Executor | None
) -> Front:
    """Return the front from the fastest member down to the gap `slowest`."""
    least, quietest = gap_of(fastest, search.measures), partial(_quietest, search, not fastest.dt)
    last = quietest(slowest) or fastest
    # The front is steepest beside the fastest member, so the rates crowd there.
    gaps = least * (gap_of(last, search.measures) / least) ** np.linspace(0, 1, points)[1:-1] ** 2
    between = sweep(quietest, gaps.tolist(), executor, "trade-off")
    kept = _undominated([fastest, *between, last], search.measures)
    return Front(display_name(fastest), kept, search.measures)


def _quietest(search: Search, continuous: bool, gap: float) -> Model | None:
    return search.best(Goal("variance", {"rate": with_gap(gap, continuous)}))


def _named(factory: Factory, members: list[Model]) -> list[Model]:
    """Return the classical tunings, if they can have the same noise and output as the members."""
    problem, first = factory.problem, members[0]
    if not all(isinstance(one, System) and one.problem is problem and one.dt for one in members):
        return []
    if not first.problem.spectrum.is_positive or first.method.is_agent:
        return []
    noise = "gradient" if first.method.noise == "gradient" else "iterate"
    shared = {"noise": noise, "output": first.method.output}
    standard = partial(classical.nesterov, tuning="standard")
    tunings: tuple[Callable, ...] = (
        classical.gradient_descent,
        classical.heavy_ball,
        classical.nesterov,
        standard,
    )
    named = [replace(factory, method=method, options=shared)() for method in tunings]
    return named if _shaping(named[0]) == _shaping(first) else []


def _shaping(system: System) -> tuple[object, ...]:
    signals, method = system.signals, system.method
    return signals.batch, *map(
        len, (signals.noise, signals.output, method.colours, method.smoothers)
    )


def _undominated(systems: list[Model | None], measures: Mapping[str, Measure]) -> list[Model]:
    """Keep, from fast to slow, each system that is quieter than all the faster ones."""
    kept, variance = list[Model](), measures["variance"]
    for system in sorted(filter(None, systems), key=lambda system: -gap_of(system, measures)):
        if not kept or variance(system) < variance(kept[-1]) * (1 - 1e-9):
            kept.append(system)
    return kept
