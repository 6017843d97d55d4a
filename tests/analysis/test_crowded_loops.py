"""Loops whose poles crowd in their own coordinates, against their transfer functions."""

import control as ct
import flint
import networkx as nx
import numpy as np
import pytest
from scipy import linalg, signal

import optlti as ol
from optlti.analysis.loci import Loci

s = ct.tf("s")

MATRICES = {
    "symmetric": [[1, -0.25], [-0.25, 0.5]],
    "chain": [[1, 0], [-1, 1]],
    "complex": [[1, -0.125], [0.25, 0.875]],
}


def on_the_circle(b, a, count):
    """Return b/a at so many even frequencies, in which nothing cancels before it is rounded."""
    with flint.ctx.workprec(200):
        above, below = (flint.acb_poly(list(map(float, part))[::-1]) for part in (b, a))
        points = [(flint.acb(2 * k) / count).exp_pi_i() for k in range(count)]
        return np.array([complex(above(z) / below(z)) for z in points])


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("where", ["with_filter", "with_noise_filter", "with_output_filter"])
@pytest.mark.parametrize("ratio", [signal.cheby2(8, 40, 0.01), signal.ellip(6, 1, 60, 0.02)])
def test_a_narrow_filter(ratio, where, matrix):
    M, alpha, count = np.array(MATRICES[matrix]), 2.0**-8, 2**14
    system = getattr(ol.gradient_descent(ol.coupling(M), alpha=alpha), where)(ct.tf(*ratio, True))
    F = on_the_circle(*ratio, count)[:, None, None]
    step = np.expm1(2j * np.pi * np.arange(count) / count)[:, None, None] * np.eye(2)
    inside, outside = (F, 1) if where == "with_filter" else (1, F)
    h = np.fft.ifft(outside * np.linalg.inv(step + alpha * inside * M), axis=0).real
    assert abs(h[-100:]).max() < 1e-10 * abs(h).max()
    squares, times = (h**2).sum(axis=(1, 2)), np.arange(0, 3000, 7)
    assert ol.variance(system) == pytest.approx(squares.sum(), 1e-9)
    for found, true in [
        (ol.impulse_response(system, times), squares**0.5),
        (ol.impulse_response(system, times, channels=[(1, 0)]), h[:, 1, 0]),
        (ol.variance_response(system, times), squares.cumsum()),
    ]:
        assert found.kind == "exact"
        assert abs(found.outputs - true[times]).max() < 1e-9 * abs(true).max()


