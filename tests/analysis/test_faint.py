"""What little reaches the far end of a chain has all its digits."""

import control as ct
import mpmath as mp
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import linalg, optimize, sparse

import optlti as ol
from optlti.analysis import region


def pulses(A, B, C, steps=4000):
    """Plain iteration is as accurate in any units of the states as in the best."""
    found = [np.zeros((len(C), B.shape[1]))]
    for _ in range(steps):
        found.append(C @ B)
        B = A @ B
    return np.array(found)


def drawn(seed):
    """Return a sampled chain or ladder, with uneven links of either sign, in very unlike units."""
    rng = np.random.default_rng(seed)
    n, width = rng.integers(8, 56), rng.integers(1, 3)
    A = np.diag(rng.uniform(-0.7, 0.7, n))
    for k in range(-width, width + 1):
        A += np.diag(rng.normal(0, 10 ** rng.uniform(-2.5, -1), n - abs(k)), k)
    A *= rng.choice([0.6, 0.99]) / abs(np.linalg.eigvals(A)).max()
    units, order = 10 ** rng.uniform(-4, 4, n) ** (seed % 2), rng.permutation(n)
    B, C = np.eye(n)[:, : 1 + seed % 3], np.eye(n)[n - 1 - seed % 2 :]
    A, B, C = A * units / units[:, None], B / units[:, None], C * units
    return A[np.ix_(order, order)], B[order], C[:, order]


@pytest.mark.parametrize("seed", draws(12))
def test_every_figure_of_a_plain_chain(seed):
    A, B, C = drawn(seed)
    system, h = ct.ss(A, B, C, 0, True), pulses(A, B, C)
    norms, Y = np.hypot.reduce(h, axis=(1, 2)), (h @ h.mT).sum(axis=0)
    peak, steps = ol.hinf_norm(system), np.arange(0, 4000, 7)
    turns = np.exp(-1j * peak.frequency * np.arange(len(h)))
    assert peak >= np.linalg.norm(np.fft.fft(h, axis=0), 2, axis=(1, 2)).max() * (1 - 1e-9)
    curve, growth = ol.impulse_response(system, steps), ol.variance_response(system, steps)
    for found, truth in (
        (ol.variance(system), np.trace(Y)),
        (ol.covariance(system), Y),
        (ol.variance_by_source(system), (h**2).sum(axis=(0, 1))),
        (peak, np.linalg.norm(np.tensordot(turns, h, 1), 2)),
        (ol.hump(system, start=B[:, 0]), np.hypot.reduce(abs(h[:, :, 0]), axis=1).max()),
        (curve, norms[steps]),
        (growth, np.cumsum(norms**2)[steps]),
    ):
        error, size = np.abs(getattr(found, "outputs", found) - truth).max(), np.abs(truth).max()
        assert error <= (1e-9 * size if found.kind == "exact" else np.max(found.error))
        assert error <= 1e-5 * size


@pytest.mark.parametrize("engine", ["auto", "modal"])
def test_each_channel_has_its_own_digits(engine):
    A = 0.5 * np.eye(50) + 0.15 * np.eye(50, k=-1) + 0.1 * np.eye(50, k=1)
    pairs, h = [(49, 0), (1, 0), (0, 30), (2, 2)], pulses(A, np.eye(50), np.eye(50), 300)
    system = ct.ss(A, np.eye(50), np.eye(50), 0, True)
    found = ol.impulse_response(system, 300, channels=pairs, engine=engine)
    for row, (i, j) in zip(found.outputs, pairs, strict=True):
        assert row == pytest.approx(h[:, i, j], abs=1e-10 * h[:, i, j].max(), rel=0)


@pytest.mark.parametrize("damping", [1e-3, 1.0])
@mp.workdps(120)
def test_weakly_linked_oscillators_in_continuous_time(damping):
    n = 7
    K = np.diag(1.0 + np.arange(n)) + 1e-3 * (np.eye(n, k=1) + np.eye(n, k=-1))
    A = np.block([[0 * K, np.eye(n)], [-K, -damping * np.eye(n)]])
    system = ct.ss(A, np.eye(2 * n)[:, [n]], np.eye(2 * n)[[n - 1]], 0)
    poles, V = mp.eig(mp.matrix(A.tolist()))
    residues = [V[n - 1, k] * x for k, x in enumerate((V**-1)[:, n])]
    terms = list(zip(residues, poles, strict=True))
    J = -sum(a * b / (p + q) for a, p in terms for b, q in terms).real
    assert J < 1e-30 and ol.variance(system) == pytest.approx(float(J), rel=1e-9, abs=0)
    peak = ol.hinf_norm(system)
    there = abs(sum(a / (1j * mp.mpf(peak.frequency) - p) for a, p in terms))
    assert peak.kind == "exact" and peak == pytest.approx(float(there), rel=1e-9, abs=0)
    assert all(abs(sum(a / (1j * q.imag - p) for a, p in terms)) <= peak * 1.000001 for q in poles)


@pytest.mark.parametrize("method", [ol.gradient_descent, ol.heavy_ball, ol.nesterov])
def test_from_one_end_of_a_grounded_path_to_the_other(method):
    Q = sparse.diags_array([-1.0, 6, -1], offsets=[-1, 0, 1], shape=(40, 40))
    far = method(Q).with_noise(nodes=[0]).with_output(nodes=[39])
    plain = far.realize()
    h = pulses(plain.A, plain.B, plain.C, 500).ravel()
    J, curve = ol.variance(far), ol.impulse_response(far, 500)
    assert J.kind == "exact" and pytest.approx(h @ h, rel=1e-9, abs=0) == J and J < 1e-55
    assert curve.outputs == pytest.approx(abs(h), abs=1e-9 * abs(h).max())
    assert ol.covariance(far).item() == pytest.approx(h @ h, rel=1e-9, abs=0)


