"""Agents, leaders, directed networks and any coupling."""

import control as ct
import mpmath
import networkx as nx
import numpy as np
import pytest
import scipy.signal
from kronecker import agents, check, closed
from oracles import draws, norms_of_powers
from scipy import sparse
from scipy.linalg import solve_banded

import optlti as ol
from optlti.spectra.matrices import scattered

s = ct.tf("s")
KARATE = nx.karate_club_graph()
VEHICLE = ct.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0)


def ring(n):
    return ol.network(nx.cycle_graph(n, nx.DiGraph), directed=True)


def platoon(n, k):
    return ol.multi_agent(
        1 / s**2, ol.coupling(sparse.eye_array(n) - sparse.eye_array(n, k=-1)), 1 + k * s
    )


def near(value):
    return pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize("engine", ["auto", "control", "modal"])
def test_reference_values(engine):
    def variance(system):
        return ol.variance(system, engine=engine)

    held = ol.network(KARATE, weight=None, leaders=[0, 33])
    assert variance(ol.gradient_flow(held)) == near(6.873260688) and held.m == near(0.6972243623)
    soft = ol.network(KARATE, weight=None, leaders={0: 2, 33: 2})
    assert variance(ol.gradient_flow(soft)) == near(11.55465238)
    net = ol.network(KARATE, weight=None)
    formation = ol.multi_agent(VEHICLE, net, [1, 2])
    assert variance(formation) == near(6.154334011)
    assert ol.hinf_norm(formation, engine=engine) == near(2.222600637)
    swinging = ol.multi_agent(s / (s**2 + 1), net, 0.5)
    assert variance(swinging) == near(13.83141721)
    assert ol.rate(swinging, engine=engine) == near(0.8943587779)
    for n, expected in ((5, 1.842323651), (9, 58.83159829), (10, np.inf)):
        assert variance(ol.multi_agent(VEHICLE, ring(n), [1, 2])) == near(expected)
    path = ol.network(nx.path_graph(10, nx.DiGraph), directed=True)
    for problem, flow, figures in (
        (ring(10), 8.25, (0.9650054937, 49.04100984, 1.463457624)),
        (path, 16.5, (0.1**0.5, 52.60157480, 2.329135378)),
    ):
        assert variance(ol.gradient_flow(problem)) == near(flow)
        (row,) = ol.compare(ol.heavy_ball(problem, alpha=0.5, beta=0.1), engine=engine)
        assert (row["rate"], row["variance"], row["hump"]) == near(figures)
    assert ol.rate(ol.heavy_ball(ring(10), alpha=0.5, beta=0.3), engine=engine) == near(1.022734459)
    for problem in (ol.coupling([[0.1, 1], [-1, 0.1]]), ol.spectrum([0.1 - 1j, 0.1 + 1j])):
        game = ol.momentum(problem, 0.1, -0.3)
        assert (ol.rate(game, engine=engine), variance(game)) == near((0.9939040722, 97.89683180))


@pytest.mark.parametrize(
    ("n", "k", "expected"),
    [
        (20, 1, 671873.480114),
        (100, 1, 1.31531861109e32),
        (100, 5, 3914.92002259),
        (1000, 5, 1.97262162506e27),
    ],
)
def test_a_platoon(n, k, expected):
    system = platoon(n, k)
    assert ol.variance(system) == near(expected)
    assert ol.rate(system) == pytest.approx(np.exp(np.roots([1, k, 1]).real.max()), rel=1e-14)


def random_digraph(rng):
    """Return weights that can reach agreement; whole ones give defective eigenvalues too."""
    n = int(rng.integers(3, 8))
    W = (rng.random((n, n)) < rng.choice([0, 0.15, 0.4])) * 1.0
    W[np.arange(1, n), rng.integers(np.arange(1, n))] = 1
    np.fill_diagonal(W, 0)
    order = rng.permutation(n)
    return (W * (rng.uniform(0.5, 1.5, (n, n)) if rng.random() < 0.3 else 1))[order][
        :, order
    ], order.argmin()


