"""Where rounding costs digits, a figure says so, and by how much."""

from functools import partial

import control as ct
import mpmath as mp
import numpy as np
import oracles
import pytest
from oracles import draws
from scipy import linalg, sparse

import optlti as ol

s = ct.tf("s")


@mp.workdps(60)
def oscillators(M, damping):
    """Return the covariance of ẍ + damping·ẋ + Mx = w, from the residues of its modes."""
    values, V = mp.eig(mp.matrix(M.tolist()))
    half = mp.mpf(damping) / 2
    poles = [[sign * mp.sqrt(half**2 - lam) - half for sign in (1, -1)] for lam in values]
    K = V**-1 * (V**-1).H
    for i, j in np.ndindex(M.shape):
        (a, b), (c, d) = poles[i], map(mp.conj, poles[j])
        K[i, j] *= (1 / (a + d) + 1 / (b + c) - 1 / (a + c) - 1 / (b + d)) / (a - b) / (c - d)
    return np.array((V * K * V.H).apply(mp.re).tolist(), dtype=float)


def drawn(seed):
    """Return lightly damped oscillators, of which an odd seed tunes two alike, and their matrix."""
    rng = np.random.default_rng(seed)
    R, values = np.eye(5) + 0.5 * rng.normal(size=(5, 5)), rng.uniform(1, 3, 5)
    if seed % 2:
        values[1] = values[0] * (1 + 10.0 ** -rng.integers(7, 11))
    M = R @ np.diag(values) @ np.linalg.inv(R)
    return ol.multi_agent(1 / (s**2 + 1e-9 * s), ol.coupling(M)), M


def test_close_resonances_whose_eigenvectors_are_nearly_dependent():
    system, M = drawn(413)
    assert system.problem.similarity is None
    # The two frequencies are 7e-8 apart, so rounding each to a float costs 3e-9.
    assert ol.variance(system) == pytest.approx(np.trace(oscillators(M, 1e-9)), rel=3e-9)


@pytest.mark.parametrize("seed", draws(12))
def test_modes_that_ring_at_nearly_one_frequency(seed):
    system, M = drawn(seed)
    if system.problem.similarity is None:
        pytest.skip("This draw does not go by pairs of modes.")
    Y = oscillators(M, 1e-9)
    for found, truth in (
        (ol.variance(system), np.trace(Y)),
        (ol.covariance(system), Y),
        (ol.covariance(system, diagonal=True), np.diag(Y)),
        (ol.variance_by_source(system), np.diag(oscillators(M.T, 1e-9))),
    ):
        assert found.kind == ("estimate" if seed % 2 else "exact")
        size = abs(truth).max()
        assert np.abs(found - truth).max() <= (found.error or 1e-9 * size) < 1e-3 * size


def hidden_chain(n):
    """Return a chain's Hessian, and a turn that leaves no trace of the chain in its zeros."""
    Q = sparse.diags_array([-1.0, 6, -1], offsets=[-1, 0, 1], shape=(n, n)).toarray()
    return Q, np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))[0]


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("n", [14, 40])
def test_figures_that_cancel_in_any_units_say_so(n, plain):
    Q, U = hidden_chain(n)
    noisy = ol.gradient_flow(U @ Q @ U.T).with_noise(U[:, :1])
    far = noisy.with_output(U[:, -1:].T)
    far = far.realize() if plain else far
    true = ol.gradient_flow(Q).with_noise(nodes=[0]).with_output(nodes=[n - 1])
    late = partial(ol.covariance, step=2.0)
    for f in ol.variance, ol.hinf_norm, ol.covariance, late, ol.variance_by_source:
        found = f(far)
        assert found.kind == "estimate" and np.abs(found - f(true)).max() <= found.error < 1e-13
        assert "±" in repr(found)
    for f in ol.impulse_response, ol.variance_response:
        found = f(far, 5)
        assert found.kind == "estimate" and found.plot().axes[0, 0].lines
        assert (abs(found.outputs - f(true, found.time).outputs) <= found.error).all()
        assert found.error.max() < 1e-7  # the root of the error in a sum of squares
    assert ol.covariance(noisy).kind == "exact"
    assert "±" not in str(ol.covariance(noisy))


def test_a_channel_below_the_rounding_of_the_modes_says_so():
    system = ol.gradient_descent(hidden_chain(40)[0])
    far, near = (ol.impulse_response(system, 60, channels=[(i, 0)]) for i in (39, 3))
    A = system.realize().A
    true = [0, *(np.linalg.matrix_power(A, k)[39, 0] for k in range(60))]
    assert far.kind == "estimate" and (abs(far.outputs - true) <= far.error).all()
    assert far.error.max() < 1e-14 and near.kind == "exact"


def test_a_transient_starts_at_one_in_any_units():
    units = np.geomspace(1e-6, 1e6, 6)
    A = np.random.default_rng(0).normal(size=(6, 6)) / 5 * units / units[:, None]
    assert ol.hump(A, dt=True).curve([0, 1])[1] == pytest.approx([1, np.linalg.norm(A, 2)])


def test_a_settling_time_after_a_very_high_hump():
    n, behind, ahead = 140, 1.9, 0.4
    A = behind * np.eye(n, k=-1) - 2.1 * np.eye(n) + ahead * np.eye(n, k=1)
    found = ol.settling_time(A, dt=0)

    def norm(t):  # every term is positive
        return np.linalg.norm(np.linalg.matrix_power(linalg.expm(A * t / 1024), 1024), 2)

    assert found.kind == "estimate" and found.error < 1e-2 * found
    assert norm(found - found.error) > 0.01 > norm(found + found.error)


@pytest.mark.usefixtures("many_digits")
@pytest.mark.parametrize("gap", [1e-3, 1e-9, 1e-12, 1e-15])
def test_lightly_damped_pairs_of_modes_lose_nothing(gap):
    system = ol.momentum(ol.spectrum([1.0, 3]), 0.3, 1 - gap)
    b, a = mp.mpf(1 - gap), mp.mpf(0.3)
    A = mp.matrix([[0, 1, 0, 0], [-b, 1 + b - a, 0, 0], [0, 0, 0, 1], [0, 0, -b, 1 + b - 3 * a]])
    truth = oracles.variance(A, mp.matrix([0, 1, 0, 1]), mp.matrix([[1, 0, 2, 0]]))
    found = ol.variance(system.with_noise([[1], [1]]).with_output([[1, 2]]))
    assert (found, found.kind) == (pytest.approx(float(truth), rel=1e-12), "exact")


@pytest.mark.parametrize("gain", [1e7, 1e12])
def test_a_slow_pole_that_a_zero_holds_is_not_on_the_boundary(gain):
    ring = ol.network(np.roll(np.eye(5), 1, 1), directed=True, leaders={0: 1})
    system = ol.multi_agent(1 / s**2, ring, 1 + gain * s)
    M = np.eye(5) + np.diag(np.eye(5)[0]) - np.roll(np.eye(5), 1, 1)
    # The response is M⁻¹/(1 + gain·s), to within 1/gain².
    assert gain * ol.variance(system) == pytest.approx((np.linalg.inv(M) ** 2).sum() / 2, rel=1e-9)
