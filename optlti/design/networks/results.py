"""What a network's design returns: figures by label, which go to NetworkX and onto the graph."""

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, Unpack

import control as ct
import numpy as np

from optlti.analysis.drawing import Positions, graph_of
from optlti.analysis.rate import rate
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.design.tune import Infeasible, infeasible
from optlti.plots.canvas import Canvas
from optlti.plots.graph import Graph, draw_graph
from optlti.plots.style import Colours, Outline
from optlti.plots.toolbox import Where
from optlti.problems.base import Problem
from optlti.problems.topology import Topology
from optlti.systems.system import System

if TYPE_CHECKING:
    import networkx as nx

Edge: TypeAlias = tuple[Hashable, Hashable]

#: A design is called optimal within this relative distance of its bound.
_OPTIMAL = 1e-5


class ByEdge(dict[Edge, float]):
    """A dict with a figure for each edge (u, v), which can also be looked up as (v, u).

    `networkx.set_edge_attributes` and `pandas.Series` take it as it is.
    """

    def __init__(
        self, name: str, values: Array, problem: Problem, changed: Topology | None = None
    ) -> None:
        self._name, self._problem, self._topology = name, problem, changed or problem.topology
        super().__init__(zip(self._topology.edge_labels, values.tolist(), strict=True))

    def _stored(self, edge: Edge) -> Edge:
        turned = isinstance(edge, tuple) and super().__contains__(edge[::-1])
        return edge[::-1] if turned else edge

    def __getitem__(self, edge: Edge) -> float:
        return super().__getitem__(self._stored(edge))

    def __contains__(self, edge: object) -> bool:
        return super().__contains__(self._stored(edge))  # type: ignore[arg-type]

    def get(self, edge: Edge, default: float | None = None) -> float | None:  # type: ignore[override]
        """Return the figure of an edge, or a default.

        Parameters
        ----------
        edge : tuple
            Its two nodes, in either order.
        default : float, optional
            What to return if there is no such edge.

        Returns
        -------
        float or None
        """
        return super().get(self._stored(edge), default)

    def _array(self) -> Array:
        return np.array([self.get(edge, math.nan) for edge in self._topology.edge_labels])

    def _graph(self, pos: Positions | None) -> Graph:
        """Return the graph to draw, with the nodes where the network had them before."""
        graph, (first, second, _) = graph_of(self._problem, pos), self._topology.edges
        steps, n = graph.steps, len(graph.places)
        if graph.steps is not None:
            steps = graph.places[second] - graph.places[first]
            steps[np.isin(first * n + second, graph.first * n + graph.second)] = graph.steps
        leaders = self._topology.anchors != 0
        return replace(graph, first=first, second=second, leaders=leaders, steps=steps)

    def to_networkx(self) -> "nx.Graph":
        """Return the graph with these figures as an edge attribute, beside "weight".

        A node's "leader" is False, True if it is held at zero, or else its gain.

        Returns
        -------
        networkx.Graph
        """
        import networkx as nx

        topology, graph = self._topology, nx.Graph()
        for node, gain in zip(topology.nodes, topology.anchors.tolist(), strict=True):
            graph.add_node(node, leader=gain if 0 < gain < math.inf else gain > 0)
        for edge, weight in zip(topology.edge_labels, topology.edges[2].tolist(), strict=True):
            graph.add_edge(*edge, weight=weight)
        nx.set_edge_attributes(graph, self, self._name)
        return graph

    @documented
    def plot(
        self,
        *,
        pos: Positions | None = None,
        cmap: Colours = None,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Outline],
    ) -> ct.ControlPlot:
        """Draw the graph, with the colour and the width of each edge showing its figure.

        Parameters
        ----------
        {pos} {cmap} {ax}
        label : str, optional
            The colour bar's text.
        {outline}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the markers of the nodes, and ``lines[1, 0]`` the edges.

        See Also
        --------
        network_plot : The variance of each node.

        Examples
        --------
        >>> import networkx as nx
        >>> flow = ol.gradient_flow(ol.network(nx.lollipop_graph(4, 3)))
        >>> plot = ol.edge_sensitivity(flow).plot(cmap="magma")
        """
        canvas = Canvas(ax, label, [self._name], style, Outline, cmap=cmap)
        values = self._array()
        widths = np.nan_to_num(abs(values))
        widths = values if self._name == "weight" else widths + 1e-5 * widths.max(initial=0)
        return draw_graph(self._graph(pos), canvas, edges=values, widths=widths)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDesign:
    """The result of `best_weights`, `best_edges` or `best_leaders`.

    Attributes
    ----------
    system : System
        The same method, with the same parameters, B and C, on the new network.
    weights : ByEdge
        The weight of every edge (u, v) of the new network, those that fell to zero too.
    chosen : list
        The edges that were added or the nodes that became leaders; empty after `best_weights`.
    quantity : {"variance", "rate"}
        What was minimized.
    value, before : Value
        That figure on the new network, and on the old one.
    bound : Value or None
        A proved lower bound on the least figure that any allowed design has.
    optimal : bool
        Whether `value` is within 0.001% of `bound`; for a rate, its logarithm.
    remark : str
        In words, how good the design is known to be.

    Examples
    --------
    >>> import networkx as nx
    >>> design = ol.best_edges(ol.gradient_flow(ol.network(nx.path_graph(4))), 1)
    >>> design
    <edges (0, 3): variance 1.25 → 0.625; optimal>
    >>> list(design.to_networkx().edges(data="added"))
    [(0, 1, False), (0, 3, True), (1, 2, False), (2, 3, False)]
    """

    system: System
    weights: ByEdge
    chosen: list
    quantity: str
    value: Value
    before: Value
    bound: Value | None
    _lever: str
    _caveat: str = ""

    @property
    def optimal(self) -> bool:
        """Whether the bound proves that no allowed design is better."""
        if self.bound is None:
            return False
        scale = float(self.value)
        if self.quantity == "rate" and 0 < scale < math.inf:
            scale = max(scale * abs(math.log(scale)), 0 if self.system.isctime() else 1e-4)
        return self.value <= self.bound + _OPTIMAL * scale

    @property
    def remark(self) -> str:
        """How good the design is known to be."""
        known = (
            "not proved optimal" if self.bound is None else f"the optimum is {self.bound.text()}"
        )
        remarks = ["optimal" if self.optimal else known, self._caveat]
        if self.quantity == "rate" and self.value >= 1:
            remarks.append("still unstable")
        elif self.value > self.before * (1 + 1e-9):
            remarks.append("worse than before")
        return "; ".join(filter(None, remarks))

    def __repr__(self) -> str:
        some = ", ".join(map(repr, self.chosen[:10])) + ", …" * (len(self.chosen) > 10)
        what = f"{len(self.weights):,} weights" if self._lever == "weights" else self._lever
        return (
            f"<{f'{what} {some}'.strip()}: {self.quantity} {self.before.text()} → "
            f"{self.value.text()}; {self.remark}>"
        )

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(repr(self))}</code>"

    def to_networkx(self) -> "nx.Graph":
        """Return the new network, with the attributes "weight" and "added" on each edge.

        A node's "leader" is False, True if it is held at zero, or else its gain.

        Returns
        -------
        networkx.Graph
        """
        graph, new = self.weights.to_networkx(), self.chosen if self._lever == "edges" else []
        added = set(map(frozenset, new))
        for *ends, data in graph.edges(data=True):
            data["added"] = frozenset(ends) in added
        return graph

    @documented
    def plot(
        self,
        *,
        pos: Positions | None = None,
        cmap: Colours = None,
        ax: Where = None,
        label: str | None = None,
        **style: Unpack[Outline],
    ) -> ct.ControlPlot:
        """Draw the new network: its weights, or with what was chosen in red.

        Line keywords apply to what was chosen, or else to the edges. The title gives the figure
        before and after, unless you give one.

        Parameters
        ----------
        {pos} {cmap} {ax}
        label : str, optional
            The text of the colour bar, or of the legend's entry for what was chosen.
        {outline}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the markers of the nodes, and ``lines[1, 0]`` the edges.

        See Also
        --------
        network_plot : The variance of each node.

        Examples
        --------
        >>> import networkx as nx
        >>> flow = ol.gradient_flow(ol.network(nx.lollipop_graph(4, 3)))
        >>> plot = ol.best_edges(flow, 2).plot(color="tab:green")
        """
        text = {"weights": "weight", "leaders": "chosen", "edges": "added"}[self._lever]
        canvas = Canvas(ax, label, [text], style, Outline, cmap=cmap)
        graph, values = self.weights._graph(pos), self.weights._array()
        title = f"{self.quantity} {self.before.text('.5g')} → {self.value.text('.5g')}"
        if self._lever == "weights":
            return draw_graph(graph, canvas, edges=values, widths=values, title=title)
        if self._lever == "leaders":
            places = {node: index for index, node in enumerate(graph.labels)}
            marks = [places[node] for node in self.chosen]
            return draw_graph(graph, canvas, marked_nodes=marks, title=title)
        added = set(map(frozenset, self.chosen))
        marks = [k for k, edge in enumerate(self.weights) if frozenset(edge) in added]
        return draw_graph(graph, canvas, marked_edges=marks, title=title)


def unstable(what: str, system: System, remedy: str) -> Infeasible:
    """Return the refusal of a design that no choice was found to make stable."""
    best = rate(system)
    text = (
        f"No {what} were found that make the system stable, so its variance is infinite. The best "
        f"rate that was reached is {best:.7g}, by this error's `.system`. {remedy}"
    )
    return infeasible(text, "rate", best, system)
