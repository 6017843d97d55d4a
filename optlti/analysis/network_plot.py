"""The variance of each node, on the graph."""

from typing import Unpack

import control as ct
import numpy as np

from optlti.analysis.covariance import covariance
from optlti.analysis.drawing import Positions, graph_of
from optlti.analysis.sources import variance_by_source
from optlti.core import checks
from optlti.core.docstrings import documented
from optlti.plots.canvas import Canvas
from optlti.plots.graph import draw_graph
from optlti.plots.style import Colours, Outline
from optlti.plots.toolbox import Where
from optlti.problems import labels
from optlti.problems.base import Problem
from optlti.systems.plain import display_name
from optlti.systems.system import System, own_system


@documented
def network_plot(
    system: System | Problem,
    by: str = "source",
    *,
    pos: Positions | None = None,
    cmap: Colours = None,
    ax: Where = None,
    label: str | None = None,
    **style: Unpack[Outline],
) -> ct.ControlPlot:
    """Draw the graph, with each node coloured by the variance that it causes, or by its own.

    Where the noise or the output is on the edges, the edges are coloured. A node without noise, or
    outside the output, has no colour. Leaders are squares, and an arrow i → j says that i measures
    j. In a large graph, the nodes with the dozen largest figures are enlarged. The title is the
    system's name unless one is given, and line keywords apply to the edges. Of more than 20,000
    uncoloured edges in a dense graph, those that others bury are left out.

    Parameters
    ----------
    system : System or Problem
        On a network, a torus, or any matrix, whose entries off the diagonal are then the edges. A
        problem alone is drawn without colours.
    by : {"source", "variance"}, optional
        The figures of `variance_by_source` (the default), or the diagonal of `covariance`, in which
        the outputs of one agent are added up. Either way they sum to `variance`.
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
    variance_by_source, covariance : The figures.
    best_edges, best_leaders, best_weights : Change the network to cut them.

    Examples
    --------
    >>> import networkx as nx
    >>> club = ol.network(nx.karate_club_graph(), weight=None, leaders=[0])
    >>> plot = ol.network_plot(ol.gradient_flow(club))
    """
    by_source = checks.option("by", by, ("source", "variance")) == "source"
    if isinstance(system, Problem):
        return draw_graph(graph_of(system, pos), Canvas(ax, label, [""], style, Outline))
    system = own_system(system, "network_plot")
    side = system.wiring.noise if by_source else system.wiring.output
    steps = system.signals.noise if by_source else system.signals.output
    if any(step.name in ("B", "C") and step.matrix is not None for step in steps):
        what, other = (
            ("noise passes through B", "variance")
            if by_source
            else ("output passes through C", "source")
        )
        raise ValueError(
            f"The {what}, so its signals belong to no node or edge. Draw by={other!r}, or "
            'choose signals with nodes=, covariance= or "edges".'
        )
    graph = graph_of(system.problem, pos)
    found = variance_by_source(system) if by_source else covariance(system, diagonal=True)
    known = system.problem.topology.edge_labels if side.on_edges else graph.labels
    values = np.full(len(known), np.nan)
    places = labels.positions("The system", side.labels, known)
    values[places] = found.reshape(side.count, -1).sum(axis=1)
    thing = "edge" if side.on_edges else "node"
    text = f"variance that the {thing}'s noise causes" if by_source else f"variance of the {thing}"
    canvas, title = Canvas(ax, label, [text], style, Outline, cmap=cmap), display_name(system)
    if side.on_edges:
        return draw_graph(graph, canvas, edges=values, title=title)
    return draw_graph(graph, canvas, nodes=values, title=title)
