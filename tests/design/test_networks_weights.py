"""The sensitivities to a network's weights, and the best weights."""

import control as ct
import designs
import networkx as nx
import numpy as np
import oracles
import pytest
from designs import LOOPS, karate, s
from scipy.optimize import minimize

import optlti as ol
from optlti.design.networks import (
    newton,
    objective,
    resolvents,
    restarts,
    semidefinite,
    steps,
    variables,
)

GRAPHS = {
    "Florentine": nx.florentine_families_graph,
    "karate": nx.karate_club_graph,
    "Les Misérables": nx.les_miserables_graph,
}


@pytest.mark.parametrize(
    ("graph", "method", "quantity", "signed", "expected"),
    [
        ("Florentine", ol.gradient_descent, "variance", False, 26.82725121),
        ("Florentine", ol.gradient_descent, "variance", True, 26.82725121),
        ("Florentine", ol.gradient_descent, "rate", False, 0.8804223),
        ("Florentine", ol.gradient_descent, "rate", True, 0.8804223),
        ("Florentine", ol.gradient_flow, "variance", False, 4.782636955),
        ("karate", ol.gradient_descent, "variance", False, 63.16082820),
        ("karate", ol.gradient_descent, "variance", True, 62.86569579),
        ("karate", ol.gradient_descent, "rate", False, 0.9250281),
        ("karate", ol.gradient_descent, "rate", True, 0.9245886),
        ("karate", ol.gradient_flow, "variance", False, 5.995836229),
        ("Les Misérables", ol.gradient_descent, "variance", False, 187.9060614),
        ("Les Misérables", ol.gradient_descent, "variance", True, 187.5024240),
        ("Les Misérables", ol.gradient_descent, "rate", True, 0.9702557),
    ],
)
def test_known_optima(graph, method, quantity, signed, expected):
    design = ol.best_weights(method(ol.network(GRAPHS[graph](), weight=None)), quantity, signed)
    close = pytest.approx(expected, rel=1e-8 if quantity == "variance" else 1e-7)
    assert getattr(ol, quantity)(design.system) == close and design.value == close
    assert design.optimal and design.bound == close and design.bound <= design.value
    assert design.bound.kind == "lower bound" and design.remark == "optimal"
    assert signed or min(design.weights.values()) >= 0


def test_known_optima_of_netscience(data):
    graph = nx.read_gml(data / "netscience.gml")
    descent = ol.gradient_descent(ol.network(graph, "value", "largest"))
    assert ol.best_weights(descent, signed=True).value == pytest.approx(1483.452989, rel=1e-8)
    assert ol.best_weights(descent, "rate", True).value == pytest.approx(0.9964719, abs=1e-7)


@pytest.mark.parametrize(
    ("graph", "weights", "expected"),
    [
        (nx.path_graph(3), 0.43987, 2.570958),
        (nx.path_graph(4), [0.44288, 0.41240, 0.44288], 4.567025),
        (nx.cycle_graph(4), 1 / 3, 27 / 8),
        (nx.cycle_graph(10), 0.39584, 15.648853),
        (nx.star_graph(4), 0.31890, 7.142565),
        (nx.hypercube_graph(3), 1 / 4, 25 / 3),
        (nx.complete_graph(6), 1 / 6, 5),
        (nx.path_graph(2), 1 / 2, 1),
    ],
)
def test_small_graphs_from_an_unstable_start(graph, weights, expected):
    design = ol.best_weights(ol.gradient_descent(ol.network(graph), alpha=1))
    assert design.before == np.inf and design.value == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(list(design.weights.values()), weights, atol=1e-5)


@pytest.mark.parametrize("seed", oracles.draws(39))
def test_sensitivities_agree_with_differences(seed):
    case = designs.case(seed)
    slopes, expected = ol.edge_sensitivity(case.system), []
    assert list(slopes) == list(case.weights)
    for edge, w in case.weights.items():
        J = [case.variance(case.weights | {edge: w + k * 2e-5}) for k in (-2, -1, 1, 2)]
        expected.append(np.dot(J, [1, -8, 8, -1]) / 24e-5)
    np.testing.assert_allclose(list(slopes.values()), expected, 0, 1e-6 * np.abs(expected).max())


