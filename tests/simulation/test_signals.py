"""Runs with shaped noise and outputs, preconditioners, directed networks and agents."""

import control as ct
import kronecker
import networkx as nx
import numpy as np
import pytest
from batches import regression
from scipy.sparse.linalg import cg

import optlti as ol

z = ct.tf([1, 0], 1, True)
AVERAGE = 0.3 * z / (z - 0.8)
Q, P = (
    np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 9]]),
    np.array([[5, 1, 0], [1, 3, 0], [0, 0, 1]]) / 10,
)
GRAPH, RING, PATH = nx.wheel_graph(5), nx.cycle_graph(5, nx.DiGraph), nx.path_graph(6, nx.DiGraph)
GAME = [[0.6, 1], [-1, 0.6]]
CAR = ct.c2d(ct.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0), 0.2)
PROMPT = ct.ss([[0.5, 0.2], [0, 0.6]], np.eye(2), np.eye(2) / 4, [[0.1, 0.2], [0, 0.3]], True)


def preconditioned():
    return ol.quadratic(Q, preconditioner=P)


def wheel(**options):
    return ol.network(GRAPH, **options)


def directed(graph):
    return ol.network(graph, directed=True)


SYSTEMS = {
    "nodes": lambda: ol.heavy_ball(wheel()).with_noise(nodes=[1]).with_output(nodes=[0, 2]),
    "edges": lambda: ol.nesterov(ol.torus(4, dim=2)).with_noise("edges").with_output("edges"),
    "scaled": lambda: ol.heavy_ball(Q, output="objective").with_noise(covariance=4).with_output(3),
    "covariance": lambda: ol.heavy_ball(Q, noise="gradient").with_noise(covariance=P),
    "part of f": lambda: ol.heavy_ball(preconditioned(), output="objective").with_output(Q[:2]),
    "average": lambda: ol.nesterov(Q).with_output_filter(AVERAGE),
    "velocity": lambda: ol.sgd(Q, 0.1, 0.5, nesterov=True, output="velocity", noise="gradient"),
    "loop": lambda: ol.from_loop(0.1 / (z - 1), preconditioned()).with_output_filter(AVERAGE),
    "P": lambda: ol.heavy_ball(preconditioned()),
    "P∇f": lambda: ol.sgd(preconditioned(), 0.3, 0.5, weight_decay=1, noise="gradient"),
    "leaders": lambda: ol.heavy_ball(wheel(leaders=[1])).with_noise("edges"),
    "gains": lambda: ol.heavy_ball(wheel(leaders={0: 2})).with_output("edges"),
    "ring": lambda: ol.heavy_ball(directed(RING), alpha=0.4, beta=0.1),
    "path": lambda: ol.heavy_ball(directed(PATH), alpha=0.5, beta=0.1).with_noise(nodes=[5]),
    "game": lambda: ol.momentum(ol.coupling(GAME), 0.3, -0.2),
    "cars": lambda: ol.multi_agent(CAR, wheel(), [[0.5, 0.8]]).with_output("edges"),
    "sensors": lambda: ol.multi_agent(CAR, directed(PATH), [[1, 2]], noise="measurement"),
    "feedthrough": lambda: ol.multi_agent(PROMPT, directed(RING), np.eye(2)).with_noise(nodes=[0]),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_noise_gives_the_predicted_variance(name):
    system = SYSTEMS[name]()
    run = ol.simulate(system, trials=500, sigma=2)
    assert abs(run.variance - 4 * ol.variance(system)) < 2 * run.variance.error < 0.1 * run.variance
    assert (abs(run.mean_square - run.prediction) <= 3 * run.error).all()


@pytest.mark.parametrize("agent", [CAR, PROMPT])
def test_agents_follow_their_dense_realization(agent):
    gain = np.array([[0.5, 0.8], [0, 1]])[: agent.ninputs]
    system, start = ol.multi_agent(agent, directed(RING), gain), np.arange(10.0).reshape(2, 5) ** 2
    plant, width = kronecker.agents(agent, ct.ss([], [], [], gain, agent.dt))
    M = np.eye(5) - nx.to_numpy_array(RING)
    dense, U = kronecker.closed(plant, M, width), np.kron(np.eye(5) - 1 / 5, np.eye(2))
    expected = U @ dense.C @ dense.powers(range(9)) @ start.T.ravel()
    run = ol.simulate(system, 8, start=start, sigma=0, keep=True)
    np.testing.assert_allclose(run.path, expected, atol=1e-11)
    np.testing.assert_allclose(run.mean_square, (expected**2).sum(axis=1))
    assert run.objective is None


def test_a_long_chain_is_run_until_it_is_steady():
    system = ol.heavy_ball(directed(nx.path_graph(60, nx.DiGraph)), alpha=0.5, beta=0.1)
    J = ol.simulate(system).variance
    assert abs(J - ol.variance(system)) < 2 * J.error


@pytest.mark.parametrize(
    "name", ["scaled", "covariance", "average", "velocity", "loop", "P", "P∇f"]
)
def test_your_own_gradient_is_measured_from_its_minimizer(name):
    system, best = SYSTEMS[name](), np.array([[3.0], [-2], [5]])
    pull = system.parameters.get("weight_decay", 0) * best  # so that the decay rests at `best`
    own = {
        "gradient": lambda x: Q @ (x - best) - pull,
        "objective": lambda x: ((x - best) * (Q @ (x - best))).sum(axis=0) / 2,
    }
    run = ol.simulate(system, 20, start=best + 1, minimizer=best, vectorized=True, **own)
    expected = ol.simulate(system, 20, start=np.ones(3))
    np.testing.assert_allclose(run.mean_square, expected.mean_square, rtol=1e-9, atol=1e-20)
    np.testing.assert_allclose(run.distance, expected.distance, rtol=1e-9)


def test_an_average_starts_at_rest_and_leaves_the_iterates_alone():
    method, start = ol.heavy_ball(Q), np.array([1.0, 2, 3])
    plain = ol.simulate(method, 9, start=start, sigma=0, keep=True)
    averages = [start * 1.5]
    for x in plain.path[1:]:
        averages.append(0.8 * averages[-1] + 0.3 * x)
    for given in (start, [start, start]):
        run = ol.simulate(method.with_output_filter(AVERAGE), 9, start=given, sigma=0, keep=True)
        np.testing.assert_allclose(run.path, plain.path)
        np.testing.assert_allclose(run.mean_square, np.square(averages[1:]).sum(axis=1))


@pytest.mark.parametrize("noise", ["iterate", "gradient"])
@pytest.mark.parametrize("name", ["P", "leaders", "ring", "path", "game"])
def test_a_constant_schedule_is_the_method(name, noise):
    problem = SYSTEMS[name]().problem
    method, schedule = (f(problem, 0.2, 0.1, 0.3, noise=noise) for f in (ol.momentum, ol.scheduled))
    expected = ol.variance_response(method, 15).outputs
    np.testing.assert_allclose(schedule.variance_response(15).outputs, expected, rtol=1e-10)
    runs = [ol.simulate(one, 15, trials=3).mean_square for one in (method, schedule)]
    np.testing.assert_allclose(*runs, rtol=1e-10)


@pytest.mark.parametrize("noise", ["iterate", "gradient"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: ol.coupling([[1, 2, 0], [-1, 1, 1], [0.5, 0, 2]]),
        lambda: directed(nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 0), (1, 3)])),
        lambda: ol.quadratic(Q / 4, preconditioner=P),
        lambda: ol.quadratic(Q / 4, preconditioner=[1, 1e-9, 1e-9]),
    ],
)
def test_a_schedule_on_modes_that_mix(build, noise):
    problem, expected = build(), [0.0]
    M, I = problem.matrix(), np.eye(problem.n)  # noqa: E741
    mean = problem.is_network * np.ones_like(I) / problem.n
    B = problem.preconditioner @ I if noise == "gradient" and problem.has_objective else I
    S, lift = np.zeros((2 * len(I),) * 2), np.vstack([0 * I, I - mean])
    for k in range(30):
        alpha, beta = 0.3 / (1 + k / 9), k / (k + 30)
        A = lift @ np.hstack([0.2 * alpha * M - beta * I, (1 + beta) * I - 1.2 * alpha * M])
        A += np.eye(len(S), k=len(I))
        S = A @ S @ A.T + lift @ B @ B.T @ lift.T * (alpha**2 if noise == "gradient" else 1)
        expected.append(np.trace(S[len(I) :, len(I) :]))
    method = ol.scheduled(
        problem, lambda k: 0.3 / (1 + k / 9), lambda k: k / (k + 30), 0.2, noise=noise
    )
    np.testing.assert_allclose(method.variance_response(30).outputs, expected, rtol=1e-11)


