"""The best edges and leaders, what a design returns, and what is refused."""

import pickle
from functools import partial
from itertools import combinations

import control as ct
import designs
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import oracles
import pandas as pd
import pytest
from designs import karate, s, z

import optlti as ol
from optlti.design.networks import candidates, exchange, mixed

EVERY_DESIGN = [
    ol.edge_sensitivity,
    ol.best_weights,
    partial(ol.best_edges, count=1),
    partial(ol.best_leaders, count=1),
]


@pytest.mark.parametrize("effort", [0, exchange._EFFORT])
def test_known_choices(effort, monkeypatch):
    monkeypatch.setattr(exchange, "_EFFORT", effort)
    flow = ol.gradient_flow(karate())
    for count, J in enumerate([6.497899900, 6.162580947], 1):
        design = ol.best_edges(flow, count)
        assert (
            ol.variance(design.system) == pytest.approx(J, rel=1e-8) and len(design.chosen) == count
        )
    for count, J in enumerate([8.448385284, 6.873260688, 6.289927354, 5.789927354], 1):
        design = ol.best_leaders(flow, count)
        assert design.chosen == sorted([33, 0, 16, 11][:count])
        assert ol.variance(design.system) == pytest.approx(J, rel=1e-8)
        assert ("worse than before" in design.remark) == (count == 1)
    assert design.before == pytest.approx(6.915708603, rel=1e-8) and design.bound is None


@pytest.mark.parametrize("seed", oracles.draws(4))
def test_within_a_percent_of_exhaustive_search(seed, monkeypatch):
    """Without trying every set, as it otherwise would for some of these."""
    monkeypatch.setattr(exchange.Exchange, "is_exhaustive", lambda *_: False)
    rng, n = np.random.default_rng(seed), 12
    graph = designs.connected(n, rng.uniform(0.2, 0.5), rng)
    net, M = ol.network(graph), nx.laplacian_matrix(graph).toarray()
    E = np.array([np.eye(n)[u] - np.eye(n)[v] for u, v in nx.non_edges(graph)])
    alpha, beta = 1.5 / net.L, 0.3
    modes = {
        ol.gradient_flow: lambda x: 1 / (2 * x),
        partial(ol.heavy_ball, alpha=alpha, beta=beta): lambda x: (
            (1 + beta) / ((1 - beta) * alpha * x * np.maximum(2 + 2 * beta - alpha * x, 1e-99))
        ),
    }
    for count in (1, 2, 3):
        added = E[list(combinations(range(len(E)), count))]
        kept = np.array(list(combinations(range(n), n - count)))
        spectra = {
            ol.best_edges: np.linalg.eigvalsh(M + added.mT @ added)[:, 1:],
            ol.best_leaders: np.linalg.eigvalsh(M[kept[:, :, None], kept[:, None]]),
        }
        for best, values in spectra.items():
            for method, J in modes.items():
                least = J(values).sum(axis=1).min()
                assert least * (1 - 1e-9) <= best(method(net), count).value <= 1.01 * least


@pytest.mark.parametrize("seed", oracles.draws(26))
def test_any_loop_noise_and_output(seed):
    case = designs.case(seed)
    free, pairs = case.system.problem.labels, list(combinations(range(7), 2))
    pairs = [x for x in pairs if x not in case.weights and x[1] in free][:7]
    with_edges = {x: case.variance(case.plus(x)) for x in combinations(pairs, 2)}
    with_leaders = {x: case.variance(held=x) for x in combinations(free, 2)}
    found = ol.best_edges(case.system, 2, pairs), ol.best_leaders(case.system, 2)
    for design, table in zip(found, (with_edges, with_leaders), strict=True):
        if (least := min(table.values())) == np.inf:
            assert len(design.chosen) < 2 and "stable" in design.remark
            continue
        close = pytest.approx(least, rel=1e-6, abs=1e-10)
        assert table[tuple(design.chosen)] == close and ol.variance(design.system) == close
        assert design.bound is None or design.bound <= least + 1e-10