def test_the_gain_of_a_flow_between_the_ends_is_an_entry_of_the_inverse():
    Q = sparse.diags_array([-1.0, 6, -1], offsets=[-1, 0, 1], shape=(40, 40))
    peak = ol.hinf_norm(ol.gradient_flow(Q).with_noise(nodes=[0]).with_output(nodes=[39]))
    assert peak == pytest.approx(1 / linalg.det(Q.toarray()), rel=1e-9, abs=0)


def rod(n, behind=1.0, ahead=1.0, loss=4.0):
    """Return a chain from end to end, its poles, and the logarithm of its gain by frequency."""
    A = behind * np.eye(n, k=-1) - loss * np.eye(n) + ahead * np.eye(n, k=1)
    poles = 2 * np.sqrt(behind * ahead) * np.cos(np.arange(1, n + 1) * np.pi / (n + 1)) - loss

    def log_gain(omega):
        return (n - 1) * np.log(behind) - np.log(1j * np.c_[omega] - poles).sum(axis=1)

    return ct.ss(A, np.eye(n, 1), np.eye(n)[-1], 0), poles, log_gain


@pytest.mark.parametrize("n", [20, 60, 150])
@pytest.mark.parametrize("integrates", [False, True])
def test_a_loop_with_the_gain_that_makes_up_for_a_chain(n, integrates):
    system, _, log_gain = rod(n)
    k = 0.5 * np.exp(-log_gain([0]).real.item())
    loop = ct.series(ct.ss(0, 1, 0.01, 0), k * system) if integrates else k * system

    def G(omega):
        return k * np.exp(log_gain(omega)) * (0.01 / (1j * omega) if integrates else 1)

    def lag(omega):
        return log_gain([omega]).imag.item() + np.pi / (1 + integrates)

    curve, crossover = ol.nyquist_response(loop), optimize.brentq(lag, 0, 10, xtol=1e-15)
    assert curve.count == 0 and curve.response == pytest.approx(G(curve.omega), rel=1e-6, abs=1e-9)
    assert ol.margins(loop).gain == pytest.approx(1 / abs(G(np.array([crossover]))).item())


def test_that_loop_closed_is_not_taken_for_unstable():
    system, _, log_gain = rod(150)
    k, omega = 0.75 * np.exp(-log_gain([0]).real.item()), np.linspace(0, 3, 6001)
    closed, gains = ct.feedback(k * system), abs(1 / (1 + np.exp(-log_gain(omega)) / k))
    assert ol.variance(closed) == pytest.approx(np.trapezoid(gains**2, omega) / np.pi, rel=1e-9)
    slowest = optimize.brentq(lambda x: log_gain([-1j * x]).real.item() + np.log(k), -1, 0)
    assert 0 > np.log(ol.rate(closed)) > 2 * slowest


@pytest.mark.parametrize("behind", [2, 3])
def test_a_stable_chain_that_amplifies_beyond_the_digits_of_a_float(behind):
    system, poles, log_gain = rod(200, behind, 0.3, 2.0)
    omega = np.linspace(0, 1, 4001)
    gains, hump = np.exp(log_gain(omega).real), ol.hump(system)
    assert np.sort(ol.poles(system).real) == pytest.approx(np.sort(poles))
    assert ol.variance(system) == pytest.approx(np.trapezoid(gains**2, omega) / np.pi, rel=1e-9)
    assert ol.hinf_norm(system) == pytest.approx(gains[0], rel=1e-9) and gains[0] > 1e14
    power = np.linalg.matrix_power(linalg.expm(system.A * hump.step / 4096), 4096)  # all positive
    assert hump == pytest.approx(np.linalg.norm(power, 2), rel=1e-9)
    early = ol.impulse_response(ct.ss(system.A, np.eye(200), np.eye(200), 0), [1.0])
    assert abs(early.outputs - np.linalg.norm(linalg.expm(system.A))) <= early.error
    for refused in hump.curve, lambda: ol.settling_time(system):
        with pytest.raises(ValueError, match="rounding decides"):
            refused()


@pytest.mark.parametrize("n", [60, 140])
def test_the_region_of_such_a_loop(n, monkeypatch):
    system, _, log_gain = rod(n)
    monkeypatch.setattr(region, "draw_regions", lambda regions, _: regions[0])
    x, y, growth, eigenvalues, _ = ol.stability_region_plot(
        system * (0.5 * np.exp(-log_gain([0]).real.item()))
    )
    is_small = np.hypot(x, y[:, None]) < 1.9  # the gain of the loop is at most a half
    assert is_small.any() and (growth[is_small] < 0).all() and not eigenvalues.unstable.any()


@pytest.mark.parametrize("n", range(6, 11))
def test_modes_that_cancel_to_an_exact_zero(n):
    net = ol.network(nx.path_graph(n), leaders={0: 1})
    for node in range(2, n):
        system = ol.gradient_descent(net, alpha=0.2).with_noise(nodes=[0]).with_output(nodes=[node])
        response = ol.impulse_response(system)
        powers = (np.linalg.matrix_power(system.A, k) for k in range(10))
        truth = [0, *(abs(system.C @ power @ system.B).item() for power in powers)]
        assert response.outputs[:11] == pytest.approx(truth, abs=1e-14)
