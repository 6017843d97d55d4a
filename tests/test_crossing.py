"""Every kind of problem, method, agent, filter, noise and output, crossed with the others."""

import pickle
import re

import control as ct
import crossing
import kronecker
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from oracles import draws
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import optlti as ol
from optlti.spectra.matrices import scattered

S, RING = ct.tf("s"), nx.cycle_graph(5)
HB, LED = (ol.heavy_ball(ol.network(RING, leaders=leaders)) for leaders in (None, [0]))
SAMPLED = ol.multi_agent((1 / S).sample(0.1), HB.problem)


@pytest.mark.parametrize("seed", draws(36))
def test_against_the_definitions(seed):
    case, engine = crossing.draw(seed), ("auto", "control", "modal")[seed % 3]
    system, dense = pickle.loads(pickle.dumps(case.system)), case.dense
    if dense.growth() >= 0 or np.isnan(dense.B).any():
        assert ol.variance(system, engine=engine) == np.inf
    elif case.has_batch:  # its moments on the way are not those of an LTI system
        Y = dense.covariance()
        np.testing.assert_allclose(ol.covariance(system, engine=engine), Y, 0, 1e-8 * Y.trace())
    else:
        kronecker.check(system, dense, engine, 1e-7, case.same_state)


def test_a_dictionary_of_keys_is_a_matrix():
    B = np.arange(10).reshape(5, 2)
    assert ol.variance(HB.with_noise(sparse.dok_array(B))) == pytest.approx(
        ol.variance(HB.with_noise(B)), 1e-12
    )


def test_a_start_is_read_by_its_labels_on_a_matrix_too():
    start = pd.Series({2: 5.0, 0: 3.0, 1: 4.0})
    run = ol.simulate(ol.gradient_descent(np.eye(3)), 1, start=start, sigma=0, keep=True)
    assert run.path[0].tolist() == [3, 4, 5]


def test_what_is_not_ambiguous_passes():
    assert ol.network(RING, leaders=pd.Series({3: 2.0})).n == 5
    assert HB.with_noise(nodes=RING.nodes).ninputs == 5
    for dt in (True, 0.3 / 3):
        assert SAMPLED.with_filter(ct.tf(1, [1, 0], dt)).dt == 0.1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: HB.with_noise(nodes={1: 5.0}), "would drop the numbers"),
        (lambda: HB.with_output(nodes=slice(2)), "holds a slice"),
        (lambda: LED.with_noise(covariance=dict(RING.degree)), "names 0, a leader"),
        (lambda: ol.network(RING, leaders=pd.Series([3, 4])), "the leaders or their gains"),
        (lambda: SAMPLED.with_output_filter((1 / (S + 1)).sample(0.5)), "dt=0.5, but the agent"),
        (lambda: HB.with_filter([0.5, 0.5]), "The filter must be an LTI system"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        call()


@pytest.mark.parametrize("seed", draws(6))
def test_repeated_eigenvalues_of_a_sparse_digraph(seed, monkeypatch):
    """The route for large components gives the exact roots of a small one."""
    graph = nx.gnm_random_graph(220, 330, seed, directed=True)
    graph = nx.DiGraph(graph.subgraph(max(nx.strongly_connected_components(graph), key=len)))
    graph.add_edges_from((i, j) for i in "abc" for j in [*"abc", min(graph, key=str)] if i != j)
    graph.add_edges_from((node, twin) for node, twin in zip(list(graph)[:3], "abc", strict=True))
    leaders = {"a": 1, "b": 1, "c": 1} if seed % 2 else None
    monkeypatch.setattr(scattered, "polished", lambda *_: None)
    poles = []
    for most in (999, 0):
        monkeypatch.setattr(scattered, "_QUICK_EXACT", most)
        monkeypatch.setattr(scattered, "MAX_EXACT", most)
        poles.append(ol.poles(ol.gradient_flow(ol.network(graph, directed=True, leaders=leaders))))
    distances = abs(poles[0][:, None] - poles[1])
    assert distances[linear_sum_assignment(distances)].max() < 1e-9


def test_a_large_digraph_that_is_mostly_one_jordan_block():
    graph = nx.path_graph(310, nx.DiGraph)
    graph.add_edges_from((node, 0) for node in range(1, 310))
    graph.add_edges_from([(0, "x"), ("x", 0)])
    poles = ol.poles(ol.gradient_flow(ol.network(graph, directed=True)))
    M = nx.laplacian_matrix(graph).toarray()
    assert [-poles.sum(), (poles**2).sum()] == pytest.approx([M.trace(), (M @ M).trace()], 1e-12)


@pytest.mark.parametrize("kind", ["loop", "velocity", "agents"])
def test_a_trajectory_is_that_of_the_iterate_whatever_is_made_of_the_output(kind):
    z, values = ct.tf("z"), np.array([1, 19])
    G, Q = 0.15 * z / ((z - 1) * (z - 0.7)), np.diag(values)
    output = "velocity" if kind == "velocity" else "iterate"
    system = ol.multi_agent(G, Q) if kind == "agents" else ol.from_loop(G, Q, output=output)
    x = [np.ones(2)] * 2
    for _ in range(50):
        x.append((1.7 - 0.15 * values) * x[-1] - 0.7 * x[-2])
    peak = ol.hump(system.with_output_filter(0.3 / (z - 0.9)), start=[1, 1])
    assert peak == pytest.approx(np.linalg.norm(x, axis=1).max(), 1e-12)


@pytest.mark.parametrize("engine", ["auto", "control", "modal"])
def test_sources_keep_their_digits_at_a_large_condition_number(engine):
    kappa = 1e13
    system = ol.gradient_descent(np.diag([1, kappa])).with_noise([[1], [0]]).with_output([1, 1])
    shares = ol.variance_by_source(system, engine=engine)
    assert shares == pytest.approx([(kappa + 1) ** 2 / (4 * kappa)], 1e-11)
