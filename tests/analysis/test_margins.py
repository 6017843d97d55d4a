import control as ct
import numpy as np
import pytest

import optlti as ol

RANGE = ol.interval(1, 100)


def test_tuned_methods():
    gains = [ol.margins(f(RANGE)).gain for f in (ol.gradient_descent, ol.heavy_ball, ol.nesterov)]
    assert gains == pytest.approx([1.01, 1.01, 1.043428], abs=5e-7)
    assert [gain.eigenvalue for gain in gains] == [100] * 3


def test_a_crossover_at_pi():
    found = ol.margins(ct.tf(0.5, [1, -1], True))
    assert found.gain == 4 and found.stable_range == (0, 4)
    assert found.phase == pytest.approx(90 - np.degrees(np.arcsin(0.25)))


def test_a_rounded_integrator_is_not_encircled():
    for kappa in np.geomspace(3, 1e6, 24):
        tuned = ol.heavy_ball(ol.interval(1, kappa))
        G = ct.tf([tuned.alpha * kappa, 0], np.poly([1, tuned.beta]), True)
        assert ol.nyquist_response(G).count == 0
        assert ol.nyquist_response(2 * G).count == 1
        assert ol.margins(G).gain == pytest.approx(1 + 1 / kappa, rel=1e-12)
    curve = ol.nyquist_response(G)
    np.testing.assert_allclose(curve.response[500:], G(np.exp(1j * curve.omega[500:])), rtol=1e-7)


@pytest.mark.parametrize("delay", [0, 1, 2, 5, 20])
def test_delayed_descent_is_stable_up_to_the_known_step(delay):
    limit = 2 * np.sin(np.pi / (4 * delay + 2)) / 100
    inside, outside = (ol.gradient_descent(RANGE, alpha=limit * (1 + e)) for e in (-1e-9, 1e-9))
    assert ol.rate(inside.with_delay(delay)) < 1 < ol.rate(outside.with_delay(delay))
    assert ol.margins(inside.with_delay(delay)).gain == pytest.approx(1 + 1e-9, abs=1e-14)
    assert ol.margins(inside).delay == delay
    assert ol.margins(outside).delay == max(delay - 1, 0)


def is_stable(G, factor, delay=0):
    numerator, denominator = G.num[0][0], np.r_[G.den[0][0], np.zeros(delay)]
    return abs(np.roots(np.polyadd(denominator, factor * numerator))).max() < 1


@pytest.mark.parametrize("seed", range(25))
def test_each_margin_by_perturbing_the_loop(seed):
    rng = np.random.default_rng(seed)
    while True:
        pair = rng.uniform(0.3, 0.99) * np.exp(1j * rng.uniform(0, np.pi))
        G = ct.tf(rng.normal(size=3) * 0.03, np.poly([1, pair, pair.conjugate()]), True)
        problem = ol.interval(1, 4) if seed % 2 else ol.spectrum([1, 1.7, 4])
        found = ol.margins(ol.from_loop(G, problem))
        if found.stable:
            break
    values = np.linspace(1, 4, 25) if seed % 2 else [1, 1.7, 4]
    inside, outside = 1 - 1e-5, 1 + 1e-5
    assert is_stable(G, 4 * found.gain * inside) and not is_stable(G, 4 * found.gain * outside)

    turn = 1j * np.radians(found.phase)
    assert all(is_stable(G, lam * np.exp(turn * inside)) for lam in values)
    assert not is_stable(G, found.phase.eigenvalue * np.exp(turn * outside))

    circle = np.exp(1j * np.linspace(0, np.pi, 1500)) * found.disk / 2
    for radius, expected in ((0.99, True), (1.01, False)):
        factors = found.disk.eigenvalue * (1 + radius * circle) / (1 - radius * circle)
        assert all(is_stable(G, factor) for factor in factors[:: 10 if expected else 1]) == expected

    steps = int(found.delay)
    assert all(is_stable(G, lam, d) for lam in values for d in {0, steps // 2, steps})
    assert not is_stable(G, found.delay.eigenvalue, steps + 1)


def test_a_continuous_loop_against_python_control():
    G = ct.tf(2, [1, 3, 2, 0])
    gain, phase, _, _, crossover, _ = ct.stability_margins(G)
    found = ol.margins(G)
    assert (found.gain, found.phase) == pytest.approx((gain, phase))
    assert found.delay == pytest.approx(np.radians(phase) / crossover)
    assert found.disk == pytest.approx(1 / ct.linfnorm(ct.feedback(1, G) - 0.5)[0])
    assert ol.margins(ol.gradient_flow(RANGE)).delay == pytest.approx(np.pi / 200)


def test_loops_with_feedthrough_and_without_a_crossover():
    small = ol.margins(ct.tf(0.1, [1, -0.5], True))
    assert small.stable_range == pytest.approx((-5, 15)) and small.phase == small.delay == np.inf
    assert ol.margins(ct.tf([3, 0], [1, -0.5], True)).delay == 0


def test_an_unstable_system_says_how_far_L_must_fall():
    found = ol.margins(ol.gradient_descent(RANGE, alpha=0.04))
    assert not found.stable and found.gain == pytest.approx(0.5)
    assert found.phase == found.disk == found.delay == 0


@pytest.mark.parametrize(("gain", "order", "dt"), [(4.5, 4, 1e-4), (2.2, 8, 1e-3), (1.5, 5, 1e-3)])
def test_fast_sampling_makes_no_integrator(gain, order, dt):
    G = ct.ss(ct.tf(gain, np.poly([-1] * order))).sample(dt)
    found, limit = ol.margins(G), np.cos(np.pi / order) ** -order
    assert found.gain == pytest.approx(limit / gain, rel=1e-3) and found.stable == (gain < limit)
    with pytest.raises(ValueError, match="no integrator"):
        ol.from_loop(G, RANGE)


@pytest.mark.parametrize(
    ("G", "count"),
    [
        (ct.tf([2, 2, 0.5], np.polymul([1, 0, 0.3], [1, 0.7])), 0),
        (ct.tf([0.01, -0.0098, 0], np.poly([1, 1, 0.7]), True), 0),
        (ct.ss([[-0.3, 0.1, 0.2], [0.1, -0.3, 0.2], [0.2, 0.2, -0.4]], [1, 0, 0], [1, 0, 0], 0), 0),
        (ct.tf(2, [1, -1]), -1),
        (ct.tf(0.5, [1, -1.000001], True), -1),
    ],
)
def test_only_truly_unstable_poles_are_encircled(G, count):
    assert ol.margins(G).stable and ol.nyquist_response(G).count == count


@pytest.mark.parametrize("modes", [2, 3, 5, 12])
def test_rate_feedback_damps_undamped_modes_at_every_gain(modes):
    """Its poles and zeros interlace on the axis, and make no crossing at a positive gain."""
    s = ct.tf("s")
    plant = sum(ct.ss(s / (s**2 + k * k + 1)) for k in range(1, modes + 1))
    found = ol.margins(plant * ct.ss(0.1 / (s / 500 + 1)))
    assert (found.stable_ranges, found.gain) == ([(0, np.inf)], np.inf)
