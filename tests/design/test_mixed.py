"""Searches on problems that are large enough for shared tables, against plain iteration."""

import pickle

import control as ct
import networkx as nx
import numpy as np
import pytest
from kronecker import Dense
from oracles import draws
from scipy import sparse
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import minimize

import optlti as ol
from optlti.design.family import Factory
from optlti.design.mixed import transients
from optlti.design.probes import Probes

N, s = 66, ct.tf("s")
RNG = np.random.default_rng(0)
GAINS = sparse.diags_array(RNG.uniform(0.8, 1.2, N))
B, C, ORDER = RNG.normal(size=(N, 3)), RNG.normal(size=(5, N)), RNG.permutation(N)
X = RNG.normal(size=(3 * N, N)) * np.geomspace(1, 30, N)
SCALED = ol.quadratic(X.T @ X, preconditioner="jacobi")
NET = ol.network(nx.connected_watts_strogatz_graph(N, 4, 0.2, seed=0))
RING = nx.cycle_graph(N, nx.DiGraph)
DIRECTED = ol.network(nx.compose(RING, nx.gnm_random_graph(N, 3 * N, 1, True)), directed=True)


def banded(n, ahead, other=0.0, offset=1):
    M = np.eye(n) - ahead * np.eye(n, k=-1) - other * np.eye(n, k=offset)
    return ol.coupling((GAINS @ M)[ORDER][:, ORDER] if n == N else M)


def tree(n):
    links = [(i, i - 1 if i < 20 else i % 20) for i in range(1, n)]
    return ol.network(nx.DiGraph(links), directed=True)


