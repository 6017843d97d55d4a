"""Tuning on every kind of system, against grids of the analyses themselves."""

import pickle

import control as ct
import networkx as nx
import numpy as np
import pytest
import scipy.signal
from batches import Enumerated, regression
from scipy.optimize import minimize

import optlti as ol

NET = ol.network(nx.path_graph(5))
RING = ol.network(nx.cycle_graph(5, nx.DiGraph), directed=True)
SCALED = ol.quadratic([[9.0, 2, 0], [2, 1, 0.1], [0, 0.1, 0.2]], preconditioner="jacobi")


def at_a_node(problem, alpha, beta):
    return ol.heavy_ball(problem, alpha=alpha, beta=beta).with_noise(nodes=[0]).with_output("edges")


def averaged(problem, alpha, beta):
    average = ct.tf([0.5, 0], [1, -0.5], True)
    return ol.heavy_ball(problem, alpha=alpha, beta=beta).with_output_filter(average)


def agents(problem, alpha, beta):
    return ol.multi_agent(ct.tf([1, 0], np.poly([1, beta]), True), problem, alpha)


BOX = {"bounds": {"alpha": (1e-3, 2), "beta": (-0.5, 0.95)}}
KINDS = {
    "velocity": (ol.heavy_ball, NET, {"output": "velocity"}, {}),
    "preconditioner": (ol.heavy_ball, SCALED, {"noise": "gradient"}, {}),
    "leaders": (ol.nesterov, ol.network(nx.path_graph(5), leaders=[2]), {}, {}),
    "directed": (ol.heavy_ball, RING, {}, {}),
    "coupling": (ol.heavy_ball, ol.coupling([[1, 3, 0], [0, 2, 3], [0, 0, 3]]), {}, {}),
    "shaped": (at_a_node, NET, {}, BOX),
    "averaged": (averaged, NET, {}, BOX),
    "agents": (agents, RING, {}, BOX),
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_point_of_a_map_is_better(kind):
    method, problem, options, bounds = KINDS[kind]
    grid = {"alpha": np.geomspace(0.03, 3, 9) / problem.L, "beta": np.linspace(0, 0.7, 8)}
    found = ol.parameter_map(method, problem, **grid, **options)
    member = method(problem, alpha=grid["alpha"][4], beta=grid["beta"][1], **options)
    assert found.values[1, 4] == pytest.approx(ct.norm(member.realize(), 2) ** 2, rel=1e-9)
    best = ol.tune(method, problem, rate=0.9, **options, **bounds)
    assert ol.rate(best) <= 0.9
    assert ol.variance(best) <= found.values[found.rates <= 0.9].min() < np.inf


@pytest.mark.parametrize("problem", [RING, SCALED], ids=repr)
def test_the_lower_bound_is_only_drawn_where_it_holds(problem):
    found = ol.tradeoff(ol.gradient_descent, problem, points=3, noise="gradient")
    assert "lower bound" not in [text.get_text() for text in found.plot().legend.get_texts()]
    with pytest.raises(ValueError, match="bounds hold"):
        found.lower_bound(10)


@pytest.mark.parametrize("quantity", ["variance", "rate"])
def test_the_rates_and_the_edge_of_a_map_under_a_minibatch(quantity):
    X, y = regression(3)
    data, lrs, momenta = ol.least_squares(X, y), [0.01, 0.1, 0.4, 3], [0, 0.6]
    found = ol.parameter_map(ol.sgd, data, quantity, lr=lrs, momentum=momenta, batch_size=1)

    def rate(lr, momentum):
        return Enumerated(ol.sgd(data, lr, momentum).plant, X, y, 0, 1).rate()

    expected = np.array([[rate(lr, momentum) for lr in lrs] for momentum in momenta])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(found)).rates, expected, rtol=1e-9)
    assert (np.isfinite(found.values) == ((expected < 1) | (quantity == "rate"))).all()
    assert list(map(rate, found.edge, momenta)) == pytest.approx([1, 1], rel=1e-9)


def test_a_variance_past_the_largest_float_is_mapped_as_infinite():
    chain = ol.coupling(np.eye(120) - np.eye(120, k=-1))
    found = ol.parameter_map(ol.heavy_ball, chain, alpha=[1, 1.99], beta=[0])
    # With α = 1 each node passes its noise on unchanged, so node k holds k noises.
    assert found.values.tolist() == [[pytest.approx(120 * 121 / 2), np.inf]]
    assert (found.rates < 1).all()


def test_a_transform_is_tuned_like_a_factory():
    def shaped(system):
        return system.with_noise(nodes=[0]).with_output("edges")

    own = ol.tune(at_a_node, NET, rate=0.9, **BOX)
    built_in = ol.tune(ol.heavy_ball, NET, rate=0.9, transform=shaped)
    assert ol.variance(built_in) == pytest.approx(ol.variance(own), rel=1e-8)
    found = ol.tradeoff(ol.heavy_ball, NET, points=3, transform=shaped)
    assert not found.bounded
    assert found.named.variances[1] == ol.variance(shaped(ol.heavy_ball(NET)), engine="modal")


def test_a_problem_of_the_factorys_own_making():
    path = nx.laplacian_matrix(nx.path_graph(5))

    def flow(w):
        return ol.gradient_flow(ol.network(laplacian=w * path))

    with pytest.warns(ol.OnBound, match="w=1 is its upper bound"):
        best = ol.tune(lambda _, w: flow(w), NET, bounds={"w": (0.01, 1)})
    assert (best.parameters["w"], ol.variance(best)) == (1, pytest.approx(2))
    slowest = ol.tune(flow, minimize="rate", delay_margin=1, bounds={"w": (0, 1)})
    assert slowest.parameters["w"] == pytest.approx(np.pi / 2 / NET.L)