@pytest.mark.parametrize("seed", [0, 3, 5, 14, 16, 21])
def test_all_pairs_are_the_default(seed, monkeypatch):
    monkeypatch.setattr(candidates, "_LEAST_ROWS", 2)
    monkeypatch.setattr(candidates, "BATCH", 16)
    case = designs.case(seed)
    pairs = [x for x in combinations(range(7), 2) if x not in case.weights]
    expected = ol.best_edges(case.system, 2, pairs).value
    assert ol.best_edges(case.system, 2).value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", oracles.draws(4))
def test_a_shortlist_holds_the_best_where_the_modes_mix(seed, monkeypatch):
    monkeypatch.setattr(mixed, "_EFFORT", 0)
    rng, n = np.random.default_rng(seed), 36
    graph = designs.connected(n, 0.12, rng)
    net, M = ol.network(graph), nx.laplacian_matrix(graph).toarray()
    B, C, alpha = rng.normal(size=(n, 5)), rng.normal(size=(9, n)), 1.8 / net.L
    system = ol.gradient_descent(net, alpha=alpha).with_noise(B).with_output(C)

    def least(laplacians, B, C, first):
        values, V = np.linalg.eigh(laplacians)
        poles, V = 1 - alpha * values[:, first:], V[..., first:]
        K = 1 / (1 - poles[:, None] * poles[..., None])
        J = (K * (V.mT @ B @ B.mT @ V) * (V.mT @ C.mT @ C @ V)).sum(axis=(1, 2))
        return pytest.approx(J[abs(poles).max(axis=1) < 1].min(), rel=1e-9)

    E = np.array([np.eye(n)[u] - np.eye(n)[v] for u, v in nx.non_edges(graph)])
    for nodes in (n, n - 1):
        monkeypatch.setattr(mixed, "_ALL_PAIRS", nodes)
        design = ol.best_edges(system, 1)
        assert design.value == least(M + E[:, None] * E[..., None], B, C, 1)
        assert ("shortlist" in design.remark) == (nodes < n)
    monkeypatch.setattr(mixed, "_SHORTLIST", 5)
    kept = np.array(list(combinations(range(n), n - 1)))
    held = M[kept[:, :, None], kept[:, None]]
    assert ol.best_leaders(system, 1).value == least(held, B[kept], C.T[kept].mT, 0)


@pytest.mark.parametrize("listed", [False, True])
def test_an_edge_that_a_shortlist_misses(listed, monkeypatch):
    """The expected edge is the best of all 9,891 by `variance`; the shortlist's ranks ninth."""
    monkeypatch.setattr(mixed, "_EFFORT", 0)
    monkeypatch.setattr(mixed, "_ALL_PAIRS", 0 if listed else mixed._ALL_PAIRS)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(11, 13))
    system = (
        ol.heavy_ball(ol.network(graph))
        .with_noise(nodes=[20, 4, 117])
        .with_output(nodes=[60, 123, 43])
    )
    assert ol.best_edges(system, 1, nx.non_edges(graph) if listed else None).chosen == [(33, 59)]


@pytest.mark.parametrize("seed", oracles.draws(13))
def test_rough_scores_of_all_pairs_on_any_loop(seed, monkeypatch):
    monkeypatch.setattr(mixed, "_EFFORT", 0)
    rng, n = np.random.default_rng(seed), 26
    graph, leaders = designs.connected(n, 0.12, rng), [0] * (seed % 2)
    system = list(designs.LOOPS.values())[seed % 13](ol.network(graph, leaders=leaders))
    system = system.with_noise(nodes=[3, 4]).with_output("edges")
    monkeypatch.setattr(mixed, "_TABLE", 10**6 * (seed % 3))
    found = ol.best_edges(system, 1)
    monkeypatch.setattr(mixed, "_SHORTLIST", n * n)
    assert found.value == pytest.approx(ol.best_edges(system, 1).value, rel=1e-9)


@pytest.mark.parametrize("loop", ["double integrators", "delayed", "Nesterov", "noisy sensors"])
def test_rough_scores_find_the_best_first_leader(loop, monkeypatch):
    """The average has an infinite variance, which the leader cancels."""
    rng, n = np.random.default_rng(0), 40
    graph = nx.path_graph(n)
    B, C = rng.normal(size=(n, 5)), rng.normal(size=(9, n))
    system = designs.LOOPS[loop](ol.network(graph)).with_noise(B).with_output(C)
    case = designs.Case(system, dict.fromkeys(graph.edges, 1.0), [], B, C)
    monkeypatch.setattr(mixed, "_EFFORT", 0)
    monkeypatch.setattr(mixed, "_SHORTLIST", 3)
    least = min(case.variance(held=[node]) for node in graph)
    assert ol.best_leaders(system, 1).value == pytest.approx(least, rel=1e-6)


