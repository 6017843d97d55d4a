import math

import control as ct
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
from oracles import draws, norms_of_powers

import optlti as ol

Q = np.diag([1, 1e4])


@pytest.mark.parametrize(
    ("system", "start", "peak", "steps"),
    [
        (ol.heavy_ball(Q), ([0, 0], [1, 1]), 26.537635, [50]),
        (ol.heavy_ball(Q), ([1, 1], [1, 1]), 36.797864, [50]),
        (ol.heavy_ball(Q), [1, 1], 36.797864, [50]),
        (ol.nesterov(Q, tuning="standard"), ([0, 0], [0.9999, 0]), 36.969266, [99, 100]),
        (ol.nesterov(Q, tuning="standard"), ([1, 1], [1, 1]), 2**0.5, [0]),
        (ol.gradient_descent(Q), ([0, 0], [3, 4]), 5, [1]),
        (ol.gradient_descent(Q), ([6, 8], [3, 4]), 10, [0]),
        (ol.heavy_ball(ol.interval(1, 100)), "rest", 3.7072, [5, 6]),
        (ol.heavy_ball(ol.interval(1, 100)), "any", 2.6779, [5]),
        (ol.nesterov(ol.interval(1, 100)), "any", 4.2978, [9]),
    ],
)
def test_published_peaks(system, start, peak, steps):
    found = ol.hump(system, start=start)
    assert found.peak == pytest.approx(peak, abs=5e-5 if isinstance(start, str) else 5e-7)
    assert found.step in steps
    times, norms = found.curve()
    assert norms.max() == pytest.approx(found) == norms[times == found.step][0]


@pytest.mark.parametrize("seed", range(5))
def test_a_trajectory_on_a_network_against_plain_iteration(seed):
    net = ol.torus((3, 8))
    system, (older, newer) = ol.nesterov(net), np.random.default_rng(seed).normal(size=(2, 24))
    found, laplacian, norms = ol.hump(system, start=(older, newer)), net.matrix(), []
    for _ in range(100):
        norms.append(np.linalg.norm(older - older.mean()))
        ahead = newer + system.beta * (newer - older)
        older, newer = newer, ahead - system.alpha * laplacian @ ahead
    assert (found.peak, found.step) == (pytest.approx(max(norms)), np.argmax(norms))


def test_a_continuous_matrix():
    found = ol.hump([[-0.97, 25], [0, -0.3]], dt=0)
    assert found.peak == pytest.approx(15.25192, abs=5e-6)
    assert found.step == pytest.approx(1.75, abs=0.01)


@pytest.mark.parametrize("engine", ["control", "modal"])
@pytest.mark.parametrize("n", [3, 40])
def test_a_bidiagonal_matrix(n, engine):
    A = 0.5 * np.eye(n) + 0.8 * np.eye(n, k=-1)
    norms = norms_of_powers(A, 8 * n + 40)
    found = ol.hump(A, dt=True, engine=engine)
    assert (found.peak, found.step) == (pytest.approx(norms.max(), rel=1e-11), norms.argmax())
    assert ol.settling_time(A, dt=True, engine=engine) == np.flatnonzero(norms > 0.01)[-1] + 1


def test_a_late_second_crest_is_found():
    A = scipy.linalg.block_diag([[0.5, 3], [0, 0.5]], [[0.9999, 0.002], [0, 0.9999]])
    A[1, 2] = 1e-9
    norms = norms_of_powers(A, 20_000)
    found = ol.hump(A, dt=True)
    assert found.peak == pytest.approx(norms.max(), rel=1e-10) and found.step > 9000


@pytest.mark.parametrize("beta", [0.99, 0.9999])
def test_a_ringing_mode(beta):
    mode = ol.heavy_ball(ol.interval(1, 2), alpha=0.3, beta=beta).mode(1)
    power, norms = np.eye(2)[None], []
    while len(power) < 14 / (1 - beta):
        power = np.concatenate([power, power @ np.linalg.matrix_power(mode.A, len(power))])
    norms = np.linalg.norm(power, 2, axis=(1, 2))
    assert ol.hump(mode) == pytest.approx(norms.max(), rel=1e-11)
    assert ol.settling_time(mode) == np.flatnonzero(norms > 0.01)[-1] + 1


