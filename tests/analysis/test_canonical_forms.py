"""Companion forms whose poles span many decades, as filters and sampled plants give them."""

import itertools
import math

import control as ct
import flint
import networkx as nx
import numpy as np
import pytest
from scipy import linalg, signal

import optlti as ol
from optlti.numerics.exact import rationals


def norms_by_iteration(A, steps):
    power, norms = np.eye(len(A)), []
    for _ in range(steps):
        norms.append(np.linalg.norm(power, 2))
        power = A @ power
    return np.array(norms)


def norm_in_long_numbers(A, time):
    with flint.ctx.workprec(600):
        power = (flint.arb_mat(A.tolist()) * float(time)).exp().mid()
        return np.linalg.norm(np.array(power.tolist()).astype(float), 2)


@pytest.mark.parametrize(("order", "cutoff"), [(8, 1e-3), (6, 1e-4), (8, 1e6)])
@pytest.mark.parametrize("form", [ct.tf, lambda *ratio: ct.ss(*signal.tf2ss(*ratio))])
@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
def test_the_impulse_response_of_a_filter(order, cutoff, form):
    found = ol.impulse_response(form(*signal.butter(order, cutoff, analog=True)))
    poles = signal.buttap(order)[1]
    residues = 1 / (poles[:, None] - poles + np.eye(order)).prod(axis=1)
    true = cutoff * abs(np.exp(cutoff * np.outer(found.time, poles)) @ residues)
    assert abs(found.outputs - true).max() < 1e-10 * true.max()


@pytest.mark.parametrize("logs", [[-60, -72], [-30, -35], [-43, -55, -57]])
def test_a_sampled_plant_with_only_fast_poles(logs):
    G = ct.tf([1, -0.5], np.poly(np.exp(logs)), True)
    h = signal.lfilter(G.num[0][0], G.den[0][0], np.eye(20)[0])
    assert ol.variance(G) == pytest.approx(h @ h, 1e-10)
    assert ol.hinf_norm(G) == pytest.approx(abs(np.fft.rfft(h)).max(), 1e-10)
    system = ol.heavy_ball([[2, 1], [1, 20]], alpha=1e-4, beta=0.5).with_noise_filter(G)
    P = 0 * system.A
    for _ in range(20):
        P = system.A @ P @ system.A.T + system.B @ system.B.T
    assert np.asarray(ol.covariance(system, step=20)) == pytest.approx(
        system.C @ P @ system.C.T, 1e-9
    )


@pytest.mark.parametrize("tiny", [1e-30, 1e-60])
def test_a_fast_pole_between_slow_ones_and_dead_time(tiny):
    slow = np.array([0.97 + 0.05j, 0.968 + 0.02j])
    below = np.r_[np.poly([*slow, *slow.conj(), tiny]).real, 0, 0, 0]
    G = ct.ss(*signal.tf2ss([1, -0.978, 0.003], below), True)
    assert float(ol.hump(G)) == pytest.approx(norms_by_iteration(G.A, 200).max(), 1e-8)
    gains = abs(ct.tf([1, -0.978, 0.003], below, True)(np.exp(1j * np.linspace(0, 0.1, 9999))))
    assert ol.hinf_norm(G) == pytest.approx(gains.max(), 1e-7)


@pytest.mark.parametrize("graph", [nx.path_graph, nx.cycle_graph])
def test_a_filter_whose_end_taps_are_rounding_on_a_directed_network(graph):
    taps = ct.tf(signal.firwin(9, 0.5, window="blackman"), np.eye(9)[0], True)
    net = ol.network(graph(4, nx.DiGraph), directed=True, leaders={3: 1})
    system = ol.gradient_descent(net, alpha=0.05).with_filter(taps)
    norms = norms_by_iteration(system.A, 1000)
    assert float(ol.hump(system)) == pytest.approx(norms.max(), 1e-9)
    assert ol.settling_time(system) == np.flatnonzero(norms > 0.01)[-1] + 1


def filtered_lag(order, cutoff):
    above, below = signal.butter(order, cutoff, analog=True)
    return signal.tf2ss(above, np.polymul(below, [1, 1]))[0]


