"""Whether a graph can come to agree: its leaders, and the nodes that hear of none."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from optlti.core import checks
from optlti.core.checks import Array
from optlti.problems import entries, labels
from optlti.problems.shaping import Labels
from optlti.problems.topology import Topology
from optlti.spectra.matrices.unsymmetric import components


def with_leaders(graph: Topology, leaders: Labels | Mapping[Hashable, float] | None) -> Topology:
    """Return the graph with nodes that are held at zero, or that have gains on their own state."""
    given: Any = _gains(leaders, graph) if hasattr(leaders, "loc") else leaders
    if given is None or (np.iterable(given) and not len(given := _sized(given))):
        return graph
    chosen, gains = labels.listed("leaders", given, lambda: graph.nodes), np.array(np.inf)
    if isinstance(given, Mapping):
        gains = np.array(
            [checks.positive(f"The gain of leader {k!r}", x) for k, x in given.items()]
        )
        entries.require_scale("leaders", gains)
    anchors = np.zeros(len(graph.anchors))
    anchors[labels.positions("leaders", chosen, graph.nodes)] = gains
    if np.isinf(anchors).all():
        raise ValueError("Every node is a leader that is held at zero; leave at least one out.")
    return replace(graph, anchors=anchors)


def _gains(series: Any, graph: Topology) -> dict[Hashable, float]:
    """Read a Series as gains by label, unless it could as well be a column of labels."""
    if series.ndim != 1 or (series.dtype.kind != "f" and set(series) <= set(graph.nodes)):
        raise TypeError(
            "This pandas object could hold the leaders or their gains. Give `list(leaders)` for "
            "nodes that are held at zero, or `dict(leaders)` for a gain at each label."
        )
    return dict(series.items())


def _sized(given: Any) -> Any:
    return given if hasattr(given, "__len__") else list(given)


def agreeing(graph: Topology, component: str | None) -> Topology:
    """Return the graph, or its largest component, if it all comes to one value or to a leader."""
    led = graph.anchors > 0
    if not (graph.weights.nnz or led.any()):
        raise ValueError("The graph has no edges between distinct nodes; give it at least one.")
    count, owner = csgraph.connected_components(graph.weights, directed=False)
    kept = np.flatnonzero(owner == np.bincount(owner).argmax())
    if count > 1 and component is not None:
        if led.sum() > led[kept].sum():
            outside = _named(graph, np.setdiff1d(np.flatnonzero(led), kept))
            raise ValueError(f"The leaders {outside} are not in the largest component; drop them.")
        nodes = [graph.nodes[i] for i in kept.tolist()]
        graph = Topology(graph.weights[kept][:, kept], nodes, graph.anchors[kept], graph.directed)
        led, owner, count = led[kept], owner[kept] * 0, 1
    closed = np.arange(count)
    if graph.directed:
        owner, closed = components(graph.weights)
    unled = np.setdiff1d(closed, owner[led])
    if led.any() and len(unled):
        raise ValueError(
            f"The nodes {_named(graph, np.flatnonzero(np.isin(owner, unled)))} have no path to a "
            "leader, so they never come to zero. Make one of each such group a leader."
        )
    if len(unled) > 1 and graph.directed:
        groups = "; ".join(_named(graph, np.flatnonzero(owner == part)) for part in unled[:5])
        raise ValueError(
            f"The graph cannot reach agreement: {len(unled):,} groups of nodes measure no node "
            f"outside themselves ({groups}{'; …' * (len(unled) > 5)}). Link them, or give a leader "
            "in each with leaders=. An edge i → j means that i measures j."
        )
    if len(unled) > 1:
        raise ValueError(
            f"The graph is disconnected: its {count:,} components never agree on one average. "
            f'Pass component="largest" for the one with {len(kept):,} of its {len(owner):,} nodes, '
            "or give a leader in each with leaders=."
        )
    return graph


def _named(graph: Topology, places: Array) -> str:
    return ", ".join(repr(graph.nodes[i]) for i in places[:8].tolist()) + ", …" * (len(places) > 8)
