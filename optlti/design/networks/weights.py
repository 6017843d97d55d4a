"""The weights of a network's edges: what each does to the variance, and the best of them."""

import math
from collections.abc import Callable

import numpy as np

from optlti.analysis.rate import rate
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.value import Value
from optlti.design.figures import QUANTITIES
from optlti.design.networks import levels
from optlti.design.networks.fastest import Fastest
from optlti.design.networks.newton import Newton, Solution
from optlti.design.networks.objective import Objective
from optlti.design.networks.restarts import least_of_many
from optlti.design.networks.results import ByEdge, NetworkDesign, unstable
from optlti.design.networks.setting import MIXED, Setting
from optlti.design.networks.variables import Variables
from optlti.problems.side import Side
from optlti.systems.system import System

#: The most nodes and edges: where the modes stay apart, where they mix, and for the rate.
MOST_APART, MOST_MIXED, MOST_FOR_RATE = (7000, 10_000), (1000, 2000), (2000, 8000)


def edge_sensitivity(system: System) -> ByEdge:
    """Return ∂J/∂w, the derivative of the variance by the weight of each edge.

    The method's parameters are held fixed, and so are B and C, even where they are "edges".

    Parameters
    ----------
    system : System
        A stable method or SISO agent on an undirected network, with any noise and output.

    Returns
    -------
    ByEdge
        A dict with the derivative for each edge (u, v), negative where more weight means less
        noise. It can be read as (v, u) too, and has `.plot()` and `.to_networkx()`.

    See Also
    --------
    best_weights, best_edges

    Examples
    --------
    >>> import networkx as nx
    >>> slopes = ol.edge_sensitivity(ol.gradient_flow(ol.network(nx.path_graph("abcd"))))
    >>> {edge: round(slope, 9) for edge, slope in slopes.items()}
    {('a', 'b'): -0.375, ('b', 'c'): -0.5, ('c', 'd'): -0.375}
    """
    setting = Setting(system, "edge_sensitivity", (10**6, 10**7))
    setting.require_variance()
    problem, variables = setting.problem, Variables(setting)
    if not setting.is_stable(problem.spectrum):
        raise ValueError(
            "The system is unstable, so its variance is infinite and has no derivative. "
            "`best_weights` looks for weights that make it stable."
        )
    if setting.kernel is not None and setting.shaped is None:
        edges = Side(problem, mix=setting.topology.incidence(weighted=False))
        return ByEdge("sensitivity", edges.diagonal(levels.derivative(setting.kernel)), problem)
    setting.require_at_most(MOST_APART[0], when=" where the noise or the output is shaped")
    objective = Objective(variables)
    if not objective.has_hessian:
        setting.require_at_most(5000, when=MIXED)
    found = objective(variables.today, problem.spectrum)
    assert found is not None
    return ByEdge("sensitivity", variables.by_edge(found.gradient), problem)


def best_weights(
    system: System, minimize: str = "variance", signed: bool = False, total: float | None = None
) -> NetworkDesign:
    """Return the same system on the same edges, with the weights of least variance or rate.

    The method's parameters are held fixed, and so are B and C, even where they are "edges". Where
    the problem is convex the result is the optimum, with a proved `.bound`. Elsewhere it is a local
    optimum, and says so.

    Parameters
    ----------
    system : System
        A method or SISO agent on an undirected network, with any noise and output. It need not be
        stable.
    minimize : {"variance", "rate"}
        The figure to minimize.
    signed : bool
        Whether a weight may be negative.
    total : float, optional
        The sum of the weights. By default it is free in discrete time, where stability limits it,
        and a continuous system keeps the sum that it has.

    Returns
    -------
    NetworkDesign
        With `.system`, `.weights` by edge, `.value`, `.bound`, `.to_networkx()` and `.plot()`.

    Raises
    ------
    Infeasible
        If no weights are found that give a finite variance; its `.best` is the least rate, and
        its `.system` has it.

    See Also
    --------
    edge_sensitivity, best_edges, best_leaders

    Notes
    -----
    The variance is convex in the weights for gradient descent, heavy ball and the gradient flow,
    unless both the noise and the output are shaped. For any other loop that is decided from the
    formula of one mode's variance. The rate is minimized by semidefinite programs.

    References
    ----------
    Xiao, Boyd and Kim, "Distributed average consensus with least-mean-square deviation".

    Xiao and Boyd, "Fast linear iterations for distributed averaging".

    Ghosh, Boyd and Saberi, "Minimizing effective resistance of a graph".

    Examples
    --------
    >>> import networkx as nx
    >>> averaging = ol.gradient_descent(ol.network(nx.path_graph(4)), alpha=0.5)
    >>> design = ol.best_weights(averaging)
    >>> design
    <3 weights: variance 5 → 4.567025; optimal>
    >>> round(design.weights[1, 2], 4)
    0.8248
    """
    checks.option("minimize", minimize, ("variance", "rate"))
    if not isinstance(signed, bool | np.bool_):
        raise TypeError(f"signed must be True or False, not {signed!r}.")
    limits = (MOST_FOR_RATE, " for the rate") if minimize == "rate" else (MOST_APART, "")
    setting = Setting(system, "best_weights", *limits)
    variables = Variables(setting, bool(signed), _total(setting, total))
    figure, caveat = rate if minimize == "rate" else QUANTITIES["variance"], ""
    if minimize == "rate":
        found = _fastest(variables)
    else:
        setting.require_variance()
        if not (found := _quietest(variables)).converged:
            caveat = "the search stopped before it had settled"
        elif found.bound is None:
            caveat = "a local optimum, as J is not known to be convex"
    before = figure(system)
    w, result, value = _polished(variables, found.w, figure, before)
    if (
        minimize == "variance"
        and 0 < -rate(result, engine="modal").growth < 1e-3 * -rate(system, engine="modal").growth
    ):
        caveat += (
            "; " * bool(caveat)
            + "barely stable, in a mode that the noise or the output hardly touches"
        )
    bound = None
    if found.bound is not None and found.bound <= value * (1 + 1e-7):  # else rounding has spoilt it
        bound = Value(min(found.bound, value), "lower bound")
    weights = ByEdge("weight", variables.weights(w), setting.problem)
    return NetworkDesign(result, weights, [], minimize, value, before, bound, "weights", caveat)


