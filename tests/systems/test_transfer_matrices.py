"""A transfer matrix has its McMillan poles, and `assemble` keeps every pole."""

import time
from fractions import Fraction

import control as ct
import mpmath as mp
import numpy as np
import oracles
import pytest
from scipy import signal

import optlti as ol
from optlti.numerics.exact import ExactMatrix, rationals
from optlti.systems.plain import exact_system, stored_matrix

s = ct.tf("s")


def matrix_of(rows):
    return ct.combine_tf([[entry + 0 * s for entry in row] for row in rows])


def markov(G, count):
    """Return D, CB, CAB, … by long division in fractions."""
    series = np.zeros((count, *G.shape), dtype=object)
    for i, j in np.ndindex(G.shape):
        above, below = ([*map(Fraction, p[i, j].tolist())] for p in (G.num_array, G.den_array))
        above, h = [0] * (len(below) - len(above)) + above + [0] * count, series[:, i, j]
        for k in range(count):
            known = sum(a * h[k - d] for d, a in enumerate(below[1 : k + 1], 1))
            h[k] = (above[k] - known) / below[0]
    return rationals(series)


def mcmillan_degree(h):
    """Return the rank of the Hankel matrix."""
    half = len(h) // 2
    hankel = np.block([[h[1 + i + j] for j in range(half)] for i in range(half)])
    return ExactMatrix(hankel.tolist()).rank()


def variance(G):
    """Add up the entries' variances, each from its own Lyapunov equation in mpmath."""
    total = 0
    for above, below in zip(G.num_array.flat, G.den_array.flat, strict=True):
        n, lead = len(below) - 1, mp.mpf(below[0])
        b = [mp.mpf(x) / lead for x in np.r_[np.zeros(n + 1 - len(above)), above]]
        a = [mp.mpf(x) / lead for x in below]
        # Åström's recursion, which lowers the degree by one at each step.
        for k in range(n, 0, -1):
            if G.dt:
                total += b[k] ** 2 / a[0]
                b = [b[i] - b[k] / a[0] * a[k - i] for i in range(k)]
                a = [a[i] - a[k] / a[0] * a[k - i] for i in range(k)]
            else:
                total += b[1] ** 2 / (2 * a[0] * a[1])
                odd = [a[i] * (i % 2) for i in range(k + 1)] + [0]
                b = [b[i] - b[1] / a[1] * odd[i] for i in range(1, k + 1)]
                a = [a[i] - a[0] / a[1] * odd[i + 1] for i in range(1, k + 1)]
        total += b[0] ** 2 / a[0]
    return float(total)


@pytest.mark.parametrize(
    ("rows", "poles"),
    [
        ([[1 / (s + 1)] * 2] * 2, [-1]),
        ([[1 / (s + 1), 0], [0, 1 / (s + 1)]], [-1, -1]),
        ([[1 / (s + 1), 1 / ((s + 1) * (s + 2))]], [-2, -1]),
        ([[1 / (s + 1)], [1 / (s + 1) ** 2]], [-1, -1]),
        ([[1 / s**2, 1 / s], [1 / s, 0]], [0, 0]),
        ([[1 / s**2, 1 / s], [0, 1 / s**2]], [0, 0, 0, 0]),
        ([[1 / (s**2 + 1), s / (s**2 + 1)], [s / (s**2 + 1), -1 / (s**2 + 1)]], [-1j, 1j]),
        ([[(s - 1) / ((s - 1) * (s + 2)), 1 / (s + 2)]] * 2, [-2, 1]),
        ([[(s + 1) / ((s + 1) * (s + 2)), 1 / (s + 1)]], [-2, -1]),
        ([[(s - 3) / (s - 3), 2]], [3]),
        ([[1, 2], [3, 4]], []),
    ],
)
def test_poles(rows, poles):
    G = matrix_of(rows)
    for model in (G, ol.assemble([G])):
        np.testing.assert_allclose(
            np.sort_complex(ol.poles(model)), poles, atol=1e-7 * (model is not G) + 1e-14
        )


