"""The quick ways on a long chain, against its dense matrices."""

import control as ct
import networkx as nx
import numpy as np
import pytest
from kronecker import Dense
from scipy import sparse
from scipy.linalg import expm

import optlti as ol

s, z = ct.tf("s"), ct.tf("z")
N = 100
AGENTS = {
    "string stable": (1 / (s**2 + s), 1 + s),
    "string unstable": (1 / s**2, 1 + 3 * s),
    "sampled": (0.1 / (z - 1) / (z - 0.2), 1),
    "two outputs": (ct.ss([[0, 1], [0, -1]], [[0], [1]], np.eye(2), 0), [[1, 1]]),
}


def platoon(name, uniform):
    """Return a chain whose nodes are in no order, in which each follows the two ahead."""
    gains = np.ones(N) if uniform else np.where(np.arange(N) % 7, 1, 1.2)
    M = sparse.diags_array([gains, -0.9 * gains[1:], -0.1 * gains[2:]], offsets=[0, -1, -2])
    order = np.random.default_rng(0).permutation(N)
    agent, controller = AGENTS[name]
    return ol.multi_agent(agent, ol.coupling(M.tocsr()[order][:, order]), controller)


@pytest.mark.parametrize("uniform", [True, False])
@pytest.mark.parametrize("name", AGENTS)
def test_curves_in_time(name, uniform):
    system, times = platoon(name, uniform), np.array([1, 8, 37, 96])
    A, B, C = system.A, system.B, system.C
    if system.dt:
        powers = [np.linalg.matrix_power(A, k) for k in times]
        pulses, P = [np.linalg.matrix_power(A, k - 1) for k in times], B @ B.T
        variances = [np.trace(C @ (P := A @ P @ A.T + B @ B.T) @ C.T) for _ in range(times[-1])]
        variances = np.r_[0, np.trace(C @ B @ B.T @ C.T), variances][times]
    else:
        pulses = powers = [expm(A * t) for t in times]
        # Van Loan's integral over one unit of time, and then unit by unit.
        E = expm(np.block([[-A, B @ B.T], [0 * A, A.T]]))[:, len(A) :]
        unit, P, variances = E[len(A) :].T @ E[: len(A)], 0 * A, []
        for _ in range(times[-1]):
            P = powers[0] @ P @ powers[0].T + unit
            variances.append(np.trace(C @ P @ C.T))
        variances = np.array(variances)[times - 1]
    norms = [np.linalg.norm(C @ X @ B) for X in pulses]
    np.testing.assert_allclose(ol.impulse_response(system, times).outputs, norms, 1e-10, 1e-15)
    np.testing.assert_allclose(ol.variance_response(system, times).outputs, variances, 1e-10, 1e-30)


@pytest.mark.parametrize("name", AGENTS)
def test_gain_curve(name):
    system = platoon(name, False)
    if name == "sampled":
        system = system.with_output(nodes=[3, 50])
    curve = ol.gain_response(system)
    oracle = Dense(system.A, system.B, system.C, system.D, bool(system.dt))
    np.testing.assert_allclose(curve.gain[::12], oracle.gains(curve.omega[::12]), rtol=1e-9)
    assert curve.peak == pytest.approx(curve.gain.max(), rel=1e-10)


@pytest.mark.parametrize(("alpha", "beta"), [(3.05, 0.59), (1.13, -0.42)])
def test_the_variance_of_a_deep_tree_that_amplifies(alpha, beta):
    parents = [i - 1 if i < 30 else i % 30 for i in range(1, N)]
    tree = ol.network(nx.DiGraph(zip(range(1, N), parents, strict=True)), directed=True)
    M, now, before, total = tree.sparse_matrix(), np.eye(N) - np.eye(N)[0], 0, 0
    for _ in range(4000):
        total += ((now - now.mean(axis=0)) ** 2).sum()
        now, before = now + beta * (now - before) - alpha * (M @ now), now
    assert ol.variance(ol.heavy_ball(tree, alpha=alpha, beta=beta)) == pytest.approx(total, 1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("figure", [ol.hinf_norm, ol.gain_response, ol.hump, ol.variance])
def test_a_platoon_that_just_overflows(figure):
    links = sparse.eye_array(310) - 0.5 * sparse.eye_array(310, k=-1)
    with pytest.raises(OverflowError, match="exceeds 1e308"):
        figure(ol.multi_agent(1 / s**2, ol.coupling(links), 1 + 0.05 * s))
