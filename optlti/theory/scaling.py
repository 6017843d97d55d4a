"""How the variance a node grows with a torus, for the tuned methods or for any systems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, Unpack

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.variance import variance
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.plots.canvas import Canvas
from optlti.plots.scaling import Series, draw_scaling
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.problems.base import Problem
from optlti.problems.torus import torus
from optlti.systems import methods
from optlti.systems.plain import as_list, display_name
from optlti.systems.system import System, own_system
from optlti.theory.bounds import variance_bounds
from optlti.theory.closed_forms import METHODS, NamedMethod, method_name

_NAMES = dict(zip(METHODS, ("gradient descent", "heavy ball", "Nesterov"), strict=True))

#: A system that is moved to each torus as it is, or a function that builds one there.
Member: TypeAlias = System | Callable[[Problem], System]


class Order(NamedTuple):
    """The growth κ^power · (log κ)^logs; call it on κ to evaluate it.

    Attributes
    ----------
    power, logs : float
        The two exponents.
    """

    power: float
    logs: float

    def __call__(self, kappa: float | Array) -> Array:
        return np.power(kappa, self.power) * np.log(kappa) ** self.logs

    def __str__(self) -> str:
        power = {0: "", 0.25: "κ^¼", 0.5: "√κ", 1: "κ"}.get(self.power, f"κ^{self.power:.3f}")
        logs = {0.0: "", 1.0: "log κ"}.get(self.logs, f"(log κ)^{self.logs:.2f}")
        return f"{power} {logs}".strip() or "1"

    def rounded(self) -> "Order":
        """Return the nearest order with a power in quarters and a whole number of logarithms.

        Returns
        -------
        Order
        """
        return Order(round(4 * self.power) / 4, round(self.logs))

    def in_nodes(self, dim: int) -> str:
        """Write the order by the number of nodes n of a torus, on which κ grows as n^(2/dim).

        Parameters
        ----------
        dim : int
            The dimension of the torus.

        Returns
        -------
        str
            Such as "n^(1/3)", rounded as by `rounded`.
        """
        power = Fraction(round(4 * self.power), 2 * dim)
        text = f"n^{power}" if power.denominator == 1 else f"n^({power})"
        logs = {0: "", 1: "log n"}.get(round(self.logs), f"(log n)^{round(self.logs)}")
        return f"{ {'n^0': '', 'n^1': 'n'}.get(text, text) } {logs}".strip() or "1"


@documented
def predicted_order(method: NamedMethod, dim: int) -> Order:
    """Return the order of J/n on a large torus, for a method that is tuned as in `table_one`.

    Near the slow end Ĵ(λ) is about κᵃ/λᵇ, and the mean of 1/λᵇ over a torus grows as κ^(b − d/2),
    as log κ where b = d/2, and not at all beyond. For gradient descent (a, b) = (0, 1), and for
    heavy ball (½, 1). Nesterov's is like heavy ball's up to λ = 1/√κ, and 1/λ² from there on.

    Parameters
    ----------
    {method}
    dim : int
        The dimension d of the torus.

    Returns
    -------
    Order
        A named tuple (power, logs).

    References
    ----------
    {mohammadi}
    Theorem 3 and Table II.

    Examples
    --------
    >>> [str(ol.theory.predicted_order("nesterov", dim)) for dim in range(1, 6)]
    ['κ', '√κ log κ', 'κ^¼', 'log κ', '1']
    """
    method, dim = method_name(method), checks.whole("dim", dim, 1)
    if method == "nesterov" and dim > 2:
        return Order(max(0.0, 1 - dim / 4), int(dim == 4))
    return Order(max(0.0, 1 - dim / 2) + (method != "gradient_descent") / 2, int(dim == 2))


@dataclass(frozen=True, eq=False, repr=False)
class TorusScaling:
    """The variance of some systems on growing tori; print it for a table.

    Attributes
    ----------
    dim : int
    sides : list of int
    kappa : ndarray
        The condition number at each side.
    per_node : dict of ndarray
        J/n at each side, by the name of the method or the system.
    predicted : dict of Order
        The order that theory gives, for those that it covers.
    """

    dim: int
    sides: list[int]
    kappa: Array
    per_node: dict[str, Array]
    predicted: dict[str, Order]
    #: Whether these are the three tuned methods, which `variance_bounds` covers.
    _tuned: bool = False

    def fit(self, method: NamedMethod) -> Order:
        """Fit log(J/n) = c + power·log κ + logs·log log κ to the larger half of the tori.

        Parameters
        ----------
        method : str or callable
            A key of `per_node`; for the three tuned methods, optlti's function will do too.

        Returns
        -------
        Order
        """
        larger = slice(-max(3, len(self.sides) // 2), None)
        logs = np.log(self.kappa[larger])
        columns = np.column_stack([logs, np.log(logs), np.ones(len(logs))])
        name = method_name(method) if self._tuned else checks.option("name", method, self.per_node)
        values = np.log(self.per_node[name][larger])
        return Order(*np.linalg.lstsq(columns, values)[0][:2].tolist())

    def _shown(self, name: str) -> str:
        return _NAMES[name] if self._tuned else name

    def _words(self, order: Order) -> str:
        return str(order) if self._tuned else order.in_nodes(self.dim)

    def __repr__(self) -> str:
        width = max(len(self._shown(name)) for name in self.per_node) + 2
        of, last = "" if self._tuned else " of κ", "predicted" * bool(self.predicted)
        lines = [
            f"J/n on tori of dimension {self.dim}, sides {self.sides[0]:,} to {self.sides[-1]:,}",
            f"{'power' + of:>{width + 7}}{'logs':>7}  {'fitted':<12}{last}",
        ]
        for name in self.per_node:
            fit = self.fit(name)
            predicted = self._words(self.predicted[name]) if self.predicted else ""
            lines.append(
                f"{self._shown(name):{width}}{fit.power:z7.3f}{fit.logs:z7.2f}  "
                f"{self._words(fit.rounded()):12}{predicted}"
            )
        return "\n".join(line.rstrip() for line in lines)

    @documented
    def plot(
        self, *, ax: Where = None, label: str | Sequence[str] | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw J/n as markers, and as lines the predicted orders, or else the fitted ones.

        The tuned methods are drawn against κ, with their `variance_bounds`; others against n.

        Parameters
        ----------
        {ax} {label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[i, 0]`` lists the markers, the order and any bounds of system i.

        See Also
        --------
        predicted_order : The orders of the tuned methods.

        Examples
        --------
        >>> plot = ol.theory.torus_scaling(1).plot(title="rings")
        """
        canvas = Canvas(ax, label, list(map(self._shown, self.per_node)), style)
        series, nodes = [], [side**self.dim for side in self.sides]
        for (name, values), shown in zip(self.per_node.items(), canvas.labels, strict=True):
            order = self.predicted.get(name) or self.fit(name).rounded()
            scaled = order(self.kappa) * values[-1] / order(self.kappa[-1])
            bounds = [
                np.divide(variance_bounds(name, n - 1, kappa), float(n))
                for n, kappa in zip(nodes, self.kappa, strict=True)
                if self._tuned
            ]
            text = f"{shown}: {self._words(order)}"
            series.append(Series(text, values, scaled, np.transpose(bounds)))
        x = self.kappa if self._tuned else np.array(nodes, dtype=float)
        xlabel = r"condition number $\kappa$" if self._tuned else "nodes $n$"
        return draw_scaling(x, series, canvas, xlabel, "predicted" if self.predicted else "fitted")