def random_matrix(rng, discrete):
    """Return a sum of terms of rank one, whose few poles make the entries share factors."""
    pool = [[1, -0.5], [1, 0], [1, 0.75], [1, -0.875], [1, -1, 0.5], [1, -0.75, 0.0625]]
    if not discrete:
        pool = [[1, 1], [1, 1.125], [3, 1], [1, 64], [1, 0.25, 1], [1, 3, 1]]
    shape = rng.integers(1, 4), rng.integers(2, 4)
    shape = shape[:: rng.choice([1, -1])]
    above, below = np.empty(shape, object), np.empty(shape, object)
    for entry in np.ndindex(shape):
        above[entry], below[entry] = np.zeros(1), np.ones(1)
    for _ in range(rng.integers(1, 4)):
        den = np.ones(1)
        for index in rng.integers(len(pool), size=rng.integers(1, 3)):
            den = np.convolve(den, pool[index])
        num = rng.integers(1, 4, size=rng.integers(1, len(den) + discrete))
        weights = np.outer(*(rng.integers(-2, 3, size) for size in shape))
        for entry in zip(*np.nonzero(weights), strict=True):
            added = np.convolve(weights[entry] * num, below[entry])
            above[entry] = np.polyadd(np.convolve(above[entry], den), added)
            below[entry] = np.convolve(below[entry], den)
    return ct.tf(above.tolist(), below.tolist(), bool(discrete))


@pytest.mark.usefixtures("many_digits")
@pytest.mark.parametrize("seed", oracles.draws(60))
def test_random_matrices(seed):
    G = random_matrix(np.random.default_rng(seed), seed % 2)
    S, n = stored_matrix(G)
    S, h = rationals(S), markov(G, 26)
    assert (S[n:, n:] == h[0]).all()
    reached = S[:n, n:]
    for k in range(1, 2 * n + 2 if n else 0):
        assert k >= len(h) or (S[n:, :n] @ reached == h[k]).all()
        reached = S[:n, :n] @ reached
    touched = np.flatnonzero((S[:n, n:] != 0).any(axis=1))
    for _ in range(n):
        touched = np.union1d(touched, np.flatnonzero((S[:n, touched] != 0).any(axis=1)))
    assert len(touched) == mcmillan_degree(h)
    for model in (G, exact_system(S, n, G.dt)):
        assert ol.variance(model) == pytest.approx(variance(G), rel=1e-9, abs=0)


@pytest.mark.usefixtures("many_digits")
@pytest.mark.parametrize(
    "poles", [np.arange(1, 13), [1, 1 + 2**-20, 1 + 2**-19], [2**-20, 1, 2**20]]
)
def test_shared_poles_whose_partial_fractions_would_cancel(poles):
    poles = -np.array(poles)
    below = [[np.poly(poles), np.poly(poles[1:])], [np.poly(poles[:-1]), np.poly(poles)]]
    G = ct.tf([[[b[-1]] for b in row] for row in below], below)
    for model in (G, exact_system(*stored_matrix(G), 0)):
        assert ol.variance(model) == pytest.approx(variance(G), rel=1e-9)


@pytest.mark.usefixtures("many_digits")
def test_a_large_matrix_whose_shared_poles_are_crowded():
    rng = np.random.default_rng(0)
    poles = -1 - rng.integers(1, 30, (10, 10, 3)) / 1024
    G = ct.tf(rng.normal(size=(10, 10, 1)), np.apply_along_axis(np.poly, 2, poles))
    start = time.process_time()
    assert ol.rate(G).growth == pytest.approx(poles.max(), rel=1e-12)
    assert time.process_time() - start < 3
    assert ol.variance(G) == pytest.approx(variance(G), rel=1e-9)


def large_matrix(kind):
    rng = np.random.default_rng(0)
    above = rng.uniform(1, 2, (10, 10, 1))
    if kind == "one denominator":
        A, B = np.diag(-rng.uniform(1, 9, 12)), rng.normal(size=(12, 10))
        return ct.tf(ct.ss(A, B, rng.normal(size=(10, 12)), 0)), 120  # rounding fills the rank
    if kind == "rank one":
        return ct.tf(np.ones((10, 10, 1)), np.tile(np.poly([-1, -2, -3.3]), (10, 10, 1))), 3
    lags = rng.uniform(1, 9, (10, 10))
    last = 0 * lags if kind == "integrators" else 0 * lags + 1
    return ct.tf(above, np.stack([lags, 0 * lags + 1, last], axis=-1)), 200 - 90 * (not last.any())


@pytest.mark.parametrize("kind", ["one denominator", "rank one", "integrators", "all distinct"])
def test_ten_by_ten_is_quick(kind):
    G, order = large_matrix(kind)
    start = time.process_time()
    assert len(ol.poles(G)) == order
    assert time.process_time() - start < 3


def test_a_transfer_function_times_a_system():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    system = ol.heavy_ball(turn @ np.diag([1, 2, 5, 10, 30, 100]) @ turn.T)
    F = ct.tf([1, 0.2], [1, -0.5], True)
    J = ol.variance(system.with_noise_filter(F))
    assert ol.variance(system * F) == pytest.approx(J, rel=1e-9)
    assert ol.variance(ct.ss(F) * system) == pytest.approx(J, rel=1e-9)
    # In this order python-control multiplies out 36 denominators, which repeat along each row.
    product = F * system
    assert stored_matrix(product)[1] <= 6 * (len(product.den_array[0, 0]) - 1)