@pytest.mark.parametrize(("order", "cutoff"), [(4, 1e5), (6, 6e3), (8, 100), (12, 1e3)])
def test_a_slow_pole_outlasts_the_rounding_of_fast_ones(order, cutoff):
    A = filtered_lag(order, cutoff)
    assert norm_in_long_numbers(A, ol.settling_time(A, dt=0)) == pytest.approx(0.01, 1e-8)


def test_too_many_such_states_are_refused():
    A = linalg.block_diag(filtered_lag(8, 6e3), -np.eye(60) + np.eye(60, k=1) / 2)
    A[9, 8] = A[8, 9] = 1e-3
    with pytest.raises(ValueError, match="rounding decides"):
        ol.settling_time(A, dt=0)


@pytest.mark.parametrize("ratio", [signal.ellip(10, 1, 40, 0.05), signal.cheby2(8, 40, 0.01)])
def test_zeros_among_crowded_poles(ratio):
    G = ct.ss(*signal.tf2ss(*ratio), True)
    with flint.ctx.workprec(600):
        A, B, C = (flint.arb_mat(x.tolist()) for x in (G.A, G.B, G.C))
        P = B * B.transpose()
        for _ in range(24):
            P, A = (P + A * P * A.transpose()).mid(), (A * A).mid()
        energy = float((C * P * C.transpose())[0, 0]) + G.D.item() ** 2
    found = ol.variance(G)
    assert found.kind == "exact" and found == pytest.approx(energy, 1e-9)


def test_the_first_moments_of_agents_that_respond_late():
    s, time = ct.tf("s"), 1e-4
    graph = nx.compose(nx.cycle_graph(10, nx.DiGraph), nx.gnm_random_graph(10, 30, 1, True))
    net = ol.network(graph, directed=True, leaders={0: 1})
    system = ol.multi_agent(1 / s**2 / (s / 10 + 1), net, 0.2 + s)
    terms = [system.C @ np.linalg.matrix_power(system.A * time, k) @ system.B for k in range(12)]
    true = sum(
        a @ b.T * time / (math.factorial(i) * math.factorial(j) * (i + j + 1))
        for (i, a), (j, b) in itertools.product(enumerate(terms), repeat=2)
    )
    assert abs(ol.covariance(system, step=time) - true).max() < 1e-6 * true.max()
    assert ol.variance_response(system, [0, time]).outputs[-1] / true.trace() == pytest.approx(1)


@pytest.mark.parametrize("dt", [5e-3, 2e-3])
def test_sampled_agents_on_a_ring_with_complex_eigenvalues(dt):
    """The poles of a complex mode crowd so that its matrix may not be rounded."""
    s, M = ct.tf("s"), np.eye(3) - 0.3 * np.roll(np.eye(3), 1, 1)
    plant = (1 / np.prod([T * s + 1 for T in (1, 0.5, 0.2, 2, 0.3, 0.1)])).sample(dt)
    controller = (0.5 + 0.2 / s).sample(dt, "tustin")
    found = ol.hinf_norm(ol.multi_agent(plant, ol.coupling(M), controller))
    with flint.ctx.workprec(300):
        z = flint.acb(0, found.frequency).exp()
        P, K = (
            complex(
                flint.acb_poly(G.num[0][0][::-1].tolist())(z)
                / flint.acb_poly(G.den[0][0][::-1].tolist())(z)
            )
            for G in (plant, controller)
        )
    assert found == pytest.approx(abs(P / (1 + P * K * np.linalg.eigvals(M))).max(), 1e-8)


@pytest.mark.parametrize(("n", "method"), [(70, "zoh"), (3, "tustin"), (70, "tustin")])
def test_finely_sampled_vehicles_that_lack_eigenvectors(n, method):
    """At 70 the matrix counts as sparse, and Tustin's rule gives the loop a feedthrough."""
    s, M = ct.tf("s"), 1.3 * np.eye(n) - np.eye(n, k=-1)
    M[0, 1], agent = -0.3 * (n > 3), (0.3 / s / (s + 1)).sample(1e-4, method)
    found = ol.hinf_norm(ol.multi_agent(agent, ol.coupling(M)))
    with flint.ctx.workprec(300):
        z = flint.acb(0, found.frequency).exp()
        above, below = (flint.acb_poly(p[0][0][::-1].tolist())(z) for p in (agent.num, agent.den))
    response = np.linalg.inv(complex(below / above) * np.eye(n) + M)
    assert found == pytest.approx(np.linalg.norm(response, 2), 1e-9)


