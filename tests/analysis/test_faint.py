"""What little reaches the far end of a chain has all its digits."""

import control as ct
import mpmath as mp
import numpy as np
import pytest
from oracles import draws
from scipy import linalg, sparse

import optlti as ol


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