def _total(setting: Setting, total: float | None) -> float | None:
    if total is not None:
        return checks.positive("total", total)
    if setting.loop.continuous:
        return math.fsum(setting.topology.edges[2])
    # Rounding may leave the zeros of Tustin's rule just outside the circle.
    endless = 1e9 * abs(setting.loop.ill_posed_at).min(initial=math.inf)
    if setting.stable and setting.stable[-1][1] >= endless:
        raise ValueError(
            "This loop is stable at any gain, so nothing limits the weights. Give their sum as "
            "total=."
        )
    return None


def _fastest(variables: Variables) -> Solution:
    w, growth, bound, converged = Fastest(variables).solve()
    assert bound is not None
    value, least = (math.exp(min(x, 709)) for x in (growth, bound))
    return Solution(w, value, math.nextafter(least, 0), converged)


def _quietest(variables: Variables) -> Solution:
    setting = variables.setting
    objective = Objective(variables)
    if not objective.has_hessian:
        setting.require_at_most(*MOST_MIXED, MIXED)
    starts = []
    if setting.stable:
        newton = Newton(variables, objective)
        starts = [(J, w) for w in _starts(variables) if (J := newton.value(w)) < math.inf]
    if not starts:
        setting.require_at_most(*MOST_FOR_RATE, " for the rate")
        fastest = _fastest(variables)
        if not setting.stable or (J := newton.value(fastest.w)) == math.inf:
            best = setting.on(variables.topology(fastest.w))
            raise unstable("weights", best, "Change total= or the method's parameters.")
        # Its weights are all but zero on some edges, which is a poor start.
        blends = (fastest.w + (variables.even() - fastest.w) / 4**k for k in range(1, 12))
        starts = [
            next(((x, w) for w in blends if (x := newton.value(w)) < math.inf), (J, fastest.w))
        ]
    kept = sorted(range(len(starts)), key=lambda k: starts[k][0])[:2]
    if setting.is_convex:
        J, w = starts[kept[0]]
        return newton.solve(w, J)
    # Today's weights go last: a tuned method has them near instability, where steps are short.
    return least_of_many(newton, variables, [starts[k] for k in sorted(kept, reverse=True)])


def _starts(variables: Variables) -> list[Array]:
    """Return today's weights, and even ones in the middle of each stable range."""
    today, even = variables.today, variables.even()
    today = today if variables.signed else np.maximum(today, 1e-3 * abs(today).min())
    starts = [variables.scaled(today)] if today.sum() > 0 else []
    if variables.total is not None:
        return [*starts, even]
    return starts + [even * high / 2.6 for _, high in variables.setting.stable]


def _polished(
    variables: Variables, w: Array, figure: Callable[[System], Value], before: Value
) -> tuple[Array, System, Value]:
    """Drop the weights that the barrier alone kept up, and never do worse than today."""
    setting, today = variables.setting, variables.today
    best = w, (system := setting.on(variables.topology(w))), figure(system)

    def cost(value: Value) -> float:
        return getattr(value, "growth", value)

    others = []
    if not variables.signed and (faint := w < 1e-6 * w.max()).any():
        others.append((variables.scaled(w * ~faint), 1e-9))
    is_allowed = variables.signed or today.min() >= 0
    is_allowed &= variables.total is None or math.isclose(today.sum(), variables.total)
    if is_allowed and cost(before) < cost(best[2]) - 1e-7 * abs(cost(before)):
        others.append((today, 0.0))
    for other, slack in others:
        if (changed := variables.system(other)) is not None:
            value = figure(changed)
            if cost(value) <= cost(best[2]) + slack * abs(cost(best[2])):
                best = other, changed, value
    return best
