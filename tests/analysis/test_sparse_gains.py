"""The gain of agents on a sparse graph, against dense solves."""

from dataclasses import replace

import control as ct
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import sparse
from scipy.optimize import minimize_scalar

import optlti as ol
from optlti.analysis import by_pairs, hinf
from optlti.analysis.route import route
from optlti.numerics import curvature, discs, frequency, gains, large_norms, pairs
from optlti.numerics.crests import zoom
from optlti.systems import lone, sparse_realization

s = ct.tf("s")


def drawn(rng, kind):
    """Return agents of uneven gains, with several resonances that may be sharp."""
    n = int(rng.integers(8, 24))
    graph = nx.DiGraph()
    for i in range(1, n):
        for j in rng.integers(max(0, i - 3), i, 2):
            graph.add_edge(i, int(j), weight=10 ** rng.uniform(-1, 0.5))
    nx.add_path(graph, [n + 1, n, n - 1], weight=1)  # which leaves it without eigenvectors
    net = ol.network(graph, directed=True, leaders=[0] if rng.integers(2) else None)
    if kind == 0:
        return ol.multi_agent(1 / s**2, net, 1 + 10 ** rng.uniform(-2.5, 0.5) * s)
    if kind == 1:
        unit = 10 ** rng.uniform(-4, 4)
        agents = ol.multi_agent(unit**2 / (s**2 + unit * s / 20), net, ct.tf(1, 1))
        return agents.with_noise(1e5 * rng.normal(size=(net.n, 2)))
    if kind == 2:
        return ol.momentum(net, 0.1, 1 - 10 ** rng.uniform(-2.5, 0))
    return ol.momentum(net, 0.1, 0.6, 0.3, output="velocity")


def gain_of(system, direct=0):
    """Return the gain against ν."""
    A, B, C, D = system.A, system.B, system.C, system.D + direct

    def gain(nu):
        z = (1 + 1j * nu) / (1 - 1j * nu) if system.dt else 1j * nu
        return np.linalg.norm(C @ np.linalg.solve(z * np.eye(len(A)) - A, B) + D, 2)

    return gain


def grid_for(system):
    poles = ol.poles(system)
    poles = (poles - 1) / (poles + 1) if system.dt else poles
    near = abs(poles.imag[:, None] + poles.real[:, None] * np.linspace(-2, 2, 9)).ravel()
    return np.unique(np.r_[np.geomspace(1e-6, 1e6, 200) * abs(poles).mean(), near[near > 0]])


@pytest.fixture
def by_discs(monkeypatch):
    monkeypatch.setattr(large_norms, "LARGE", 0)
    monkeypatch.setattr(lone, "WIDE", 0)
    monkeypatch.setattr(discs.Pencil, "is_sparse", lambda *_: True)
    monkeypatch.delattr(frequency, "crossings")


@pytest.fixture
def by_curvature(monkeypatch):
    excess = curvature.excess
    monkeypatch.setattr(large_norms, "LARGE", 0)
    monkeypatch.setattr(discs.Pencil, "is_sparse", lambda *_: False)
    monkeypatch.setattr(curvature, "excess", lambda *given: excess(*given[:3], 1e12))
    monkeypatch.delattr(frequency, "crossings")


@pytest.mark.parametrize("seed", draws(8))
def test_discs_leave_every_crossing_of_a_level(seed):
    rng = np.random.default_rng(seed)
    system = drawn(rng, seed % 4)
    direct = seed % 3 / 10 * ol.hinf_norm(system) * np.eye(*system.D.shape)
    gain, grid = gain_of(system, direct), grid_for(system)
    values = np.array([gain(nu) for nu in grid])
    floor = 0 if system.dt else np.linalg.norm(system.D + direct, 2)
    level = floor + (values.max() - floor) * rng.uniform(0.5, 0.95)
    (block,) = route(system, "modal", "transfer")._batches
    parts = replace(block._sparse, D=block._sparse.D + direct)
    found = np.array(list(discs.Pencil(parts, level).crossings()))
    assert (np.diff(found) > 0).all()
    for k in np.flatnonzero(np.diff(values > level)):
        between = found[(found > grid[k] * (1 - 1e-6)) & (found < grid[k + 1] * (1 + 1e-6))]
        assert min(abs(gain(nu) / level - 1) for nu in between) < 1e-4
    assert not list(discs.Pencil(parts, 1.2 * values.max()).crossings())


