"""Transients on trees and on chains that look both ways, against powers of the dense matrices."""

import control as ct
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import linalg

import optlti as ol
from optlti.analysis.starts import Start
from optlti.analysis.transient import _large
from optlti.numerics import large_norms, strips
from optlti.numerics.band_norms import BandNorm
from optlti.numerics.shallow import PatternNorm

s = ct.tf("s")


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(large_norms, "LARGE", 100)
    monkeypatch.setattr(strips, "FEWEST", 100)
    monkeypatch.setattr(strips, "HEIGHT", 16)


def drawn(seed):
    """Return agents that each follow an earlier one, or two, under shuffled labels."""
    rng = np.random.default_rng(seed)
    n, graph = 110, nx.DiGraph()
    graph.add_nodes_from(rng.permutation(n).tolist())
    for node in range(1, n):
        for ahead in rng.integers(node // 4, node // 3 + 1, 1 + (rng.random() < 0.05)).tolist():
            graph.add_edge(node, ahead, weight=1 + (seed % 4 == 3) * rng.integers(2))
    net = ol.network(graph, directed=True, leaders=[0] if seed % 3 == 2 else None)
    if seed % 2:
        return ol.momentum(net, 0.2, rng.uniform(0.2, 0.6))
    return ol.multi_agent(1 / s**2, net, 1 + rng.choice([0.4, 2]) * s)


def power(system, t):
    A = system.A
    return np.linalg.matrix_power(A, int(t)) if system.dt else linalg.expm(A * t)


def both_ways(seed):
    """Return a plain chain with shuffled states, which may ring, be stiff, or be sampled."""
    rng, n = np.random.default_rng(seed), 200
    gains = rng.uniform(0.7, 1.3, n) if seed % 3 else np.ones(n)
    M = np.diag(gains) @ (2.1 * np.eye(n) - 1.2 * np.eye(n, k=-1) - 0.8 * np.eye(n, k=1))
    if seed % 2:
        A = np.block([[0 * M, np.eye(n)], [-0.5 * np.eye(n), 1.5 * np.eye(n) - 0.3 * M]])
    else:
        A = np.block([[0 * M, np.eye(n)], [-M, -rng.choice([1, 30]) * (np.eye(n) + M)]])
    states = rng.permutation(2 * n)
    return ct.ss(A[np.ix_(states, states)], np.eye(2 * n, 1), np.eye(1, 2 * n), 0, seed % 2)


@pytest.mark.parametrize("seed", draws(4))
@pytest.mark.parametrize(("build", "norm"), [(drawn, PatternNorm), (both_ways, BandNorm)])
def test_the_hump_its_curve_and_the_settling_time(seed, build, norm):
    system = build(seed)
    hump, settled = ol.hump(system, engine="modal"), ol.settling_time(system, engine="modal")
    times, norms = hump.curve(np.unique(np.round(np.linspace(0, 1.5 * settled, 14))))
    true = np.array([np.linalg.norm(power(system, t), 2) for t in times])
    assert norms == pytest.approx(true, abs=1e-10 * hump)
    near = hump.step + (np.array([-1, 0, 1]) if system.dt else np.array([-1e-3, 0, 1e-3]))
    before, peak, after = (np.linalg.norm(power(system, t), 2) for t in near.clip(0))
    assert hump == pytest.approx(peak, rel=1e-10) and max(before, after, *true) <= hump * (1 + 1e-9)
    earlier = settled - (1 if system.dt else 1e-6)
    assert np.linalg.norm(power(system, earlier), 2) > 0.01 >= true[times >= settled].max()
    assert np.linalg.norm(power(system, settled), 2) <= 0.01 * (1 + 1e-9)
    (block,), identity = hump._parts.sample(1)[0], np.eye(1)
    assert isinstance(next(_large(block, Start(identity, identity, ""))).norm, norm)


@pytest.mark.parametrize("seed", [1, 5])
@pytest.mark.parametrize("start", ["rest", "any"])
def test_the_worst_iterate(seed, start):
    system = drawn(seed)
    identity = np.eye(len(system.A) // 2)
    x, norms = np.kron([[1], [1]] if start == "rest" else np.eye(2), identity), []
    for _ in range(120):
        norms.append(np.linalg.norm(x[: len(identity)], 2))
        x = system.A @ x
    assert ol.hump(system, start=start) == pytest.approx(max(norms), rel=1e-10)


@pytest.mark.parametrize("seed", draws(4))
@pytest.mark.parametrize("build", [drawn, both_ways])
def test_the_impulse_and_variance_curves(seed, build):
    system = build(seed)
    if build is both_ways:
        sides = np.eye(400)[::2], np.random.default_rng(seed).normal(size=(120, 400))
        system = ct.ss(system.A, sides[seed // 2 % 2].T, sides[0], 0, system.dt)
    plain, times = ct.ss(system), np.array([1.0, 2, 5, 9, 30, 700, 6000])
    times = times if system.dt else np.r_[1e-9, times]
    A, B, C = plain.A, plain.B, plain.C
    solve = linalg.solve_discrete_lyapunov if system.dt else linalg.solve_continuous_lyapunov
    P = solve(A, B @ B.T * (1 if system.dt else -1))
    h = [np.linalg.norm(C @ power(plain, t - bool(system.dt)) @ B) for t in times]
    J = [np.trace(C @ (P - (X := power(plain, t)) @ P @ X.T) @ C.T) for t in times]
    assert ol.impulse_response(system, times).outputs == pytest.approx(h, abs=1e-10 * max(h))
    assert ol.variance_response(system, times).outputs == pytest.approx(J, abs=1e-9 * max(J))


@pytest.mark.parametrize("unit", [1e2, 1e15])
def test_a_chain_in_unlike_units(unit):
    M, identity = 2.1 * np.eye(60) - np.eye(60, k=1) - np.eye(60, k=-1), np.eye(60)
    A = np.block([[0 * M, identity / unit], [-unit * M, -0.3 * identity]])
    hump, values = ol.hump(A, dt=0), np.linalg.eigvalsh(M)
    modes = np.array([[[0, 1], [-value, -0.3]] for value in values])
    found = linalg.expm(modes * hump.step) * [[1, 1 / unit], [unit, 1]]
    assert hump == pytest.approx(np.linalg.norm(found, 2, axis=(1, 2)).max(), rel=1e-10)
