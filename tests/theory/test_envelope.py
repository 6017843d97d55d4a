"""Envelopes against plain powers of A."""

import pickle
from fractions import Fraction

import control as ct
import networkx as nx
import numpy as np
import pytest
from scipy.linalg import expm

import optlti as ol

#: A craft in the plane, with a gyroscopic force.
PLANAR = (
    [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, -1, 0.3], [0, 0, -0.3, -1]],
    np.eye(4, 2, -2),
    np.eye(2, 4) + np.eye(2, 4, 2) / 2,
    0,
)


def powers(A, count):
    norms, power = [], np.eye(len(A))
    for _ in range(count):
        norms.append(np.linalg.norm(power, 2))
        power = A @ power
    return np.array(norms)


def assert_proves(P, A, bound, continuous=False):
    r, eigenvalues = bound.rate, np.linalg.eigvalsh(P)
    decrease = 2 * np.log(r) * P - A.T @ P - P @ A if continuous else r**2 * P - A.T @ P @ A
    assert np.linalg.eigvalsh(decrease)[0] >= -1e-12 * eigenvalues[-1]
    assert eigenvalues[0] == pytest.approx(1, rel=1e-6)
    assert eigenvalues[-1] <= bound.constant**2 * (1 + 1e-9)


@pytest.mark.parametrize("method", [ol.heavy_ball, ol.nesterov])
@pytest.mark.parametrize("kappa", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("share", [0.1, 0.4, 1])
def test_constant_is_near_the_smallest_valid_one(method, kappa, share):
    system = method(ol.interval(1, kappa))
    rho = ol.rate(system)
    r, k = 1 - (1 - share) * (1 - rho), np.arange(1.0, 40 * kappa**0.5)
    # At λ = m, Aᵏ = ρᵏI + kρᵏ⁻¹(A − ρI).
    nilpotent = np.array([[-rho, 1], [-(rho**2), rho]])
    scaled = (rho / r) ** k[:, None, None] * (np.eye(2) + k[:, None, None] / rho * nilpotent)
    smallest = np.linalg.norm(scaled, 2, axis=(1, 2)).max()
    assert smallest <= ol.envelope(system, rate=r).constant <= 1.4 * smallest


@pytest.mark.parametrize("seed", range(18))
def test_no_step_breaks_the_bound(seed):
    rng = np.random.default_rng(seed)
    n, rho = 1 + seed % 6, rng.uniform(0.3, 0.97)
    A = np.triu(rng.normal(size=(n, n)), -(seed % 3))
    A *= rho / abs(np.linalg.eigvals(A)).max()
    bound = ol.envelope(A, rho + (1 - rho) * rng.uniform(0.05, 1), dt=True)
    assert (powers(A / bound.rate, 400) <= bound.constant * (1 + 1e-12)).all()
    assert_proves(bound.P, A, bound)
    plain = ct.dlyap(A.T / bound.rate, np.eye(n))
    assert bound.constant <= np.linalg.cond(plain) ** 0.5 * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_no_time_breaks_the_bound(seed):
    n = 1 + seed % 4
    A = np.random.default_rng(seed).normal(size=(n, n))
    A -= (np.linalg.eigvals(A).real.max() + 0.3) * np.eye(n)
    bound, times = ol.envelope(A, 0.8, dt=0), np.linspace(0, 30, 100)
    norms = np.linalg.norm(expm(times[:, None, None] * A), 2, axis=(1, 2))
    assert (norms <= bound.bound(times) * (1 + 1e-12)).all()
    assert_proves(bound.P, A, bound, continuous=True)


@pytest.mark.parametrize("problem", [[[3, 1, 0], [1, 9, 2], [0, 2, 30]], ol.torus(7)])
@pytest.mark.parametrize(
    "method",
    [
        ol.gradient_descent,
        ol.triple_momentum,
        ol.accelerated_flow,
        lambda problem: ol.heavy_ball(problem, alpha=0.01, beta=0.3).with_delay(2),
        lambda problem: ol.multi_agent(ct.ss([[0, 3], [0, -1]], np.eye(2), np.eye(2), 0), problem),
        lambda problem: ol.multi_agent(ct.ss(*PLANAR), problem),
    ],
)
def test_P_is_in_the_coordinates_of_the_system(method, problem):
    system = method(problem)
    bound = ol.envelope(system, (1 + ol.rate(system)) / 2)
    assert_proves(bound.P, system.A, bound, system.dt == 0)
    assert ol.envelope(system.realize(), bound.rate).constant == pytest.approx(
        bound.constant, rel=0.01
    )


def circulant(n, jumps=(1, 3)):
    links = nx.DiGraph([(i, (i + j) % n) for i in range(n) for j in jumps])
    return ol.network(links, directed=True)


@pytest.mark.parametrize(
    "problem",
    [
        circulant(7),
        circulant(8),
        ol.spectrum([1 + 1j, 2, 1 - 1j, 3 + 0.5j, 3 - 0.5j], [2, 1, 2, 1, 1]),
        ol.spectrum(np.exp(1j * np.array([0, 0.1, -0.1, 0.8, -0.8, 0.4, -0.4]))),
    ],
)
@pytest.mark.parametrize(
    "method",
    [
        lambda problem: ol.gradient_descent(problem, alpha=0.1),
        lambda problem: ol.momentum(problem, 0.03, 0.3, 0.2),
        lambda problem: ol.momentum(problem, 0.01, 0.3).with_delay(2),
        lambda problem: ol.multi_agent(ct.tf(1, [1, 6, 0]), problem, ct.tf([1, 2], 1)),
        lambda problem: ol.multi_agent(ct.ss(*PLANAR), problem, 0.1),
    ],
)
def test_complex_modes_go_one_at_a_time(method, problem):
    system = method(problem)
    bound = ol.envelope(system, (1 + ol.rate(system)) / 2)
    assert_proves(bound.P, system.A, bound, system.dt == 0)
    whole = ol.envelope(system.realize(), bound.rate).constant
    assert 0.9 * whole <= bound.constant <= 1.01 * whole


def test_a_large_directed_ring():
    system = ol.momentum(circulant(600, (1, 70)), 0.01, 0.3)
    turns = np.exp(2j * np.pi * np.arange(1, 600) / 600)
    modes = np.array([[[0, 1], [-0.3, 1.3 - 0.01 * lam]] for lam in 2 - turns - turns**70])
    peak = max(np.linalg.norm(np.linalg.matrix_power(modes, k), 2, (1, 2)).max() for k in range(60))
    by_eigenvectors = np.linalg.cond(np.linalg.eig(modes)[1]).max()  # one valid P among many
    assert peak <= ol.envelope(system).constant <= by_eigenvectors


def test_the_worst_mode_of_many_MIMO_agents_may_lie_inside():
    slow = ct.ss(ct.tf([1, 1, 3.98], [1, 1, 1, 0]))  # all but unstable at λ = 1
    agent, values = ct.append(slow, ct.ss(-1, 1, 1, 0)), np.geomspace(0.5, 2, 601)
    system = ol.multi_agent(agent, ol.spectrum(values))
    bound = ol.envelope(system)
    for lam in values[::50]:
        assert ol.envelope(system.mode(lam)).constant <= 1.002 * bound.constant


def test_a_chain_has_a_curve_as_far_as_floats_reach():
    chain = ol.coupling(np.eye(30) - np.eye(30, k=-1))
    system = ol.momentum(chain, 0.4, 0.1)
    bound = ol.envelope(system)
    rates, constants = bound.tradeoff()
    assert len(rates) >= 4
    for rate, constant in zip(rates, constants, strict=True):
        assert 1 <= constant / powers(system.A / rate, 600).max() <= 10
    truth, _, best = (lines[0].get_ydata() for lines in bound.plot().lines[:, 0])
    assert (truth <= best).all()


def test_under_a_minibatch_it_bounds_the_mean():
    X = np.random.default_rng(0).normal(size=(30, 2))
    data = ol.least_squares(X, X[:, 0] ** 2)
    mean = ol.heavy_ball(data, alpha=0.2, beta=0.3)
    rate = (ol.rate(mean) + ol.rate(mean.with_minibatch(1))) / 2
    assert rate > ol.rate(mean)
    bound = ol.envelope(mean.with_minibatch(1), rate)
    assert_proves(bound.P, mean.A, bound)
    with pytest.raises(ValueError, match="own rate"):
        ol.envelope(ol.gradient_descent(data, alpha=1.9 / data.L).with_minibatch(1))


def test_higher_order_on_an_interval():
    system = ol.heavy_ball(ol.interval(1, 30), alpha=0.008, beta=0.5).with_delay(2)
    bound = ol.envelope(system, 0.995)
    for lam in np.linspace(1, 30, 7):
        assert_proves(bound.mode(lam), system.mode(lam).A, bound)


@pytest.mark.parametrize(
    ("diagonal", "coupling", "dt"),
    [([0.5, 0.5, 0.2], 1e20, True), ([1 - 1e-9, 0, 1e-9 - 1], 1, True), ([-1e-9, -1, -1e9], 1, 0)],
)
def test_stiff_and_badly_scaled_matrices(diagonal, coupling, dt):
    A = np.diag(diagonal) + np.diag([coupling, 1], 1)
    assert 1 <= ol.envelope(A, dt=dt).constant / ol.hump(A, dt=dt) < 3


def test_repeated_roots_of_high_order():
    equation = ol.difference_equation(roots=[Fraction(11, 12)] * 12)
    assert 1 < ol.envelope(equation).constant / ol.hump(equation) < 3


def test_tradeoff_and_plots():
    system = ol.nesterov(ol.torus(10**6, dim=3))
    bound = pickle.loads(pickle.dumps(ol.envelope(system, 1 - ol.rate(system).gap / 2)))
    rates, constants = bound.tradeoff()
    assert (np.diff(rates) > 0).all()
    assert (np.diff(constants) < 0).all()
    assert constants[-1] == bound.hump_bound == pytest.approx(np.e / 2 * ol.hump(system), rel=1e-4)
    truth, fixed, best = (lines[0].get_ydata() for lines in bound.plot().lines[:, 0])
    assert ((truth <= best) & (best <= fixed)).all()
    assert (bound.plot_tradeoff().lines[0, 0][0].get_ydata() == constants).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_default_tradeoff_is_that_of_separate_envelopes(seed):
    rng, n = np.random.default_rng(seed), 3 + 2 * seed
    units = 10 ** rng.uniform(-seed, seed, n)
    A = np.triu(rng.normal(size=(n, n)), -(seed % 3)) * units / units[:, None]
    A *= 0.95 / abs(np.linalg.eigvals(A)).max()
    rates, constants = ol.envelope(A, dt=True).tradeoff()
    for rate, constant in zip(rates[::6], constants[::6], strict=True):
        assert powers(A / rate, 3000).max() <= constant * (1 + 1e-12)
        assert constant == pytest.approx(ol.envelope(A, rate, dt=True).constant, rel=0.01)


def test_the_rate_itself_will_do_for_gradient_descent():
    system = ol.gradient_descent(ol.interval(1, 77))
    assert ol.envelope(system, ol.rate(system)).constant == 1


def test_an_unstable_system_has_an_envelope_that_grows():
    A = np.array([[1.1, 5], [0, 0.9]])
    assert_proves((bound := ol.envelope(A, 1.2, dt=True)).P, A, bound)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.envelope(ol.heavy_ball(ol.interval(1, 9)), 0.4), "own rate"),
        (lambda: ol.envelope([[0.5, 1], [0, 0.5]], 0.5, dt=True), "so close"),
        (lambda: ol.envelope([[1.0]], dt=True), "own rate"),
        (lambda: ol.envelope(ol.heavy_ball(ol.interval(1, 9))).P, "mode"),
        (lambda: ol.envelope(np.eye(401, k=1), dt=True), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_tree_whose_lyapunov_function_rounding_leaves_indefinite():
    links = nx.DiGraph([(node, (node - 1) // 2) for node in range(1, 30)])
    s = ct.tf("s")
    system = ol.multi_agent(1 / s**2, ol.network(links, directed=True), 1 + 2 * s)
    rates, constants = ol.envelope(system).tradeoff()
    for t in np.geomspace(0.1, 100, 20):
        assert np.linalg.norm(expm(system.A * t), 2) <= (constants * rates**t).min()


def test_the_proof_for_a_complex_matrix_is_complex():
    A = np.array([[0.5 + 0.2j, 2j], [0.1, 0.3]])
    P = ol.envelope(A, 0.95, dt=True).P
    assert np.linalg.eigvalsh(0.95**2 * P - A.conj().T @ P @ A)[0] > -1e-12
