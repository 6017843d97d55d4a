"""Maps of transients and peak gains where the modes mix, against dense powers and solves."""

import math
import pickle

import control as ct
import networkx as nx
import numpy as np
import pytest
from oracles import draws, norms_of_powers
from scipy.linalg import block_diag, expm
from scipy.optimize import minimize_scalar

import optlti as ol
from optlti.design.mixed.maps import surveyor

N, s = 20, ct.tf("s")


def preconditioned(rng):
    X = rng.normal(size=(3 * N, N)) * np.geomspace(1, 100, N)
    return ol.quadratic(X.T @ X, preconditioner="jacobi")


def directed(rng, n=N):
    extra = nx.gnm_random_graph(n, 3 * n, int(rng.integers(1000)), True)
    return ol.network(nx.compose(nx.cycle_graph(n, nx.DiGraph), extra), directed=True)


def chain(rng, n=N):
    return ol.coupling(rng.uniform(0.9, 1.1, (n, 1)) * (np.eye(n) - np.eye(n, k=-1)))


def tree(rng, n=N):
    return ol.network(nx.DiGraph([(i, (i - 1) // 2) for i in range(1, n)]), directed=True)


def followers_of_a_cycle(rng):
    links = [(0, 1), (1, 2), (2, 0), *((i, int(rng.integers(i // 2, i))) for i in range(3, N))]
    return ol.network(nx.DiGraph(links), directed=True)


def maps(method, problem, **options):
    both = [ol.parameter_map(method, problem, name, **options) for name in ("hump", "settling")]
    assert all(found.estimated for found in both)
    return both


@pytest.mark.parametrize("build", [preconditioned, directed, chain, tree, followers_of_a_cycle])
@pytest.mark.parametrize("seed", draws(2))
def test_the_values_are_close_from_below_and_mostly_exact(build, seed):
    problem = build(rng := np.random.default_rng(seed))
    method, delay = (ol.heavy_ball, ol.nesterov)[seed % 2], seed % 3 == 1
    alpha, beta = np.sort(rng.uniform(0.2, 0.7, 2)) / problem.L, np.sort(rng.uniform(0, 0.6, 2))
    change = (lambda x: x.with_delay(1)) if delay else (lambda x: x)
    humps, times = maps(method, problem, alpha=alpha / (1 + delay), beta=beta, transform=change)
    errors = []
    for i, j in np.argwhere(humps.rates < 0.995):
        A = change(method(problem, alpha=humps.alpha[j], beta=beta[i])).realize().A
        norms = norms_of_powers(A, int(1.3 * times.values[i, j]))
        expected = norms.max(), np.flatnonzero(norms > 0.01)[-1] + 1
        errors += list(1 - np.divide([humps.values[i, j], times.values[i, j]], expected))
    assert -1e-9 < min(errors, default=0) <= max(errors, default=0) < 0.03
    assert np.median([0, *errors]) < 1e-6


def test_early_steps_of_a_large_sparse_network():
    net = directed(np.random.default_rng(0), 360)
    found = ol.parameter_map(ol.heavy_ball, net, "hump", alpha=[1 / net.L], beta=[0.3])
    A = ol.heavy_ball(net, alpha=1 / net.L, beta=0.3).realize().A
    assert found.values.item() == pytest.approx(norms_of_powers(A, 4).max(), rel=1e-7)


def test_agents_in_continuous_time():
    def agents(problem, alpha, beta):
        return ol.multi_agent(1 / s**2, problem, alpha + beta * s)

    net = directed(np.random.default_rng(0))
    humps, times = maps(agents, net, alpha=[3], beta=[1.5])
    A, time = agents(net, 3, 1.5).realize().A, times.values.item()
    assert humps.values.item() == pytest.approx(norms_of_powers(expm(A / 500), 700).max(), 1e-4)
    later = norms_of_powers(expm(A / 50), 300, expm(A * time))
    assert later.max() == pytest.approx(0.01, rel=1e-4)


def test_rounding_closes_no_loop_round_a_tree_that_amplifies():
    net, options = tree(None, 100), {"alpha": 3.9, "beta": 0.974}
    grid = {key: [value] for key, value in options.items()}
    found = ol.parameter_map(ol.heavy_ball, net, "hump", **grid).values.item()
    assert found == pytest.approx(ol.hump(ol.heavy_ball(net, **options)), rel=1e-3)


def test_humps_whose_squares_or_who_themselves_overflow():
    line = ol.coupling(np.eye(60) - 1e3 * np.eye(60, k=-1))
    humps, times = maps(ol.heavy_ball, line, alpha=[1, 1.999], beta=[0])
    assert humps.values[0] == pytest.approx([math.sqrt(1 + 1e-6) * 1e177, math.inf], rel=1e-5)
    assert times.values[0].tolist() == [61, math.inf]


def test_other_members_are_left_to_the_analysis():
    problem = chain(np.random.default_rng(0))

    def mixed(problem, alpha, beta):
        return ol.heavy_ball(problem, alpha=alpha, beta=beta).with_delay(int(alpha > 0.15))

    found = ol.parameter_map(mixed, problem, "settling", alpha=[1e-5, 0.1, 0.2], beta=[0.1])
    assert found.values[0].tolist() == [
        ol.settling_time(mixed(problem, a, 0.1)) for a in found.alpha
    ]
    assert not ol.parameter_map(mixed, problem, ol.hump, alpha=[0.1], beta=[0.1]).estimated


def test_a_worker_can_take_a_survey():
    member = ol.heavy_ball(preconditioned(np.random.default_rng(0)))
    survey, member = pickle.loads(pickle.dumps((surveyor(member, "hump"), member)))
    assert survey([member], [-1.0]) == pytest.approx(
        [norms_of_powers(member.realize().A, 30).max()]
    )


def peak_gain(system):
    """Climb the highest crests on a grid that has all the resonances."""
    A, B, C = (plain := system.realize()).A, plain.B, plain.C

    def loss(omega):
        return -np.linalg.norm(C @ np.linalg.solve(np.exp(1j * omega) * np.eye(len(A)) - A, B), 2)

    grid = np.unique(np.r_[np.linspace(0, np.pi, 40), abs(np.angle(ol.poles(system)))].round(5))
    losses, ends = np.array(list(map(loss, grid))), np.pad(grid, 1, "edge")
    crests = [minimize_scalar(loss, bounds=ends[[k, k + 2]]).fun for k in losses.argsort()[:4]]
    return -min(losses.min(), *crests)


@pytest.mark.parametrize(
    "build",
    [preconditioned, directed, chain, tree, followers_of_a_cycle, lambda rng: directed(rng, 66)],
)
@pytest.mark.parametrize("seed", draws(1))
def test_peak_gains(build, seed):
    problem = build(rng := np.random.default_rng(seed))
    alpha, beta = np.sort(rng.uniform(0.05, 1.5, 2)) / problem.L, np.sort(rng.uniform(0, 0.9, 2))
    found = ol.parameter_map(ol.heavy_ball, problem, "hinf", alpha=alpha, beta=beta)
    assert found.estimated or found.rates.min() >= 1
    for i, j in np.argwhere(found.rates < 1)[-2:]:
        expected = peak_gain(ol.heavy_ball(problem, alpha=alpha[j], beta=beta[i]))
        assert found.values[i, j] == pytest.approx(expected, rel=1e-3)


def test_a_gain_in_which_the_modes_cancel():
    M = 10 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1)

    def across(system):
        return system.with_noise(nodes=[0]).with_output(nodes=[29])

    found = ol.parameter_map(ol.heavy_ball, M, "hinf", alpha=[0.05], beta=[0], transform=across)
    assert found.values.item() == pytest.approx(np.linalg.inv(0.05 * M)[29, 0], rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", [7, 24])
def test_a_hump_that_beats_raise_after_each_mode_has_peaked(seed):
    rng, W = np.random.default_rng(seed), np.zeros((30, 30))
    for i in range(1, 30):
        W[i, rng.integers(i)] = 1
        W[i, rng.integers(30)] += rng.uniform(0.1, 0.5)
    np.fill_diagonal(W, 0)
    net = ol.network(W, directed=True, leaders=[0])
    A = ol.nesterov(net, alpha=0.05 / net.L, beta=0.93).A
    true = max(np.linalg.norm(np.linalg.matrix_power(A, k), 2) for k in range(200))
    found = ol.parameter_map(ol.nesterov, net, "hump", alpha=[0.05 / net.L], beta=[0.93])
    assert found.values.item() == pytest.approx(true, 1e-3)


@pytest.mark.parametrize(
    ("agent", "problem", "dt"),
    [
        (lambda a, b: ct.ss([[0, 1], [0, 0]], [[0], [1]], [[a, b]], 0), chain, 1e-3),
        (lambda a, b: (a + b * s) / s / (s + 1) / (s / 5 + 1), directed, 1e-3),
    ],
)
def test_finely_sampled_agents_that_dip_first_or_whose_poles_crowd(agent, problem, dt):
    def family(problem, alpha, beta):
        return ol.multi_agent(agent(alpha, beta).sample(dt), problem)

    net, grid = problem(np.random.default_rng(0), 10), {"alpha": [0.1, 0.5], "beta": [1]}
    found, wanted = (ol.parameter_map(family, net, x, **grid).values for x in ("hump", ol.hump))
    assert np.isfinite(wanted).all() and found == pytest.approx(wanted, 0.01)


def two_ahead(n, own=2.0):
    return own * np.eye(n) - np.eye(n, k=-1) - np.eye(n, k=-2)


def flock_in_file(n=150):
    rng, links = np.random.default_rng(1), nx.empty_graph(n, nx.DiGraph)
    for i in range(1, n):
        links.add_edges_from(
            (i, j) for j in rng.choice(range(max(0, i - 6), i), min(i, 2), False).tolist()
        )
    links.add_edges_from((k, k + 1) for k in rng.integers(1, n - 1, 2).tolist())
    return ol.network(links, directed=True, leaders=[0])


def unlike_platoons():
    rng = np.random.default_rng(2)
    return ol.coupling(
        block_diag(*(two_ahead(rng.integers(3, 8)) * 10 ** rng.uniform(-1.8, 0) for _ in range(8)))
    )


@pytest.mark.parametrize(
    ("quantity", "build", "loop", "alpha", "beta"),
    [
        # The first members amplify so much that they would spoil the span for the rest.
        ("variance", flock_in_file, lambda a, b: (1 / s**2, a + b * s), [0.1, 0.5, 3], [0.3, 2]),
        # A spike stands at the end of a panel, and the first gain is zero.
        (
            "variance",
            lambda: two_ahead(20),
            lambda a, b: (1 / (s**2 + b * s + 1), a),
            [0, 0.005, 0.02, 0.1],
            [0.001, 0.01],
        ),
        (
            "hinf",
            unlike_platoons,
            lambda a, b: (1 / (s**2 + b * s), a + s / 50),
            [0.03, 0.1, 0.3],
            [0.01, 0.03],
        ),
    ],
)
def test_maps_of_agents_that_amplify(quantity, build, loop, alpha, beta):
    def agents(problem, alpha, beta):
        return ol.multi_agent(loop(alpha, beta)[0], problem, loop(alpha, beta)[1])

    problem = x if isinstance(x := build(), ol.Problem) else ol.coupling(x)
    analysis, tolerance = (ol.variance, 1e-6) if quantity == "variance" else (ol.hinf_norm, 1e-3)
    found, wanted = (
        ol.parameter_map(agents, problem, x, alpha=alpha, beta=beta).values
        for x in (quantity, analysis)
    )
    assert np.isfinite(wanted).all() and found == pytest.approx(wanted, tolerance)


def test_the_map_of_a_gain_that_no_path_has():
    def upstream(system):
        return system.with_noise(nodes=[19]).with_output(nodes=[0])

    grid = {"alpha": [0.1, 0.2], "beta": [0.1], "transform": upstream}
    assert not ol.parameter_map(
        ol.heavy_ball, ol.coupling(two_ahead(20)), "hinf", **grid
    ).values.any()
