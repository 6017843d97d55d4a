"""The best member of a family of methods, under limits."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from optlti.analysis.rate import Rate
from optlti.core import checks
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.design.certified import CertifiedSearch
from optlti.design.family import Factory
from optlti.design.figures import MARGINS, MEASURES, QUANTITIES, Goal, gap_of, within
from optlti.design.ranges import Range, slowest_gap
from optlti.design.search import Search
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem
from optlti.systems.plain import LTI, Model
from optlti.systems.system import System


class Infeasible(ValueError):
    """No member of the family meets the limits.

    Attributes
    ----------
    quantity : str
        The first limit, in the order rate, variance, hinf, hump, settling, and then the gain,
        phase and delay margins, that can't be met.
    best : float
        The best value of it that is attainable within the limits before it.
    system : System or LTI system
        The member that attains it.

    Examples
    --------
    >>> try:
    ...     ol.tune(ol.heavy_ball, ol.interval(1, 9), rate=0.4)
    ... except ol.Infeasible as refusal:
    ...     refusal.best
    0.5
    """

    quantity: str
    best: float
    system: Model


class OnBound(UserWarning):
    """A tuned parameter sits on one of the bounds that it was given, so a wider range may gain.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ol.OnBound):
    ...     best = ol.tune(ol.gradient_descent, [[1]], "rate", bounds={"alpha": (0, 0.1)})
    >>> best.alpha
    0.1
    """


@documented
def tune(
    method: Callable[..., LTI],
    problem: Problem | MatrixLike | None = None,
    minimize: str = "variance",
    *,
    rate: float | None = None,
    settling: float | None = None,
    hump: float | None = None,
    variance: float | None = None,
    hinf: float | None = None,
    gain_margin: float | None = None,
    phase_margin: float | None = None,
    delay_margin: float | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    transform: Callable[[System], LTI] | None = None,
    batch_size: int | None = None,
    distinct: bool = False,
    certified: bool = False,
    **options: Any,
) -> System | Model:
    """Return the member of a family that minimizes one figure, with the others within limits.

    It needs no starting point, and gives the same answer each time.

    Parameters
    ----------
    method : callable
        A built-in method such as `heavy_ball`, `sgd` or `accelerated_flow`; or, with `bounds`, any
        function ``method(problem, **parameters)`` that returns an optlti system, on this problem
        or another, or a plain LTI model. Parameters for which it raises a ValueError are skipped.
    problem : Problem or array_like, optional
        A problem, or a Hessian. Without one, the function is called as ``method(**parameters)``.
    minimize : {"variance", "rate", "hinf", "hump", "settling"}
        The figure to minimize.
    rate, settling, hump, variance, hinf : float, optional
        Upper limits. The settling time is to 1%. The `rate` of another system serves as a limit
        even where it rounds to zero, as that of a fast flow does.
    gain_margin, phase_margin, delay_margin : float, optional
        Lower limits on the `margins` of an optlti system: a factor, degrees, and steps or a time.
    bounds : dict, optional
        The range (low, high) of each parameter to tune. Only these are then tuned.
    {variations}
    certified : bool
        Judge each member by `certify`, so that the result is safe on every m-strongly convex,
        L-smooth function. The figures are then its rate, its variance for each coordinate, and
        its hump from rest; no others can be asked for.
    **options
        Passed on to `method`, such as ``noise="gradient"``, or ``beta=0.9`` to fix that one.

    Returns
    -------
    System or LTI system
        Its `.parameters` hold the tuned values.

    Raises
    ------
    Infeasible
        If the limits can't be met; it gives the best attainable value, and the member that has it.

    Warns
    -----
    OnBound
        If the result sits on one of the `bounds`.

    See Also
    --------
    tradeoff : The least variance at each rate.
    parameter_map : Any figure over the plane of step size and momentum.

    Notes
    -----
    The search scans the ranges and descends from the best points. The limits are checked on the
    result, but it is not proved to be the global optimum.

    Examples
    --------
    >>> quiet = ol.tune(ol.heavy_ball, ol.torus(16, dim=2), rate=0.9)
    >>> print(f"{ol.variance(quiet):.4f} at α={quiet.alpha:.5f}, β={quiet.beta:.5f}")
    538.4073 at α=0.33115, β=0.44627
    """
    problem = None if problem is None else as_problem(problem)
    checks.option("minimize", minimize, QUANTITIES)
    asked = rate, variance, hinf, hump, settling, gain_margin, phase_margin, delay_margin
    limits = {
        name: limit if name == "rate" and isinstance(limit, Rate) else checks.positive(name, limit)
        for name, limit in zip(MEASURES, asked, strict=True)
        if limit is not None
    }
    if limits.get("rate", 0) >= 1:
        raise ValueError(f"rate={rate} is no limit, since every stable method is below 1.")
    factory = Factory(method, problem, options, transform, batch_size, distinct)
    search = (CertifiedSearch if certified else Search)(factory, bounds)
    model = search.best(Goal(minimize, limits))
    if model is None:
        model = _nearest(search, minimize, limits)
    if bounds is None:
        return _attained(search, Goal(minimize, limits), model)
    _warn_of_bounds(model.parameters, search.ranges)
    return model


def _attained(search: Search, goal: Goal, model: Model) -> Model:
    """Return the best member of a built-in family, unless the search has only run out of range."""
    problem, name, measures = search.factory.problem, goal.objective, search.measures
    assert problem is not None
    if model.isctime(strict=True):
        return search.within_reach(model, name)
    gap, least = gap_of(model, measures), slowest_gap(problem)
    if "rate" in goal.limits or gap > 100 * least:
        return model
    # The search has run to a standstill, which is an answer only if a moving method ties with it.
    rival = search.best(Goal(name, {"rate": 1 - 1e3 * least, **goal.limits}))
    if rival is not None and measures[name](rival) <= measures[name](model) * (1 + 1e-7):
        return rival
    if name == "rate" or (gap > 1.5 * least and name == "variance"):
        return model
    raise ValueError(
        f"There is no best {name}: it keeps falling as the method slows to a halt. "
        "Say how fast the method must be, with `rate=` or `settling=`."
    )


def _warn_of_bounds(chosen: Mapping[str, float], ranges: Mapping[str, Range]) -> None:
    ends = [
        f"{name}={end:g} is its {side} bound"
        for name, one in ranges.items()
        for side, end in (("lower", one.low), ("upper", one.high))
        if one.low < one.high and one.is_at(chosen[name], end)
    ]
    if ends:
        text = f"The result sits on the bounds: {', and '.join(ends)}. A wider range may do better."
        warnings.warn(text, OnBound, stacklevel=3)


def _nearest(search: Search, objective: str, limits: Mapping[str, float]) -> Model:
    """Refuse the first limit that can't be met together with those before it.

    Limits at the very edge of what is attainable leave no room to search in, but are met here.
    """
    kept: dict[str, float] = {}
    nearest: Model | None = None
    for name, limit in limits.items():
        # The member that met the earlier limits stands, if no search within them finds another.
        if (nearest := search.best(Goal(name, dict(kept))) or nearest) is None:
            break
        value = search.measures[name](nearest)
        if Goal(name, limits).is_met(nearest, search.measures):
            return nearest
        if not within(name, value, limit):
            beside = "".join(f", with {key} {_text(key, x)}" for key, x in kept.items())
            text = (
                f"No tuning has {name} {_text(name, limit, False)}. The best attainable{beside}"
                f"{',' * bool(kept)} is {_text(name, value)[2:]}; relax the limit, or try another "
                "method."
            )
            raise infeasible(text, name, value, nearest)
        kept[name] = limit
    remedy = (
        "try another method"
        if search.bounds is None
        else "widen the bounds, and include smaller steps"
    )
    if (nearest := search.best(Goal("rate", {}, must_be_stable=False))) is None:
        raise ValueError(f"No stable tuning was found; {remedy}.")
    if (value := search.measures["rate"](nearest)) < 1:
        search.measures[objective](nearest)  # its own refusal, if it has one, gives the cause
        raise ValueError(
            f"The {objective} is infinite, or refused, at the stable tunings that were tried. "
            'Minimize "rate", or use a smaller problem.'
        )
    text = f"No stable tuning was found. The best rate is {_text('rate', value)[2:]}; {remedy}."
    raise infeasible(text, "rate", value, nearest)


def infeasible(text: str, quantity: str, best: float, system: Model) -> Infeasible:
    """Return the refusal of a limit, with the best that can be had."""
    refusal = Infeasible(text)
    refusal.quantity, refusal.best, refusal.system = quantity, float(best), system
    return refusal


def _text(name: str, limit: float, attainable: bool = True) -> str:
    """Print a limit with its sign, rounded so that it stays attainable, or stays out of reach."""
    side = "upper" if attainable != (name in MARGINS) else "lower"
    return f"{'≥' if name in MARGINS else '≤'} {Value(limit, f'{side} bound').text('.10g')[2:]}"