def test_a_long_schedule_on_a_chain_settles_at_the_variance():
    chain = directed(PATH)
    found = ol.scheduled(chain, 0.3, 0.2, 0.1).variance_response(2000).energy
    assert found == pytest.approx(ol.variance(ol.momentum(chain, 0.3, 0.2, 0.1)), rel=1e-12)


def test_conjugate_gradient_takes_the_preconditioner_and_the_data():
    X, y = regression(0, 12)
    problem, expected = ol.least_squares(X, y, preconditioner=P), [np.zeros(3)]
    cg(X.T @ X, X.T @ y, M=P, maxiter=3, rtol=0, callback=lambda x: expected.append(x.copy()))
    run = ol.conjugate_gradient(problem, 3, start=np.zeros(3), keep=True)
    np.testing.assert_allclose(run.path, expected, atol=1e-12)
    losses = ((run.path @ X.T - y) ** 2).mean(axis=1) / 2
    np.testing.assert_allclose(run.objective, losses - losses[-1], atol=1e-12)


def test_refusals():
    own = {"gradient": lambda x: x, "minimizer": np.zeros(2)}
    cases = {
        "needs a symmetric": lambda: ol.conjugate_gradient(ol.coupling(GAME), 3, start=[1, 1]),
        "named tuning": lambda: ol.scheduled_nesterov(ol.coupling(GAME)),
        "take no `gradient`": lambda: ol.simulate(SYSTEMS["cars"](), **own),
        "preconditioner is for 3": lambda: ol.simulate(SYSTEMS["P"](), **own),
        "output are for 3": lambda: ol.simulate(SYSTEMS["covariance"](), **own),
        "no objective": lambda: ol.simulate(SYSTEMS["game"](), 3).plot("objective"),
    }
    for words, call in cases.items():
        with pytest.raises(ValueError, match=words):
            call()