@documented
def torus_scaling(
    dim: int,
    sides: ArrayLike | None = None,
    *,
    systems: Member | Iterable[Member] | Mapping[str, Member] | None = None,
) -> TorusScaling:
    """Compute J/n on growing tori, for any systems or for the three methods of `table_one`.

    Parameters
    ----------
    dim : int
        The dimension of the tori.
    sides : sequence of int, optional
        Three or more sides, none below 4. The default is 10, 100, …, 10⁸: the orders are
        approached slowly, and log κ is told from a small power only over many decades.
    systems : System, function, or a list or a dict by name of them, optional
        A system, such as one of `multi_agent`, is moved to each torus with its parameters, noise
        and output. A function is called on each torus, so it can tune a method anew.

    Returns
    -------
    TorusScaling
        With `.kappa`, `.per_node`, `.fit(method)` and `.plot()`.

    See Also
    --------
    predicted_order : The order that the fit should approach.

    References
    ----------
    {mohammadi}
    Theorem 3 and Table II.

    Examples
    --------
    >>> print(ol.theory.torus_scaling(2).fit("heavy_ball").rounded())
    √κ log κ
    >>> s = ct.tf("s")
    >>> formation = ol.multi_agent(1 / s**2, ol.torus(4), 1 + s, name="global")
    >>> study = ol.theory.torus_scaling(1, systems=formation)
    >>> study.fit("global").in_nodes(1)
    'n^3'
    """
    dim = checks.whole("dim", dim, 1)
    given = 10 ** np.arange(1, 9) if sides is None else np.ravel(np.asarray(sides, dtype=object))
    sides = sorted({checks.whole("side", side, 4) for side in given})
    if len(sides) < 3:
        raise ValueError(f"The fit needs three different sides or more, and has {len(sides)}.")
    tori = [torus(side, dim) for side in sides]
    tuned = systems is None
    members = (
        {name: getattr(methods, name) for name in METHODS} if tuned else _named(systems, tori[0])
    )
    table = [
        [_per_node(member, net) for member in members.values()] for net in progress(tori, "tori")
    ]
    kappa = np.array([net.kappa for net in tori])
    per_node = dict(zip(members, np.transpose(table), strict=True))
    predicted = {name: predicted_order(name, dim) for name in members if tuned}
    return TorusScaling(dim, sides, kappa, per_node, predicted, tuned)


def _built(member: Member, net: Problem) -> System:
    if isinstance(member, ct.InputOutputSystem) or not callable(member):
        return own_system(member, "torus_scaling").on(net)
    return own_system(member(net), "torus_scaling")


def _named(systems: Any, net: Problem) -> dict[str, Member]:
    if isinstance(systems, Mapping):
        return dict(zip(map(str, systems), as_list(systems.values()), strict=True))
    members = as_list(systems)
    names = [display_name(_built(member, net)) for member in members]
    if len(set(names)) < len(names):
        raise ValueError(f"The names {names} repeat; give the systems in a dict, by other names.")
    return dict(zip(names, members, strict=True))


def _per_node(member: Member, net: Problem) -> float:
    system = _built(member, net)
    if not 0 < (J := variance(system)) < np.inf:
        raise ValueError(
            f"{display_name(system)} has the variance {J:g} on {net!r}, so it has no order of "
            "growth. See `margins` for the stable range of λ, which must hold 0 < λ ≤ 4·dim."
        )
    return J / net.n