def with_cycles(n, leaders=None):
    """Its many alike followers leave it without eigenvectors."""
    links = nx.gnm_random_graph(n, n, 2, directed=True)
    links.add_edges_from((i, i // 3) for i in range(1, n))
    return ol.network(links, directed=True, leaders=leaders)


def both(system):
    return system.with_noise(B).with_output(C)


KINDS = {
    "noise": (NET, {}, lambda x: x.with_noise(B).with_output("edges")),
    "both": (NET, {"output": "objective"}, both),
    "preconditioner": (SCALED, {"noise": "gradient"}, None),
    "its objective": (SCALED, {"output": "objective"}, None),
    "ring": (ol.network(RING, directed=True), {}, None),
    "directed": (DIRECTED, {"output": "velocity"}, None),
    "delay": (DIRECTED, {}, lambda x: x.with_delay(1)),
    "chain": (banded(N, 1), {}, None),
    "shared noise": (banded(N, 0.5), {}, lambda x: x.with_noise(B)),
    "two ahead": (banded(190, 0.6, 0.3, -2), {}, None),
    "both ways": (banded(N, 0.8, 0.2, 1), {}, lambda x: x.with_output(nodes=[1, 40])),
    "tree": (tree(N), {}, None),
    "parts of a tree": (tree(N), {}, lambda x: x.with_noise(nodes=[0, 7]).with_output(nodes=[19])),
    "gaps": (tree(190), {}, lambda x: x.with_output("edges")),
    "cycles": (with_cycles(N, [0]), {}, None),
    "cycles and no leader": (with_cycles(N), {}, lambda x: x.with_noise(B)),
    "cycles and few outputs": (with_cycles(N, [0]), {}, lambda x: x.with_output(nodes=[9, 60])),
}


def iterated(system):
    """Sum the squares of the impulse response, in which nothing cancels."""
    plain, total = system.realize(), 0.0
    A, x, out = sparse.csr_array(plain.A), plain.B, sparse.csr_array(plain.C)
    if A.nnz > 20 * A.shape[0]:  # its modes are well-conditioned, so doubling is safe
        A, P = plain.A, x @ x.T
        for _ in range(22):
            A, P = A @ A, P + A @ P @ A.T
        return np.trace(plain.C @ P @ plain.C.T) + (plain.D**2).sum()
    while (x**2).sum() > 1e-14 * total:
        total, x = total + ((out @ x) ** 2).sum(), A @ x
    return total


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", draws(1))
def test_a_map_has_the_variances(kind, seed):
    (problem, options, transform), rng = KINDS[kind], np.random.default_rng(seed)
    alpha = np.sort(rng.uniform(0.4, 0.9, 2)) / problem.L / (1 + (kind == "delay"))
    beta = rng.uniform(-0.3, 0.3) - 0.35 * (kind == "ring")
    found = ol.parameter_map(
        ol.heavy_ball, problem, alpha=alpha, beta=[beta], transform=transform, **options
    )
    factory = Factory(ol.heavy_ball, problem, options, transform)
    _, member = (factory(alpha=step, beta=beta) for step in alpha)
    if member.is_stable:
        assert factory.shared.tables(member).sums(member.form.loop) is not None
        assert found.values[0, 1] == pytest.approx(iterated(member), rel=1e-6)
    else:
        assert found.values[0, 1] == np.inf


@pytest.mark.parametrize("kind", ["cycles", "chain", "directed"])
@pytest.mark.parametrize("noise", ["input", "measurement"])
def test_maps_of_agents_with_a_feedthrough(kind, noise):
    def agents(problem, alpha, beta):
        law = ct.ss((alpha + beta * s) / (s / 10 + 1)).sample(0.1, "tustin")
        return ol.multi_agent(
            ct.ss(1 / s / (s + 2)).sample(0.1, "tustin"), problem, law, noise=noise
        )

    problem, grid = KINDS[kind][0], {"alpha": [0.2, 0.5], "beta": [0.4]}
    J, peaks = (ol.parameter_map(agents, problem, x, **grid).values for x in ("variance", "hinf"))
    member = agents(problem, 0.5, 0.4)
    assert J[0, 1] == pytest.approx(iterated(member), 1e-6)
    assert peaks[0, 1] == pytest.approx(ol.hinf_norm(member), 1e-3)


@pytest.mark.parametrize("beta", [-0.42, 0.59, 0.97])
def test_the_narrow_peaks_of_a_tree_that_amplifies(beta):
    problem, alpha = tree(N), 1.92 * (1 + beta)
    found = ol.parameter_map(ol.heavy_ball, problem, alpha=[alpha], beta=[beta])
    M, now, before, total = problem.sparse_matrix(), np.eye(N) - np.eye(N)[0], 0, 0
    for _ in range(5000):
        total += ((now - now.mean(axis=0)) ** 2).sum()
        now, before = now + beta * (now - before) - alpha * (M @ now), now
    assert found.values.item() == pytest.approx(total, rel=1e-7)


def test_a_sum_that_cancels_is_left_to_the_analysis():
    beta = 1 - 1e-7
    found = ol.parameter_map(ol.heavy_ball, NET, alpha=[0.1], beta=[beta], transform=both)
    member = both(ol.heavy_ball(NET, alpha=0.1, beta=beta))
    assert found.values.item() == pytest.approx(ol.variance(member), rel=1e-9)


def test_members_with_signals_of_their_own():
    def louder(problem, alpha, beta):
        return ol.heavy_ball(problem, alpha=alpha, beta=0).with_noise(B * beta).with_output(C)

    found = ol.parameter_map(louder, NET, alpha=[0.1, 0.2], beta=[1, 2, 3])
    np.testing.assert_allclose(found.values, np.outer([1, 4, 9], found.values[0]), 1e-12)


@pytest.mark.parametrize("problem", [DIRECTED, banded(N, 0.6), banded(N, 0.6, 0.1, 1)], ids=repr)
def test_the_quietest_agents(problem):
    def agents(problem, damping):
        sensor = ct.ss([[0, 1], [0, -damping]], [[0], [1]], np.eye(2), 0)
        return ol.multi_agent(sensor, problem, [[1, 1 / damping]])

    def cost(x):
        plain = agents(problem, x.item()).realize()
        P = solve_continuous_lyapunov(plain.A, -plain.B @ plain.B.T)
        return np.trace(plain.C @ P @ plain.C.T)

    with pytest.warns(ol.OnBound):
        best = ol.tune(agents, problem, bounds={"damping": (0.5, 2)})
    assert ol.variance(best) == pytest.approx(min(map(cost, np.linspace(0.5, 2, 4))), rel=1e-9)


def test_the_quietest_heavy_ball():
    best = ol.tune(ol.heavy_ball, DIRECTED)

    def cost(x):
        return ol.variance(ol.heavy_ball(DIRECTED, alpha=x[0], beta=x[1]))

    nearby = minimize(cost, [best.alpha, best.beta], method="Nelder-Mead", options={"maxfev": 60})
    assert iterated(best) == pytest.approx(nearby.fun, rel=1e-9)


def test_a_worker_makes_its_own_tables():
    factory = Factory(ol.heavy_ball, SCALED)
    values = [
        one.shared.variance(one(alpha=0.1, beta=0))
        for one in (factory, factory, pickle.loads(pickle.dumps(factory)))
    ]
    assert len(set(values)) == 1


@pytest.mark.parametrize("delay", [0, 1, 4])
@pytest.mark.parametrize("seed", draws(2))
def test_the_rate_on_many_complex_eigenvalues(delay, seed):
    alpha, beta = np.random.default_rng(seed).uniform([0.01, -0.5], [0.3, 0.9])
    system = ol.heavy_ball(DIRECTED, alpha=alpha, beta=beta).with_delay(delay)
    radius = abs(np.linalg.eigvals(system.A)).max()
    assert (ol.rate(system), system.is_stable) == (pytest.approx(radius, rel=1e-9), radius < 1)


@pytest.mark.parametrize("seed", draws(3))
def test_the_least_rate_on_a_cloud_of_complex_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    cloud = np.exp(rng.normal(size=300) + 1j * rng.uniform(0, 1.1, 300))
    problem = ol.spectrum(np.r_[cloud, cloud.conj()])
    best = ol.tune(ol.heavy_ball, problem, "rate")

    def rates(alpha, beta):
        half = (1 + beta - alpha * cloud) / 2
        return abs(half + np.outer([1, -1], np.sqrt(half**2 - beta))).max(axis=0)

    assert np.isin(cloud[rates(best.alpha, best.beta).argmax()], Probes(best).many.values)
    options = {"xatol": 1e-12, "fatol": 1e-14}
    near = minimize(
        lambda x: rates(*x).max(), [best.alpha, best.beta], method="Nelder-Mead", options=options
    )
    assert 1 - ol.rate(best) == pytest.approx(1 - near.fun, rel=1e-6)


def test_a_map_of_hundreds_of_decades_is_drawn():
    grid = {"alpha": np.linspace(0.2, 1.9, 5), "beta": [0, 0.3, 0.6]}
    found = ol.parameter_map(ol.heavy_ball, ol.coupling(np.eye(300) - np.eye(300, k=-1)), **grid)
    assert np.isinf(found.values).any()
    found.plot().figure.canvas.draw()


@pytest.mark.parametrize(
    "kind", ["both", "its objective", "directed", "chain", "cycles", "both ways"]
)
def test_the_least_peak_gain(kind):
    problem, options, transform = KINDS[kind]
    best = ol.tune(ol.heavy_ball, problem, "hinf", rate=0.97, transform=transform, **options)

    def peak(alpha, beta, also):
        member = Factory(ol.heavy_ball, problem, options, transform)(alpha=alpha, beta=beta)
        if ol.rate(member) > 0.97:
            return np.inf
        plain = Dense(member.A, member.B, member.C, member.D, True)
        return plain.gains(also).max()

    norm = ol.hinf_norm(best)
    # Its peaks tie, so a neighbour is mostly worse at one of the frequencies where it peaks.
    omega = np.linspace(0, np.pi, 150)
    gains = Dense(best.A, best.B, best.C, best.D, True).gains(omega)
    beside = np.pad(gains, 1)
    crests = np.r_[norm.frequency, omega[(gains >= beside[:-2]) & (gains >= beside[2:])]]
    assert peak(best.alpha, best.beta, crests) == pytest.approx(norm, rel=1e-9)
    for turn in np.exp(2j * np.pi * np.arange(8) / 8):
        near = best.alpha * (1 + 0.01 * turn.real), best.beta + 0.01 * turn.imag
        assert peak(*near, np.r_[crests, omega[::15]]) > norm


@pytest.mark.parametrize("ahead", [0.4, 1])
@pytest.mark.parametrize("seed", draws(1))
def test_the_peak_gain_of_followers(ahead, seed):
    alpha, beta = np.random.default_rng(seed).uniform([0.1, -0.2], [1.2, 0.5])
    factory = Factory(ol.heavy_ball, banded(N, ahead), {}, lambda x: x.with_noise(nodes=ORDER[9:]))
    member = factory(alpha=alpha, beta=beta)
    norm = ol.hinf_norm(member)
    assert factory.shared.gains(member).pieces(member).max() == pytest.approx(norm, rel=3e-4)


def test_a_limit_on_the_peak_gain_is_met_and_reached():
    limit = 0.8 * ol.hinf_norm(ol.tune(ol.heavy_ball, SCALED))
    assert limit * (1 - 1e-7) < ol.hinf_norm(ol.tune(ol.heavy_ball, SCALED, hinf=limit)) <= limit


def powers(system, count):
    """Return ‖Aᵏ‖ from k = 0; on a network, that of the deviations from the average."""
    A, n = system.realize("original").A, system.problem.n
    P = np.kron(np.eye(len(A) // n), np.eye(n) - system.problem.is_network / n)
    found = [P]
    for _ in range(count):
        found.append(A @ found[-1])
    return np.linalg.norm(found, 2, axis=(1, 2))


@pytest.mark.parametrize("kind", ["preconditioner", "directed", "delay", "chain", "tree"])
@pytest.mark.parametrize("seed", draws(2))
def test_learnt_starts_reach_the_hump_from_below(kind, seed, monkeypatch):
    monkeypatch.setattr(transients, "_DENSE", 400 * (seed % 2))
    problem, options, transform = KINDS[kind]
    share, beta = np.random.default_rng(seed).uniform([0.2, 0], [0.5, 0.2])
    member = Factory(ol.heavy_ball, problem, options, transform)(alpha=share / problem.L, beta=beta)
    bound, expected = transients.Transients(member), powers(member, 12)
    for step in (2, 11):
        assert bound.learn(member, "hump", step)
    norms = bound.norms(member, "settling")[:13]
    assert (norms <= expected * (1 + 1e-12)).all()
    np.testing.assert_allclose(norms[[1, 2, 3, 10, 11, 12]], expected[[1, 2, 3, 10, 11, 12]], 1e-9)


SMALL = ol.quadratic((X.T @ X)[:16, :16], preconditioner="jacobi")


@pytest.mark.parametrize("problem", [SMALL, tree(16)], ids=repr)
def test_the_least_hump_and_settling_time(problem):
    def figures(alpha, beta):
        member = ol.heavy_ball(problem, alpha=alpha, beta=beta)
        norms = powers(member, 70)
        return ol.rate(member), norms.max(), np.flatnonzero(norms > 0.01)[-1] + 1

    flat, quick = (
        ol.tune(ol.heavy_ball, problem, "hump", rate=0.7),
        ol.tune(ol.heavy_ball, problem, "settling"),
    )
    (rate, hump, _), steps = figures(flat.alpha, flat.beta), figures(quick.alpha, quick.beta)[2]
    assert rate <= 0.7 + 1e-15
    for turn in np.exp(2j * np.pi * np.arange(8) / 8):
        near = figures(flat.alpha * (1 + 0.01 * turn.real), flat.beta + 0.01 * turn.imag)
        assert near[0] > 0.7 or near[1] > hump
        assert (
            figures(quick.alpha * (1 + 0.02 * turn.real), quick.beta + 0.02 * turn.imag)[2] >= steps
        )


def test_a_transient_too_long_to_iterate_is_left_to_the_analysis(monkeypatch):
    options = {"beta": 0.2, "settling": 40}
    expected = ol.variance(ol.tune(ol.heavy_ball, SMALL, **options))
    for module in ("mixed.transients", "surrogate"):
        monkeypatch.setattr(f"optlti.design.{module}.STEPS", 12)
    best = ol.tune(ol.heavy_ball, SMALL, **options)
    assert powers(best, 70)[40:].max() <= 0.01
    assert ol.variance(best) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["directed", "chain"])
@pytest.mark.parametrize("dt", [0, 0.1])
def test_the_least_hump_of_a_flow_and_of_sampled_craft_with_two_inputs(kind, dt):
    def agents(problem, gain):
        A = np.eye(4, k=2) - np.diag([0, 0, 1, 2]) if dt else [[0, 1], [0, -1]]
        B, C = np.eye(len(A))[len(A) // 2 :].T, np.kron([gain, 1], np.eye(len(A) // 2))
        return ol.multi_agent(ct.ss(A, B, C, 0).sample(dt) if dt else ct.ss(A, B, C, 0), problem)

    problem = DIRECTED if kind == "directed" else banded(60, 1)
    best = ol.tune(agents, problem, "hump", bounds={"gain": (0.1, 5)})
    gain, least = best.parameters["gain"], ol.hump(best)
    for other in np.clip([0.1, 0.98 * gain, 1.02 * gain, 5], 0.1, 5):
        assert ol.hump(agents(problem, other)) >= least * (1 - 1e-9)


def test_the_default_steps_pass_the_tip_of_a_wedge():
    links = nx.gnm_random_graph(60, 120, 60, directed=True)
    links.add_edges_from((i, i // 3) for i in range(1, 60))
    found = ol.parameter_map(ol.heavy_ball, ol.network(links, directed=True, leaders=[0]), "rate")
    assert found.rates[:, -1].min() > 1 > found.rates[:, 30].min()