RINGING = [
    lambda net: ol.heavy_ball(net, alpha=1 / net.L, beta=0.995),
    lambda net: ol.multi_agent(1 / s**2, net, 1 + s / 100),
    lambda net: ol.multi_agent(1 / s**2, net, 1 + s / 10, noise="measurement"),
    lambda net: ol.multi_agent(1 / (s**2 + s / 200 + 1), net),
    lambda net: ol.heavy_ball(net).with_noise_filter((z / (z - 0.5)) ** 2),
    lambda net: ol.multi_agent(0.3 / net.L / (z - 1), net, noise="measurement"),
    lambda net: ol.gradient_descent(net, alpha=0.17 / net.L).with_delay(8),
]


@pytest.mark.parametrize("seed", oracles.draws(14))
def test_every_score_under_light_damping_double_poles_or_a_delay(seed, monkeypatch):
    rng, n, scores, after = np.random.default_rng(seed), 8, {}, mixed.ByFrequencies.after
    graph = [nx.path_graph(n), nx.star_graph(n - 1), designs.connected(n, 0.3, rng)][seed % 3]
    B, C = rng.normal(size=(n, 3)), rng.normal(size=(4, n))
    system = RINGING[seed % len(RINGING)](ol.network(graph)).with_noise(B).with_output(C)
    case = designs.Case(system, dict.fromkeys(graph.edges, 1.0), [], B, C)

    def noted(updates, chosen):
        for batch, unstable, J in after(updates, chosen):
            found = np.where(unstable, np.inf, J)
            scores.update({(*chosen, batch.choice(k)): x for k, x in enumerate(found)})
            yield batch, unstable, J

    monkeypatch.setattr(mixed.ByFrequencies, "after", noted)
    ol.best_edges(system, 1)
    assert scores == pytest.approx({x: case.variance(case.plus(x)) for x in scores}, rel=1e-6)
    scores.clear()
    ol.best_leaders(system, 2)
    expected = {x: case.variance(held=[node for node, _ in x]) for x in scores}
    assert scores == pytest.approx(expected, rel=1e-6) and len(scores) == n * n


def _least(case, count):
    return min(case.variance(held=x) for x in combinations(range(len(case.B)), count))


@pytest.mark.parametrize("seed", oracles.draws(6))
def test_leaders_of_a_barely_stable_system(seed):
    """A leader cancels a pole that is 10⁻⁷ from the circle."""
    graph = [nx.cycle_graph, nx.complete_graph][seed % 2](7)
    rng, n, net = np.random.default_rng(seed), len(graph), ol.network(graph)
    B, C = rng.normal(size=(n, 3)), rng.normal(size=(4, n))
    system = ol.gradient_descent(net, alpha=(2 - 1e-7) / net.L).with_noise(B).with_output(C)
    case = designs.Case(system, dict.fromkeys(graph.edges, 1.0), [], B, C)
    for count in (1, 2):
        assert ol.best_leaders(system, count).value == pytest.approx(_least(case, count), rel=1e-6)


def _weighted(loop, seed, scale, decades):
    """Return a case with very uneven weights, and rows of B and C up to `decades` off one."""
    rng, n = np.random.default_rng(seed), 7
    graph = designs.connected(n, 0.35, rng)
    weights = {edge: scale * 10 ** rng.uniform(-2.5, 2.5) for edge in graph.edges}
    nx.set_edge_attributes(graph, weights, "weight")
    B, C = (rng.normal(size=(n, 3)) * 10 ** rng.uniform(-decades, decades, (n, 1)) for _ in "BC")
    system = loop(ol.network(graph)).with_noise(B).with_output(C.T)
    return designs.Case(system, weights, [], B, C.T)