def random_agent(rng, kind):
    """Return an agent, a controller, and a proper pair that is the same in state and signals."""
    if kind == 0:
        return VEHICLE, [[1, 3]], None
    if kind == 1:
        return ct.c2d(VEHICLE, 0.1), [[0.3, 1]], None
    if kind == 2:
        return ct.ss(1 / (s**2 + s)), ct.ss((2 * s + 1) / (s + 4)), None
    if kind == 3:  # the loop is biproper
        return ct.ss(0.5, 1, 0.2, 0.1, 0.5), 0.7, None
    A = rng.normal(size=(3, 3)) - 3 * np.eye(3)
    B = rng.normal(size=(3, 2))
    return ct.ss(A, B, B.T, 0), ct.ss(-1, [[1, 0.3]], [[0.2], [0.1]], 0.2 * np.eye(2)), None


@pytest.mark.parametrize("seed", draws(70))
def test_agents_on_random_graphs_give_the_figures_of_the_kronecker_realization(seed):
    rng = np.random.default_rng(seed)
    (W, root), kind = random_digraph(rng), seed % 7
    W = np.maximum(W, W.T) if rng.random() < 0.2 else W
    leaders, M = [None, None, [root], {root: 1.0}][rng.integers(4)], np.diag(W.sum(axis=1)) - W
    if isinstance(leaders, dict):
        M[root, root] += 1
    elif leaders:
        M = np.delete(np.delete(M, root, 0), root, 1)
    problem = ol.network(W, directed=True, leaders=leaders)
    if kind < 5:
        agent, controller, _ = random_agent(rng, kind)
        measured = rng.random() < 0.4
        system = ol.multi_agent(
            agent, problem, controller, noise="measurement" if measured else "input"
        )
        law = controller if isinstance(controller, ct.StateSpace) else ct.ss([], [], [], controller)
        plant, width = agents(agent, law, measured)
        assert system.dt == agent.dt
    else:
        system = ol.heavy_ball(problem, alpha=0.4 / problem.L, beta=0.1).with_delay(kind - 5)
        plant, width = system.plant, 1
    dense = closed(plant, M, width, average=not leaders)
    if dense.growth() > -1e-3:
        assert ol.rate(system) == pytest.approx(np.exp(dense.growth()), abs=1e-3)
        return
    if rng.random() < 0.4:
        B = rng.normal(size=(len(M), 2))
        system, dense = (
            system.with_noise(B).with_output(nodes=problem.labels[1]),
            dense.shaped(B, np.eye(len(M))[1:2]),
        )
    check(system, dense, ["auto", "modal", "control"][seed % 3])

    with mpmath.workdps(120):
        # Its iteration stalls on some whole matrices, unless they are nudged.
        exact = mpmath.matrix(M.tolist()) + mpmath.matrix(rng.random(M.shape).tolist()) / 10**100
        values = np.array(mpmath.eig(exact, right=False), dtype=complex)
    values = values[abs(values).argsort()[int(not leaders) :]]
    modes = [closed(plant, np.array([[x.real, x.imag], [-x.imag, x.real]]), width) for x in values]
    assert ol.rate(system).growth == pytest.approx(max(m.growth() for m in modes), abs=1e-7)
    assert len(ol.poles(system)) == system.nstates == len(dense.A)