def test_a_plain_model():
    spring = ol.tune(lambda c: scipy.signal.lti(1, [1, c, 4]), None, "rate", bounds={"c": (0, 9)})
    assert isinstance(spring, ct.TransferFunction)
    assert spring.parameters == {"c": pytest.approx(4)}
    # The poles add up to −3, so the fastest are a triple one at −1.
    placed = ol.tune(lambda k: ct.tf(1, [1, 3, 3, k]), minimize="rate", bounds={"k": (0, 9)})
    assert placed.parameters["k"] == pytest.approx(1, rel=1e-6)
    with pytest.raises(TypeError, match="where its loop is"):
        ol.tune(lambda k: ct.tf(1, [1, k]), gain_margin=2, bounds={"k": (1, 2)})


RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3)) * [1, 0.5, 0.2]
DATA = ol.least_squares(X, X @ [1, 2, 3] + RNG.normal(size=40))


def mean_square_rate(lr, momentum, size):
    """Return the root of the radius of M ↦ E[AMAᵀ], from the Kronecker products themselves."""
    eye, hessians = np.eye(3), X[:, :, None] * X[:, None]
    H = hessians.mean(axis=0)
    mean = np.block([[0 * eye, eye], [-momentum * eye, (1 + momentum) * eye - lr * H]])
    errors = np.kron([[0, 0], [0, lr]], hessians - H)
    noise = np.einsum("sij,skl->ikjl", errors, errors).reshape(36, 36) / (len(X) * size)
    return abs(np.linalg.eigvals(np.kron(mean, mean) + noise)).max() ** 0.5


def test_the_fastest_sgd_for_a_batch():
    best = ol.tune(ol.sgd, DATA, "rate", batch_size=4)
    found = minimize(lambda x: mean_square_rate(*x, 4), [0.2, 0.5], method="Nelder-Mead", tol=1e-8)
    assert ol.rate(best) == pytest.approx(found.fun, abs=1e-8)
    assert [best.parameters["lr"], best.parameters["momentum"]] == pytest.approx(found.x, rel=1e-3)


def test_the_quietest_descent_for_a_batch():
    best = ol.tune(ol.gradient_descent, DATA, rate=0.99, batch_size=2)
    assert mean_square_rate(best.alpha, 0, 2) == pytest.approx(0.99, abs=1e-9)
    assert mean_square_rate(0.99 * best.alpha, 0, 2) > 0.99


def test_the_edge_of_stability_for_a_batch():
    lr = np.geomspace(0.01, 3, 5)
    found = ol.parameter_map(ol.sgd, DATA, lr=lr, momentum=[0, 0.8], batch_size=2)
    for beta, edge, values in zip(found.beta, found.edge, found.values, strict=True):
        assert mean_square_rate(edge, beta, 2) == pytest.approx(1, abs=1e-9)
        np.testing.assert_array_equal(np.isfinite(values), lr < edge)
    assert found.plot().axes[0, 0].get_xlabel() == "learning rate"


def test_a_front_does_not_depend_on_the_unit_of_time():
    def front(w):
        def agents(net, kp, kd):
            plant, law = ct.tf(w * w, [1, 0, 0]), ct.tf([kd / w, kp], [0.05 / w, 1])
            return ol.multi_agent(plant, net, law, noise="measurement")

        ranges = dict.fromkeys(["kp", "kd"], (0.1, 1e3))
        return ol.tradeoff(agents, ol.spectrum([1, 3]), bounds=ranges, points=4).fronts[0]

    slow, fast = front(1), front(1e4)
    poles = [ol.poles(system).real.max() for system in fast.systems]
    assert len(poles) == 4 and fast.time_constants == pytest.approx(-1 / np.array(poles))
    assert fast.time_constants * 1e4 == pytest.approx(slow.time_constants, 1e-3)
    assert fast.variances[1:] / 1e4 == pytest.approx(slow.variances[1:], 1e-2)


def test_a_rate_that_rounds_to_zero_is_a_limit():
    limit, ranges = ol.rate([[-2000]], dt=0), {"alpha": (1, 1e6)}
    best = ol.tune(ol.gradient_flow, [[1]], rate=limit, bounds=ranges, noise="gradient")
    assert limit == 0 and best.alpha == pytest.approx(2000)


def test_the_least_peak_gain_of_a_complex_mode_with_two_equal_crests():
    values = 1 - np.exp(2j * np.pi * np.arange(1, 5) / 5)
    points = 1j * np.linspace(-30, 30, 6001)

    def peak(kp, kd):
        below = np.polyval([0.05, 1, 0, 0], points) + np.outer(values, kp + kd * points)
        return (1 / abs(below)).max()

    def agents(net, kp, kd):
        return ol.multi_agent(ct.tf(1, [0.05, 1, 0, 0]), net, ct.tf([kd, kp], 1))

    ring = ol.network(nx.cycle_graph(5, nx.DiGraph), directed=True)
    best = ol.tune(agents, ring, "hinf", bounds=dict.fromkeys(["kp", "kd"], (0.01, 1e3)))
    kp, kd = best.parameters.values()
    assert ol.hinf_norm(best) == pytest.approx(peak(kp, kd), 1e-4)
    near = np.exp(np.random.default_rng(0).normal(0, 0.02, (40, 2)))
    assert min(peak(kp * a, kd * b) for a, b in near) > peak(kp, kd) * (1 - 1e-4)


def test_a_flow_in_tiny_units():
    problem = ol.spectrum([1e-12, 4e-11])
    best = ol.tune(ol.gradient_flow, problem, "rate", delay_margin=1e10)
    assert best.alpha == pytest.approx(np.pi / 2 / 1e10 / 4e-11, 1e-6)
