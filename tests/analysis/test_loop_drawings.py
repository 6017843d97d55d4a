"""What the pictures of a loop hold, where poles crowd or resonances are many."""

import control as ct
import networkx as nx
import numpy as np
import pytest
import scipy.linalg
from scipy.optimize import linear_sum_assignment

import optlti as ol

s = ct.tf("s")


def flexible(modes):
    A = scipy.linalg.block_diag(*([[0, 1], [-w * w, -0.1 * w]] for w in range(1, modes + 1)))
    b = np.tile([0, 1.0], modes)
    return ct.ss(A, b[:, None], b[None], 0)


@pytest.mark.parametrize(("modes", "dt"), [(3, 1e-4), (5, 0.01), (10, 0.02), (20, 0)])
def test_the_locus_of_agents_whose_poles_crowd(modes, dt):
    agent = flexible(modes).sample(dt) if dt else flexible(modes)
    lines = ol.root_locus_plot(ol.multi_agent(agent, ol.interval(1, 4), 0.05)).lines[0, 0]
    drawn = np.array([line.get_xydata() @ [1, 1j] for line in lines])
    for column, lam in ((0, 1), (-1, 4)):
        apart = abs(
            drawn[:, column, None] - np.linalg.eigvals(agent.A - lam / 20 * agent.B @ agent.C)
        )
        assert apart[linear_sum_assignment(apart)].max() < 1e-7 * (dt or 1)


def test_a_real_locus_stays_on_the_real_axis():
    plot = ol.root_locus_plot((1 - s) / (s + 2))
    (thin,) = plot.axes[0, 0].collections
    assert all(not np.nan_to_num(path.vertices[:, 1]).any() for path in thin.get_paths())


@pytest.mark.parametrize("fast", [1e2, 1e4, 1e5])
def test_a_pendulum_is_not_a_cluster_of_integrators(fast):
    A, B = [[0, 1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1], [0, 0, 9, 0]], [[0], [1], [0], [-1]]
    loop = ct.ss(A, B, ct.lqr(A, B, np.eye(4), 1)[0], 0) * ct.ss(fast / (s + fast))
    assert ol.nyquist_response(loop).count == -1


@pytest.mark.parametrize("count", [2, 5, 7])
def test_integrators_that_rounding_scatters_are_not_unstable(count):
    loop = ct.ss(((s + 1) ** count - s**count) / s**count)
    turn = np.linalg.qr(np.random.default_rng(count).standard_normal((count, count)))[0]
    assert ol.nyquist_response(ct.similarity_transform(loop, turn)).count == 0


def test_the_gain_curve_holds_each_of_many_resonances():
    n, damping = 400, 5e-4
    curve = ol.gain_response(ol.multi_agent(1 / (s**2 + damping * s), ol.network(nx.path_graph(n))))
    omega = 2 * np.sin(np.pi * np.arange(1, n) / (2 * n))
    assert np.interp(omega, curve.omega, curve.gain) == pytest.approx(1 / (damping * omega), 0.01)


def test_the_gain_curve_follows_a_notch_down():
    G = (s**2 + s / 1000 + 9) / ((s + 1) * (s + 2) * (s + 10))
    curve = ol.gain_response(G)
    assert curve.gain[abs(curve.omega - 3) < 0.3].min() == pytest.approx(abs(G(3j)), 0.05)