@pytest.mark.parametrize("noise", ["input", "measurement"])
@pytest.mark.parametrize(
    ("agent", "controller"),
    [
        (1 / s**2, 1 + 2 * s),
        (1 / (s**2 + s), 2 + s + 0.1 / s),
        (1 / (s + 1), 1 + 0.5 * s),
        (1 / s**3, 0.1 + s + 3 * s**2),
        (ct.tf(0.1, [1, -1.5, 0.5], 0.2), ct.tf([1, -0.5], 1, 0.2)),
    ],
)
def test_a_derivative_term_adds_no_state(agent, controller, noise):
    values = np.array([0.5, 1.3, 2])
    system = ol.multi_agent(agent, ol.spectrum(values), controller, noise=noise)
    assert system.nstates == 3 * (len(agent.poles()) + len(controller.poles()))
    path = agent if noise == "input" else -agent * controller
    for lam in values:
        mode, points = system.mode(lam), np.array([0.3j, 2 + 1j])
        expected = path(points) / (1 + lam * (agent * controller)(points))
        np.testing.assert_allclose(mode(points), expected, rtol=1e-12)
    np.testing.assert_allclose(system.loop()(points), (agent * controller)(points), rtol=1e-12)
    J = sum(ol.variance(system.mode(lam)) for lam in values)
    assert ol.variance(system, engine="modal") == pytest.approx(J, rel=1e-12)
    assert ol.hump(system) == near(max(ol.hump(system.mode(lam)) for lam in values))


def test_a_pd_law_has_the_state_of_its_agent():
    agent, net = 3 / (s**2 + 0.5 * s), ol.network(KARATE)
    plain = ct.ss(agent)
    seen = ct.ss(plain.A, plain.B, np.vstack([plain.C, plain.C @ plain.A]), 0)
    system, same = ol.multi_agent(agent, net, 1 + 2 * s), ol.multi_agent(seen, net, [1, 2])
    np.testing.assert_allclose(system.A, same.A, atol=1e-12)
    improper = scipy.signal.lti([2, 1], [1])
    assert ol.hump(ol.multi_agent(scipy.signal.lti(3, [1, 0.5, 0]), net, improper)) == near(
        ol.hump(same)
    )


def test_a_formation_on_a_huge_torus_has_every_figure():
    problem = ol.torus(10_000, dim=3)
    # One mode has the variances 1/(4λ²) in position and 1/(4λ) in velocity.
    velocity = ol.variance(ol.gradient_flow(problem)) / 2
    position = ol.variance(ol.multi_agent(1 / s**2, problem, 1 + 2 * s))
    both = ol.multi_agent(VEHICLE, problem, [1, 2])
    assert ol.variance(both) == pytest.approx(position + velocity, rel=1e-12)
    assert ol.variance(both.with_output("edges")) == pytest.approx(
        velocity + (10**12 - 1) / 4, rel=1e-12
    )
    ring_of = ol.variance(ol.multi_agent(1 / s**2, ol.torus(n := 10**12), 1 + 2 * s))
    assert (
        ring_of == pytest.approx((n**2 - 1) * (n**2 + 11) / 720 / 4, rel=1e-12)
        and ring_of.kind == "exact"
    )
    (row,) = ol.compare(both)
    slowest = both.mode(problem.m)
    assert (row["hinf_norm"], row["hump"]) == near((ol.hinf_norm(slowest), ol.hump(slowest)))
    assert row["rate"].gap == near(-np.expm1(-problem.m))


def test_a_delay_acts_on_sampled_agents():
    agent, problem = ct.c2d(VEHICLE, 0.1), ring(4)
    late = ol.multi_agent(agent, problem, [0.3, 1]).with_delay(2)
    law = ct.ss(ct.tf(1, [1, 0, 0], 0.1)) * np.array([[0.3, 1]])
    plant, width = agents(agent, law)
    assert late.dt == 0.1
    check(late, closed(plant, problem.matrix(), width, average=True), state=False)


def test_a_pole_on_the_boundary_is_unstable_though_the_eigenvalues_are_rounded():
    for n in range(3, 12):
        assert ol.variance(ol.gradient_descent(ring(n), alpha=1)) == np.inf
    assert (
        ol.hump(ol.gradient_flow(ol.coupling([[0, 0.3, 0.7], [-0.3, 0, 0.1], [-0.7, -0.1, 0]])))
        == np.inf
    )