def test_sensitivities_of_a_large_tree_and_a_torus():
    tree = nx.balanced_tree(2, 9)
    slopes, n = ol.edge_sensitivity(ol.gradient_flow(ol.network(tree))), len(tree)
    below = np.array([2 ** (11 - (v + 1).bit_length()) - 1 for _, v in slopes])
    np.testing.assert_allclose(list(slopes.values()), -below * (n - below) / (2 * n), 1e-8)
    flow = ol.gradient_flow(ol.torus(5, dim=2))
    np.testing.assert_allclose(list(ol.edge_sensitivity(flow).values()), -ol.variance(flow) / 50)


def test_the_objective_is_that_of_the_old_graph():
    both = ol.heavy_ball(karate(), output="objective"), ol.heavy_ball(karate()).with_output("edges")
    half, whole = map(ol.best_weights, both)
    assert half.optimal and 2 * half.value == pytest.approx(whole.value, rel=1e-8)
    assert half.before == pytest.approx(600.6495519 / 2)


def _rival(case, figure, start, signed, total):
    """Return the least figure that SciPy finds near some weights."""
    constraints = [{"type": "eq", "fun": lambda w: w.sum() - total}] if total else []

    def cost(w):
        return min(figure(dict(zip(case.weights, w, strict=True))), 1e6)

    bounds = [(None if signed else 1e-9, None)] * len(start)
    options = {"maxiter": 12, "ftol": 1e-12}
    w = minimize(cost, start, bounds=bounds, constraints=constraints, options=options).x
    return cost(w * (total / w.sum() if total else 1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")  # the rival strays
@pytest.mark.parametrize("seed", oracles.draws(13))
@pytest.mark.parametrize("quantity", ["variance", "rate"])
def test_no_nearby_weights_are_better(seed, quantity):
    case = designs.case(seed, designs.SHAPES[: 3 + seed % 2 * 2])
    signed, today = seed % 3 == 0, sum(case.weights.values())
    total = today if seed % 4 == 0 or seed % len(LOOPS) == 11 else None
    design = ol.best_weights(case.system, quantity, signed, total)
    found, total = np.array(list(design.weights.values())), total or today * case.system.isctime()

    def figure(weights):
        return (
            case.variance(weights)
            if quantity == "variance"
            else np.exp(case.dense(weights).growth())
        )

    assert design.value == pytest.approx(figure(design.weights), rel=1e-5)
    assert (
        design.value <= design.before * (1 + 1e-7)
        and design.system.parameters == case.system.parameters
    )
    assert not total or found.sum() == pytest.approx(total, rel=1e-9)
    assert design.optimal or "local optimum" in design.remark
    if design.system.problem.kappa < 1e4 and not signed:  # the rival does not know of that wall
        start = 0.98 * found + 0.02 * np.array(list(case.weights.values()))
        rival = _rival(case, figure, start, signed, total)
        assert rival >= (design.bound or design.value) * (1 - 1e-6)


def test_what_is_convex():
    ring = ol.network(nx.cycle_graph(5))
    flow, agents = ol.gradient_flow(ring), LOOPS["double integrators"](ring)
    for system in (flow.with_noise(covariance=[1, 2, 3, 4, 5]), agents, ol.nesterov(ring)):
        assert ol.best_weights(system).optimal
    assert ol.best_weights(flow.with_noise(2 * np.eye(5)).with_output("edges")).optimal
    between = flow.with_noise(nodes=[0]).with_output(nodes=[2])
    for system in (between, agents.with_noise(covariance=[1, 2, 3, 4, 5])):
        design = ol.best_weights(system)
        assert design.bound is None and not design.optimal and design.value < design.before
        assert "not proved optimal" in repr(design)


@pytest.mark.parametrize("small", [0, 300])
def test_a_double_pole_keeps_its_digits(small, monkeypatch):
    monkeypatch.setattr(variables, "_DENSE", small)
    monkeypatch.setattr(resolvents, "_SMALL", small)
    monkeypatch.setattr(resolvents, "_FULL", 1)
    monkeypatch.setattr(resolvents, "_FILLED", np.inf)
    design = ol.best_weights(LOOPS["double integrators"](ol.network(nx.les_miserables_graph())))
    values = np.linalg.eigvalsh(nx.laplacian_matrix(design.to_networkx()).toarray())[1:]
    assert design.bound == pytest.approx((1 / (4 * values**2)).sum(), rel=1e-8)


def test_one_noisy_node_of_a_larger_network():
    ball = ol.heavy_ball(ol.network(nx.les_miserables_graph()))
    assert ol.best_weights(ball.with_noise(nodes=["Valjean"])).optimal


def test_the_search_does_not_jam_at_a_mode_that_the_noise_misses():
    graph = nx.random_geometric_graph(200, 0.114, seed=2)
    assert ol.best_weights(ol.gradient_descent(ol.network(graph)).with_noise(nodes=[3])).optimal


def test_a_local_search_settles_from_weights_over_many_decades():
    rng, graph = np.random.default_rng(0), nx.connected_watts_strogatz_graph(30, 4, 0.1, seed=0)
    weights = {edge: 10 ** rng.uniform(-4, 4) for edge in graph.edges}
    nx.set_edge_attributes(graph, weights, "weight")
    B, C = rng.normal(size=(2, 30, 30))
    system = ol.gradient_descent(ol.network(graph)).with_noise(B).with_output(C)
    design, case = ol.best_weights(system), designs.Case(system, weights, [], B, C)
    found = np.array(list(design.weights.values()))
    assert "local optimum" in design.remark
    for factors in np.exp(rng.normal(size=(10, len(found))) / 1000):
        nearby = dict(zip(weights, found * factors, strict=True))
        assert case.variance(nearby) > design.value * (1 - 1e-7)


def test_further_starts_find_a_better_optimum():
    """Even weights lead to a local optimum that is 18% higher."""
    rng, ring = np.random.default_rng(11), nx.cycle_graph(8)
    B, C = rng.normal(size=(8, 1)), rng.normal(size=(2, 8))
    system = ol.heavy_ball(ol.network(ring)).with_noise(B).with_output(C)
    design, case = ol.best_weights(system), designs.Case(system, {}, [], B, C)
    assert case.variance(design.weights) == pytest.approx(design.value) and design.value < 2.3


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")  # the rival strays
def test_one_easy_search_suffices_once_the_effort_is_spent(monkeypatch):
    searches, solve, graph = [], newton.Newton.solve, nx.florentine_families_graph()
    monkeypatch.setattr(newton.Newton, "solve", lambda *x: searches.append(1) or solve(*x))
    monkeypatch.setattr(restarts, "_EFFORT", 0)
    graph, (B, C) = (
        nx.convert_node_labels_to_integers(graph),
        np.random.default_rng(0).normal(size=(2, 15, 15)),
    )
    system = ol.gradient_flow(ol.network(graph)).with_noise(B).with_output(C)
    design, case = (
        ol.best_weights(system),
        designs.Case(system, dict.fromkeys(graph.edges, 1), [], B, C),
    )
    assert len(searches) == 1
    assert _rival(case, case.variance, np.ones(20), False, 20) >= design.value * (1 - 1e-6)


@pytest.mark.parametrize(
    ("graph", "most"),
    [(nx.path_graph(150), 120), (nx.connected_watts_strogatz_graph(40, 4, 0.1, seed=1), 250)],
)
def test_a_search_between_few_signals_takes_few_evaluations(graph, most, monkeypatch):
    """The modes of the lightly damped path cancel, and the other J has a narrow valley."""
    calls, evaluate, n = [], objective.Objective.__call__, len(graph)
    monkeypatch.setattr(objective.Objective, "__call__", lambda *x: calls.append(1) or evaluate(*x))
    monkeypatch.setattr(restarts, "_MOST", 0)
    rng = np.random.default_rng(0)
    B, C = np.eye(n)[[0, -1], None] if nx.is_tree(graph) else rng.normal(size=(2, 3, n))
    system = ol.multi_agent(1 / s**2, ol.network(graph), 1 + 2 * s).with_noise(B.T).with_output(C)
    design, case = ol.best_weights(system), designs.Case(system, {}, [], B.T, C)
    assert "local optimum" in design.remark and len(calls) < most
    found = np.array(list(design.weights.values()))
    for moved in found * np.exp(rng.normal(size=(2, len(found))) / 1000):
        nearby = dict(zip(design.weights, moved * found.sum() / moved.sum(), strict=True))
        assert case.variance(nearby) > design.value * (1 - 1e-7)


def test_an_edge_between_leaders_gives_up_its_weight():
    flow = ol.gradient_flow(ol.network(nx.complete_graph(3), leaders=[0, 1]))
    assert ol.best_weights(flow).weights == pytest.approx({(0, 1): 0, (0, 2): 1.5, (1, 2): 1.5})
    assert ol.best_weights(flow, signed=True).value == pytest.approx(1 / 4)


def test_an_optimum_on_the_edge_of_stability_says_so():
    """A current from node 0 to node 1 of a ring takes the one edge between them."""
    flow = ol.gradient_flow(ol.network(nx.cycle_graph(5))).with_noise([1, -1, 0, 0, 0])
    design = ol.best_weights(flow)
    assert design.value == pytest.approx(0.1, rel=1e-6) and design.bound <= 0.1
    assert "barely stable" in design.remark


def test_rates_with_closed_forms():
    path = ol.network(nx.path_graph(8))
    assert ol.best_weights(ol.gradient_descent(path), "rate").value == pytest.approx(
        np.cos(np.pi / 8)
    )
    assert (
        ol.best_weights(ol.gradient_descent(ol.network(nx.complete_graph(5))), "rate").value < 1e-8
    )
    ball = ol.heavy_ball(karate())
    design = ol.best_weights(ball, "rate")
    assert design.optimal and design.value == pytest.approx(ball.beta**0.5)
    assert design.system.problem.kappa == pytest.approx(1.9250281 / 0.0749719, rel=1e-5)
    star = nx.star_graph(4)
    star.edges[0, 1]["weight"] = 5
    design = ol.best_weights(ol.gradient_flow(ol.network(star)), "rate")
    assert design.value == pytest.approx(np.exp(-2)) and design.optimal


@pytest.mark.parametrize("error", [1, 1.2])
def test_the_rate_of_a_path_by_sparse_steps(error, monkeypatch):
    """Even if the longest step is overestimated."""
    reach = semidefinite._reach
    monkeypatch.setattr(semidefinite, "_reach", lambda *given: error * reach(*given))
    monkeypatch.setattr(variables, "_DENSE", 0)
    monkeypatch.setattr(semidefinite, "_LANCZOS", 0)
    design = ol.best_weights(ol.gradient_descent(ol.network(nx.path_graph(40))), "rate")
    assert design.optimal and design.value == pytest.approx(np.cos(np.pi / 40), abs=1e-8)


def test_the_quietest_tree_by_conjugate_gradient(monkeypatch):
    """An edge with k nodes on one side adds k(n − k)/(2nw), so its best w goes as the root."""
    monkeypatch.setattr(steps, "_ITERATIVE", 0)
    design = ol.best_weights(ol.gradient_flow(ol.network(nx.path_graph(30))))
    roots = np.sqrt(np.arange(1, 30) * np.arange(29, 0, -1) / 60)
    assert design.optimal and design.value == pytest.approx(roots.sum() ** 2 / 29, rel=1e-8)


def test_an_infeasible_total_gives_the_least_rate():
    descent = ol.gradient_descent(ol.torus(6), alpha=1)
    with pytest.raises(ol.Infeasible, match="best rate that was reached is 3") as refusal:
        ol.best_weights(descent, total=6)
    assert refusal.value.best == pytest.approx(3) == ol.rate(refusal.value.system)
    assert ol.best_weights(descent, "rate", total=6).remark == "optimal; still unstable"


def test_a_narrow_stable_range_is_found():
    """It needs κ below 27, which only weights near those of the least rate give."""
    agents = ol.multi_agent(1 / (designs.z - 28 / 26), karate())
    design = ol.best_weights(agents)
    assert design.before == np.inf and design.optimal and design.system.problem.kappa < 27


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("quantity", ["variance", "rate"])
def test_the_unit_of_the_weights_does_not_matter(scale, quantity):
    A = nx.to_numpy_array(nx.florentine_families_graph())
    for build in (ol.nesterov, lambda net: ol.multi_agent(1 / s**2, net, (1 + s) / net.L)):
        plain, scaled = (ol.best_weights(build(ol.network(A * k)), quantity) for k in (1, scale))
        assert scaled.optimal and scaled.value == pytest.approx(plain.value, rel=1e-7)


@pytest.mark.parametrize("seed", [1, 7, 10, 15, 20])
def test_sparse_factors_give_the_same_design(seed, monkeypatch):
    system = designs.case(seed, designs.SHAPES[:3]).system
    expected = ol.best_weights(system).value, ol.best_leaders(system, 2).value
    monkeypatch.setattr(variables, "_DENSE", 0)
    monkeypatch.setattr(resolvents, "_SMALL", 0)
    monkeypatch.setattr(resolvents, "_FULL", 1)
    monkeypatch.setattr(resolvents, "_FILLED", np.inf if seed % 5 else 0)
    found = ol.best_weights(system).value, ol.best_leaders(system, 2).value
    assert found == pytest.approx(expected, rel=1e-6)


def test_bad_arguments():
    descent = ol.gradient_descent(karate())
    for options, error, words in [
        ({"minimize": "hump"}, ValueError, "minimize"),
        ({"total": -1}, ValueError, "total"),
        ({"signed": "no"}, TypeError, "signed"),
    ]:
        with pytest.raises(error, match=words):
            ol.best_weights(descent, **options)
    with pytest.raises(ValueError, match="unstable"):
        ol.edge_sensitivity(ol.gradient_descent(karate(), alpha=1))
    with pytest.raises(ValueError, match="total="):
        ol.best_weights(LOOPS["feedthrough"](karate()))
    with pytest.raises(ValueError, match="white noise"):
        ol.best_weights(ol.multi_agent(ct.tf([1, 1], [1, 2]), karate()))


def test_a_rate_with_a_floor_and_a_ceiling():
    """Under 1 + 2s, a double integrator is slow at a small λ, and again at a large one."""
    graph = nx.barabasi_albert_graph(30, 2, seed=1)
    design = ol.best_weights(ol.multi_agent(1 / s**2, ol.network(graph), 1 + 2 * s), "rate")
    values = np.linalg.eigvalsh(nx.laplacian_matrix(design.to_networkx()).toarray())[[1, -1]]
    rates = [np.exp(np.roots([1, 2 * lam, lam]).real.max()) for lam in values]
    assert rates == pytest.approx([design.value] * 2, rel=1e-7)
    assert design.bound == pytest.approx(design.value, rel=1e-7)


def test_a_floor_and_a_ceiling_take_one_program(monkeypatch):
    steps, advance = [], semidefinite.Program.advance
    monkeypatch.setattr(semidefinite.Program, "advance", lambda x: steps.append(1) or advance(x))
    net = ol.network(nx.connected_watts_strogatz_graph(100, 6, 0.1, seed=1))
    assert ol.best_weights(ol.multi_agent(1 / s**2, net, 1 + 2 * s), "rate").optimal
    assert len(steps) < 22


def test_each_range_of_fast_modes_is_tried():
    """This agent is slowest near λ = 4. Even weights on a triangle put both modes at the total."""
    agent = (s**2 + s + 4) / (s * (s + 0.1) * (s**2 + 0.5 * s + 1))
    graph = nx.complete_graph(3)
    for total in (1, 30):
        design = ol.best_weights(ol.multi_agent(agent, ol.network(graph)), "rate", total=total)
        roots = np.roots(np.polyadd(agent.den[0][0], total * agent.num[0][0]))
        assert design.value == pytest.approx(np.exp(roots.real.max()), rel=1e-7)


@pytest.mark.filterwarnings("error")
def test_a_secant_that_rounding_has_turned_round():
    links = np.array([[0, 1, 1, 0], [1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]])
    system = ol.multi_agent(1 / s**2, ol.network(links, leaders={0: 0.7}), 1 + 0.3 * s)
    system = system.with_noise(nodes=[1]).with_output(nodes=[0])
    assert ol.variance(ol.best_weights(system, total=2.4000000000000004).system) < 1.44
