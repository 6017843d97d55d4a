"""The quick ways with many signals or many states, against dense matrices."""

import inspect
import runpy
from pathlib import Path

import control as ct
import networkx as nx
import numpy as np
import pytest
from kronecker import Dense
from oracles import draws, norms_of_powers
from scipy import sparse
from scipy.linalg import expm, null_space

import optlti as ol
from optlti.numerics import frequency, pairs, powers, strips, structure
from optlti.spectra.matrices import ordering

s = ct.tf("s")


def dense(system):
    if system.method.is_agent:
        M = system.problem.matrix()
        U = null_space(np.ones((1, len(M)))) if system.problem.is_network else np.eye(len(M))
        model = system.on(ol.coupling(U.T @ M @ U)).realize()
    else:
        model = system.realize()
    return Dense(model.A, model.B, model.C, model.D, bool(system.dt))


def shaped(n):
    graph = nx.connected_watts_strogatz_graph(n, 4, 0.2, seed=1)
    return ol.heavy_ball(ol.network(graph)).with_noise(covariance=dict(graph.degree))


def preconditioned(n):
    X = np.random.default_rng(n).normal(size=(2 * n, n)) * np.geomspace(1, 30, n)
    return ol.nesterov(ol.quadratic(X.T @ X, preconditioner="jacobi"))


def directed(n):
    links = nx.compose(nx.cycle_graph(n, nx.DiGraph), nx.gnm_random_graph(n, 3 * n, 1, True))
    return ol.multi_agent(1 / (s**2 + 3 * s), ol.network(links, directed=True), 1 + s)


def platoon(n):
    chain = ol.coupling(sparse.eye_array(n) - sparse.eye_array(n, k=-1))
    return ol.multi_agent(1 / s**2, chain, 1 + s)


@pytest.mark.parametrize("seed", draws(8))
def test_norms_by_products(seed):
    rng = np.random.default_rng(seed)
    n, (p, m) = 70, rng.integers(1, 3, 2)
    left, right = rng.normal(size=(2, n, n)) + (1j * rng.normal(size=(2, n, n)) if seed % 2 else 0)
    right = right * np.geomspace(1, 1e-8, n) * 1e100
    h = rng.normal(size=(n, 5, p, m)) + 1j * rng.normal(size=(n, 5, p, m))
    h[:, 1], h[1:, 2], h[:, 3] = 0, 0, h[:, 3] * 1e-200
    for side in (left, None):
        seen = np.eye(n) if side is None else side.conj()
        X = np.einsum("si,sfpm,sj->fipjm", seen, h, right, optimize=True).reshape(5, n * p, -1)
        expected = np.linalg.norm(X, 2, axis=(1, 2))
        np.testing.assert_allclose(pairs.gains(side, h, right), expected, rtol=1e-12)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-9, 1e-7, 1e-4, None])
def test_norms_whose_largest_singular_values_crowd(gap):
    h = np.cos(np.linspace(0, 1, 80) ** 2) if gap is None else np.r_[1, 1 - gap, 1 / np.r_[2:80]]
    found = pairs.gains(None, h[:, None, None, None], np.eye(80))
    assert found == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("build", [shaped, preconditioned, directed])
def test_gain_curve(build):
    system = build(66)
    curve, oracle = ol.gain_response(system), dense(system)
    np.testing.assert_allclose(curve.gain[::9], oracle.gains(curve.omega[::9]), rtol=1e-9)
    assert curve.gain.max() == pytest.approx(curve.peak, rel=1e-10)
    omega, gain = np.log(curve.omega[1:]), np.log(curve.gain[1:])
    between = ((omega[1:] + omega[:-1]) / 2)[::3]
    line = np.exp(np.interp(between, omega, gain))
    np.testing.assert_allclose(line, oracle.gains(np.exp(between)), rtol=0.01)