@pytest.mark.parametrize("n", [30, 400])
def test_a_chain_that_looks_more_ahead_than_behind_has_real_eigenvalues(n):
    problem = ol.coupling(sparse.diags_array([-1.5, 2, -0.5], offsets=[-1, 0, 1], shape=(n, n)))
    expected = 2 + np.sqrt(3) * np.cos(np.pi / (n + 1)) * np.array([-1, 1])
    assert (problem.m, problem.L) == pytest.approx(expected, rel=1e-13)
    assert ol.rate(ol.gradient_descent(problem)) == near(np.ptp(expected) / 4)


@pytest.mark.parametrize("n", [6, 90])
def test_a_defective_eigenvalue_inside_a_component_is_not_scattered(n):
    J = np.diag(np.r_[1.0, 1, 1, np.arange(3, n)]) + np.diag(np.arange(n - 1) < 2, 1)
    v = np.r_[np.ones(n - 1), 1 - n]
    V, inverse = np.eye(n) + np.outer(np.ones(n), v), np.eye(n) - np.outer(np.ones(n), v)
    assert ol.rate(ol.gradient_flow(ol.coupling(V @ J @ inverse))) == pytest.approx(
        np.exp(-1), rel=1e-8
    )


def test_hidden_modes_of_an_agent_do_not_count_in_its_norms():
    planar = ct.append(VEHICLE[1, :], VEHICLE[1, :])
    system = ol.multi_agent(planar, ring(5))
    assert ol.rate(system) == 1 and ol.variance(system) == near(
        2 * ol.variance(ol.gradient_flow(ring(5)))
    )


def test_the_display_says_when_the_average_runs_away():
    assert "average grows" in repr(ol.multi_agent(1 / (s - 0.1), ol.torus(4)))
    for agent in (1 / s**3, ct.c2d(1 / s**3, 0.1), s / (s**2 + 1)):
        assert "average" not in repr(ol.multi_agent(agent, ol.torus(4)))