@pytest.mark.parametrize("seed", [0, 10, 11, 28])
def test_leaders_that_remove_nearly_all_of_the_variance(seed):
    case = _weighted(designs.LOOPS["double integrators"], seed, 1e3, 3)
    design = ol.best_leaders(case.system, 2)
    assert design.value == pytest.approx(_least(case, 2), rel=1e-5, abs=0)
    assert "coarse" not in design.remark


def test_scores_left_in_doubt_are_remarked(monkeypatch):
    monkeypatch.setattr(mixed, "_EFFORT", 0)
    monkeypatch.setattr(mixed, "_CHECKED", 1)
    case = _weighted(designs.LOOPS["double integrators"], 0, 1e3, 3)
    assert "too coarse" in ol.best_leaders(case.system, 2).remark


@pytest.mark.parametrize("seed", oracles.draws(2))
def test_noise_that_is_far_slower_than_the_network(seed):
    case = _weighted(
        lambda net: ol.gradient_flow(net).with_noise_filter(1 / (s + 1) ** 5), seed, 1e3, 0
    )
    design = ol.best_leaders(case.system, 2)
    assert design.value == pytest.approx(_least(case, 2), rel=1e-4, abs=0)
    assert "coarse" not in design.remark


def test_slopes_with_a_lightly_damped_double_pole():
    graph, B, C = nx.path_graph(4), np.eye(4)[:, [0]], np.eye(4)[[1, 3]]
    system = ol.gradient_flow(ol.network(graph)).with_noise_filter(1 / (s**2 + s / 300 + 1) ** 2)
    system, weights = system.with_noise(B).with_output(C), dict.fromkeys(graph.edges, 1.0)
    case = designs.Case(system, weights, [], B, C)
    for edge, slope in ol.edge_sensitivity(system).items():
        up, down = (case.variance(weights | {edge: 1 + h}) for h in (1e-3, -1e-3))
        assert slope == pytest.approx((up - down) / 2e-3, rel=1e-4)


def test_damping_too_light_to_resolve_is_remarked(monkeypatch):
    system = RINGING[0](karate()).with_noise(nodes=[0]).with_output(nodes=[5, 9])
    assert "coarse" not in ol.best_leaders(system, 1).remark
    monkeypatch.setattr(mixed, "_PROBES", 150)
    assert "coarse" in ol.best_leaders(system, 1).remark


def test_what_would_destabilize_is_skipped():
    star = ol.network(nx.star_graph(5))
    # An edge between two leaves leaves L at 6; on a ring of 6 any chord lifts it above 4.
    assert len(ol.best_edges(ol.gradient_descent(star, alpha=0.33), 3).chosen) == 3
    design = ol.best_edges(ol.gradient_descent(ol.torus(6), alpha=0.49), 2)
    assert design.chosen == [] and design.value == pytest.approx(design.before)
    assert "only 0 of 2" in design.remark and design.bound is None
    design = ol.best_edges(ol.gradient_descent(ol.network(nx.path_graph(6)), alpha=0.49), 8)
    assert 0 < len(design.chosen) < 8 and ol.rate(design.system) < 1


@pytest.mark.parametrize("shaped", [False, True])
def test_an_unstable_system_is_mended_if_it_can_be(shaped):
    descent = ol.gradient_descent(karate(), alpha=0.14)
    if shaped:
        descent = descent.with_noise(nodes=[4, 20]).with_output(nodes=[5, 9])
    design = ol.best_leaders(descent, 2)
    assert design.chosen == [0, 33] and design.before == np.inf > design.value
    for best in (ol.best_edges, ol.best_leaders):
        with pytest.raises(ol.Infeasible) as refusal:
            best(descent, 1)
        assert 1 < refusal.value.best == ol.rate(refusal.value.system) <= ol.rate(descent)
    marginal = ol.gradient_descent(ol.torus(6), alpha=0.5)
    assert ol.best_leaders(marginal, 2).value < np.inf


def test_more_than_there_are():
    flow = ol.gradient_flow(ol.network(nx.path_graph(4)))
    design = ol.best_edges(flow, 5)
    assert design.value == pytest.approx(3 / 8) and "only 3 of 5" in design.remark
    assert ol.best_edges(design.system, 1).chosen == []
    assert ol.best_leaders(flow, 4).value == pytest.approx(1 / 4)