@pytest.mark.parametrize("order", [3, 9])
def test_the_string_gain_of_fast_sampled_vehicles(order):
    s = ct.tf("s")
    plant = (ct.ss(1 / (s**2 * (s / 2 + 1))) * ct.ss(ct.tf(*ct.pade(0.2, order)))).sample(1e-4)
    controller = ct.ss(0.2 * (4 * s + 1) / (s / 10 + 1)).sample(1e-4, "tustin")
    system = ol.multi_agent(plant, ol.coupling(np.eye(4) - np.eye(4, k=-1)), controller)
    gains = abs(ct.feedback(plant * controller)(np.exp(1e-4j * np.linspace(0.7, 0.72, 201))))
    assert ol.string_gain(system) == pytest.approx(gains.max(), 1e-7)


@pytest.mark.parametrize("order", [3, 4])
def test_a_narrow_resonance_is_not_taken_for_a_hidden_pole(order):
    factors = signal.cheby2(order, 60, [5.6e-4, 6e-4], "bandpass", output="zpk")
    agent = signal.ZerosPolesGain(*factors, dt=1)
    found = ol.string_gain(ol.multi_agent(agent, ol.coupling(np.eye(3) - np.eye(3, k=-1)), 0.4))
    loop = 0.4 * signal.freqz_zpk(*factors, np.pi * np.linspace(5.6e-4, 6e-4, 100_000))[1]
    assert found == pytest.approx(abs(loop / (1 + loop)).max(), 1e-6)


def test_a_peak_that_is_below_the_rounding_of_the_state_is_not_called_exact():
    below = np.poly([0.99, 0.93, 0.9, 1e-100, 1e-200])
    G, start = ct.ss(*signal.tf2ss([1, -1e-27], below), True), np.eye(5)[-1]
    true = max(abs(G.C @ np.linalg.matrix_power(G.A, k) @ start).item() for k in range(50))
    found = ol.hump(G, start=start)
    assert abs(found - true) <= (1e-9 * true if found.kind == "exact" else found.error)


@pytest.mark.parametrize("lag", [0, 0.05])
def test_the_transient_of_sampled_transfer_functions_that_follow_a_cycle(lag):
    s, n, M = ct.tf("s"), 8, 1.25 * np.eye(8) - np.eye(8, k=-1)
    M[0, 1], agent = -1, ((0.2 + 2 * s) / s**2 / (lag * s + 1)).sample(1e-3)
    system = ol.multi_agent(agent, ol.coupling(M))
    found, time = ol.hump(system), int(ol.settling_time(system))
    with flint.ctx.workprec(1500):
        loop = system.form.loop
        parts = (x[: loop.order, : loop.order] for x in (loop.constant, loop.slope))
        A = flint.arb_mat(sum(map(np.kron, parts, map(rationals, (np.eye(n), M)))).tolist())
        peak, last, first = (
            np.linalg.norm(np.array((A**k).tolist(), float), 2)
            for k in (found.step, time - 1, time)
        )
    assert found == pytest.approx(peak, 1e-9) and first <= 0.01 < last


def test_a_long_platoon_whose_loop_has_a_feedthrough():
    s, n = ct.tf("s"), 200
    agent, M = ct.ss((1 + s / 2) / (s**2 + s)).sample(0.02, "tustin"), np.eye(n) - np.eye(n, k=-1)
    system, z = ol.multi_agent(agent, ol.coupling(M)), np.exp(2j * np.pi * np.arange(2**16) / 2**16)
    own = agent(z[1:]) / (1 + agent(z[1:]))
    energies = [(1 + np.sum(abs(own) ** (2 * k))) / len(z) for k in range(1, n + 1)]
    assert ol.variance(system) == pytest.approx(np.dot(energies, range(n, 0, -1)), 1e-9)