def test_each_part_of_a_disconnected_graph_needs_a_leader():
    graph = nx.disjoint_union(nx.path_graph(300), nx.path_graph(301))
    problem = ol.network(graph, leaders=[0, 300])
    # On a path that is held at one end, node i has the variance i/2.
    assert ol.variance(ol.gradient_flow(problem)) == near((299 * 300 + 300 * 301) / 4)
    assert problem.n == 599 and 300 not in problem.labels
    with pytest.raises(ValueError, match=r"300, 301, .* no path to a leader"):
        ol.network(graph, leaders=[0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ol.network(nx.DiGraph(["ab", "ac"]), directed=True), r"agreement.*\('.'; '.'\)"),
        (
            lambda: ol.network(nx.DiGraph(["ab", "bc"]), directed=True, leaders="a"),
            "'c' have no path",
        ),
        (lambda: ol.network(nx.DiGraph(["ab", "ba"])), "directed=True"),
        (lambda: ol.network([[0, 1], [0, 0]]), "directed=True"),
        (lambda: ol.quadratic([[1, 1], [0, 1]]), "coupling"),
        (lambda: ol.network(KARATE, leaders=[99]), "unknown label 99"),
        (lambda: ol.network(KARATE, leaders={0: -1}), "gain of leader 0"),
        (lambda: ol.network(nx.path_graph(2), leaders=[0, 1]), "Every node"),
        (lambda: ol.spectrum([1 + 1j, 2]), "conjugate pairs"),
        (lambda: ol.heavy_ball(ring(5)), "named tuning needs real"),
        (lambda: ol.gradient_flow(ring(5), output="objective"), "no meaning"),
        (lambda: ol.multi_agent(1 / s, ring(5), s**2), "improper"),
        (lambda: ol.multi_agent(1 / s, ol.spectrum([1, 2]), 1 - s / 2), "ill-posed"),
        (lambda: ol.multi_agent(1 / s, ol.interval(1, 3), 1 - s / 2), "ill-posed"),
        (lambda: ol.multi_agent(VEHICLE, ring(5)), r"shape \(1, 2\)"),
        (lambda: ol.multi_agent(1 / s, ring(5), ct.tf(1, [1, 0], True)), "one time base"),
        (lambda: ol.rate(ol.multi_agent(ct.append(1 / s, 1 / s), ol.torus(10**4, dim=3))), "MIMO"),
        (lambda: ol.margins(ol.multi_agent(ct.append(1 / s, 1 / s), ring(4))), "MIMO"),
        (lambda: ol.certify(ol.gradient_descent(ring(5), alpha=0.1)), "does not cover"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("n", [40, 120])
def test_the_variance_of_a_chain_that_looks_both_ways(n):
    M = sparse.diags_array([-1.2, 2, -0.8], offsets=[-1, 0, 1], shape=(n, n))
    angles, weights = np.polynomial.legendre.leggauss(600)
    omega = np.tan((angles + 1) * np.pi / 4)
    # A banded solve keeps the digits of every entry, however they differ in size.
    bands = np.repeat([[-0.8], [2], [-1.2]], n, axis=1)
    squares = [
        np.linalg.norm(solve_banded((1, 1), (1 + 2j * w) * bands - [[0], [w * w], [0]], np.eye(n)))
        ** 2
        for w in omega
    ]
    expected = squares @ (weights * (1 + omega**2)) / 4
    assert ol.variance(ol.multi_agent(1 / s**2, ol.coupling(M), 1 + 2 * s)) == near(expected)


def test_rounding_does_not_make_a_spectrum_complex():
    rng = np.random.default_rng(0)
    W = nx.to_numpy_array(KARATE) * np.pi * (1 + 1e-15 * rng.normal(size=(34, 34)))
    clean = ol.variance(ol.heavy_ball(ol.network(nx.to_numpy_array(KARATE) * np.pi)))
    assert ol.variance(ol.heavy_ball(ol.network(W, directed=True))) == near(clean)
    V = rng.normal(size=(8, 8))
    problem = ol.coupling(V * [1, 2, 2, 2, 2, 2, 2, 9] @ np.linalg.inv(V))
    assert ol.rate(ol.heavy_ball(problem)) == near(0.5)


def test_every_channel_of_an_agent_has_its_response_and_a_proved_gain():
    system = ol.multi_agent(VEHICLE, ol.interval(1, 40), [1, 2], noise="measurement")
    times, mode = np.linspace(0, 3, 7), system.mode(2)
    found = ol.impulse_response(system, times, modes=[1, 2])
    assert found.output_labels[5] == "λ = 2, output 0 from input 1"
    np.testing.assert_allclose(
        found.outputs[4:], ct.impulse_response(mode, times).y.reshape(4, -1), atol=1e-12
    )
    norm = ol.hinf_norm(system)
    swept = max(ct.linfnorm(system.mode(lam), 1e-12)[0] for lam in np.geomspace(1, 40, 200))
    assert norm.kind == "exact" and swept * (1 - 1e-9) <= norm <= swept * (1 + 1e-5)


@pytest.mark.parametrize("n", [10, 25, 35])
def test_the_quiet_end_of_a_platoon_keeps_its_digits(n):
    # The first vehicle is 1/(s² + s + 1) by itself, and so is the last one's effect.
    assert ol.covariance(platoon(n, 1), diagonal=True)[0] == pytest.approx(0.5, rel=1e-11)
    assert ol.variance_by_source(platoon(n, 1))[-1] == pytest.approx(0.5, rel=1e-11)


@pytest.mark.parametrize("delay", [5, 15])
@pytest.mark.parametrize(
    "problem",
    [
        ol.quadratic(np.diag([1, 1e12]), preconditioner=[[1, 1e-9], [1e-9, 1]]),
        ol.coupling([[1, 0, 0], [-1, 1, 0], [0, -1, 1e12]]),
        ol.spectrum([1 + 1j, 1 - 1j, 1e12]),
    ],
    ids=repr,
)
def test_a_delay_line_that_a_tiny_step_closes(problem, delay):
    system = ol.heavy_ball(problem, alpha=2e-15, beta=0.5).with_delay(delay)
    assert ol.hump(system) == pytest.approx(norms_of_powers(system.A, 300).max(), rel=1e-10)


@pytest.mark.parametrize("alpha", [1e-7, 1e-12])
def test_a_slow_complex_mode_keeps_its_digits(alpha, many_digits):
    problem, a, b = ol.spectrum([1 + 3j, 1 - 3j, 2]), mpmath.mpf(alpha), mpmath.mpf(0.5)
    total = 0
    for lam in (1 + 3j, 1 - 3j, 2):
        trace = 1 + b - a * lam
        z, w = ((trace + sign * mpmath.sqrt(trace**2 - 4 * b)) / 2 for sign in (1, -1))
        sums = [x * mpmath.conj(y) / (1 - x * mpmath.conj(y)) for x in (z, w) for y in (z, w)]
        total += (sums[0] - sums[1] - sums[2] + sums[3]).real / abs(z - w) ** 2
    assert ol.variance(ol.heavy_ball(problem, alpha=alpha, beta=0.5)) == pytest.approx(
        float(total), rel=1e-11
    )


def exact_variance(agent, gain, M, B, C):
    """Double the Gramian of the Kronecker realization in many digits."""
    A, b, K, M, B, C = (
        np.vectorize(mpmath.mpf, "O")(np.array(x, float)) for x in (agent.A, agent.B, gain, M, B, C)
    )
    A, B = np.kron(np.eye(len(M)), A) - np.kron(M, b @ K), np.kron(B, b)
    P, C = B @ B.T, np.kron(C, agent.C)
    for _ in range(45):
        P, A = P + A @ P @ A.T, A @ A
    return float(np.trace(C @ P @ C.T))


@pytest.mark.parametrize(
    "M",
    [
        [[2, -1, 0], [-1, 2, -1], [0, -1, 1]],
        [[2, -1, 0], [0, 1, -1], [-1, 0, 1]],
        [[1, 0, 0], [-1, 1, 0], [0, -1, 1]],
        [[2, -1, 0], [-1, 2, 0], [-1, 0, 1]],
    ],
    ids=["symmetric", "complex", "acyclic", "defective"],
)
def test_very_fast_sampling_loses_no_digits(M, many_digits):
    dt, gain, B, C = 1e-9, [[0.3, 1]], [[1], [0], [0.5]], [[0, 1, 2]]
    agent = ct.ss([[1, dt], [0, 1 - dt]], [[0], [dt]], np.eye(2), 0, dt)
    system = ol.multi_agent(agent, ol.coupling(M), gain).with_noise(B).with_output(C)
    assert ol.variance(system) == pytest.approx(
        exact_variance(agent, gain, M, B, C), rel=1e-9, abs=0
    )


def test_modes_that_ring_at_one_frequency_give_an_estimate():
    # With a damping this light, the envelopes obey ȧ = −(1 + M)·10⁻⁷·a/2, under half the noise.
    M, agent = (
        np.array([[1.0, 2], [-2.5, 3]]),
        ct.ss([[0, 1], [-1e4, -1e-7]], [[0], [1]], [[0, 1]], 0),
    )
    found = ol.variance(ol.multi_agent(agent, ol.coupling(M), 1e-7))
    slow = ol.variance(ol.gradient_flow(ol.coupling(np.eye(2) + M), alpha=1e-7))
    assert found.kind == "estimate" and abs(found - slow) <= found.error < 1e-5 * slow


def ring_with_slow_nodes(n, count, slow, link):
    gains = np.where(np.arange(n) < count, slow, 1.0)
    return gains[:, None] * (np.eye(n) - link * np.roll(np.eye(n), -1, 1))


def test_eigenvectors_that_are_singular_to_the_last_bit():
    M = ring_with_slow_nodes(100, 10, 0.1, 0.1)
    A, power, total = np.eye(100) - M / 2, np.eye(100), 0.0
    for _ in range(600):
        total, power = total + (power**2).sum(), A @ power
    assert ol.variance(ol.gradient_descent(ol.coupling(M), alpha=0.5)) == near(total)


@pytest.mark.parametrize("n", [60, 61, 70])
def test_slow_nodes_in_a_cycle_are_not_one_eigenvalue(n):
    problem = ol.coupling(ring_with_slow_nodes(n, 30, 1e-3, 0.7))
    m = problem.m
    assert 30 * np.log1p(-m / 1e-3) + (n - 30) * np.log1p(-m) == near(n * np.log(0.7))
    assert not ol.multi_agent(1 / s**2, problem, 1 + 10 * s).is_stable


def test_a_stiff_link_does_not_hide_that_the_rest_is_not_normal():
    graph = nx.DiGraph([(node + 1, node) for node in range(10)])
    graph.add_edge("stiff", 0, weight=3e7)
    net = ol.network(graph, directed=True, leaders=[0])
    slowest = np.linalg.svd(net.matrix(), compute_uv=False)[-1]
    assert ol.hinf_norm(ol.gradient_flow(net)) == pytest.approx(1 / slowest, 1e-7)


def test_weak_one_way_links_between_clusters_are_not_normal():
    W = np.kron(np.eye(8) + 1e-8 * np.eye(8, k=-1), np.ones((3, 3))) - np.eye(24)
    centred = np.eye(24) - 1 / 24
    slowest = np.linalg.svd(centred @ (np.diag(W.sum(axis=1)) - W), compute_uv=False)[-2]
    system = ol.gradient_flow(ol.network(W, directed=True))
    assert ol.hinf_norm(system) == pytest.approx(1 / slowest, 1e-6)


@pytest.mark.parametrize(("slow", "count", "link"), [(1e-3, 12, 1e-12), (1e-7, 4, 1e-14)])
def test_a_slow_loop_beside_as_many_equal_leaves(slow, count, link, monkeypatch):
    graph = nx.compose(nx.gnm_random_graph(60, 360, 0, True), nx.cycle_graph(60, nx.DiGraph))
    nx.add_path(graph, [*range(100, 100 + count), 0], weight=slow)
    graph.add_edge(5, 100, weight=link)
    for leaf in range(200, 201 + count):
        graph.add_edges_from([(leaf, 7), (7, leaf)])
    found = ol.rate(ol.gradient_flow(ol.network(graph, directed=True))).growth
    monkeypatch.setattr(scattered, "_QUICK_EXACT", 99)
    true = ol.rate(ol.gradient_flow(ol.network(graph, directed=True))).growth
    assert found / true == pytest.approx(1, 1e-7) and abs(true / slow + 1) > 1e-3


@pytest.mark.parametrize("law", [0.4 + 1.6 * s, 0.4 + 1.6 * s + 0.1 * s**2])
def test_a_change_of_coordinates_keeps_the_relative_degree(law):
    true = ct.ss(1 / (s**2 + 0.59 * s + 1) / (s + 2) ** (len(law.num[0][0]) - 2))
    T = np.random.default_rng(0).normal(size=true.A.shape)
    system = ol.multi_agent(ct.similarity_transform(true, T), [[2]], law, noise="measurement")
    loop = ct.tf(true).minreal() * law
    wanted = ct.norm(ct.feedback(ct.tf(loop.num[0][0][-len(law.num[0][0]) :], loop.den[0][0]), 2))
    assert ol.variance(system) == pytest.approx(wanted**2, 1e-9)


def test_a_discrete_scipy_model_without_a_sampling_time():
    assert ol.variance(scipy.signal.dlti([1], [1, 0.5], dt=None)) == pytest.approx(4 / 3)


def test_the_states_of_a_factored_controller_are_of_like_size():
    law = scipy.signal.lti([1.7, 0.5, 0.07], [0.001, 1, 0]).to_zpk()
    own = ol.multi_agent(1 / s**2, [[1]], law).realize()[:, 0]
    lag, integral = (ct.linfnorm(ct.ss(own.A, own.B, np.eye(4)[k], 0))[0] for k in (2, 3))
    assert 0.1 < lag / integral < 10


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
def test_the_staircase_form_of_a_transfer_matrix_keeps_the_relative_degree():
    K = np.linalg.solve([[1, 0.2], [0.2, 1]], [[2, -1], [-1, 1.5]])
    A, B = np.block([[0 * K, np.eye(2)], [-K, -K / 10]]), np.eye(4, 2, -2) @ [[1, 0.3], [0.2, 1]]
    true, net = ct.ss(A, B, np.eye(2, 4), 0), ol.spectrum([1, 2])
    found, wanted = (
        ol.variance(ol.multi_agent(agent, net, 1 + 2 * s, noise="measurement"))
        for agent in (ct.ss(ct.tf(true)), true)
    )
    assert found == pytest.approx(wanted, 1e-9) and wanted < np.inf


def test_a_complex_mode_whose_gain_peaks_just_above_its_feedthrough():
    """Far past the pole, |1 + c/(s + 1)|² is 1 + 2·Im(c)/ω + (|c|² + 2·Re(c))/ω²."""
    residue, omega = -1 + 0.002j, np.geomspace(10, 1e4, 20001)
    found = ol.hinf_norm(scipy.signal.StateSpace([[-1]], [[1]], [[residue]], [[1]]))
    assert found == pytest.approx(abs(1 + residue / (1j * omega + 1)).max(), 1e-10)


def test_a_loop_that_is_ill_posed_between_two_eigenvalues():
    agent, grid = (1 - 0.3 * s) / (s + 1), nx.grid_2d_graph(21, 22)
    lam = nx.laplacian_spectrum(grid)[1:]
    growth = ol.rate(ol.multi_agent(agent, ol.network(grid))).growth
    assert growth == pytest.approx(((1 + lam) / (0.3 * lam - 1)).max(), 1e-8)
    with pytest.raises(ValueError, match="too many to list"):
        ol.rate(ol.multi_agent(agent, ol.torus(10_000, dim=2)))


def test_a_feedthrough_at_step_zero_and_in_a_design():
    agent = (1 / (s + 1)).sample(0.01, "tustin")
    links = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)])
    system = ol.multi_agent(agent, ol.network(links, directed=True))
    assert ol.covariance(system, step=0) == pytest.approx(system.D @ system.D.T, abs=1e-18)
    with pytest.raises(ValueError, match="stable at any gain"):
        ol.best_weights(ol.multi_agent(agent, ol.network(nx.path_graph(5))))


