"""Rings of unlike nodes, whose eigenvalues floats scatter."""

import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import optlti as ol
from optlti.spectra.matrices import polishing, scattered, unsymmetric


def ring(gains):
    n = len(gains)
    return nx.DiGraph([(i, (i + 1) % n, {"weight": gain}) for i, gain in enumerate(gains)])


@pytest.mark.parametrize(
    "gains",
    [np.exp(np.random.default_rng(0).standard_normal(400)), np.repeat([0.5, 1], [60, 260])],
    ids=["random", "two kinds"],
)
def test_cyclic_pursuit_past_the_reach_of_exact_arithmetic(gains):
    """Its poles s are the roots of Π(1 + s/gain) = 1, other than zero."""
    poles = ol.poles(ol.gradient_flow(ol.network(ring(gains), directed=True), alpha=1))
    shifted = poles[:, None] + gains
    with np.errstate(all="ignore"):
        newton = (1 - (gains / shifted).prod(axis=1)) / (1 / shifted).sum(axis=1)
    assert (np.fmin(abs(newton), abs(shifted).min(axis=1)) < 1e-9).all()
    assert len(poles) == len(gains) - 1
    assert (poles**2).sum() == pytest.approx((gains**2).sum(), 1e-11)
    assert np.array_equal(np.sort_complex(poles), np.sort_complex(poles.conj()))


@pytest.mark.parametrize("seed", draws(8))
def test_narrow_graphs_against_their_exact_polynomials(seed, monkeypatch):
    random, n = np.random.default_rng(seed), 64
    M = np.zeros((n, n))
    for offset in [[1], [1, -1], [1, 2], [1, 2, -1]][seed % 4]:
        weights = np.sort(np.exp(1.5 * random.standard_normal(n))) * (1 if offset == 1 else 0.1)
        M -= weights[:, None] * np.roll(np.eye(n), offset, 1)
    is_network = seed % 8 < 4
    M -= np.diag(M.sum(axis=1) * (1 if is_network else 1.3))
    M = sparse.csr_array(M * 10.0 ** random.integers(-6, 6))
    found = unsymmetric.eigenvalues(M, is_network)[0]
    monkeypatch.setattr(scattered, "_QUICK_EXACT", n)
    true = unsymmetric.eigenvalues(M, is_network)[0]
    distances = abs(found[:, None] - true)
    assert distances[linear_sum_assignment(distances)].max() < 1e-9 * abs(true).max()


def test_a_link_that_underflows_on_its_way_round_is_not_taken_for_none():
    """The slow nodes' eigenvalues solve (1e-3 − λ)^k·(1 − λ)^(n − k) = the product of the links."""
    n, k = 400, 4
    links = np.repeat([1e-4, 1e4, 1e-4, 1e4], n // 4)
    links[0] *= 1e-16
    gains = np.where(np.arange(n) < k, 1e-3, 1.0)
    M = sparse.csr_array(np.diag(gains) - links[:, None] * np.roll(np.eye(n), 1, 1))
    assert not polishing._are_roots(M / 1e4, gains[k:] / 1e4, 1e-7 + 1e-18 * 1j ** np.arange(k))