@pytest.mark.parametrize("remove", [False, True])
def test_assemble_keeps_every_pole(remove, monkeypatch):
    idle = signal.StateSpace(np.diag([0.0, -1]), [[0], [1]], [[0, 1]], 0)
    monkeypatch.setitem(ct.config.defaults, "statesp.remove_useless_states", remove)
    for block, poles in [
        (ct.tf([1, -1], [1, 1, -2]), [-2, 1]),
        (ct.tf([1, 0], [1, 1, 0]), [-1, 0]),
        (signal.lti([0], [0, -1], 1), [-1, 0]),
        (idle, [-1, 0]),
    ]:
        for model in (block, ol.assemble([block])):
            np.testing.assert_allclose(np.sort_complex(ol.poles(model)), poles, atol=1e-14)


def test_assemble_keeps_the_names_and_the_hump_of_a_transfer_function():
    for above in ([1, 0.3], [1, -0.9]):
        G = ct.tf(above, [1, -1.7, 0.72], True, inputs="force", outputs="position", name="G")
        block = ol.assemble([G])
        assert (block.input_labels, block.output_labels) == (["force"], ["position"])
        assert ol.hump(block) == pytest.approx(oracles.norms_of_powers(block.A, 99).max())
        assert ol.hump(block) == pytest.approx(ol.hump(G), rel=1e-12)


@pytest.mark.parametrize("pole", [0.1, -0.01])
def test_an_agent_whose_entries_share_a_pole_up_to_rounding(pole):
    s, M, gain = ct.tf("s"), [[2, -0.5], [-0.5, 2]], [[1, 0.1]]
    rounded = ct.combine_tf([[1 / (s - pole)], [1 / (s - pole) / (0.3 * s + 1)]])
    true = ct.ss([[pole, 0], [1 / 0.3, -1 / 0.3]], [[1], [0]], np.eye(2), 0)
    for figure in ol.rate, ol.variance:
        found, wanted = (figure(ol.multi_agent(agent, M, gain)) for agent in (rounded, true))
        assert found == pytest.approx(wanted, 1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_a_sampled_controller_whose_entries_share_integrators(seed):
    s, R = ct.tf("s"), np.random.default_rng(seed).normal(size=(2, 2)) / 4 + np.eye(2)
    agent = ct.ss(-np.eye(2), np.eye(2), np.eye(2), 0).sample(0.01)
    laws = ct.append(ct.ss(2 + 1 / s + s / (s + 20)), ct.ss(1 + 2 / s))
    true = (R * laws * R.T).sample(0.01, "tustin")
    found, wanted = (ol.rate(ol.multi_agent(agent, [[1]], K)).gap for K in (ct.tf(true), true))
    assert found == pytest.approx(wanted, 1e-6)


def regulated_alike(true):
    """Return the loops of a model and of its transfer matrix under one LQG controller."""
    states, signals, dt = np.eye(true.nstates), np.eye(2), true.dt
    F = (ct.dlqr if dt else ct.lqr)(true.A, true.B, states, signals)[0]
    E = (ct.dlqe if dt else ct.lqe)(true.A, true.B, true.C, signals, signals)[0]
    K = ct.ss(true.A - true.B @ F - E @ true.C, E, F, 0, dt)
    return [ol.multi_agent(agent, [[1]], K) for agent in (true, ct.tf(true))]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("speeds", "dt"),
    [
        ([0.1, 0.7, 2, 5], 0.1),
        ([0, 0.3, 4], 0.02),
        ([1e-3, 2e-3, 0.5, 5e3], 0),
        ([0, 1e-3, 1e3], 0),
    ],
)
def test_copies_of_slow_and_stable_poles_do_not_set_the_rate(speeds, dt, seed):
    B, C = np.random.default_rng(seed).normal(size=(2, 2, len(speeds)))
    true = ct.ss(-np.diag(speeds), (B * np.maximum(speeds, 1e-3)).T, C, 0)
    wanted, found = regulated_alike(true.sample(dt) if dt else true)
    assert found.nstates == wanted.nstates
    assert ol.rate(found).gap == pytest.approx(ol.rate(wanted).gap, 1e-6)


def test_slow_poles_beside_a_fast_one_are_no_copies():
    s = ct.tf("s")
    fast = 1 / (1e-3 * s + 1)
    agent = ct.combine_tf([[fast + 1 / (600 * s + 1)], [fast + 2 / (900 * s - 1)]])
    found = ol.multi_agent(agent, [[1]], [[1, 0]])
    assert found.nstates == 3 and ol.poles(found).real.max() == pytest.approx(1 / 900, 1e-10)