def test_the_variances_of_two_outputs_on_a_large_torus():
    lam = np.add.outer(*[2 - 2 * np.cos(np.arange(100) * np.pi / 50)] * 2).ravel()[1:]
    found = ol.covariance(ol.multi_agent(VEHICLE, ol.torus(100, dim=2), [[1, 2]]), diagonal=True)
    assert found[-2:] == pytest.approx([(lam**-k).sum() / 4e4 for k in (2, 1)], 1e-9)


def test_a_feedthrough_passes_nothing_up_a_chain():
    own, ahead = np.random.default_rng(0).uniform([0.3, 0.5], [0.5, 0.7], (30, 2)).T
    M = np.diag(own) - np.diag(ahead[1:], -1)
    system = ol.multi_agent((s + 2) / (s + 1), ol.coupling(M), (3 * s + 1) / (s + 2))
    assert not np.triu(system.A.reshape(2, 30, 2, 30).swapaxes(1, 2), 1).any()


def test_a_gain_that_peaks_at_infinite_frequency_overflows_no_numerator():
    agent = np.prod([(s + k / 10) / (s + k) for k in range(1, 5)])
    assert ol.hinf_norm(ol.multi_agent(agent, ol.spectrum([1, 2]), 1 / (s + 1))) == pytest.approx(1)