def test_a_plain_filter_with_two_outputs():
    b, a = signal.ellip(10, 1, 40, 0.05)
    A, B, C, D = signal.tf2ss(b, a)
    one, two = ct.ss(A, B, C, D, True), ct.ss(A, B, [C[0], 2 * C[0]], [D[0], 2 * D[0]], True)
    for figure in ol.h2_norm, ol.hinf_norm:
        assert figure(two).kind == "exact"
        assert figure(two) == pytest.approx(5**0.5 * figure(one), 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_real_and_complex_modes_that_both_need_exact_poles(seed):
    links = nx.compose(nx.cycle_graph(6, nx.DiGraph), nx.gnm_random_graph(6, 8, seed, True))
    net = ol.network(links, directed=True, leaders={0: 1})
    system = ol.multi_agent(1 / s**2 / (1e-5 * s + 1), net, (1 + 2 * s) / (1e-4 * s + 1))
    A, B, C = system.A, system.B, system.C
    balanced, units = linalg.matrix_balance(A)
    B, C = np.linalg.solve(units, B), C @ units
    true = C @ linalg.solve_continuous_lyapunov(balanced, -B @ B.T) @ C.T
    assert np.asarray(ol.covariance(system)) == pytest.approx(true, 1e-6)
    peak = ol.hump(system)
    assert peak == pytest.approx(np.linalg.norm(linalg.expm(A * peak.step), 2), 1e-6)


@pytest.mark.parametrize("dt", [0.05, 0.02, 0.005])
def test_the_nyquist_count_of_a_sampled_double_integrator(dt):
    G = (s + 0.05) / s**2 / (s + 1) / (s**2 + 2 * s + 4)
    assert ol.nyquist_response(G.sample(dt)).count == ol.nyquist_response(G).count == 0


def companion(G):
    return ct.ss(*signal.tf2ss(G.num[0][0], G.den[0][0]))


@pytest.mark.parametrize("form", [companion, ct.ss], ids=["companion", "rounded"])
@pytest.mark.parametrize(
    ("plant", "law"),
    [
        (ct.tf(*ct.pade(75e-6, 3)) / (2e-3 * s + 0.5), 10 + 2500 / s),
        (2 * ct.tf(*ct.pade(600, 6)) / (7200 * s + 1) / (900 * s + 1), 2 + 1 / (3600 * s)),
        (1 / s**2 / (0.1 * s + 1), (1 + 2 * s) / (1 + s / 50)),
    ],
)
def test_a_start_from_rest_does_not_depend_on_the_coordinates(plant, law, form):
    """From rest at y = 1, an agent has the step response of its sensitivity."""
    peak = ol.hump(ol.multi_agent(form(plant), [[0.25]], form(law)), start="rest")
    times = np.linspace(0, 2 * peak.step or 10, 201)
    true = ct.step_response(ct.feedback(1, ct.ss(plant) * ct.ss(law) / 4), times).outputs
    assert peak == pytest.approx(abs(true).max(), 1e-8)
    assert peak.curve(times)[1] == pytest.approx(abs(true), abs=1e-8)


@pytest.mark.parametrize("start", ["rest", [1, -2], [[1, 0], [3, 1]]])
@pytest.mark.parametrize("matrix", MATRICES)
def test_a_filter_on_the_output_has_no_part_in_the_iterate(matrix, start):
    system = ol.momentum(ol.coupling(MATRICES[matrix]), 0.05, 0.6)
    filtered = system.with_output_filter(ct.tf(*signal.butter(6, 0.002), True))
    assert ol.hump(filtered, start=start) == pytest.approx(ol.hump(system, start=start), 1e-12)


def test_the_stable_region_of_crowded_poles():
    """Its edge is where the loop is −1/λ."""
    b, a = signal.cheby2(8, 40, 0.01)
    agents = ol.multi_agent(ct.tf(b, a, True), [[1]], ct.tf(2.0**-8, [1, -1], True))
    points = np.exp(2j * np.pi * np.arange(1, 2**7) / 2**14)
    edge = -(points - 1) / on_the_circle(b, a, 2**14)[1 : 2**7] * 2**8
    found = Loci(agents, 1.0)(np.tan(np.angle(points) / 2))[:, 0]
    assert found[abs(edge) < 100] == pytest.approx(edge[abs(edge) < 100], 1e-9)


@pytest.mark.parametrize("start", ["rest", [2.0]])
def test_a_start_of_an_agent_with_crowded_poles(start):
    agent, law = ct.tf(*signal.cheby2(8, 40, 0.01), True), ct.tf(2.0**-8, [1, -1], True)
    peak = ol.hump(ol.multi_agent(agent, [[0.1]], law), start=start)
    assert peak.kind == "exact" and peak < 2.1
    assert peak.curve([0])[1] == pytest.approx(1 if start == "rest" else 2, 1e-10)


def test_a_narrow_filter_under_a_minibatch():
    rng, (b, a) = np.random.default_rng(0), signal.butter(6, 0.01)
    data = ol.least_squares(rng.normal(size=(30, 3)), rng.normal(size=30))
    descent = ol.gradient_descent(data, alpha=1e-3)
    system = descent.with_filter(ct.tf(b, a, True)).with_minibatch(2)
    curve = ol.variance_response(system, [100, 1000, 100_000]).outputs
    assert 0 < curve[0] < curve[1] < curve[2] == pytest.approx(ol.variance(system), 1e-8)
    loop = ct.ss(*signal.tf2ss(b, a), True) * ct.ss(1, 1, 1e-3, 0, True)
    with pytest.raises(ValueError, match="ZerosPolesGain"):
        ol.variance_response(ol.from_loop(loop, data).with_minibatch(2))


def test_a_narrow_high_pass_keeps_its_poles():
    F = ct.tf(*signal.butter(8, 0.009, "high"), True)
    system = ol.gradient_descent([[1]], alpha=1).with_output_filter(F)
    assert system.nstates == 9 and ol.variance(system) == pytest.approx(ol.variance(F), 1e-9)