def peak_of(system):
    gain, grid = gain_of(system), grid_for(system)
    values = np.array([gain(nu) for nu in grid])
    crests = [
        -minimize_scalar(
            lambda t, k=k: -gain(grid[k - 1] + t * (grid[k + 1] - grid[k - 1])),
            bounds=(0, 1), options={"xatol": 1e-9},
        ).fun
        for k in range(1, len(grid) - 1)
        if values[k] >= max(values[k - 1], values[k + 1], 0.7 * values.max())
    ]  # fmt: skip
    return max([*crests, values.max()])


def no_first_grid(monkeypatch):
    monkeypatch.setattr(hinf.frequency, "candidates", lambda p: frequency.FAR ** np.c_[-1:2].T)


@pytest.mark.parametrize("seed", draws(8))
@pytest.mark.parametrize("proof", ["by_discs", "by_curvature"])
def test_a_peak_that_the_first_grid_misses_is_found(seed, proof, request, monkeypatch):
    system = drawn(np.random.default_rng([seed, 1]), seed % 4)
    request.getfixturevalue(proof)
    monkeypatch.setattr(lone, "WIDE", 0)
    no_first_grid(monkeypatch)
    assert ol.hinf_norm(system, engine="modal") == pytest.approx(peak_of(system), rel=1e-9)


@pytest.mark.parametrize("seed", draws(8))
def test_the_peak_of_a_dense_system_by_its_curvature(seed, by_curvature, monkeypatch):
    """It rings, is far from normal, has states in unlike units, and may have feedthrough."""
    rng, n = np.random.default_rng(seed), 12
    turns, damping = 10 ** rng.uniform(-1, 0.4, n // 2), 10 ** rng.uniform(-3, 0, n // 2)
    A = np.kron(np.diag(turns), [[0, 1], [-1, 0]]) - np.diag(np.repeat(turns * damping, 2))
    A += np.triu(rng.normal(size=(n, n)), 2) / 3
    V = 10 ** rng.uniform(-3, 3, (n, 1)) * np.linalg.qr(rng.normal(size=(n, n)))[0]
    B, C = rng.normal(size=(n, rng.choice([1, 3, 40]))), rng.normal(size=(rng.choice([1, 9]), n))
    D = rng.choice([0, 30]) * rng.normal(size=(len(C), B.shape[1]))
    system = ct.ss(V @ A @ np.linalg.inv(V), V @ B, C @ np.linalg.inv(V), D)
    system = system.sample(0.5) if seed % 2 else system
    monkeypatch.setattr(gains, "_WIDE", 10)
    no_first_grid(monkeypatch)
    assert ol.hinf_norm(system, engine="modal") == pytest.approx(peak_of(system), rel=1e-9)


@pytest.mark.parametrize("second", [1 - 1e-8, 1 + 1e-8])
def test_two_crests_of_nearly_one_height_are_told_apart(second):
    def resonance(turn, damping):
        """Its peak gain is 1."""
        drive = 2 * damping * turn**2 * (1 - damping**2) ** 0.5
        return ct.ss([[0, 1], [-(turn**2), -2 * damping * turn]], [[0], [drive]], [[1, 0]], 0)

    both = ct.append(resonance(1, 0.3), second * resonance(7, 1e-3))
    (block,) = route(both, "modal", "transfer", whole=True)._batches
    found = curvature.excess(block._transfer(0), 1 + 1e-9, 1e3, 1e12)
    assert len(found) == 0 if second < 1 else found == pytest.approx(7, rel=1e-4)
    assert curvature.excess(block._transfer(0), 1 + 1e-9, 1e3, 1.0) is None


def test_a_flat_gain_is_left_to_the_hamiltonian_matrix(monkeypatch):
    monkeypatch.setattr(large_norms, "LARGE", 0)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(120, 120)))[0]  # it passes all alike
    allpass = ct.ss(turn[:60, :60], turn[:60, 60:], turn[60:, :60], turn[60:, 60:], True)
    assert ol.hinf_norm(allpass, engine="modal") == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("second", [0.999999, 1.000001])
