"""The edges to add to a network, or the nodes to make its leaders."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from optlti.analysis.rate import rate
from optlti.analysis.variance import variance
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.design.networks import candidates as batches
from optlti.design.networks.candidates import GROUND, Batch, Choice
from optlti.design.networks.exchange import Exchange
from optlti.design.networks.mixed import ByFrequencies
from optlti.design.networks.resolvents import partial_fractions, rounding
from optlti.design.networks.results import ByEdge, Edge, NetworkDesign, unstable
from optlti.design.networks.setting import MIXED, Setting
from optlti.design.networks.updates import ByResolvents, Updates, eigenvalue_range
from optlti.problems import labels
from optlti.problems.network import Graph
from optlti.problems.shaping import Labels
from optlti.problems.topology import Topology
from optlti.systems.system import System

#: The most nodes where the modes stay apart and where they mix, and the most choices.
MOST_APART, MOST_MIXED, MOST_CHOSEN = 7000, 1000, 1000

_MOST_LISTED = 25_000_000


def best_edges(
    system: System, count: int, candidates: Iterable[Edge] | Graph | None = None
) -> NetworkDesign:
    """Return the system with the `count` new edges of weight 1 that cut its variance most.

    The method's parameters are held fixed, and so are B and C: a new edge brings no noise or output
    of its own. Edges that would make the system unstable are skipped. If that leaves too few, the
    result has fewer, and says so.

    Parameters
    ----------
    system : System
        A method or SISO agent on an undirected network, with any noise and output.
    count : int
        How many edges to add.
    candidates : iterable of pairs, or networkx.Graph, optional
        The edges to choose from, by label; one that the network has already gains 1 in weight. By
        default every pair of nodes that has no edge.

    Returns
    -------
    NetworkDesign
        With `.system`, `.chosen`, `.value`, `.to_networkx()` and `.plot()`. It has a `.bound` only
        if there were so few sets that all were tried.

    Raises
    ------
    Infeasible
        If the system is unstable, and no edges are found that change this.

    See Also
    --------
    best_leaders, best_weights, edge_sensitivity

    Notes
    -----
    The search adds the best edge at a time, and then exchanges each for a better one until none is
    left. Rank-one updates score all candidates at once. A small network gets several starts.

    Where both the noise and the output are shaped, the default candidates of over 300 nodes are cut
    to a shortlist, which may lack the best edge; the result then says so. Listed `candidates` are
    never cut, so ``candidates=nx.non_edges(graph)`` scores them all, which takes longer.

    Examples
    --------
    >>> import networkx as nx
    >>> flow = ol.gradient_flow(ol.network(nx.karate_club_graph(), weight=None))
    >>> ol.best_edges(flow, 2, candidates=[(0, 33), (11, 25), (16, 26), (4, 5)])
    <edges (11, 25), (16, 26): variance 6.915709 → 6.162581; optimal>
    """
    setting = _setting(system, "best_edges")
    graph, n, order = setting.topology, setting.size, _order(setting)
    if candidates is None:
        links = sparse.csr_array(graph.weights[order[:n]][:, order] != 0)
        ends = np.argwhere(~links[:, n:].toarray()) + np.array([0, n])
        offered = batches.missing(links[:, :n]) + batches.listed(ends, n)
        total = (n * (n - 1) - links[:, :n].count_nonzero()) // 2 + len(ends)
    else:
        ends = np.unique(np.sort(order.argsort()[_pairs(candidates, graph.nodes)]), axis=0)
        ends = ends[ends[:, 0] < n]
        offered, total = batches.listed(ends, n), len(ends)
    return _design(setting, "edges", count, offered, total, total)


def best_leaders(system: System, count: int, candidates: Labels | None = None) -> NetworkDesign:
    """Return the system with the `count` new leaders, held at zero, that cut its variance most.

    The method's parameters are held fixed, and so are B and C, less the leaders' own rows and
    columns. A first leader can raise the variance, since the network's average then counts. Leaders
    that would make the system unstable are skipped. If that leaves too few, the result says so.

    Parameters
    ----------
    system : System
        A method or SISO agent on an undirected network, with any noise and output. Leaders that it
        has already stay.
    count : int
        How many leaders to add.
    candidates : list, optional
        The labels of the nodes to choose from; by default all.

    Returns
    -------
    NetworkDesign
        With `.system`, `.chosen`, `.value`, `.to_networkx()` and `.plot()`. It has a `.bound` only
        if there were so few sets that all were tried.

    Raises
    ------
    Infeasible
        If the system is unstable, and no leaders are found that change this.

    See Also
    --------
    best_edges : The same search, for edges.

    References
    ----------
    Lin, Fardad and Jovanović, "Algorithms for leader selection in stochastically forced consensus
    networks".

    Examples
    --------
    >>> import networkx as nx
    >>> ol.best_leaders(ol.gradient_flow(ol.network(nx.karate_club_graph(), weight=None)), 3)
    <leaders 0, 16, 33: variance 6.915709 → 6.289927; optimal>
    """
    setting = _setting(system, "best_leaders")
    n, rows = setting.size, np.arange(setting.size)
    if candidates is not None:
        nodes = setting.topology.nodes
        given = labels.listed("candidates", candidates, lambda: nodes)
        rows = _order(setting).argsort()[labels.positions("candidates", given, nodes)]
        rows = np.sort(rows[rows < n])
    offered = batches.listed(np.c_[rows, np.full(len(rows), GROUND)], n)
    return _design(setting, "leaders", count, offered, len(rows), min(len(rows), n - 1))


def _setting(system: System, caller: str) -> Setting:
    setting = Setting(system, caller, (MOST_APART, 10**7))
    setting.require_variance()
    return setting


def _order(setting: Setting) -> Array:
    """Return the nodes that have a state, and then the leaders that are held at zero."""
    return np.argsort(np.isinf(setting.topology.anchors), kind="stable")


def _pairs(given: Iterable[Edge] | Graph, nodes: Sequence[Hashable]) -> Array:
    """Return the positions of the two ends of each candidate."""
    rows = given.edges() if isinstance(given, Graph) else given
    if hasattr(rows, "itertuples"):
        rows = rows.itertuples(index=False)
    try:
        pairs = [(u, v) for u, v in islice(rows, _MOST_LISTED + 1)]
    except (TypeError, ValueError):
        raise TypeError("candidates must hold pairs of labels, as in [(u, v), …].") from None
    if not 0 < len(pairs) <= _MOST_LISTED:
        raise ValueError(f"candidates must hold from 1 to {_MOST_LISTED:,} pairs of labels.")
    ends = [x.item() if isinstance(x, np.generic) else x for pair in pairs for x in pair]
    places = labels.positions("candidates", ends, nodes).reshape(-1, 2)
    if (loops := places[:, 0] == places[:, 1]).any():
        raise ValueError(f"candidates holds the self-loop {pairs[loops.argmax()]!r}; leave it out.")
    return places


def _updates(setting: Setting, leaders: bool, count: int, offered: list[Batch]) -> Updates:
    span, problem = eigenvalue_range(setting, leaders, count), setting.problem
    # A resolvent of today's Λ does not exist at one of its eigenvalues.
    is_regular = setting.is_stable(problem.spectrum) or problem.n > MOST_MIXED
    is_regular &= not np.isclose(
        np.reshape(setting.stable, (-1, 1)), [problem.m, problem.L], 1e-9, 0
    ).any()
    kernel = setting.kernel if is_regular else None
    if kernel is not None and (f := partial_fractions(kernel, *span)):
        held = sum(4 if pole.imag else 2 for pole in f.terms) * problem.n**2
        checks.fits(
            "The resolvents", held / 1.6, "Design a part of the network, or a simpler loop."
        )
        return ByResolvents(setting, leaders, span, offered, f)
    setting.require_at_most(MOST_MIXED, when=MIXED)
    return ByFrequencies(setting, leaders, span, offered)


def _changed(setting: Setting, leaders: bool, chosen: Sequence[Choice]) -> tuple[Topology, list]:
    """Return the new graph, and the choices by label, in the order of the nodes."""
    graph, order = setting.topology, _order(setting).tolist()
    if leaders:
        places, anchors = sorted(order[row] for row, _ in chosen), graph.anchors.copy()
        anchors[places] = np.inf
        return replace(graph, anchors=anchors), [graph.nodes[i] for i in places]
    pairs = sorted(sorted((order[i], order[j])) for i, j in chosen)
    ends = np.array(pairs, dtype=int).reshape(-1, 2).T
    once = sparse.csr_array((np.ones(len(pairs)), tuple(ends)), shape=graph.weights.shape)
    weights = sparse.csr_array(graph.weights + once + once.T)
    return replace(graph, weights=weights), [(graph.nodes[i], graph.nodes[j]) for i, j in pairs]


def _design(
    setting: Setting, lever: str, count: int, offered: list[Batch], total: int, most: int
) -> NetworkDesign:
    """Choose `count` of the `total` candidates that are offered, or the `most` that can be."""
    asked, leaders = checks.whole("count", count, 1, MOST_CHOSEN), lever == "leaders"
    count, before = min(asked, most), variance(setting.system, engine="modal")
    chosen: Sequence[Choice] = ()
    is_proved, caveat = False, ""
    if count:
        updates = _updates(setting, leaders, count, offered)
        with progress(None, f"passes over the {lever}") as bar:
            search = Exchange(updates, total, bar)
            found = search.best(count)
        if not found.unstable or math.isinf(before):
            chosen = found.chosen
        is_proved = isinstance(updates, ByResolvents) and len(chosen) == asked
        is_proved, caveat = is_proved and search.is_exhaustive(count), updates.caveat
    graph, names = _changed(setting, leaders, chosen)
    system = setting.on(graph)
    if math.isinf(value := variance(system, engine="modal")):
        remedy = "Allow more of them, change the parameters, or try `best_weights`."
        raise unstable(lever, min(system, setting.system, key=rate), remedy)
    if len(chosen) < asked:
        cause = (
            "there are no more" if len(chosen) == most else "no more were found to keep it stable"
        )
        caveat += "; " * bool(caveat) + f"only {len(chosen)} of {asked}, as {cause}"
    slack = 4 * rounding(system.problem.kappa)
    bound = Value(value * (1 - slack), "lower bound") if is_proved else None
    weights = ByEdge("weight", graph.edges[2], setting.problem, graph)
    return NetworkDesign(system, weights, names, "variance", value, before, bound, lever, caveat)
