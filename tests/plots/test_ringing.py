"""A drawn curve follows the response, or is a band that holds it."""

import control as ct
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from oracles import draws

import optlti as ol
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_curves


def assert_drawn(plot, times, truth, index=0):
    """Check the line, or else the band, to a line's width; return whether there is a band."""
    line, *band = plot.lines[index, 0]
    drawn, width = np.interp(times, *line.get_data()), 0.006 * np.ptp(np.r_[0, truth])
    assert np.nan_to_num(abs(drawn - truth)).max() < width
    assert ("(envelope)" in line.get_label()) == bool(band)
    held = ~np.isnan(drawn)
    for path in band[0].get_paths() if band else []:
        x, edges = np.unique(path.vertices[:, 0], return_inverse=True)
        low, high = np.full((2, len(x)), np.nan)
        np.fmin.at(low, edges, path.vertices[:, 1])
        np.fmax.at(high, edges, path.vertices[:, 1])
        low, high = np.interp(times, x, low), np.interp(times, x, high)
        held |= (x[0] <= times) & (times <= x[-1]) & (low - width < truth) & (truth < high + width)
    assert held.all()
    return bool(band)


def ringing(damping, t):
    omega = np.sqrt(1 - damping**2)
    return np.exp(-damping * t) * np.sin(omega * t) / omega


@pytest.mark.parametrize(("damping", "band"), [(0.2, False), (0.005, False), (1e-5, True)])
@pytest.mark.parametrize("channels", [None, (0, 0)])
def test_a_resonance(damping, band, channels):
    plot = ol.impulse_plot(ct.tf(1, [1, 2 * damping, 1]), channels=channels)
    t = np.random.default_rng(0).uniform(0, 8 / damping, 50_000)
    truth = ringing(damping, t)
    assert assert_drawn(plot, t, truth if channels else abs(truth)) == band


def test_a_band_is_no_wider_than_the_swing():
    band = ol.impulse_plot(ct.tf(1, [1, 2e-5, 1]), channels=(0, 0)).lines[0, 0][1]
    t, y = np.vstack([path.vertices for path in band.get_paths()]).T
    np.testing.assert_allclose(abs(y), np.exp(-1e-5 * t), atol=0.012)  # a span's decay


def test_the_data_are_true_values_and_listed_times_stay():
    system = ct.tf(1, [1, 2e-5, 1])
    response = ol.impulse_response(system, 1e5, channels=(0, 0))
    assert (np.diff(response.time) > 0).all() and response.time[-1] >= 1e5
    np.testing.assert_allclose(response.outputs, ringing(1e-5, response.time), atol=1e-9)
    assert ol.impulse_response(system, [9e4, 0, 5]).time.tolist() == [9e4, 0, 5]
    assert np.ptp(np.diff(ol.impulse_response(ct.tf(1, [1, 0.4, 1])).time)) == 0


@pytest.mark.parametrize("damping", [0.005, 1e-5])
def test_a_hump_that_rings(damping):
    A = np.array([[-damping, 3], [-1 / 3, -damping]])
    t = np.random.default_rng(0).uniform(0, 5 / damping, 20_000)
    turned = np.array([[np.cos(t), 3 * np.sin(t)], [-np.sin(t) / 3, np.cos(t)]])
    truth = np.exp(-damping * t) * np.linalg.norm(turned, 2, axis=(0, 1))
    assert_drawn(ol.hump(A, dt=0).plot(), t, truth)


@pytest.mark.parametrize("seed", draws(6))
def test_discrete_resonances(seed):
    rng = np.random.default_rng(seed)
    count, steps = rng.integers(1, 3), int(10 ** rng.uniform(3.7, 5.5))
    logs = -rng.uniform(1, 8, count) / steps + 1j * np.pi * 10 ** rng.uniform(-3, 0, count)
    poles, weights = np.exp(logs), rng.normal(size=count)
    A = scipy.linalg.block_diag(*([[p.real, p.imag], [-p.imag, p.real]] for p in poles))
    system = ct.ss(A, np.tile([[1], [0]], (count, 1)), np.kron(weights, [1, 0])[None], 0, True)
    k = np.arange(1.0, steps)
    truth = np.exp(np.outer(k - 1, logs)).real @ weights
    plot = ol.impulse_plot(system, steps, channels=(0, 0) if seed % 2 else None)
    assert_drawn(plot, k, truth if seed % 2 else abs(truth))


def test_each_mode_is_a_line_or_a_band_of_its_own():
    system, k = ol.heavy_ball(ol.interval(1, 1e8)), np.arange(50_000)
    plot = ol.impulse_plot(system, modes=[1, 1e8])
    for index, lam in enumerate([1, 1e8]):
        below = [1, system.alpha * lam - 1 - system.beta, system.beta]
        truth = scipy.signal.lfilter([0, 1], below, k == 0)
        assert assert_drawn(plot, k, truth, index) == bool(index)


@pytest.mark.parametrize("seed", draws(3))
def test_a_ripple_on_a_slow_decay(seed):
    rng = np.random.default_rng(seed)
    size, slow, damping = 10 ** rng.uniform([-3, -5, -5.5], [-1, -3, -4])
    system = ct.tf(size, [1, 2 * damping, 1]) + ct.tf(1, [1, slow])
    t = rng.uniform(0, 3 / max(slow, damping), 50_000)
    truth = np.exp(-slow * t) + size * ringing(damping, t)
    assert_drawn(ol.impulse_plot(system, channels=(0, 0)), t, truth)


def test_a_few_wide_spans_of_a_wave_that_ripples_stay_a_line():
    t = np.sort(np.random.default_rng(0).uniform(0, 6, 141))
    y, spans = np.exp(-((t - 3) ** 2)) * (1 + np.sin(40 * t) / 50), np.c_[:140:14, 14:141:14]
    plot = draw_curves([Curve(t, y, "wave", spans=spans)], Canvas(None, None, ["wave"], {}), "", "")
    assert not assert_drawn(plot, t, y)
