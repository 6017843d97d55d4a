"""Sparse networks without good eigenvectors, on a small basis, against their dense matrices."""

import control as ct
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import linalg, sparse

import optlti as ol
from optlti.numerics.rational_krylov import span
from optlti.systems import compressed

s = ct.tf("s")


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(compressed, "LARGE", 100)


def network(rng, leaders, n=170):
    """Return a tree of alike followers, whose first nodes also follow some that are anywhere."""
    graph = nx.DiGraph([(node, (node - 1) // 3) for node in range(1, n)])
    for node in range(1, 8):
        graph.add_edge(node, int(rng.integers(8, 30)), weight=np.exp(rng.normal()))
    return ol.network(graph, directed=True, leaders=[0] if leaders else None)


LOOPS = [
    lambda net: ol.multi_agent(1 / (s**2 + 3 * s), net, 1 + s),
    lambda net: ol.momentum(net, 0.5 / net.L, 0.4),
    lambda net: ol.multi_agent(1 / (s**2 + s / 2), net, 0.02 + 0.3 * s),
    lambda net: ol.multi_agent(1 / (1e5 * s) ** 2, net, 1 + 3e5 * s),
    lambda net: ol.momentum(net, 1e-3 / net.L, 0.5).with_delay(1),
]


def drawn(seed):
    rng = np.random.default_rng(seed)
    return LOOPS[seed % len(LOOPS)](network(rng, leaders=seed % 2))


def test_finely_sampled_agents():
    plant = (1.151 * s + 0.1774) / (s**3 + 0.739 * s**2 + 0.921 * s) * 20 / (s + 20)
    law = 1 + 1 / (2 * s) + s / 2 / (s / 20 + 1)
    net = network(np.random.default_rng(0), True, 120)
    system = ol.multi_agent(ct.ss(plant).sample(1e-4), net, ct.ss(law).sample(1e-4, "tustin"))
    J = ol.variance(system)
    assert is_compressed(system)
    assert ol.covariance(system, diagonal=True).sum() == pytest.approx(J, 1e-9)


def power(system, t):
    A = system.A
    return np.linalg.matrix_power(A, int(t)) if system.dt else linalg.expm(A * t)


def is_compressed(system):
    return system.results["small", "auto"] is not None


@pytest.mark.parametrize("width", [1, 50])
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_a_span_gives_the_resolvent(width, unit):
    rng = np.random.default_rng(width)
    M = 2 * np.eye(200) + sparse.random_array((200, 200), density=0.02, rng=rng).toarray() / 2
    B, points = rng.normal(size=(200, width)) * unit, 1j * np.geomspace(1e-3, 1e3, 50)
    found = span(sparse.csr_array(M / unit), B, lambda share: points * 1.3**share / unit, 60)
    for z in (0.7j, -3j, -1, 1e6j):
        c = np.linalg.solve(found.H * unit - z * np.eye(len(found.H)), found.start[:, 0])
        true = np.linalg.solve(M - z * np.eye(200), B)
        assert abs((c @ found.X).T - true).max() < 1e-12 * abs(true).max()


@pytest.mark.parametrize("seed", draws(5))
def test_the_variance_and_its_curves(seed):
    rng, system = np.random.default_rng(seed), drawn(seed)
    n = system.problem.n
    system = [
        system,
        system.with_noise(rng.normal(size=(n, 3)) * 1e-9),
        system.with_output(nodes=list(system.problem.labels)[::9]),
        system.with_noise(rng.normal(size=(n, 2 * n))).with_output(rng.normal(size=(n + 9, n))),
    ][seed % 4]
    plain, response = ct.ss(system), ol.impulse_response(system)
    times = response.time[1 :: len(response.time) // 5]
    A, B, C = plain.A, plain.B, plain.C
    A, (scale, _) = linalg.matrix_balance(A, permute=False, separate=True)
    B, C, plain = B / scale[:, None], C * scale, ct.ss(A, B, C, 0, plain.dt)
    solve = linalg.solve_discrete_lyapunov if system.dt else linalg.solve_continuous_lyapunov
    P = solve(A, B @ B.T * (1 if system.dt else -1))
    h = [np.linalg.norm(C @ power(plain, t - bool(system.dt)) @ B) for t in times]
    J = [np.trace(C @ (P - (X := power(plain, t)) @ P @ X.T) @ C.T) for t in times]
    assert ol.variance(system) == pytest.approx(np.trace(C @ P @ C.T), rel=1e-9, abs=0)
    assert ol.impulse_response(system, times).outputs == pytest.approx(h, abs=1e-10 * max(h))
    assert ol.variance_response(system, times).outputs == pytest.approx(J, abs=1e-9 * max(J))
    assert is_compressed(system) and ol.variance(system).kind == "exact"


@pytest.mark.parametrize("seed", draws(4))
def test_the_hump_its_curve_and_the_settling_time(seed):
    system = drawn(seed)
    hump, settled = ol.hump(system), ol.settling_time(system)
    times, norms = hump.curve(np.unique(np.round(np.linspace(0, 1.5 * settled, 10))))
    true = np.array([np.linalg.norm(power(system, t), 2) for t in times])
    assert norms == pytest.approx(true, abs=1e-10 * hump)
    near = hump.step + np.array([-1, 0, 1]) * (1 if system.dt else 1e-3 * hump.step)
    before, peak, after = (np.linalg.norm(power(system, t), 2) for t in near.clip(0))
    assert hump == pytest.approx(peak, rel=1e-10) and max(before, after, *true) <= hump * (1 + 1e-9)
    earlier = settled - (1 if system.dt else 1e-7 * settled)
    assert np.linalg.norm(power(system, earlier), 2) > 0.01 >= true[times >= settled].max()
    assert np.linalg.norm(power(system, settled), 2) <= 0.01 * (1 + 1e-9)
    assert compressed.state_block(system.form, system.wiring, 1.0) is not None


@pytest.mark.parametrize("start", ["rest", "any", np.arange(169.0)])
def test_the_iterate(start):
    system, identity, norms = drawn(1), np.eye(169), []
    x = np.eye(338) if str(start) == "any" else np.vstack([identity, identity])
    x = x if isinstance(start, str) else x @ start[:, None]
    for _ in range(80):
        norms.append(np.linalg.norm(x[:169], 2))
        x = system.A @ x
    assert ol.hump(system, start=start) == pytest.approx(max(norms), rel=1e-10)


def test_a_deep_settling_time_does_not_rest_on_the_basis():
    system = drawn(1)
    settled = ol.settling_time(system, 1e-30)
    before, after = (np.linalg.norm(power(system, k), 2) for k in (settled - 1, settled))
    assert before > 1e-30 >= after


def test_a_faint_response_keeps_its_digits():
    n = 170
    M = sparse.eye_array(n, format="lil")
    M[range(1, n), (np.arange(1, n) - 1) // 2] = -1e-3
    system = ol.gradient_flow(ol.coupling(M)).with_noise(nodes=[0]).with_output(nodes=[n - 1])
    # Seven links down, the response is (t/1000)⁷·e⁻ᵗ/7!.
    assert ol.variance(system) == pytest.approx(1e-42 * 3432 / 2**15, rel=1e-9, abs=0)
    assert not is_compressed(system)


def test_a_span_ends_once_it_holds_all_that_a_tree_reaches():
    rng = np.random.default_rng(0)
    tree = nx.DiGraph([(node, int(rng.integers(node))) for node in range(1, 1000)])
    system = ol.multi_agent(1 / s**2, ol.network(tree, directed=True), 1 + s / 5)
    # So little damping amplifies the rounding in any basis past what is tolerated.
    assert compressed.state_block(system.form, system.wiring, 1.0) is None


@pytest.mark.parametrize(("n", "alpha"), [(600, 0.95), (300, 0.91), (300, 0.867)])
def test_a_long_chain_that_passes_only_a_narrow_band(n, alpha):
    """A basis can match so few frequencies one by one, and none between them."""
    M = sparse.eye_array(n, format="csr") - 0.7 * sparse.eye_array(n, k=-1)
    system = ol.momentum(ol.coupling(M), alpha, 0.3).with_noise(nodes=[0])
    before, x, total = np.zeros(n), np.eye(n)[0], 0.0
    for _ in range(10 * n):
        before, x, total = x, 1.3 * x - 0.3 * before - alpha * (M @ x), total + x @ x
    assert ol.variance(system) == pytest.approx(total, rel=1e-9)