def test_copies_of_a_double_integrator_go_unless_the_poles_are_too_crowded():
    A = [[0, 1, 0, 0], [-1.3, -0.1, 1.3, 0.1], [0, 0, 0, 1], [0.65, 0.05, -0.65, -0.05]]
    masses = ct.ss(A, np.eye(4)[:, [1, 3]], np.eye(4)[[0, 2]], 0)
    wanted, found = regulated_alike(masses.sample(0.05))
    assert ol.variance(found) == pytest.approx(ol.variance(wanted), 1e-6) and found.nstates == 8
    with pytest.raises(ValueError, match="StateSpace"):
        ol.multi_agent(ct.tf(masses.sample(1e-4)), [[1]])


@pytest.mark.parametrize("pole", [0, 0.3, -0.01])
@pytest.mark.parametrize("terms", [2, 3])
def test_the_common_factor_of_a_sum_is_no_pole_of_an_agent(pole, terms):
    s, net = ct.tf("s"), ol.torus(6)
    others = [ct.tf(1, 1), 1 / (s + 1.1), 0.7 / (s + 3.3)][:terms]
    summed, true = sum(x / (s - pole) for x in others), sum(others) / (s - pole)
    assert ol.rate(ol.multi_agent(summed, net)) == pytest.approx(
        ol.rate(ol.multi_agent(true, net)), 1e-7
    )


def test_nor_of_a_controller_a_filter_a_loop_or_a_plant():
    s, z, net = ct.tf("s"), ct.tf("z"), ol.torus(6)
    twice, once = (ol.multi_agent(1 / s, net, K) for K in (2 + 0.3 / s + 0.1 / s, 2 + 0.4 / s))
    assert ol.rate(twice) == pytest.approx(ol.rate(once))
    descent = ol.gradient_descent(net, alpha=0.05)
    averages = (1 - z**-4) / (1 - 1 / z) / 4, ct.tf([0.25] * 4, [1, 0, 0, 0], True)
    assert ol.rate(descent.with_filter(averages[0])) == ol.rate(descent.with_filter(averages[1]))
    G = 1 / s + 1 / (s * (s + 1))
    assert ol.margins(G).phase == pytest.approx(ct.margin((s + 2) / s / (s + 1))[1])
    assert ol.rate(ol.from_loop(G.sample(0.01), net)) == pytest.approx(
        ol.rate(ol.from_loop(G.minreal().sample(0.01), net))
    )
    loop = (0.05 * z - 0.049) / (z - 1) ** 2
    plant = ct.combine_tf([[-loop, -loop], [-loop, -loop]])
    assert ol.rate(ol.from_plant(plant, net)) == pytest.approx(ol.rate(ol.from_loop(loop, net)))


def test_a_large_agent_that_went_through_a_transfer_matrix():
    rng = np.random.default_rng(0)
    A, B, C = (rng.normal(size=shape) for shape in [(14, 14), (14, 4), (4, 14)])
    true = ct.ss(A, B, C, 0)
    found, wanted = (ol.multi_agent(agent, [[1]]) for agent in (ct.tf(true), true))
    assert found.nstates == 14 and ol.rate(found) == pytest.approx(ol.rate(wanted), 1e-6)


def vertical_takeoff(drag):
    A, B = np.eye(6, k=3), np.zeros((6, 2))
    A[3, 2], A[3, 3], A[4, 4], B[3, 0], B[4, 1], B[5, 0] = -9.8, -drag, -drag, 0.25, 0.25, 5.3
    return ct.ss(A, B, np.eye(2, 6), 0)


def delayed(*steps):
    lags = ct.append(*(ct.ss(ct.tf(1, np.eye(k + 1)[0], True)) for k in steps))
    return ct.ss(np.diag([0.5, 0.7]), [[1, 0.3], [-0.4, 1]], [[1, 0.2], [0.6, 1]], 0, True) * lags


TURN = np.array([[0.8, -0.6], [0.6, 0.8]])


@pytest.mark.parametrize(
    "true",
    [
        vertical_takeoff(0),
        vertical_takeoff(0.0125),
        delayed(2, 4),
        ct.ss(np.eye(4, k=2), np.eye(4, 2, -2) @ TURN, np.eye(2, 4), 0),
        ct.ss([[0, 3.3], [0, 0]], [[1.65, 0.1], [1.222, 0.7]], TURN, 0),
    ],
)
def test_integrators_and_delays_that_a_transfer_matrix_has_scattered(true):
    wanted, found = regulated_alike(true)
    assert found.nstates == wanted.nstates
    assert ol.variance(found) == pytest.approx(ol.variance(wanted), 1e-8)