def test_candidates_as_users_have_them():
    flow = ol.gradient_flow(ol.network(nx.path_graph("abcde")))
    pairs = [("e", "a"), ("b", "d"), ("a", "e"), ("a", "b")]
    for given in (pairs, iter(pairs), nx.Graph(pairs), np.array(pairs), pd.DataFrame(pairs)):
        assert ol.best_edges(flow, 1, given).chosen == [("a", "e")]
    assert ol.best_edges(flow, 1, [("b", "a")]).weights["a", "b"] == 2
    assert ol.best_leaders(flow, 1, ["a", "d"]).chosen == ["d"]
    grid = ol.gradient_flow(ol.network(nx.grid_2d_graph(2, 3)))
    assert ol.best_leaders(grid, 1, (0, 1)).chosen == [(0, 1)]
    for given, words in [
        ([("a", "x")], "unknown"),
        (["aa"], "self-loop"),
        ([], "from 1"),
        ([1], "pairs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            ol.best_edges(flow, 1, given)
    with pytest.raises(ValueError, match="count"):
        ol.best_leaders(flow, 0)


def test_results_go_back_to_networkx():
    graph = nx.florentine_families_graph()
    flow = ol.gradient_flow(ol.network(graph, leaders={"Pazzi": 2}))
    for design in (ol.best_weights(flow), ol.best_edges(flow, 2), ol.best_leaders(flow, 2)):
        back = pickle.loads(pickle.dumps(design)).to_networkx()
        assert list(back) == list(graph) and back.nodes["Pazzi"]["leader"] == 2
        held = [node for node, leader in back.nodes(data="leader") if leader is True]
        added = [(u, v) for u, v, new in back.edges(data="added") if new]
        assert held + added == design.chosen
        M = nx.laplacian_matrix(back).toarray() + np.diag([2 * (x == "Pazzi") for x in back])
        free = [x not in held for x in back]
        assert np.trace(np.linalg.inv(M[np.ix_(free, free)])) / 2 == pytest.approx(design.value)
    slopes = ol.edge_sensitivity(flow)
    edge = "Medici", "Salviati"
    assert slopes[edge] == slopes[edge[::-1]] == slopes.get(edge[::-1]) and edge[::-1] in slopes
    assert slopes.to_networkx().edges[edge] == {"weight": 1, "sensitivity": slopes[edge]}
    assert not any(data for *_, data in graph.edges(data=True))


@pytest.mark.parametrize("best", EVERY_DESIGN)
def test_plots(best):
    figure, (left, right) = plt.subplots(1, 2)
    best(ol.gradient_flow(ol.torus(3, dim=2))).plot(ax=left)
    graph = nx.path_graph(["$a", "_b", "c$", "d"])
    plot = best(ol.gradient_flow(ol.network(graph))).plot(
        ax=right, title="$x", pos=nx.circular_layout(graph)
    )
    assert isinstance(plot, ct.ControlPlot) and right.get_title() == r"\$x"
    figure.canvas.draw()


@pytest.mark.parametrize("best", EVERY_DESIGN[1:])
def test_a_refusal_names_the_limit_that_holds(best):
    with pytest.raises(ValueError, match="past the limit of 7,000"):
        best(ol.gradient_flow(ol.torus(10**4, dim=3)))


@pytest.mark.parametrize("best", EVERY_DESIGN)
def test_what_is_refused(best):
    name = getattr(best, "func", best).__name__
    ring = ol.network(nx.cycle_graph(5, nx.DiGraph), directed=True)
    twins = ct.ss([[0, 1], [0, -1]], np.eye(2), np.eye(2), 0)
    for system, words in [
        (ol.gradient_flow(ring), "directed"),
        (ol.multi_agent(twins, karate()), "MIMO"),
        (ol.heavy_ball(ol.interval(1, 9)), "no edges"),
        (ol.heavy_ball(np.diag([1, 2])), "no edges"),
        (ol.heavy_ball(ol.torus(10**4, dim=3)), "past the limit"),
        (ct.tf(1, [1, 1]), "a method on a problem"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words) as refusal:
            best(system)
        assert name in str(refusal.value)
