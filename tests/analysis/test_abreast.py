"""Norms at many times side by side, against dense products."""

import networkx as nx
import numpy as np
import pytest
from oracles import draws, norms_of_powers
from scipy.linalg import block_diag, expm

import optlti as ol
from optlti.numerics import abreast, large_norms, strips


@pytest.fixture
def found(monkeypatch):
    """List whether each norm that was tried side by side was found."""
    marks, by_products = [], abreast._by_products

    def noted(*arguments):
        marks.extend(np.isfinite(sizes := by_products(*arguments)))
        return sizes

    monkeypatch.setattr(abreast, "_by_products", noted)
    return marks


def model(rng, kind, n=104):
    """Return a discrete A: lightly damped, far from normal, badly scaled, complex or crowded."""
    turns = [np.array([[-0.01, w], [-w, -0.01]]) for w in rng.uniform(0, 3, 8)]
    A = block_diag(*map(expm, turns), np.diag(rng.uniform(-0.9, 0.9, n - 16)))
    V = np.eye(n) + rng.normal(size=(n, n)) / n**0.5 / (3 if kind < 4 else 1e4)
    if kind == 1:
        return np.diag(rng.uniform(0.5, 0.9, n)) + np.triu(rng.normal(size=(n, n)), 1) / 20
    if kind == 2:
        V = V * 10 ** rng.uniform(-4, 4, (n, 1))
    if kind == 3:
        A = A * np.exp(1j * rng.uniform(0, 0.002, (n, 1)))
    return V @ A @ np.linalg.inv(V)


@pytest.mark.parametrize("seed", draws(10))
def test_a_discrete_matrix(seed, found, monkeypatch):
    if seed >= 5:
        monkeypatch.setattr(strips, "FEWEST", 0)
        monkeypatch.setattr(strips, "HEIGHT", 16)
    A = model(np.random.default_rng(seed), seed % 5)
    expected, peak = norms_of_powers(A, 300), ol.hump(A, dt=True, engine="modal")
    assert peak == pytest.approx(expected.max(), rel=1e-10)
    assert peak.step == expected.argmax()
    np.testing.assert_allclose(peak.curve(np.arange(300))[1], expected[:300], rtol=1e-9)
    tol = 1.2 * expected[200:].max()
    settled = ol.settling_time(A, tol, dt=True, engine="modal")
    assert settled == np.flatnonzero(expected > tol)[-1] + 1
    assert sum(found) > 200


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_a_continuous_response_down_to_where_its_square_underflows(unit, found):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 60)) / 8 - 1.2 * np.eye(60)
    times = np.r_[0, np.sort(rng.uniform(0, 20, 10)), 1500, 2500, 1e5]
    expected = [np.linalg.norm(expm(A * t), 2) for t in times]
    curve = ol.hump(A / unit, dt=0).curve(times * unit)[1]
    np.testing.assert_allclose(curve, expected, rtol=1e-9, atol=1e-290)
    assert sum(found) >= 12


@pytest.mark.parametrize("seed", draws(3))
def test_the_modes_of_a_directed_network(seed, found, monkeypatch):
    monkeypatch.setattr(large_norms, "LARGE", 100)
    links = nx.compose(nx.cycle_graph(60, nx.DiGraph), nx.gnm_random_graph(60, 150, seed, True))
    system = ol.momentum(ol.network(links, directed=True, leaders=[0]), 0.01, 0.5 + seed % 3 / 10)
    expected, peak = norms_of_powers(system.realize().A, 200), ol.hump(system)
    assert peak == pytest.approx(expected.max(), rel=1e-10)
    np.testing.assert_allclose(peak.curve(np.arange(200))[1], expected[:200], rtol=1e-9)
    assert sum(found) >= 200


@pytest.mark.parametrize("height", [1.5, 2.4, 2.5, 30])
def test_a_slow_rise_is_not_skipped_over_an_early_crest(height):
    """The crest falls between the first two times that the search looks at."""
    early = height * np.eye(4, k=1)
    A = block_diag(early, [[0.999, 0.04], [0, 0.999]], np.eye(10) / 2)
    V = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0]
    expected = norms_of_powers(A, 2000)
    peak = ol.hump(V @ A @ V.T, dt=True, engine="modal")
    assert peak == pytest.approx(expected.max(), rel=1e-8)
    assert peak.step == expected.argmax()