def test_two_chains_that_amplify_by_thirty_digits_are_told_apart(second, by_discs, monkeypatch):
    n, speeds = 120, (1, 9)

    def chain(speed):
        return speed * (sparse.eye_array(n) - sparse.eye_array(n, k=-1))

    def agents(matrix):
        return ol.multi_agent(1 / s**2, ol.coupling(matrix), 1 + s / 2)

    def peak(speed):
        def gain(w):
            own, link = -w * w + speed * (1 + 0.5j * w), speed * (1 + 0.5j * w)
            steps = np.subtract.outer(np.arange(n), np.arange(n))
            return np.linalg.norm(np.tril((link / own) ** steps.clip(0)) / own, 2)

        bounds = 0.6 * speed**0.5, 1.05 * speed**0.5
        return -minimize_scalar(lambda w: -gain(w), bounds=bounds, options={"xatol": 1e-10}).fun

    peaks = np.array([peak(speed) for speed in speeds])
    assert peaks[0] > 1e30
    both = agents(sparse.block_diag([chain(speed) for speed in speeds]))
    both = both.with_noise(sparse.diags_array(np.repeat([1, second * peaks[0] / peaks[1]], n)))
    assert ol.hinf_norm(both) == pytest.approx(peaks[0] * max(1, second), rel=1e-9)


def test_outputs_that_the_inputs_hardly_reach_or_not_at_all(monkeypatch):
    """Each agent passes on at most a tenth, and does so at rest."""
    monkeypatch.setattr(large_norms, "LARGE", 0)
    monkeypatch.setattr(discs, "_MOST_DISCS", 100)
    M, each = np.eye(150) - 0.1 * np.eye(150, k=-1), np.eye(150)
    chain = ol.multi_agent(1 / s, ol.coupling(M))
    down, up = (chain.with_noise(each[:, [i]]).with_output(each[[~i]]) for i in (0, -1))
    assert ol.hinf_norm(down) == pytest.approx(1e-149, rel=1e-9, abs=0)
    assert ol.hinf_norm(up) == 0


def with_cycles(seed):
    """Return agents in a row, of which some also look back, under any damping and time base."""
    rng = np.random.default_rng(seed)
    graph = nx.path_graph(70, nx.DiGraph).reverse()
    graph.add_edges_from(((i, i + 1) for i in range(4, 69) if rng.random() < 0.7), weight=0.4)
    net = ol.network(graph, directed=True, leaders=[0] if seed % 3 else None)
    if seed % 2:
        return ol.momentum(
            net, 0.2, rng.uniform(0.1, 0.4), output=rng.choice(["iterate", "velocity"])
        )
    unit = 10 ** rng.uniform(-3, 3)
    return ol.multi_agent(unit**2 / (s**2 + rng.uniform(1.3, 3) * unit * s), net, ct.tf(1, 1))


@pytest.mark.parametrize("seed", draws(6))
@pytest.mark.parametrize("solves", ["sparse", "dense"])
def test_a_graph_with_cycles_and_no_eigenvectors(seed, solves, request, monkeypatch):
    system = with_cycles(seed)
    if solves == "sparse":
        request.getfixturevalue("by_discs")
        assert route(system, "modal", "transfer")._batches[0]._sparse.fill < 16 * 140
    else:
        monkeypatch.setattr(lone, "WIDE", 1000)
        monkeypatch.setattr(gains, "_WIDE", 0)
    gain, curve = gain_of(system), ol.gain_response(system)
    nu = np.tan(curve.omega / 2) if system.dt else curve.omega
    true = np.array([gain(x) for x in nu[::4]])
    assert curve.gain[::4] == pytest.approx(true, rel=1e-9, abs=1e-11 * curve.peak)
    assert curve.peak.kind == "exact" and curve.peak >= true.max() * (1 - 1e-9)
    there = np.tan(curve.peak.frequency / 2) if system.dt else curve.peak.frequency
    assert curve.peak == pytest.approx(gain(there), rel=1e-9)