@pytest.mark.parametrize("start", [None, "rest", "any"])
@pytest.mark.parametrize("build", [preconditioned, directed])
def test_hump_curve_through_the_modes(build, start):
    system = build(66)
    hump, oracle = ol.hump(system, start=start), dense(system)
    times, norms = hump.curve()
    left, right = hump._start.sides(len(oracle.A))
    expected = np.linalg.norm(left @ oracle.powers(times[::25]) @ right, 2, axis=(1, 2))
    np.testing.assert_allclose(norms[::25], expected, rtol=1e-9)
    assert norms.max() == pytest.approx(hump, rel=1e-10)


@pytest.mark.parametrize("seed", draws(4))
def test_products_that_skip_zeros(seed):
    rng = np.random.default_rng(seed)
    A, B = (
        rng.normal(size=(seed // 2 + 1, 330, 410)),
        rng.normal(size=(410, 350)) * (1j if seed % 2 else 1),
    )
    A, B = np.triu(A, rng.integers(-50, 150)), np.triu(np.tril(B, 30), -rng.integers(200))
    np.testing.assert_allclose(strips.times(A, B), A @ B, atol=1e-12)
    np.testing.assert_allclose(strips.times(A[:, ::-1], 0 * B), 0)


@pytest.mark.parametrize("response", [ol.impulse_response, ol.variance_response])
@pytest.mark.parametrize("times", [[3.3, 0, 7.25, 7.25, 40, 1e-3], 30])
def test_one_tick_at_a_time(response, times, monkeypatch):
    together = response(platoon(8), times, engine="modal")
    monkeypatch.setattr(powers, "WORKSPACE", 1)
    apart = response(platoon(8), times, engine="modal")
    np.testing.assert_allclose(apart.outputs, together.outputs, rtol=1e-12)


def test_long_platoon():
    system = platoon(100)
    response = ol.impulse_response(system)
    assert "envelope" not in response.plot().axes[0, 0].get_legend().get_texts()[0].get_text()
    expected = np.linalg.norm(dense(system).pulses(response.time[5:60:27]), axis=(1, 2))
    np.testing.assert_allclose(response.outputs[5:60:27], expected, rtol=1e-8)
    energy = np.trapezoid(np.array(response.outputs) ** 2, response.time)
    assert energy == pytest.approx(ol.variance(system), rel=0.01)


def test_fill_is_foreseen_from_a_part(monkeypatch):
    X = sparse.random_array((14_000, 5600), density=5 / 5600, rng=0)
    Q, sizes = sparse.csr_array(X.T @ X + sparse.eye_array(5600)), []
    order = ordering._minimum_degree
    monkeypatch.setattr(ordering, "_minimum_degree", lambda Q: sizes.append(Q.shape[0]) or order(Q))
    monkeypatch.setattr(ordering, "_WIDE", 1000)
    monkeypatch.setattr(ordering, "MAX_COLUMN", 3000)
    assert ordering.plan(Q) is None
    assert len(sizes) == 2
    assert not order(Q).fits


def test_the_sweep_names_every_public_function():
    sweep = runpy.run_path(str(Path(__file__).parents[2] / "examples/benchmarks/sweep.py"))
    public = {
        name
        for module in (ol, ol.theory)
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    assert public <= {name for name, *_ in sweep["cases"]()}


@pytest.mark.parametrize("seed", draws(6))
def test_settling_time_of_a_dense_matrix(seed):
    """A pole near −1 makes the even and the odd steps cross the level at different times."""
    rng = np.random.default_rng(seed)
    V = np.eye(16) + 0.3 * rng.normal(size=(16, 16))
    A = V * np.r_[0.995, -0.995, rng.uniform(-0.99, 0.99, 14)] @ np.linalg.inv(V)
    assert ol.settling_time(A, dt=1, engine="modal") == (
        np.flatnonzero(norms_of_powers(A, 3000) > 0.01).max() + 1
    )


@pytest.mark.parametrize("damping", [1e-3, 0.3, 50])
@pytest.mark.parametrize("times", [[0.0, 0.5, 64.0], [1e-9, 0.37, 5.1], [256.0]])
def test_the_variance_curve_of_pairs_of_modes(damping, times):
    """The times share few binary digits or many, and the poles ring or are far apart."""
    B, C = np.random.default_rng(1).normal(size=(2, 12, 12))
    stiffness = ol.coupling(np.diag(np.geomspace(0.1, 30, 12)))
    system = ol.multi_agent(1 / (s**2 + damping * s), stiffness).with_noise(B).with_output(C)
    model = system.realize()
    A, n = model.A, model.nstates
    flow = np.zeros((n * n + 1,) * 2)
    flow[:-1] = np.c_[np.kron(A, np.eye(n)) + np.kron(np.eye(n), A), (model.B @ model.B.T).ravel()]
    expected = [(model.C.T @ model.C).ravel() @ expm(flow * t)[:-1, -1] for t in times]
    found = np.ravel(ol.variance_response(system, times, engine="modal").outputs)
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-13 * max(expected))


@pytest.mark.parametrize("skew", [0, 1e-8, 0.5])
@pytest.mark.parametrize("dt", [0, True])
def test_sides_that_only_turn_the_signals(skew, dt):
    """One direction of the output is stretched by the `skew`, which must not be overlooked."""
    rng, n = np.random.default_rng(2), 150
    A = np.triu(rng.normal(size=(n, n)), -1) / 30 - 0.5 * np.eye(n)
    B, C = (np.linalg.qr(rng.normal(size=(rows, n)))[0] for rows in (n + 9, n + 4))
    strongest = np.linalg.svd(np.linalg.inv(-dt * np.eye(n) - A))[0][:, 0]
    C = C + skew * np.outer(C @ strongest, strongest)
    system = ct.ss(A, 1e-20 * B.T, 1e30 * C, 0, dt)
    peak = ol.hinf_norm(system, engine="modal")
    z = np.exp(1j * peak.frequency) if dt else 1j * peak.frequency
    there = 1e10 * np.linalg.norm(C @ np.linalg.solve(z * np.eye(n) - A, B.T), 2)
    assert peak == pytest.approx(there, rel=1e-11)
    assert peak == pytest.approx(1e10 * ct.linfnorm(ct.ss(A, B.T, C, 0, dt))[0], rel=1e-8)


@pytest.mark.parametrize("seed", draws(4))
def test_a_triangular_order(seed):
    rng, n = np.random.default_rng(seed), 10**seed % 97 + 1
    links = rng.permutation(n)[np.sort(rng.integers(n, size=(3 * n, 2)))].astype(np.int32)
    order = structure.triangular_order(n, links)
    assert sorted(order) == list(range(n))
    assert (np.diff(np.argsort(order)[links]) >= 0).all()


@pytest.mark.parametrize("seed", draws(6))
@pytest.mark.parametrize("is_blind", [False, True])
def test_the_peak_of_many_complex_modes(seed, is_blind, monkeypatch):
    """With a grid that shows no resonance, the level test alone has to find the worst mode."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(0.5, 2, 20) * np.exp(1j * rng.uniform(0, 0.3, 20))
    problem = ol.spectrum(np.r_[values, values.conj()])
    if seed % 2:
        system = ol.momentum(problem, 0.1, 0.6)
        z = np.exp(1j * np.linspace(-1, 1, 40_001))[:, None]
        gains = abs(z / ((z - 1) * (z - 0.6) + 0.1 * values * z))
    else:
        system = ol.multi_agent(1 / (s**2 + s / 2), problem)
        z = 1j * np.linspace(-2, 2, 40_001)[:, None]
        gains = abs(1 / (z * z + z / 2 + values))
    if is_blind:
        monkeypatch.setattr(frequency, "candidates", lambda p: np.tile([1e-9, 9, 1e9], (len(p), 1)))
    peak = ol.hinf_norm(system, engine="modal")
    assert gains.max() <= peak * (1 + 1e-12) <= gains.max() * (1 + 1e-5)
    worst = values[gains.max(axis=0).argmax()]
    assert peak.eigenvalue == pytest.approx(worst)