def test_a_plain_system_follows_its_output():
    system = ct.ss([[0.8, 1], [0, 0.7]], [[0], [1]], [[2, 0]], 0, True)
    response = ct.initial_response(system, np.arange(60), [0, 1]).outputs
    assert ol.hump(system, start=[0, 1]) == pytest.approx(abs(response).max())
    assert ol.hump(system, start="any") == pytest.approx(
        norms_of_powers(system.A, 60, system.C).max()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.hump(np.eye(2)), r"dt=True"),
        (lambda: ol.hump(np.ones((2, 3)), dt=True), "square"),
        (lambda: ol.hump([[np.nan]], dt=True), "NaN"),
        (lambda: ol.hump(ol.heavy_ball(Q), start=[1, 2, 3]), "length 2"),
        (lambda: ol.hump(ol.heavy_ball(Q), start="resting"), "Did you mean 'rest'"),
        (lambda: ol.settling_time(ol.heavy_ball(Q), 0), "above zero"),
        (lambda: ol.hump(ct.ss(0.5, 1, 1, 0, None)), "dt=None"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_series_is_read_by_its_labels():
    system = ol.heavy_ball(pd.DataFrame(Q, list("ab"), list("ab")))
    start = pd.Series({"b": 0, "a": 1})
    assert ol.hump(system, start=(0 * start, start)) == ol.hump(system, start=([0, 0], [1, 0]))
    assert ol.hump(system, start=start) == pytest.approx(1)
    assert ol.simulate(system, 9, start=start, sigma=0).distance.max() == 1
    with pytest.raises(ValueError, match="labels"):
        ol.hump(system, start=pd.Series({"a": 1, "c": 0}))


def test_ties_with_the_tolerance():
    assert [ol.settling_time([[0.5]], 0.5**k, dt=True, engine="modal") for k in range(9)] == [
        *range(9)
    ]
    turn = 0.7 * np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert ol.hump(turn, dt=True, engine="modal") == 1


def test_settling_beside_a_repeated_pole_at_zero():
    a = [-0.2327448035813519, 0.8842607881954166, 0.3484840153859353]
    b = [-0.01084399990675272, 0.03250526509615222, 0.032082299193753036]
    system = ol.multistep(ol.spectrum(np.linspace(1, 17.85648747828977, 700)), a, b).with_delay(2)
    found = ol.settling_time(system)
    norms = norms_of_powers(system.mode(found.eigenvalue).A, 400)
    assert found == np.flatnonzero(norms > 0.01)[-1] + 1 == 225


def test_a_contraction_has_no_hump():
    found = ol.hump(np.eye(150, k=1) + np.eye(150, k=-1) - 2 * np.eye(150), dt=0)
    assert (found.peak, found.step) == (1, 0)


def large_matrix(rng):
    """Return a stable A of 14 to 24 states that rings, is stiff or is far from normal, and dt."""
    n, dt, kind = 2 * rng.integers(7, 13), bool(rng.integers(2)), rng.integers(4)
    turns, decays = 10 ** rng.uniform(-1.3, 0.5, n // 2), 10 ** rng.uniform(-1.7, -0.5, n // 2)
    if kind == 1:
        turns, decays = 0 * turns, 10 ** rng.uniform(-1.7, 5 - 4 * dt, n // 2)
    if kind == 2:  # every singular value is double
        turns[1::2], decays[1::2] = turns[:-1:2], decays[:-1:2]
    skews = 10 ** rng.uniform(0, 1, n // 2) if kind != 2 else np.full(n // 2, 4)
    parts = zip(turns, decays, skews, strict=True)
    A = scipy.linalg.block_diag(*([[-d, w * s], [-w / s, -d]] for w, d, s in parts))
    if kind == 3:
        A = A - 0.1 * np.eye(n) + 0.1 * np.triu(rng.normal(size=(n, n)), 2)
    if rng.integers(4) == 0:
        A = A + 1j * rng.normal() * np.eye(n)
    V = np.linalg.qr(rng.normal(size=(n, n)))[0]
    V = V + (kind != 2) * 0.5 * rng.normal(size=(n, n)) / np.sqrt(n)
    A = V @ A @ np.linalg.inv(V)
    return (rng.choice([-1, 1]) * scipy.linalg.expm(A), True) if dt else (A, 0)


@pytest.mark.parametrize("seed", draws(24))
def test_a_large_matrix_against_plain_iteration(seed):
    rng = np.random.default_rng(seed)
    A, dt = large_matrix(rng)
    step, tol = 1 if dt else 0.25, 10 ** rng.uniform(-3, 0.3)
    C = rng.normal(size=(13, len(A))) if seed % 3 == 0 and np.isrealobj(A) else None
    system, start = (A, None) if C is None else (ct.ss(A, C.T, C, 0, dt), "any")
    hump = ol.hump(system, start=start, dt=dt if C is None else None, engine="modal")
    settled = ol.settling_time(A, tol, dt=dt, engine="modal")

    def norm(time, left=None):
        power = np.linalg.matrix_power(A, int(time)) if dt else scipy.linalg.expm(A * time)
        return np.linalg.norm(power if left is None else left @ power, 2)

    one = A if dt else scipy.linalg.expm(A * step)
    assert hump == pytest.approx(norm(hump.step, C), rel=1e-9)
    near = hump.step * np.r_[1 - 0.1 ** np.arange(1, 6), 1 + 0.1 ** np.arange(6), 0.1, 0.01]
    others = [*norms_of_powers(one, 600, C), *(norm(time, C) for time in near)]
    assert max(others) <= hump * (1 + 1e-9)
    assert not settled or norm(settled - dt) > tol * (1 - 1e-7)
    power = np.linalg.matrix_power(A, int(settled)) if dt else scipy.linalg.expm(A * settled)
    assert norms_of_powers(one, 300, power).max() <= tol * (1 + 1e-7)


def test_a_late_crest_of_a_large_matrix_that_still_rings():
    """Each x'' + cx' + ω²x = 0 is a block of its own, in turned coordinates."""
    omegas = np.r_[0.04, np.linspace(3, 15, 9)]
    blocks = [np.array([[0, 1], [-w * w, -0.002]]) for w in omegas]
    U = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20)))[0]
    crest = scipy.optimize.minimize_scalar(
        lambda t: -np.linalg.norm(scipy.linalg.expm(blocks[0] * t), 2), bounds=(20, 60)
    )
    found = ol.hump(U @ scipy.linalg.block_diag(*blocks) @ U.T, dt=0)
    assert (found.peak, found.step) == (
        pytest.approx(-crest.fun, 1e-9),
        pytest.approx(crest.x, 1e-4),
    )


def test_a_crest_of_a_large_matrix_after_its_fast_modes_have_died():
    """Fast states follow two slow ones, [[−1, 30], [0, −2]], and are listed on either side."""
    rng = np.random.default_rng(0)
    A = np.diag(-np.geomspace(1e7, 1e9, 16)) + np.triu(1e6 * rng.normal(size=(16, 16)), 1)
    A[7:9, 7:9] = [[-1, 30], [0, -2]]
    with mp.workdps(30):
        values, V = mp.eig(mp.matrix(A.tolist()))
        V, W = (np.array(X.tolist(), dtype=complex) for X in (V, V**-1))

    def norm(t):
        return np.linalg.norm(V * np.exp(np.array(values, dtype=complex) * t) @ W, 2)

    crest = scipy.optimize.minimize_scalar(lambda t: -norm(t), bounds=(0.3, 2))
    assert ol.hump(A, dt=0) == pytest.approx(-crest.fun, rel=1e-9)
    assert norm(ol.settling_time(A, dt=0)) == pytest.approx(0.01, rel=1e-9)


@pytest.mark.parametrize(("n", "link"), [(3, 1e100), (6, 1e50), (16, 1e12)])
def test_a_hump_whose_square_overflows(n, link):
    """The corner of the power of a Jordan block is all of its norm."""
    corners = [math.comb(k, n - 1) * 0.7 ** (k - n + 1) for k in range(200)]
    found = ol.hump(0.7 * np.eye(n) + link * np.eye(n, k=1), dt=True)
    assert found == pytest.approx(max(corners) * link ** (n - 1), rel=1e-9)
    if n < 10:
        corner = ((n - 1) * link / 0.7 / math.e) ** (n - 1) / math.factorial(n - 1)
        found = ol.hump(link * np.eye(n, k=1) - 0.7 * np.eye(n), dt=0)
        assert found == pytest.approx(corner, rel=1e-9)


@pytest.mark.parametrize("analysis", [ol.hump, ol.settling_time])
@pytest.mark.parametrize(("n", "link"), [(6, 1e80), (20, 1e20)])
def test_a_transient_that_overflows_is_refused(analysis, n, link):
    with pytest.raises(OverflowError, match="rescale the states"):
        analysis(0.5 * np.eye(n) + link * np.eye(n, k=1), dt=True)


@pytest.mark.parametrize("kappa", [1e8, 1e14])
@pytest.mark.parametrize("delay", [5, 15])
def test_a_delay_line_that_a_tiny_step_closes(delay, kappa):
    system = ol.heavy_ball(ol.spectrum([1, kappa]), alpha=0.002 / kappa, beta=0.5).with_delay(delay)
    peak = max(norms_of_powers(system.mode(lam).A, 200).max() for lam in (1, kappa))
    assert ol.hump(system) == pytest.approx(peak, rel=1e-11)
    if kappa < 1e12:  # beyond that, rounding the matrix puts a pole on the boundary
        assert ol.hump(system.mode(1)) == pytest.approx(peak, rel=1e-11)


@pytest.mark.parametrize("n", [4, 16])
def test_a_tolerance_whose_square_underflows(n):
    """Every power has the norm 4·0.99ᵏ, but for each nth, which has 0.99ᵏ."""
    A = 0.99 * np.roll(np.diag(np.r_[4, 0.25, np.ones(n - 2)]), 1, axis=0)
    assert ol.settling_time(A, 1e-200, dt=True) == math.ceil(math.log(1e-200 / 4, 0.99))


@pytest.mark.parametrize("turn", [0, 0.02j], ids=["real", "complex"])
def test_the_curve_is_the_largest_over_many_modes(turn):
    values = np.random.default_rng(0).uniform(1, 100, 600) * (1 + turn)
    system = ol.momentum(ol.spectrum(np.r_[values, values.conj()]), 0.01, 0.95)
    first, second = system.mode(1).A, system.mode(2).A
    A, steps = first + (values[:, None, None] - 1) * (second - first), np.arange(0, 200, 7)
    expected = [np.linalg.norm(np.linalg.matrix_power(A, k), 2, (1, 2)).max() for k in steps]
    np.testing.assert_allclose(ol.hump(system).curve(steps)[1], expected, rtol=1e-10)


def test_the_pole_map_of_many_complex_eigenvalues():
    values = 1 - np.exp(2j * np.pi * np.arange(1, 2600) / 5200)
    system = ol.multi_agent(ct.zpk([], [0, -3, -4], 1), ol.spectrum(np.r_[values, values.conj()]))
    found = ol.pole_map(system)
    np.testing.assert_allclose(np.polyval([1, 7, 12, 0], found.poles), -found.eigenvalues, 1e-9)
    assert len(found.poles) == 6 * len(values) and found.eigenvalues.imag.max() > 0.99