@pytest.mark.parametrize("seed", draws(4))
def test_a_plain_triangle_that_amplifies(seed):
    rng, n = np.random.default_rng(seed), 70
    A = np.diag(rng.uniform(0.3, 0.9, n) - seed % 2 * 1.2)
    for i in range(1, n):
        A[rng.integers(max(0, i - 4), i), i] = rng.choice([1, 1.5, 2])
    peak = ol.hinf_norm(ct.ss(A, np.eye(n), np.eye(n), 0, 1 - seed % 2))
    steady = np.linalg.inv((1 - seed % 2) * np.eye(n) - A)  # every term is positive
    assert peak == pytest.approx(np.linalg.norm(steady, 2), rel=1e-9)


@pytest.mark.parametrize("unit", [1, 1e30])
def test_a_diagonal_entry_of_minus_one_and_sides_in_unlike_units(unit, by_discs, monkeypatch):
    monkeypatch.setattr(discs, "_MOST_DISCS", 500)
    A = np.kron(np.eye(35), [[-1, 1], [-0.3, 0.1]]) + 0.05 * np.eye(70, k=-2)
    system = ct.ss(A, unit * np.eye(70), np.eye(70) / unit, 0, True)
    assert ol.hinf_norm(system, engine="modal") == pytest.approx(peak_of(system), rel=1e-9)


def on_a_ring(rng, kind):
    """Return agents with good eigenvectors, whose gain peaks at rest or at a resonance."""
    n, graph = 70, nx.DiGraph()
    for i, weight in enumerate(np.exp(rng.normal(size=n) / 20)):
        graph.add_weighted_edges_from([(i, (i + 1) % n, weight), (i, (i - 1) % n, 0.9)])
    net = ol.network(graph, directed=True, leaders=[0] if kind % 2 else None)
    if kind < 2:
        return ol.momentum(net, 0.2, 0.8, output="velocity" if kind else "iterate")
    if kind < 4:
        unit = 10 ** rng.uniform(-5, 5)
        agents = ol.multi_agent(unit**2 / (s**2 + unit * s / 2), net, 1 + s / unit / 10)
        return agents.with_noise(sparse.diags_array(10 ** rng.uniform(-3, 3, net.n)))
    return ol.gradient_flow(net).with_output(rng.normal(size=(80, net.n)))


@pytest.mark.parametrize("seed", draws(6))
@pytest.mark.parametrize("way", ["discs", "sparse grid", "grid"])
def test_a_ring_that_has_good_eigenvectors(seed, way, monkeypatch):
    monkeypatch.setattr(sparse_realization, "FEWEST", np.inf if way == "grid" else 0)
    monkeypatch.setattr(large_norms, "LARGE", 0)
    monkeypatch.setattr(by_pairs, "PROVED_STATES", 1000 if way == "discs" else 0)
    if way != "grid":
        monkeypatch.delattr(pairs, "_by_products")
    system = on_a_ring(np.random.default_rng(seed), seed % 6)
    gain, curve = gain_of(system.realize()), ol.gain_response(system)
    nu = np.tan(curve.omega / 2) if system.dt else curve.omega
    some = np.r_[1 : len(nu) : 8, curve.gain.argmax()]
    expected = [gain(x) for x in nu[some]]
    np.testing.assert_allclose(curve.gain[some], expected, rtol=1e-9, atol=1e-12 * curve.peak)
    assert curve.peak == pytest.approx(max(expected), rel=1e-9)
    at = nu[some[-1]]
    assert max(gain(at * x) for x in (0.99, 0.9999, 1.0001, 1.01)) <= curve.peak * (1 + 1e-9)


@pytest.mark.parametrize("side", [1, -1])
def test_a_crest_halfway_between_the_first_two_points_of_a_zoom(side):
    grid = np.sort(np.exp(side * np.array([[0, 0.6, 16]])))
    (peak,), (at,) = zoom(lambda _, x: 300 - (np.log(x) - side / 2) ** 2, grid)
    assert peak == pytest.approx(300, rel=1e-13)
    assert at == pytest.approx(np.exp(side / 2), rel=1e-5)
