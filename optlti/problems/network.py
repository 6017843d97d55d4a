"""Consensus on a graph."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from optlti.core import checks
from optlti.numerics.poles import EPS
from optlti.problems import entries, reach, rounding
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.matrix import MatrixProblem, from_matrix
from optlti.problems.products import Operator, prepare
from optlti.problems.shaping import Labels
from optlti.problems.topology import Topology
from optlti.problems.unsymmetric import Unsymmetric
from optlti.spectra.matrices import eigen
from optlti.spectra.matrices.sampled import Sampled

#: Edge weights without self-loops, any names of the nodes, and the epsilon of the weights' type.
Edges = tuple[sparse.csr_array, Sequence[Hashable] | None, float]

_NOT_A_LAPLACIAN = (
    "The rows of laplacian do not sum to zero{}. Pass an adjacency matrix as the first argument, "
    "and a grounded Laplacian to `coupling`; a normalized Laplacian is not supported. If digits "
    "were lost, as in a text file, pass minus its off-diagonal part as the adjacency matrix."
)


@runtime_checkable
class Graph(Protocol):
    """What is read of a NetworkX graph."""

    edges: Any

    def is_directed(self) -> bool: ...

    def __iter__(self) -> Iterator[Hashable]: ...


def network(
    graph: Graph | MatrixLike | None = None,
    weight: Hashable = "weight",
    component: str | None = None,
    *,
    laplacian: MatrixLike | None = None,
    directed: bool = False,
    leaders: Labels | Mapping[Hashable, float] | None = None,
) -> Problem:
    """Return the problem of averaging over a graph, f(x) = ½ Σ w_ij (x_i − x_j)² over its edges.

    The Hessian is the Laplacian. Its zero mode, the average, is left out, so m is the algebraic
    connectivity. Self-loops change nothing, and parallel edges add up.

    Parameters
    ----------
    graph : networkx.Graph, networkx.MultiGraph, array_like, sparse matrix or DataFrame
        A graph, or its adjacency matrix.
    weight : str or None, optional
        The edge attribute that holds the weights; an edge without it weighs 1. With None every
        edge weighs 1, in a matrix too.
    component : {None, "largest"}, optional
        Whether a disconnected graph is refused, or its largest component is taken. The nodes
        that remain are in `labels`.
    laplacian : array_like, sparse matrix, DataFrame or LinearOperator, optional
        The Laplacian itself, in place of `graph`.
    directed : bool, optional
        Whether an edge i → j means that i measures j, and j not i. The eigenvalues may then be
        complex, and `m` and `L` are their least and greatest modulus. The output is still the
        deviation from the plain average.
    leaders : list or dict, optional
        Nodes that are held at zero, and drop out; or for each node a gain on its own state, with
        which it stays, and is noisy. Either way no average is left out, and the graph may be
        disconnected if each part has a leader.

    Returns
    -------
    Problem

    See Also
    --------
    torus : A ring or a periodic lattice of any size.
    network_plot : Draws the variance of each node on the graph.

    Examples
    --------
    >>> ol.network([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    network(n=3, m=1, L=3)
    >>> import networkx as nx
    >>> ol.network(nx.Graph(["ab", "bc", "xy"]), component="largest").labels
    ['a', 'b', 'c']
    >>> ol.network(nx.path_graph(4, nx.DiGraph), directed=True, leaders=[3])
    network(directed, n=3, m=1, L=1)
    """
    if (graph is None) == (laplacian is None):
        raise TypeError("Give either a graph (or its adjacency matrix) or laplacian=, not both.")
    if hasattr(laplacian, "edges"):
        raise TypeError("laplacian= takes a matrix; give a graph as the first argument.")
    if component is not None:
        checks.option("component", component, ["largest"])
    if isinstance(graph, LinearOperator):
        raise TypeError("An operator has no edges to read; give the Laplacian's as laplacian=.")
    given = prepare("laplacian", laplacian) if isinstance(laplacian, LinearOperator) else laplacian
    if isinstance(given, Operator):
        if directed or leaders is not None:
            raise ValueError(
                "Directions and leaders need the edges; give a matrix, not an operator."
            )
        return _from_operator(given, weight)

    if isinstance(graph, Graph):
        weights, labels, eps = _from_graph(graph, weight, directed)
    else:
        read, matrix = (_from_adjacency, graph) if given is None else (_from_laplacian, given)
        weights, labels, eps = read(matrix, directed)
        if weight is None:
            weights.data[:] = 1
    with suppress(ValueError):  # both directions of every link may agree, up to rounding
        weights = entries.symmetric(weights, eps, "", of_graph=True) if directed else weights
    nodes = range(weights.shape[0]) if labels is None else labels
    topology = reach.with_leaders(Topology(weights, nodes, np.zeros(len(nodes)), directed), leaders)
    topology = reach.agreeing(topology, component)
    signed = not topology.directed and topology.weights.data.min(initial=0) < 0
    if signed and (resolution := rounding.resolution(eps, weights.data)):
        # Weights of both signs can cancel, so the graph must bear each being rounded down.
        lowered = topology.weights - resolution * abs(topology.weights)
        from_topology(replace(topology, weights=lowered))
    return from_topology(topology)


def from_topology(topology: Topology) -> Problem:
    """Return the problem on a graph that can reach agreement."""
    matrix, leaderless = topology.laplacian(), not topology.anchors.any()
    problem: Problem
    if topology.directed and (matrix != matrix.T).sum():
        problem = Unsymmetric(matrix, leaderless, topology.labels)
        if not problem.m:
            eigen.refuse(matrix, True)
    else:
        try:
            problem = from_matrix(matrix, leaderless, topology.labels)
        except eigen.NotDefinite:  # in the words for a network, with leaders too
            eigen.refuse(matrix, True)
    problem._topology = topology
    return problem


def _from_graph(graph: Graph, weight: Hashable, directed: bool) -> Edges:
    if graph.is_directed() and not directed:
        raise ValueError(
            "The graph is directed. Use `network(graph, directed=True)`, in which an edge i → j "
            "means that i measures j."
        )
    labels = list(graph)
    if not labels:
        raise ValueError("The graph is empty; give one with at least two nodes and an edge.")
    number = {node: index for index, node in enumerate(labels)}
    edges = list(graph.edges(data=True))
    if weight not in ("weight", None) and not any(weight in data for *_, data in edges):
        known = sorted({repr(key) for *_, data in edges for key in data})
        raise ValueError(
            f"No edge has the attribute {weight!r}; "
            f"choose one of {', '.join([*known, 'None (unweighted)'])}."
        )
    ends = [number[u] for u, _, _ in edges], [number[v] for _, v, _ in edges]
    values = checks.real_array("The list of weights", [data.get(weight, 1) for *_, data in edges])
    entries.require_scale("The graph", values)
    once = sparse.csr_array((values, ends), shape=(len(labels),) * 2)
    return _without_loops(once if graph.is_directed() else once + once.T), labels, EPS


def _from_adjacency(adjacency: MatrixLike, directed: bool) -> Edges:
    matrix, labels, eps = entries.read("The adjacency matrix", adjacency)
    if matrix.diagonal().min() >= 0 and matrix.diagonal().any() and eigen.annihilates_ones(matrix):
        raise ValueError(
            "The rows of this adjacency matrix sum to zero, as a Laplacian's do. "
            "Use `network(laplacian=...)`."
        )
    complaint = (
        "The adjacency matrix is not symmetric: {}. Use `network(A, directed=True)`, in which "
        "A[i, j] is the weight with which i measures j."
    )
    weights = _without_loops(matrix)
    return weights if directed else entries.symmetric(weights, eps, complaint, True), labels, eps


def _from_laplacian(laplacian: MatrixLike, directed: bool) -> Edges:
    matrix, labels, eps = entries.read("laplacian", laplacian)
    complaint = "laplacian is not symmetric: {}. Use `network(laplacian=L, directed=True)`."
    matrix = sparse.csr_array(matrix)
    weights = -_without_loops(
        matrix if directed else entries.symmetric(matrix, eps, complaint, True)
    )
    # The rounding of a degree grows with the number of weights that were added up to make it.
    error = max(rounding.tolerance(matrix, eps) / 10, 4 * EPS) * (1 + np.diff(matrix.indptr) / 32)
    excess = matrix.diagonal() - weights.sum(axis=1)
    if (uneven := abs(excess) > error * abs(matrix).sum(axis=1)).any():
        row = uneven.argmax()
        raise ValueError(_NOT_A_LAPLACIAN.format(f": row {row} sums to {excess[row]:.3g}"))
    return weights, labels, eps


def _from_operator(laplacian: Operator, weight: Hashable) -> Problem:
    if weight is None:
        raise ValueError("An operator's weights cannot be changed; leave out weight=None.")
    first_rows = (laplacian @ np.eye(laplacian.shape[0], 4)).T
    single = laplacian.eps > EPS or rounding.tolerance(first_rows, EPS) == rounding.SINGLE
    error = rounding.SINGLE if single else rounding.DOUBLE
    laplacian.require_symmetry(10 * error)
    if not eigen.annihilates_ones(laplacian, error / 10):
        raise ValueError(_NOT_A_LAPLACIAN.format(""))
    return MatrixProblem(Sampled(laplacian, True), None)


def _without_loops(matrix: eigen.Entries) -> sparse.csr_array:
    matrix = sparse.csr_array(matrix)
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
